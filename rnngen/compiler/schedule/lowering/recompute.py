"""Saves less for the backward pass: a little arithmetic on values that it reads anyway is done again."""

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.schedule.lowering.arrange import distinct_size, is_part
from rnngen.compiler.schedule.lowering.graph import Graph, hand_down, rebuilt
from rnngen.compiler.schedule.lowering.operations import Copy, Regroup, Saved, Select, behind_views

_MOST_OPERATIONS = 4  # for one value; more would cost as much as storing and loading it
_MUCH_SMALLER = 4  # a value this many times smaller is worth saving in place of the larger one


def recompute_cheap_values(graph: Graph) -> Graph:
    forward = dict.fromkeys(graph.forward_nodes)
    read = [arg for node in graph.nodes if node not in forward for arg in node.args if arg in forward]
    wanted = {base for arg in read if (base := behind_views(arg)).level == Level.STEP}
    # A value that is done again may round differently, as a multiply-add, and then no longer equal its own maximum.
    tests = (node.args[:2] for node in graph.nodes if node not in forward and isinstance(node.op, Select))
    compared = {behind_views(arg) for sides in tests if all(a.level == Level.STEP for a in sides) for arg in sides}
    again: dict[Node, Node] = {}  # each value that the backward pass has, as it gets it

    def redo(node: Node, root: Node, budget: list[int]) -> Node | None:
        if node.level < Level.STEP or node in again:
            return again.get(node, node)
        if isinstance(node.op, ops.View):
            if is_part(node) and (node.args[0] in again or distinct_size(node) * _MUCH_SMALLER <= root.size):
                return rebuilt(node, [again.get(node.args[0]) or Saved()(node.args[0])])
            inner = None if is_part(node) else redo(node.args[0], root, budget)
            return inner and rebuilt(node, [inner])
        if node.size * _MUCH_SMALLER <= root.size:
            return Saved()(node)
        budget[0] -= 1
        if not _is_cheap(node) or budget[0] < 0 or all(arg.level < Level.STEP for arg in node.args):
            return None
        args = [redo(arg, root, budget) for arg in node.args]
        return rebuilt(node, [arg for arg in args if arg]) if all(args) else None

    for node in (node for node in forward if node in wanted):
        again[node] = (None if node in compared else redo(node, node, [_MOST_OPERATIONS])) or Saved()(node)

    def as_read_later(node: Node) -> Node:
        if isinstance(node.op, ops.View) and node.args[0] in again:
            return rebuilt(node, [again[node.args[0]]])
        return again.get(node, node)

    def change(node: Node, args: list[Node]) -> Node | None:
        if node in forward:
            return None
        pairs = zip(node.args, args, strict=True)
        return rebuilt(node, [as_read_later(new) if old in forward else new for old, new in pairs])

    rewritten = graph.rewrite(change)
    for node, twin in again.items():
        hand_down(graph.notes, node, rewritten.notes, twin)
    return rewritten


def _is_cheap(node: Node) -> bool:
    if isinstance(node.op, ops.Function):
        return node.op.cost is ops.Cost.CHEAP and (node.op is ops.MUL or not node.op.multiplies)
    return isinstance(node.op, Select | Copy | Regroup)
