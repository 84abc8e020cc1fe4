"""Writes a `Plan` as the two C files of a package's program: the computation, and the header with its memory."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rnngen.compiler.emit import c, memory
from rnngen.compiler.emit.functions import Functions
from rnngen.compiler.emit.kernels import Kernels
from rnngen.compiler.emit.passes import Passes
from rnngen.compiler.schedule.plan import Part, Phase, Plan, Ring, Stage
from rnngen.compiler.schedule.sizing import call_sizing


def program_context(plan: Plan, kernels: Kernels) -> dict[str, Any]:
    """What program.c.j2 and memory.h.j2 need."""
    prepare, finish = Stage(False, plan.prepare), Stage(False, plan.finish)
    stages = [(stage, phase in plan.backward) for phase in plan.phases for stage in phase.stages]
    functions = Functions(plan, [(prepare, False), *stages, (finish, True)], kernels=kernels)
    passes = _Plain(plan, functions)
    algorithm = [
        c.Function("prepare", functions.calls(prepare), ["Once a call, before all else."]),
        *passes.computation(),
        c.Function("finish", functions.calls(finish), ["Once a call, when all gradients are summed."]),
    ]
    common = [phase for phase in plan.forward if phase.part is Part.COMMON]
    if common:
        remark = "For a sequence that leaves the common pass to a longer one, when that reaches its end."
        algorithm.append(c.Function("close_common", [each for p in common for each in passes.closings(p)], [remark]))
    entering = (ring.entering for phase in common for ring in phase.rings if ring.entering)
    return passes.layout(plan.buffers, algorithm) | {
        "views": memory.view_macros(functions.addresses, [*plan.ports, *plan.buffers]),
        "call_sizing": asdict(call_sizing(plan)),
        "has_common": bool(common),
        "common_states": list(dict.fromkeys(functions.symbols.stores[port] for port in entering)),
        "has_common_backward": any(phase.part is Part.COMMON_BACKWARD for phase in plan.backward),
        "has_bundles": bool(plan.bundled),
        "transfers": [c.function_text(function) for function in functions.transfers],
        "functions": [c.function_text(function) for function in functions.equations],
    }


class _Plain(Passes):
    def __init__(self, plan: Plan, functions: Functions) -> None:
        super().__init__(plan, functions.addresses)
        self.functions = functions

    def between_passes(self, phase: Phase) -> Sequence[c.Statement]:
        return [call for stage in phase.stages for call in self.functions.calls(stage)]

    def chunk(self, phase: Phase, name: str) -> Sequence[c.Function]:
        body: list[c.Statement] = []
        for stage in (stage for stage in phase.stages if stage.work):
            if stage.stepwise:
                body.append(c.Block(c.call("FOR_EACH_STEP", "step", "chunk"), self.functions.calls(stage, "step")))
            else:
                body += self.functions.calls(stage, "chunk")
        order = "first to last" if phase.direction > 0 else "last to first"
        remark = f"`sweep` calls this for each chunk of steps, {order}. Only a recurrence has to go step by step."
        return [c.Function(name, body, [remark], rows="chunk")]

    def opening(self, ring: Ring) -> c.Statement:
        args = "at", self.addresses.delay(ring.buffer), self.addresses.array(ring.entering)
        if not ring.boundary:
            return c.call("open_delay", *args)
        boundary = self.addresses.in_rows(ring.boundary), self.addresses.stride(ring.boundary, 0)
        return c.call("open_delay_with", *args, *boundary)

    def closing(self, ring: Ring) -> c.Statement:
        return c.call("close_delay", "at", self.addresses.delay(ring.buffer), self.addresses.array(ring.leaving))
