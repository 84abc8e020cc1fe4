"""Names for values that the user left unnamed, so that generated code reads like the equations."""

from collections.abc import Mapping, Sequence

from rnngen.derivation import Adjoint
from rnngen.model.graph import Node
from rnngen.schedule.plan import Port
from rnngen.syntax.tree import UNARY


def with_made_up_names(adjoint: Adjoint, nodes: Sequence[Node]) -> dict[Node, str]:
    """The user's names, and more: in `i = sigmoid(a + b)` the sum is i_pre, and `tanh(c)` is tanh_c."""
    names = dict(adjoint.notes.names)
    named = {node.args[0]: node.attr for node in nodes if node.op == "define"}
    for node in (node for node in nodes if node.op in UNARY):
        (arg,) = node.args
        if node in named and arg not in names:
            names[arg] = f"{named[node]}_pre"
            if arg in adjoint.adjoints:
                names.setdefault(adjoint.adjoints[arg], f"d{names[arg]}")
        elif node not in named and arg in names:
            names.setdefault(node, f"{node.op}_{names[arg]}")
    return names


def name_of(node: Node, names: Mapping[Node, str]) -> str:
    """The name of a lowered value, or "" if it has none."""
    while node.op in ("put", "window", "saved", "summed") and node not in names:
        node = node.args[0]
    return names.get(node) or (node.attr.name if isinstance(node.attr, Port) else "")


def together(nodes: Sequence[Node], names: Mapping[Node, str]) -> str:
    """One name for values side by side: W_i and W_f are W_if, and a and b are a_b."""
    known = list(dict.fromkeys(filter(None, (name_of(node, names) for node in nodes))))
    words = [name.split("_") for name in known]
    if len(known) < 2 or len({len(parts) for parts in words}) > 1 or len(words[0]) == 1:
        return "_".join(known[:4])
    columns = (list(dict.fromkeys(column)) for column in zip(*words, strict=True))
    return "_".join(
        column[0][0] + "".join(w[1:] for w in column) if _share_d(column) else "".join(column) for column in columns
    )


def _share_d(words: Sequence[str]) -> bool:
    return all(word.startswith("d") for word in words)


def buffer_name(node: Node, names: Mapping[Node, str]) -> str:
    match node.op:
        case _ if node in names:
            return names[node]
        case "packed" | "table":
            return f"{together(node.args, names) or 'weights'}{'' if node.attr[0].transposed else '_T'}"
        case "product" | "lookup":
            return f"{buffer_name(node.args[0], names)}_{name_of(node.args[1], names) or node.op}"
        case "concat":
            return together(node.args, names) or "joined"
    return node.op
