"""Sparse polynomials with rational coefficients, in variables that appear as a proof goes on.

A variable is an `Atom`: an unknown, or a function of other polynomials that the arithmetic does not look
into. Atoms are interned, so equal calls are one variable. SymPy's rings fix their variables beforehand and
store an exponent for each in every term, which does not suit thousands that come and go.
"""

import itertools
import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any
from weakref import WeakValueDictionary

from rnngen import limits
from rnngen.budget import TooLarge, check_time
from rnngen.ir.graph import Level
from rnngen.ordering import postorder

Rational = int | Fraction
INDICATORS = ("above", "below", "hot")  # atoms that are 0 or 1


@dataclass(frozen=True, eq=False)
class Atom:
    op: str
    args: tuple["Poly", ...]
    attr: Any
    level: Level  # STEP only if it changes with the step that a `total` sums over
    serial: int  # later than that of every atom inside it


Monomial = frozenset[tuple[Atom, Rational]]
UNIT: Monomial = frozenset()


def _product(a: Monomial, b: Monomial) -> Monomial:
    if not a or not b:
        return a or b
    exponents = dict(a)
    for variable, exponent in b:
        if combined := exponents.pop(variable, 0) + exponent:
            exponents[variable] = combined
    return frozenset(exponents.items())


def _plain(number: Rational) -> Rational:
    """Whole numbers as `int`, which is many times faster than `Fraction`."""
    return number.numerator if number.denominator == 1 else number


def monomial_order(monomial: Monomial) -> list[tuple[int, Rational]]:
    return sorted(((variable.serial, exponent) for variable, exponent in monomial), reverse=True)


class Poly:
    __slots__ = ("_atoms", "_hash", "terms")

    def __init__(self, terms: dict[Monomial, Rational]) -> None:
        self.terms = terms
        self._hash: int | None = None
        self._atoms: list[Atom] | None = None

    @staticmethod
    def of(value: "Poly | Rational") -> "Poly":
        return value if isinstance(value, Poly) else Poly({UNIT: _plain(value)} if value else {})

    @staticmethod
    def collect(terms: Iterable[tuple[Monomial, Rational]]) -> "Poly":
        summed: dict[Monomial, Rational] = {}
        for count, (monomial, coefficient) in enumerate(terms):
            if combined := summed.pop(monomial, 0) + coefficient:
                summed[monomial] = _plain(combined)
            if count % 256 == 0:
                check_time()
                if len(summed) > limits.PROOF_TERMS:
                    raise TooLarge
        return Poly(summed)

    @staticmethod
    def sum(parts: Iterable["Poly"]) -> "Poly":
        return Poly.collect(term for part in parts for term in part.terms.items())

    @property
    def constant(self) -> Rational | None:
        return None if any(self.terms) else self.terms.get(UNIT, 0)

    @property
    def atoms(self) -> list[Atom]:
        """The variables, oldest first, without those inside them."""
        if self._atoms is None:
            self._atoms = sorted({v for monomial in self.terms for v, _ in monomial}, key=lambda v: v.serial)
        return self._atoms

    def monic(self) -> tuple[Rational, "Poly"]:
        """The leading coefficient, and the polynomial divided by it."""
        leading = self.terms[max(self.terms, key=monomial_order)]
        return leading, self if leading == 1 else self * Fraction(1, leading)

    def __bool__(self) -> bool:
        return bool(self.terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self.terms == other.terms

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.terms.items()))
        return self._hash

    def __add__(self, other: "Poly | Rational") -> "Poly":
        if not isinstance(other, Poly | int | Fraction):
            return NotImplemented
        return Poly.sum((self, Poly.of(other)))

    def __mul__(self, other: "Poly | Rational") -> "Poly":
        if not isinstance(other, Poly | int | Fraction):
            return NotImplemented
        right = Poly.of(other).terms.items()
        return Poly.collect((_product(m, n), c * d) for m, c in self.terms.items() for n, d in right)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> "Poly":
        return Poly({monomial: -coefficient for monomial, coefficient in self.terms.items()})

    def __sub__(self, other: "Poly | Rational") -> "Poly":
        return self + -other

    def __rsub__(self, other: Rational) -> "Poly":
        return -self + other


ZERO, ONE = Poly.of(0), Poly.of(1)

_interned: "WeakValueDictionary[tuple, Atom]" = WeakValueDictionary()
_interning = threading.Lock()
_serials = itertools.count()


def atom(op: str, args: Sequence[Poly] = (), attr: Any = None, level: Level | None = None) -> Atom:
    """The one atom with these parts. Unless `level` is given, it changes as often as its arguments."""
    if level is None:
        level = max((inner.level for arg in args for inner in arg.atoms), default=Level.CONSTANT)
    key = (op, tuple(args), attr, level)
    with _interning:
        return _interned.get(key) or _interned.setdefault(key, Atom(*key, next(_serials)))


def term(factors: Iterable[tuple[Atom, Rational]], coefficient: Rational = 1) -> Poly:
    return Poly({frozenset((v, _plain(e)) for v, e in factors if e): _plain(coefficient)})


def variable(op: str, args: Sequence[Poly] = (), attr: Any = None, level: Level | None = None) -> Poly:
    return term([(atom(op, args, attr, level), 1)])


def product(factors: Iterable[Poly]) -> Poly:
    return math.prod(factors, start=ONE)


def all_atoms(*polys: Poly) -> list[Atom]:
    """The variables and those inside them, innermost first."""
    return postorder((v for poly in polys for v in poly.atoms), lambda v: (w for arg in v.args for w in arg.atoms))
