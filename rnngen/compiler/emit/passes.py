"""What the C of a program has in either layout: its passes in order, and the tables that describe it to the engine."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rnngen.compiler.emit import c, memory
from rnngen.compiler.emit.addresses import Addresses
from rnngen.compiler.ir.graph import Level
from rnngen.compiler.schedule.memory import Buffer, Port, as_matrix
from rnngen.compiler.schedule.plan import Part, Phase, Plan, Ring
from rnngen.compiler.schedule.sizing import sizing
from rnngen.compiler.schedule.work import Kind, Routine

_DELAYS = {
    "forward": "A delay carries a value from step to step. It starts with the caller's state, or the boundary value.",
    "backward": "The gradient by a delayed value goes through a delay too, in the other direction.",
}
_IN_ITS_PLACE = {Part.COMMON: "take_common_values", Part.COMMON_BACKWARD: "give_common_gradients"}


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


class Passes(ABC):
    def __init__(self, plan: Plan, addresses: Addresses) -> None:
        self.plan, self.addresses, self.symbols = plan, addresses, addresses.symbols
        self.passes: dict[int, Pass] = {}

    @abstractmethod
    def between_passes(self, phase: Phase) -> Sequence[c.Statement]: ...

    @abstractmethod
    def chunk(self, phase: Phase, name: str) -> Sequence[c.Function]:
        """The last of them has this name, and takes a chunk through the pass."""

    @abstractmethod
    def opening(self, ring: Ring) -> c.Statement: ...

    @abstractmethod
    def closing(self, ring: Ring) -> c.Statement: ...

    def layout(self, buffers: Sequence[Buffer], functions: Sequence[c.Function]) -> dict[str, Any]:
        """What layout.h.j2 needs, once `computation` has made the functions."""
        plan, addresses = self.plan, self.addresses
        rings = (ring for phase in plan.phases for ring in phase.rings)
        sparse = plan.sparse_gradients
        return {
            "sizes": self.symbols.enumerators,
            "ports": [memory.port_member(addresses, port, port in sparse) for port in plan.ports],
            "buffers": [memory.buffer_member(addresses, buffer) for buffer in buffers],
            "delays": [memory.delay_member(addresses, ring) for ring in rings],
            "common": [
                (self.symbols.stores[b], *map(c.spell, map(addresses.size, as_matrix(b.shape))))
                for b in plan.handed_over
            ],
            "passes": list(self.passes.values()),
            "sizing": asdict(sizing(plan)),
            "algorithm": [c.function_text(function) for function in functions],
        }

    def computation(self) -> Iterator[c.Function]:
        for name, phases in (("forward", self.plan.forward), ("backward", self.plan.backward)):
            parts: dict[Part, list[c.Statement]] = {}
            for phase in phases:
                body = parts.setdefault(phase.part, [])
                if not phase.direction:
                    body += self.between_passes(phase)
                    continue
                described = self.passes[phase.number] = self._pass(name, phase)
                yield from self.chunk(phase, described.function)
                body += [c.Comment(_DELAYS[name])] * bool(phase.rings)
                body += map(self.opening, phase.rings)
                body += self._clearing(phase)
                body.append(c.call("sweep", "at", c.Unary("&", described.name)))
                body += self.closings(phase)
            yield c.Function(name, _in_turn(parts), [f"The {name} computation, for one group of sequences."])

    def closings(self, phase: Phase) -> list[c.Statement]:
        return [self.closing(ring) for ring in phase.rings if ring.leaving]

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

    def _clearing(self, phase: Phase) -> Iterator[c.Statement]:
        for item in phase.work:
            if isinstance(item, Routine) and item.kind is Kind.ACCUMULATE:
                totals = item.result.store
                cleared = c.call(
                    "clear_totals", c.call("ROW", self.symbols.stores[totals]), self.addresses.row_stride(totals)
                )
                yield self.addresses.each_row(Level.SEQUENCE, [cleared])


def _in_turn(parts: dict[Part, list[c.Statement]]) -> list[c.Statement]:
    """A call may leave the common parts to one sequence: see common.h."""
    if Part.COMMON not in parts and Part.COMMON_BACKWARD not in parts:
        return [statement for body in parts.values() for statement in body]
    statements: list[c.Statement] = []
    for part, body in parts.items():
        if part in _IN_ITS_PLACE:
            statements.append(c.If("at->duty == OWN_PART", [c.call(_IN_ITS_PLACE[part], "at")]))
        duty = "OWN_PART" if part in _IN_ITS_PLACE else "COMMON_PART"
        statements += body if part is Part.LENGTHS else [c.If(f"at->duty != {duty}", body)]
    return statements
