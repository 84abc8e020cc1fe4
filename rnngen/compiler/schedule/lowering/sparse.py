"""The gradient by a large table is a few rows. Only those are summed, and then added to the caller's array."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ir.ops import views
from rnngen.compiler.ordering import postorder
from rnngen.compiler.schedule.lowering.graph import Graph
from rnngen.compiler.schedule.lowering.labels import reads_any_label
from rnngen.compiler.schedule.lowering.operations import AddRows, Summed, kind_of
from rnngen.compiler.schedule.memory import Role
from rnngen.compiler.schedule.work import Kind

_LEAST_TABLE = 2**15  # elements; a smaller one is cleared and copied in a few microseconds
_TURNED = ((0, 1), (1, 0))  # the steps of a transposed matrix


class _Term(NamedTuple):
    value: Node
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
        (gradient,) = put.args
        if port.role is Role.PARAM_GRADIENT and (rests := _without(gradient, tables)):
            written = [put.op(rest)] if (rest := rests[gradient]) else []
            for table, place in _tables_in(gradient, rests):
                written = [AddRows(port, put.shape, place)(table, *written)]
            (puts[port],) = written
            notes.inherit(puts[port], put)
    return replace(graph, puts=puts, notes=notes)


def _parts(node: Node) -> Sequence[Node]:
    """Its arguments, if it only adds them up, joins them or transposes one."""
    is_sum = node.op is ops.ADD and all(arg.shape for arg in node.args)
    is_turned = isinstance(node.op, ops.View) and node.op.steps == _TURNED and node.size == node.args[0].size
    return node.args if is_sum or is_turned or isinstance(node.op, ops.Concat) else ()


def _without(gradient: Node, tables: Collection[Node]) -> dict[Node, Node | None]:
    """Each part that has tables among its terms, less those. None if that leaves zeros."""
    rests: dict[Node, Node | None] = {}
    for node in postorder([gradient], _parts):
        if node in tables:
            rests[node] = None
        elif any(part in rests for part in _parts(node)):
            first, last = (rests.get(arg, arg) for arg in (node.args[0], node.args[-1]))
            if isinstance(node.op, ops.Concat):
                rests[node] = node.op(*(rests.get(arg, arg) or views.spread(ops.ZERO, arg.shape) for arg in node.args))
            elif isinstance(node.op, ops.View):
                rests[node] = first and views.permuted(first, (1, 0))
            else:
                rests[node] = ops.ADD(first, last) if first and last else first or last
    return rests


def _tables_in(gradient: Node, holders: Collection[Node]) -> Iterator[_Term]:
    """From left to right, and as often as each is added. `holders` are the parts that have any."""
    waiting = [_Term(gradient, views.whole(gradient.shape))]
    while waiting:
        term = waiting.pop()
        if _parts(term.value):
            waiting += reversed([part for part in _placed_parts(*term) if part.value in holders])
        else:
            yield term


def _placed_parts(node: Node, place: views.View) -> Iterator[_Term]:
    start = 0
    for part in node.args:
        if isinstance(node.op, ops.Concat):
            window = replace(views.whole(part.shape), start=views.along(node.rank, node.op.axis, start))
            yield _Term(part, window.after(place))
            start += part.shape[node.op.axis]
        elif isinstance(node.op, ops.View):
            yield _Term(part, views.View(part.shape, (0, 0), _TURNED).after(place))
        else:
            yield _Term(part, place)
