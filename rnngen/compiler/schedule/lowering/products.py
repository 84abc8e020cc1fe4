"""Chooses how each contraction is computed.

Weights times a vector is a product on packed weights, over many rows at once, or a look-up if the vector is one-hot.
Axes that both share, such as heads, repeat it. A matrix that changes with the step gains nothing from packing: with a
vector it multiplies and reduces inside fused loops, and with a matrix it goes to the tuned product row by row.
A sum of outer products over many rows is one large product.

`adjoint` says which of two operands is an adjoint, if either is. Its zeros give zero terms, whatever the other is.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.ops import views
from rnngen.compiler.ir.types import Shape, count
from rnngen.compiler.schedule.lowering.arrange import apply, rearranged, reduce_along, reshape, squeezed, where_positive
from rnngen.compiler.schedule.lowering.operations import Array, Call, Load, Summed
from rnngen.compiler.schedule.target import Target
from rnngen.compiler.schedule.work import Kind

# With fewer vectors than this in one row, weights of at least that many elements are better fetched once for many rows.
_LEAST_ROWS, _LEAST_FETCHED = 16, 1024
_REORDERING = 1.5  # a product whose result has to be transposed, against one whose result has not
_LEAST_REPEATED = 32  # multiply-adds; a smaller product for each head costs more to call than to fuse


class Factor(NamedTuple):
    value: Node
    labels: str
    label: Node | None = None  # if the value is a one-hot vector
    is_adjoint: bool = False


class Contraction:
    """Labels of length 1 are left out. `shared` are in both factors and the result, and `inner` are summed."""

    def __init__(self, a: Factor, b: Factor, result: str, shape: Shape) -> None:
        lengths = dict(zip(b.labels + a.labels, b.value.shape + a.value.shape, strict=True))
        self.lengths = {label: length for label, length in lengths.items() if length > 1}
        self.a, self.b = (f._replace(value=squeezed(f.value), labels=self._long(f.labels)) for f in (a, b))
        self.result, self.shape = self._long(result), shape
        both = [label for label in self.a.labels if label in self.b.labels]
        self.shared = "".join(label for label in self.result if label in both)
        self.inner = "".join(label for label in both if label not in result)

    def own(self, factor: Factor) -> str:
        return "".join(label for label in factor.labels if label not in self.shared + self.inner)

    def size(self, labels: str) -> int:
        return count(self.lengths[label] for label in labels)

    def dimensions(self, groups: Sequence[str]) -> Shape:
        return tuple(math.prod(self.lengths[label] for label in group) for group in groups)

    def grouped(self, factor: Factor, groups: Sequence[str]) -> Node:
        """With an axis for each group of labels. Where that takes a copy, it keeps the factor's order of axes."""
        stored = sorted(groups, key=lambda group: min(map(factor.labels.index, group)))
        value = views.permuted(factor.value, [factor.labels.index(label) for label in "".join(stored)])
        return views.permuted(reshape(value, self.dimensions(stored)), [stored.index(group) for group in groups])

    def ungrouped(self, value: Node, groups: Sequence[str]) -> Node:
        """The result, from a value with an axis for each group."""
        labels = "".join(groups)
        split = reshape(value, self.dimensions(labels))
        return reshape(views.permuted(split, [labels.index(label) for label in self.result]), self.shape)

    def _long(self, labels: str) -> str:
        return "".join(label for label in labels if label in self.lengths)


def product(c: Contraction, target: Target) -> Node:
    for weights, vector in ((c.a, c.b), (c.b, c.a)):
        if weights.value.level <= Level.CALL < vector.value.level and c.inner and c.own(weights):
            vectors, each = c.size(c.own(vector)), c.size(c.inner + c.own(weights))
            if vectors == 1 and (not c.shared or each >= _LEAST_REPEATED):
                return _on_packed_weights(c, weights, vector)
            if vectors < _LEAST_ROWS and each >= _LEAST_FETCHED:
                return _on_packed_weights(c, weights, vector)
    if not (c.inner and c.own(c.a) and c.own(c.b)):
        return _in_loops(c)
    a, b = _oriented(c, target, _REORDERING)
    groups = [*c.shared, c.own(a), c.own(b)]
    operands = c.grouped(a, [*c.shared, c.own(a), c.inner]), c.grouped(b, [*c.shared, c.inner, c.own(b)])
    return c.ungrouped(Call(Kind.MATMUL, c.dimensions(groups), adjoint=_adjoint(a, b))(*operands), groups)


def summed_product(c: Contraction, target: Target, over: Level, counted: Callable[[Node], Node]) -> Node | None:
    """The sum over all rows of a level, as one product, unless a factor has no axis of its own."""
    if not (c.own(c.a) and c.own(c.b)):
        return None
    a, b = _oriented(c, target, 1 if c.inner else _REORDERING)  # beside many terms in each row, it costs nothing
    groups, depth = [*c.shared, c.own(a), c.own(b)], [c.inner] * bool(c.inner)
    left, right = (counted(c.grouped(factor, [*c.shared, *depth, c.own(factor)])) for factor in (a, b))
    if a.label:
        running = Call(Kind.SCATTER_SUM, c.dimensions(groups), over)(a.label, right)
    else:
        running = Call(Kind.OUTER_SUM, c.dimensions(groups), over, _adjoint(a, b) or 0)(left, right)
    return c.ungrouped(Summed()(running), groups)


def _adjoint(a: Factor, b: Factor) -> int | None:
    return 0 if a.is_adjoint else 1 if b.is_adjoint else None


def _in_loops(c: Contraction) -> Node:
    larger = max(c.a, c.b, key=lambda factor: factor.value.size)
    labels = larger.labels if set(larger.labels) == set(c.lengths) else c.result + c.inner
    shape = c.dimensions(labels)
    first, second = sorted((c.a, c.b), key=lambda factor: not factor.is_adjoint)
    a, b = (rearranged(f.value, [labels.index(label) for label in f.labels], shape) for f in (first, second))
    if first.label or second.label:  # selecting keeps a score of -inf in another class out of the result
        terms = where_positive(*((a, b) if first.label else (b, a)))
    else:
        terms = apply(ops.MUL_NO_NAN if first.is_adjoint else ops.MUL, a, b)
    summed = reduce_along(ops.Sum, terms, tuple(sorted(map(labels.index, c.inner))))
    return c.ungrouped(summed, [label for label in labels if label not in c.inner])


def _on_packed_weights(c: Contraction, weights: Factor, vector: Factor) -> Node:
    inner = "".join(label for label in weights.labels if label in c.inner)
    matrix = _in_place(c.grouped(weights, [*c.shared, inner, c.own(weights)]))
    groups = [*c.shared, *c.own(vector), c.own(weights)]
    if vector.label:
        table = Call(Kind.TABLE, matrix.shape, corners=((0, 0),))(matrix)
        return c.ungrouped(Call(Kind.LOOKUP, c.dimensions(groups))(table, vector.label), groups)
    packed = Call(Kind.PACK, matrix.shape, corners=((0, 0),))(matrix)
    vectors = c.grouped(vector, [*groups[:-1], inner])
    call = Call(Kind.PRODUCT, c.dimensions(groups), adjoint=_adjoint(weights, vector))
    return c.ungrouped(call(packed, vectors), groups)


def _in_place(weights: Node) -> Node:
    """Parameters are packed straight from the caller's array."""
    base, seen = views.unviewed(weights)
    if not isinstance(base.op, Load):
        return weights
    return views.view(Array(base.op.port, base.shape)(), seen.shape, seen.start, seen.steps)


def _oriented(c: Contraction, target: Target, reordering: float) -> tuple[Factor, Factor]:
    """The left and the right factor. Vectors run along the right one's own axes, so that one is read in order."""
    if c.a.label or c.b.label:
        return (c.a, c.b) if c.a.label else (c.b, c.a)

    def cost(right: Factor) -> float:
        own, length = c.own(right), c.size(c.own(right))
        left = c.b if right is c.a else c.a
        unused_lanes = (length + -length % target.widest_vector) / length
        # An operand that has to be transposed first costs about as much as sixteen of its terms.
        moved = 0 if right.labels[-1] in own else 16 / c.size(c.own(left))
        return (unused_lanes + moved) * (1 if c.result[-1] in own else reordering)

    return (c.b, c.a) if cost(c.a) < cost(c.b) else (c.a, c.b)
