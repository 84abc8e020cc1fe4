"""Replaces each operation by its expansion until only primitives are left, and folds constants on the way.

The primitives are the elementwise operations, `Sum` and `Largest`, `Contract`, `View`, a `Reshape` that is no view,
`Concat`, `Cumsum`, `OneHot`, `Solve`, `LogDet`, `Cholesky`, and the sums over steps and sequences.
"""

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import reachable
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ir.ops import views
from rnngen.compiler.ordering import postorder
from rnngen.compiler.schedule.lowering import constants
from rnngen.compiler.schedule.lowering.graph import Graph, rebuilt
from rnngen.compiler.schedule.target import Target
from rnngen.errors import Span


def expand(graph: Graph, target: Target) -> Graph:
    finished: dict[Node, Node] = {}

    def primitive(node: Node, span: Span | None) -> Node:
        """For a node whose arguments are primitives already."""
        if node not in finished:
            simpler = _folded(node, target, span) or node.op.expand(node) or node
            for part in postorder([simpler], lambda n: () if n in finished else n.args) if simpler is not node else ():
                if part not in finished:
                    finished[part] = primitive(rebuilt(part, [finished[arg] for arg in part.args]), span)
            finished[node] = finished.get(simpler, node)
        return finished[node]

    graph = graph.rewrite(lambda node, args: primitive(rebuilt(node, args), graph.notes.span(node)))
    _check_constants(graph, target.dtype)
    return graph


def _folded(node: Node, target: Target, span: Span | None) -> Node | None:
    match node.op:
        case ops.Pi():
            return ops.number(constants.PI)
        case ops.SafeExponent():
            return ops.number(target.safe_exponent)
        case ops.Reshape(shape):
            return views.regrouped(node.args[0], shape)
        case ops.Where() if isinstance(test := node.args[0].op, ops.Compare):
            a, b = map(ops.constant, node.args[0].args)
            if a is not None and b is not None:
                return ops.broadcast(node.args[1 if test.holds(a, b) else 2], node.shape)
            if ops.constant(node.args[1]) == ops.constant(node.args[2]) == 0:  # as for the boundary value zeros(n)
                return ops.broadcast(node.args[1], node.shape)
        case ops.Function() if not isinstance(node.op, ops.GradientOverride):
            known = [value for value in map(ops.constant, node.args) if value is not None]
            if len(known) == len(node.args):
                return ops.broadcast(ops.number(constants.evaluate(node.op, known, span)), node.shape)
    return None


def _check_constants(graph: Graph, dtype: str) -> None:
    written = set(reachable(graph.roots(backward=False), graph.delays))
    for node in graph.nodes:
        for arg in node.args:
            # The backward pass multiplies constants together. A tiny product flushes to zero, as its factors would.
            if isinstance(arg.op, ops.Number) and (node in written or abs(arg.op.value) >= 1):
                constants.check_range(arg.op.value, dtype, graph.notes.span(node) or graph.notes.span(arg))
