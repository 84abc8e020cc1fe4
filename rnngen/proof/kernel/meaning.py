"""What each elementwise function means, stated for the proof alone: nothing here comes from the compiler.

A function is one SymPy expression in `DEFINITIONS`, and all else that the proof knows of it follows from that. A
`Scalars` says what a scalar is, so the same definition is expanded as a polynomial and evaluated as a number.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Mapping
from fractions import Fraction
from functools import reduce
from typing import Any

import sympy
from sympy import Piecewise, exp, log

from rnngen.proof.kernel.algebra.special import atan2, lgamma
from rnngen.proof.report import Unsupported

ARGUMENTS = a, b, c = sympy.symbols("a b c", real=True)

# Where a function has a kink, its last branch is the kink, and that branch's derivative the convention there.
DEFINITIONS = {
    "add": a + b,
    "sub": a - b,
    "mul": a * b,
    "mul_no_nan": a * b,
    "mul_or_zero": a * b,
    "div": a / b,
    "neg": -a,
    "pow": a**b,
    "tanh": sympy.tanh(a),
    "sigmoid": 1 / (1 + exp(-a)),
    "softplus": log(1 + exp(a)),
    "logsigmoid": log(1 / (1 + exp(-a))),
    "exp": exp(a),
    "expm1": exp(a) - 1,
    "log": log(a),
    "log1p": log(1 + a),
    "sqrt": sympy.sqrt(a),
    "sin": sympy.sin(a),
    "cos": sympy.cos(a),
    "tan": sympy.sin(a) / sympy.cos(a),
    "atan": sympy.atan(a),
    "atan2": atan2(a, b),
    "sinh": (exp(a) - exp(-a)) / 2,
    "cosh": (exp(a) + exp(-a)) / 2,
    "asinh": log(a + sympy.sqrt(a**2 + 1)),
    # A plain root of one square would become `abs`, and its tie would put 0 / 0 into the gradient of atan2(a, -a).
    "hypot": sympy.Pow(sympy.root(a**2 + b**2, 4), 2, evaluate=False),
    "erf": sympy.erf(a),
    "ndtr": (1 + sympy.erf(a / sympy.sqrt(2))) / 2,
    "gelu": a * (1 + sympy.erf(a / sympy.sqrt(2))) / 2,
    "silu": a / (1 + exp(-a)),
    "lgamma": lgamma(a),
    "digamma": sympy.polygamma(0, a),
    "trigamma": sympy.polygamma(1, a),
    "floor": -sympy.ceiling(-a),  # the algebra's own `floor` is a quotient of indices
    "sign": Piecewise((1, a > 0), (-1, a < 0), (0, True)),
    "relu": Piecewise((a, a > 0), (0, True)),
    "abs": Piecewise((a, a > 0), (-a, a < 0), (0, True)),
    "min": Piecewise((a, a < b), (b, a > b), ((a + b) / 2, True)),
    "max": Piecewise((a, a > b), (b, a < b), ((a + b) / 2, True)),
    "capped": a,
    "stop_grad": a,
    "surrogate": a,
}
DIFFERENTIATED_AS = {"stop_grad": sympy.Integer(0), "surrogate": b, "floor": sympy.Integer(0)}
GAMMAS = ("lgamma", "digamma", "trigamma")  # each has its poles at 0, -1, -2, ...
PARTIAL = ("div", "pow", "log", "log1p", "sqrt", "tan", *GAMMAS)  # not defined for all arguments
KINKED = tuple(name for name, expr in DEFINITIONS.items() if expr.has(Piecewise))

# `where`, by the name of its comparison. A comparison's value is its margin, the left side less the right.
CHOICES = {
    name: Piecewise((b, test), (c, True))
    for name, test in {"lt": a < 0, "le": a <= 0, "gt": a > 0, "ge": a >= 0}.items()
} | {"eq": Piecewise((c, (a > 0) | (a < 0)), (b, True))}


def definition(name: str) -> sympy.Expr:
    if name not in DEFINITIONS and name not in CHOICES:
        raise Unsupported(f"the prover has no meaning for '{name}'")
    return CHOICES[name] if name in CHOICES else DEFINITIONS[name]


class Scalars(ABC):
    """A kind of scalar that SymPy's expressions can be evaluated in."""

    @abstractmethod
    def number(self, value: Fraction) -> Any: ...

    @abstractmethod
    def pi(self) -> Any: ...

    @abstractmethod
    def call(self, function: str, *args: Any) -> Any:
        """Any function that `special.named` knows."""

    @abstractmethod
    def power(self, base: Any, exponent: Any) -> Any: ...

    @abstractmethod
    def select(self, margin: Any, then: Any, otherwise: Any) -> Any:
        """`then` where the margin is above zero."""

    def elementwise(self, name: str, *args: Any) -> Any:
        return self.evaluate(definition(name), dict(zip(ARGUMENTS, args, strict=False)))

    def evaluate(self, expr: sympy.Expr, symbols: Mapping[sympy.Symbol, Any]) -> Any:
        if expr.is_Symbol:
            return symbols[expr]
        if expr.is_Rational:
            return self.number(Fraction(expr.p, expr.q))
        if expr is sympy.pi:
            return self.pi()
        if isinstance(expr, Piecewise):
            *branches, (otherwise, _) = (pair.args for pair in expr.args)
            result = self.evaluate(otherwise, symbols)
            for branch, tests in reversed(branches):
                value = self.evaluate(branch, symbols)
                for test in sympy.ordered(sympy.Or.make_args(tests)):
                    margin, strict = self.evaluate(test.gts - test.lts, symbols), test.rel_op in ("<", ">")
                    result = self.select(margin, value, result) if strict else self.select(-margin, result, value)
            return result
        args = [self.evaluate(arg, symbols) for arg in expr.args]
        if expr.is_Add or expr.is_Mul:
            return reduce(operator.add if expr.is_Add else operator.mul, args)
        if not expr.is_Pow and not expr.is_Function:
            raise Unsupported(f"the prover has no meaning for {expr}")
        return self.power(*args) if expr.is_Pow else self.call(expr.func.__name__, *args)
