"""Chooses how each product is computed.

Weights times a vector is a product on packed weights, or a look-up if the vector is one-hot. A matrix
that changes with the step gains nothing from packing, so it multiplies and reduces inside fused loops.
A sum of outer products over many rows is one large product.

`adjoint` says which of two factors is an adjoint, if either is. Its zeros give zero terms, whatever the other is.
"""

import functools
from itertools import accumulate

from rnngen.model.graph import Level, Node, Shape, make
from rnngen.ordering import postorder
from rnngen.schedule.lowered import Block, apply, is_zero, reduce, select, spread, transposed, window
from rnngen.schedule.plan import WIDEST_VECTOR

_LEAST_PART = 4  # elements of a concat that are worth a product of their own


def _multiply(a: Node, b: Node, adjoint: int | None) -> Node:
    return apply("mul", a, b) if adjoint is None else apply("times", *((b, a) if adjoint else (a, b)))


def outer(a: Node, b: Node, adjoint: int | None) -> Node:
    if not a.shape or not b.shape:
        return _multiply(a, b, adjoint)
    shape = a.shape + b.shape
    return _multiply(spread("columns", a, shape), spread("rows", b, shape), adjoint)


def matmul(a: Node, b: Node, a_shape: Shape, b_shape: Shape, adjoint: int | None) -> Node:
    """The shapes are those in the model, axes of length 1 included."""
    if a_shape[1] == 1:
        return outer(a, b, adjoint)
    if len(b.shape) == 1:
        return _matrix_times(a, b, adjoint)
    if len(a.shape) == 1:
        return _matrix_times(transposed(b), a, None if adjoint is None else 1 - adjoint)
    return make("matmul", [a, b], (a_shape[0], b_shape[1]), adjoint)


def _matrix_times(matrix: Node, vector: Node, adjoint: int | None) -> Node:
    if len(matrix.shape) == 1:
        return reduce(_multiply(matrix, vector, adjoint))
    outputs, inputs = matrix.shape
    flipped = matrix.op == "transpose"
    held = matrix.args[0] if flipped else matrix
    if matrix.level > Level.CALL or vector.level <= Level.CALL:
        scaled = _multiply(held, spread("columns" if flipped else "rows", vector, held.shape), adjoint)
        return reduce(scaled, 0 if flipped else 1)
    if vector.op == "concat" and all(part.size >= _LEAST_PART or part.op == "onehot" for part in vector.args):
        # W @ concat(x[t], h[t-1]) in parts, so that the input's share can leave the time loop
        starts = accumulate((part.size for part in vector.args), initial=0)
        shares = (_columns(matrix, start, part.size) for start, part in zip(starts, vector.args, strict=False))
        terms = (_matrix_times(share, part, adjoint) for share, part in zip(shares, vector.args, strict=True))
        return functools.reduce(functools.partial(apply, "add"), terms)
    blocks = (Block(not flipped, 0, 0),)
    if vector.op == "onehot":
        return make("lookup", [make("table", [_in_place(held)], (inputs, outputs), blocks), *vector.args], (outputs,))
    return make("product", [make("packed", [_in_place(held)], (inputs, outputs), blocks), vector], (outputs,))


def _columns(matrix: Node, start: int, count: int) -> Node:
    rows = matrix.shape[0]
    if matrix.op == "transpose":
        return transposed(window(matrix.args[0], (start, 0), (count, rows)))
    return window(matrix, (0, start), (rows, count))


def part_of_products(value: Node, start: int, count: int) -> Node | None:
    """Some elements of a sum of products, as smaller products, if that is all that the value is."""
    nodes = postorder([value], lambda node: node.args if node.op == "add" else ())
    if count < _LEAST_PART or any(node.op not in ("add", "product") for node in nodes):
        return None
    parts: dict[Node, Node] = {}
    for node in nodes:
        if node.op == "add":
            parts[node] = apply("add", *(parts[arg] for arg in node.args))
            continue
        packed, vector = node.args
        (weights,), (block,), inputs = packed.args, packed.attr, vector.size
        corner, shape = ((start, 0), (count, inputs)) if block.transposed else ((0, start), (inputs, count))
        fewer = make("packed", [window(weights, corner, shape)], (inputs, count), packed.attr)
        parts[node] = make("product", [fewer, vector], (count,))
    return parts[value]


def _in_place(weights: Node) -> Node:
    """Parameters are packed straight from the caller's array."""
    if weights.op == "load":
        return make("array", (), weights.shape, weights.attr, weights.level)
    if weights.op == "window" and weights.args[0].op == "load":
        return make("window", [_in_place(weights.args[0])], weights.shape, weights.attr)
    return weights


def gradient_sum(term: Node, over: Level, counted: Node | None = None) -> Node:
    """The sum of `term` over all steps or over all sequences, or over those for which `counted` is positive."""

    def summed(op: str, args: list[Node], shape: Shape, attr: int | None = None) -> Node:
        if counted:
            args = [arg if op == "scatter_sum" and arg is args[0] else select(counted, arg) for arg in args]
        return make("summed", [make(op, args, shape, attr, over)], shape, level=Level.CALL)

    if is_zero(term):
        return term
    factors = {arg.op: arg.args[0] for arg in term.args if arg.op in ("rows", "columns")}
    if term.op not in ("mul", "times") or len(factors) < 2:
        return summed("row_sum", [term], term.shape)
    a, b = factors["columns"], factors["rows"]
    # Vectors run along b, so a short b wastes lanes.
    swap = a.op != "onehot" and (b.op == "onehot" or _lanes_used(a.size) > 1.5 * _lanes_used(b.size))
    if swap:
        a, b = b, a
    if a.op == "onehot":
        result = summed("scatter_sum", [a.args[0], b], a.shape + b.shape)
    else:
        result = summed("outer_sum", [a, b], a.shape + b.shape, int(b is term.args[0].args[0]))
    return transposed(result) if swap else result


def _lanes_used(length: int) -> float:
    return length / (length + -length % WIDEST_VECTOR)
