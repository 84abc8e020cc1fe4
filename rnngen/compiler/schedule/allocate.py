"""Finds a buffer for every value that leaves its loop, with no more rows than its readers need."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delay
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.ops.views import View, whole
from rnngen.compiler.ir.types import Shape, count
from rnngen.compiler.schedule.lowering.naming import made_up_names, names_of_parts
from rnngen.compiler.schedule.lowering.operations import (
    AddRows,
    Array,
    Join,
    Put,
    Slot,
    kind_of,
    located,
)
from rnngen.compiler.schedule.memory import Access, Buffer, Scope, Store, access
from rnngen.compiler.schedule.order import Order
from rnngen.compiler.schedule.place import Period, Position
from rnngen.compiler.schedule.plan import Part
from rnngen.compiler.schedule.target import Target
from rnngen.compiler.schedule.tasks import destination_of, is_loop, reads_as_it_lies
from rnngen.compiler.schedule.work import GRADIENT_SUMS, Kind

_LARGE_STATE = 256  # elements; from here on a second copy of it takes room in the L1 cache that counts


class Location(NamedTuple):
    """A value as a view of all that a store holds, which has `shape`."""

    store: Store
    shape: Shape
    place: View
    time: int = 0

    def access(self, seen: View | None = None) -> Access:
        return access(self.store, self.shape, seen.after(self.place) if seen else self.place, self.time)


def all_of(store: Store, shape: Shape, time: int = 0) -> Location:
    return Location(store, shape, whole(shape), time)


class Storage:
    def __init__(self, order: Order, target: Target) -> None:
        self.order, self.target = order, target
        graph = order.tasks.graph
        self.names = made_up_names([*graph.nodes, *order.copies.values()], graph.notes.names)
        self.part_names = names_of_parts(graph.nodes, graph.notes.names)
        self.numbers = {phase: n for n, phase in enumerate(dict.fromkeys(p.phase for p in order.groups), 1)}
        self.buffers: list[Buffer] = []
        uses = self._uses()
        self.replayed = self._pair_passes(uses)
        self.of = {task: all_of(self._buffer(task, positions), task.shape) for task, positions in uses.items()}
        self.rings = {delay: self._ring(delay) for delay in graph.delays}
        self.of |= {value: self.destination(put) for value, put in (order.in_place | order.direct).items()}

    def access(self, node: Node, reader: Position) -> Access:
        base, seen = located(node)
        if isinstance(base.op, Array):
            return all_of(base.op.port, base.shape).access(seen)
        if isinstance(base.op, ops.Delayed):
            if self.order.position[base] == reader:
                return all_of(self.rings[base.op.delay], base.shape, base.op.delay.offset).access(seen)
            base = self.order.copies[base]
        return self.of[base].access(seen)

    def destination(self, put: Node) -> Location:
        to = destination_of(put)
        assert to
        if isinstance(to, Slot):
            return self.of[self.order.join_of[put]]._replace(place=to.place)
        return all_of(self.rings[to] if isinstance(to, Delay) else to, put.shape)

    def _uses(self) -> dict[Node, list[Position]]:
        """For each value that needs a buffer of its own, where that is written or read."""
        order = self.order
        users: dict[Node, list[Node]] = {}
        for task in order.group_of:
            if isinstance(task.op, Put | AddRows | ops.Delayed) or task in order.direct or task in order.in_place:
                continue
            if order.outside_readers(task) or not is_loop(task):
                users[task] = [task, *order.outside_readers(task), *(task.args if isinstance(task.op, Join) else ())]
        for value, put in order.in_place.items():
            users[order.join_of[put]] += order.outside_readers(value)
        return {task: sorted({order.position[user] for user in its_users}) for task, its_users in users.items()}

    def _passes(self, positions: Sequence[Position]) -> tuple[list[Period], list[Period]]:
        """The forward and the backward passes among the positions."""
        phases, turn = sorted({position.phase for position in positions}), self.order.backward_from.phase
        return [phase for phase in phases if phase < turn], [phase for phase in phases if phase >= turn]

    def _pair_passes(self, uses: dict[Node, list[Position]]) -> dict[Period, Period]:
        """For a backward pass, the forward pass to replay when memory is short: the one that saves most for it."""
        saved: Counter[tuple[Period, Period]] = Counter()
        for task, positions in uses.items():
            forward, backward = self._passes(positions)
            if task.level == Level.STEP and len(forward) == len(backward) == 1 and kind_of(task) is not Kind.ACCUMULATE:
                saved[backward[0], forward[0]] += task.size
        pairs: dict[Period, Period] = {}
        parts = self.order.part_of
        is_shared = Part.COMMON_BACKWARD in parts.values()
        for (later, earlier), _ in saved.most_common():
            # A common pass may be run by another sequence.
            is_apart = (parts[later] is Part.COMMON_BACKWARD) != (parts[earlier] is Part.COMMON)
            if later not in pairs and earlier not in pairs.values() and not (is_apart and is_shared):
                pairs[later] = earlier
        return pairs

    def _scope(self, task: Node, positions: Sequence[Position]) -> Scope:
        if kind_of(task) in GRADIENT_SUMS:
            return Scope.GRADIENT
        if task.level < Level.STEP or kind_of(task) is Kind.ACCUMULATE:
            return Scope.CALL if task.level <= Level.CALL else Scope.SEQUENCE
        forward, backward = self._passes(positions)
        if len(forward + backward) == 1:
            return Scope.STEP if len(positions) == 1 and positions[0].stepwise else Scope.CHUNK
        if len(forward) != 1:
            return Scope.WHOLE
        return Scope.RECOMPUTABLE if [self.replayed.get(phase) for phase in backward] == forward else Scope.SAVED

    def _buffer(self, task: Node, positions: Sequence[Position]) -> Buffer:
        layout: Literal["plain", "packed", "double", "sparse"] = "plain"
        if kind_of(task) is Kind.SCATTER_SUM and any(
            isinstance(reader.op, AddRows) for reader in self.order.readers[task]
        ):
            layout = "sparse"
        if kind_of(task) in (Kind.PACK, Kind.ACCUMULATE):
            layout = "packed" if kind_of(task) is Kind.PACK else "double"
        scope, backward = self._scope(task, positions), positions[0] >= self.order.backward_from
        self.buffers.append(Buffer(self.names[task], task.shape, scope, backward, layout))
        return self.buffers[-1]

    def _ring(self, delay: Delay) -> Buffer:
        phase = self.order.position[self.order.tasks.reader[delay]].phase
        checkpoint = self.numbers[phase] if phase in self.replayed.values() else 0
        name, shape = f"{'d' * delay.adjoint}{delay.series}_delay", delay.type.shape
        in_place = not self.target.one_row and count(shape) >= _LARGE_STATE and self._can_overwrite(delay)
        self.buffers.append(Buffer(name, shape, Scope.DELAY, delay.adjoint, "plain", delay, checkpoint, in_place))
        return self.buffers[-1]

    def _can_overwrite(self, delay: Delay) -> bool:
        """Whether the last step is read only before the new one is written, or by that loop in the same place."""
        order = self.order
        read, write = order.tasks.reader[delay], order.tasks.writer[delay]
        if abs(delay.offset) > 1 or write not in order.group_of:
            return False
        groups = order.groups[order.position[read]]
        turn = {task: number for number, group in enumerate(groups) for task in group}
        readers = [task for task in (*order.readers[read], order.copies.get(read, write)) if task in turn]
        return all(
            turn[task] < turn[write] or (turn[task] == turn[write] and reads_as_it_lies(task, read)) for task in readers
        )
