"""Decides identities between spellings of the elementary functions, once no branch is left.

Everything is rewritten in exponentials of single monomials, logarithms of irreducible factors, roots,
and sines and cosines of single angles. These are then taken as independent variables and the
denominators are cleared. Each rewrite holds wherever its left side is defined, so a zero is a proof.
"""

import math
from fractions import Fraction

import sympy

from rnngen.proof.kernel.algebra.integers import WHOLE
from rnngen.proof.kernel.algebra.polynomial import (
    BINDERS,
    INDICATORS,
    ONE,
    ZERO,
    Atom,
    Monomial,
    Poly,
    Rational,
    all_atoms,
    atom,
    product,
    term,
    variable,
)
from rnngen.proof.kernel.algebra.rings import divided, irreducible
from rnngen.proof.kernel.algebra.terms import (
    LARGEST_POWER,
    PI,
    atom_power,
    call,
    content,
    power,
    rebuilt,
    replaced,
    settled,
    sign_of,
    undefined,
)

_MOST_ANGLES, _LARGEST_PRIME = 6, 1000  # a larger multiple of an angle, or a larger factor of a number, stays whole
_GAMMA_MEETING = 4  # the whole part of the number that is added to lgamma's argument in the normal form
_UNKNOWNS = frozenset(("value", "holds", *WHOLE, *BINDERS))  # what is inside them is not this module's concern


def is_identity(u: Poly) -> bool:
    """Whether u is zero wherever it is defined."""
    return not u or _cancels(Rewriter().normal(u))


def _cancels(u: Poly) -> bool:
    """Whether u is zero once its denominators are cleared, one at a time."""
    pending, seen = [u], set()
    while pending:
        u = _reduced(pending.pop())
        if not u or (u := u.monic()[1]) in seen:
            continue
        seen.add(u)
        poles = [(v, e) for monomial in u.terms for v, e in monomial if v.op == "base" and e < 0]
        if not poles:
            return False
        pole, order = max(poles, key=lambda factor: (factor[0].order, -factor[1]))
        u = _reduced(u * term([(pole, math.ceil(-order))]))
        # Each power of a variable that is in no other denominator must cancel by itself. Taking them
        # apart keeps the work from doubling with every denominator.
        tied = set(all_atoms(*(v.args[0] for v in u.atoms if v.op == "base")))
        free = {v for v in pole.args[0].atoms if v not in tied and v.op not in ("base", "sin", "cos")}
        parts: dict[Monomial, dict[Monomial, Rational]] = {}
        for monomial, coefficient in u.terms.items():
            key = frozenset(factor for factor in monomial if factor[0] in free)
            parts.setdefault(key, {})[monomial - key] = coefficient
        pending += map(Poly, parts.values())
    return True


def _reduced(u: Poly) -> Poly:
    """u with whole powers of roots multiplied out, and 1 - cos**2 for sin**2."""

    def factor(v: Atom, exponent: Rational) -> Poly:
        if v.op != "sin" or exponent < 2:
            return term([(v, exponent)])
        return power(1 - power(variable("cos", v.args), 2), exponent // 2) * term([(v, exponent % 2)])

    u = settled(u)
    if any(v.op == "sin" for v in u.atoms):
        return Poly.sum(product(factor(*pair) for pair in monomial) * c for monomial, c in u.terms.items())
    return u


def proper(u: Poly) -> Poly:
    """u with each numerator divided by its denominator, so that e / (1 + e) reads 1 - 1 / (1 + e)."""
    for pole in (v for v in reversed(u.atoms) if v.op == "base" and not _has_branch(v)):
        own, parts = set(pole.args[0].atoms), []
        pending = list(u.terms.items())
        while pending:
            monomial, coefficient = pending.pop()
            numerator = frozenset((v, e) for v, e in monomial if v in own and e.denominator == 1 and e > 0)
            rest = term(monomial - numerator, coefficient)
            if numerator and dict(monomial).get(pole, 0) <= -1:
                quotient, left = divided(term(numerator), pole.args[0])
                pending += (rest * Poly.of(pole) * quotient).terms.items()
                parts.append(rest * left)
            else:
                parts.append(rest * term(numerator))
        u = Poly.sum(parts)
    return u


def _has_branch(v: Atom) -> bool:
    return any(w.op in INDICATORS for w in all_atoms(*v.args))


def _primes(number: Rational) -> dict[int, int]:
    """The factors of |number| with their exponents. The largest may be composite."""
    found = {}
    for whole, side in ((abs(number.numerator), 1), (number.denominator, -1)):
        for prime in sympy.primerange(min(whole + 1, _LARGEST_PRIME)):
            if times := sympy.multiplicity(prime, whole):
                found[int(prime)], whole = side * int(times), whole // int(prime) ** int(times)
        if whole > 1:
            found[whole] = side
    return found


class Rewriter:
    def __init__(self) -> None:
        self.changes: dict[Atom, Poly] = {}
        self.arguments: dict[frozenset[Atom], list[Poly]] = {}

    def normal(self, u: Poly) -> Poly:
        for old in all_atoms(u):
            if old.args and old not in self.changes and old.op not in _UNKNOWNS and not _has_branch(old):
                self.changes[old] = self.rewrite(old)
        return _reduced(replaced(u, self.changes))

    def argument(self, u: Poly) -> Poly:
        """The normal form of u, in the spelling first met if fractions allow several."""
        u = self.normal(u)
        atoms = all_atoms(u)
        if any(v.op == "base" for v in atoms) and _cancels(u):
            return ZERO
        earlier = self.arguments.setdefault(frozenset(v for v in atoms if not v.args or v.op in _UNKNOWNS), [])
        for other in earlier:
            if any(v.op == "base" for v in (*u.atoms, *other.atoms)):
                for spelling in (other, -other):
                    if _cancels(u - spelling):
                        return spelling
        earlier.append(u)
        return u

    def rewrite(self, old: Atom) -> Poly:
        u = old.args[0]
        match old.op:
            case "base":
                return self.normal(u)
            case "exp":
                return self.exp(u)
            case "tanh":
                return 1 - 2 * power(self.exp(2 * u) + 1, -1)
            case "log":
                return self.log_magnitude(self.argument(u))
            case "pow":
                return self.raised(self.argument(u), self.argument(old.args[1]))
            case "sin" | "cos":
                return self.sine_and_cosine(self.argument(u))[old.op == "cos"]
            case "atan" | "erf":
                return _odd(old.op, self.argument(u))
            case "atan2" if sign_of(old.args[1]) == 1:
                return _odd("atan", self.argument(u * power(old.args[1], -1)))
            case "lgamma":
                return self.log_gamma(self.argument(u))
            case "ceiling":
                return _ceiling(self.argument(u))
        return rebuilt(old, [self.argument(arg) for arg in old.args])

    def exp(self, u: Poly) -> Poly:
        factors, plain = [], {}
        for monomial, coefficient in u.terms.items():
            logs = [v for v, e in monomial if v.op == "log" and e == 1]
            if len(logs) == 1:
                exponent = term(monomial - {(logs[0], 1)}, coefficient)
                factors.append(self.raised(self.argument(logs[0].args[0]), self.argument(exponent)))
            else:
                plain[monomial] = coefficient
        return product(factors) * _exponential(self.argument(Poly(plain)))

    def raised(self, u: Poly, exponent: Poly) -> Poly:
        if not u:
            return variable("pow", [u, exponent])
        leading, common, _ = content(u)
        if not leading:
            return undefined()
        positive = [(v, e) for v, e in common if v.op == "exp" or (v.op == "base" and sign_of(v.args[0]) == 1)]
        rest = settled(u * term(((v, -e) for v, e in positive), 1 / abs(Fraction(leading))))
        factors = [_power_of(rest, exponent)]
        factors += [_power_of(Poly.of(prime), exponent * times) for prime, times in _primes(leading).items()]
        for v, e in positive:
            factors.append(
                _exponential(v.args[0] * exponent * e) if v.op == "exp" else _power_of(v.args[0], exponent * e)
            )
        return product(factors)

    def log_magnitude(self, u: Poly) -> Poly:
        """log|u|, which is log(u) where that is defined and splits over factors of either sign."""
        leading, common, rest = content(u)
        if not leading:
            return undefined()
        parts = []
        for v, exponent in common:
            if v.op == "exp":
                parts.append(v.args[0] * exponent)
            elif v.op in ("base", "pow", "power"):
                parts.append(self.log_magnitude(v.args[0]) * product(v.args[1:]) * exponent)
            else:
                parts.append(variable("log|.|", [term([(v, 1)])]) * exponent)
        if rest != ONE:
            factors = [(factor.monic()[1], times) for factor, times in irreducible(rest)]
            leading = Fraction(leading, product(power(*factor) for factor in factors).monic()[0])
            parts += [variable("log|.|", [factor]) * times for factor, times in factors]
        parts += [variable("log|.|", [Poly.of(prime)]) * times for prime, times in _primes(leading).items()]
        return Poly.sum(parts)

    def log_gamma(self, u: Poly) -> Poly:
        """Neighbours meet by Gamma(u) = Gamma(u + 1) / u. The steps go up, since one down might land on a pole."""
        steps = _GAMMA_MEETING - math.floor(u.offset)
        if not 0 <= steps <= 2 * _GAMMA_MEETING:
            return call("lgamma", u)
        is_factorial = (u + steps).constant == _GAMMA_MEETING
        factorial = Poly.of(math.factorial(_GAMMA_MEETING - 1))
        top = self.log_magnitude(factorial) if is_factorial else call("lgamma", u + steps)
        return top - Poly.sum(self.log_magnitude(u + k) for k in range(steps))

    def sine_and_cosine(self, u: Poly) -> tuple[Poly, Poly]:
        sine, cosine = ZERO, ONE
        for monomial, coefficient in u.terms.items():
            if term(monomial) == PI and (2 * coefficient).denominator == 1:
                times, s, c = int(2 * coefficient) % 4, ONE, ZERO
            else:
                times = abs(coefficient.numerator) if abs(coefficient.numerator) <= _MOST_ANGLES else 1
                angle = term(monomial, abs(Fraction(coefficient, times)))
                s, c = call("sin", angle) * (1 if coefficient > 0 else -1), call("cos", angle)
            for _ in range(times):
                sine, cosine = sine * c + cosine * s, cosine * c - sine * s
        return sine, cosine


def _odd(function: str, u: Poly) -> Poly:
    return -call(function, -u) if u and u.monic()[0] < 0 else call(function, u)


def _ceiling(u: Poly) -> Poly:
    """With the terms that are whole numbers outside it."""
    whole = Poly.sum(
        term(monomial, math.ceil(c))
        for monomial, c in u.terms.items()
        if math.ceil(c) and all(v.op == "ceiling" and e > 0 and e.denominator == 1 for v, e in monomial)
    )
    return whole if (u - whole).constant is not None else whole + call("ceiling", u - whole)


def _exponential(u: Poly) -> Poly:
    return term((atom("exp", [term(monomial)]), coefficient) for monomial, coefficient in u.terms.items())


def _power_of(u: Poly, exponent: Poly) -> Poly:
    """u ** exponent, as one factor for each term of the exponent."""
    factors = []
    for monomial, c in exponent.terms.items() if u != ONE else ():
        if not monomial and c.denominator == 1 and u.alone and u.alone.op in ("value", *WHOLE):
            factors.append(term([(u.alone, c)]))
        elif monomial or not -LARGEST_POWER <= c <= LARGEST_POWER:
            factors.append(term([(atom("power", [u, term(monomial)]), c)]))
        else:
            factors.append(power(u, math.floor(c)) * atom_power(atom("base", [u]), c % 1))
    return product(factors)
