"""Builds loop operations so that each runs over no more than it must, and through memory in order.

Each function takes and gives values of any shape. What it computes has no axis of length 1, and what it gives is a
view of that.
"""

import math
from collections.abc import Sequence
from functools import reduce

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ir.ops import views
from rnngen.compiler.ir.types import Axes, Shape, common_shape, count, squeeze, without
from rnngen.compiler.schedule.lowering.operations import Load, Regroup, Select, has_address


def squeezed(node: Node) -> Node:
    return views.permuted(node, [axis for axis, length in enumerate(node.shape) if length > 1])


def unsqueezed(node: Node, shape: Shape) -> Node:
    return rearranged(node, [axis for axis, length in enumerate(shape) if length > 1], shape)


def moving_axes(node: Node) -> list[int]:
    """Those along which a value is not merely repeated."""
    return [axis for axis, step in enumerate(views.unviewed(node)[1].steps) if any(step)]


def distinct_size(node: Node) -> int:
    """Its number of elements, less what is only repeated."""
    return count(node.shape[axis] for axis in moving_axes(node))


def is_part(node: Node) -> bool:
    """Whether this is a view of less than all of a value."""
    return isinstance(node.op, ops.View) and distinct_size(node) < node.args[0].size


def apply(op: ops.Elementwise, *args: Node) -> Node:
    """An elementwise operation, done once along any axis on which all operands are only repeated."""
    shape = reduce(common_shape, (arg.shape for arg in args))
    operands = [views.spread(arg, shape) if arg.shape else arg for arg in args]
    order = _order_for(operands, sorted({axis for operand in operands for axis in moving_axes(operand)}))
    result = op(*(views.permuted(operand, order if moving_axes(operand) else ()) for operand in operands))
    return rearranged(result, order, shape)


def where_positive(test: Node, value: Node) -> Node:
    return apply(Select(ops.GT), test, ops.ZERO, value, ops.ZERO)


def reduce_along(reduction: type[ops.Reduction], node: Node, axes: Axes) -> Node:
    axes_in_use = sorted({*moving_axes(node), *(axis for axis in axes if node.shape[axis] > 1)})
    order = _order_for([node], axes_in_use)
    own = tuple(place for place, axis in enumerate(order) if axis in axes)
    result = reduction(own)(views.permuted(node, order)) if own else views.permuted(node, order)
    kept = [axis for axis in range(node.rank) if axis not in axes]
    return rearranged(result, [kept.index(axis) for axis in order if axis in kept], without(node.shape, axes))


def reshape(node: Node, shape: Shape) -> Node:
    """A view if it can be one, and else a copy."""
    if seen := views.regrouped(node, shape):
        return seen
    node = without_regrouping(squeezed(node))
    if isinstance(node.op, Load):
        return unsqueezed(Load(node.op.port, squeeze(shape))(), shape)
    joined = tuple(math.prod(parts) for _, parts in views.equal_runs(node.shape, squeeze(shape)))
    seen = views.regrouped(node, shape) or views.regrouped(Regroup(joined)(node), shape)
    assert seen
    return seen


def without_regrouping(node: Node) -> Node:
    """The same elements in the same order, in the shape that they were computed in."""
    while node.args and (isinstance(node.op, Regroup) or _is_regrouped(node)):
        node = node.args[0]
    return node


def can_take_any_order(node: Node) -> bool:
    """Whether this is computed from repeated values alone, as an outer product is."""
    repeated = (len(moving_axes(arg)) < node.rank or not has_address(arg) for arg in node.args)
    return isinstance(node.op, ops.Elementwise) and all(repeated)


def _is_regrouped(node: Node) -> bool:
    base = node.args[0]
    return isinstance(node.op, ops.View) and base.size == node.size and views.regrouped(base, node.shape) is node


def _order_for(operands: Sequence[Node], axes: list[int]) -> list[int]:
    """The order in which the operands that have all these axes lie in memory. If they differ, the plain one."""
    orders = []
    for operand in operands:
        base, seen = views.unviewed(operand)
        if len(moving_axes(operand)) == len(axes) and has_address(base) and not can_take_any_order(base):
            orders.append(sorted(axes, key=lambda axis: [-abs(int(n)) for n in seen.steps[axis]]))
    return axes if not orders or axes in orders else orders[0]


def rearranged(node: Node, order: Sequence[int], shape: Shape) -> Node:
    """`node`, whose axes are those of `shape` that `order` names, as a value of that shape."""
    return views.arranged(node, shape, [order.index(axis) if axis in order else None for axis in range(len(shape))])
