"""Finds a home for every value that leaves its loop, with no more rows than its readers need, and builds the `Plan`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Literal

from rnngen.model.graph import Level, Line, Node, make
from rnngen.schedule.fuse import fuse
from rnngen.schedule.lowered import GRADIENT_SUMS, VIEWS, is_zero
from rnngen.schedule.naming import buffer_name
from rnngen.schedule.place import FINISH, PREPARE, Position
from rnngen.schedule.plan import Access, Buffer, Loop, Need, Phase, Plan, Ring, Routine, Scope, Stage, Write
from rnngen.schedule.tasks import Slot, Tasks, is_loop, loop_shape, source_of

_ADDRESSED_VIEWS = ("window", "saved", "summed", "array")


def allocate(tasks: Tasks, positions: dict[Node, Position]) -> Plan:
    return _Allocation(tasks, positions).plan()


class _Allocation:
    def __init__(self, tasks: Tasks, positions: dict[Node, Position]) -> None:
        self.tasks = tasks
        self.graph = tasks.graph
        self.position = dict(positions)
        self.need = dict(tasks.need)
        self.buffers: list[Buffer] = []
        self.home: dict[Node, Access] = {}
        self.backward_from = min(
            (p for t, p in positions.items() if t not in tasks.forward and p > PREPARE), default=FINISH
        )
        self.concat = {put.attr.concat: task for task in tasks.all if task.op == "concat" for put in task.args}

        # Who reads each result, and where. A line is opened by its reader, which so reads the boundary.
        self.readers = {task: [c for c in tasks.consumers[task] if c.op != "leftover"] for task in tasks.all}
        for line, feed in self.graph.lines.items():
            if boundary := source_of(feed.boundary):
                self.readers[boundary].append(tasks.reader[line])
        self.kept = {reader: self.keep(reader) for reader in tasks.reader.values() if self.read_elsewhere(reader)}
        self.into_line = {put.args[0]: put for put in tasks.writer.values() if self.writes_line_itself(put)}

        skipped = set(self.into_line.values())
        ordered = sorted((task for task in self.readers if task not in skipped), key=self.position.__getitem__)
        self.groups = {
            position: list(fuse(list(members), tasks.inputs))
            for position, members in groupby(ordered, self.position.__getitem__)
        }
        self.group_of = {task: group for groups in self.groups.values() for group in groups for task in group}

    def read_elsewhere(self, task: Node) -> list[Node]:
        return [reader for reader in self.readers[task] if self.position[reader] != self.position[task]]

    def keep(self, delayed: Node) -> Node:
        """A line's value is gone by the next step, so readers in later stages get a copy."""
        copy = make("copy", [delayed], delayed.shape, "kept")
        self.readers[copy] = self.read_elsewhere(delayed)
        self.position[copy] = self.position[delayed]
        self.need[copy] = min(self.need[reader] for reader in self.readers[copy])
        self.graph.notes.inherit(copy, delayed)
        return copy

    def writes_line_itself(self, put: Node) -> bool:
        value = put.args[0]
        return value.op == "product" and self.position[value] == self.position[put] and self.readers[value] == [put]

    def outside_readers(self, task: Node) -> list[Node]:
        return [reader for reader in self.readers[task] if self.group_of.get(reader) is not self.group_of[task]]

    def plan(self) -> Plan:
        # A part of a concat that its own loop puts there needs no other home.
        lodged = {
            put.args[0]: put
            for concat in self.concat.values()
            for put in concat.args
            if self.group_of.get(put.args[0]) is self.group_of[put]
        }
        users: dict[Node, list[Node]] = {}
        for task in self.group_of:
            has_result = task.op not in ("put", "delayed") and task not in self.into_line
            if has_result and task not in lodged and (self.outside_readers(task) or not is_loop(task)):
                users[task] = [task, *self.outside_readers(task), *(task.args if task.op == "concat" else ())]
        for value, put in lodged.items():
            users[self.concat[put.attr.concat]] += self.outside_readers(value)
            self.need[put] = min(self.need[task] for task in [put, *self.outside_readers(value)])
        uses = {task: sorted({self.position[user] for user in its_users}) for task, its_users in users.items()}
        replayed = self.pair_passes(uses)
        for task, positions in uses.items():
            self.home[task] = Access(self.buffer(task, positions, replayed))
        for value, put in lodged.items():
            self.home[value] = self.destination(put)
        self.rings = {line: self.ring(line, replayed.values()) for line in self.graph.lines}
        for value, put in self.into_line.items():
            self.home[value] = self.destination(put)
        self.lodged = lodged

        phases: dict[int, Phase] = {}
        for number, positions_in_phase in groupby(self.groups, lambda position: position.phase):
            stages = tuple(Stage(p.stepwise, self.work(p)) for p in positions_in_phase)
            rings = (self.ends(line) for line, task in self.tasks.reader.items() if self.position[task].phase == number)
            replays = phases[replayed[number]] if number in replayed else None
            phases[number] = Phase(number, Position(number).direction, stages, tuple(rings), replays)
        prepare, finish = (tuple(phases.pop(p.phase).work) if p.phase in phases else () for p in (PREPARE, FINISH))
        forward = tuple(phase for number, phase in phases.items() if number < self.backward_from.phase)
        backward = tuple(phase for number, phase in phases.items() if number >= self.backward_from.phase)
        return Plan(self.graph.ports, tuple(self.buffers), prepare, forward, backward, finish, self.graph.notes)

    def passes(self, positions: Sequence[Position]) -> tuple[list[int], list[int]]:
        """The numbers of the forward and of the backward passes among the positions."""
        numbers = sorted({position.phase for position in positions})
        return [n for n in numbers if n < self.backward_from.phase], [
            n for n in numbers if n >= self.backward_from.phase
        ]

    def pair_passes(self, uses: dict[Node, list[Position]]) -> dict[int, int]:
        """For a backward pass, the forward pass to replay when memory is short: the one that saves most for it."""
        saved: Counter[tuple[int, int]] = Counter()
        for task, positions in uses.items():
            forward, backward = self.passes(positions)
            if task.level == Level.STEP and len(forward) == len(backward) == 1 and task.op != "accumulate":
                saved[backward[0], forward[0]] += task.size
        pairs: dict[int, int] = {}
        for (later, earlier), _ in saved.most_common():
            if later not in pairs and earlier not in pairs.values():
                pairs[later] = earlier
        return pairs

    def scope(self, task: Node, positions: Sequence[Position], replayed: dict[int, int]) -> Scope:
        if task.op in GRADIENT_SUMS:
            return Scope.GRADIENT
        if task.level < Level.STEP or task.op == "accumulate":
            return Scope.CALL if task.level <= Level.CALL else Scope.SEQUENCE
        forward, backward = self.passes(positions)
        if len(forward + backward) == 1:
            return Scope.STEP if len(positions) == 1 and positions[0].stepwise else Scope.CHUNK
        if len(forward) != 1:
            return Scope.WHOLE
        return Scope.SAVED if [replayed.get(number) for number in backward] == forward else Scope.KEPT

    def buffer(self, task: Node, positions: Sequence[Position], replayed: dict[int, int]) -> Buffer:
        layout: Literal["plain", "packed", "double"] = "plain"
        if task.op in ("packed", "accumulate"):
            layout = "packed" if task.op == "packed" else "double"
        scope, backward = self.scope(task, positions, replayed), positions[0] >= self.backward_from
        self.buffers.append(Buffer(buffer_name(task, self.graph.notes.names), task.shape, scope, backward, layout))
        return self.buffers[-1]

    def ring(self, line: Line, replayed: Iterable[int]) -> Buffer:
        reader = self.tasks.reader[line]
        number = self.position[reader].phase
        name = f"{'d' * line.adjoint}{line.series}_line"
        checkpoint = number if number in replayed else 0
        self.buffers.append(Buffer(name, reader.shape, Scope.LINE, line.adjoint, line=line, checkpoint=checkpoint))
        return self.buffers[-1]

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
            here = self.position[node] == reader
            return Access(self.rings[node.attr], time=node.attr.offset) if here else self.home[self.kept[node]]
        return self.home[node]

    def destination(self, put: Node) -> Access:
        if isinstance(put.attr, Slot):
            return Access(self.home[self.concat[put.attr.concat]].store, put.attr.start)
        return Access(self.rings[put.attr] if isinstance(put.attr, Line) else put.attr)

    def ends(self, line: Line) -> Ring:
        boundary = self.graph.lines[line].boundary
        start = None if is_zero(boundary) else self.access(boundary, self.position[self.tasks.reader[line]])
        return Ring(self.rings[line], start, *self.graph.flows[line])

    def when(self, tasks: Iterable[Node], position: Position) -> Need:
        """The condition on work for `tasks`, less what is certain or unknown at `position`."""
        need = min(self.need[task] for task in tasks)
        if position >= self.backward_from:
            return need if need == Need.INPUT_GRADIENTS else Need.ALWAYS
        return min(need, Need.GRADIENTS)

    def work(self, position: Position) -> tuple[Loop | Routine, ...]:
        groups = (group for group in self.groups[position] if group[0].op not in ("concat", "delayed"))
        return tuple(self.loop(g, position) if is_loop(g[0]) else self.routine(g[0], position) for g in groups)

    def routine(self, task: Node, position: Position) -> Routine:
        operands = tuple(self.access(arg, position) for arg in task.args)
        if task.op == "leftover":
            operands = (Access(self.rings[task.attr]),)
        return Routine(task, self.home[task], operands, self.when([task], position))

    def loop(self, group: list[Node], position: Position) -> Loop:
        members = set(group)
        reads: dict[Node, Access] = {}
        writes = []
        for task in group:
            for arg in task.args:
                while arg.op in VIEWS and arg.op not in _ADDRESSED_VIEWS and arg.args:
                    arg = arg.args[0]
                if arg not in members and arg.op not in ("number", "eye"):
                    reads[arg] = self.access(arg, position)
            if task.op == "load":
                reads[task] = Access(task.attr)
            if task.op == "put":
                exact = not isinstance(task.attr, Line)
                writes.append(Write(task.args[0], self.destination(task), self.when([task], position), exact))
            elif task in self.home and task not in self.lodged:
                writes.append(Write(task, self.home[task], self.when(self.outside_readers(task), position), False))
        shape = loop_shape(group[0])
        nodes = tuple(task for task in group if task.op != "put")
        return Loop(shape, group[0].level, nodes, reads, tuple(writes), self.when(group, position))
