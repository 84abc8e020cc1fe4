"""SymPy's sums and choices, built so that an index stays inside the sum that binds it.

SymPy moves a `Piecewise` to the top of a sum or a test that holds it, even out of an inner sum whose index it reads.
"""

from collections.abc import Callable
from typing import Any

import sympy
from sympy.concrete.expr_with_limits import ExprWithLimits

Limit = tuple[sympy.Symbol, sympy.Expr | int, sympy.Expr | int]  # an index, its first value and its last


def _as_it_stands(cls: type, body: sympy.Expr, *limits: Limit) -> sympy.Expr:
    built = sympy.Expr.__new__(cls, body, *(sympy.Tuple(*limit) for limit in limits))
    built.is_commutative = True
    return built


class Sum(sympy.Sum):
    """One that leaves the choices in its terms where they are."""

    __new__ = _as_it_stands  # type: ignore[assignment]


class _Extreme(ExprWithLimits):
    __new__ = _as_it_stands  # type: ignore[assignment]
    of_all: Callable[..., sympy.Expr]

    def doit(self, **hints: Any) -> sympy.Expr:
        *inner, (index, first, last) = self.limits
        body = self.func(self.function, *inner) if inner else self.function
        return self.of_all(*(body.subs(index, k).doit(**hints) for k in range(first, last + 1)))


class Maximum(_Extreme):
    """The largest value over the ranges of its indices, which are given as for a `Sum`."""

    of_all = sympy.Max


class Minimum(_Extreme):
    of_all = sympy.Min


class Argmax(_Extreme):
    """The first index at which the value is largest."""

    @staticmethod
    def of_all(*values: sympy.Expr) -> sympy.Expr:
        largest = sympy.Max(*values)
        return sympy.Piecewise(*((k, value >= largest) for k, value in enumerate(values[:-1])), (len(values) - 1, True))


def summed(body: sympy.Expr, *limits: Limit) -> sympy.Expr:
    if not limits:
        return body
    return (Sum if _binds_a_choice(body) else sympy.Sum)(body, *limits)


def choice(a: sympy.Expr, test: str, b: sympy.Expr, p: sympy.Expr, q: sympy.Expr) -> sympy.Expr:
    """`p` where `a test b` holds, and else `q`."""
    if not (_binds_a_choice(a) or _binds_a_choice(b)):
        return sympy.Piecewise((p, sympy.Rel(a, b, test)), (q, True))
    if test == "==":
        return choice(a, "<=", b, choice(a, ">=", b, p, q), q)
    holds = sympy.Heaviside(a - b if ">" in test else b - a, int("=" in test), evaluate=False)
    return holds * p + (1 - holds) * q


def _binds_a_choice(expr: sympy.Expr) -> bool:
    return any(part.has(sympy.Piecewise) for part in expr.atoms(ExprWithLimits))
