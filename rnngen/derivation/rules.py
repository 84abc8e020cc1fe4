"""What one operation passes back to one of its arguments.

Functions and products apply SymPy's results from `calculus`. The operations that only move or add
elements are linear, so each passes back its transpose.

An adjoint is zero in a branch that is not taken, in an element that nothing reads, behind a saturated function
and at an output without a cotangent. The forward values there may be infinite or NaN and yet harm no result. So
no adjoint is ever plainly multiplied: every product says which factor is the adjoint, and is zero where that is.
"""

from collections.abc import Mapping
from fractions import Fraction

import sympy

from rnngen.derivation import calculus
from rnngen.derivation.algebra import add_up, constant, negate, pad, plus, scale, unbroadcast
from rnngen.model import operations as ops
from rnngen.model.graph import ELEMENTWISE, Level, Node, make

_Symbols = Mapping[sympy.Symbol, Node]
_TESTS = {relation: test for test, relation in calculus.TESTS.items()}


def passes_gradient(node: Node, position: int) -> bool:
    if node.op == "onehot" or node.args[position].level == Level.CONSTANT:
        return False
    return node.op not in ELEMENTWISE or calculus.partial(node.op, node.attr, position) != 0


def pull_back(node: Node, position: int, g: Node) -> Node:
    """The term that `node`, with adjoint `g`, adds to the adjoint of its argument, in that one's shape."""
    arg = node.args[position]
    match node.op:
        case op if op in ELEMENTWISE:
            symbols = dict(zip(calculus.ARGUMENTS, node.args, strict=False)) | {calculus.RESULT: node}
            symbols[calculus.SIGMOID] = ops.elementwise("sigmoid", arg)
            symbols[calculus.SIGMOID_OF_MINUS] = ops.elementwise("sigmoid", negate(arg))
            return _chain(g, calculus.partial(op, node.attr, position), symbols, arg)
        case "softmax" | "log_softmax" | "logsumexp":
            softmax = ops.over_vector("softmax", arg)
            symbols = {calculus.SOFTMAX: softmax, calculus.a: arg}
            direct, shared = (_chain(g, d, symbols, g) for d in calculus.coupled_partials(node.op))
            return plus(direct, scale(add_up(shared), softmax, "times"))
        case "matmul" | "outer":
            return _product(node, position, g)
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
            if g.op == "outer":
                return make("outer", g.args[::-1], arg.shape, None if g.attr is None else 1 - g.attr)
            return ops.transpose(g)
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


def _product(node: Node, position: int, g: Node) -> Node:
    """SymPy's formula is for matrices. A vector is a column, or a row where it is an outer product's second."""
    other = node.args[1 - position]
    factors = []
    for factor in calculus.product_adjoint(position).args:
        transposed = isinstance(factor, sympy.Transpose)
        if (factor.T if transposed else factor) == calculus.INCOMING:
            value, is_row = g, False
        else:
            value, is_row = other, node.op == "outer" and position == 0
        factors.append((ops.transpose(value) if transposed else value, is_row != transposed))
    (left, _), (right, right_is_row) = factors
    is_outer = len(left.shape) == len(right.shape) == 1 and right_is_row
    term = ops.outer(left, right) if is_outer else ops.matmul(left, right)
    return make(term.op, term.args, term.shape, int(term.args[1] in (g, ops.transpose(g))))


def _chain(g: Node, derivative: sympy.Expr, symbols: _Symbols, arg: Node) -> Node:
    """`g` times a local derivative, summed down to the shape of `arg`."""
    if isinstance(derivative, sympy.Piecewise):
        # Select: multiplying by 0 or 1 would let an infinity in the other branch through as NaN.
        branches = [(_chain(g, value, symbols, g), test) for value, test in derivative.args]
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
            g = _times(g, factor, symbols)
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


def _times(g: Node, factor: sympy.Expr, symbols: _Symbols) -> Node:
    value = _node(factor, symbols)
    if constant(value) is not None:
        return scale(g, value)
    if _is_reciprocal(factor) and constant(value.args[1]) is not None:
        return scale(g, value.args[1], "div")
    return scale(g, value, "times")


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
