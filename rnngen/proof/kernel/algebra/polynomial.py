"""Sparse polynomials with rational coefficients, in variables that appear as a proof goes on.

A variable is an `Atom`: an unknown, or a function of other polynomials that the arithmetic does not look into. Atoms
are interned, so equal calls are one variable. Exponents may be negative or fractional, which SymPy's rings do not
allow; `rings` converts to those for division and factoring.
"""

import itertools
import math
import operator
import threading
import zlib
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any
from weakref import WeakValueDictionary

from rnngen import limits
from rnngen.compiler.budget import TooLarge, check_time
from rnngen.compiler.ordering import postorder

Rational = int | Fraction
INDICATORS = ("holds", "above", "below")  # atoms that are 0 or 1
BINDERS = ("sum", "largest")  # their attr is their height, and how many indices they bind
_serials = itertools.count()


class Atom:
    __slots__ = ("__weakref__", "args", "arrays", "attr", "free", "height", "loose", "op", "order")

    def __init__(self, op: str, args: tuple["Poly", ...], attr: Any) -> None:
        self.op, self.args, self.attr = op, args, attr
        inner = [v for arg in args for v in arg.atoms]
        # Sets of whole numbers, as bits: the free indices in it, and the heights of the binders that it lies under.
        self.free: int = 1 << attr if op == "index" else _union(v.free for v in inner)
        self.loose: int = 1 << attr[0] if op == "bound" else _union(v.loose for v in inner)
        self.height: int = max((v.height for v in inner), default=0)  # of the binders in it
        if op in BINDERS:
            self.height, self.loose = attr[0], self.loose & ~(1 << attr[0])
        self.arrays: frozenset = frozenset([attr.node] if op == "value" else ()).union(*(v.arrays for v in inner))
        # After the atoms inside it. Until the last resort it ignores what indices are called, so renaming keeps it.
        name = 0 if op in ("index", "bound") else zlib.crc32(f"{op}{attr}".encode())
        outline = hash((name, *(arg.outline() for arg in args)))
        self.order: tuple[int, ...] = 1 + max((v.order[0] for v in inner), default=0), outline, next(_serials)


def _union(sets: Iterable[int]) -> int:
    return reduce(operator.or_, sets, 0)


Monomial = frozenset[tuple[Atom, Rational]]
UNIT: Monomial = frozenset()
_ONE = {UNIT: 1}


def _product(a: Monomial, b: Monomial) -> Monomial:
    if not a or not b:
        return a or b
    exponents = dict(a)
    for variable, exponent in b:
        if combined := exponents.pop(variable, 0) + exponent:
            exponents[variable] = 1 if variable.op in INDICATORS else combined
    return frozenset(exponents.items())


def _plain(number: Rational) -> Rational:
    """Whole numbers as `int`, which is many times faster than `Fraction`."""
    return number.numerator if number.denominator == 1 else number


def monomial_order(monomial: Monomial) -> list[tuple[tuple[int, ...], Rational]]:
    return sorted(((variable.order, exponent) for variable, exponent in monomial), reverse=True)


class Poly:
    __slots__ = ("_atoms", "_hash", "terms")

    def __init__(self, terms: dict[Monomial, Rational]) -> None:
        self.terms = terms
        self._hash: int | None = None
        self._atoms: list[Atom] | None = None

    @staticmethod
    def of(value: "Poly | Atom | Rational") -> "Poly":
        if isinstance(value, Atom):
            return Poly({frozenset([(value, 1)]): 1})
        return value if isinstance(value, Poly) else Poly({UNIT: _plain(value)} if value else {})

    @staticmethod
    def collect(terms: Iterable[tuple[Monomial, Rational]]) -> "Poly":
        summed: dict[Monomial, Rational] = {}
        for count, (monomial, coefficient) in enumerate(terms):
            if combined := summed.pop(monomial, 0) + coefficient:
                summed[monomial] = _plain(combined)
            if count % 256 == 255:
                check_time()
                if len(summed) > limits.PROOF_TERMS:
                    raise TooLarge
        return Poly(summed)

    @staticmethod
    def sum(parts: Iterable["Poly"]) -> "Poly":
        parts = [part for part in parts if part.terms]
        return parts[0] if len(parts) == 1 else Poly.collect(term for part in parts for term in part.terms.items())

    @property
    def constant(self) -> Rational | None:
        return None if any(self.terms) else self.terms.get(UNIT, 0)

    @property
    def offset(self) -> Rational:
        return self.terms.get(UNIT, 0)

    @property
    def atoms(self) -> list[Atom]:
        """The variables in their order, without those inside them."""
        if self._atoms is None:
            self._atoms = sorted({v for monomial in self.terms for v, _ in monomial}, key=lambda v: v.order)
        return self._atoms

    @property
    def alone(self) -> Atom | None:
        """The atom that this is, if it is just one."""
        if len(self.terms) == 1:
            ((monomial, coefficient),) = self.terms.items()
            if coefficient == 1 == len(monomial):
                return next((v for v, e in monomial if e == 1), None)
        return None

    @property
    def free(self) -> int:
        return _union(v.free for v in self.atoms)

    @property
    def arrays(self) -> frozenset:
        return frozenset().union(*(v.arrays for v in self.atoms))

    def outline(self) -> int:
        return sum(hash((c, sum(hash((v.order[1], e)) for v, e in m))) for m, c in self.terms.items())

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
        return Poly.sum((self, Poly.of(other)))

    def __mul__(self, other: "Poly | Rational") -> "Poly":
        other = Poly.of(other)
        if _ONE in (self.terms, other.terms):
            return other if self.terms == _ONE else self
        return Poly.collect((_product(m, n), c * d) for m, c in self.terms.items() for n, d in other.terms.items())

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


def atom(op: str, args: Sequence[Poly] = (), attr: Any = None) -> Atom:
    """The one atom with these parts."""
    key = (op, tuple(args), attr)
    with _interning:
        return _interned.get(key) or _interned.setdefault(key, Atom(*key))


def term(factors: Iterable[tuple[Atom, Rational]], coefficient: Rational = 1) -> Poly:
    return Poly({frozenset((v, _plain(e)) for v, e in factors if e): _plain(coefficient)})


def variable(op: str, args: Sequence[Poly] = (), attr: Any = None) -> Poly:
    return Poly.of(atom(op, args, attr))


def product(factors: Iterable[Poly]) -> Poly:
    return math.prod(factors, start=ONE)


def all_atoms(*polys: Poly, bound: bool = False) -> list[Atom]:
    """The variables and those inside them, innermost first. Those under a binder come only if `bound`."""

    def inside(v: Atom) -> Iterable[Atom]:
        return (w for arg in v.args for w in arg.atoms) if bound or v.op not in BINDERS else ()

    return postorder((v for poly in polys for v in poly.atoms), inside)
