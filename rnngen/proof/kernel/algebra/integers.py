"""Whole numbers: indices, steps, sizes and labels, and what follows from inequalities among them.

========  ==================  ==========================================================================
op        args                meaning
========  ==================  ==========================================================================
index                         a free index; attr is its number
bound                         an index that a sum binds; attr is that sum's height, and its place there
size      none, or a row      a length, T, or the batch: at least 1
label     classes, place...   an element of an array of labels: below `classes`, and at least attr.least
floor     e, d                e / d rounded down, where d is at least 1
holds     e                   1 if e >= 0, else 0. It is the only test: an equality is two.
========  ==================  ==========================================================================
"""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cached_property, lru_cache

from rnngen.compiler.budget import check_time
from rnngen.proof.kernel.algebra.polynomial import (
    ONE,
    UNIT,
    ZERO,
    Atom,
    Monomial,
    Poly,
    all_atoms,
    atom,
    term,
    variable,
)
from rnngen.proof.kernel.algebra.rings import divided, is_ordinary

WHOLE = ("index", "bound", "size", "label", "floor")
_MOST_ROWS = 400  # of an elimination, past which it gives up and so proves nothing


def index(number: int) -> Atom:
    return atom("index", (), number)


def is_whole(u: Poly) -> bool:
    """Whether it is a whole number, once the denominators of its coefficients are cleared."""
    return is_ordinary(u) and all(v.op in WHOLE for v in u.atoms)


def is_size(u: Poly) -> bool:
    """Whether it is plainly at least 1, and the same at every index."""
    return bool(u) and all(c > 0 for c in u.terms.values()) and all(v.op == "size" and not v.args for v in u.atoms)


def cleared(u: Poly) -> Poly:
    return u * math.lcm(*(c.denominator for c in u.terms.values()))


def tightened(e: Poly) -> Poly:
    """What is at least 0 at the same whole numbers, with no common factor."""
    common = math.gcd(*(int(c) for monomial, c in e.terms.items() if monomial))
    return e if common <= 1 else (e - e.offset % common) * Fraction(1, common)


def holds(e: Poly) -> Poly:
    return variable("holds", [tightened(e)]) if e.constant is None else Poly.of(int(e.constant >= 0))


def fails(e: Poly) -> Poly:
    """1 - holds(e). As a test of its own it guards its term, which then reads nothing that is out of range."""
    return holds(-e - 1)


def between(low: Poly, e: Poly, high: Poly) -> Poly:
    return holds(e - low) * holds(high - e)


def floor(e: Poly, d: Poly) -> Poly:
    if (n := d.constant) is not None:
        whole = Poly.collect((monomial, c // n) for monomial, c in e.terms.items())
    else:
        whole = Poly({monomial: c for monomial, c in divided(e, d)[0].terms.items() if c.denominator == 1})
    rest = e - whole * d
    return whole if not rest or (n and rest.constant is not None) else whole + variable("floor", [rest, d])


def linear_in(e: Poly, v: Atom) -> tuple[Poly, Poly] | None:
    """The c and r of e = c v + r, if v is in neither and c is not zero."""
    if v not in e.atoms or any(v in all_atoms(*w.args) for w in e.atoms):
        return None
    if any(w is v and power != 1 for monomial in e.terms for w, power in monomial):
        return None
    slope = Poly({monomial - {(v, 1)}: c for monomial, c in e.terms.items() if (v, 1) in monomial})
    return slope, e - slope * Poly.of(v)


def tests_in(monomial: Monomial) -> list[Poly]:
    """The e of each factor holds(e)."""
    return [v.args[0] for v in sorted((v for v, _ in monomial if v.op == "holds"), key=lambda v: v.order)]


class Facts:
    """That each of some whole polynomials is at least 0."""

    def __init__(self, rows: Iterable[Poly] = ()) -> None:
        tightest: dict[Poly, Poly] = {}
        for row in rows:
            known = tightest.setdefault(slope := row - row.offset, row)
            tightest[slope] = row if row.offset < known.offset else known
        self.rows = tuple(row for slope, row in tightest.items() if slope or row.offset < 0)
        self.simplified: dict[Atom, Poly] = {}  # kept for `indices.simplified`
        self._implied: dict[Poly, bool] = {}
        self._needed: dict[tuple[Poly, ...], tuple[Poly, ...] | None] = {}
        self._extended: dict[tuple[Poly, ...], Facts] = {}

    def plus(self, rows: Iterable[Poly]) -> "Facts":
        if not (rows := tuple(rows)):
            return self
        if rows not in self._extended:
            self._extended[rows] = Facts((*self.rows, *rows))
        return self._extended[rows]

    def needed(self, tests: tuple[Poly, ...]) -> tuple[Poly, ...] | None:
        """Fewer tests that say the same here, or None if they cannot all hold. An index keeps limits of its own."""
        if tests and tests not in self._needed:
            left = tests
            for e in tests:
                others = tuple(other for other in left if other is not e)
                left = others if self.plus(other for other in others if not other.free & ~e.free).implies(e) else left
            self._needed[tests] = left if self.plus(left).possible else None
        return self._needed[tests] if tests else ()

    @cached_property
    def free(self) -> int:
        return sum(1 << v.attr for v in all_atoms(*self.rows) if v.op == "index")

    @cached_property
    def possible(self) -> bool:
        """False is a proof that they contradict one another."""
        return _solvable(frozenset(self.rows))

    def implies(self, e: Poly) -> bool:
        """True is a proof that e >= 0."""
        if e not in self._implied:
            self._implied[e] = e in self.rows or not _solvable(_bearing_on(-e - 1, self.rows))
        return self._implied[e]


def _bearing_on(row: Poly, others: Iterable[Poly]) -> frozenset[Poly]:
    """The row, and those that a chain of shared atoms ties to it."""
    found, atoms, left = {row}, set(all_atoms(row)), set(others)
    while near := {other for other in left if not atoms.isdisjoint(other.atoms)}:
        found, left = found | near, left - near
        atoms.update(all_atoms(*near))
    return frozenset(found)


def _own_bounds(v: Atom) -> Iterator[Poly]:
    u = Poly.of(v)
    if v.op == "size":
        yield u - 1
    elif v.op == "label":
        yield from (u - v.attr.least, v.args[0] - 1 - u)
    elif v.op == "floor":
        e, d = v.args
        yield from (e - d * u, d * u + d - 1 - e)


@lru_cache(maxsize=1 << 15)
def _solvable(given: frozenset[Poly]) -> bool:
    """Each monomial is taken for an unknown of its own. Multiples of the rows by sizes tie the products together."""
    rows = [*given, *(bound for v in all_atoms(*given) for bound in _own_bounds(v))]
    monomials = {monomial for row in rows for monomial in row.terms} | {UNIT}
    sizes = {
        size
        for monomial in monomials
        if sum(e for _, e in monomial) > 1
        for size in _sizes_dividing([(v, e) for v, e in monomial if v.op == "size"])
    }
    multiples = ((size - 1) * row for size in sizes for row in rows)
    rows += [multiple for multiple in multiples if monomials.issuperset(multiple.terms)]
    columns = sorted(monomials - {UNIT}, key=lambda monomial: sorted(v.order for v, _ in monomial))
    return _eliminated([(*(int(row.terms.get(m, 0)) for m in columns), int(row.offset)) for row in rows])


def _sizes_dividing(factors: list[tuple[Atom, int | Fraction]]) -> set[Poly]:
    whole = term(factors)
    return {whole, *(part for v, _ in factors for part in (Poly.of(v), whole * term([(v, -1)])))} - {ONE, ZERO}


def _eliminated(rows: list[tuple[int, ...]]) -> bool:
    """Fourier and Motzkin's elimination, rounding each row as whole numbers allow. A row ends with its constant."""
    while True:
        check_time()
        tightest: dict[tuple[int, ...], int] = {}
        for *slopes, offset in rows:
            if common := math.gcd(*slopes):
                key, offset = tuple(slope // common for slope in slopes), offset // common
                tightest[key] = min(offset, tightest.get(key, offset))
            elif offset < 0:
                return False
        if not tightest or len(tightest) > _MOST_ROWS:
            return True
        rows = [(*key, offset) for key, offset in tightest.items()]
        equality = next((row for row in rows if tightest.get(tuple(-c for c in row[:-1])) == -row[-1]), None)
        rows, place = _with_a_unit(rows, equality) if equality else (rows, _cheapest(rows))
        lower, upper = [row for row in rows if row[place] > 0], [row for row in rows if row[place] < 0]
        rows = [row for row in rows if not row[place]]
        rows += [tuple(b * p[place] - a * q[place] for a, b in zip(p, q, strict=True)) for p in lower for q in upper]


def _cheapest(rows: list[tuple[int, ...]]) -> int:
    """The unknown to eliminate: one that is bounded on one side, or else one whose coefficients lose nothing."""
    costs: dict[int, tuple[bool, bool, int]] = {}
    for place, column in enumerate(list(zip(*rows, strict=True))[:-1]):
        pairs = sum(c > 0 for c in column) * sum(c < 0 for c in column)
        costs |= {place: (pairs > 0, max(map(abs, column)) > 1, pairs)} if any(column) else {}
    return min(costs, key=costs.__getitem__)


def _with_a_unit(rows: list[tuple[int, ...]], equality: tuple[int, ...]) -> tuple[list[tuple[int, ...]], int]:
    """In other whole unknowns, by Euclid's algorithm, so that one has the coefficient 1 or -1 in the equality."""
    while True:
        least, *others = sorted((k for k, c in enumerate(equality[:-1]) if c), key=lambda k: abs(equality[k]))
        if abs(equality[least]) == 1:
            return rows, least
        k, times = others[0], equality[others[0]] // equality[least]
        equality, *rows = [(*row[:k], row[k] - times * row[least], *row[k + 1 :]) for row in (equality, *rows)]
