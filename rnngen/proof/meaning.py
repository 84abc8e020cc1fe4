"""What each operation of the graph means, stated for the proof alone: nothing here comes from the compiler.

Elementwise functions are SymPy expressions, and the rest is NumPy on arrays of scalars. A `Scalars` says
what a scalar is, so the same definitions are differentiated by SymPy, expanded as polynomials and
evaluated as numbers.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cache, reduce
from typing import Any

import numpy as np
import sympy
from sympy import Piecewise, exp, log

from rnngen.model.graph import ELEMENTWISE, Node
from rnngen.proof.sizes import Sizes

ARGUMENTS = a, b, p, q = sympy.symbols("a b p q", real=True)
_TESTS = {"lt": sympy.Lt, "le": sympy.Le, "gt": sympy.Gt, "ge": sympy.Ge}

# Where a function has a kink, its last branch is the kink, and that branch's derivative the convention there.
DEFINITIONS = {
    "add": a + b,
    "sub": a - b,
    "mul": a * b,
    "times": a * b,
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
    "relu": Piecewise((a, a > 0), (0, True)),
    "abs": Piecewise((a, a > 0), (-a, a < 0), (0, True)),
    "max": Piecewise((a, a > b), (b, a < b), ((a + b) / 2, True)),
    "min": Piecewise((a, a < b), (b, a > b), ((a + b) / 2, True)),
    "capped": a,
    "stop_grad": a,
    "surrogate": a,
}
DIFFERENTIATED_AS = {"stop_grad": sympy.Integer(0), "surrogate": b}
KINKED = ("relu", "abs", "min", "max", "where")


def is_kink(node: Node) -> bool:
    """Whether the node compares values. The choice between a state passed in and the boundary value does not."""
    return node.op in KINKED and node.args[0].op != "given"


@cache
def definition(op: str, test: str | None) -> sympy.Expr:
    return Piecewise((p, _TESTS[test](a, b)), (q, True)) if test else DEFINITIONS[op]


class Scalars(ABC):
    """A kind of scalar. Its methods take scalars or arrays of them, and broadcast."""

    dtype: type = object

    @abstractmethod
    def number(self, value: Fraction) -> Any: ...

    @abstractmethod
    def pi(self) -> Any: ...

    @abstractmethod
    def elementwise(self, op: str, test: str | None, *args: Any) -> Any: ...

    def array(self, value: Any) -> np.ndarray:
        return np.asarray(value, self.dtype)

    def zeros(self, shape: Sequence[int]) -> np.ndarray:
        return np.full(shape, self.number(Fraction(0)), self.dtype)


class Interpreted(Scalars):
    """Scalars that SymPy's expressions can be evaluated in."""

    @abstractmethod
    def call(self, function: str, argument: Any) -> Any: ...

    @abstractmethod
    def power(self, base: Any, exponent: Any) -> Any: ...

    @abstractmethod
    def select(self, margin: Any, then: Any, otherwise: Any) -> Any:
        """`then` where the margin is above zero."""

    def elementwise(self, op: str, test: str | None, *args: Any) -> Any:
        return self.evaluate(definition(op, test), dict(zip(ARGUMENTS, args, strict=False)))

    def evaluate(self, expr: sympy.Expr, symbols: Mapping[sympy.Symbol, Any]) -> Any:
        if expr.is_Symbol:
            return symbols[expr]
        if expr.is_Rational:
            return self.number(Fraction(expr.p, expr.q))
        if isinstance(expr, Piecewise):
            *branches, (otherwise, _) = (pair.args for pair in expr.args)
            result = self.evaluate(otherwise, symbols)
            for branch, test in reversed(branches):
                value, margin = self.evaluate(branch, symbols), self.evaluate(test.gts - test.lts, symbols)
                strict = test.rel_op in ("<", ">")
                result = self.select(margin, value, result) if strict else self.select(-margin, result, value)
            return result
        args = [self.evaluate(arg, symbols) for arg in expr.args]
        if expr.is_Add or expr.is_Mul:
            return reduce(operator.add if expr.is_Add else operator.mul, args)
        return self.power(*args) if expr.is_Pow else self.call(expr.func.__name__, *args)


def compute(node: Node, args: Sequence[np.ndarray], scalars: Scalars, sizes: Sizes) -> np.ndarray:
    """The elements of a node that depends on nothing but its arguments at the same step."""
    value = scalars.array(_compute(node, args, scalars, sizes))
    return np.broadcast_to(value, sizes.shape(node))


def _compute(node: Node, args: Sequence[np.ndarray], scalars: Scalars, sizes: Sizes) -> Any:
    shape = sizes.shape(node)
    match node.op:
        case op if op in ELEMENTWISE:
            return scalars.elementwise(op, node.attr, *args)
        case "number":
            return scalars.number(sizes.number(node.attr))
        case "pi":
            return scalars.pi()
        case "eye":
            return scalars.zeros(shape) + np.eye(shape[0], dtype=int).astype(scalars.dtype)
        case "define" | "broadcast":
            return args[0]
        case "reshape":
            return args[0].reshape(shape)
        case "transpose":
            return args[0].T
        case "diag":
            return scalars.zeros(shape) + np.diag(args[0])
        case "diagonal":
            return args[0].diagonal()
        case "slice":
            return args[0][_window(node, shape, sizes)]
        case "pad":
            padded = scalars.zeros(shape)
            padded[_window(node, args[0].shape, sizes)] = args[0]
            return padded
        case "concat":
            return np.concatenate(args, node.attr)
        case "sum":
            return args[0].sum(node.attr)
        case "largest":
            rows = args[0].ravel() if node.attr is None else np.moveaxis(args[0], node.attr, 0)
            return reduce(lambda u, v: scalars.elementwise("max", None, u, v), rows)
        case "cumsum":
            return args[0][::-1].cumsum()[::-1] if node.attr else args[0].cumsum()
        case "repeat":
            return args[0].repeat(shape[0] // args[0].size)
        case "pool":
            return args[0].reshape(shape[0], -1).sum(1)
        case "matmul":
            return args[0] @ args[1]
        case "outer":
            return np.outer(*args)
        case "softmax" | "log_softmax" | "logsumexp":
            exponentials = scalars.elementwise("exp", None, args[0])
            if node.op == "softmax":
                return scalars.elementwise("div", None, exponentials, exponentials.sum())
            normaliser = scalars.elementwise("log", None, exponentials.sum())
            return normaliser if node.op == "logsumexp" else args[0] - scalars.array(normaliser)
    raise AssertionError(f"no meaning for {node.op}")


def _window(node: Node, part: Sequence[int], sizes: Sizes) -> tuple[slice, ...]:
    axis, start = node.attr[0], sizes.length(node.attr[1])
    return (*[slice(None)] * axis, slice(start, start + part[axis]))
