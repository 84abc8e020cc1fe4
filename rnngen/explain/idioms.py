"""Recognises what an author writes as one piece, such as `dot(a, b)`, `M[0, None]` or `[[1, dt], [0, 1]]`.

The text and the LaTeX share these.
"""

from collections.abc import Callable
from fractions import Fraction

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.sizes import Size
from rnngen.compiler.ir.types import squeeze, without
from rnngen.compiler.syntax import numbers
from rnngen.explain import tidy
from rnngen.explain.terms import Term, make, number

Pick = int | slice | None  # what is typed for one axis between square brackets
WHOLE = slice(None)


def split_coefficient(coefficient: Fraction) -> tuple[str, str]:
    """A positive coefficient as a numerator and a denominator: 1 and 2 for a half, but 0.1 and 1."""
    if coefficient.denominator < 5 or "/" in numbers.spell(coefficient):
        return numbers.spell(Fraction(coefficient.numerator)), numbers.spell(Fraction(coefficient.denominator))
    return numbers.spell(coefficient), "1"


def unsigned(term: Term) -> Term:
    """A term of a sum without its minus sign."""
    if not tidy.is_negative(term):
        return term
    if term.op == "number":
        return number(-term.attr)
    if term.attr == (-1, (1,)):
        return term.args[0]
    return make("product", term.args, term.shape, (-term.attr[0], term.attr[1]))


def step_test(offset: int) -> str:
    """That step t + offset exists."""
    if offset < 0:
        return f"t > {-offset}"
    return "t < T" if offset == 1 else f"t < T-{offset - 1}"


def is_dot(term: Term) -> bool:
    """Whether it is the sum of the product of two vectors."""
    if not isinstance(term.op, ops.Sum):
        return False
    summed = term.args[0]
    return summed.attr == (1, (1, 1)) and len(summed.shape) == 1 and summed.args[0].shape == summed.args[1].shape


def is_trace(term: Term) -> bool:
    return term.op == ops.Sum((0,)) and term.args[0].op == ops.Diagonal(0, 1)


def as_element(part: Term) -> Term:
    """A part of a `concat`, which takes a scalar as it is."""
    return (len(part.shape) == 1 and _without_axis(part, 0)) or part


def stacked(term: Term) -> list[Term] | None:
    """The parts of a `stack`, if this is one."""
    if not isinstance(term.op, ops.Concat):
        return None
    found = [lowered for part in term.args if (lowered := _without_axis(part, term.op.axis))]
    return found if len(found) == len(term.args) else None


def _without_axis(part: Term, axis: int) -> Term | None:
    """What the part was before it was given an axis of length 1, if that is plain to see."""
    if part.shape[axis] != 1:
        return None
    shape = without(part.shape, [axis])
    if isinstance(part.op, ops.Reshape) and part.args[0].shape == shape:
        return part.args[0]
    if isinstance(part.shape[axis], Size):  # it is longer under other constants
        return None
    if part.op == "spread" and not part.args[0].shape:
        return tidy.spread(part.args[0], shape)
    if part.op == "product":
        inner = [_without_axis(factor, axis) if factor.shape else factor for factor in part.args]
        return make("product", list(filter(None, inner)), shape, part.attr) if all(inner) else None
    return None


def subscripted(term: Term) -> tuple[Term, list[Pick]] | None:
    """A slice, or a reshape that only adds and drops axes of length 1, as a value and its subscripts."""
    value = term.args[0] if term.args else term
    if isinstance(term.op, ops.Slice):
        return value, [*[WHOLE] * term.op.axis, term.op.as_slice(value.shape)]
    if not isinstance(term.op, ops.Reshape) or squeeze(value.shape) != squeeze(term.shape):
        return None
    picks: list[Pick] = []
    axes: dict[int, int] = {}  # where in `picks` each dropped axis is
    wanted = list(term.shape)
    for axis, length in enumerate(value.shape):
        while wanted and wanted[0] == 1 != length:
            picks.append(None)
            wanted.pop(0)
        if wanted and wanted[0] == length:
            picks.append(WHOLE)
            wanted.pop(0)
        else:
            axes[axis] = len(picks)
            picks.append(0)
    while isinstance(value.op, ops.Slice) and value.op.axis in axes:
        picks[axes.pop(value.op.axis)] = value.op.start
        value = value.args[0]
    return value, [*picks, *[None] * len(wanted)]


def spell_pick(pick: Pick, spell: Callable[[int], str]) -> str:
    if not isinstance(pick, slice):
        return "None" if pick is None else spell(pick)
    bounds = (pick.start, pick.stop, pick.step)[: 3 if pick.step else 2]
    return ":".join("" if bound is None else spell(bound) for bound in bounds)
