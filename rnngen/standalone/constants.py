"""Works out an export's constants, by compiling and running the plan's own `prepare` on the weights."""

import math
import subprocess
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from rnngen.builder.compiler import compile_c
from rnngen.builder.toolchain import Toolchain
from rnngen.emit.program import ProgramWriter
from rnngen.emit.text import templates
from rnngen.errors import BuildError
from rnngen.schedule.plan import Buffer, Scope
from rnngen.standalone.library import library
from rnngen.standalone.live import Live


def work_out_constants(
    live: Live, params: Mapping[str, np.ndarray], toolchain: Toolchain, folder: Path
) -> dict[Buffer, np.ndarray]:
    """The value of each of `live.constants`, in the buffer's own shape."""
    (folder / "prepare.c").write_text(_program(live), "utf-8")
    program = compile_c(toolchain, folder, ["-O0"], ["prepare.c"], "prepare")
    given = b"".join(params[port.name].tobytes() for port in live.plan.ports if port.role == "param")
    result = subprocess.run([program], input=given, capture_output=True)
    if result.returncode:
        raise BuildError(f"the program that lays out the weights failed, with status {result.returncode}")
    values = np.frombuffer(result.stdout, live.dtype)
    values = np.where(np.abs(values) < np.finfo(live.dtype).tiny, 0, values)  # as the processor would read them
    constants = {}
    for buffer in live.constants:
        own, values = np.split(values, [math.prod(buffer.shape)])
        constants[buffer] = own.reshape(buffer.shape, order="F" if buffer.layout == "packed" else "C")
    return constants


def _program(live: Live) -> str:
    plan = live.plan
    writer = ProgramWriter(plan, live.dtype)
    section, names = writer.once("", "prepare", plan.prepare), writer.addresses.names
    template = templates().get_template("standalone/prepare.c.j2")
    return template.render(
        bits=live.dtype[-2:],
        library=library([section]),
        section=section,
        ports=[names[port] for port in plan.ports],
        params={names[port]: math.prod(port.shape) for port in plan.ports if port.role == "param"},
        buffers={names[buffer]: math.prod(buffer.shape) for buffer in plan.buffers if buffer.scope == Scope.CALL},
        wanted=[names[buffer] for buffer in live.constants],
    )
