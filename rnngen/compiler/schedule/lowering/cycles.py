"""Which nodes lie on a recurrence, and a pass that shortens the recurrences of scalar gradients."""

from collections.abc import Iterator, Sequence

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ordering import components
from rnngen.compiler.schedule.lowering.graph import Graph, rebuilt


def recurrences(graph: Graph) -> dict[Node, int]:
    """A number for the recurrence that each node lies on. Work that lies on none can leave the time loop."""

    def needs(node: Node) -> Sequence[Node]:
        return [graph.delays[node.op.delay].source] if isinstance(node.op, ops.Delayed) else node.args

    cycles = (cycle for cycle in components(graph.nodes, needs) if len(cycle) > 1)
    return {node: number for number, cycle in enumerate(cycles, 1) for node in cycle}


def add_carried_terms_last(graph: Graph) -> Graph:
    """A step waits for each addition on its cycle. The order of a sum is ours only in the backward pass."""
    recurrence, forward = recurrences(graph), set(graph.forward_nodes)
    scalars = {node for node in recurrence if not node.shape and node not in forward}
    new: dict[Node, Node] = {}

    def is_sum(node: Node | None) -> bool:
        return node is not None and node in scalars and node.op in (ops.ADD, ops.SUB)

    def is_inner(node: Node) -> bool:
        return is_sum(node) and len(graph.users[node]) == 1 and is_sum(graph.users[node][0])

    def terms(root: Node) -> Iterator[tuple[Node, bool]]:
        """Each with whether it is added."""
        stack = [(root, True)]
        while stack:
            node, added = stack.pop()
            if node is root or is_inner(node):
                stack += [(node.args[1], added == (node.op is ops.ADD)), (node.args[0], added)]
            else:
                yield node, added

    def change(node: Node, args: list[Node]) -> Node:
        new[node] = rebuilt(node, args)
        if is_sum(node) and not is_inner(node):
            ordered = sorted(terms(node), key=lambda term: recurrence.get(term[0]) == recurrence[node])
            if len(ordered) > 2 and recurrence.get(ordered[1][0]) != recurrence[node]:
                (first, added), *others = ordered
                new[node] = new[first] if added else ops.NEG(new[first])
                for term, added in others:
                    new[node] = (ops.ADD if added else ops.SUB)(new[node], new[term])
        return new[node]

    return graph.rewrite(change)
