"""Finds the work that only one side of a choice needs, where that choice is the same for a whole call.

Such work can be left out, and so can the backward pass through it, which would give zeros.
"""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from rnngen.ir import ops
from rnngen.ir.graph import Level, Node
from rnngen.schedule.lowering.arrange import apply
from rnngen.schedule.lowering.graph import Graph, rebuilt
from rnngen.schedule.lowering.operations import Select, has_address, linear_places, work_of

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
    return {node: side for node, side in sides.items() if node.level > Level.CALL and saved[side.flag] > least}


def choose_gradients_last(graph: Graph) -> Graph:
    """A gradient that is zero on one side is chosen again where it meets others, so that only its own side needs it."""
    forward, zeros = set(graph.forward_nodes), _zero_but_on(graph)

    def chosen_again(flags: set[Node]) -> Graph:
        new: dict[Node, Node] = {}

        def chosen(node: Node, user: Node | None = None) -> Node:
            side = zeros.get(node)
            if not side or side.flag not in flags or (user and zeros.get(user) == side) or _flag(node) is side.flag:
                return new[node]
            branches = (new[node], ops.ZERO) if side.positive else (ops.ZERO, new[node])
            return apply(Select(ops.GT), side.flag, ops.ZERO, *branches)

        def change(node: Node, args: list[Node]) -> Node:
            new[node] = rebuilt(node, [chosen(arg, node) for arg in node.args])
            return new[node]

        changed = graph.rewrite(change)
        fed = {d: replace(feed, source=chosen(graph.delays[d].source)) for d, feed in changed.delays.items()}
        return replace(changed, delays=fed)

    flags = {side.flag for side in zeros.values() if side.flag in forward}
    worth_it = {side.flag for side in sides_of(chosen_again(flags)).values()} if flags else flags
    return chosen_again(worth_it) if worth_it else graph


def _flag(node: Node) -> Node | None:
    """If this chooses by whether a scalar of the call is positive."""
    if node.op != Select(ops.GT) or node.args[1] is not ops.ZERO:
        return None
    flag = node.args[0]
    return flag if flag.level <= Level.CALL and not flag.shape and has_address(flag) else None


def _needed_by(graph: Graph) -> dict[Node, Side]:
    sides: dict[Node, Side] = {}

    def of_use(node: Node, user: Node | None) -> Side | None:
        places = [place for place, arg in enumerate(user.args) if arg is node] if user else []
        flag = _flag(user) if user else None
        return Side(flag, places == [2]) if flag and places in ([2], [3]) else sides.get(user) if user else None

    for node in reversed(graph.nodes):
        uses = {of_use(node, user) for user in graph.users[node]}
        if len(uses) == 1 and (side := uses.pop()) and not isinstance(node.op, ops.Delayed):
            sides[node] = side
    return sides


def _zero_but_on(graph: Graph) -> dict[Node, Side]:
    forward = set(graph.forward_nodes)
    zeros: dict[Node, Side] = {}
    for node in (node for node in graph.nodes if node not in forward):
        terms = (node.args[place] for place in linear_places(node, zeros))
        sides = {zeros.get(term) for term in terms if ops.constant(term) != 0}
        if len(sides) == 1 and (side := sides.pop()) and node not in graph.puts.values():
            zeros[node] = side
        elif (flag := _flag(node)) and any(ops.constant(arg) == 0 for arg in node.args[2:]) and node.level > Level.CALL:
            zeros[node] = Side(flag, ops.constant(node.args[3]) == 0)
    return zeros
