"""Indices, what they pick, and the gaps in an input.

Within an equation an index is a real number. It is converted where it is named, so that no gradient follows it.
"""

from rnngen.compiler.ir.graph import Node, Op
from rnngen.compiler.ir.ops.elementwise import EQ, GT, MAX, where
from rnngen.compiler.ir.ops.leaves import ONE, ZERO, Input, bare, number
from rnngen.compiler.ir.ops.positions import Convert, OneHot, letters
from rnngen.compiler.ir.ops.products import contract, matmul
from rnngen.compiler.ir.ops.reductions import Argmax, Max
from rnngen.compiler.ir.ops.shaping import add_up, broadcast, reshape
from rnngen.compiler.ir.ops.signature import Axis, Flag, Length, OptionalAxis, built_in
from rnngen.compiler.ir.ops.slicing import index
from rnngen.compiler.ir.records import record
from rnngen.compiler.ir.types import Element, ShapeError, Type, axis_of, describe, resized


def converted(value: Node, element: Element) -> Node:
    if value.type.element is element:
        return value
    return value.args[0] if isinstance(value.op, Convert) else Convert(element)(value)


def _unnamed(value: Node) -> Node:
    """The node behind the names of an index, and their conversions."""
    while (inner := bare(value)) is not value or isinstance(value.op, Convert):
        value = inner if inner is not value else value.args[0]
    return value


@built_in("argmax")
def argmax(v: Node, axis: OptionalAxis = None, *, keepdims: Flag = False) -> Node:
    """Without an axis, the position among all elements in row-major order."""
    kept = (1,) * v.rank if axis is None else resized(v.shape, axis_of(v.shape, axis), 1)
    if isinstance(bare(v).op, OneHot) and v.rank == 1:
        found = MAX(label(v), ZERO)
    else:
        along = (
            Argmax(0)(reshape(v, (v.size,))) if axis is None and v.rank != 1 else Argmax(axis_of(v.shape, axis or 0))(v)
        )
        found = converted(along, Element.REAL)
    return reshape(found, kept) if keepdims else found


@built_in("label", public=False)
def label(v: Node) -> Node:
    """Where a one-hot value has its 1, along the last axis. -1 if it has none."""
    if isinstance(bare(v).op, OneHot):
        return converted(bare(v).args[0], Element.REAL)
    axis = axis_of(v.shape, -1)
    return where(GT(Max((axis,))(v), ZERO), argmax(v, axis), number(-1))


@built_in("one_hot")
def one_hot(i: Node, K: Length) -> Node:
    """Along a new last axis."""
    inner = _unnamed(i)
    is_label = isinstance(inner.op, Input) and inner.type.element is Element.INDEX
    return OneHot(K, i.rank)(inner if is_label else converted(i, Element.INDEX))


@built_in("pick", public=False)
def pick(M: Node, i: Node, axis: Axis, alone: Flag) -> Node:
    """The axes of `i` take the place of that axis. NumPy agrees if `i` is a scalar or is `alone` in its brackets."""
    if not M.shape:
        raise ShapeError("a scalar has no elements to pick from")
    if i.shape and not alone:
        raise ShapeError(f"beside other indices an index is a scalar, not {describe(i.shape)}; pick one axis at a time")
    axis = axis_of(M.shape, axis)
    hot = one_hot(i, M.shape[axis])
    if not i.shape:  # a product with a one-hot vector is a look-up
        if M.rank <= 2:
            return matmul(M, hot) if axis else matmul(hot, M)
        own = letters(M.rank)
        return contract(hot, own[axis], M, own, own.replace(own[axis], ""))
    last = axis + i.rank
    values = reshape(M, (*M.shape[:axis], *[1] * i.rank, *M.shape[axis:]))
    hot = reshape(hot, (*[1] * axis, *hot.shape, *[1] * (M.rank - axis - 1)))
    return add_up(where(GT(hot, ZERO), values, ZERO), last)


@built_in("row", public=False)
def row(v: Node, steps: Length) -> Node:
    """A boundary value of several steps has the shape of one of them. A scalar stands for them all."""
    if v.shape and v.shape[0] != steps:
        raise ShapeError(
            f"the left side is {steps} steps, but this value is {describe(v.shape)}; it needs a row for each"
        )
    return index(v, (-1,)) if v.shape else v


@record
class Observed(Op):
    """Of an input as the caller passed it: 0 where that is NaN, and else 1."""

    name = "observed"

    def type_of(self, *args: Node) -> Type:
        return args[0].type

    def passes_gradient(self, position: int) -> bool:
        return False

    def expand(self, node: Node) -> Node:
        return where(EQ(node.args[0], node.args[0]), ONE, ZERO)


def without_gaps(passed: Node) -> Node:
    return where(GT(Observed()(passed), ZERO), passed, ZERO)


@built_in("observed")
def observed(y: Node) -> Node:
    """Anything but an input with gaps is all there."""
    passed = y.args[1] if len(y.args) == 3 and isinstance(y.args[1].op, Input) else None
    return Observed()(passed) if passed and y is without_gaps(passed) else broadcast(ONE, y.shape)
