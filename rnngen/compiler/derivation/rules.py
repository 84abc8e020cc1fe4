"""What one operation passes back to one of its arguments, and what it passes on in forward mode.

Functions and matrix products apply SymPy's results from `formulas`. Any other operation states its own transpose.

An adjoint is zero in a branch that is not taken, in an element that nothing reads, behind a saturated function
and at an output without a cotangent. The forward values there may be infinite or NaN and yet harm no result. So
no adjoint is ever plainly multiplied: every product says which factor is the adjoint, and is zero where that is.
A tangent meets the same values in the other order, so its products are zero where either factor is.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import reduce

from rnngen.compiler.derivation import formulas
from rnngen.compiler.derivation.algebra import add_up, negate, outer_products, plus, scale, swap_factors, unbroadcast
from rnngen.compiler.derivation.formulas import Formula
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.ops import MUL_NO_NAN, MUL_OR_ZERO, constant
from rnngen.compiler.ir.types import Element, common_shape
from rnngen.errors import ModelError

_Symbols = Mapping[str, Node]  # by their names in `calculus`
_COMPARISONS = {test.symbol: test for test in ops.COMPARISONS.values()}


def passes_gradient(node: Node, position: int) -> bool:
    arg = node.args[position]
    if arg.level == Level.CONSTANT or {node.type.element, arg.type.element} != {Element.REAL}:
        return False
    if isinstance(node.op, ops.Function):
        return formulas.partial(node.op, position) != formulas.ZERO
    return node.op.passes_gradient(position)


def adjoint_product(nodes: Iterable[Node]) -> ops.Function:
    """How the adjoints of these nodes are multiplied by the slopes of functions.

    `x**a` is 0 at x = 0 for all a > 0, so data with zeros is ordinary there. Yet its slope by x may be infinite, and
    its tangent has log(x). With such a power, a slope of zero stops an infinite adjoint, as it does a tangent.
    """
    is_varying = (node.op is ops.POW and min(arg.level for arg in node.args) > Level.CONSTANT for node in nodes)
    return MUL_OR_ZERO if any(is_varying) else MUL_NO_NAN


def pull_back(node: Node, position: int, g: Node, times: ops.Function = MUL_NO_NAN) -> Node:
    """The term that `node`, with adjoint `g`, adds to the adjoint of its argument, in that one's shape."""
    arg = node.args[position]
    match node.op:
        case ops.Function():
            return _chain(g, formulas.partial(node.op, position), _symbols(node), arg, times)
        case ops.Normalising(axes):
            softmax = ops.Softmax(axes)(arg)
            symbols = {"softmax(a)": softmax, "a": arg}
            direct, shared = (
                _chain(g, d, symbols, g, MUL_NO_NAN) for d in formulas.coupled_partials(node.op.definition)
            )
            shared = shared if isinstance(node.op, ops.Reduction) else add_up(shared, axes)
            term = scale(node.op.restored(shared, arg), softmax, MUL_NO_NAN)
            return term if constant(direct) == 0 else plus(direct, term)
        case ops.MatrixProduct():
            return _product(node, position, g)
        case ops.Transpose() if outer_products(g):
            return swap_factors(g)  # so that the gradient of `v @ M` reads as that of `M @ v`, and transposes no matrix
    return node.op.pull_back(node, position, g)


def push_forward(node: Node, tangents: Sequence[Node | None]) -> Node:
    """The tangent of `node`, given those of its arguments. None is zero, and not all are."""
    moved = [(position, tangent) for position, tangent in enumerate(tangents) if tangent]
    match node.op:
        case ops.Function() as function:
            slopes = ((ops.broadcast(t, node.shape), formulas.partial(function, position)) for position, t in moved)
            terms = [_chain(t, slope, _symbols(node), node, MUL_OR_ZERO) for t, slope in slopes]
        case ops.Normalising(axes):
            (arg,), ((_, t),) = node.args, moved
            symbols = {"softmax(a)": ops.Softmax(axes)(arg), "a": arg}
            of_sum = add_up(scale(t, symbols["softmax(a)"], MUL_OR_ZERO), axes)  # the tangent of S, over S
            if not isinstance(node.op, ops.Reduction):
                of_sum = ops.broadcast(node.op.restored(of_sum, arg), arg.shape)
            pairs = zip((t, of_sum), formulas.coupled_partials(node.op.definition), strict=True)
            terms = [_chain(own, slope, symbols, node, MUL_OR_ZERO) for own, slope in pairs if slope != formulas.ZERO]
        case _:
            terms = list(node.op.push_forward(node, tangents))
    return ops.broadcast(reduce(plus, terms), node.shape)


def _symbols(call: Node) -> _Symbols:
    first = call.args[0]
    sigmoids = {"sigmoid(a)": ops.SIGMOID(first), "sigmoid(-a)": ops.SIGMOID(negate(first))}
    return dict(zip("ab", call.args, strict=False)) | {"y": call} | sigmoids


def _product(node: Node, position: int, g: Node) -> Node:
    """SymPy's formula is for matrices. A vector is a column, or a row where it is an outer product's second."""
    other = node.args[1 - position]
    factors = []
    for is_incoming, transposed in formulas.product_adjoint(position):
        if is_incoming:
            value, is_row = g, False
        else:
            value, is_row = other, isinstance(node.op, ops.Outer) and position == 0
        factors.append((ops.transpose(value) if transposed else value, is_row != transposed))
    (left, _), (right, right_is_row) = factors
    is_outer = left.rank == right.rank == 1 and right_is_row
    term = ops.outer(left, right) if is_outer else ops.matmul(left, right)
    assert isinstance(term.op, ops.MatrixProduct)
    return replace(term.op, adjoint=int(term.args[1] in (g, ops.transpose(g))))(*term.args)


def _chain(g: Node, derivative: Formula, symbols: _Symbols, arg: Node, times: ops.Function) -> Node:
    """`g`, an adjoint or a tangent, times a local derivative, summed down to the shape of `arg`."""
    if derivative[0] == "cases":
        # Select: multiplying by 0 or 1 would let an infinity in the other branch through as NaN.
        _, cases, otherwise = derivative
        result = _chain(g, otherwise, symbols, g, times)
        for case, comparison, *sides in reversed(cases):
            holds = _COMPARISONS[comparison](*(_node(side, symbols) for side in sides))
            choices = _chain(g, case, symbols, g, times), result
            result = ops.where(holds, *(ops.ZERO if constant(choice) == 0 else choice for choice in choices))
        return unbroadcast(ops.broadcast(result, g.shape), arg.shape)
    _, numerator, denominator, factors = derivative
    # Factors that do not vary along the summed axes wait until after the sum.
    waits = [common_shape(_node(f, symbols).shape, arg.shape) == arg.shape for f in factors]
    for waiting in (False, True):
        for factor in (f for f, wait in zip(factors, waits, strict=True) if wait == waiting):
            g = _multiplied(g, factor, symbols, times)
        g = unbroadcast(g, arg.shape)
    return scale(g, ops.number(Fraction(numerator, denominator)))


def _multiplied(g: Node, factor: Formula, symbols: _Symbols, times: ops.Function) -> Node:
    value = _node(factor, symbols)
    if constant(value) is not None:
        return scale(g, value)
    if factor[0] == "reciprocal" and constant(value.args[1]) is not None:
        return scale(g, value.args[1], ops.DIV)
    return scale(g, value, times)


def _node(expr: Formula, symbols: _Symbols) -> Node:
    match expr:
        case "symbol", name:
            return symbols[name]
        case "number", numerator, denominator:
            return ops.number(Fraction(numerator, denominator))
        case ("pi",):
            return ops.Pi()()
        case "reciprocal", base:
            return ops.DIV(ops.ONE, _node(base, symbols))
    function, (first, *others) = expr[0], [_node(arg, symbols) for arg in expr[1:]]
    if function not in ops.FUNCTIONS:
        raise ModelError(f"this derivative is of too high an order: it needs {function}, which rnngen lacks", None)
    if function in ("add", "mul"):
        for other in others:
            known = constant(first), constant(other)
            if function == "add" and known[0] is not None and known[1] is not None:
                first = ops.broadcast(ops.number(known[0] + known[1]), other.shape)
            else:
                first = plus(first, other) if function == "add" else scale(first, other)
        return first
    return first if function == "pow" and constant(others[0]) == 1 else ops.FUNCTIONS[function](first, *others)
