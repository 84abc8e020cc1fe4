"""Finds the values whose sign is plain from how they are written. Only the choice of forms depends on it."""

from collections.abc import Sequence
from math import prod

from rnngen.ir import ops
from rnngen.ir.graph import Node
from rnngen.ir.ops import bare, constant


def signs(nodes: Sequence[Node]) -> dict[Node, int]:
    """1 if a node is never negative, -1 if it is never positive, and else 0. Each comes after its arguments."""
    found: dict[Node, int] = {}
    for node in nodes:
        own = [found[arg] for arg in node.args]
        if isinstance(node.op, ops.Number):
            found[node] = -1 if node.op.value < 0 else 1
        elif is_square(node) or (node.op is ops.POW and own[0] == 1):
            found[node] = 1
        elif node.op in (ops.MUL, ops.DIV, ops.NEG) or isinstance(node.op, ops.MatrixProduct):
            found[node] = -own[0] if node.op is ops.NEG else prod(own)
        elif (
            node.op.moves_elements
            or node.op in (ops.ADD, ops.SUB, ops.TANH)
            or isinstance(node.op, ops.Sum | ops.Total)
        ):
            alike = {own[0], -own[1]} if node.op is ops.SUB else set(own)
            found[node] = alike.pop() if len(alike) == 1 else 0
        elif isinstance(node.op, ops.Softmax | ops.Pi | ops.SequenceLength | ops.Count):
            found[node] = 1
        else:
            found[node] = node.op.sign if isinstance(node.op, ops.Function) else -isinstance(node.op, ops.LogSoftmax)
    return found


def is_square(node: Node) -> bool:
    if node.op is ops.POW:
        return constant(node.args[1]) == 2
    return node.op is ops.MUL and bare(node.args[0]) is bare(node.args[1])
