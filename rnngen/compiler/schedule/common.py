"""Finds the work that changes with the step but is common to all sequences, such as a Kalman filter's covariance.

It gets passes of its own, which the engine can then run once for a whole batch. So does the backward pass through it,
if that is linear in what the sequences send back: it then runs once, on their sum.
"""

from collections.abc import Sequence

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ordering import postorder
from rnngen.compiler.schedule.lowering.arrange import squeezed, unsqueezed
from rnngen.compiler.schedule.lowering.graph import Graph, rebuilt
from rnngen.compiler.schedule.lowering.operations import (
    Copy,
    Join,
    Load,
    Put,
    Slot,
    Summed,
    behind_views,
    kind_of,
    linear_places,
    work_of,
)
from rnngen.compiler.schedule.memory import Role
from rnngen.compiler.schedule.plan import Part
from rnngen.compiler.schedule.work import SUMS_OVER_ROWS, Kind

_LEAST_WORK = 32  # operations in a step
_FEW_HANDED = 24  # elements


def with_summed_gradients(graph: Graph) -> Graph:
    """Each gradient that the sequences send to the common part gets a buffer, where the engine can add them up."""
    common = _common(graph)
    linear = _linear(graph, common) if common else {}

    def summed(node: Node, new: Node) -> Node:
        if node in linear or ops.constant(node) == 0:
            return new
        return unsqueezed(Copy(Level.STEP, summed=True)(squeezed(new)), new.shape)

    def change(node: Node, args: list[Node]) -> Node:
        places = linear.get(node, ())
        return rebuilt(node, [summed(node.args[i], arg) if i in places else arg for i, arg in enumerate(args)])

    return graph.rewrite(change) if linear else graph


def common_parts(graph: Graph) -> dict[Node, Part]:
    """For the nodes that are in neither of the usual parts."""
    common = _common(graph)
    linear = _linear(graph, common) if common else {}
    factors = postorder((arg for node in linear for arg in node.args if arg in common), lambda node: node.args)
    early = (node for node in (*graph.forward_nodes, *factors) if node in common)
    parts = dict.fromkeys(early, Part.COMMON) | dict.fromkeys(linear, Part.COMMON_BACKWARD)
    parts |= {arg: Part.LENGTHS for node in linear for arg in node.args if kind_of(arg) is Kind.LENGTH}
    for join in (node for node in graph.nodes if isinstance(node.op, Join)):  # its parts are put when it is made
        for put in join.args:
            parts.pop(put, None)
        parts |= dict.fromkeys(join.args, parts[join]) if join in parts else {}
    return parts


def _common(graph: Graph) -> set[Node]:
    """The values of a step that read nothing of their sequence. None, unless they are most of the work."""
    ended = {node.op.delay for node in graph.nodes if isinstance(node.op, ops.Final)}

    def is_own(node: Node) -> bool:
        if isinstance(node.op, ops.Delayed):
            delay = node.op.delay
            return (
                delay.adjoint or delay.offset > 0 or delay in ended or graph.delays[delay].boundary.level > Level.CALL
            )
        if isinstance(node.op, Put | Copy):
            return node.op.summed if isinstance(node.op, Copy) else not isinstance(node.op.to, Slot)
        is_sum = kind_of(node) in SUMS_OVER_ROWS
        return is_sum or isinstance(node.op, Load) or kind_of(node) is Kind.LABEL or node.level == Level.SEQUENCE

    own = set(_after(graph, [node for node in graph.nodes if node.level > Level.CALL and is_own(node)]))
    common = {node for node in graph.nodes if node.level == Level.STEP and node not in own}
    forward = [node for node in graph.forward_nodes if node.level == Level.STEP]
    work = sum(work_of(node) for node in forward if node in common)
    if work < max(_LEAST_WORK, sum(work_of(node) for node in forward if node in own)):
        return set()
    # What is handed over is kept for every step, so it should be small beside the state or the results.
    handed = {behind_views(arg) for node in forward if node in own for arg in node.args} & common
    carried = sum(node.size for node in common if isinstance(node.op, ops.Delayed))
    results = sum(put.size for port, put in graph.puts.items() if port.role is Role.OUTPUT and put.level == Level.STEP)
    return common if sum(node.size for node in handed) <= max(_FEW_HANDED, carried // 2) + results else set()


def _linear(graph: Graph, common: set[Node]) -> dict[Node, Sequence[int]]:
    """What the gradients by common delays reach, each with the places of the arguments that it is linear in.

    Nothing, if one of them is multiplied by what is not common, or if the caller gets it for each sequence.
    """
    if any(port.role is Role.STATE_GRADIENT for port in graph.ports):
        return {}
    series = {node.op.delay.series for node in common if isinstance(node.op, ops.Delayed)}
    reads = (node for node in graph.nodes if isinstance(node.op, ops.DelayRead))
    reached = set(_after(graph, [n for n in reads if n.op.delay.adjoint and n.op.delay.series in series]))  # type: ignore[attr-defined]
    linear = {}
    for node in reached:
        places = linear_places(node, reached)
        factors = [arg for place, arg in enumerate(node.args) if place not in places]
        terms = [node.args[place] for place in places if ops.constant(node.args[place]) != 0]
        if not all(arg in common or arg.level <= Level.CALL or kind_of(arg) is Kind.LENGTH for arg in factors):
            return {}
        if node.level < Level.STEP and not reached.issuperset(terms):
            return {}
        if isinstance(node.op, ops.Delayed):
            feed = graph.delays[node.op.delay]
            if feed.source not in reached or ops.constant(feed.boundary) != 0:
                return {}
        linear[node] = places
    return linear


def _after(graph: Graph, nodes: Sequence[Node]) -> list[Node]:
    """These, and what is computed from them for each step or sequence."""
    readers: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        if isinstance(node.op, ops.DelayRead):
            readers.setdefault(graph.delays[node.op.delay].source, []).append(node)

    def users(node: Node) -> list[Node]:
        direct = (user for user in graph.users[node] if user and not isinstance(user.op, Summed))
        return [*direct, *readers.get(node, ())]

    return postorder(nodes, users)
