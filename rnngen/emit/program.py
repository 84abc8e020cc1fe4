"""Writes a `Plan` as the two C files of a package's program: the computation, and the header with its memory."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rnngen.emit import c, memory
from rnngen.emit.addresses import is_shared
from rnngen.emit.functions import Functions
from rnngen.schedule.costs import bundle_cost
from rnngen.schedule.memory import Buffer, Port
from rnngen.schedule.plan import Phase, Plan, Ring, Stage
from rnngen.schedule.sizing import call_sizing, sizing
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
    """What program.c.j2 and memory.h.j2 need, or for a plan in bundles, bundles.c.j2."""
    return _Writer(plan).context()


class _Writer:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        # Both layouts use the plain one's work for the whole call.
        self.prepare, self.finish = (Stage(False, () if plan.in_bundles else work) for work in (plan.prepare, plan.finish))
        stages = [(stage, phase in plan.backward) for phase in plan.forward + plan.backward for stage in phase.stages]
        self.functions = Functions(plan, [(self.prepare, False), *stages, (self.finish, True)])
        self.addresses, self.symbols = self.functions.addresses, self.functions.symbols
        self.passes: dict[int, Pass] = {}

    def context(self) -> dict[str, Any]:
        plan, addresses = self.plan, self.addresses
        algorithm = [*self._computation("forward", plan.forward), *self._computation("backward", plan.backward)]
        if not plan.in_bundles:
            prepare, finish = map(self.functions.calls, (self.prepare, self.finish))
            algorithm.insert(0, c.Function("prepare", prepare, ["Once a call, before all else."]))
            algorithm.append(c.Function("finish", finish, ["Once a call, when all gradients are summed."]))
        rings = (ring for phase in plan.forward + plan.backward for ring in phase.rings)
        return {
            "sizes": self.symbols.enumerators,
            "ports": [memory.port_member(addresses, port) for port in plan.ports],
            "buffers": [memory.buffer_member(addresses, buffer) for buffer in plan.buffers],
            "delays": [memory.delay_member(addresses, ring) for ring in rings],
            "views": memory.view_macros(addresses, [*plan.ports, *plan.buffers]),
            "passes": list(self.passes.values()),
            "sizing": asdict(sizing(plan)),
            "call_sizing": asdict(call_sizing(plan)),
            "bundle_costs": plan.bundled and {lanes: round(bundle_cost(plan, lanes), 1) for lanes in (2, 4, 8, 16)},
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
        if self.plan.in_bundles:
            if not ring.boundary:
                return c.call("open_bundled_delay", *args, "NO_ROWS", 0, "true")
            shared = "true" if is_shared(ring.boundary.store) else "false"
            rows, pitch = self.addresses.in_rows(ring.boundary), self.addresses.stride(ring.boundary, 0)
            return c.call("open_bundled_delay", *args, rows, pitch, shared)
        if not ring.boundary:
            return c.call("open_delay", *args)
        boundary = self.addresses.in_rows(ring.boundary), self.addresses.stride(ring.boundary, 0)
        return c.call("open_delay_with", *args, *boundary)

    def _closing(self, ring: Ring) -> c.Statement:
        function = "close_bundled_delay" if self.plan.in_bundles else "close_delay"
        return c.call(function, "at", self.addresses.delay(ring.buffer), self.addresses.array(ring.leaving))

    def _clearing(self, phase: Phase) -> Iterator[c.Statement]:
        for item in phase.work:
            if isinstance(item, Routine) and item.kind is Kind.ACCUMULATE:
                yield c.call("clear_totals", "at", c.call("ROWS", self.symbols.stores[item.result.store]))
