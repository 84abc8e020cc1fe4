"""Finds the work that only one side of a choice needs, where that choice is the same for a whole call.

Such work can be left out, and so can the backward pass through it, which would give zeros.
"""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.ops import views
from rnngen.compiler.schedule.lowering.arrange import apply
from rnngen.compiler.schedule.lowering.graph import Graph, rebuilt
from rnngen.compiler.schedule.lowering.operations import Select, has_address, linear_places, work_of

_LEAST_SHARE = 0.1  # of a step's work; less is not worth the loops that it would cut in two


class Side(NamedTuple):
    flag: Node  # a scalar of the call
    positive: bool


def sides_of(graph: Graph) -> dict[Node, Side]:
    """For each node that can be left out, the side that needs it."""
    sides = _needed_by(graph)
    steps = [node for node in graph.nodes if node.level == Level.STEP]
    saved: Counter[Node] = Counter()
    for node in (node for node in steps if node in sides):
        saved[sides[node].flag] += work_of(node)
    least = _LEAST_SHARE * sum(map(work_of, steps))
    optional = (node for node in sides if node.level > Level.CALL and not isinstance(node.op, ops.Delayed))
    return {node: sides[node] for node in optional if saved[sides[node].flag] > least}


def keep_sides_apart(graph: Graph) -> Graph:
    """Chooses again wherever a side's values reach what is done in any case, so that only that side needs them."""
    forward = set(graph.forward_nodes)
    flags = {flag for node in forward if node.level > Level.CALL and (flag := _flag(node))}
    worth_it = {side.flag for side in sides_of(_kept_apart(graph, flags)).values()} if flags else flags
    return _kept_apart(graph, worth_it) if worth_it else graph


def _kept_apart(graph: Graph, flags: set[Node]) -> Graph:
    return _choose_feeds(_choose_gradients(graph, flags), flags)


def _choose_gradients(graph: Graph, flags: set[Node]) -> Graph:
    """Those that are zero on the other side, where they meet the rest."""
    zeros = {node: side for node, side in _zero_but_on(graph).items() if side.flag in flags}
    new: dict[Node, Node] = {}

    def as_read(node: Node, reader: Node | None) -> Node:
        side = zeros.get(node)
        return new[node] if reader and zeros.get(reader) == side else _chosen(new[node], side)

    def change(node: Node, args: list[Node]) -> Node:
        new[node] = rebuilt(node, [as_read(arg, node) for arg in node.args])
        return new[node]

    changed = graph.rewrite(change)
    fed = {d: replace(feed, source=as_read(graph.delays[d].source, None)) for d, feed in changed.delays.items()}
    return replace(changed, delays=fed)


def _choose_feeds(graph: Graph, flags: set[Node]) -> Graph:
    """Those of the delays that only one side reads, unless the caller gets them too.

    A state entry that only extends another may be zeros, which say that the other stands alone.
    """
    needed, delays = _needed_by(graph), dict(graph.delays)
    for delay, feed in graph.delays.items():
        side, leaving = needed.get(ops.delayed(delay)), graph.flows[delay].leaving
        is_kept = delay.adjoint or (leaving and not leaving.extends) or ops.final(delay) in graph.users
        if side and side.flag in flags and not is_kept:
            delays[delay] = replace(feed, source=_chosen(feed.source, side))
    return replace(graph, delays=delays)


def _chosen(value: Node, side: Side | None) -> Node:
    """Zero on the other side."""
    if not side or _flag(value) is side.flag or ops.constant(value) is not None:
        return value
    branches = (value, ops.ZERO) if side.positive else (ops.ZERO, value)
    return views.spread(apply(Select(ops.GT), side.flag, ops.ZERO, *branches), value.shape)


def _flag(node: Node) -> Node | None:
    """If this chooses by whether a scalar of the call is positive."""
    if node.op != Select(ops.GT) or node.args[1] is not ops.ZERO:
        return None
    flag = node.args[0]
    return flag if flag.level <= Level.CALL and not flag.shape and has_address(flag) else None


def _needed_by(graph: Graph) -> dict[Node, Side]:
    sides: dict[Node, Side] = {}

    def of_use(node: Node, user: Node | None) -> Side | None:
        """Of choices within one another, the outermost."""
        if not user or user in sides:
            return sides.get(user) if user else None
        places, flag = [place for place, arg in enumerate(user.args) if arg is node], _flag(user)
        return Side(flag, places == [2]) if flag and places in ([2], [3]) else None

    for node in reversed(graph.nodes):
        uses = {of_use(node, user) for user in graph.users[node]}
        if len(uses) == 1 and (side := uses.pop()):
            sides[node] = side
    return sides


def _zero_but_on(graph: Graph) -> dict[Node, Side]:
    """The gradients that are zero except on one side."""
    forward = set(graph.forward_nodes)
    backward = [node for node in graph.nodes if node not in forward and node not in graph.puts.values()]
    zeros: dict[Node, Side] = {}

    def terms(node: Node) -> list[Node]:
        if not isinstance(node.op, ops.DelayRead):
            return [node.args[place] for place in linear_places(node, zeros)]
        feed = graph.delays[node.op.delay]
        return [] if graph.flows[node.op.delay].entering else [feed.source, feed.boundary]

    known = -1
    while known < len(zeros):  # again for what comes through a delay
        known = len(zeros)
        for node in (node for node in backward if node not in zeros):
            sides = {zeros.get(term) for term in terms(node) if ops.constant(term) != 0}
            if len(sides) == 1 and (side := sides.pop()):
                zeros[node] = side
            elif (flag := _flag(node)) and node.level > Level.CALL and any(ops.constant(a) == 0 for a in node.args[2:]):
                zeros[node] = Side(flag, ops.constant(node.args[3]) == 0)
    return zeros
