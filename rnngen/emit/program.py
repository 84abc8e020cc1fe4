"""Writes a `Plan` as the two C files of a package's program: the computation, and the header with its memory."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rnngen.emit import c, memory
from rnngen.emit.functions import Functions
from rnngen.schedule.memory import Buffer, Port
from rnngen.schedule.plan import Phase, Plan, Ring, Stage
from rnngen.schedule.sizing import sizing
from rnngen.schedule.work import Kind, Routine

_DELAYS = {
    "forward": "A delay carries a value from step to step. It starts with the caller's state, or the boundary value.",
    "backward": "The gradient by a delayed value goes through a delay too, in the other direction.",
}


@dataclass(frozen=True)
class Pass:
    """What the engine is told about one: a `struct pass`."""

    name: str
    function: str
    direction: str
    number: int
    replays: str
    ports: list[str]
    buffers: list[str]


def program_context(plan: Plan) -> dict[str, Any]:
    """What program.c.j2 and memory.h.j2 need."""
    return _Writer(plan).context()


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.prepare, self.finish = Stage(False, plan.prepare), Stage(False, plan.finish)
        stages = [(stage, phase in plan.backward) for phase in plan.forward + plan.backward for stage in phase.stages]
        self.functions = Functions(plan, [(self.prepare, False), *stages, (self.finish, True)])
        self.addresses, self.symbols = self.functions.addresses, self.functions.symbols
        self.passes: dict[int, Pass] = {}

    def context(self) -> dict[str, Any]:
        plan, addresses = self.plan, self.addresses
        algorithm = [
            c.Function("prepare", self.functions.calls(self.prepare), ["Once a call, before all else."]),
            *self._computation("forward", plan.forward),
            *self._computation("backward", plan.backward),
            c.Function("finish", self.functions.calls(self.finish), ["Once a call, when all gradients are summed."]),
        ]
        rings = (ring for phase in plan.forward + plan.backward for ring in phase.rings)
        return {
            "sizes": self.symbols.enumerators,
            "ports": [memory.port_member(addresses, port) for port in plan.ports],
            "buffers": [memory.buffer_member(addresses, buffer) for buffer in plan.buffers],
            "delays": [memory.delay_member(addresses, ring) for ring in rings],
            "views": memory.view_macros(addresses, [*plan.ports, *plan.buffers]),
            "passes": list(self.passes.values()),
            "sizing": asdict(sizing(plan)),
            "transfers": [c.function_text(function) for function in self.functions.transfers],
            "functions": [c.function_text(function) for function in self.functions.equations],
            "algorithm": [c.function_text(function) for function in algorithm],
        }

    def _computation(self, part: str, phases: Sequence[Phase]) -> Iterator[c.Function]:
        body: list[c.Statement] = []
        for phase in phases:
            if not phase.direction:
                body += [call for stage in phase.stages for call in self.functions.calls(stage)]
                continue
            described = self.passes[phase.number] = self._pass(part, phase)
            order = "first to last" if phase.direction > 0 else "last to first"
            remark = f"`sweep` calls this for each chunk of steps, {order}. Only a recurrence has to go step by step."
            yield c.Function(described.function, list(self._chunk(phase)), [remark], rows="chunk")
            body += [c.Comment(_DELAYS[part])] * bool(phase.rings)
            body += map(self._opening, phase.rings)
            body += self._clearing(phase)
            body.append(c.call("sweep", "at", c.Unary("&", described.name)))
            body += [self._closing(ring) for ring in phase.rings if ring.leaving]
        yield c.Function(part, body, [f"The {part} computation, for one group of sequences."])

    def _chunk(self, phase: Phase) -> Iterator[c.Statement]:
        for stage in (stage for stage in phase.stages if stage.work):
            if stage.stepwise:
                yield c.Block(c.call("FOR_EACH_STEP", "step", "chunk"), self.functions.calls(stage, "step"))
            else:
                yield from self.functions.calls(stage, "chunk")

    def _pass(self, part: str, phase: Phase) -> Pass:
        series, names = phase.series, self.symbols.stores
        return Pass(
            self.symbols.name(f"{part}_pass"),
            self.symbols.name(f"{part}_chunk"),
            "FORWARD" if phase.direction > 0 else "BACKWARD",
            phase.number,
            "NULL" if phase.replays is None else f"&{self.passes[phase.replays].name}",
            [names[store] for store in series if isinstance(store, Port)],
            [names[store] for store in series if isinstance(store, Buffer)],
        )

    def _opening(self, ring: Ring) -> c.Statement:
        args = "at", self.addresses.delay(ring.buffer), self.addresses.array(ring.entering)
        if not ring.boundary:
            return c.call("open_delay", *args)
        boundary = self.addresses.in_rows(ring.boundary), self.addresses.stride(ring.boundary, 0)
        return c.call("open_delay_with", *args, *boundary)

    def _closing(self, ring: Ring) -> c.Statement:
        return c.call("close_delay", "at", self.addresses.delay(ring.buffer), self.addresses.array(ring.leaving))

    def _clearing(self, phase: Phase) -> Iterator[c.Statement]:
        for item in phase.work:
            if isinstance(item, Routine) and item.kind is Kind.ACCUMULATE:
                yield c.call("clear_totals", "at", c.call("ROWS", self.symbols.stores[item.result.store]))
