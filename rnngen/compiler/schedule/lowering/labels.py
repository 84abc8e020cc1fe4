"""Whether tables are read only at labels that the caller passed. A call then copies and sums only those rows."""

from collections.abc import Sequence

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ordering import postorder
from rnngen.compiler.schedule.lowering.graph import Graph
from rnngen.compiler.schedule.lowering.operations import Call, Copy, Saved, Select, kind_of
from rnngen.compiler.schedule.work import Kind


def reads_any_label(graph: Graph) -> bool:
    """As it may with an `argmax`, or in a table that has more rows than its labels have classes."""
    lookups = [(node.args[1], node.args[0].shape[0]) for node in graph.nodes if kind_of(node) is Kind.LOOKUP]
    lookups += [(node.args[0], node.shape[0]) for node in graph.nodes if kind_of(node) is Kind.SCATTER_SUM]

    def origins(node: Node) -> Sequence[Node]:
        if isinstance(node.op, ops.DelayRead):
            feed = graph.delays[node.op.delay]
            return feed.source, feed.boundary
        if isinstance(node.op, Select) and kind_of(node.args[0]) is Kind.STATE_PASSED:
            return node.args[3:]  # or else the state, whose labels the caller passes too
        return node.args if isinstance(node.op, Copy | Saved | ops.View) else ()

    def is_passed(node: Node, rows: int) -> bool:
        if isinstance(node.op, Call) and node.op.kind is Kind.LABEL and node.op.port:
            return node.op.port.classes == rows
        return bool(origins(node)) or ops.constant(node) == -1

    return not all(is_passed(node, rows) for label, rows in lookups for node in postorder([label], origins))
