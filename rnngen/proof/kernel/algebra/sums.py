"""The normal form of sums.

`canonical` makes each sum that of one monomial, over as few indices as will do, which are the ones that its arrays are
read at. So the order of nested sums, a shift and a reshape leave no trace but in the range. `refined` then cuts sums of
one monomial over different ranges into the same pieces.
"""

import itertools
from collections.abc import Iterator, Sequence

from rnngen.proof.kernel.algebra.binders import closed, fresh, opened
from rnngen.proof.kernel.algebra.functions import Rewriter, proper
from rnngen.proof.kernel.algebra.indices import (
    at,
    connected,
    largest,
    limits_of,
    only_point,
    rewritten,
    simplified,
    summed,
)
from rnngen.proof.kernel.algebra.integers import Facts, between, fails, floor, holds, linear_in, tests_in
from rnngen.proof.kernel.algebra.polynomial import BINDERS, ONE, ZERO, Atom, Monomial, Poly, all_atoms, product, term
from rnngen.proof.kernel.algebra.terms import content

_MOST_INDICES = 7  # of one sum; inner sums that would bring more stay whole
_MOST_SPELLINGS = 120  # that are compared, of a sum that reads one array in several places
_THIN = 12  # values of an index, up to which a piece of a range is written out


class Sums:
    def __init__(self) -> None:
        self._functions = Rewriter()
        self._done: dict[tuple[Atom, Facts], Poly] = {}
        self._compared: list[Poly] = []  # kept, so that their atoms keep their order

    def canonical(self, u: Poly, facts: Facts) -> Poly:
        return rewritten(u, facts, self._binder) if any(v.height for v in u.atoms) else simplified(u, facts)

    def _binder(self, v: Atom, facts: Facts) -> Poly | None:
        if v.op not in BINDERS:
            return None if v.height else Poly.of(v)
        if (v, facts) not in self._done:
            indices, body = opened(v, facts.free)
            if v.op == "sum":
                self._done[v, facts] = self._sum(indices, body, facts)
            else:
                self._done[v, facts] = self._largest(indices[0], body, v.args[1], facts)
        return self._done[v, facts]

    def _normal(self, u: Poly) -> Poly:
        normal = proper(self._functions.normal(u))
        return u if any(v.op == "power" for v in all_atoms(normal)) else normal

    def _largest(self, v: Atom, body: Poly, length: Poly, facts: Facts) -> Poly:
        body = self._normal(self.canonical(body, facts.plus([Poly.of(v), length - 1 - Poly.of(v)])))
        scale = [(w, e) for w, e in content(body)[1] if w.op == "exp" and not w.free & v.free]
        return term(scale) * largest(v, body * term((w, -e) for w, e in scale), length)

    def _sum(self, indices: Sequence[Atom], body: Poly, facts: Facts) -> Poly:
        own, parts = sum(v.free for v in indices), []
        for monomial, coefficient in self.canonical(body, facts).terms.items():
            one = term(monomial, coefficient)
            inner = all_atoms(*(arg for v, _ in monomial if v.op not in BINDERS for arg in v.args))
            if test := next((v.args[0] for v in inner if v.op == "holds" and v.free & own), None):
                parts += [self._sum(indices, one * case(test), facts) for case in (holds, fails)]
            else:
                parts += [self._term(indices, m, facts) * c for m, c in self._normal(one).terms.items()]
        return Poly.sum(parts)

    def _term(self, indices: Sequence[Atom], monomial: Monomial, facts: Facts) -> Poly:
        if point := only_point(indices, monomial):
            v, value = point
            return self._sum(_without(indices, v), at(term(monomial), {v: value}), facts)
        outside, groups = connected(indices, monomial)
        known = facts.plus(tests_in(*outside.terms))
        return outside * product(self._connected(own, factors, known) for own, factors in groups)

    def _connected(self, indices: list[Atom], monomial: Monomial, facts: Facts) -> Poly:
        body, own = term(monomial), sum(v.free for v in indices)
        taken, atoms = facts.free | body.free | own, body.atoms
        for whole in (v for v in atoms if v.op == "sum"):
            if dict(monomial)[whole] < 0:
                if (shorter := self._cancelled(indices, monomial, whole, facts)) is not None:
                    return shorter
            elif len(indices) + whole.attr[1] <= _MOST_INDICES and dict(monomial)[whole] >= 1:
                more, inner = opened(whole, taken)
                return self._sum([*indices, *more], body * term([(whole, -1)]) * inner, facts)
        for quotient in (v for v in all_atoms(body) if v.op == "floor" and v.free & own):
            (q,), (e, d) = fresh(taken), quotient.args
            defined = between(ZERO, e - d * Poly.of(q), d - 1)
            return self._sum([*indices, q], at(body, {quotient: Poly.of(q)}) * defined, facts)
        spellings = list(itertools.islice(_spellings([], indices, body), _MOST_SPELLINGS))
        indices, body = min(spellings, key=lambda spelling: self._rank(*spelling))
        for v in reversed(indices) if len(body.terms) == 1 else ():
            if (count := _counted(v, own, *body.terms)) is not None:
                return self._sum(_without(indices, v), count, facts)
        if len(body.terms) == 1 and (turned := _turned(indices, *body.terms)):
            e, rest = turned
            other = simplified(rest * fails(e), facts)
            # A triangle stays as it is, since with its indices in the other order it would be turned back.
            is_on_a_label = any(v.op == "label" and v.free & own for v in e.atoms)
            return self._sum(indices, rest, facts) - (
                self._sum(indices, other, facts) if is_on_a_label else summed(indices, other)
            )
        return summed(indices, body)

    def _cancelled(self, indices: list[Atom], monomial: Monomial, divisor: Atom, facts: Facts) -> Poly | None:
        """The sum, if it is a multiple of one of its own divisors when one index is summed first."""
        for v in (v for v in indices if not v.free & divisor.free and len(indices) > 1):
            inner = frozenset(factor for factor in monomial if factor[0].free & v.free)
            first = self._sum([v], term(inner), facts.plus(tests_in(monomial - inner)))
            if divisor in first.atoms:
                return self._sum(_without(indices, v), first * term(monomial - inner), facts)
        return None

    def _rank(self, indices: list[Atom], body: Poly) -> list[tuple[int, ...]]:
        """What is summed decides before the range does."""
        both = [closed("sum", indices, each) for each in (Poly.sum(map(_untested, body.terms)), body)]
        self._compared += both
        return [each.atoms[0].order for each in both]

    def refined(self, u: Poly, facts: Facts) -> Poly:
        groups: dict[Poly, list[tuple[Atom, list[Poly]]]] = {}
        taken = facts.free | u.free
        for whole in (v for v in all_atoms(u) if v.op == "sum"):
            indices, body = opened(whole, taken)
            (monomial,) = body.terms
            groups.setdefault(closed("sum", indices, _untested(monomial)), []).append((whole, tests_in(monomial)))
        pieces: dict[Atom, Poly] = {}
        for summand, members in (group for group in groups.items() if len(group[1]) > 1):
            indices, body = opened(summand.atoms[0], taken)
            for tests, owners in _cells(members, facts):
                piece = simplified(body * product(map(holds, tests)), facts)
                spelled = _written_out(indices, piece, _THIN)
                piece = summed(indices, piece) if spelled is None else self.canonical(spelled, facts)
                pieces |= {whole: pieces.get(whole, ZERO) + piece for whole in owners}
        return simplified(at(u, pieces), facts)


def written_out(u: Poly, facts: Facts, most: int) -> Poly:
    """u with the terms of each outermost sum that has a known number of them, up to `most`."""

    def rule(v: Atom, known: Facts) -> Poly | None:
        return _written_out(*opened(v, known.free), most) if v.op == "sum" else None if v.height else Poly.of(v)

    return rewritten(u, facts, rule)


def _written_out(indices: list[Atom], body: Poly, most: int) -> Poly | None:
    ranges = [
        (int(span), place, -floor(low, c))
        for place, v in enumerate(indices)
        for monomial in body.terms
        for (c, low), (d, high) in itertools.product(*limits_of(v, monomial))
        if (span := (floor(low, c) + floor(high, d) + 1).constant) is not None and span <= most
    ]
    if len(body.terms) != 1 or not ranges:
        return None
    span, place, start = min(ranges, key=lambda each: each[:2])
    terms = Poly.sum(at(body, {indices[place]: start + k}) for k in range(span))
    return summed(_without(indices, indices[place]), terms)


def _without(indices: Sequence[Atom], v: Atom) -> list[Atom]:
    return [w for w in indices if w is not v]


def _untested(monomial: Monomial) -> Poly:
    return term(factor for factor in monomial if factor[0].op != "holds")


def _spellings(fixed: list[Atom], left: list[Atom], body: Poly) -> Iterator[tuple[list[Atom], Poly]]:
    """The sum after each change of indices that makes the earliest reads plain. Each is one to one on whole numbers."""
    reads: dict[tuple[int, int], dict[Poly, tuple[Atom, Poly]]] = {}
    for array in (v for v in all_atoms(body, bound=True) if v.op in ("value", "label")):
        for position, e in enumerate(array.args):
            for v in left if not any(w.loose for w in e.atoms) else ():
                if (line := linear_in(e, v)) and line[0].constant in (1, -1):
                    reads.setdefault((array.attr.number, position), {})[e] = v, (Poly.of(v) - line[1]) * line[0]
    if not reads:
        yield from (([*fixed, *order], body) for order in itertools.permutations(left))
    for v, value in reads[min(reads)].values() if reads else ():
        yield from _spellings([*fixed, v], _without(left, v), at(body, {v: value}))


def _counted(v: Atom, indices: int, monomial: Monomial) -> Poly | None:
    """The sum over an index that only its limits mention."""
    lower, upper = limits_of(v, monomial)
    rest = frozenset(factor for factor in monomial if not factor[0].free & v.free)
    if not lower or not upper or len(rest) + len(lower) + len(upper) < len(monomial):
        return None
    if any(c != ONE and r.free & indices for c, r in lower + upper):  # the count would divide another index
        return None

    def tightest(ends: list[Poly]) -> Iterator[tuple[Poly, Poly]]:
        """Each end, with the test that it is the first of the least."""
        for place, end in enumerate(ends):
            yield end, product(holds(other - end - (k < place)) for k, other in enumerate(ends))

    lows, highs = (tightest([floor(r, c) for c, r in side]) for side in (lower, upper))
    cases = itertools.product(lows, highs)
    return term(rest) * Poly.sum(p * q * holds(low + high) * (low + high + 1) for (low, p), (high, q) in cases)


def _turned(indices: list[Atom], monomial: Monomial) -> tuple[Poly, Poly] | None:
    """A test that is better taken as 1 less its opposite, and the term without it. So only one of the two appears.

    It is an upper limit on a label, or the side i >= j of a triangle whose first index is i.
    """
    own = sum(v.free for v in indices)
    for e in tests_in(monomial):
        rest = frozenset(f for f in monomial if f[0].op != "holds" or f[0].args[0] != e)
        *others, last = [v for v in e.atoms if v.free & own]
        if last.op == "label" and not others and e.terms.get(frozenset([(last, 1)]), 0) < 0:
            return e, term(rest)
        for i, j in itertools.combinations(indices, 2):
            is_a_side = not (e - Poly.of(i) + Poly.of(j)).free & own
            if is_a_side and all(any(not r.free & own for _, r in side) for v in (i, j) for side in limits_of(v, rest)):
                return e, term(rest)
    return None


def _cells(members: list[tuple[Atom, list[Poly]]], facts: Facts) -> list[tuple[list[Poly], list[Atom]]]:
    """The regions into which all the tests divide the members' ranges, each with the members that cover it."""
    cells: list[tuple[list[Poly], list[tuple[Atom, list[Poly]]]]] = [([], members)]
    for e in dict.fromkeys(e for _, tests in members for e in tests):
        halves = (
            half
            for tests, owners in cells
            for half in (([*tests, e], owners), ([*tests, -e - 1], [each for each in owners if e not in each[1]]))
        )
        cells = [(tests, owners) for tests, owners in halves if owners and facts.plus(tests).possible]
    return [(tests, [whole for whole, _ in owners]) for tests, owners in cells]
