"""Decides whether a polynomial is zero for all values of its arrays, at every index and size that some facts allow.

Tests of whole numbers are split into their cases, sums are put in normal form, and comparisons are split into their
branches and ties. What is left has no branch, and goes to `functions`. True is a proof; False only means that none was
found.
"""

import math
from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import combinations, pairwise

from rnngen import limits
from rnngen.proof.kernel.algebra.binders import fresh, opened
from rnngen.proof.kernel.algebra.functions import Rewriter, is_identity, proper
from rnngen.proof.kernel.algebra.indices import at, simplified, summed
from rnngen.proof.kernel.algebra.integers import Facts, linear_in, tightened
from rnngen.proof.kernel.algebra.polynomial import ZERO, Atom, Poly, all_atoms, term
from rnngen.proof.kernel.algebra.sums import Sums, written_out
from rnngen.proof.kernel.algebra.terms import bounds, is_call, rebuilt, sign_of

Interval = tuple[float | Fraction, float | Fraction]  # open, or one point
Branches = Mapping[Poly, Interval]  # where some real forms lie
_Case = tuple[Poly, Facts]

_KNOWN_DOMAINS = ("exp", "log", "tanh", "sin", "cos", "atan", "atan2", "erf", "ceiling")
_SOLVED_FIRST = ("index", "label", "size")
_MOST_REFINEMENTS = 4  # each writes out one more edge of a range


def remainder(u: Poly, facts: Facts, by_element: bool = False) -> Poly:
    """Zero if u is proved zero, and otherwise what is left of it in a case that is not.

    With `by_element`, the last resort is to write out sums and try each index, where their ranges are known numbers.
    """
    return _Cases(by_element).left(u, facts, {})


def decided(u: Poly, branches: Branches) -> Poly:
    """u with 0 or 1 for each comparison that the branches settle."""
    while branches:
        settled = {
            v: Poly.of(int(v.attr < high if v.op == "above" else v.attr > low))
            for v in _comparisons(u)
            for low, high in [branches.get(v.args[0], (-math.inf, math.inf))]
            if not low < v.attr < high
        }
        if not settled:
            break
        u = at(u, settled)
    return u


def _unbound(u: Poly) -> list[Atom]:
    """The atoms at any depth that have no bound index, innermost first."""
    return [v for v in all_atoms(u, bound=True) if not v.loose]


def _comparisons(u: Poly) -> list[Atom]:
    return [v for v in _unbound(u) if v.op in ("above", "below")]


class _Cases:
    def __init__(self, by_element: bool) -> None:
        self.by_element, self.sums = by_element, Sums()

    def left(self, u: Poly, facts: Facts, branches: Branches) -> Poly:
        pending = [(u, facts)] if facts.possible else []
        while pending:
            u, facts = pending.pop()
            normal = u = simplified(decided(u, branches), facts)
            cases = _by_test(u, facts) or _by_equality(u, facts, _in_use(branches))
            if not cases and any(v.height for v in u.atoms):
                normal = self._normal(u, facts)
                cases = _by_test(normal, facts)
            if cases:
                pending += [case for case in cases if case[1].possible]
            elif left := self._without_tests(normal, facts, branches):
                if any(self._term_by_term(each, facts, branches) for each in dict.fromkeys((u, normal))):
                    continue
                cases = _by_element(u, facts) if self.by_element else []
                if not cases:
                    return left
                pending += cases
        return ZERO

    def _normal(self, u: Poly, facts: Facts) -> Poly:
        u = self.sums.canonical(u, facts)
        for _ in range(_MOST_REFINEMENTS):
            if _by_test(u, facts) or (finer := self.sums.refined(u, facts)) == u:
                break
            u = finer
        return u

    def _without_tests(self, u: Poly, facts: Facts, branches: Branches) -> Poly:
        if (settled := decided(u, branches)) != u:
            return self.left(settled, facts, branches)
        if not (comparisons := _comparisons(u)):
            return ZERO if is_identity(u) else u
        first, *later = (v.args[0] for v in comparisons)
        if (form := _respelled(first, [*later, *branches])) is not None:
            own = {v: rebuilt(v, [form], facts) for v in comparisons if v.args[0] == first}
            return self.left(at(u, own), facts, branches)
        return next(filter(None, self._by_branch(u, first, facts, branches)), ZERO)

    def _term_by_term(self, u: Poly, facts: Facts, branches: Branches) -> bool:
        """Whether the sums cancel at each value of one index, and the rest by itself. Branches may differ by index."""
        taken, terms, rest = u.free | facts.free | _in_use(branches), [], []
        for monomial, coefficient in u.terms.items():
            whole = max((v for v, e in monomial if v.op == "sum" and e == 1), key=lambda v: v.order, default=None)
            if whole:
                (_, *others), body = opened(whole, taken)
                terms.append(summed(others, body) * term(monomial - {(whole, 1)}, coefficient))
            else:
                rest.append(term(monomial, coefficient))
        return bool(terms) and not any(_Cases(False).left(Poly.sum(part), facts, branches) for part in (rest, terms))

    def _by_branch(self, u: Poly, form: Poly, facts: Facts, branches: Branches) -> Iterator[Poly]:
        """The remainder in each region into which u's comparisons divide the form."""
        thresholds = sorted({v.attr for v in _comparisons(u) if v.args[0] == form})
        low, high = branches.get(form) or bounds(form)
        regions: list[Interval] = [*pairwise([low, *thresholds, high]), *((tie, tie) for tie in thresholds)]
        first, *others = (decided(u, {**branches, form: region}) for region in regions)
        # If the first branch is zero even outside its region, the others need only equal it. Terms that this
        # comparison does not touch then drop out, so n separate kinks take 3n cases and not 3**n.
        general = not any(set(form.atoms).issubset(all_atoms(v.args[0])) for v in _comparisons(first))
        yield self.left(first, facts, branches if general else {**branches, form: regions[0]})
        for other, region in zip(others, regions[1:], strict=True):
            if general and is_total(Poly({m: c for m, c in first.terms.items() if other.terms.get(m) != c})):
                other -= first
            yield self.left(_at_tie(other, form, region), facts, {**branches, form: region})


def _respelled(form: Poly, others: list[Poly]) -> Poly | None:
    """The form as a number, or in terms of another that is compared. That one may lie in a dead branch."""
    if not any(v.op in ("base", "pow") or is_call(v) for v in form.atoms):
        return None
    alike = (other for other in dict.fromkeys(others) if other != form and other.arrays == form.arrays)
    for other in (
        ZERO,
        *(other * sign for other in alike if is_total(other) and not _comparisons(other) for sign in (1, -1)),
    ):
        if (gap := proper(Rewriter().normal(form - other)).constant) is not None:
            return other + gap
    return None


def _in_use(branches: Branches) -> int:
    return Poly.sum(Poly.of(v) for form in branches for v in form.atoms).free


def _by_test(u: Poly, facts: Facts) -> list[_Case]:
    test = next((v for v in _unbound(u) if v.op == "holds"), None)
    if test is None:
        return []
    e = test.args[0]
    return [(at(u, {test: Poly.of(value)}), facts.plus([row])) for value, row in ((0, -e - 1), (1, e))]


def _by_equality(u: Poly, facts: Facts, taken: int) -> list[_Case]:
    """With a name for a quotient, or without an unknown that the facts determine."""

    def case(v: Atom, value: Poly, *more: Poly) -> list[_Case]:
        return [(at(u, {v: value}), Facts(map(tightened, [*(at(row, {v: value}) for row in facts.rows), *more])))]

    if not u:
        return []
    for quotient in (v for v in (*_unbound(u), *all_atoms(*facts.rows)) if v.op == "floor"):
        q, (e, d) = Poly.of(*fresh(taken | u.free | facts.free)), quotient.args
        return case(quotient, q, e - d * q, d * q + d - 1 - e)
    reads: dict[tuple[object, int], list[Poly]] = {}
    for array in (v for v in _unbound(u) if v.op == "value"):
        for position, e in enumerate(array.args):
            reads.setdefault((array.attr, position), []).append(e)
    gaps = (a - b for own in reads.values() for a, b in combinations(dict.fromkeys(own), 2) if (a - b).atoms)
    for row in (row for row in (*facts.rows, *gaps) if facts.implies(-row) and facts.implies(row)):
        for v in (v for op in _SOLVED_FIRST for v in sorted(row.atoms, key=lambda v: -v.free) if v.op == op):
            if (line := linear_in(row, v)) and line[0].constant in (1, -1):
                value = -line[0] * line[1]
                own = [value - 1] if v.op == "size" else []
                return case(v, value, *([value - v.attr.least, v.args[0] - 1 - value] if v.op == "label" else own))
    return []


def _by_element(u: Poly, facts: Facts) -> list[_Case]:
    if (longer := written_out(u, facts, limits.PROOF_ELEMENTS)) != u:
        return [(longer, facts)]
    for v in (Poly.of(v) for v in _unbound(u) if v.op in _SOLVED_FIRST):
        if facts.implies(v) and facts.implies(limits.PROOF_ELEMENTS - v):
            values = range(next(k for k in range(limits.PROOF_ELEMENTS + 1) if facts.implies(k - v)), -1, -1)
            cases = (facts.plus([v - k, k - v]) for k in values)
            return [(u, case) for case in cases if case.possible]
    return []


def is_total(u: Poly) -> bool:
    """Whether u is plainly defined for all values of its arrays."""
    atoms = all_atoms(u)
    polys = (u, *(arg for v in atoms for arg in v.args))
    divisors = (v for poly in polys for monomial in poly.terms for v, e in monomial if e < 0 or e % 1)
    restricted = (v.args[0] for v in atoms if v.op in ("log", "pow"))
    return all(sign_of(w) == 1 for w in (*restricted, *map(Poly.of, divisors))) and not any(
        v.op == "undefined"
        or (is_call(v) and v.op not in _KNOWN_DOMAINS)
        or (v.height and v.op in ("sum", "largest") and not is_total(opened(v, 0)[1]))
        for v in atoms
    )


def _at_tie(u: Poly, form: Poly, region: Interval) -> Poly:
    """u with one variable eliminated, if the region leaves the form only one value."""
    low, high = region
    for v in reversed(form.atoms) if low == high else ():
        if v.op not in ("index", "size", "label", "floor") and (coefficient := form.terms.get(frozenset([(v, 1)]))):
            return at(u, {v: Poly.of(v) + (Fraction(low) - form) * Fraction(1, coefficient)})
    return u
