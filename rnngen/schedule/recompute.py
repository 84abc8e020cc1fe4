"""Saves less for the backward pass: a little arithmetic on values that it reads anyway is done again."""

from rnngen.model.graph import Level, Node, make
from rnngen.schedule.lowered import VIEWS, Graph, behind_views, rebuilt

_CHEAP = frozenset(("add", "sub", "mul", "neg", "abs", "relu", "where", "min", "max", "copy"))
_MOST_OPERATIONS = 4  # for one value; more would cost as much as storing and loading it
_MUCH_SMALLER = 4  # a value this many times smaller is worth saving in place of the larger one


def recompute_cheap_values(graph: Graph) -> Graph:
    forward = dict.fromkeys(graph.forward_nodes())
    read = [arg for node in graph.nodes() if node not in forward for arg in node.args if arg in forward]
    wanted = {base for arg in read if (base := behind_views(arg)).level == Level.STEP}
    again: dict[Node, Node] = {}  # each value that the backward pass has, as it gets it

    def redo(node: Node, root: Node, budget: list[int]) -> Node | None:
        if node.level < Level.STEP or node in again:
            return again.get(node, node)
        if node.op in VIEWS and node.op != "window":
            inner = redo(node.args[0], root, budget)
            return inner and rebuilt(node, [inner])
        if node.size * _MUCH_SMALLER <= root.size or behind_views(node) in again:
            return _saved(node)
        budget[0] -= 1
        if node.op not in _CHEAP or budget[0] < 0 or all(arg.level < Level.STEP for arg in node.args):
            return None
        args = [redo(arg, root, budget) for arg in node.args]
        return rebuilt(node, [arg for arg in args if arg]) if all(args) else None

    for node in (node for node in forward if node in wanted):
        again[node] = redo(node, node, [_MOST_OPERATIONS]) or _saved(node)

    def as_read_later(node: Node) -> Node:
        if node.op in VIEWS and behind_views(node) in again:
            return rebuilt(node, [as_read_later(node.args[0])])
        return again.get(node, node)

    def change(node: Node, args: list[Node]) -> Node | None:
        if node in forward:
            return None
        return rebuilt(
            node, [as_read_later(new) if old in forward else new for old, new in zip(node.args, args, strict=True)]
        )

    rewritten = graph.rewrite(change)
    for node, twin in again.items():
        rewritten.notes.inherit(twin, node)
    return rewritten


def _saved(node: Node) -> Node:
    return make("saved", [node], node.shape)
