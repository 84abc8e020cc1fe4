"""Restates a formula in what a claim may hold: no `h[T-1]`, no abbreviations, and only the language's functions."""

from dataclasses import replace

from rnngen import limits
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Op
from rnngen.compiler.ir.ops.positions import letters
from rnngen.compiler.ir.types import count, resized
from rnngen.explain import steps, tidy
from rnngen.explain.names import Names, is_built_in
from rnngen.explain.spelling import built_ins_in
from rnngen.explain.terms import Term, applied, named, parts, rewrite

# Written out in full, nested functions grow exponentially. A claim of a larger bulk must repeat little.
_LARGEST, _MOST_REPEATS = 4000, 8


class NoClaim(Exception):
    """The formula cannot be written as one claim. The message says why."""


def as_claim(right: Term, names: Names) -> Term:
    """Raises `NoClaim`."""
    _check_size(right)
    right = steps.apply_shifts(right)
    right = rewrite(parts(right), _restate, right)
    _check_size(right)
    _check_language(right, names)
    return right


def _restate(term: Term, args: list[Term]) -> Term:
    if steps.is_near_end(term):  # a total in which no other step counts
        moving = named(term.op, replace(term.attr, anchor="t"), term.shape)
        return steps.total_at_end(moving, 1 if term.attr.anchor == "T" else -1)
    match term.op:
        case ops.Cumsum(axis, from_end=True):
            whole, kept = applied(ops.Sum((axis,)), *args), resized(term.shape, axis, 1)
            whole = tidy.linear(ops.Reshape(kept), [whole], kept) if whole.shape else whole
            return tidy.add(whole, tidy.negate(tidy.linear(ops.Cumsum(axis), args, term.shape)), args[0])
        case ops.SumRuns(axis, n):
            return _transposed(ops.Repeat(0, n), args[0], axis, term.shape[axis])
        case ops.Pad(axis, start, length, step) if step != 1:
            return _transposed(ops.Slice(0, start, args[0].shape[axis], step), args[0], axis, length)
    return tidy.rebuild(term, args)


def _transposed(linear: Op, value: Term, axis: int, length: int) -> Term:
    """Applies along an axis the transpose of a map of vectors of that length, whose matrix is its value at `eye`."""
    matrix, rank = applied(linear, applied(ops.Eye(length))), len(value.shape)
    shape = resized(value.shape, axis, length)
    if rank > 2:
        own, new = letters(rank), letters(rank + 1)[-1]
        return tidy.linear(ops.Contract(own, own[axis] + new, own.replace(own[axis], new)), [value, matrix], shape)
    return tidy.linear(
        ops.MatMul(), [value, matrix] if axis else [applied(ops.Transpose((1, 0)), matrix), value], shape
    )


def _check_size(term: Term) -> None:
    allowed = min(max(_LARGEST, _MOST_REPEATS * len(parts(term))), limits.OPERATIONS // 2)
    if term.bulk > allowed or term.depth > limits.NESTING // 2:
        raise NoClaim("it is too long once written out; give names to the parts of its equation")


def _check_language(term: Term, names: Names) -> None:
    for name in sorted(built_ins_in(term, names)):
        if not is_built_in(name):
            raise NoClaim(f"the language has no {name}")
        if not names.has(name):
            raise NoClaim(f"it needs the built-in {name}, which this file's own {name} hides")
    for name in sorted(part.attr.name for part in parts(term) if part.op == "value" and not part.attr.is_the_step):
        if name not in names.defined:
            raise NoClaim(f"a claim cannot read {name}")
    if any(len(part.shape) > limits.RANK or count(part.shape) > limits.ELEMENTS for part in parts(term)):
        raise NoClaim("a part of it passes the limits on the axes and elements of a value")
