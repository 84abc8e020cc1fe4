"""Every derivative, taken by SymPy from an operation's definition.

One real symbol stands for a whole array in an elementwise function, so `diff` is exact at any size.
SymPy sees one function at a time and never the user's numbers: it distributes and cancels as it builds,
which would cost accuracy and range against the expression as written.
"""

from functools import cache

import sympy
from sympy import exp, log

from rnngen.compiler.ir.ops import Function


def symbol(name: str) -> sympy.Symbol:
    return sympy.Symbol(name, real=True)


ARGUMENTS = a, b = tuple(map(symbol, "ab"))
RESULT = symbol("y")  # the function's own value, which the forward pass has already computed
SIGMOID, SIGMOID_OF_MINUS, SOFTMAX = map(symbol, ("sigmoid(a)", "sigmoid(-a)", "softmax(a)"))
_SUM = symbol("S")
_WORDS = {
    **{each.name: each for each in (*ARGUMENTS, RESULT, _SUM)},
    "logit": lambda probability: log(probability / (1 - probability)),
    "sigmoid": {a: SIGMOID, -a: SIGMOID_OF_MINUS}.get,
    # Operations that a derivative calls, and that SymPy is to leave as they are.
    "hypot": sympy.Function("hypot", positive=True),
    **{name: sympy.Function(name, real=True) for name in ("ndtr", "digamma", "trigamma")},
}


@cache
def formula(text: str) -> sympy.Expr:
    """Reads a part of a definition. No text of a user's ever comes here."""
    return sympy.sympify(text, locals=_WORDS)


@cache
def partial(function: Function, position: int) -> sympy.Expr:
    """The derivative by one of the `ARGUMENTS`."""
    derivative = formula(function.definition).diff(ARGUMENTS[position])
    parts = [formula(text) for text in function.restate or ()]
    for old, new in zip(parts[::2], parts[1::2], strict=True):
        derivative = derivative.subs(old, new)
        if new.has(log):
            derivative = sympy.factor(derivative)
    return sympy.powsimp(derivative) if derivative.has(a**b) else derivative


@cache
def coupled_partials(definition: str) -> tuple[sympy.Expr, sympy.Expr]:
    """For an f(a, S) with S = sum(exp(a)): df/da and S df/dS, in terms of `SOFTMAX`.

    Since dS/da = S softmax(a), the adjoint of `a` is `g * first + softmax(a) * sum(g * second)`.
    """
    f = formula(definition)
    direct, shared = (d.subs(exp(a), SOFTMAX * _SUM) for d in (f.diff(a), _SUM * f.diff(_SUM)))
    return direct, shared


_m, _k, _n = sympy.symbols("m k n", integer=True, positive=True)
LEFT, RIGHT = sympy.MatrixSymbol("A", _m, _k), sympy.MatrixSymbol("B", _k, _n)
INCOMING = sympy.MatrixSymbol("G", _m, _n)


@cache
def product_adjoint(position: int) -> sympy.MatMul:
    """The adjoint of one factor of `LEFT * RIGHT`, from the trace form at symbolic sizes."""
    return sympy.Trace(INCOMING.T * LEFT * RIGHT).diff((LEFT, RIGHT)[position]).doit()
