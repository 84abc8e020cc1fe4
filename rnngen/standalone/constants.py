"""Works out an export's constants, by compiling and running the plan's own `prepare` on the weights."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from rnngen.compiler.emit import c
from rnngen.compiler.emit.memory import view_macros
from rnngen.compiler.emit.text import templates
from rnngen.compiler.layout import write_files
from rnngen.compiler.native.library import load_library
from rnngen.compiler.native.toolchain import Toolchain
from rnngen.compiler.native.workers import Unit
from rnngen.compiler.schedule.memory import Buffer, matrix_of
from rnngen.compiler.schedule.plan import Stage
from rnngen.standalone.functions import ExportFunctions
from rnngen.standalone.library import library
from rnngen.standalone.live import Live
from rnngen.standalone.weights import flattened, offsets


def work_out_constants(
    live: Live, params: Mapping[str, np.ndarray], toolchain: Toolchain, folder: Path
) -> dict[Buffer, np.ndarray]:
    """The value of each of `live.constants`, in the buffer's own shape."""
    write_files({"prepare.c": _program(live)}, folder)
    unit = Unit(toolchain.compile_standalone(["-O0"]), folder / "prepare.c")
    ffi, compiled = load_library(toolchain, [unit], folder, "void vec_prepare_all(void **, void **);")
    flat = flattened(live, params)
    given = [flat[start:] for start in offsets(live)[0].values()]
    made = {buffer: np.zeros(math.prod(buffer.shape), live.dtype) for buffer in live.prepared}
    compiled.vec_prepare_all(*([ffi.from_buffer(array.data) for array in each] for each in (given, made.values())))
    ffi.dlclose(compiled)
    constants = {}
    for buffer in live.constants:
        own = np.where(np.abs(made[buffer]) < np.finfo(live.dtype).tiny, 0, made[buffer])  # as the CPU would read them
        if buffer.layout == "packed":  # see templates/standalone/pack.h
            k, n = matrix_of(buffer.shape)
            own = own.reshape(-1, n, k).swapaxes(1, 2)
        constants[buffer] = own.reshape(buffer.shape)
    return constants


def _program(live: Live) -> str:
    plan, stage = live.plan, Stage(False, live.plan.prepare)
    functions = ExportFunctions(plan, [stage])
    names = functions.symbols.stores
    buffers, params = live.prepared, live.params
    template = templates().get_template("standalone/prepare.c.j2")
    return template.render(
        bits=live.dtype[-2:],
        library=library(plan.prepare),
        sizes=functions.symbols.enumerators,
        views=view_macros(functions.addresses, [*params, *buffers]),
        functions=functions.texts,
        calls=c.lines(functions.calls(stage)),
        params=[names[port] for port in params],
        buffers=[names[buffer] for buffer in buffers],
    )
