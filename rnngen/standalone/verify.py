"""Compiles the very files that will be handed over, and compares what they compute with the recordings."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cffi
import numpy as np

from rnngen.builder.compiler import compile_c
from rnngen.builder.report import failure
from rnngen.builder.tolerance import differing_bits
from rnngen.builder.toolchain import Toolchain
from rnngen.errors import BuildError, VerificationError
from rnngen.standalone.recording import SEED, Recording
from rnngen.standalone.sources import Argument, file_names

# Fixed and visible names for what is called, whatever the model is called and whatever CFLAGS hide.
_ENTRY = """#include "{name}.h"
int {name}_selftest(void);
#pragma GCC visibility push(default)
size_t state_bytes(void) {{ return {name}_STATE_BYTES; }}
int selftest(void) {{ return {name}_selftest(); }}
void reset(void *state) {{ {name}_reset(state); {seeding} }}
int run(void *state, size_t steps, void **arrays) {{ return {name}_run(state, steps, {arrays}); }}
#pragma GCC visibility pop
"""
_DECLARATIONS = "size_t state_bytes(void); int selftest(void); void reset(void *); int run(void *, size_t, void **);"


def verify(
    name: str,
    arguments: Sequence[Argument],
    recordings: Mapping[str, Recording],
    dtype: str,
    toolchain: Toolchain,
    folder: Path,
    draws: bool,
) -> dict[str, float]:
    """The largest relative error on ordinary inputs of each output that can be checked.

    Raises `BuildError` or `VerificationError`.
    """
    arrays = ", ".join(f"arrays[{index}]" for index in range(len(arguments)))
    seeding = f"{name}_seed(state, UINT64_C({SEED}), 1);" * draws
    (folder / "entry-points.c").write_text(_ENTRY.format(name=name, arrays=arrays, seeding=seeding), "utf-8")
    flags = ["-O2", *toolchain.native, "-DRNNGEN_NO_MAIN"]
    binary = compile_c(toolchain, folder, flags, [*file_names(name)[1:], "entry-points.c"], "export.so")
    ffi = cffi.FFI()
    ffi.cdef(_DECLARATIONS)
    try:
        library: Any = ffi.dlopen(str(binary))
    except OSError as error:
        raise BuildError(f"cannot run the export to verify it; CC and CFLAGS must suit this machine: {error}") from None
    try:
        results = {
            title: [_run(ffi, library, arguments, recording, dtype, block) for block in (recording.steps, 1)]
            for title, recording in recordings.items()
        }
        faults = ["its self-test fails"] if library.selftest() else []
    finally:
        ffi.dlclose(library)
    for title, (whole, single) in results.items():
        faults += [f"output {output} depends on the block size" for output in differing_bits(whole, single)]
        faults += [
            f"output {output}: {expected.mismatch(whole[output])}, on {title} inputs"
            for output, expected in recordings[title].expected.items()
            if not expected.admits(whole[output])
        ]
    if faults:
        raise failure(f"{name}.c", faults)
    return {
        output: expected.relative_error(results["ordinary"][0][output])
        for output, expected in recordings["ordinary"].expected.items()
        if np.isfinite(expected.values).any()
    }


def _run(
    ffi: cffi.FFI, library: Any, arguments: Sequence[Argument], recording: Recording, dtype: str, block: int
) -> dict[str, np.ndarray]:
    outputs = {name: np.full(values.shape, np.nan, dtype) for name, values in recording.outputs.items()}
    outputs |= {a.port.name: np.full(outputs[a.port.name].shape, -2, np.int32) for a in arguments if a.is_converted}
    state = ffi.new("double[]", library.state_bytes() // 8 + 1)
    library.reset(state)
    for start in range(0, recording.steps, block):
        arrays = ((a, (outputs if a.port.role.written else recording.inputs)[a.port.name]) for a in arguments)
        buffers = [ffi.from_buffer((array[start:] if each.per_step else array).data) for each, array in arrays]
        if status := library.run(state, block, buffers):
            raise VerificationError(f"verification failed: the exported C returned {status} for valid inputs")
    return outputs
