"""The placed tasks in the order that they run, as loops and routines, with who reads each result and where."""

from itertools import groupby

from rnngen.model.graph import Line, Node, make
from rnngen.schedule.fuse import fuse
from rnngen.schedule.place import FINISH, PREPARE, Position
from rnngen.schedule.plan import Port
from rnngen.schedule.tasks import Tasks, source_of


class Order:
    def __init__(self, tasks: Tasks, positions: dict[Node, Position]) -> None:
        self.tasks = tasks
        self.position = dict(positions)
        self.need = dict(tasks.need)
        backward = (p for task, p in positions.items() if task not in tasks.forward and p > PREPARE)
        self.backward_from = min(backward, default=FINISH)
        self.concats = {put.attr.concat: task for task in tasks.all if task.op == "concat" for put in task.args}

        # A line is opened by its reader, which so reads the boundary.
        self.readers = {task: [c for c in tasks.consumers[task] if c.op != "leftover"] for task in tasks.all}
        for line, feed in tasks.graph.lines.items():
            if boundary := source_of(feed.boundary):
                self.readers[boundary].append(tasks.reader[line])
        self.kept = {reader: self._keep(reader) for reader in tasks.reader.values() if self._read_elsewhere(reader)}

        # The routines that write straight to where their result is put, each with that put, which is then no work.
        self.direct = {put.args[0]: put for put in tasks.all if put.op == "put" and self._is_direct(put)}
        skipped = set(self.direct.values())
        ordered = sorted((task for task in self.readers if task not in skipped), key=self.position.__getitem__)
        self.groups = {
            position: list(fuse(list(members), tasks.inputs))
            for position, members in groupby(ordered, self.position.__getitem__)
        }
        self.group_of = {task: group for groups in self.groups.values() for group in groups for task in group}

        # The parts of a concat that their own loop puts there. They need no other home.
        puts = (put for concat in self.concats.values() for put in concat.args)
        self.lodged = {put.args[0]: put for put in puts if self.group_of.get(put.args[0]) is self.group_of[put]}
        for value, put in self.lodged.items():
            self.need[put] = min(self.need[task] for task in [put, *self.outside_readers(value)])

    def outside_readers(self, task: Node) -> list[Node]:
        """Those that are not in its loop."""
        return [reader for reader in self.readers[task] if self.group_of.get(reader) is not self.group_of[task]]

    def _read_elsewhere(self, task: Node) -> list[Node]:
        return [reader for reader in self.readers[task] if self.position[reader] != self.position[task]]

    def _keep(self, delayed: Node) -> Node:
        """A line's value is gone by the next step, so readers in later stages get a copy."""
        copy = make("copy", [delayed], delayed.shape, "kept")
        self.readers[copy] = self._read_elsewhere(delayed)
        self.position[copy] = self.position[delayed]
        self.need[copy] = min(self.need[reader] for reader in self.readers[copy])
        self.tasks.graph.notes.inherit(copy, delayed)
        return copy

    def _is_direct(self, put: Node) -> bool:
        value = put.args[0]
        if isinstance(put.attr, Line):
            can = value.op == "product"
        else:  # a gradient that was summed the other way round
            can = value.op == "transpose" and isinstance(put.attr, Port) and put.attr.role == "gradient"
        return can and self.position[value] == self.position[put] and self.readers[value] == [put]
