"""The gradient by a large table is a few rows. Only those are summed, and then added to the caller's array."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ir.ops import views
from rnngen.compiler.schedule.lowering.graph import Graph
from rnngen.compiler.schedule.lowering.labels import reads_any_label
from rnngen.compiler.schedule.lowering.operations import AddRows, Summed, kind_of
from rnngen.compiler.schedule.memory import Role
from rnngen.compiler.schedule.work import Kind

_LEAST_TABLE = 2**15  # elements; a smaller one is cleared and copied in a few microseconds


class _Term(NamedTuple):
    table: Node
    place: views.View  # of its elements within the gradient


def sum_only_rows_in_use(graph: Graph) -> Graph:
    sums = (node for node in graph.nodes if isinstance(node.op, Summed) and kind_of(node.args[0]) is Kind.SCATTER_SUM)
    tables = {node for node in sums if node.size >= _LEAST_TABLE}
    while tables and not reads_any_label(graph):
        changed = _with_rows_added(graph, tables)
        read_whole = {arg for node in changed.nodes if not isinstance(node.op, AddRows) for arg in node.args}
        if read_whole.isdisjoint(tables):
            return changed
        tables -= read_whole
    return graph


def _with_rows_added(graph: Graph, tables: Collection[Node]) -> Graph:
    puts, notes = dict(graph.puts), graph.notes.copy()
    for port, put in graph.puts.items():
        terms: list[_Term] = []
        if port.role is Role.PARAM_GRADIENT:
            rest = _without(put.args[0], views.whole(put.shape), tables, terms)
            written = [put.op(rest)] if rest else []
            for table, place in terms:
                written = [AddRows(port, put.shape, place)(table, *written)]
            (puts[port],) = written
            notes.inherit(puts[port], put)
    return replace(graph, puts=puts, notes=notes)


def _without(node: Node, place: views.View, tables: Collection[Node], terms: list[_Term]) -> Node | None:
    """The value less the tables that are terms of it, which go into `terms`. None if that leaves zeros."""
    known = len(terms)
    rest: Node | None = node
    match node.op:
        case Summed() if node in tables:
            terms.append(_Term(node, place))
            rest = None
        case ops.ADD if all(arg.shape for arg in node.args):
            a, b = (_without(arg, place, tables, terms) for arg in node.args)
            rest = ops.ADD(a, b) if a and b else a or b
        case ops.View(steps=((0, 1), (1, 0))) if node.size == node.args[0].size:
            turned = views.View(node.args[0].shape, (0, 0), ((0, 1), (1, 0))).after(place)
            inner = _without(node.args[0], turned, tables, terms)
            rest = inner and views.permuted(inner, (1, 0))
        case ops.Concat(axis):
            parts, start = [], 0
            for part in node.args:
                window = replace(views.whole(part.shape), start=views.along(node.rank, axis, start))
                parts.append(_without(part, window.after(place), tables, terms) or views.spread(ops.ZERO, part.shape))
                start += part.shape[axis]
            rest = node.op(*parts)
    return rest if len(terms) > known else node
