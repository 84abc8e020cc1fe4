"""The validators of the expanded graph and of the lowered one."""

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.check import InvalidStage, check_graph
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.schedule.lowering.graph import Graph
from rnngen.compiler.schedule.lowering.operations import FREE, IN_LOOPS, AddRows, Call, Put, has_address

_PRIMITIVES = (
    *(ops.Number, ops.Arange, ops.Parameter, ops.Input, ops.Cotangent, ops.StatePassed, ops.SequenceLength),
    *(ops.Step, ops.Training, ops.Uniform),
    *(ops.Function, ops.Compare, ops.Where, ops.Convert, ops.OneHot, ops.Sum, ops.Largest, ops.Contract, ops.Cumsum),
    *(ops.View, ops.Reshape, ops.Concat, ops.MatrixFunction, ops.SumOverRows, ops.DelayRead, Put),
)
_LOWERED = (*FREE, *IN_LOOPS, AddRows, Call, ops.Concat, ops.DelayRead)


def check_expanded(graph: Graph) -> None:
    for node in check_graph(graph.nodes, graph.delays, lambda op: isinstance(op, _PRIMITIVES)):
        if node.op.expand(node):
            raise InvalidStage(f"{node} is not expanded")


def check_lowered(graph: Graph) -> None:
    for node in check_graph(graph.nodes, graph.delays, lambda op: isinstance(op, _LOWERED)):
        if fault := _fault(node):
            raise InvalidStage(f"{node} {fault}")


def _fault(node: Node) -> str | None:
    if 1 in node.shape and not isinstance(node.op, FREE):
        return "has an axis of length 1"
    if isinstance(node.op, ops.View) and isinstance(node.args[0].op, ops.View):
        return "is a view of a view"
    if isinstance(node.op, ops.Elementwise) and any(arg.shape not in ((), node.shape) for arg in node.args):
        return "has an operand of another shape"
    if isinstance(node.op, Call) and not all(map(has_address, node.args)):
        return "has an operand that is not in memory"
    return None
