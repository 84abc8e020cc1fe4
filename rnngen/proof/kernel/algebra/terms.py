"""The real atoms, each with the constructor that keeps it in one spelling.

=============  =========  ================================================================================
op             args       meaning
=============  =========  ================================================================================
value          place...   an element of a node: its sequence, its step and its indices; attr is an `Array`
base           u          u itself, kept whole under a negative or fractional exponent
above, below   u          1 if u is above (below) the number in attr, else 0
pow            u, v       u ** v
power          u, v       only within `functions`: its cth power is u ** (c v), though u ** v may be undefined
opaque         ...        a function of which nothing is known
log|.|         u          log(abs(u))
pi, undefined             as named. No two that are undefined are the same.
any other      ...        the function of that name in `special`, which is as a rule SymPy's
=============  =========  ================================================================================

A selection is a product with an indicator. So that a dead branch cannot cancel against its own
indicator, a denominator that holds one is never taken apart.
"""

import itertools
import math
from collections.abc import Mapping
from fractions import Fraction
from functools import cache

from rnngen.proof.kernel.algebra.binders import opened
from rnngen.proof.kernel.algebra.integers import WHOLE, Facts, cleared, floor, holds, is_whole, linear_in, tests_in
from rnngen.proof.kernel.algebra.polynomial import (
    BINDERS,
    INDICATORS,
    ONE,
    ZERO,
    Atom,
    Monomial,
    Poly,
    Rational,
    atom,
    product,
    term,
    variable,
)
from rnngen.proof.kernel.algebra.special import named

HALF = Fraction(1, 2)
LARGEST_POWER = 64  # a higher one is an atom, and is not multiplied out
PI = variable("pi")
_OWN_FUNCTIONS = frozenset(("value", "base", "pow", "power", "opaque", "log|.|", *INDICATORS, *BINDERS, *WHOLE))
_undefined = itertools.count()


def undefined() -> Poly:
    return variable("undefined", (), next(_undefined))


def atom_power(base: Atom, exponent: Rational) -> Poly:
    if base.op == "base" and exponent >= 1:
        return power(base.args[0], math.floor(exponent)) * term([(base, exponent % 1)])
    return term([(base, exponent)])


def content(u: Poly) -> tuple[Rational, Monomial, Poly]:
    """u as a number, a monomial, and a monic polynomial that has no denominator and no common factor."""
    exponents = [dict(monomial) for monomial in u.terms]
    lowest = ((v, min(own.get(v, 0) for own in exponents)) for v in u.atoms if v.op not in INDICATORS)
    common = frozenset((v, e) for v, e in lowest if e)
    rest = settled(u * term((v, -e) for v, e in common))
    leading, rest = rest.monic() if rest else (0, ONE)
    return leading, common, rest


def settled(u: Poly) -> Poly:
    """u with the whole powers of each `base` multiplied out."""
    while any(v.op == "base" and e >= 1 for monomial in u.terms for v, e in monomial):
        u = Poly.sum(product(atom_power(v, e) for v, e in monomial) * c for monomial, c in u.terms.items())
    return u


def power(u: Poly, exponent: int) -> Poly:
    if exponent >= 0:
        return u if exponent == 1 else product([u] * exponent)
    if any(v.op in INDICATORS for v in u.atoms):
        return term([(atom("base", [u]), exponent)])
    leading, common, rest = content(u)
    if not leading:
        return undefined()
    whole = ONE if rest == ONE else term([(atom("base", [rest]), exponent)])
    return product(atom_power(v, e * exponent) for v, e in common) * whole * Fraction(leading) ** exponent


def raised(u: Poly, exponent: Poly) -> Poly:
    """u ** exponent."""
    fixed = exponent.constant
    if fixed is not None and fixed.denominator == 1 and -LARGEST_POWER <= fixed <= LARGEST_POWER:
        return power(u, int(fixed))
    if u == ONE or (not u and fixed is not None and fixed > 0):
        return u
    if fixed == HALF and len(u.terms) == 1:
        ((monomial, coefficient),) = u.terms.items()
        if monomial and coefficient > 0 and all(e % 2 == 0 for _, e in monomial):
            root = term((v, e // 2) for v, e in monomial)
            return raised(Poly.of(coefficient), exponent) * root * (is_positive(root) - is_positive(-root))
    return variable("pow", [u, exponent])


def call(function: str, *args: Poly) -> Poly:
    """One of SymPy's functions."""
    known = [u.constant for u in args]
    exact = _exact_value(function, *known) if all(number in (0, 1) for number in known) else None
    return variable(function, args) if exact is None else Poly.of(exact)


@cache
def _exact_value(function: str, *args: int) -> Fraction | None:
    value = named(function)(*args)
    return Fraction(value.p, value.q) if value.is_Rational else None


def is_call(v: Atom) -> bool:
    return bool(v.args) and v.op not in _OWN_FUNCTIONS


# ---- Signs ----


def sign_of(u: Poly, facts: Facts | None = None) -> int | None:
    """1 if u is plainly positive, 0 if it is plainly not negative."""
    if any(c < 0 for c in u.terms.values()):
        return None
    signs = [min((_factor_sign(v, e, facts) for v, e in monomial), default=1) for monomial in u.terms]
    return None if -1 in signs else max(signs, default=0)


def _factor_sign(factor: Atom, exponent: Rational, facts: Facts | None) -> int:
    """As `sign_of`, with -1 for not known."""
    op, sign = factor.op, None
    if op in ("exp", "size", "pi"):
        return 1
    if op == "power":
        return 1 if sign_of(factor.args[0], facts) == 1 else -1
    if op in ("base", "pow", "largest"):
        sign = sign_of(factor.args[0], facts) if op != "largest" else sign_of(opened(factor, _taken(facts))[1], facts)
    elif op == "log":
        sign = sign_of(factor.args[0] - 1, facts)
    elif op == "sum":
        sign = _sign_of_sum(factor, facts or Facts())
    is_root = op == "pow" and (factor.args[1].constant or 0) % 1 != 0
    return sign if sign is not None else 0 if exponent % 2 == 0 or op in INDICATORS or is_root else -1


def _taken(facts: Facts | None) -> int:
    return facts.free if facts else 0


def _sign_of_sum(whole: Atom, facts: Facts) -> int | None:
    """Positive terms give a positive sum if there is one at all: the term at the lower end of each index."""
    indices, body = opened(whole, facts.free)
    (monomial,) = body.terms
    tests = tests_in(monomial)
    sign = sign_of(term(factor for factor in monomial if factor[0].op != "holds"), facts.plus(tests))
    for v in indices:
        lines = [linear_in(e, v) for e in tests if e.free & v.free]
        start = next((-line[1] for line in lines if line and line[0] == ONE), None)
        if start is None or None in lines:
            return sign and 0
        tests = [replaced(e, {v: start}) for e in tests]
    return sign and int(all(map(facts.implies, tests)))


def bounds(form: Poly) -> tuple[float, float]:
    """An open interval that holds the form."""
    return (-1, 1) if form.alone and form.alone.op == "tanh" else (-math.inf, math.inf)


def is_positive(u: Poly, facts: Facts | None = None) -> Poly:
    """1 if u > 0, else 0."""
    if sign_of(u, facts) == 1:
        return ONE
    if sign_of(-u, facts) is not None:
        return ZERO
    if is_whole(u):
        return holds(cleared(u) - 1)
    if u.alone and u.alone.op in INDICATORS:
        return u
    leading, form = (u - u.offset).monic()
    threshold, upward = Fraction(-u.offset, leading), leading > 0
    low, high = bounds(form)
    if not low < threshold < high:
        return Poly.of(int(upward == (threshold <= low)))
    return variable("above" if upward else "below", [form], threshold)


# ---- Other arguments ----


def rebuilt(old: Atom, args: list[Poly], facts: Facts | None = None) -> Poly:
    """The same function of other arguments. It is no binder."""
    match old.op:
        case "base":
            return args[0]
        case "above" | "below":
            return is_positive((args[0] - old.attr) * (1 if old.op == "above" else -1), facts)
        case "pow":
            return raised(*args)
        case "holds":
            return holds(*args)
        case "floor":
            return floor(*args)
    return call(old.op, *args) if is_call(old) else variable(old.op, args, old.attr)


def replaced(u: Poly, changes: Mapping[Atom, Poly]) -> Poly:
    """u with other polynomials for some of its own variables."""
    if not any(v in changes for v in u.atoms):
        return u
    groups: dict[Monomial, dict[Monomial, Rational]] = {}
    for monomial, coefficient in u.terms.items():
        changed = frozenset(factor for factor in monomial if factor[0] in changes)
        groups.setdefault(changed, {})[monomial - changed] = coefficient
    return Poly.sum(
        product(_to_the(changes[v], e) for v, e in changed) * Poly(rest) for changed, rest in groups.items()
    )


def _to_the(u: Poly, exponent: Rational) -> Poly:
    if exponent == 1:
        return u
    return term([(u.alone, exponent)]) if u.alone and u.alone.op == "exp" else raised(u, Poly.of(exponent))
