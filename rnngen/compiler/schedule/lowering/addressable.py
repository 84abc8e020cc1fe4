"""Routines and boundaries read memory, in a layout of their own. An operand that does not lie so is copied."""

from dataclasses import replace
from enum import IntEnum

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.ops import views
from rnngen.compiler.schedule.lowering.arrange import (
    apply,
    can_take_any_order,
    moving_axes,
    rearranged,
    squeezed,
    unsqueezed,
)
from rnngen.compiler.schedule.lowering.graph import Graph, rebuilt
from rnngen.compiler.schedule.lowering.operations import IN_LOOPS, Call, Copy, has_address, located
from rnngen.compiler.schedule.work import SUMS_OVER_ROWS, Kind

_LEAST_TRANSPOSED = 4  # elements along both axes; a smaller matrix is as quickly read with strides


class _Layout(IntEnum):
    ANY = 0
    EITHER_WAY = 1  # one of the last two axes has a stride of one element
    IN_ORDER = 2  # the last one has
    MATRIX = 3  # and the others follow one another evenly


_WANTED = {
    **dict.fromkeys((Kind.PACK, Kind.TABLE), (_Layout.EITHER_WAY,)),
    **dict.fromkeys((Kind.PRODUCT, Kind.MATMUL, Kind.OUTER_SUM, Kind.SCATTER_SUM), (_Layout.ANY, _Layout.IN_ORDER)),
    **dict.fromkeys((Kind.ROW_SUM, Kind.ACCUMULATE), (_Layout.MATRIX,)),
}


def make_addressable(graph: Graph) -> Graph:
    def change(node: Node, args: list[Node]) -> Node | None:
        if isinstance(node.op, ops.View):
            return _computed_in_order(rebuilt(node, args))
        if isinstance(node.op, (*IN_LOOPS, ops.Concat)):
            return rebuilt(node, [_transposed(arg) or arg for arg in args])
        if not isinstance(node.op, Call):
            return None
        wanted = _WANTED.get(node.op.kind, (_Layout.ANY,))
        rows = node.level if node.op.kind in SUMS_OVER_ROWS else Level.CONSTANT
        return rebuilt(node, [_laid_out(arg, wanted[min(i, len(wanted) - 1)], rows) for i, arg in enumerate(args)])

    graph = graph.rewrite(change)
    delays = {}
    for delay, feed in graph.delays.items():
        boundary = feed.boundary if ops.constant(feed.boundary) == 0 else _laid_out(feed.boundary, _Layout.MATRIX)
        delays[delay] = replace(feed, source=_transposed(feed.source) or feed.source, boundary=boundary)
        graph.notes.inherit(boundary, feed.boundary)
    return replace(graph, delays=delays)


def _in_order_along(node: Node) -> list[int]:
    """The axes along which the elements are next to one another."""
    base, seen = located(node)
    return [
        axis for axis, step in enumerate(seen.steps) if base.shape and step == views.along(base.rank, base.rank - 1)
    ]


def _laid_out(node: Node, layout: _Layout, rows: Level = Level.CONSTANT) -> Node:
    def fits(value: Node) -> bool:
        axes = _in_order_along(value)
        if layout >= _Layout.IN_ORDER and value.shape and value.rank - 1 not in axes:
            return False
        if layout == _Layout.EITHER_WAY and not {value.rank - 2, value.rank - 1} & set(axes):
            return False
        is_even = layout != _Layout.MATRIX or value.rank <= 2 or not isinstance(value.op, ops.View)
        return is_even and has_address(value) and value.level >= rows

    if not fits(node):
        node = _transposed(node) or node
    return node if fits(node) else Copy(rows)(node)


def _transposed(node: Node) -> Node | None:
    """A view whose last axis crosses the rows of what it shows, on a transposed copy."""
    short = squeezed(node)
    last, axes = short.rank - 1, _in_order_along(short)
    if not axes or last in axes or last not in moving_axes(short) or not has_address(node):
        return None
    if min(short.shape[axes[-1]], short.shape[last]) < _LEAST_TRANSPOSED:
        return None
    order = [*(axis for axis in moving_axes(short) if axis not in (axes[-1], last)), axes[-1], last]
    crossed = views.permuted(short, order)
    copy = Call(Kind.TRANSPOSE, crossed.shape)(crossed)
    return unsqueezed(rearranged(copy, order, short.shape), node.shape)


def _computed_in_order(node: Node) -> Node:
    """A transposed outer product is the outer product the other way round."""
    base, seen = views.unviewed(node)
    if base.rank < 2 or base.size != node.size or not can_take_any_order(base):
        return node
    if sorted(filter(any, seen.steps), reverse=True) != list(views.whole(base.shape).steps):
        return node
    assert isinstance(base.op, ops.Elementwise)
    operands = (views.view(arg, seen.shape, seen.start, seen.steps) if arg.shape else arg for arg in base.args)
    return apply(base.op, *operands)
