"""Makes few large operations out of many small ones, however the gates of a cell were spelled."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from rnngen.model.graph import ELEMENTWISE, Level, Node, make
from rnngen.ordering import components, postorder
from rnngen.schedule.lowered import Block, Graph, apply, rebuilt, window
from rnngen.schedule.naming import together


def merge_products(graph: Graph) -> Graph:
    """Products of one vector become one product, and so do the terms of a sum of products in the backward pass."""
    return _merge_gradient_sums(_merge_summed_products(_merge_shared_operands(graph)))


def _recurrences(graph: Graph) -> dict[Node, int]:
    """A number for the recurrence that each node lies on. Work that lies on none can leave the time loop."""

    def needs(node: Node) -> Sequence[Node]:
        return [graph.lines[node.attr].source] if node.op == "delayed" else node.args

    cycles = (cycle for cycle in components(graph.nodes(), needs) if len(cycle) > 1)
    return {node: number for number, cycle in enumerate(cycles, 1) for node in cycle}


def _grouped(nodes: Sequence[Node], key: Callable[[Node], Hashable]) -> dict[Node, list[Node]]:
    groups: dict[Hashable, list[Node]] = {}
    for node in nodes:
        groups.setdefault(key(node), []).append(node)
    return {node: group for group in groups.values() if len(group) > 1 for node in group}


def _joined(weights: Sequence[Node], axis: int) -> Node:
    """Packed weights side by side (axis 1: more outputs) or one below the other (axis 0: more inputs)."""
    blocks, offset = [], 0
    for part in weights:
        blocks += [Block(b.transposed, b.row + offset * (1 - axis), b.column + offset * axis) for b in part.attr]
        offset += part.shape[axis]
    shape = (weights[0].shape[0], offset) if axis else (offset, weights[0].shape[1])
    return make(weights[0].op, [arg for part in weights for arg in part.args], shape, tuple(blocks))


def _weight_order(graph: Graph) -> Callable[[Node], tuple[int, int]]:
    """Sorts products as their weights are declared. Then sums that share their terms join them in one order."""
    declared = {port: position for position, port in enumerate(graph.ports)}
    found = {node: position for position, node in enumerate(graph.nodes())}

    def key(product: Node) -> tuple[int, int]:
        weights = product.args[0].args[0]
        whole = weights.args[0] if weights.op == "window" else weights
        return declared.get(whole.attr, len(declared)), found[weights]

    return key


def _offset(node: Node, group: Sequence[Node]) -> int:
    return sum(other.shape[0] for other in group[: group.index(node)])


def _merge_shared_operands(graph: Graph) -> Graph:
    recurrence, forward = _recurrences(graph), set(graph.forward_nodes())
    products = sorted((node for node in graph.nodes() if node.op in ("product", "lookup")), key=_weight_order(graph))
    groups = _grouped(products, lambda node: (node.op, node.args[1], recurrence.get(node), node in forward))

    def change(node: Node, args: list[Node]) -> Node | None:
        if node not in groups:
            return None
        weights = _joined([member.args[0] for member in groups[node]], axis=1)
        merged = make(node.op, [weights, args[1]], weights.shape[1:])
        return window(merged, (_offset(node, groups[node]),), node.shape)

    return graph.rewrite(change)


def _users(graph: Graph) -> dict[Node, list[Node | None]]:
    """None stands for a line."""
    users: dict[Node, list[Node | None]] = {node: [] for node in graph.nodes()}
    for node in users:
        for arg in node.args:
            users[arg].append(node)
    for feed in graph.lines.values():
        for end in (feed.source, feed.boundary):
            users.setdefault(end, []).append(None)
    return users


def _merge_summed_products(graph: Graph) -> Graph:
    """`A @ a + B @ b` becomes `[A B] @ concat(a, b)`. The order of a sum is ours only in the backward pass."""
    recurrence, forward, users = _recurrences(graph), set(graph.forward_nodes()), _users(graph)
    weight_order = _weight_order(graph)
    new: dict[Node, Node] = {}

    def is_inner(node: Node) -> bool:
        return node.op == "add" and node not in forward and len(users[node]) == 1

    def change(node: Node, args: list[Node]) -> Node:
        new[node] = rebuilt(node, args)
        user = users[node][0] if users[node] else None
        if node.op != "add" or node in forward or (is_inner(node) and user and user.op == "add"):
            return new[node]
        terms: list[Node] = []
        stack = list(node.args)
        while stack:
            term = stack.pop()
            stack += term.args if is_inner(term) else ()
            terms += () if is_inner(term) else [term]
        products = [t for t in terms if t.op == "product" and t not in forward and len(users[t]) == 1]
        products.sort(key=weight_order)
        groups = _grouped(products, lambda term: (term.level, recurrence.get(term)))
        if groups:
            sums = [new[term] for term in reversed(terms) if term not in groups]
            for group in (group for term, group in groups.items() if term is group[0]):
                weights = _joined([new[term].args[0] for term in group], axis=0)
                operand = make("concat", [new[term].args[1] for term in group], weights.shape[:1])
                sums.append(make("product", [weights, operand], group[0].shape))
            new[node] = sums[0]
            for term in sums[1:]:
                new[node] = apply("add", new[node], term)
        return new[node]

    return graph.rewrite(change)


def _merge_gradient_sums(graph: Graph) -> Graph:
    """Outer sums that share their second factor are one, if their first factors are side by side anyway."""
    nodes = graph.nodes()
    sums = {n.args: n for n in nodes if n.op == "outer_sum" and n.attr == 0 and n.level == n.args[0].level}
    partners: dict[Node, list[Node]] = {}
    for first, second in sums:
        partners.setdefault(first, []).append(second)
    merged: dict[Node, tuple[Node, int]] = {}
    for joined in (node for node in nodes if node.op == "concat" and len(node.shape) == 1):
        for second in partners.get(joined.args[0], ()):
            group = [sums[part, second] for part in joined.args if (part, second) in sums]
            if len(set(group)) == len(joined.args) and all(m.level == joined.level and m not in merged for m in group):
                whole = make("outer_sum", [joined, second], joined.shape + second.shape, 0, group[0].level)
                graph.notes.names[whole] = together(group, graph.notes.names) or "outer_sum"
                total = make("summed", [whole], whole.shape, level=Level.CALL)
                merged |= {member: (total, _offset(member, group)) for member in group}

    def change(node: Node, args: list[Node]) -> Node | None:
        if node.op == "summed" and node.args[0] in merged:
            total, offset = merged[node.args[0]]
            return window(total, (offset, 0), node.shape)
        return None

    return graph.rewrite(change)


def narrow_slices(graph: Graph) -> Graph:
    """Where only parts of an elementwise result are read, compute each part in the loop that reads it."""
    users = _users(graph)
    only_parts: set[Node] = set()
    for node in reversed(graph.nodes()):
        read_in_parts = all(user and (user.op == "window" or user in only_parts) for user in users[node])
        if node.op in ELEMENTWISE and len(node.shape) == 1 and read_in_parts:
            only_parts.add(node)
    new: dict[Node, Node] = {}
    notes = graph.notes.copy()

    def change(node: Node, args: list[Node]) -> Node:
        new[node] = rebuilt(node, args)
        if node.op == "window" and node.args[0] in only_parts:
            parts: dict[Node, Node] = {}
            for whole in postorder(node.args, lambda n: n.args if n in only_parts else ()):
                if whole in only_parts:
                    parts[whole] = apply(whole.op, *(parts[arg] for arg in whole.args), attr=whole.attr)
                    notes.attribute(parts[whole], notes.origins.get(whole))
                else:
                    parts[whole] = window(new[whole], node.attr, node.shape) if whole.shape else new[whole]
            new[node] = parts[node.args[0]]
        return new[node]

    return replace(graph, notes=notes).rewrite(change)
