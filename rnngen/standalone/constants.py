"""Works out an export's constants, by compiling and running the plan's own `prepare` on the weights."""

import math
import subprocess
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from rnngen.compiler.emit import c
from rnngen.compiler.emit.memory import view_macros
from rnngen.compiler.emit.text import templates
from rnngen.compiler.native.toolchain import Toolchain
from rnngen.compiler.native.workers import compile_c
from rnngen.compiler.schedule.memory import Buffer
from rnngen.compiler.schedule.plan import Stage
from rnngen.errors import BuildError
from rnngen.standalone.functions import ExportFunctions
from rnngen.standalone.library import library
from rnngen.standalone.live import Live
from rnngen.standalone.weights import flattened


def work_out_constants(
    live: Live, params: Mapping[str, np.ndarray], toolchain: Toolchain, folder: Path
) -> dict[Buffer, np.ndarray]:
    """The value of each of `live.constants`, in the buffer's own shape."""
    (folder / "prepare.c").write_text(_program(live), "utf-8")
    program = compile_c(toolchain, folder, ["-O0"], ["prepare.c"], "prepare")
    result = subprocess.run([program], input=flattened(live, params).tobytes(), capture_output=True)
    if result.returncode:
        raise BuildError(f"the program that lays out the weights failed, with status {result.returncode}")
    values = np.frombuffer(result.stdout, live.dtype)
    values = np.where(np.abs(values) < np.finfo(live.dtype).tiny, 0, values)  # as the processor would read them
    constants = {}
    for buffer in live.constants:
        own, values = np.split(values, [math.prod(buffer.shape)])
        if buffer.layout == "packed":  # see templates/standalone/pack.h
            k, n = (1, 1, *buffer.shape)[-2:]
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
        params={names[port]: math.prod(port.shape) for port in params},
        buffers={names[buffer]: math.prod(buffer.shape) for buffer in buffers},
        wanted=[names[buffer] for buffer in live.constants],
    )
