"""Operations along axes, other than the plain sum: extremes, means, running sums and the softmax family."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from rnngen.compiler.ir.graph import Call, Node, Op, require
from rnngen.compiler.ir.ops.elementwise import ADD, DIV, EQ, EXP, GE, LE, LOG, MUL, NEG, SUB, where
from rnngen.compiler.ir.ops.leaves import ONE, ZERO, as_number, number
from rnngen.compiler.ir.ops.positions import Convert, positions
from rnngen.compiler.ir.ops.shaping import Reduction, Sum, add_up, reduced
from rnngen.compiler.ir.ops.signature import AnyAxes, Flag, OptionalAxis, built_in
from rnngen.compiler.ir.records import record
from rnngen.compiler.ir.types import Axes, Element, Shape, ShapeError, Type, axes_of, axis_of, describe, without


@built_in("mean")
def mean(v: Node, axis: AnyAxes = None, keepdims: Flag = False) -> Node:
    return DIV(add_up(v, axis, keepdims), as_number(math.prod(v.shape[each] for each in axes_of(v.shape, axis))))


class Largest(Reduction):
    """The largest element as a scale to divide out: it has no gradient, and may overlook a NaN."""

    name = "largest"

    def passes_gradient(self, position: int) -> bool:
        return False

    def numpy(self, node: Node, *args: str) -> str:
        return f"np.max({args[0]}, axis={self.axes})"


class Extreme(Reduction):
    """Ties split the gradient evenly."""

    reaches = GE

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        is_extreme, ties = self._ties(node)
        return where(is_extreme, self.restored(DIV(g, ties), *node.args), ZERO)

    def push_forward(self, node: Node, tangents: Sequence[Node | None]) -> Iterable[Node]:
        is_extreme, ties = self._ties(node)
        return (DIV(Sum(self.axes)(where(is_extreme, t, ZERO)), ties) for t in tangents if t)

    def _ties(self, node: Node) -> tuple[Node, Node]:
        """Which elements reach the extreme, and how many."""
        is_extreme = self.reaches(*node.args, self.restored(node, *node.args))
        return is_extreme, Sum(self.axes)(where(is_extreme, ONE, ZERO))

    def expand(self, node: Node) -> Node:
        (value,) = node.args
        found = Largest(self.axes)(value) if self.reaches is GE else NEG(Largest(self.axes)(NEG(value)))
        return ADD(found, Sum(self.axes)(where(GE(value, value), ZERO, value)))  # which adds only a NaN


class Max(Extreme):
    name = "amax"
    called = "max"


class Min(Extreme):
    name = "amin"
    called = "min"
    reaches = LE


# A file calls these as max(v) and min(v), with one argument.
@built_in("amax", public=False)
def amax(v: Node, *, axis: AnyAxes = None, keepdims: Flag = False) -> Node:
    return reduced(Max, v, axis, keepdims)


@built_in("amin", public=False)
def amin(v: Node, *, axis: AnyAxes = None, keepdims: Flag = False) -> Node:
    return reduced(Min, v, axis, keepdims)


@record
class Argmax(Op):
    """The first of a tie. A NaN counts as the largest, as in NumPy."""

    name = "argmax"
    axis: int = 0

    def type_of(self, *args: Node) -> Type:
        require(Element.REAL, *args)
        return Type(without(args[0].shape, [self.axis]), Element.INDEX)

    def expand(self, node: Node) -> Node:
        (value,), largest = node.args, Largest((self.axis,))
        is_largest = GE(value, largest.restored(largest(value), value))
        place, n = positions(value.shape, self.axis), number(value.shape[self.axis])
        # The least of these is the first NaN, or n more than the first of the largest.
        ranks = where(EQ(value, value), ADD(n, where(is_largest, place, n)), place)
        least = NEG(largest(NEG(ranks)))
        return Convert(Element.INDEX)(where(GE(least, n), SUB(least, n), least))

    def numpy(self, node: Node, *args: str) -> str:
        return f"np.argmax({args[0]}, {self.axis})"

    def as_call(self, *shapes: Shape) -> Call:
        return Call(self.name, (), {"axis": self.axis} if len(shapes[0]) > 1 else {})


@record
class Cumsum(Op):
    name = "cumsum"
    multilinear = True
    axis: int = 0
    from_end: bool = False

    def type_of(self, *args: Node) -> Type:
        require(Element.REAL, *args)
        return args[0].type

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        return Cumsum(self.axis, not self.from_end)(g)

    def numpy(self, node: Node, *args: str) -> str:
        if self.from_end:
            return f"np.flip(np.cumsum(np.flip({args[0]}, {self.axis}), {self.axis}), {self.axis})"
        return f"np.cumsum({args[0]}, {self.axis})"

    def as_call(self, *shapes: Shape) -> Call:
        keywords = {"axis": self.axis} if len(shapes[0]) > 1 else {}
        if not self.from_end:
            return Call(self.name, (), keywords)
        return Call("cumsum_from_end", (), keywords, meaning="cumsum_from_end(v) sums each element and those after it.")


@built_in("cumsum")
def cumsum(v: Node, axis: OptionalAxis = None) -> Node:
    return Cumsum(one_axis("cumsum", v, axis))(v)


@record
class Normalising(Op):
    """A function of each element a and of S, the sum of exp(a) along the `axes`. SymPy differentiates `definition`."""

    axes: Axes
    definition = ""

    def type_of(self, *args: Node) -> Type:
        require(Element.REAL, *args)
        return args[0].type

    def restored(self, reduction: Node, scores: Node) -> Node:
        return Sum(self.axes).restored(reduction, scores)

    def shifted(self, scores: Node, largest: Node) -> tuple[Node, Node]:
        """The scores less their largest, and the sum of the exponentials of those."""
        shifted = SUB(scores, self.restored(largest, scores))
        return shifted, Sum(self.axes)(EXP(shifted))

    def as_call(self, *shapes: Shape) -> Call:
        return replace(Sum(self.axes).as_call(*shapes), function=self.name)


class Softmax(Normalising):
    name = "softmax"
    definition = "exp(a) / S"

    def expand(self, node: Node) -> Node:
        shifted, summed = self.shifted(node.args[0], Largest(self.axes)(*node.args))
        return MUL(EXP(shifted), self.restored(DIV(ONE, summed), shifted))


class LogSoftmax(Normalising):
    name = "log_softmax"
    definition = "a - log(S)"

    def expand(self, node: Node) -> Node:
        shifted, summed = self.shifted(node.args[0], Largest(self.axes)(*node.args))
        return SUB(shifted, self.restored(LOG(summed), shifted))


class LogSumExp(Normalising, Reduction):
    name = "logsumexp"
    definition = "log(S)"

    def type_of(self, *args: Node) -> Type:
        return Reduction.type_of(self, *args)

    def expand(self, node: Node) -> Node:
        largest = Largest(self.axes)(*node.args)
        # It has a value even if all are -inf. Only a finite number less itself is 0.
        largest = where(LE(SUB(largest, largest), ZERO), largest, ZERO)
        return ADD(largest, LOG(self.shifted(node.args[0], largest)[1]))


@built_in("softmax")
def softmax(v: Node, axis: OptionalAxis = None) -> Node:
    return Softmax((one_axis("softmax", v, axis),))(v)


@built_in("log_softmax")
def log_softmax(v: Node, axis: OptionalAxis = None) -> Node:
    return LogSoftmax((one_axis("log_softmax", v, axis),))(v)


@built_in("logsumexp")
def logsumexp(v: Node, axis: AnyAxes = None, keepdims: Flag = False) -> Node:
    return reduced(LogSumExp, v, axis, keepdims)


def one_axis(function: str, value: Node, axis: int | None) -> int:
    if not value.shape:
        raise ShapeError(f"{function} needs a vector, not a scalar; concat(a) makes one")
    if axis is None and value.rank > 1:
        raise ShapeError(f"{function} of {describe(value.shape)} needs an axis, as in {function}(M, axis=-1)")
    return axis_of(value.shape, axis or 0)
