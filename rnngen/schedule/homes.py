"""Finds a home for every value that leaves its loop, with no more rows than its readers need."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from rnngen.model.graph import Level, Line, Node
from rnngen.schedule.lowered import GRADIENT_SUMS
from rnngen.schedule.naming import buffer_name
from rnngen.schedule.order import Order
from rnngen.schedule.place import Position
from rnngen.schedule.plan import Access, Buffer, Scope
from rnngen.schedule.tasks import Slot, is_loop


class Homes:
    def __init__(self, order: Order) -> None:
        self.order = order
        self.buffers: list[Buffer] = []
        uses = self._uses()
        self.replayed = self._pair_passes(uses)
        self.of = {task: Access(self._buffer(task, positions)) for task, positions in uses.items()}
        self.rings = {line: self._ring(line) for line in order.tasks.graph.lines}
        self.of |= {value: self.destination(put) for value, put in (order.lodged | order.direct).items()}

    def access(self, node: Node, reader: Position) -> Access:
        if node.op == "window":
            base = self.access(node.args[0], reader)
            start = (0,) * (len(base.start) - len(node.attr)) + node.attr
            start = tuple(a + b for a, b in zip(base.start or (0,) * len(start), start, strict=True))
            return Access(base.store, start, base.time)
        if node.op in ("saved", "summed"):
            return self.access(node.args[0], reader)
        if node.op == "array":
            return Access(node.attr)
        if node.op == "delayed":
            here = self.order.position[node] == reader
            return Access(self.rings[node.attr], time=node.attr.offset) if here else self.of[self.order.kept[node]]
        return self.of[node]

    def destination(self, put: Node) -> Access:
        if isinstance(put.attr, Slot):
            return Access(self.of[self.order.concats[put.attr.concat]].store, put.attr.start)
        return Access(self.rings[put.attr] if isinstance(put.attr, Line) else put.attr)

    def _uses(self) -> dict[Node, list[Position]]:
        """For each value that needs a buffer of its own, where that is written or read."""
        order = self.order
        users: dict[Node, list[Node]] = {}
        for task in order.group_of:
            if task.op in ("put", "delayed") or task in order.direct or task in order.lodged:
                continue
            if order.outside_readers(task) or not is_loop(task):
                users[task] = [task, *order.outside_readers(task), *(task.args if task.op == "concat" else ())]
        for value, put in order.lodged.items():
            users[order.concats[put.attr.concat]] += order.outside_readers(value)
        return {task: sorted({order.position[user] for user in its_users}) for task, its_users in users.items()}

    def _passes(self, positions: Sequence[Position]) -> tuple[list[int], list[int]]:
        """The numbers of the forward and of the backward passes among the positions."""
        numbers, turn = sorted({position.phase for position in positions}), self.order.backward_from.phase
        return [number for number in numbers if number < turn], [number for number in numbers if number >= turn]

    def _pair_passes(self, uses: dict[Node, list[Position]]) -> dict[int, int]:
        """For a backward pass, the forward pass to replay when memory is short: the one that saves most for it."""
        saved: Counter[tuple[int, int]] = Counter()
        for task, positions in uses.items():
            forward, backward = self._passes(positions)
            if task.level == Level.STEP and len(forward) == len(backward) == 1 and task.op != "accumulate":
                saved[backward[0], forward[0]] += task.size
        pairs: dict[int, int] = {}
        for (later, earlier), _ in saved.most_common():
            if later not in pairs and earlier not in pairs.values():
                pairs[later] = earlier
        return pairs

    def _scope(self, task: Node, positions: Sequence[Position]) -> Scope:
        if task.op in GRADIENT_SUMS:
            return Scope.GRADIENT
        if task.level < Level.STEP or task.op == "accumulate":
            return Scope.CALL if task.level <= Level.CALL else Scope.SEQUENCE
        forward, backward = self._passes(positions)
        if len(forward + backward) == 1:
            return Scope.STEP if len(positions) == 1 and positions[0].stepwise else Scope.CHUNK
        if len(forward) != 1:
            return Scope.WHOLE
        return Scope.SAVED if [self.replayed.get(number) for number in backward] == forward else Scope.KEPT

    def _buffer(self, task: Node, positions: Sequence[Position]) -> Buffer:
        layout: Literal["plain", "packed", "double"] = "plain"
        if task.op in ("packed", "accumulate"):
            layout = "packed" if task.op == "packed" else "double"
        name, backward = buffer_name(task, self.order.tasks.graph.notes.names), positions[0] >= self.order.backward_from
        self.buffers.append(Buffer(name, task.shape, self._scope(task, positions), backward, layout))
        return self.buffers[-1]

    def _ring(self, line: Line) -> Buffer:
        reader = self.order.tasks.reader[line]
        number = self.order.position[reader].phase
        name = f"{'d' * line.adjoint}{line.series}_line"
        checkpoint = number if number in self.replayed.values() else 0
        self.buffers.append(Buffer(name, reader.shape, Scope.LINE, line.adjoint, line=line, checkpoint=checkpoint))
        return self.buffers[-1]
