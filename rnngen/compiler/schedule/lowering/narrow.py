"""Where only parts of an elementwise result or of a parameter are read, does no work for the rest."""

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.ops import views
from rnngen.compiler.ordering import postorder
from rnngen.compiler.schedule.lowering.arrange import apply, distinct_size, is_part, moving_axes, rearranged
from rnngen.compiler.schedule.lowering.graph import Graph, rebuilt
from rnngen.compiler.schedule.lowering.operations import Array, Copy, Load

_MUCH_SMALLER = 4  # parts are loaded one by one if together they are this many times smaller than the parameter


def narrow_slices(graph: Graph) -> Graph:
    return _load_parts(_compute_parts(graph))


def _load_parts(graph: Graph) -> Graph:
    """As for the one column of a large table that is not looked up."""

    def is_mostly_unread(load: Node) -> bool:
        read = (distinct_size(user) if user and is_part(user) else load.size for user in graph.users[load])
        return load.level == Level.CALL and sum(read) * _MUCH_SMALLER <= load.size

    narrowed = {node for node in graph.nodes if isinstance(node.op, Load) and is_mostly_unread(node)}

    def change(node: Node, args: list[Node]) -> Node | None:
        if not (args and args[0] in narrowed and isinstance(load := args[0].op, Load)):
            return None
        axes = moving_axes(node)
        part = Copy()(views.permuted(rebuilt(node, [Array(load.port, load.shape)()]), axes))
        return rearranged(part, axes, node.shape)

    return graph.rewrite(change)


def _compute_parts(graph: Graph) -> Graph:
    """Each in the loop that reads it."""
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
