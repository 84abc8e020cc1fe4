"""Finds the values whose sign is plain from how they are written. Only the choice of forms depends on it."""

from collections.abc import Sequence
from math import prod

from rnngen.model.graph import Node, bare
from rnngen.stabilise.scaled import constant

_OF_RESULT = dict.fromkeys(("exp", "sigmoid", "softplus", "softmax", "relu", "abs", "sqrt", "pi", "length"), 1)
_OF_RESULT |= {"logsigmoid": -1, "log_softmax": -1}
_KEEPING = ("define", "slice", "reshape", "transpose", "broadcast", "repeat", "concat", "sum", "total", "add", "tanh")


def signs(nodes: Sequence[Node]) -> dict[Node, int]:
    """1 if a node is never negative, -1 if it is never positive, and else 0. Each comes after its arguments."""
    found: dict[Node, int] = {}
    for node in nodes:
        own = [found[arg] for arg in node.args]
        if node.op == "number":
            found[node] = -1 if node.attr < 0 else 1
        elif is_square(node) or (node.op == "pow" and own[0] == 1):
            found[node] = 1
        elif node.op in ("mul", "div", "outer", "matmul", "neg"):
            found[node] = -own[0] if node.op == "neg" else prod(own)
        elif node.op in (*_KEEPING, "sub"):
            alike = {own[0], -own[1]} if node.op == "sub" else set(own)
            found[node] = alike.pop() if len(alike) == 1 else 0
        else:
            found[node] = _OF_RESULT.get(node.op, 0)
    return found


def is_square(node: Node) -> bool:
    if node.op == "pow":
        return constant(node.args[1]) == 2
    return node.op == "mul" and bare(node.args[0]) is bare(node.args[1])
