"""Where only parts of an elementwise result are read, computes each part in the loop that reads it."""

from rnngen.ir import ops
from rnngen.ir.graph import Node
from rnngen.ir.ops import views
from rnngen.ordering import postorder
from rnngen.schedule.lowering.arrange import apply, is_part
from rnngen.schedule.lowering.graph import Graph, rebuilt


def narrow_slices(graph: Graph) -> Graph:
    only_parts: set[Node] = set()
    for node in reversed(graph.nodes):
        read_in_parts = all(user and (is_part(user) or user in only_parts) for user in graph.users[node])
        if isinstance(node.op, ops.Elementwise) and node.shape and read_in_parts:
            only_parts.add(node)
    new: dict[Node, Node] = {}
    wholes: dict[Node, Node] = {}

    def change(node: Node, args: list[Node]) -> Node:
        new[node] = rebuilt(node, args)
        if isinstance(seen := node.op, ops.View) and node.args[0] in only_parts:
            parts: dict[Node, Node] = {}
            for whole in postorder(node.args, lambda n: n.args if n in only_parts else ()):
                if isinstance(whole.op, ops.Elementwise) and whole in only_parts:
                    parts[whole] = apply(whole.op, *(parts[arg] for arg in whole.args))
                    wholes.setdefault(views.unviewed(parts[whole])[0], whole)
                else:
                    parts[whole] = (
                        views.view(new[whole], seen.shape, seen.start, seen.steps) if whole.shape else new[whole]
                    )
            new[node] = views.spread(parts[node.args[0]], node.shape)
        return new[node]

    narrowed = graph.rewrite(change)
    origins = graph.notes.origins
    narrowed.notes.origins |= {part: origins[whole] for part, whole in wholes.items() if whole in origins}
    return narrowed
