"""Arithmetic on values that are held as `factor * exp(exponent)`, and so have no limit to their range.

The exponent takes the size. The factor stays moderate, and takes the sign, the zeros and the ordinary weights, for
which a logarithm alone has no room. A sum brings its terms to one *scale*, their largest exponent. Every formula here
is exact for any scale, so a scale passes no gradient and needs no proof.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node, Op
from rnngen.compiler.ir.ops import ONE, ZERO, bare, constant, negated, number
from rnngen.compiler.ir.types import Axes, Shape, common_shape, keeping, without

HIGHEST = number(3 * 10**38)  # of a scale: float32 holds it, and an infinite exponent less it is not NaN
LOWEST = number(-3 * 10**38)
_MODERATE = number(20)  # the logarithm of the largest factor that is left as it is


@dataclass(frozen=True)
class Scaled:
    """The two parts broadcast to `shape`."""

    factor: Node
    exponent: Node
    shape: Shape
    unmasked: bool = False  # else a zero factor removes its term, whose exponent must not decide the scale of a sum
    mask: Node | None = None  # the part of the factor whose zeros do so, if the rest is only what is weighed

    def as_written(self) -> Node:
        """What this stands for, in the words of the language."""
        return ops.broadcast(_times(self.factor, _exp(self.exponent)), self.shape)

    def value(self) -> Node:
        return ops.broadcast(self.at(ZERO), self.shape)

    def at(self, scale: Node) -> Node:
        """The factor that goes with another exponent."""
        change = _minus(self.exponent, scale)
        if not self.unmasked and change is not ZERO:
            change = ops.CAPPED(change, self.mask or self.factor)
        return _times(self.factor, _exp(change))

    def logarithm(self) -> Node:
        own = ZERO if self.factor is ONE else ops.LOG(self.factor)
        return ops.broadcast(plus(self.exponent, own), self.shape)

    def log1p(self) -> Node:
        scale = _as_scale(ops.MAX(self._log_size(), ZERO))
        inside = plus(self.at(scale), ops.EXPM1(negated(scale)))
        return ops.broadcast(plus(scale, ops.LOG1P(inside)), self.shape)

    def normalised(self) -> "Scaled":
        """With a factor of size 1 or 0, which has all of the gradient."""
        scale = _as_scale(_unless_zero(self.factor, self._log_size(), self.exponent))
        return Scaled(self.at(scale), scale, self.shape, self.unmasked)

    def live_exponent(self) -> Node:
        return self.exponent if self.unmasked else _unless_zero(self.mask or self.factor, self.exponent, LOWEST)

    def _log_size(self) -> Node:
        return self.exponent if self.factor is ONE else plus(self.exponent, _log_abs(self.factor))


def plain(value: Node, unmasked: bool = False) -> Scaled:
    return Scaled(ONE if bare(value) is ONE else value, ZERO, value.shape, unmasked or (constant(value) or 0) > 0)


def exponential(exponent: Node) -> Scaled:
    return Scaled(ONE, exponent, exponent.shape, unmasked=True)


def expm1(exponent: Node) -> Scaled:
    scale = _as_scale(ops.MAX(exponent, ZERO))
    factor = _minus(ops.EXPM1(_minus(exponent, scale)), ops.EXPM1(negated(scale)))
    return Scaled(factor, scale, exponent.shape)


def fading(function: ops.Function, argument: Node) -> Scaled:
    """A function that has a `tail`. The test always holds, but for rounding: when it fails, the tail is as good."""
    value, tail = function(argument), argument if function.tail < 0 else negated(argument)
    size = ops.LOG(value if function.sign > 0 else negated(value))
    form = exponential(where_above(ops.ADD(ONE, ops.EXP(tail)), ONE, size, tail))
    return form if function.sign > 0 else negate(form)


def scale_for(value: Node) -> Node:
    """One that makes a plain value moderate. It is 0 for most, whose bits then stay as they are."""
    size = _log_abs(value)
    distance = ops.ABS(size)
    return ops.STOP_GRAD(where_above(distance, _MODERATE, where_above(HIGHEST, distance, size, ZERO), ZERO))


def where_above(a: Node, b: Node, then: Node, otherwise: Node) -> Node:
    return ops.where(ops.GT(a, b), then, otherwise)


# ---- Products ----


def multiply(a: Scaled, b: Scaled) -> Scaled:
    shape = common_shape(a.shape, b.shape)
    weights = [weight for weight, other in ((a, b), (b, a)) if _is_weighed(other) and not weight.unmasked]
    mask = (weights[0].mask or weights[0].factor) if weights else None
    return Scaled(_times(a.factor, b.factor), plus(a.exponent, b.exponent), shape, a.unmasked and b.unmasked, mask)


def _is_weighed(value: Scaled) -> bool:
    return value.unmasked and value.exponent is ZERO and constant(value.factor) is None


def divide(a: Scaled, b: Scaled) -> Scaled:
    factor = a.factor if b.factor is ONE else ops.DIV(a.factor, b.factor)
    shape = common_shape(a.shape, b.shape)
    return Scaled(factor, _minus(a.exponent, b.exponent), shape, a.unmasked and b.unmasked)


def power(base: Scaled, exponent: Node) -> Scaled:
    known = constant(exponent)
    if not known or (abs(known) > 2 and base.factor is not ONE):  # else the factor alone could overflow
        base = base.normalised()
    factor = ONE if base.factor is ONE else ops.POW(base.factor, exponent)
    return Scaled(factor, _times(exponent, base.exponent), common_shape(base.shape, exponent.shape), base.unmasked)


def softmax_complement(scores: Node, axes: Axes) -> Scaled:
    """1 - softmax(scores). Only the largest can be near 1, and for that one this is the sum of the others."""
    is_largest = _first_largest(scores, axes)
    is_other = _minus(ONE, is_largest)
    others = add_up(multiply(plain(is_other), exponential(ops.LogSoftmax(axes)(scores))), axes)
    factor, exponent = (ops.Sum(axes).restored(part, scores) for part in (others.factor, others.exponent))
    rest = _times(is_other, _minus(ONE, ops.Softmax(axes)(scores)))
    return Scaled(plus(_times(is_largest, factor), rest), _times(is_largest, exponent), scores.shape)


def _first_largest(scores: Node, axes: Axes) -> Node:
    """1 at one largest element along the axes, and 0 at the others. Its place is settled one axis after another."""
    found = ONE
    for done, axis in enumerate(axes, 1):
        later = axes[done:]
        peaks = ops.reshape(ops.Largest(later)(scores), keeping(scores.shape, later)) if later else scores
        found = _times(found, ops.OneHot(scores.shape[axis], axis)(ops.Argmax(axis)(peaks)))
    return found


# ---- Sums ----


def add(a: Scaled, b: Scaled) -> Scaled:
    shape, unmasked = common_shape(a.shape, b.shape), a.unmasked and b.unmasked
    if a.exponent is b.exponent:
        return Scaled(plus(a.factor, b.factor), a.exponent, shape, unmasked)
    scale = _common_scale([a, b], lambda value: value)
    return Scaled(plus(a.at(scale), b.at(scale)), scale, shape, unmasked)


def add_up(terms: Scaled, axes: Axes) -> Scaled:
    own = terms.exponent.shape
    is_shared = not own or (len(axes) < len(own) and all(own[axis] == 1 for axis in axes))
    scale = terms.exponent if is_shared else scale_along(terms, axes)
    factor = ops.add_up(ops.broadcast(terms.factor if is_shared else terms.at(scale), terms.shape), axes)
    return Scaled(factor, _reduced(scale, axes), factor.shape, terms.unmasked)


def scale_along(terms: Scaled, axes: Axes) -> Node:
    """The scale of a sum along the axes, in a shape that broadcasts against its terms."""
    return _common_scale([terms], lambda value: _largest(value, axes))


def total(terms: Scaled, largest_of_steps: Callable[[Node], Node]) -> Scaled:
    scale = _common_scale([terms], largest_of_steps)
    return Scaled(ops.total(ops.broadcast(terms.at(scale), terms.shape)), scale, terms.shape, terms.unmasked)


def _common_scale(terms: Sequence[Scaled], largest: Callable[[Node], Node]) -> Node:
    """The largest exponent of a term that is not zero. If all are, the gradients by their factors still need one."""

    def of(exponents: Sequence[Node]) -> Node:
        return largest(reduce(lambda a, b: ops.MAX(a, b), exponents))

    scale = of([term.live_exponent() for term in terms])
    if not all(term.unmasked for term in terms):
        scale = where_above(scale, LOWEST, scale, of([term.exponent for term in terms]))
    return _as_scale(scale)


# ---- Operations that only move or choose elements ----


def negate(a: Scaled) -> Scaled:
    return Scaled(negated(a.factor), a.exponent, a.shape, mask=a.mask)


def magnitude(op: ops.Function, a: Scaled) -> Scaled:
    """`abs` or `relu`."""
    return a if a.factor is ONE else Scaled(op(a.factor), a.exponent, a.shape, a.unmasked)


def extreme(op: ops.Function, a: Scaled, b: Scaled) -> Scaled:
    """`max` or `min`, at the scale of the one that wins. The other may then overflow, but only on its own side."""
    exponents = (a.exponent, b.exponent) if op is ops.MAX else (b.exponent, a.exponent)
    scale = _as_scale(where_above(add(a, negate(b)).factor, ZERO, *exponents))
    factor = op(a.at(scale), b.at(scale))
    return Scaled(factor, scale, common_shape(a.shape, b.shape), a.unmasked and b.unmasked)


def extreme_along(op: ops.Extreme, values: Scaled) -> Scaled:
    """As `extreme`. The largest on the winning side of zero wins, or if there is none there, the smallest."""
    size = values.normalised().exponent
    largest, smallest = _largest(size, op.axes), negated(_largest(negated(size), op.axes))
    if values.factor is ONE:
        scale = largest if isinstance(op, ops.Max) else smallest
    else:
        side = values.factor if isinstance(op, ops.Max) else negated(values.factor)
        largest = _largest(where_above(side, ZERO, size, LOWEST), op.axes)
        scale = where_above(largest, LOWEST, largest, smallest)
    scale = _as_scale(scale)
    factor = op(ops.broadcast(values.at(scale), values.shape))
    return Scaled(factor, _reduced(scale, op.axes), factor.shape, values.unmasked)


def move(values: Sequence[Scaled], how: Callable[[Sequence[Node]], Node]) -> Scaled:
    """`how` picks each element of its result from one of its operands."""

    def moved(parts: Sequence[Node]) -> Node:
        if len(set(parts)) == 1 and not parts[0].shape:
            return parts[0]
        return how([ops.broadcast(part, value.shape) for part, value in zip(parts, values, strict=True)])

    shape = how([value.as_written() for value in values]).shape
    factor, exponent = moved([value.factor for value in values]), moved([value.exponent for value in values])
    return Scaled(factor, exponent, shape, all(value.unmasked for value in values))


def pad_with_zeros(op: Op, value: Scaled) -> Scaled:
    """The zeros are masks in the factor, so any exponent will do for them."""
    factor = op(ops.broadcast(value.factor, value.shape))
    exponent = op(ops.broadcast(value.exponent, value.shape)) if value.exponent.shape else value.exponent
    return Scaled(factor, exponent, factor.shape)


def stop_grad(value: Scaled) -> Scaled:
    factor, exponent = (p if isinstance(p.op, ops.Number) else ops.STOP_GRAD(p) for p in (value.factor, value.exponent))
    return Scaled(factor, exponent, value.shape, value.unmasked)


def _as_scale(exponent: Node) -> Node:
    return ops.STOP_GRAD(ops.MIN(ops.MAX(exponent, LOWEST), HIGHEST))


def _largest(value: Node, axes: Axes) -> Node:
    """In a shape that broadcasts against the value."""
    return ops.Largest(axes).restored(ops.Largest(axes)(value), value) if value.shape and axes else value


def _reduced(scale: Node, axes: Axes) -> Node:
    return ops.reshape(scale, without(scale.shape, axes))


def _unless_zero(factor: Node, then: Node, otherwise: Node) -> Node:
    return then if constant(factor) else where_above(ops.ABS(factor), ZERO, then, otherwise)


def _log_abs(value: Node) -> Node:
    return ops.LOG(ops.ABS(value))


def _exp(exponent: Node) -> Node:
    return ONE if exponent is ZERO else ops.EXP(exponent)


def _times(a: Node, b: Node) -> Node:
    return b if a is ONE else a if b is ONE else ops.MUL(a, b)


def plus(a: Node, b: Node) -> Node:
    return b if a is ZERO else a if b is ZERO else ops.ADD(a, b)


def _minus(a: Node, b: Node) -> Node:
    return a if b is ZERO else negated(b) if a is ZERO else ops.SUB(a, b)
