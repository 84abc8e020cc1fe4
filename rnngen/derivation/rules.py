"""What one operation passes back to one of its arguments.

Functions and products apply SymPy's results from `calculus`. The operations that only move or add
elements are linear, so each passes back its transpose.
"""

from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import NamedTuple

import sympy

from rnngen.derivation import calculus
from rnngen.derivation.algebra import add_up, constant, negate, pad, plus, scale, unbroadcast
from rnngen.model import operations as ops
from rnngen.model.graph import ELEMENTWISE, Level, Node, make


class Hazards(NamedTuple):
    """Which of an operation's values may be infinite or NaN while its adjoint is zero, as in a branch not taken."""

    factor: Callable[[Node], bool]  # of an elementwise derivative
    operand: Callable[[Node], bool]  # of a matrix product, where guarding costs more


_Symbols = Mapping[sympy.Symbol, Node]
_TESTS = {relation: test for test, relation in calculus.TESTS.items()}


def passes_gradient(node: Node, position: int) -> bool:
    if node.op == "onehot" or node.args[position].level == Level.CONSTANT:
        return False
    return node.op not in ELEMENTWISE or calculus.partial(node.op, node.attr, position) != 0


def pull_back(node: Node, position: int, g: Node, hazard: Hazards) -> Node:
    """The term that `node`, with adjoint `g`, adds to the adjoint of its argument, in that one's shape."""
    arg = node.args[position]
    match node.op:
        case op if op in ELEMENTWISE:
            symbols = dict(zip(calculus.ARGUMENTS, node.args, strict=False)) | {calculus.RESULT: node}
            symbols[calculus.SIGMOID] = ops.elementwise("sigmoid", arg)
            symbols[calculus.SIGMOID_OF_MINUS] = ops.elementwise("sigmoid", negate(arg))
            return _chain(g, calculus.partial(op, node.attr, position), symbols, arg, hazard)
        case "softmax" | "log_softmax" | "logsumexp":
            softmax = ops.over_vector("softmax", arg)
            symbols = {calculus.SOFTMAX: softmax, calculus.a: arg}
            direct, shared = (_chain(g, d, symbols, g, hazard) for d in calculus.coupled_partials(node.op))
            return plus(direct, scale(add_up(shared), softmax, "times" if hazard.factor(arg) else "mul"))
        case "matmul" | "outer":
            return _product(node, position, g, hazard)
        case "define" | "total":
            return g
        case "broadcast":
            return unbroadcast(g, arg.shape)
        case "sum":
            kept = g.shape if node.attr is None else ops.resized(arg.shape, node.attr, 1)
            return ops.broadcast(ops.reshape(g, kept), arg.shape)
        case "reshape":
            return ops.reshape(g, arg.shape)
        case "transpose":
            return ops.outer(*g.args[::-1]) if g.op == "outer" else ops.transpose(g)
        case "slice":
            return pad(g, arg.shape, *node.attr)
        case "concat":
            start = sum(part.shape[node.attr] for part in node.args[:position])
            return ops.take(g, node.attr, start, start + arg.shape[node.attr])
        case "cumsum":
            return ops.over_vector("cumsum", g, attr=not node.attr)
        case "repeat":
            return make("pool", [g], arg.shape, node.attr)
        case "diag" | "diagonal":
            return ops.diag(g)
    raise AssertionError(f"no adjoint for {node.op}")


def _product(node: Node, position: int, g: Node, hazard: Hazards) -> Node:
    """SymPy's formula is for matrices. A vector is a column, or a row where it is an outer product's second."""
    other = node.args[1 - position]
    # Weights that many steps share are left whole, and it is the result that is guarded.
    is_shared = len(other.shape) == 2 and other.level < node.level
    if hazard.operand(other) and not is_shared:
        other = make("heeded", [g, other], other.shape)
    factors = []
    for factor in calculus.product_adjoint(position).args:
        transposed = isinstance(factor, sympy.Transpose)
        if (factor.T if transposed else factor) == calculus.INCOMING:
            value, is_row = g, False
        else:
            value, is_row = other, node.op == "outer" and position == 0
        factors.append((ops.transpose(value) if transposed else value, is_row != transposed))
    (left, _), (right, right_is_row) = factors
    if len(left.shape) == len(right.shape) == 1 and right_is_row:
        return ops.outer(left, right)
    term = ops.matmul(left, right)
    return make("heeded", [g, term], term.shape) if is_shared and hazard.operand(other) else term


def _chain(g: Node, derivative: sympy.Expr, symbols: _Symbols, arg: Node, hazard: Hazards) -> Node:
    """`g` times a local derivative, summed down to the shape of `arg`."""
    if isinstance(derivative, sympy.Piecewise):
        # Select: multiplying by 0 or 1 would let an infinity in the other branch through as NaN.
        branches = [(_chain(g, value, symbols, g, hazard), test) for value, test in derivative.args]
        result = branches[-1][0]
        for value, test in branches[-2::-1]:
            sides = (_node(side, symbols) for side in test.args)
            choices = (ops.number(0) if constant(choice) == 0 else choice for choice in (value, result))
            result = ops.elementwise("where", *sides, *choices, attr=_TESTS[type(test)])
        return unbroadcast(ops.broadcast(result, g.shape), arg.shape)
    coefficient, factors = _factors(derivative)
    # Factors that do not vary along the summed axes wait until after the sum.
    waits = [ops.common_shape(_node(f, symbols).shape, arg.shape) == arg.shape for f in factors]
    for waiting in (False, True):
        for factor in (f for f, wait in zip(factors, waits, strict=True) if wait == waiting):
            g = _times(g, factor, symbols, hazard)
        g = unbroadcast(g, arg.shape)
    return scale(g, ops.number(coefficient))


def _factors(derivative: sympy.Expr) -> tuple[Fraction, list[sympy.Expr]]:
    """A number and the other factors, plain values first, with `y - 1` turned round to `1 - y`."""
    coefficient, rest = derivative.as_coeff_mul()
    factors = []
    for factor in sorted(rest, key=lambda f: (not f.is_Symbol, sympy.default_sort_key(f))):
        if factor.is_Add and factor.as_coeff_Add()[0] < 0:
            coefficient, factor = -coefficient, -factor
        factors.append(factor)
    return Fraction(coefficient.p, coefficient.q), factors


def _times(g: Node, factor: sympy.Expr, symbols: _Symbols, hazard: Hazards) -> Node:
    value = _node(factor, symbols)
    if value.level == Level.CONSTANT:
        return scale(g, value.args[1], "div") if _is_reciprocal(factor) else scale(g, value)
    power = constant(value.args[1]) if value.op == "pow" else None
    has_pole = (factor.is_Pow or isinstance(factor, sympy.log)) and not (power is not None and power >= 0)
    # The sigmoids and the softmax are not forward values, but they are as finite as the argument.
    sources = (
        symbol if symbol in (*calculus.ARGUMENTS, calculus.RESULT) else calculus.a for symbol in factor.free_symbols
    )
    risky = has_pole or any(hazard.factor(symbols[symbol]) for symbol in sources)
    return scale(g, value, "times" if risky else "mul")


def _is_reciprocal(expr: sympy.Expr) -> bool:
    return bool(expr.is_Pow and expr.exp == -1)


def _node(expr: sympy.Expr, symbols: _Symbols) -> Node:
    """A SymPy expression as nodes."""
    if expr.is_Symbol:
        return symbols[expr]
    if expr.is_Rational:
        return ops.number(Fraction(expr.p, expr.q))
    if _is_reciprocal(expr):
        return ops.elementwise("div", ops.number(1), _node(expr.base, symbols))
    first, *others = (_node(arg, symbols) for arg in expr.args)
    if expr.is_Add or expr.is_Mul:
        for other in others:
            known = constant(first), constant(other)
            if expr.is_Add and known[0] is not None and known[1] is not None:
                first = ops.broadcast(ops.number(known[0] + known[1]), other.shape)
            else:
                first = plus(first, other) if expr.is_Add else scale(first, other)
        return first
    if expr.is_Pow:
        if expr.base == calculus.a and expr.exp == calculus.b:
            return symbols[calculus.RESULT]
        return first if constant(others[0]) == 1 else ops.elementwise("pow", first, *others)
    return ops.elementwise(type(expr).__name__, first)
