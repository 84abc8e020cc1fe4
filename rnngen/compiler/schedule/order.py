"""The placed tasks in the order that they run, as loops and routines, with who reads each result and where."""

from itertools import groupby

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delay
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.schedule.fuse import fuse
from rnngen.compiler.schedule.lowering.operations import Copy, Join, Slot, kind_of
from rnngen.compiler.schedule.place import FINISH, PREPARE, Position
from rnngen.compiler.schedule.tasks import Tasks, destination_of, puts_a_gradient, source_of
from rnngen.compiler.schedule.work import Kind


class Order:
    def __init__(self, tasks: Tasks, positions: dict[Node, Position]) -> None:
        self.tasks = tasks
        self.position = dict(positions)
        self.need = dict(tasks.need)
        backward = (p for task, p in positions.items() if task not in tasks.forward and p > PREPARE)
        self.backward_from = min(backward, default=FINISH)
        self.part_of = {position.phase: tasks.part[task] for task, position in positions.items()}
        self.join_of = {put: task for task in tasks.all if isinstance(task.op, Join) for put in task.args}

        # A delay is opened by its reader, which so reads the boundary.
        self.readers = {t: [c for c in tasks.consumers[t] if not isinstance(c.op, ops.Final)] for t in tasks.all}
        for delay, feed in tasks.graph.delays.items():
            if boundary := source_of(feed.boundary):
                self.readers[boundary].append(tasks.reader[delay])
        self.copies = {reader: self._copy(reader) for reader in tasks.reader.values() if self._read_elsewhere(reader)}

        # The routines that write straight to where their result is put, each with that put, which is then no work.
        self.direct = {put.args[0]: put for put in tasks.all if destination_of(put) and self._is_direct(put)}
        skipped = set(self.direct.values())
        ordered = sorted((task for task in self.readers if task not in skipped), key=self.position.__getitem__)
        self.groups = {
            position: list(fuse(list(members), tasks.inputs, tasks.side))
            for position, members in groupby(ordered, self.position.__getitem__)
        }
        self.group_of = {task: group for groups in self.groups.values() for group in groups for task in group}

        # The parts of a concat that their own loop puts there. They need no buffer of their own.
        self.in_place = {put.args[0]: put for put in self.join_of if self._can_stay(put)}
        for value, put in self.in_place.items():
            self.need[put] = min(self.need[task] for task in [put, *self.outside_readers(value)])

    def outside_readers(self, task: Node) -> list[Node]:
        """Those that are not in its loop."""
        return [reader for reader in self.readers[task] if self.group_of.get(reader) is not self.group_of[task]]

    def _read_elsewhere(self, task: Node) -> list[Node]:
        return [reader for reader in self.readers[task] if self.position[reader] != self.position[task]]

    def _copy(self, delayed: Node) -> Node:
        """What a delay gives is gone by the next step, so readers in later stages get a copy."""
        copy = Copy(for_later=True)(delayed)
        self.readers[copy] = self._read_elsewhere(delayed)
        self.position[copy] = self.position[delayed]
        self.need[copy] = min(self.need[reader] for reader in self.readers[copy])
        self.tasks.graph.notes.inherit(copy, delayed)
        return copy

    def _is_direct(self, put: Node) -> bool:
        value = put.args[0]
        if isinstance(destination_of(put), Delay):
            can = kind_of(value) is Kind.PRODUCT
        else:  # a gradient that was summed the other way round
            can = kind_of(value) is Kind.TRANSPOSE and puts_a_gradient(put)
        return can and self.position[value] == self.position[put] and self.readers[value] == [put]

    def _can_stay(self, put: Node) -> bool:
        """Routines take the leading axes of a value to follow one another evenly, so its place must keep them so."""
        value, join, slot = put.args[0], self.join_of[put], destination_of(put)
        assert isinstance(slot, Slot)
        is_even = value.rank <= 2 or (value.rank == join.rank and value.shape[1:-1] == join.shape[1:-1])
        is_in_order = not value.shape or slot.place.steps[-1][-1] == 1
        return is_even and is_in_order and self.group_of.get(value) is self.group_of[put]
