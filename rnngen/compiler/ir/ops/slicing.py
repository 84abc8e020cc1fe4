"""Taking parts along an axis, and putting parts together. Each passes back its transpose."""

from collections.abc import Iterable, Sequence
from types import EllipsisType

from rnngen.compiler.ir.graph import Call, Node, Op, on_axis, require, with_expressions
from rnngen.compiler.ir.ops import views
from rnngen.compiler.ir.ops.shaping import add_up, broadcast, reshape, zeros
from rnngen.compiler.ir.ops.signature import Axis, Length, Margin, built_in
from rnngen.compiler.ir.records import record
from rnngen.compiler.ir.types import Shape, ShapeError, Type, axis_of, describe, inserted, longest, resized, without

Subscript = int | slice | EllipsisType | None


@record
class _Run(Op):
    """Every `step`th position along an axis, from `start`. The result has `length` positions there."""

    axis: int
    start: int
    length: int
    step: int = 1
    multilinear = True

    def type_of(self, *args: Node) -> Type:
        return Type(resized(args[0].shape, self.axis, self.length), args[0].type.element)


class Slice(_Run):
    name = "slice"
    moves_elements = True

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        return Pad(self.axis, self.start, node.args[0].shape[self.axis], self.step)(g)

    def expand(self, node: Node) -> Node:
        steps = [views.along(node.rank, axis, self.step if axis == self.axis else 1) for axis in range(node.rank)]
        return views.view(node.args[0], node.shape, views.along(node.rank, self.axis, self.start), steps)

    def numpy(self, node: Node, *args: str) -> str:
        return f"np.take({args[0]}, {self.start} + {self.step} * np.arange({self.length}), axis={self.axis})"

    def as_slice(self, shape: Shape) -> slice:
        """As it is typed on its axis, without the bounds that go without saying."""
        first, stop = 0 if self.step > 0 else shape[self.axis] - 1, self.start + self.length * self.step
        ends = None if self.start == first else self.start, stop if 0 <= stop < shape[self.axis] else None
        return slice(*ends, None if self.step == 1 else self.step)


class Pad(_Run):
    """Its argument at those positions, and zeros at the others."""

    name = "pad"
    pads_with_zeros = True

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        return Slice(self.axis, self.start, node.args[0].shape[self.axis], self.step)(g)

    def expand(self, node: Node) -> Node:
        (part,), axis, start, step = node.args, self.axis, self.start, self.step
        n = part.shape[axis]
        if step < 0:
            part, start, step = Slice(axis, n - 1, n, -1)(part), start + (n - 1) * step, -step
        if step > 1 and n > 1:  # each element is followed by zeros, on an axis of their own
            spaced = pad(reshape(part, inserted(part.shape, axis + 1, 1)), 0, step - 1, axis + 1)
            part = take(reshape(spaced, resized(part.shape, axis, n * step)), axis, 0, (n - 1) * step + 1)
        before, after = (zeros(resized(part.shape, axis, n)) for n in (start, self.length - start - part.shape[axis]))
        return concat([each for each in (before, part, after) if each.size], axis)

    def as_call(self, *shapes: Shape) -> Call:
        if self.step == 1:
            return Call(self.name, (self.start, self.length - self.start - shapes[0][self.axis]), on_axis(self.axis))
        meaning = "scatter(v, start, step, n) puts v's elements at start, start + step, ... among n zeros."
        return Call("scatter", (self.start, self.step, self.length), on_axis(self.axis), meaning=meaning)


def take(value: Node, axis: int, start: int, stop: int) -> Node:
    return value if stop - start == value.shape[axis] else Slice(axis, start, stop - start)(value)


def _typed_part(value: Node, axis: int, start: int, stop: int) -> Node:
    """A part that is the whole only at the declared sizes stays a slice, so that what is derived holds at others."""
    is_whole = with_expressions((start, stop)) == with_expressions((0, value.shape[axis]))
    return value if is_whole else Slice(axis, start, stop - start)(value)


@built_in("pad")
def pad(v: Node, before: Margin, after: Margin, axis: Axis = 0) -> Node:
    axis = axis_of(v.shape, axis)
    return Pad(axis, before, before + v.shape[axis] + after)(v) if with_expressions((before, after)) != (0, 0) else v


def index(value: Node, items: Sequence[Subscript]) -> Node:
    """`value[items]`, as in NumPy, but no slice may be empty or reach outside."""
    what, left = describe(value.shape), value.rank - sum(isinstance(item, int | slice) for item in items)
    if left < 0:
        raise ShapeError(f"too many indices for {what}")
    shape, axis = [], 0
    for item in items:
        if item is None:
            shape.append(1)
        elif isinstance(item, EllipsisType):
            shape += value.shape[axis : axis + left]
            axis += left
        else:
            value = _picked(value, axis, item, what)
            shape += value.shape[axis : axis + 1] if isinstance(item, slice) else ()
            axis += 1
    return reshape(value, (*shape, *value.shape[axis:]))


def _picked(value: Node, axis: int, item: int | slice, what: str) -> Node:
    length = value.shape[axis]
    ends = (item.start, item.stop) if isinstance(item, slice) else (item, item + 1)
    if any(end is not None and abs(end) > length for end in ends):
        raise ShapeError(f"this index is outside {what}; elements count from 0")
    first, stop = (end + length if end is not None and end < 0 else end for end in ends)
    if not isinstance(item, slice):
        return _typed_part(value, axis, first, first + 1)
    step = item.step or 1
    if step > 0:
        first, stop = 0 if first is None else first, length if stop is None else stop
    else:
        first, stop = length - 1 if first in (None, length) else first, -1 if stop is None else stop
    span, stride = (stop - first, step) if step > 0 else (first - stop, -step)
    if span <= 0:
        raise ShapeError(f"this slice of {what} is empty")
    if step == 1:
        return _typed_part(value, axis, first, stop)
    return Slice(axis, first, (span + stride - 1) // stride, step)(value)


@built_in("part", public=False)
def part(v: Node, which: Margin, n: Length, axis: Axis = 0) -> Node:
    """One of `n` equal parts. A call of `split` gives them all."""
    if not v.shape or v.shape[axis_of(v.shape, axis)] % n:
        raise ShapeError(f"{describe(v.shape)} does not split into {n} equal parts{f' on axis {axis}' * bool(axis)}")
    length = v.shape[axis] // n
    return take(v, axis_of(v.shape, axis), which * length, (which + 1) * length)


@record
class Concat(Op):
    name = "concat"
    moves_elements = True
    axis: int

    def type_of(self, *args: Node) -> Type:
        first = args[0]
        require(first.type.element, *args)
        for other in args:
            if other.rank != first.rank or without(other.shape, [self.axis]) != without(first.shape, [self.axis]):
                hint = f"they need as many axes, whose sizes agree on every axis but {self.axis}"
                if self.axis == 0 and max(first.rank, other.rank) <= 2:
                    hint = "it joins scalars and vectors, or the rows of equally wide matrices; columns take axis=1"
                raise ShapeError(f"concat cannot join {describe(first.shape)} and {describe(other.shape)}; {hint}")
        shape = tuple(map(longest, zip(*(arg.shape for arg in args), strict=True)))
        return Type(resized(shape, self.axis, sum(arg.shape[self.axis] for arg in args)), first.type.element)

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        start = sum(part.shape[self.axis] for part in node.args[:position])
        return take(g, self.axis, start, start + node.args[position].shape[self.axis])

    def push_forward(self, node: Node, tangents: Sequence[Node | None]) -> Iterable[Node]:
        yield self(*(tangent or zeros(part.shape) for tangent, part in zip(tangents, node.args, strict=True)))

    def numpy(self, node: Node, *args: str) -> str:
        return f"np.concatenate([{', '.join(args)}], axis={self.axis})"

    def as_call(self, *shapes: Shape) -> Call:
        return Call(self.name, (), on_axis(self.axis))


def concat(parts: Sequence[Node], axis: int = 0) -> Node:
    """A scalar joins as a vector of one element."""
    widest = max(parts, key=lambda part: part.rank)
    if widest.rank > 1 and not all(part.shape for part in parts):
        raise ShapeError(f"concat cannot join {describe(widest.shape)} and a scalar; an axis is given as axis=1")
    parts = [reshape(part, part.shape or (1,)) for part in parts]
    axis = axis_of(parts[0].shape, axis)
    return parts[0] if len(parts) == 1 else Concat(axis)(*parts)


@built_in("concat")
def _concat(*parts: Node, axis: Axis = 0) -> Node:
    return concat(parts, axis)


@built_in("stack")
def stack(*parts: Node, axis: Axis = 0) -> Node:
    shape = parts[0].shape
    if other := next((part for part in parts if part.shape != shape), None):
        hint = "all parts need one shape, and concat joins those of unequal lengths"
        raise ShapeError(f"{describe(shape)} and {describe(other.shape)} cannot be stacked or listed; {hint}")
    if not -len(shape) - 1 <= axis <= len(shape):
        raise ShapeError(f"stacking {describe(shape)} gives no axis {axis}")
    axis = int(axis) % (len(shape) + 1)
    return concat([reshape(part, inserted(shape, axis, 1)) for part in parts], axis)


@record
class Repeat(Op):
    """Each element `n` times in a row."""

    name = "repeat"
    multilinear = True
    moves_elements = True
    axis: int
    n: int

    def type_of(self, *args: Node) -> Type:
        return Type(resized(args[0].shape, self.axis, args[0].shape[self.axis] * self.n), args[0].type.element)

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        return SumRuns(self.axis, self.n)(g)

    def expand(self, node: Node) -> Node:
        (value,) = node.args
        single, runs = (inserted(value.shape, self.axis + 1, n) for n in (1, self.n))
        return reshape(broadcast(reshape(value, single), runs), node.shape)

    def numpy(self, node: Node, *args: str) -> str:
        return f"np.repeat({args[0]}, {self.n}, axis={self.axis})"

    def as_call(self, *shapes: Shape) -> Call:
        return Call(self.name, (self.n,), on_axis(self.axis))


@record
class SumRuns(Op):
    """The sum of each run of `n` elements."""

    name = "sum_runs"
    multilinear = True
    axis: int
    n: int

    def type_of(self, *args: Node) -> Type:
        return Type(resized(args[0].shape, self.axis, args[0].shape[self.axis] // self.n))

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        return Repeat(self.axis, self.n)(g)

    def expand(self, node: Node) -> Node:
        return add_up(reshape(node.args[0], inserted(node.shape, self.axis + 1, self.n)), self.axis + 1)

    def as_call(self, *shapes: Shape) -> Call:
        return Call(self.name, (self.n,), on_axis(self.axis), meaning="sum_runs(v, n) sums each run of n elements.")


@built_in("repeat")
def repeat(v: Node, n: Length, axis: Axis = 0) -> Node:
    axis = axis_of(v.shape or (1,), axis)
    return Repeat(axis, n)(v) if v.shape else broadcast(v, (n,))
