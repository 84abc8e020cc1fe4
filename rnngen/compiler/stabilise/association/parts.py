"""Reads a value as parts over which a product distributes: the terms of a sum, the pieces of a concat, two branches."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node

_MOST_TERMS = 1024  # names can double the terms of a sum with each line


class Parts(NamedTuple):
    """Those of a concat lie along its `axis`. Any others have the shape of the whole, and so has their `join`."""

    nodes: Sequence[Node]
    join: Callable[[Sequence[Node]], Node]
    axis: int | None = None


def has_parts(node: Node) -> bool:
    match node.op:
        case ops.Where():
            return not node.args[0].shape
        case ops.Pad():
            return node.op.step == 1
    return node.op in (ops.ADD, ops.SUB) or isinstance(node.op, ops.Concat | ops.Total)


def parts_of(node: Node) -> Parts:
    """For a node that `has_parts`."""
    match node.op:
        case ops.Concat(axis):
            return Parts(node.args, _added, axis)
        case ops.Pad():
            return parts_of(node.op.expand(node))
        case ops.Total():
            return Parts(node.args, lambda terms: ops.total(*terms))
        case ops.Where():
            branches = [ops.broadcast(branch, node.shape) for branch in node.args[1:]]
            return Parts(branches, lambda chosen: ops.where(node.args[0], *chosen))
    terms, is_added = zip(*_terms(node), strict=True)

    def join(products: Sequence[Node]) -> Node:
        result = products[0]
        for product, adds in zip(products[1:], is_added[1:], strict=True):
            result = (ops.ADD if adds else ops.SUB)(result, product)
        return result

    return Parts([ops.broadcast(term, node.shape) for term in terms], join)


def _added(terms: Sequence[Node]) -> Node:
    return reduce(ops.ADD, (term for term in terms if ops.constant(term) != 0))


def _terms(total: Node) -> list[tuple[Node, bool]]:
    """From left to right, each with whether it is added."""
    terms: list[tuple[Node, bool]] = []
    waiting = [(total, True)]
    while waiting:
        term, adds = waiting.pop()
        inner = ops.bare(term)
        is_whole = inner.shape == total.shape and inner.level == term.level
        if inner.op in (ops.ADD, ops.SUB) and is_whole and len(terms) + len(waiting) < _MOST_TERMS:
            waiting += [(inner.args[1], adds == (inner.op is ops.ADD)), (inner.args[0], adds)]
        else:
            terms.append((term, adds))
    return terms
