"""Undoes the joining of vectors around a product, so that each part can run as early as its own operand allows."""

import functools
from itertools import accumulate

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import reachable
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.ops import views
from rnngen.compiler.ir.types import resized
from rnngen.compiler.ordering import postorder
from rnngen.compiler.schedule.lowering.graph import Graph, rebuilt

_LEAST_PART = 4  # elements that are worth a product of their own


def split_products(graph: Graph) -> Graph:
    forward = set(reachable(graph.roots(backward=False), graph.delays))

    def change(old: Node, args: list[Node]) -> Node:
        node = rebuilt(old, args)
        if not isinstance(node.op, ops.View):
            return _in_parts(node)
        # The adjoint of a concat is read only in parts.
        is_split = old not in forward and all(user and user.size < args[0].size for user in graph.users[old.args[0]])
        return (_part_of_products(node.args[0], node.op) if is_split else None) or _within_one_part(node)

    return graph.rewrite(change)


def _weights_in(node: Node) -> int | None:
    """Which operand is the matrix, if this is a matrix of weights times a vector that changes more often."""
    if isinstance(node.op, ops.Contract) and node.rank == 1 and node.level > Level.CALL:
        for position, (weights, vector) in enumerate((node.args, node.args[::-1])):
            is_summed = node.op.operands[1 - position] != node.op.result
            if (weights.rank, vector.rank) == (2, 1) and weights.level <= Level.CALL and is_summed:
                return position
    return None


def _with_part_of_weights(product: Node, position: int, label: str, start: int, length: int, vector: Node) -> Node:
    assert isinstance(product.op, ops.Contract)
    weights, axis = product.args[position], product.op.operands[position].index(label)
    part = views.window(weights, views.along(2, axis, start), resized(weights.shape, axis, length))
    return product.op(*((vector, part) if position else (part, vector)))


def _in_parts(node: Node) -> Node:
    """W @ concat(x[t], h[t-1]) as two products, so that the input's share can leave the time loop."""
    sums: dict[Node, Node] = {}
    for product in postorder([node], _products_of_parts):
        terms = [sums[term] for term in _products_of_parts(product)]
        sums[product] = functools.reduce(ops.ADD, terms) if terms else product
    return sums[node]


def _products_of_parts(node: Node) -> list[Node]:
    """One for each part of the concat that weights multiply, if this is such a product and that is worth it."""
    position = _weights_in(node)
    if position is None or not isinstance((joined := node.args[1 - position]).op, ops.Concat):
        return []
    if not all(part.size >= _LEAST_PART or isinstance(part.op, ops.OneHot) for part in joined.args):
        return []
    assert isinstance(node.op, ops.Contract)
    label, starts = node.op.operands[1 - position], accumulate((part.shape[0] for part in joined.args), initial=0)
    return [
        _with_part_of_weights(node, position, label, start, part.shape[0], part)
        for start, part in zip(starts, joined.args, strict=False)
    ]


def _part_of_products(value: Node, seen: ops.View) -> Node | None:
    """Some elements of a sum of products, as smaller products, if that is all that the value is."""
    if seen.steps != ((1,),) or seen.shape[0] < _LEAST_PART:
        return None
    parts: dict[Node, Node] = {}
    for node in postorder([value], lambda node: node.args if node.op is ops.ADD else ()):
        position = _weights_in(node)
        if node.op is ops.ADD:
            parts[node] = ops.ADD(*(parts[arg] for arg in node.args))
        elif position is None or node.shape != value.shape:
            return None
        else:
            assert isinstance(node.op, ops.Contract)
            vector = node.args[1 - position]
            parts[node] = _with_part_of_weights(node, position, node.op.result, seen.start[0], seen.shape[0], vector)
    return parts[value]


def _within_one_part(node: Node) -> Node:
    while inner := _view_of_one_part(node):
        node = inner
    return node


def _view_of_one_part(node: Node) -> Node | None:
    """A view of a concat that stays inside one of its parts is a view of that part."""
    joined, seen = views.unviewed(node)
    if not isinstance(joined.op, ops.Concat) or joined is node:
        return None
    axis, offset = joined.op.axis, 0
    first, last = seen.reach(axis)
    for part in joined.args:
        if offset <= first and last < offset + part.shape[axis]:
            return views.view(part, seen.shape, resized(seen.start, axis, seen.start[axis] - offset), seen.steps)
        offset += part.shape[axis]
    return None
