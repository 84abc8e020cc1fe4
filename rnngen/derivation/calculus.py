"""Every derivative, taken by SymPy from the function's definition.

One real symbol stands for a whole array in an elementwise function, so `diff` is exact at any size.
SymPy sees one function at a time and never the user's numbers: it distributes and cancels as it builds,
which would cost accuracy and range against the expression as written.
"""

from dataclasses import dataclass
from functools import cache

import sympy
from sympy import Piecewise, exp, log


def symbol(name: str) -> sympy.Symbol:
    return sympy.Symbol(name, real=True)


ARGUMENTS = a, b, p, q = tuple(map(symbol, "abpq"))
RESULT = y = symbol("y")  # the function's own value, which the forward pass has already computed
SIGMOID, SIGMOID_OF_MINUS = symbol("sigmoid(a)"), symbol("sigmoid(-a)")


@dataclass(frozen=True)
class Function:
    definition: sympy.Expr
    # A substitution that puts the derivative in terms of a value that is saved anyway, or cannot overflow.
    restate: tuple[sympy.Expr, sympy.Expr] | None = None


def _logit(probability: sympy.Expr) -> sympy.Expr:
    return log(probability / (1 - probability))


# The last branch of a piecewise definition is the kink, and its derivative the convention there.
FUNCTIONS = {
    "add": Function(a + b),
    "sub": Function(a - b),
    "mul": Function(a * b),
    "div": Function(a / b, (a, y * b)),
    "neg": Function(-a),
    "pow": Function(a**b),
    "tanh": Function(sympy.tanh(a), (sympy.tanh(a), y)),
    "sigmoid": Function(1 / (1 + exp(-a)), (a, _logit(y))),
    "softplus": Function(log(1 + exp(a)), (a, _logit(SIGMOID))),
    "logsigmoid": Function(-log(1 + exp(-a)), (a, -_logit(SIGMOID_OF_MINUS))),
    "exp": Function(exp(a), (exp(a), y)),
    "expm1": Function(exp(a) - 1),
    "log": Function(log(a)),
    "log1p": Function(log(1 + a)),
    "sqrt": Function(sympy.sqrt(a), (sympy.sqrt(a), y)),
    "sin": Function(sympy.sin(a)),
    "cos": Function(sympy.cos(a)),
    "relu": Function(Piecewise((a, a > 0), (0, True)), (a, y)),
    "abs": Function(Piecewise((a, a > 0), (-a, a < 0), (0, True))),
    "max": Function(Piecewise((a, a > b), (b, a < b), ((a + b) / 2, True))),
    "min": Function(Piecewise((a, a < b), (b, a > b), ((a + b) / 2, True))),
    "capped": Function(a),
    # These two are defined by the gradient that they pass; their value is their first argument's.
    "stop_grad": Function(sympy.Integer(0)),
    "surrogate": Function(b),
}
TESTS = {"lt": sympy.Lt, "le": sympy.Le, "gt": sympy.Gt, "ge": sympy.Ge}


@cache
def partial(op: str, test: str | None, position: int) -> sympy.Expr:
    """The derivative of an elementwise operation by one of its `ARGUMENTS`."""
    function = Function(Piecewise((p, TESTS[test](a, b)), (q, True))) if test else FUNCTIONS[op]
    derivative = function.definition.diff(ARGUMENTS[position])
    if function.restate:
        derivative = derivative.subs(*function.restate)
        if function.restate[1].has(log):
            derivative = sympy.factor(derivative)
    return sympy.powsimp(derivative) if op == "pow" else derivative


SOFTMAX = symbol("softmax(a)")
_SUM = symbol("sum(exp(a))")
_OVER_A_VECTOR = {"softmax": exp(a) / _SUM, "log_softmax": a - log(_SUM), "logsumexp": log(_SUM)}


@cache
def coupled_partials(op: str) -> tuple[sympy.Expr, sympy.Expr]:
    """For an f(a, S) with S = sum(exp(a)): df/da and S df/dS, in terms of `SOFTMAX`.

    Since dS/da = S softmax(a), the adjoint of `a` is `g * first + softmax(a) * sum(g * second)`.
    """
    definition = _OVER_A_VECTOR[op]
    direct, shared = (d.subs(exp(a), SOFTMAX * _SUM) for d in (definition.diff(a), _SUM * definition.diff(_SUM)))
    return direct, shared


_m, _k, _n = sympy.symbols("m k n", integer=True, positive=True)
LEFT, RIGHT = sympy.MatrixSymbol("A", _m, _k), sympy.MatrixSymbol("B", _k, _n)
INCOMING = sympy.MatrixSymbol("G", _m, _n)


@cache
def product_adjoint(position: int) -> sympy.MatMul:
    """The adjoint of one factor of `LEFT * RIGHT`, from the trace form at symbolic sizes."""
    return sympy.Trace(INCOMING.T * LEFT * RIGHT).diff((LEFT, RIGHT)[position]).doit()
