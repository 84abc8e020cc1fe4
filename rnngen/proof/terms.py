"""The atoms that proofs are written in, each with the constructor that keeps it in one spelling.

==========================  ========  ==============================================================
op                          args      meaning
==========================  ========  ==============================================================
value                                 one element of a node at one step; attr is its `Place`
hot                                   the same, of a one-hot input: 0 or 1
count                                 the whole number t, s (a total's own step), T, or B (the batch)
base                        u         u itself, kept whole under a negative or fractional exponent
above, below                u         1 if u is above (below) the number in attr, else 0
sum                         m         m summed over the steps (attr STEP) or the batch (SEQUENCE)
long_sum                    terms     a sum of attr terms, of which these few are shown; its value is unknown
pow                         u, v      u ** v
opaque, log|.|              ...       a function of which nothing is known, and log(abs(u))
pi, undefined                         as named
any other                   ...       SymPy's function of that name
==========================  ========  ==============================================================

A selection is a product with an indicator. So that a dead branch cannot cancel against its own
indicator, a denominator that holds one is never taken apart.
"""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import sympy

from rnngen.ir.graph import Level, Node
from rnngen.proof.polynomial import (
    INDICATORS,
    ONE,
    UNIT,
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

HALF = Fraction(1, 2)
LARGEST_POWER = 64  # a higher one is an atom, and is not multiplied out
UNDEFINED = variable("undefined")
PI = variable("pi")
_OWN_FUNCTIONS = frozenset(("base", "above", "below", "sum", "long_sum", "pow", "opaque", "log|.|"))
_COUNT_LEVELS = {"B": Level.CALL, "T": Level.SEQUENCE, "t": Level.SEQUENCE, "s": Level.STEP}


class Step(NamedTuple):
    """`anchor + offset`, where the anchor is t, s, T or 0."""

    anchor: str
    offset: int = 0

    def plus(self, offset: int) -> "Step":
        return Step(self.anchor, self.offset + offset)

    @property
    def number(self) -> Poly:
        return (ZERO if self.anchor == "0" else count(self.anchor)) + self.offset


class Place(NamedTuple):
    node: Node
    step: Step | None
    element: tuple[int, ...]


def count(name: str) -> Poly:
    return variable("count", (), name, _COUNT_LEVELS[name])


def unknown(op: str, place: Place) -> Poly:
    summed = place.step is not None and place.step.anchor == "s"
    return variable(op, (), place, Level.STEP if summed else min(place.node.level, Level.SEQUENCE))


def atom_power(base: Atom, exponent: Rational) -> Poly:
    if base.op == "base" and exponent >= 1:
        return power(base.args[0], math.floor(exponent)) * term([(base, exponent % 1)])
    return term([(base, exponent)])


def content(u: Poly) -> tuple[Rational, Monomial, Poly]:
    """u as a number, a monomial, and a monic polynomial that has no denominator and no common factor."""
    exponents = [dict(monomial) for monomial in u.terms]
    lowest = ((v, min(own.get(v, 0) for own in exponents)) for v in u.atoms)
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
        return UNDEFINED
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
    value = getattr(sympy, function)(*args)
    return Fraction(value.p, value.q) if value.is_Rational else None


def is_call(v: Atom) -> bool:
    return bool(v.args) and v.op not in _OWN_FUNCTIONS


def sign_of(u: Poly) -> int | None:
    """1 if u is plainly positive, 0 if it is plainly not negative."""
    signs = [min((_factor_sign(v, e) for v, e in m), default=1) if c > 0 else -1 for m, c in u.terms.items()]
    return None if -1 in signs else max(signs, default=0)


def _factor_sign(factor: Atom, exponent: Rational) -> int:
    """As `sign_of`, with -1 for not known."""
    if factor.op in ("exp", "count", "pi") or (factor.op in ("base", "pow", "sum") and sign_of(factor.args[0]) == 1):
        return 1
    if factor.op == "log" and (above_one := sign_of(factor.args[0] - 1)) is not None:
        return above_one
    if factor.op == "long_sum" and None not in (signs := [sign_of(u) for u in factor.args]):
        return int(1 in signs)
    is_root = factor.op == "pow" and (factor.args[1].constant or 0) % 1 != 0
    of_squares = factor.op in ("base", "sum") and sign_of(factor.args[0]) == 0
    return 0 if exponent % 2 == 0 or factor.op in INDICATORS or is_root or of_squares else -1


def step_counts(form: Poly) -> dict[str, Rational] | None:
    """The coefficients of a whole-number form in t, s and T."""
    counts = {}
    for monomial, coefficient in form.terms.items():
        (factor, exponent), *others = monomial
        if others or factor.op != "count" or exponent != 1 or coefficient.denominator != 1:
            return None
        counts[factor.attr] = coefficient
    return counts


def bounds(form: Poly) -> tuple[float | Rational, float | Rational]:
    """An open interval that holds the form. Those of whole numbers follow from 1 <= t <= T."""
    counts = step_counts(form)
    if counts is not None and len(counts.keys() - {"T"}) <= 1:
        at_start, with_length = sum(counts.values()), counts.get("T", 0)
        low = at_start - HALF if at_start >= 0 and with_length >= 0 else -math.inf
        return low, at_start + HALF if at_start <= 0 and with_length <= 0 else math.inf
    if len(form.atoms) == 1 and form.atoms[0].op == "tanh" and form == term([(form.atoms[0], 1)]):
        return -1, 1
    return -math.inf, math.inf


def is_positive(u: Poly) -> Poly:
    """1 if u > 0, else 0."""
    if sign_of(u) == 1 or sign_of(-u) is not None:
        return ONE if sign_of(u) == 1 else ZERO
    if len(u.atoms) == 1 and u.atoms[0].op in INDICATORS and u == term([(u.atoms[0], 1)]):
        return u
    offset = u.terms.get(UNIT, 0)
    leading, form = (u - offset).monic()
    threshold, upward = Fraction(-offset, leading), leading > 0
    if step_counts(form) is not None:  # between two whole numbers, where there is no tie
        threshold = math.floor(threshold) + HALF if upward else math.ceil(threshold) - HALF
    low, high = bounds(form)
    if not low < threshold < high:
        return Poly.of(int(upward == (threshold <= low)))
    return variable("above" if upward else "below", [form], threshold)


def summed(u: Poly, level: Level) -> Poly:
    """u summed over the steps s (STEP) or over the batch (SEQUENCE). Shared factors move outside."""
    parts = []
    for monomial, coefficient in u.terms.items():
        inside = [(v, 1 if v.op in INDICATORS else e) for v, e in monomial if v.level >= level]
        size = count("T" if level == Level.STEP else "B")
        whole = variable("sum", [term(inside)], level, Level(level - 1)) if inside else size
        parts.append(whole * term(((v, e) for v, e in monomial if v.level < level), coefficient))
    return Poly.sum(parts)


def long_sum(terms: list[Poly], length: int) -> Poly:
    """Of a sum that was shortened to these terms, only what is true term by term is known: scale, zero and sign."""
    scale = next((u.monic()[0] for u in terms if u), 0)
    return variable("long_sum", [u * Fraction(1, scale) for u in terms], length) * scale if scale else ZERO


def rebuilt(old: Atom, args: list[Poly]) -> Poly:
    """The same function of other arguments."""
    match old.op:
        case "base":
            return args[0]
        case "above" | "below":
            return is_positive((args[0] - old.attr) * (1 if old.op == "above" else -1))
        case "sum":
            return summed(args[0], old.attr)
        case "long_sum":
            return long_sum(args, old.attr)
        case "pow":
            return raised(*args)
    return call(old.op, *args) if is_call(old) else variable(old.op, args, old.attr)


def replaced(u: Poly, changes: dict[Atom, Poly]) -> Poly:
    """u with other polynomials for some of its own variables."""
    if not any(v in changes for v in u.atoms):
        return u
    groups: dict[Monomial, dict[Monomial, Rational]] = {}
    for monomial, coefficient in u.terms.items():
        changed = frozenset(factor for factor in monomial if factor[0] in changes)
        groups.setdefault(changed, {})[monomial - changed] = coefficient
    return Poly.sum(
        product(raised(changes[v], Poly.of(e)) for v, e in changed) * Poly(rest) for changed, rest in groups.items()
    )


def substitute(polys: Iterable[Poly], rule: Callable[[Atom], Poly | None]) -> list[Poly]:
    """Replace each atom for which `rule` gives something, inside other atoms too."""
    polys = list(polys)
    changes: dict[Atom, Poly] = {}
    for old in all_atoms(*polys):
        new = rule(old)
        if new is None and any(v in changes for arg in old.args for v in arg.atoms):
            new = rebuilt(old, [replaced(arg, changes) for arg in old.args])
        if new is not None:
            changes[old] = new
    return [replaced(u, changes) for u in polys]


def moved(u: Poly, anchor: str, to: Step) -> Poly:
    """u where the step `anchor` is known to be `to`. For s, u must hold no sum that has an s of its own."""

    def rule(old: Atom) -> Poly | None:
        if old.op == "count" and old.attr == anchor:
            return to.number
        if old.op in ("value", "hot") and old.attr.step and old.attr.step.anchor == anchor:
            return unknown(old.op, old.attr._replace(step=to.plus(old.attr.step.offset)))
        return None

    return substitute([u], rule)[0]
