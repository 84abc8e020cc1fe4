"""The graph that is scheduled: forward and backward together, in a few operations that map onto loops.

Shapes have no axes of length 1. An elementwise operand has the result's shape or is a scalar.

*Views* cost nothing and are evaluated wherever they are read: `number`, `fill` (a scalar everywhere),
`rows` and `columns` (a vector as every row or column), `onehot`, `eye`, `window` (a part, from the
position in attr), `saved` (a forward value, as the backward pass sees it), `summed` (the finished sum
over the batch) and `array` (the caller's own memory).

*Loop operations* fuse with others over the same shape: the elementwise ones, `copy`, `load` (from a
`Port`), `put` (to a `Port`, a `Line` or a `Slot`), and the reductions `sum` and `largest`.

*Routines* are calls of their own:

=========================  ====================================================================================
packed, table              weights laid out for `product` or `lookup`; attr has a `Block` for each argument
product, lookup            (weights, vector) and (table, label)
outer_sum, scatter_sum     add outer(a, b), or b to row `label`, into a gradient, for each row at their level;
                           the attr of outer_sum says which factor is the adjoint
row_sum                    adds its argument into a gradient
accumulate, total          a running sum over a sequence's steps, and its result
label, length, given       read from the call
leftover                   the sum of what a line holds at the end
matmul, transpose, cumsum, repeat, pool
=========================  ====================================================================================

`concat` only marks where its parts are complete, and `delayed` where its line is read.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

from rnngen.model.graph import ELEMENTWISE, Feed, Level, Line, Node, Notes, Shape, make, reachable
from rnngen.model.operations import number
from rnngen.schedule.plan import Port

VIEWS = frozenset(("number", "fill", "rows", "columns", "onehot", "eye", "window", "saved", "summed", "array"))
REDUCTIONS = frozenset(("sum", "largest"))
LOOP_OPERATIONS = ELEMENTWISE | REDUCTIONS | {"copy", "load", "put"}
GRADIENT_SUMS = frozenset(("outer_sum", "scatter_sum", "row_sum"))
_OVER_ALL_ROWS = GRADIENT_SUMS | {"product", "accumulate"}
_WITHOUT_ADDRESS = frozenset(("number", "fill", "rows", "columns", "onehot", "eye"))


class Block(NamedTuple):
    """Where a matrix goes in packed weights, which have a row for each input and a column for each output."""

    transposed: bool
    row: int
    column: int


@dataclass(frozen=True)
class Graph:
    ports: tuple[Port, ...]
    puts: tuple[Node, ...]  # everything that is written to a port
    lines: Mapping[Line, Feed]
    flows: Mapping[Line, tuple[Port | None, Port | None]]  # the state that enters and leaves each line
    notes: Notes

    def line_ends(self, lines: Iterable[Line]) -> list[Node]:
        return [make("delayed", (), self.lines[line].source.shape, line, Level.STEP) for line in lines]

    def roots(self, backward: bool) -> list[Node]:
        leaving = (line for line, (_, port) in self.flows.items() if port and line.adjoint == backward)
        return [*(put for put in self.puts if put.attr.backward == backward), *self.line_ends(leaving)]

    def nodes(self) -> list[Node]:
        return reachable([*self.roots(False), *self.roots(True)], self.lines)

    def forward_nodes(self) -> list[Node]:
        """What the results need, and what only the backward pass needs but cannot get by itself."""
        early = (
            node
            for node in self.nodes()
            if (node.op in ("load", "label") and not node.attr.backward)
            or (node.op in ("delayed", "leftover") and not node.attr.adjoint)
        )
        return reachable([*self.roots(False), *early], self.lines)

    def rewrite(self, change: Callable[[Node, list[Node]], Node | None]) -> "Graph":
        """`change` gets each node with its rewritten arguments, and gives its replacement if it has one."""
        new: dict[Node, Node] = {}
        notes = self.notes.copy()
        for node in self.nodes():
            args = [new[arg] for arg in node.args]
            new[node] = change(node, args) or rebuilt(node, args)
            notes.inherit(new[node], node)
        lines = {
            line: Feed(new[feed.source], new[feed.boundary])
            for (line, feed), end in zip(self.lines.items(), self.line_ends(self.lines), strict=True)
            if end in new or make("leftover", (), end.shape, line, Level.SEQUENCE) in new
        }
        flows = {line: flow for line, flow in self.flows.items() if line in lines}
        return replace(self, puts=tuple(new[put] for put in self.puts), lines=lines, flows=flows, notes=notes)


def rebuilt(node: Node, args: Sequence[Node]) -> Node:
    return make(node.op, args, node.shape, node.attr, node.level)


def behind_views(node: Node) -> Node:
    while node.op in VIEWS and node.args:
        node = node.args[0]
    return node


def squeeze(shape: Shape) -> Shape:
    return tuple(length for length in shape if length > 1)


def fill(value: Node, shape: Shape) -> Node:
    return value if value.shape == shape else make("fill", [value], shape)


def is_zero(node: Node) -> bool:
    return (node.args[0] if node.op == "fill" else node) is number(0)


def apply(op: str, *args: Node, attr: Any = None) -> Node:
    """An elementwise operation, done once for a value that is only repeated."""
    shape = max((arg.shape for arg in args), key=len)
    args = tuple(arg.args[0] if arg.op == "fill" else arg for arg in args)
    spreads = {arg.op for arg in args if arg.shape}
    if shape and not spreads:
        return fill(apply(op, *args, attr=attr), shape)
    if spreads in ({"rows"}, {"columns"}):
        inner = apply(op, *(arg.args[0] if arg.shape else arg for arg in args), attr=attr)
        return spread(spreads.pop(), inner, shape)
    return make(op, args, shape, attr)


def spread(op: str, vector: Node, shape: Shape) -> Node:
    return fill(vector.args[0], shape) if vector.op == "fill" else make(op, [vector], shape)


def select(test: Node, value: Node) -> Node:
    """`value` where `test` is positive, and zero elsewhere."""
    return apply("where", test, number(0), value, number(Fraction(0)), attr="gt")


def stored(node: Node, level: Level = Level.CONSTANT) -> Node:
    """The value in memory, with a row for each step or sequence of `level`."""
    if node.op in _WITHOUT_ADDRESS or node.level < level:
        return make("copy", [node], node.shape, level=max(level, node.level))
    return node


def window(node: Node, start: tuple[int, ...], shape: Shape) -> Node:
    """A part of a vector, or of a matrix if it is not a single column."""
    if shape == node.shape:
        return node
    if node.op == "fill":
        return fill(node.args[0], shape)
    if node.op == "window":
        inner = (0,) * (len(node.attr) - len(start)) + start
        return make("window", node.args, shape, tuple(a + b for a, b in zip(node.attr, inner, strict=True)))
    if node.op == "concat" and len(node.shape) == 1:
        offset = start[0]
        for part in node.args:
            if offset >= 0 and offset + (shape[0] if shape else 1) <= part.size:
                return window(part, (offset,), shape)
            offset -= part.size
    return make("window", [node], shape, start)


def transposed(node: Node) -> Node:
    if len(node.shape) < 2 or node.op == "eye":
        return node
    shape = node.shape[::-1]
    if node.op == "transpose":
        return node.args[0]
    if node.op in ("fill", "rows", "columns"):
        return make({"rows": "columns", "columns": "rows"}.get(node.op, "fill"), node.args, shape)
    if node.op in ELEMENTWISE and all(arg.op in _WITHOUT_ADDRESS or not arg.shape for arg in node.args):
        return make(node.op, [transposed(arg) for arg in node.args], shape, node.attr)
    return make("transpose", [node], shape)


def reduce(node: Node, axis: int | None = None, op: str = "sum") -> Node:
    if not node.shape:
        return node
    if node.op == "transpose":
        return reduce(node.args[0], None if axis is None else 1 - axis, op)
    return make(op, [node], () if axis is None else (node.shape[1 - axis],), axis)


def with_stored_operands(graph: Graph) -> Graph:
    """Routines, windows and boundaries read memory, so a view that has none is copied for them."""

    def change(node: Node, args: list[Node]) -> Node | None:
        if node.op in (*LOOP_OPERATIONS, *_WITHOUT_ADDRESS, "concat"):
            return None
        rows = node.level if node.op in _OVER_ALL_ROWS else Level.CONSTANT
        return rebuilt(node, [arg if arg.op == "packed" else stored(arg, rows) for arg in args])

    lines = {
        line: feed if is_zero(feed.boundary) else replace(feed, boundary=stored(feed.boundary))
        for line, feed in graph.lines.items()
    }
    return replace(graph, lines=lines).rewrite(change)
