"""Makes few large operations out of many small ones, however the gates of a cell were spelled."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ir.ops import views
from rnngen.compiler.ir.types import resized
from rnngen.compiler.schedule.lowering.cycles import recurrences
from rnngen.compiler.schedule.lowering.graph import Graph, rebuilt
from rnngen.compiler.schedule.lowering.naming import together
from rnngen.compiler.schedule.lowering.operations import Array, Call, Summed, behind_views, kind_of
from rnngen.compiler.schedule.work import Kind

_INPUTS, _OUTPUTS = -2, -1  # the axes of packed weights


def merge_products(graph: Graph) -> Graph:
    """Products of one vector become one product, and so do the terms of a sum of products in the backward pass."""
    return _merge_gradient_sums(_merge_summed_products(_merge_shared_operands(graph)))


def _call(node: Node) -> Call:
    assert isinstance(node.op, Call)
    return node.op


def _grouped(nodes: Sequence[Node], key: Callable[[Node], Hashable]) -> dict[Node, list[Node]]:
    groups: dict[Hashable, list[Node]] = {}
    for node in nodes:
        groups.setdefault(key(node), []).append(node)
    return {node: group for group in groups.values() if len(group) > 1 for node in group}


def _joined(weights: Sequence[Node], axis: int) -> Node:
    """Packed weights side by side, for more outputs, or one below the other, for more inputs."""
    corners, offset = [], 0
    for part in weights:
        corners += [(k + offset, n) if axis == _INPUTS else (k, n + offset) for k, n in _call(part).corners]
        offset += part.shape[axis]
    shape = resized(weights[0].shape, weights[0].rank + axis, offset)
    return Call(_call(weights[0]).kind, shape, corners=tuple(corners))(*(arg for part in weights for arg in part.args))


def _merged(group: Sequence[Node], weights: Node, vector: Node) -> Node:
    adjoint = next((_call(member).adjoint for member in group if _call(member).adjoint is not None), None)
    return replace(_call(group[0]), shape=(*group[0].shape[:-1], weights.shape[-1]), adjoint=adjoint)(weights, vector)


def _weight_order(graph: Graph) -> Callable[[Node], tuple[int, int]]:
    """Sorts products as their weights are declared. Then sums that share their terms join them in one order."""
    declared = {port: position for position, port in enumerate(graph.ports)}
    found = {node: position for position, node in enumerate(graph.nodes)}

    def key(product: Node) -> tuple[int, int]:
        weights = product.args[0].args[0]
        array = behind_views(weights).op
        return declared[array.port] if isinstance(array, Array) else len(declared), found[weights]

    return key


def _part(whole: Node, member: Node, group: Sequence[Node], axis: int) -> Node:
    start = sum(other.shape[axis] for other in group[: group.index(member)])
    return views.window(whole, views.along(whole.rank, axis, start), member.shape)


def _merge_shared_operands(graph: Graph) -> Graph:
    recurrence, forward = recurrences(graph), set(graph.forward_nodes)
    products = [node for node in graph.nodes if kind_of(node) in (Kind.PRODUCT, Kind.LOOKUP)]
    groups = _grouped(
        sorted(products, key=_weight_order(graph)),
        lambda node: (kind_of(node), node.args[1], node.args[0].rank, recurrence.get(node), node in forward),
    )
    weights = {group[0]: _joined([member.args[0] for member in group], _OUTPUTS) for group in groups.values()}

    def change(node: Node, args: list[Node]) -> Node | None:
        if not (group := groups.get(node)):
            return None
        return _part(_merged(group, weights[group[0]], args[1]), node, group, node.rank - 1)

    return graph.rewrite(change)


def _merge_summed_products(graph: Graph) -> Graph:
    """`A @ a + B @ b` becomes `[A B] @ concat(a, b)`. The order of a sum is ours only in the backward pass."""
    recurrence, forward, users = recurrences(graph), set(graph.forward_nodes), graph.users
    weight_order = _weight_order(graph)
    new: dict[Node, Node] = {}

    def is_inner(node: Node) -> bool:
        return node.op is ops.ADD and node not in forward and len(users[node]) == 1

    def change(node: Node, args: list[Node]) -> Node:
        new[node] = rebuilt(node, args)
        user = users[node][0] if users[node] else None
        if node.op is not ops.ADD or node in forward or (is_inner(node) and user and user.op is ops.ADD):
            return new[node]
        terms: list[Node] = []
        stack = list(node.args)
        while stack:
            term = stack.pop()
            stack += term.args if is_inner(term) else ()
            terms += () if is_inner(term) else [term]
        products = [t for t in terms if kind_of(t) is Kind.PRODUCT and t not in forward and len(users[t]) == 1]
        products.sort(key=weight_order)
        groups = _grouped(products, lambda term: (term.level, term.args[0].rank, recurrence.get(term)))
        if groups:
            sums = [new[term] for term in reversed(terms) if term not in groups]
            for group in (group for term, group in groups.items() if term is group[0]):
                weights = _joined([new[term].args[0] for term in group], _INPUTS)
                sums.append(_merged(group, weights, ops.concat([new[term].args[1] for term in group], -1)))
            new[node] = sums[0]
            for term in sums[1:]:
                new[node] = ops.ADD(new[node], term)
        return new[node]

    return graph.rewrite(change)


def _merge_gradient_sums(graph: Graph) -> Graph:
    """Outer sums that share their second factor are one, if their first factors are side by side anyway."""
    sums = {
        node.args: node
        for node in graph.nodes
        if kind_of(node) is Kind.OUTER_SUM and _call(node).adjoint == 0 and node.level == node.args[0].level
        if node.rank > node.args[0].rank
    }
    partners: dict[Node, list[Node]] = {}
    for first, second in sums:
        partners.setdefault(first, []).append(second)
    merged: dict[Node, Node] = {}
    names: dict[Node, str] = {}
    for joined in (node for node in graph.nodes if node.op == ops.Concat(node.rank - 1)):
        for second in partners.get(joined.args[0], ()):
            group = [sums[part, second] for part in joined.args if (part, second) in sums]
            if len(set(group)) == len(joined.args) and all(m.level == joined.level and m not in merged for m in group):
                whole = replace(_call(group[0]), shape=(*joined.shape, second.shape[-1]))(joined, second)
                names[whole] = together(group, graph.notes.names)
                merged |= {member: _part(Summed()(whole), member, group, joined.rank - 1) for member in group}

    graph = graph.rewrite(lambda node, _: merged.get(node.args[0]) if isinstance(node.op, Summed) else None)
    graph.notes.names |= {whole: name for whole, name in names.items() if name}
    return graph
