"""Chooses the small sizes at which a graph is spelled out in scalars.

The graph stays the one that the compiler built. Each length in it is read as a shorter one, under the
linear equations that keep slices, joins and repeats in place. Lengths up to 3 stay, no other falls below
2, and different lengths stay different where that is cheap.
"""

import math
import random
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import accumulate, pairwise

from sympy import QQ
from sympy.polys.matrices import DomainMatrix

from rnngen import limits
from rnngen.budget import check_time
from rnngen.model.graph import Node, Shape

_KEPT = 3
_TRIES = 400
_SPREAD = 6  # different lengths that the first tries hand out
_COST_OF_A_TIE = 8  # two lengths that become equal weigh as much as this many more elements

_Equation = tuple[tuple[int, int], ...]  # (length, coefficient) pairs that sum to zero


@dataclass(frozen=True)
class Sizes:
    """With no `lengths`, the declared sizes."""

    lengths: Mapping[int, int] = field(default_factory=dict, hash=False)  # of axes, and of places along them
    axes: tuple[int, ...] = ()  # the lengths of whole axes that are shortened
    numbers: tuple[int, ...] = ()  # those that are also shortened where they stand as numbers

    def length(self, declared: int) -> int:
        return self.lengths.get(declared, declared)

    def shape(self, node: Node) -> Shape:
        return tuple(map(self.length, node.shape))

    def number(self, value: Fraction) -> Fraction:
        return Fraction(self.length(int(value))) if value in self.numbers else value

    def count(self, node: Node) -> int:
        """How many elements the node sums at most. A whole number counts as so many ones."""
        match node.op:
            case "sum" | "pool":
                return math.prod(self.shape(node.args[0])) // math.prod(self.shape(node))
            case "matmul" | "cumsum" | "softmax" | "log_softmax" | "logsumexp":
                return self.shape(node.args[0])[-1]
            case "number" if node.attr.denominator == 1:
                return int(self.number(node.attr))
        return 1

    def changes_count(self, node: Node) -> bool:
        return self.count(node) != DECLARED.count(node)

    def __str__(self) -> str:
        if not self.axes:
            return "the declared sizes"
        text = f"sizes {_listed(self.axes)} shrunk to {_listed(map(self.length, self.axes))}"
        return text + (f" (the number {_listed(self.numbers)} too)" if self.numbers else "")


DECLARED = Sizes()


def _listed(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, numbers))


def shrink(nodes: Iterable[Node], unlike: Sizes | None = None) -> Sizes:
    """Each axis that `unlike` shortens gets another length, and each repeat another count."""
    nodes = list(nodes)
    axes = sorted({length for node in nodes for length in node.shape})
    taken = {axis: unlike.length(axis) for axis in unlike.axes} if unlike else {}
    for most_copies in (3 if unlike else 2, limits.AXIS):
        if lengths := _solve(axes, _equations(nodes, most_copies), taken):
            return Sizes(lengths, tuple(axis for axis in axes if lengths.get(axis, axis) != axis))
    return DECLARED


def _equations(nodes: list[Node], most_copies: int) -> set[_Equation]:
    runs: set[tuple[int, int, int]] = set()  # (start, stop, the length of the axis)
    equations: set[_Equation] = set()
    for node in nodes:
        if node.op in ("slice", "pad"):
            (axis, start), (part, whole) = node.attr, sorted((node, node.args[0]), key=lambda n: n.size)
            runs.add((start, start + part.shape[axis], whole.shape[axis]))
        elif node.op == "concat":
            ends = accumulate((part.shape[node.attr] for part in node.args), initial=0)
            runs.update((start, stop, node.shape[node.attr]) for start, stop in pairwise(ends))
        elif node.op in ("repeat", "pool"):
            short, long = sorted((node.size, node.args[0].size))
            equations.add(((long, -1), (short, min(node.attr, most_copies))))
    cuts: dict[int, set[int]] = {}
    for start, stop, length in runs:
        cuts.setdefault(length, {0, length}).update((start, stop))
    spans = {run[:2] for run in runs} | {span for own in cuts.values() for span in pairwise(sorted(own))}
    return equations | {((start, 1), (stop - start, 1), (stop, -1)) for start, stop in spans if start}


def _solve(axes: list[int], equations: set[_Equation], taken: Mapping[int, int]) -> dict[int, int] | None:
    mentioned = {*axes, *(length for equation in equations for length, _ in equation)}
    # Long ones first, so that elimination gives them in terms of the short. The last column holds constants.
    unknowns = sorted((length for length in mentioned if length > _KEPT), reverse=True)
    column = {length: position for position, length in enumerate(unknowns)}
    rows: dict[int, dict[int, object]] = {}
    for equation in sorted(equations):
        row: dict[int, int] = {}
        for length, coefficient in equation:
            place = column.get(length, len(unknowns))
            row[place] = row.get(place, 0) + coefficient * (1 if length in column else length)
        if any(row.values()):
            rows[len(rows)] = {place: QQ(value) for place, value in row.items() if value}
    reduced, pivots = DomainMatrix.from_dod(rows, (len(rows), len(unknowns) + 1), QQ).rref()
    if len(unknowns) in pivots:
        return None
    solved = dict(zip(pivots, (row for _, row in sorted(reduced.to_dod().items())), strict=True))
    free = [place for place in range(len(unknowns)) if place not in solved]

    generator, best, least = random.Random(0), None, 0
    for attempt in range(_TRIES):
        check_time()
        values = {place: generator.randint(2, min(unknowns[place], 3 + attempt // 25)) for place in free}
        if attempt < _KEPT:  # in the order of the declared lengths, which reads best
            values = {place: 2 + (attempt + order) % _SPREAD for order, place in enumerate(reversed(free))}
        values[len(unknowns)] = 1
        for pivot, entries in solved.items():
            values[pivot] = -sum(entry * values[place] for place, entry in entries.items() if place != pivot)
        if all(values[p] == int(values[p]) and 2 <= values[p] <= length for length, p in column.items()):
            lengths = {length: int(values[place]) for length, place in column.items()}
            small = [lengths.get(axis, axis) for axis in axes]
            cost = sum(small) + _COST_OF_A_TIE * (len(small) - len(set(small)))
            if (best is None or cost < least) and not taken.items() & lengths.items():
                best, least = lengths, cost
    return best
