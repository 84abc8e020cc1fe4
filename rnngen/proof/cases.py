"""Decides whether a polynomial is zero for all values of its unknowns, and for every step and length.

Sums over time are dealt with first: term by term, or else by lining up their steps. Then each comparison
is split into its branches and ties, and each one-hot input into its classes. What is left has no branch,
and goes to `functions`. True is a proof; False only means that none was found.
"""

import math
from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import pairwise

from rnngen.ir.graph import Level
from rnngen.proof.functions import Rewriter, is_identity, proper
from rnngen.proof.polynomial import INDICATORS, ZERO, Atom, Poly, all_atoms, term, variable
from rnngen.proof.terms import (
    HALF,
    Step,
    bounds,
    count,
    is_call,
    moved,
    power,
    replaced,
    sign_of,
    step_counts,
    substitute,
    summed,
)

Interval = tuple[float | Fraction, float | Fraction]  # open, or one point
Facts = Mapping[Poly, Interval]

_WIDEST_MARGIN = 12  # steps at each end of a sum that are written out to line it up with another
_KNOWN_DOMAINS = ("exp", "log", "tanh", "sin", "cos")


def vanishes(u: Poly, facts: Facts | None = None) -> bool:
    """`facts` confine some forms to intervals."""
    return not remainder(u, facts or {})


def remainder(u: Poly, facts: Facts) -> Poly:
    """Zero if u is proved zero, and otherwise what is left of it in a case that is not."""
    if not any(v.op == "sum" for v in all_atoms(u)):
        return _in_some_case(u, facts)
    left = u
    for level in (Level.SEQUENCE, Level.STEP):
        if left and (each := summand(u, level)) is not None:
            left = remainder(_hidden(each, (level,)), facts)
    return left if left and _in_some_case(_sealed(u), facts) and not _lined_up(u, facts) else ZERO


def decided(u: Poly, facts: Facts) -> Poly:
    """u with 0 or 1 for each comparison that the facts settle."""

    def rule(v: Atom) -> Poly | None:
        if v.op not in ("above", "below") or v.args[0] not in facts:
            return None
        low, high = facts[v.args[0]]
        if low < v.attr < high:
            return None
        return Poly.of(int(v.attr < high if v.op == "above" else v.attr > low))

    while (simpler := substitute([u], rule)[0]) is not u:
        u = simpler
    return u


def _sealed(u: Poly) -> Poly:
    """u with an unknown for each sum, after its terms are put in normal form."""
    rewriter = Rewriter()

    def rule(v: Atom) -> Poly | None:
        if v.op != "sum":
            return None
        normal = rewriter.normal(v.args[0])
        # The normal form of u ** (m / 2) would be read back as the root of u ** m, which may differ in sign.
        return None if any(w.op == "pow" for w in all_atoms(normal)) else summed(proper(normal), v.attr)

    return _hidden(substitute([u], rule)[0], (Level.SEQUENCE, Level.STEP))


def _hidden(u: Poly, levels: tuple[Level, ...]) -> Poly:
    def rule(v: Atom) -> Poly | None:
        return variable("sealed", (), v, v.level) if v.op == "sum" and v.attr in levels else None

    return substitute([u], rule)[0]


def summand(u: Poly, level: Level) -> Poly | None:
    """An e whose sum is u, if u is linear in the sums at this level."""
    sums = {v: v.args[0] for v in u.atoms if v.op == "sum" and v.attr == level}
    if not sums or any(v.level >= level for v in u.atoms):
        return None
    share = power(count("T" if level == Level.STEP else "B"), -1)
    parts = []
    for monomial, coefficient in u.terms.items():
        own, alone = [e for v, e in monomial if v in sums], term(monomial, coefficient)
        if own not in ([], [1]):
            return None
        parts.append(replaced(alone, sums) if own else alone * share)
    return Poly.sum(parts)


def _lined_up(u: Poly, facts: Facts) -> bool:
    """Prove u with the ends of each sum written out, and its middle shifted to start at a common step."""
    sums = [v for v in all_atoms(u) if v.op == "sum"]
    if any(v.attr != Level.STEP or any(w.op == "sum" for w in all_atoms(*v.args)) for v in sums):
        return False
    inside = all_atoms(*(v.args[0] for v in sums))
    reaches = [abs(offset) for v in sums for offset in _offsets(v.args[0])]
    margin = max([1, *reaches, *(math.ceil(abs(v.attr)) for v in inside if _is_edge(v))])
    ends = [v for v in all_atoms(u) if v.op in ("value", "hot") and v.attr.step and v.attr.step.anchor in "0T"]
    if margin > _WIDEST_MARGIN or not (any(reaches) or ends or any(map(_is_edge, inside))):
        return False

    def at(summand: Poly, anchor: str, offsets: range) -> Poly:
        return Poly.sum(moved(summand, "s", Step(anchor, offset)) for offset in offsets)

    def middle_and_ends(summand: Poly) -> Poly:
        parts = [at(summand, "0", range(1, margin + 1)), at(summand, "T", range(1 - margin, 1))]
        for monomial, coefficient in substitute([summand], _far_from_the_ends)[0].terms.items():
            part = term(monomial, coefficient)
            shift = max(_offsets(part), default=0)
            part = moved(part, "s", Step("s", -shift))
            gained = range(min(shift, 0) + 1, max(shift, 0) + 1)
            ends = at(moved(part, "s", Step("s", -margin)), "T", gained)
            ends -= at(moved(part, "s", Step("s", margin)), "0", gained)
            # The middle is summed over all steps less the margins, so that it is an ordinary sum again.
            margins = at(part, "0", range(1, margin + 1)) + at(part, "T", range(1 - margin, 1))
            parts += [summed(part, Level.STEP) - margins, ends if shift > 0 else -ends]
        return Poly.sum(parts)

    long = substitute([u], lambda v: middle_and_ends(v.args[0]) if v.op == "sum" else None)[0]
    if _in_some_case(_sealed(long), {**facts, count("T"): (2 * margin - HALF, math.inf)}):
        return False
    for length in range(1, 2 * margin):
        written_out = {v: at(v.args[0], "0", range(1, length + 1)) for v in sums}
        short = moved(substitute([u], written_out.get)[0], "T", Step("0", length))
        if _in_some_case(short, {count("t"): (HALF, length + HALF)}):
            return False
    return True


def _offsets(u: Poly) -> list[int]:
    """The k of each read at s + k."""
    return [v.attr.step.offset for v in all_atoms(u) if v.op in ("value", "hot") and v.level == Level.STEP]


def _is_edge(v: Atom) -> bool:
    return v.op in ("above", "below") and "s" in (step_counts(v.args[0]) or ())


def _far_from_the_ends(v: Atom) -> Poly | None:
    if not _is_edge(v):
        return None
    counts = step_counts(v.args[0]) or {}
    grows = counts["s"] + 2 * counts.get("T", 0) > 0  # at s = T / 2, as T grows
    return Poly.of(int(grows == (v.op == "above")))


def _in_some_case(u: Poly, facts: Facts) -> Poly:
    """The `remainder` of a polynomial without sums."""
    u = decided(u, facts)
    atoms = all_atoms(u)
    innermost = next((v for v in atoms if v.op in INDICATORS), None)
    if innermost is None:
        pinned = (_pinned(u, form, interval) for form, interval in facts.items() if step_counts(form))
        return ZERO if is_identity(u) or any(not _in_some_case(other, facts) for other in pinned if other != u) else u
    if innermost.op == "hot":
        classes = [v for v in atoms if v.op == "hot" and _label(v) == _label(innermost)]
        choices = ({v: Poly.of(int(v is chosen)) for v in classes} for chosen in (None, *classes))
        cases: Iterator[Poly] = (_in_some_case(substitute([u], choice.get)[0], facts) for choice in choices)
    else:
        cases = _branches(u, innermost.args[0], facts)
    return next(filter(None, cases), ZERO)


def _label(hot: Atom) -> object:
    """Which label this is a class of. A one-hot value has one for each position on its other axes."""
    node, step, element = hot.attr
    return node, step, element[: node.op.axis], element[node.op.axis + 1 :]


def _branches(u: Poly, form: Poly, facts: Facts) -> Iterator[Poly]:
    """The remainder in each region into which u's comparisons divide the form."""
    thresholds = {v.attr for v in all_atoms(u) if v.op in ("above", "below") and v.args[0] == form}
    regions = [{**facts, form: region} for region in _regions(form, thresholds, facts.get(form) or bounds(form))]
    first, *others = (decided(u, own) for own in regions)
    compared = (all_atoms(v.args[0]) for v in all_atoms(first) if v.op in ("above", "below"))
    # If the first branch is zero even outside its region, the others need only equal it. Terms that this
    # comparison does not touch then drop out, so n separate kinks take 3n cases and not 3**n.
    general = step_counts(form) is None and not any(map(set(form.atoms).issubset, compared))
    yield _in_some_case(first, facts) if general else _in_some_case(_pinned(first, form, regions[0][form]), regions[0])
    for other, own in zip(others, regions[1:], strict=True):
        if general and _is_total(Poly({m: c for m, c in first.terms.items() if other.terms.get(m) != c})):
            other -= first
        yield _in_some_case(_pinned(other, form, own[form]), own)


def _is_total(u: Poly) -> bool:
    """Whether u is plainly defined for all values."""
    atoms = all_atoms(u)
    polys = (u, *(arg for v in atoms for arg in v.args))
    divisors = (v for poly in polys for monomial in poly.terms for v, e in monomial if e < 0 or e % 1)
    restricted = (v.args[0] for v in atoms if v.op in ("log", "pow"))
    return all(sign_of(w) == 1 for w in (*restricted, *(term([(v, 1)]) for v in divisors))) and not any(
        v.op in ("undefined", "sealed") or (is_call(v) and v.op not in _KNOWN_DOMAINS) for v in atoms
    )


def _regions(form: Poly, thresholds: set[Fraction], within: Interval) -> Iterator[Interval]:
    yield from pairwise([within[0], *sorted(thresholds), within[1]])
    if step_counts(form) is None:
        yield from ((tie, tie) for tie in sorted(thresholds))


def _pinned(u: Poly, form: Poly, interval: Interval) -> Poly:
    """u with one variable eliminated, if the interval leaves the form only one value."""
    low, high = interval
    counts = step_counts(form)
    if counts is not None and math.inf not in (-low, high) and high - low == 1:
        value = int(low + HALF)
        anchor = min(counts, key="stTB".index)
        if counts == {anchor: 1} and anchor != "B":
            return moved(u, anchor, Step("0", value))
        if counts in ({anchor: 1, "T": -1}, {anchor: -1, "T": 1}) and anchor != "T":
            return moved(u, anchor, Step("T", value * int(counts[anchor])))
    if low == high:
        for v in reversed(form.atoms):
            if coefficient := form.terms.get(frozenset([(v, 1)])):
                solved = term([(v, 1)]) + (Fraction(low) - form) * Fraction(1, coefficient)
                return substitute([u], {v: solved}.get)[0]
    return u
