"""What one operation passes back to one of its arguments.

Functions and matrix products apply SymPy's results from `calculus`. Any other operation states its own transpose.

An adjoint is zero in a branch that is not taken, in an element that nothing reads, behind a saturated function
and at an output without a cotangent. The forward values there may be infinite or NaN and yet harm no result. So
no adjoint is ever plainly multiplied: every product says which factor is the adjoint, and is zero where that is.
"""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

import sympy

from rnngen.derivation import calculus
from rnngen.derivation.algebra import add_up, negate, plus, scale, unbroadcast
from rnngen.ir import ops
from rnngen.ir.graph import Level, Node
from rnngen.ir.ops import MUL_NO_NAN, constant
from rnngen.ir.types import Element, common_shape

_Symbols = Mapping[sympy.Symbol, Node]
_COMPARISONS = {test.symbol: test for test in ops.COMPARISONS.values()}


def passes_gradient(node: Node, position: int) -> bool:
    arg = node.args[position]
    if arg.level == Level.CONSTANT or {node.type.element, arg.type.element} != {Element.REAL}:
        return False
    if isinstance(node.op, ops.Function):
        return calculus.partial(node.op, position) != 0
    return node.op.passes_gradient(position)


def pull_back(node: Node, position: int, g: Node) -> Node:
    """The term that `node`, with adjoint `g`, adds to the adjoint of its argument, in that one's shape."""
    arg = node.args[position]
    match node.op:
        case ops.Function():
            symbols = dict(zip(calculus.ARGUMENTS, node.args, strict=False)) | {calculus.RESULT: node}
            symbols[calculus.SIGMOID], symbols[calculus.SIGMOID_OF_MINUS] = map(ops.SIGMOID, (arg, negate(arg)))
            return _chain(g, calculus.partial(node.op, position), symbols, arg)
        case ops.Normalising(axes):
            softmax = ops.Softmax(axes)(arg)
            symbols = {calculus.SOFTMAX: softmax, calculus.a: arg}
            direct, shared = (_chain(g, d, symbols, g) for d in calculus.coupled_partials(node.op.definition))
            shared = shared if isinstance(node.op, ops.Reduction) else add_up(shared, axes)
            term = scale(node.op.restored(shared, arg), softmax, MUL_NO_NAN)
            return term if constant(direct) == 0 else plus(direct, term)
        case ops.MatrixProduct():
            return _product(node, position, g)
        case ops.Transpose() if isinstance(g.op, ops.Outer):  # so that the gradient of `v @ M` reads as that of `M @ v`
            return ops.Outer(None if g.op.adjoint is None else 1 - g.op.adjoint)(*g.args[::-1])
    return node.op.pull_back(node, position, g)


def _product(node: Node, position: int, g: Node) -> Node:
    """SymPy's formula is for matrices. A vector is a column, or a row where it is an outer product's second."""
    other = node.args[1 - position]
    factors = []
    for factor in calculus.product_adjoint(position).args:
        transposed = isinstance(factor, sympy.Transpose)
        if (factor.T if transposed else factor) == calculus.INCOMING:
            value, is_row = g, False
        else:
            value, is_row = other, isinstance(node.op, ops.Outer) and position == 0
        factors.append((ops.transpose(value) if transposed else value, is_row != transposed))
    (left, _), (right, right_is_row) = factors
    is_outer = left.rank == right.rank == 1 and right_is_row
    term = ops.outer(left, right) if is_outer else ops.matmul(left, right)
    assert isinstance(term.op, ops.MatrixProduct)
    return replace(term.op, adjoint=int(term.args[1] in (g, ops.transpose(g))))(*term.args)


def _chain(g: Node, derivative: sympy.Expr, symbols: _Symbols, arg: Node) -> Node:
    """`g` times a local derivative, summed down to the shape of `arg`."""
    if isinstance(derivative, sympy.Piecewise):
        # Select: multiplying by 0 or 1 would let an infinity in the other branch through as NaN.
        branches = [(_chain(g, value, symbols, g), test) for value, test in derivative.args]
        result = branches[-1][0]
        for value, test in branches[-2::-1]:
            holds = _COMPARISONS[test.rel_op](*(_node(side, symbols) for side in test.args))
            result = ops.where(holds, *(ops.ZERO if constant(choice) == 0 else choice for choice in (value, result)))
        return unbroadcast(ops.broadcast(result, g.shape), arg.shape)
    coefficient, factors = _factors(derivative)
    # Factors that do not vary along the summed axes wait until after the sum.
    waits = [common_shape(_node(f, symbols).shape, arg.shape) == arg.shape for f in factors]
    for waiting in (False, True):
        for factor in (f for f, wait in zip(factors, waits, strict=True) if wait == waiting):
            g = _multiplied(g, factor, symbols)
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


def _multiplied(g: Node, factor: sympy.Expr, symbols: _Symbols) -> Node:
    value = _node(factor, symbols)
    if constant(value) is not None:
        return scale(g, value)
    if _is_reciprocal(factor) and constant(value.args[1]) is not None:
        return scale(g, value.args[1], ops.DIV)
    return scale(g, value, MUL_NO_NAN)


def _is_reciprocal(expr: sympy.Expr) -> bool:
    return bool(expr.is_Pow and expr.exp == -1)


def _node(expr: sympy.Expr, symbols: _Symbols) -> Node:
    """A SymPy expression as nodes."""
    if expr.is_Symbol:
        return symbols[expr]
    if expr.is_Rational:
        return ops.number(Fraction(expr.p, expr.q))
    if expr is sympy.pi:
        return ops.Pi()()
    if _is_reciprocal(expr):
        return ops.DIV(ops.ONE, _node(expr.base, symbols))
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
        return first if constant(others[0]) == 1 else ops.POW(first, *others)
    return ops.FUNCTIONS[type(expr).__name__.lower()](first, *others)
