"""Division and factoring, in SymPy's polynomial rings. An atom under a negative or fractional power is a coefficient
that they cannot hold, so such polynomials are left as they are."""

from collections.abc import Sequence
from fractions import Fraction

from sympy import QQ
from sympy.polys.rings import PolyElement, ring

from rnngen.proof.kernel.algebra.polynomial import ZERO, Atom, Poly, term

# SymPy cannot be interrupted, so it factors only what it is sure to factor quickly.
_FACTORED_TERMS, _FACTORED_DEGREE = 24, 6


def is_ordinary(u: Poly) -> bool:
    return all(e.denominator == 1 and e > 0 for monomial in u.terms for _, e in monomial)


def divided(u: Poly, divisor: Poly) -> tuple[Poly, Poly]:
    """The quotient and the remainder, with the latest atoms of the divisor leading."""
    if not is_ordinary(u) or not is_ordinary(divisor):
        return ZERO, u
    atoms = list(dict.fromkeys([*reversed(divisor.atoms), *u.atoms]))
    quotient, remainder = _element(u, atoms).div(_element(divisor, atoms))
    return _poly(quotient, atoms), _poly(remainder, atoms)


def irreducible(u: Poly) -> list[tuple[Poly, int]]:
    """The factors of a polynomial without content, with their multiplicities. Their product is u up to a number."""
    if len(u.terms) > _FACTORED_TERMS or not is_ordinary(u) or any(e > _FACTORED_DEGREE for m in u.terms for _, e in m):
        return [(u, 1)]
    return [(_poly(factor, u.atoms), times) for factor, times in _element(u, u.atoms).factor_list()[1]]


def _element(u: Poly, atoms: Sequence[Atom]) -> PolyElement:
    terms = {tuple(dict(m).get(v, 0) for v in atoms): QQ(c.numerator, c.denominator) for m, c in u.terms.items()}
    return ring(f"x:{len(atoms)}", QQ)[0].from_dict(terms)


def _poly(element: PolyElement, atoms: Sequence[Atom]) -> Poly:
    return Poly.sum(
        term(zip(atoms, powers, strict=True), Fraction(int(c.numerator), int(c.denominator)))
        for powers, c in element.items()
    )
