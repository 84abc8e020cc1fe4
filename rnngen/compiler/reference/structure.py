"""What depends on what in a model: the order of its passes, its state, and the inputs that a call needs."""

from collections.abc import Iterable
from dataclasses import dataclass

from rnngen.compiler.ordering import components, postorder
from rnngen.compiler.syntax.tree import Equation, Expr, Source, walk

BEFORE, OWN, AFTER = -1, 0, 1
END_SIDES = {"last": BEFORE, "first": AFTER}
Item = tuple[str, int]  # a name's own value, or what it is before or after the sequence


@dataclass(frozen=True)
class Entry:
    """One entry of `state`."""

    side: int  # the boundary that it replaces
    depth: int


@dataclass(frozen=True)
class Job:
    """What one kind of call computes."""

    inputs: tuple[str, ...]  # those that it needs
    states: tuple[str, ...]  # the entries that these determine
    groups: tuple[list[Item], ...]  # in order; the members of one recur together


class Structure:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.rank = {name: position for position, name in enumerate((*source.declarations, *source.equations))}
        items = [(name, side) for name in self.rank for side in (BEFORE, OWN, AFTER)]
        self._reads = {item: self._reads_of(item) for item in items}
        # h[T] of an empty sequence is h[0], and h[1] is h[T+1]. They are zero where that would go in a circle.
        self.circular: set[Item] = set()
        for group in list(components(items, self.needs)):
            ends = {
                (read.attr, END_SIDES[read.op]) for item in group for read in self._reads[item] if read.op in END_SIDES
            }
            self.circular |= ends.intersection(group)
        self.circular = {(name, side) for name, side in items if (source.primal(name), side) in self.circular}
        self.groups = [sorted(group, key=lambda item: self.rank[item[0]]) for group in components(items, self.needs)]
        self.backward: set[str] = set()  # the series on a recurrence that runs from the last step
        self.reach: dict[Item, int] = {}  # how many steps beyond each boundary are read
        for group in self.groups:
            members = set(group)
            for name, offset in (read.attr for item in group for read in self._reads[item] if read.op == "step"):
                if offset:
                    boundary = (name, AFTER if offset > 0 else BEFORE)
                    self.reach[boundary] = max(self.reach.get(boundary, 0), abs(offset))
                if offset > 0 and (name, OWN) in members:
                    self.backward.add(name)
        self.states: dict[str, Entry] = {}
        for name in self.rank:
            if (primal := source.primal(name)) != name:  # a tangent goes as its series does, whatever is read of it
                self.reach |= {
                    (name, side): self.reach[primal, side] for side in (BEFORE, AFTER) if (primal, side) in self.reach
                }
                if primal in self.states and source.has_own_state(name):
                    self.states[name] = self.states[primal]
            elif (name, BEFORE) in self.reach or name in self.backward:
                side = BEFORE if (name, BEFORE) in self.reach else AFTER
                self.states[name] = Entry(side, self.reach[name, side])

    def equation(self, item: Item) -> Equation | None:
        name, side = item
        return {BEFORE: self.source.before, OWN: self.source.equations, AFTER: self.source.after}[side].get(name)

    def needs(self, item: Item) -> Iterable[Item]:
        for read in self._reads[item]:
            name, offset = read.attr if read.op == "step" else (read.attr, 0)
            yield name, OWN
            if offset:
                yield name, AFTER if offset > 0 else BEFORE
            if read.op in END_SIDES and (name, END_SIDES[read.op]) not in self.circular:
                yield name, END_SIDES[read.op]

    def job(self, results: Iterable[str]) -> Job:
        """A tangent needs all that its value needs, and their directions."""
        primal = self.source.primal
        roots = [(own, OWN) for name in results for own in (name, primal(name))]
        declared = [name for name, each in self.source.declarations.items() if each.is_input]
        reached = set(postorder(roots, self.needs))
        inputs = tuple(name for name in declared if (primal(name), OWN) in reached)
        unknown = {(name, OWN) for name in declared if name not in inputs}
        for group in self.groups:
            if any(needed in unknown for item in group for needed in self.needs(item)):
                unknown.update(group)
        ends = {name: [(name, OWN), (name, entry.side)] for name, entry in self.states.items()}
        states = tuple(name for name in ends if unknown.isdisjoint(ends[primal(name)]))
        reached.update(postorder((item for name in states for item in ends[name]), self.needs))
        return Job(inputs, states, tuple(group for group in self.groups if group[0] in reached))

    def _reads_of(self, item: Item) -> list[Expr]:
        equation = self.equation(item)
        return [e for e in walk(equation.value) if e.reads] if equation else []
