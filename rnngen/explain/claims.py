"""Restates a formula in what a claim may hold: no `h[T-1]`, no abbreviations, and only the language's functions."""

from dataclasses import replace
from fractions import Fraction

from rnngen import limits
from rnngen.explain import steps, tidy
from rnngen.explain.terms import Term, make, named, number, parts, rewrite, size

# Written out in full, nested functions grow exponentially. A claim of a larger bulk must repeat little.
_LARGEST, _MOST_REPEATS = 4000, 8


class NoClaim(Exception):
    """The formula cannot be written as one claim. The message says why."""


def as_claim(right: Term) -> Term:
    """Raises `NoClaim`."""
    _check_size(right)
    right = steps.apply_shifts(right)
    right = rewrite(parts(right), _restate, right)
    _check_size(right)
    return right


def _restate(term: Term, args: list[Term]) -> Term:
    if steps.is_near_end(term):  # a total in which no other step counts
        moving = named(term.op, replace(term.attr, anchor="t"), term.shape)
        return steps.total_at_end(moving, 1 if term.attr.anchor == "T" else -1)
    if term.op == "cumsum" and term.attr:
        running = tidy.linear("cumsum", args, term.shape, False)
        return tidy.add(make("sum", args, ()), tidy.negate(running), args[0])
    if term.op == "pool":
        return tidy.linear("matmul", [_runs(*args[1:]), args[0]], term.shape)
    return tidy.rebuild(term, args)


def _check_size(term: Term) -> None:
    allowed = min(max(_LARGEST, _MOST_REPEATS * len(parts(term))), limits.OPERATIONS // 2)
    if term.bulk > allowed or term.depth > limits.NESTING // 2:
        raise NoClaim("it is too long once written out; give names to the parts of its equation")


def _runs(length: Term, count: Term) -> Term:
    """The matrix of zeros and ones that sums each run of `length` elements."""
    rows, columns = count.attr, count.attr * length.attr
    positions = make("cumsum", [tidy.spread(number(1), (rows,))], (rows,), False)
    repeated = make("repeat", [positions, length, size(rows)], (columns,))
    apart = tidy.add(make("reshape", [positions], (rows, 1)), tidy.negate(make("reshape", [repeated], (1, columns))))
    return tidy.where("lt", tidy.product((apart, 2)), number(Fraction(1, 2)), number(1), number(0))
