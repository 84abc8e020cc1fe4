"""Finds the values whose sign is plain from how they are written. Only the choice of forms depends on it."""

from collections.abc import Sequence
from math import prod

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ir.ops import bare, constant
from rnngen.compiler.ir.ops.elementwise import ASINH, ATAN, FLOOR, GELU, SIGN, SILU, SINH
from rnngen.compiler.ir.types import keeping
from rnngen.compiler.stabilise.functions import argument, unshaped
from rnngen.compiler.stabilise.paths import is_product, is_sum

_KEEP_THE_SIGN = (ops.TANH, ATAN, SINH, ASINH, SILU, GELU, SIGN, FLOOR)


def signs(nodes: Sequence[Node]) -> dict[Node, int]:
    """1 if a node is never negative, -1 if it is never positive, and else 0. Each comes after its arguments."""
    found: dict[Node, int] = {}
    for node in nodes:
        found[node] = _sign(node, [found[arg] for arg in node.args])
    return found


def is_square(node: Node) -> bool:
    """Or a sum of squares that is spelled as an einsum."""
    if node.op is ops.POW:
        return constant(node.args[1]) == 2
    is_aligned = node.op is ops.MUL or (isinstance(node.op, ops.Contract) and node.op.left == node.op.right)
    return is_aligned and bare(node.args[0]) is bare(node.args[1])


def _sign(node: Node, own: Sequence[int]) -> int:
    op = node.op
    if isinstance(op, ops.Number):
        return -1 if op.value < 0 else 1
    if is_square(node) or (op is ops.POW and own[0] == 1):
        return 1
    if is_product(node) or op is ops.DIV:
        return prod(own)
    if op is ops.NEG:
        return -own[0]
    if isinstance(op, ops.LogSoftmax) or (op is ops.SUB and _is_a_ceiling_of(*node.args)):
        return -1
    if op.moves_elements or op.pads_with_zeros or is_sum(node) or op in _KEEP_THE_SIGN or isinstance(op, ops.Extreme):
        alike = {own[0], -own[1]} if op is ops.SUB else set(own)
        return alike.pop() if len(alike) == 1 else 0
    if isinstance(op, ops.Function):
        return op.sign
    return int(isinstance(op, ops.Softmax | ops.Pi | ops.SequenceLength | ops.Count))


def _is_a_ceiling_of(scores: Node, ceiling: Node) -> bool:
    """Whether it is their `max` or `logsumexp` along axes, as in a softmax that is written with care."""
    reduced = unshaped(argument(unshaped(ceiling), ops.STOP_GRAD) or ceiling)
    if not isinstance(reduced.op, ops.Max | ops.LogSumExp) or bare(reduced.args[0]) is not bare(scores):
        return False
    return ceiling.shape in ((), keeping(scores.shape, reduced.op.axes))
