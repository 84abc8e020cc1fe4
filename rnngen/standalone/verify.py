"""Compiles the very files that will be handed over, and compares what they compute with the recordings."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cffi
import numpy as np

from rnngen.compiler.emit.text import templates
from rnngen.compiler.layout import write_files
from rnngen.compiler.native.library import load_library
from rnngen.compiler.native.toolchain import Toolchain
from rnngen.compiler.native.workers import Unit
from rnngen.compiler.verification.report import failure
from rnngen.compiler.verification.tolerance import differing_bits
from rnngen.errors import VerificationError
from rnngen.standalone.interface import Argument, file_names
from rnngen.standalone.live import Live
from rnngen.standalone.recording import SEED, Recording
from rnngen.standalone.sources import SourceWriter
from rnngen.system import with_deep_stack

_DECLARATIONS = """size_t memory_bytes(size_t); int selftest(void); int load(const void *, size_t); void reset(void *);
int run(void *, size_t, void **); extern int rounds_to_int8;"""  # of entry.c.j2, and of int8_twin.h


@dataclass(frozen=True)
class Runner:
    """An export that is compiled and loaded."""

    name: str
    live: Live
    arguments: Sequence[Argument]
    ffi: cffi.FFI
    library: Any

    def run(self, recording: Recording, again: bool = False) -> dict[str, np.ndarray]:
        """When it is run `again`, the memory is full of NaN, and a stream goes step by step."""
        live, arguments, ffi, library = self.live, self.arguments, self.ffi, self.library
        outputs = {name: np.full(values.shape, np.nan, live.dtype) for name, values in recording.outputs.items()}
        outputs |= {a.port.name: np.full(outputs[a.port.name].shape, -2, np.int32) for a in arguments if a.is_converted}
        memory = ffi.from_buffer(np.full(library.memory_bytes(recording.steps) // 8 + 1, -again, np.int64).data)
        library.reset(memory)
        block = 1 if again and live.streams else recording.steps
        for start in range(0, recording.steps, block):
            arrays = ((a, (outputs if a.port.role.written else recording.inputs)[a.port.name]) for a in arguments)
            buffers = [ffi.from_buffer((array[start:] if each.per_step else array).data) for each, array in arrays]
            _require_ok(with_deep_stack(library.run, memory, block, buffers), "inputs")
        return outputs


@contextlib.contextmanager
def running(
    writer: SourceWriter, files: Mapping[str, str], flat: np.ndarray, toolchain: Toolchain, folder: Path
) -> Iterator[Runner]:
    """Builds the writer's files in a new folder. `flat` are the weights. Raises `BuildError`."""
    name, live, arguments = writer.name, writer.live, writer.arguments
    template = templates().get_template("standalone/entry.c.j2")
    entry = template.render(name=name, live=live, arguments=arguments, draws=live.model.source.draws, seed=SEED)
    folder.mkdir()
    write_files({**files, "entry-points.c": entry}, folder)
    command = toolchain.compile_standalone(["-O2", *toolchain.cpu_flags, "-DRNNGEN_NO_MAIN"])
    units = [Unit(command, folder / file) for file in (*file_names(name)[1:], "entry-points.c")]
    ffi, library = load_library(toolchain, units, folder, _DECLARATIONS)
    try:
        _require_ok(with_deep_stack(library.load, ffi.from_buffer(flat.data), flat.size), "weights")
        yield Runner(name, live, arguments, ffi, library)
    finally:
        ffi.dlclose(library)


def verify(export: Runner, recordings: Mapping[str, Recording]) -> dict[str, float]:
    """The largest relative error on ordinary inputs of each output that can be checked. Raises `VerificationError`."""
    results = {title: [export.run(each, again) for again in (False, True)] for title, each in recordings.items()}
    faults = ["its self-test fails"] if with_deep_stack(export.library.selftest) else []
    varied = "the block size" if export.live.streams else "what was in the workspace"
    for title, (first, second) in results.items():
        faults += [f"output {output} depends on {varied}" for output in differing_bits(first, second)]
        faults += [
            f"output {output}: {expected.mismatch(first[output])}, on {title} inputs"
            for output, expected in recordings[title].expected.items()
            if not expected.admits(first[output])
        ]
    if faults:
        raise failure(f"{export.name}.c", faults)
    return {
        output: expected.relative_error(results["ordinary"][0][output])
        for output, expected in recordings["ordinary"].expected.items()
        if np.isfinite(expected.values).any()
    }


def _require_ok(status: int, given: str) -> None:
    if status:
        raise VerificationError(f"verification failed: the exported C returned {status} for valid {given}")
