"""Names for values that the user left unnamed, so that generated code reads like the equations."""

from collections.abc import Mapping, Sequence

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ir.notes import Notes
from rnngen.compiler.ir.ops import views
from rnngen.compiler.schedule.lowering.arrange import is_part
from rnngen.compiler.schedule.lowering.operations import (
    FREE,
    Array,
    Call,
    Copy,
    Join,
    Load,
    Put,
    Regroup,
    behind_views,
    kind_of,
    located,
)
from rnngen.compiler.schedule.work import Kind

_OPERATORS = {ops.ADD: "plus", ops.SUB: "minus", ops.DIV: "over"}
_OPERATORS |= {function: "by" for function in ops.FUNCTIONS.values() if function.multiplies}
_LONGEST = 28  # characters of a name that is made of others


def name_activations(nodes: Sequence[Node], adjoints: Mapping[Node, Node], notes: Notes) -> None:
    """In `i = sigmoid(a + b)` the sum is i_pre, and its gradient di_pre. An unnamed `softmax(q)` is softmax_q."""
    defined = {node.args[0]: node for node in nodes if isinstance(node.op, ops.Define)}
    for node in (node for node in nodes if isinstance(node.op, ops.Normalising) and node not in defined):
        if node.args[0] in notes.names:
            notes.names.setdefault(node, f"{node.op.name}_{notes.names[node.args[0]]}")
    for function, node in defined.items():
        is_activation = isinstance(function.op, ops.Function) and len(function.args) == 1 and not function.op.symbol
        if is_activation and (inner := function.args[0]) not in notes.names:
            notes.names[inner] = f"{notes.names[node]}_pre"
            if inner in adjoints:
                notes.names.setdefault(adjoints[inner], f"d{notes.names[inner]}")


def name_gradients_by_products(adjoints: Mapping[Node, Node], notes: Notes) -> None:
    """The gradient by `V @ h` is d_V_h, unless it is also the gradient by something that has a name."""
    for value, gradient in adjoints.items():
        is_product = isinstance(value.op, ops.MatMul | ops.Contract | ops.Convolution)
        if is_product and gradient.args and all(arg in notes.names for arg in value.args):
            notes.names.setdefault(gradient, "_".join(["d", *(notes.names[arg] for arg in value.args)]))


def names_of_parts(nodes: Sequence[Node], names: Mapping[Node, str]) -> dict[tuple[Node, views.Move], str]:
    """By the value that each is part of and its start there, which stay the same however else it is viewed."""
    found: dict[tuple[Node, views.Move], str] = {}
    for node in nodes:
        if node in names and is_part(node):
            base, seen = located(node)
            found[base, seen.start] = names[node]
        elif kind_of(node) is Kind.PRODUCT and isinstance(packed := node.args[0].op, Call) and packed.corners[-1][1]:
            for weights, (_, start) in zip(node.args[0].args, packed.corners, strict=True):  # the merged products
                name = f"{name_of(weights, names)}_{name_of(node.args[1], names)}".strip("_")
                found[node, views.along(node.rank, node.rank - 1, start)] = name
    return found


def name_of(node: Node, names: Mapping[Node, str]) -> str:
    """The name of a lowered value or of what it is a copy of, or "" if it has none."""
    while isinstance(node.op, (*FREE, Put, Copy, Regroup)) and node.args and node not in names:
        node = node.args[0]
    return names.get(node) or (node.op.port.name if isinstance(node.op, Load | Array) else "")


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


def is_transposed(packed: Node) -> bool:
    """Whether the product with these weights is `W.T @ v`, as the file holds W."""
    base, seen = located(packed.args[0])
    return seen.steps[-1] == views.along(base.rank, base.rank - 1)


def made_up_names(nodes: Sequence[Node], given: Mapping[Node, str]) -> dict[Node, str]:
    """A name for each lowered value, such as exp_o, sum_exp_o or W_h_prev. Each node comes after its arguments."""
    names = dict(given)
    stems: dict[Node, str] = {}  # what stands for a value in the names of others
    for node in nodes:
        parts = [stems[arg] for arg in node.args]
        first = next(filter(None, parts), "")
        name = given.get(node, "") if isinstance(node.op, Regroup) else name_of(node, given)
        name = name or _made_up(node, parts, first, given)
        stems[node] = name if name and len(name) <= _LONGEST else first
        if isinstance(node.op, FREE):
            continue
        if not name and isinstance(node.op, ops.Function) and node.op in _OPERATORS and all(parts):
            name = f"_{_OPERATORS[node.op]}_".join(parts)
        fits = node in given or (name and len(name) <= _LONGEST)
        names[node] = name if fits else f"{first}_{'part' if first else node.op.name}".lstrip("_")
    return names


def _made_up(node: Node, parts: Sequence[str], first: str, given: Mapping[Node, str]) -> str:
    match kind_of(node) or node.op:
        case Kind.PACK | Kind.TABLE:
            return (together(node.args, given) or "weights") + "_T" * is_transposed(node)
        case Kind.PRODUCT | Kind.LOOKUP | Kind.MATMUL:
            return "_".join(filter(None, parts))
        case Kind.GATHER:
            return f"{parts[0]}_at_{parts[1].removesuffix('_label')}"
        case Kind.LENGTH | Kind.STATE_PASSED:
            return node.op.name
        case Join():
            filled = [put for put in node.args if ops.constant(put.args[0]) != 0]
            are_named = all(name_of(put, given) for put in filled)
            stem = together(filled, given) if are_named else f"{first}_joined".lstrip("_") if len(filled) > 1 else first
            return stem + "_padded" * (len(filled) < len(node.args) and bool(stem))
        case _ if not first:
            return ""
        case Regroup():
            return f"{first}_{'windows' if node.size > behind_views(node.args[0]).size else 'flat'}"
        case Kind.SOLVE:
            return "_".join(filter(None, ("solve", parts[0].removeprefix("lu_"), parts[1])))
        case Kind.ACCUMULATE:
            return f"{first}_so_far"
        case Kind.TOTAL:
            return f"total_{first.removesuffix('_so_far')}"
        case Kind.TRANSPOSE:
            return f"{first}_T"
        case ops.Largest():
            return f"max_{first}"
        case ops.DIV if ops.constant(node.args[0]) == 1:
            return f"inv_{first}"
        case ops.Sum() | Kind.CUMSUM | Kind.LU | Kind.CHOLESKY:
            return f"{node.op.name}_{first}"
        case ops.Function() if len(node.args) == 1:
            return f"{node.op.name}_{first}"
    return ""
