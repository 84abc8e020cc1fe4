"""Chooses the small sizes at which a graph is spelled out in scalars.

The graph stays the one that the compiler built. Each length in it is read as a shorter one, under the
equations that keep slices, joins, repeats, reshapes and windows in place. Lengths up to 3 stay, no other falls below
2, and different lengths stay different where that is cheap.
"""

import math
import random
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import Any

from sympy import QQ
from sympy.polys.matrices import DomainMatrix

from rnngen import limits
from rnngen.budget import check_time
from rnngen.ir import ops
from rnngen.ir.graph import Node
from rnngen.ir.types import Shape, squeeze

_KEPT = 3
_TRIES = 400
_SPREAD = 6  # different lengths that the first tries hand out
_COST_OF_A_TIE = 8  # two lengths that become equal weigh as much as this many more elements

_Equation = tuple[tuple[int, int], ...]  # (length, coefficient) pairs that sum to zero


def number_in(node: Node) -> Fraction | None:
    match node.op:
        case ops.Number(value):
            return value
        case ops.Count(size):
            return Fraction(int(size))
    return None


def is_positional(node: Node) -> bool:
    """Whether other sizes would change which elements meet, or which values there are, and not only how many."""
    match node.op:
        case ops.Reshape():
            return squeeze(node.shape) != squeeze(node.args[0].shape)
        case ops.Slice() | ops.Pad():
            return node.op.step != 1
    return isinstance(node.op, ops.Arange | ops.Triangle | ops.Convolution | ops.Extreme)


def name_in_a_file(node: Node) -> str:
    """Of an operation, or of the one that it is the adjoint of."""
    match node.op:
        case ops.Slice() | ops.Pad() if is_positional(node):
            return "a strided slice"
        case ops.Extreme():
            return "max(v)" if isinstance(node.op, ops.Max) else "min(v)"
        case ops.Convolution():
            return "conv"
    return node.op.name


def positional_names(nodes: Iterable[Node]) -> str:
    return ", ".join(sorted({name_in_a_file(node) for node in nodes if is_positional(node)}))


def first_position(op: ops.Slice | ops.Pad, part: Node) -> int:
    """The lowest that the part has in the whole."""
    return int(op.start) + min(0, (int(part.shape[op.axis]) - 1) * int(op.step))


@dataclass(frozen=True)
class Sizes:
    """With no `lengths`, the declared sizes."""

    lengths: Mapping[int, int] = field(default_factory=dict, hash=False)  # of axes, and of places along them
    axes: tuple[int, ...] = ()  # the lengths of whole axes that are shortened
    numbers: tuple[int, ...] = ()  # those that are also shortened where they stand as numbers

    def length(self, declared: int) -> int:
        return self.lengths.get(declared, int(declared))

    def shape(self, node: Node) -> Shape:
        return tuple(map(self.length, node.shape))

    def number(self, value: Fraction) -> Fraction:
        return Fraction(self.length(int(value))) if value in self.numbers else value

    def count(self, node: Node) -> int:
        """How many elements the node sums at most. A whole number counts as so many ones."""
        shape, first = self.shape(node), self.shape(node.args[0]) if node.args else ()
        match node.op:
            case ops.Sum() | ops.SumRuns():
                return math.prod(first) // math.prod(shape)
            case ops.MatMul():
                return first[-1]
            case ops.Cumsum(axis):
                return first[axis]
            case ops.Normalising(axes):
                return math.prod(first[axis] for axis in axes)
            case ops.Contract(left, _, result):
                return math.prod(n for label, n in zip(left, first, strict=True) if label not in result)
            case ops.Convolution(gives, shapes):
                output, _, kernel = ([*map(self.length, own)] for own in shapes)
                channels = kernel[1] if gives == ops.Part.OUTPUT else kernel[0] // node.op.groups
                return math.prod(output[1:] if gives == ops.Part.KERNEL else [channels, *kernel[2:]])
        number = number_in(node)
        return int(self.number(number)) if number is not None and number.denominator == 1 else 1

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
    axes = sorted({int(length) for node in nodes for length in node.shape})
    taken = {axis: unlike.length(axis) for axis in unlike.axes} if unlike else {}
    for most_copies in (3 if unlike else 2, limits.AXIS):
        if lengths := _solve(axes, _Constraints(nodes, most_copies), taken):
            return Sizes(lengths, tuple(axis for axis in axes if lengths.get(axis, axis) != axis))
    return DECLARED


class _Constraints:
    """What other lengths must satisfy for the same graph to make sense."""

    def __init__(self, nodes: Iterable[Node], most_copies: int) -> None:
        self.equations: set[_Equation] = set()
        self.products: set[tuple[Shape, Shape]] = set()  # lengths that hold equally many elements
        self.least: dict[int, int] = {}
        self._runs: set[tuple[int, int, int]] = set()  # (start, stop, the length of the axis)
        for node in nodes:
            self._add(node, most_copies)
        cuts: dict[int, set[int]] = {}
        for start, stop, length in self._runs:
            cuts.setdefault(length, {0, length}).update((start, stop))
        spans = {run[:2] for run in self._runs} | {span for own in cuts.values() for span in pairwise(sorted(own))}
        self.equations |= {((start, 1), (stop - start, 1), (stop, -1)) for start, stop in spans if start}

    def _add(self, node: Node, most_copies: int) -> None:
        shape = DECLARED.shape(node)
        match op := node.op:
            case ops.Slice(axis) | ops.Pad(axis):
                part, whole = (node, node.args[0]) if isinstance(op, ops.Slice) else (node.args[0], node)
                start, n, step = first_position(op, part), int(part.shape[axis]), abs(int(op.step))
                span = (n - 1) * step + 1
                self._runs.add((start, start + span, int(whole.shape[axis])))
                if step > 1:
                    self._equate(span, n, step, 1 - step)
            case ops.Concat(axis):
                ends = accumulate((int(part.shape[axis]) for part in node.args), initial=0)
                self._runs.update((start, stop, shape[axis]) for start, stop in pairwise(ends))
            case ops.Repeat(axis, n) | ops.SumRuns(axis, n):
                short, long = sorted((shape[axis], int(node.args[0].shape[axis])))
                self._equate(long, short, min(int(n), most_copies))
            case ops.Reshape() if is_positional(node):
                self.products.update(_equal_products(squeeze(shape), squeeze(DECLARED.shape(node.args[0]))))
            case ops.Triangle(_, k):
                for length in shape[-2:]:
                    self._keep(length, abs(int(k)) + 2)  # so that there are elements on both sides of the diagonal
            case ops.Convolution():
                self._add_convolution(op)

    def _add_convolution(self, op: ops.Convolution) -> None:
        """The taps, the groups and the spacings stay, and so does a whole window of the image."""
        output, image, kernel = ([*map(int, shape)] for shape in op.shapes)
        self._equate(image[0], kernel[1], int(op.groups))
        self._equate(output[0], output[0] // int(op.groups), int(op.groups))
        spatial = zip(image[1:], output[1:], kernel[2:], map(int, op.stride), map(int, op.dilation), strict=True)
        for n, pixels, taps, stride, dilation in spatial:
            self._equate(taps, 0, 0, taps)
            self._equate(n, pixels, stride, n - pixels * stride)
            self._keep(n, (taps - 1) * dilation + stride)

    def _equate(self, length: int, other: int, factor: int, more: int = 0) -> None:
        """length = other * factor + more"""
        self.equations.add(((length, -1), (other, factor), (1, more)))

    def _keep(self, length: int, least: int) -> None:
        self.least[length] = max(self.least.get(length, 2), min(length, least))


def _equal_products(first: Shape, second: Shape) -> Iterator[tuple[Shape, Shape]]:
    """The shortest runs of axes that a reshape turns into one another, the one with fewer axes first."""
    while first:
        m = n = 1
        while (left := math.prod(first[:m])) != (right := math.prod(second[:n])):
            m, n = (m + 1, n) if left < right else (m, n + 1)
        yield (first[:m], second[:n]) if m <= n else (second[:n], first[:m])
        first, second = first[m:], second[n:]


def _solve(axes: list[int], constraints: _Constraints, taken: Mapping[int, int]) -> dict[int, int] | None:
    equations, products = constraints.equations, sorted(constraints.products)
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

    lowest = [constraints.least.get(length, 2) for length in unknowns]
    joined = [(column[whole[0]], parts) for whole, parts in products if len(whole) == 1 < len(parts)]

    def complete(values: dict[int, Any]) -> None:
        for pivot, entries in solved.items():
            values[pivot] = -sum(entry * values[place] for place, entry in entries.items() if place != pivot)

    def product(lengths: Shape, values: Mapping[int, Any]) -> Any:
        return math.prod(values[column[length]] if length in column else length for length in lengths)

    generator, best, least = random.Random(0), None, 0
    for attempt in range(_TRIES):
        check_time()
        values = {p: generator.randint(lowest[p], min(unknowns[p], lowest[p] + 1 + attempt // 25)) for p in free}
        if attempt < _KEPT:  # in the order of the declared lengths, which reads best
            values = {place: 2 + (attempt + order) % _SPREAD for order, place in enumerate(reversed(free))}
        values[len(unknowns)] = 1
        complete(values)
        for place, parts in joined:  # shortest first, since one may be a part of the next
            if place in free:
                values[place] = product(parts, values)
                complete(values)
        if any(product(first, values) != product(second, values) for first, second in products):
            continue
        if all(values[p] == int(values[p]) and lowest[p] <= values[p] <= length for length, p in column.items()):
            lengths = {length: int(values[place]) for length, place in column.items()}
            small = [lengths.get(axis, axis) for axis in axes]
            cost = sum(small) + _COST_OF_A_TIE * (len(small) - len(set(small)))
            if (best is None or cost < least) and not taken.items() & lengths.items():
                best, least = lengths, cost
    return best
