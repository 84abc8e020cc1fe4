"""Writes SymPy's expressions as the nested tuples of `formulas`."""

from functools import cache

import sympy

from rnngen.compiler.derivation import calculus
from rnngen.compiler.derivation.formulas import Formula


@cache
def derivative(expr: sympy.Expr) -> Formula:
    """A product has its plain values first, and `y - 1` turned round to `1 - y`."""
    if isinstance(expr, sympy.Piecewise):
        cases = ((derivative(value), test.rel_op, *map(_expression, test.args)) for value, test in expr.args[:-1])
        return "cases", tuple(cases), derivative(expr.args[-1][0])
    coefficient, rest = expr.as_coeff_mul()
    if square := next((f for f in rest if f.is_Pow and f.exp == -2), None):
        # The square may leave the range, so this divides twice. A numerator of 0 gives 0, as atan2 has at the origin.
        top, reciprocal = _expression(expr / coefficient / square), _expression(1 / square.base)
        quotient = "mul_no_nan", ("mul_no_nan", top, reciprocal), reciprocal
        return "product", int(coefficient.p), int(coefficient.q), (quotient,)
    factors = []
    for factor in sorted(rest, key=lambda f: (not f.is_Symbol, sympy.default_sort_key(f))):
        if factor.is_Add and factor.as_coeff_Add()[0] < 0:
            coefficient, factor = -coefficient, -factor
        factors.append(_expression(factor))
    return "product", int(coefficient.p), int(coefficient.q), tuple(factors)


def matrix_factors(product: sympy.MatMul) -> Formula:
    incoming = calculus.INCOMING
    return tuple((factor in (incoming, incoming.T), isinstance(factor, sympy.Transpose)) for factor in product.args)


def _expression(expr: sympy.Expr) -> Formula:
    if expr.is_Symbol:
        return "symbol", expr.name
    if expr.is_Rational:
        return "number", int(expr.p), int(expr.q)
    if expr.is_Pow and expr.exp == -1:
        return "reciprocal", _expression(expr.base)
    if expr == calculus.a**calculus.b:
        return _expression(calculus.RESULT)
    return type(expr).__name__.lower(), *map(_expression, expr.args)
