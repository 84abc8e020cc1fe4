"""Moves terms in time: to step t + k, to either end of the sequence, or away from both ends."""

from collections.abc import Callable, Collection
from dataclasses import replace

from rnngen.compiler.ir import ops
from rnngen.explain import tidy
from rnngen.explain.terms import NAMED, Anchor, Term, make, named, number, parts, rewrite, timed_parts, with_args

# What a series is outside the sequence, given a read of it and the side: -1 before, 1 after.
Outside = Callable[[Term, int], Term]


def side_of(offset: int) -> int:
    return 1 if offset > 0 else -1


def end_of(offset: int) -> Anchor:
    """The end of the sequence past which step t + offset falls."""
    return "T" if offset > 0 else "1"


def is_near_end(term: Term) -> bool:
    """Whether it is a read like `h[T-1]` or `h[2]`, which the language lacks."""
    return term.op in NAMED and term.attr.anchor in ("T", "1") and term.attr.offset != 0


def carried(source: Term, offset: int, boundary: Term) -> Term:
    """`source` at step t + offset, or `boundary` where there is no such step."""
    plain = tidy.is_zero(boundary) and vanishes(source, side_of(offset))
    later = tidy.linear("shift", [source], source.shape, offset)
    return tidy.elementwise("within", [later, boundary], (offset, plain))


def vanishes(root: Term, side: int) -> bool:
    """Whether the term is zero at the steps beyond one end, because the gradients in it are."""
    zero: set[Term] = set()
    for term in timed_parts(root):
        known = [arg in zero or tidy.is_zero(arg) for arg in term.args]
        match term.op:
            case "grad" | "arriving":
                is_zero = term.attr.offset * side >= 0 and not (
                    side < 0 and term.op == "grad" and term.attr.looked_back
                )
            case "add" | "within" | "spread" | ops.Concat():
                is_zero = all(known)
            case "where":
                is_zero = all(known[2:])
            case "product":
                is_zero = any(k and power > 0 for k, power in zip(known, term.attr[1], strict=True))
            case "shift":
                is_zero = known[0] and term.attr * side > 0
            case op:
                is_zero = tidy.is_linear(op) and any(known)
        if is_zero:
            zero.add(term)
    return root in zero or tidy.is_zero(root)


def shifted(root: Term, by: int) -> Term:
    def rule(term: Term, args: list[Term]) -> Term:
        if term.op in NAMED:
            return named(term.op, replace(term.attr, offset=term.attr.offset + by), term.shape)
        if term.op == "within":
            return tidy.elementwise("within", args, (term.attr[0] + by, term.attr[1]))
        return with_args(term, args)

    return rewrite(timed_parts(root), rule, root)


def apply_shifts(root: Term) -> Term:
    """The term with each `shift` moved into the steps of its names."""

    def rule(term: Term, args: list[Term]) -> Term:
        return shifted(args[0], term.attr) if term.op == "shift" else tidy.rebuild(term, args)

    return rewrite(parts(root), rule, root)


def at_end(root: Term, end: Anchor, outside: Outside) -> Term:
    """The term at the first or the last step."""
    side = 1 if end == "T" else -1

    def rule(term: Term, args: list[Term]) -> Term:
        if term.op in NAMED:
            if term.attr.offset * side > 0:
                return outside(term, side) if term.op == "value" else tidy.zero(term.shape)
            return named(term.op, replace(term.attr, anchor=end), term.shape)
        if term.op != "within":
            return tidy.rebuild(term, args)
        offset, plain = term.attr
        if offset * side > 0 or (plain and not term.args[0].partial_in_time):
            return tidy.spread(args[offset * side > 0], term.shape)
        return tidy.where(ops.GT, make("length", (), ()), number(abs(offset)), *args)

    root = apply_shifts(root)
    return rewrite(timed_parts(root), rule, root)


def total_at_end(term: Term, offset: int) -> Term:
    """The sum of the term over the steps t for which there is no step t + offset."""
    return tidy.total(tidy.elementwise("within", [tidy.zero(term.shape), term], (offset, False)))


def edges(root: Term) -> set[int]:
    """The k for which the term takes another form where step t + k does not exist."""
    return {t.attr[0] for t in timed_parts(apply_shifts(root)) if t.op == "within" and not t.attr[1]}


def interior(root: Term, offsets: Collection[int]) -> Term:
    """The term at the steps t for which each step t + offset exists."""
    if any(t.op == "shift" and edges(t.args[0]) for t in timed_parts(root)):
        root = apply_shifts(root)

    def rule(term: Term, args: list[Term]) -> Term:
        if term.op == "within" and term.attr[0] in offsets and not term.attr[1]:
            return tidy.spread(args[0], term.shape)
        return tidy.rebuild(term, args)

    return rewrite(timed_parts(root), rule, root)


def drop_plain_tests(root: Term) -> Term:
    """Leave out each test for the end of the sequence that the gradients' being zero there makes needless."""

    def rule(term: Term, args: list[Term]) -> Term:
        is_needless = term.op == "within" and term.attr[1] and not args[0].partial_in_time  # else 0 / 0
        return args[0] if is_needless else tidy.rebuild(term, args)

    return rewrite(parts(root), rule, root)
