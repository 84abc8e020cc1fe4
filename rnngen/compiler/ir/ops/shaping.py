"""Reshaping, transposing, and the pair that broadcasts and sums. Each passes back its transpose."""

import math

from rnngen.compiler.ir.graph import Call, Node, Op, require, with_expressions
from rnngen.compiler.ir.ops import views
from rnngen.compiler.ir.ops.leaves import ONE, ZERO
from rnngen.compiler.ir.ops.signature import AnyAxes, Axis, Flag, Length, LengthOrRest, built_in
from rnngen.compiler.ir.records import record
from rnngen.compiler.ir.types import (
    Axes,
    Element,
    Shape,
    ShapeError,
    Type,
    axes_of,
    axis_of,
    common_shape,
    count,
    describe,
    keeping,
    without,
)


@record
class Reshape(Op):
    name = "reshape"
    multilinear = True
    moves_elements = True
    shape: Shape

    def type_of(self, *args: Node) -> Type:
        (value,) = args
        if count(self.shape) != value.size:
            raise ShapeError(
                f"reshape cannot make {describe(self.shape)} of {describe(value.shape)}: "
                f"they have {count(self.shape)} and {value.size} elements"
            )
        return Type(self.shape, value.type.element)

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        return _regrouped(g, node.args[0].shape)

    def numpy(self, node: Node, *args: str) -> str:
        return f"np.reshape({args[0]}, {self.shape})"

    def as_call(self, *shapes: Shape) -> Call:
        return Call(self.name, self.shape)


def reshape(value: Node, shape: Shape) -> Node:
    return value if value.shape == shape else _regrouped(value, shape)


def _regrouped(value: Node, shape: Shape) -> Node:
    """From [H, D] to [D, H] stays a reshape where H and D are equal, so that what is derived holds at other sizes."""
    if isinstance(value.op, Reshape) and count(shape) == value.size:
        value = value.args[0]
    is_the_same = value.shape == shape and (len(shape) < 2 or with_expressions(value.shape) == with_expressions(shape))
    return value if is_the_same else Reshape(shape)(value)


@built_in("reshape")
def _reshape(v: Node, *shape: LengthOrRest) -> Node:
    if shape.count(-1) > 1 or 0 in shape:
        raise ShapeError(f"reshape takes positive sizes and at most one -1, not {shape}, for {describe(v.shape)}")
    known = math.prod(length for length in shape if length > 0)
    if -1 in shape and v.size % known:
        raise ShapeError(f"reshape cannot make {shape} of {describe(v.shape)}: {known} does not divide {v.size}")
    return _regrouped(v, tuple(length if length > 0 else math.prod(v.shape) // known for length in shape))


@record
class Transpose(Op):
    name = "transpose"
    multilinear = True
    moves_elements = True
    axes: tuple[int, ...]  # of the argument, in their new order

    def type_of(self, *args: Node) -> Type:
        return Type(tuple(args[0].shape[axis] for axis in self.axes), args[0].type.element)

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        return transpose(g, *map(self.axes.index, range(g.rank)))

    def expand(self, node: Node) -> Node:
        return views.permuted(node.args[0], self.axes)

    def numpy(self, node: Node, *args: str) -> str:
        return f"np.transpose({args[0]}, {self.axes})"

    def as_call(self, *shapes: Shape) -> Call:
        return Call(self.name, self.axes)


@built_in("transpose")
def transpose(v: Node, *axes: Axis) -> Node:
    """With no axes given, it reverses them all, as `.T` does."""
    order = tuple(axis_of(v.shape, axis) for axis in axes) or tuple(reversed(range(v.rank)))
    if sorted(order) != list(range(v.rank)):
        hint = "; it does not swap two, as PyTorch's does" * (len(axes) == 2)
        raise ShapeError(f"transpose must name each axis of {describe(v.shape)} once, not {axes}{hint}")
    if isinstance(v.op, Transpose):
        order, v = tuple(v.op.axes[axis] for axis in order), v.args[0]
    return v if order == tuple(range(v.rank)) else Transpose(order)(v)


@record
class Broadcast(Op):
    name = "broadcast"
    moves_elements = True
    shape: Shape

    def type_of(self, *args: Node) -> Type:
        (value,) = args
        if common_shape(value.shape, self.shape) != self.shape:
            raise ShapeError(f"{describe(value.shape)} is given where {describe(self.shape)} is needed")
        return Type(self.shape, value.type.element)

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        return unbroadcast(g, node.args[0].shape)

    def expand(self, node: Node) -> Node:
        return views.spread(node.args[0], self.shape)

    def numpy(self, node: Node, *args: str) -> str:
        return f"np.broadcast_to({args[0]}, {self.shape})"


def broadcast(value: Node, shape: Shape) -> Node:
    if value.shape == shape:
        return value
    spread = Broadcast(shape)(value)
    return Broadcast(shape)(value.args[0]) if isinstance(value.op, Broadcast) else spread


def zeros(shape: Shape) -> Node:
    return broadcast(ZERO, shape)


@built_in("zeros")
def _zeros(*shape: Length) -> Node:
    return zeros(shape)


@built_in("ones")
def _ones(*shape: Length) -> Node:
    return broadcast(ONE, shape)


@record
class Reduction(Op):
    """Its result does not have the `axes`."""

    axes: Axes
    called = ""  # in a file, if not by its name

    def type_of(self, *args: Node) -> Type:
        require(Element.REAL, *args)
        return Type(without(args[0].shape, self.axes))

    def restored(self, result: Node, argument: Node) -> Node:
        """The result, or its adjoint, in a shape that broadcasts against the argument."""
        return reshape(result, keeping(argument.shape, self.axes)) if result.shape else result

    def as_call(self, *shapes: Shape) -> Call:
        axis = self.axes if len(self.axes) > 1 else self.axes[0]
        return Call(self.called or self.name, keywords={"axis": axis} if len(self.axes) < len(shapes[0]) else {})


def reduced(reduction: type[Reduction], value: Node, axis: int | tuple[int, ...] | None, keepdims: bool) -> Node:
    axes = axes_of(value.shape, axis)
    result = reduction(axes)(value) if axes else value
    return reshape(result, keeping(value.shape, axes)) if keepdims else result


class Sum(Reduction):
    name = "sum"
    multilinear = True

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        return broadcast(self.restored(g, node.args[0]), node.args[0].shape)

    def numpy(self, node: Node, *args: str) -> str:
        return f"np.sum({args[0]}, axis={self.axes})"


@built_in("sum")
def add_up(v: Node, axis: AnyAxes = None, keepdims: Flag = False) -> Node:
    return reduced(Sum, v, axis, keepdims)


def repeated_axes(shape: Shape, wide: Shape) -> Axes | None:
    """The axes to sum, for the adjoint of a value of `shape` that was broadcast to `wide`. None is all."""
    if count(shape) == 1:
        return None
    return tuple(axis for axis, length in enumerate(shape) if length < wide[axis])


def unbroadcast(g: Node, shape: Shape) -> Node:
    return g if g.shape == shape else reshape(add_up(g, repeated_axes(shape, g.shape)), shape)
