"""Arithmetic on adjoints that drops ones and zeros and moves signs outward. All of it is exact."""

from collections.abc import Sequence
from fractions import Fraction

from rnngen.model import operations as ops
from rnngen.model.graph import Node, Shape, bare, make


def constant(node: Node) -> Fraction | None:
    """The number in every element, if there is one."""
    node = bare(node.args[0] if node.op == "broadcast" else node)
    if node.op == "neg" and bare(node.args[0]).op == "number":
        return -bare(node.args[0]).attr
    return node.attr if node.op == "number" else None


def negate(node: Node) -> Node:
    if node.op == "neg":
        return node.args[0]
    if node.op == "number":
        return ops.number(-node.attr)
    if node.op == "broadcast":
        return ops.broadcast(negate(node.args[0]), node.shape)
    return ops.elementwise("neg", node)


def plus(a: Node, b: Node) -> Node:
    if a.op == "neg" and b.op != "neg":
        a, b = b, a
    shape = ops.common_shape(a.shape, b.shape)
    if 0 in (constant(a), constant(b)):
        return ops.broadcast(b if constant(a) == 0 else a, shape)
    if a.op == b.op == "number":
        return ops.number(a.attr + b.attr)
    op, b = ("sub", b.args[0]) if b.op == "neg" else ("add", b)
    return ops.broadcast(ops.elementwise(op, _unspread(a), _unspread(b)), shape)


def scale(g: Node, factor: Node, op: str = "mul") -> Node:
    """`g * factor`; `op` may also be times or div."""
    shape = ops.common_shape(g.shape, factor.shape)
    g, factor = _unspread(g), _unspread(factor)
    if g.op == "neg":
        product = negate(scale(g.args[0], factor, op))
    elif factor.op == "neg":
        product = negate(scale(g, factor.args[0], op))
    elif constant(g) == 0 or (constant(factor) == 0 and op != "div"):
        product = ops.number(0)
    elif constant(factor) in (1, -1):
        product = g if constant(factor) == 1 else negate(g)
    elif constant(g) in (1, -1) and op != "div":
        product = factor if constant(g) == 1 else negate(factor)
    else:
        product = ops.elementwise("mul" if op == "times" and constant(g) else op, g, factor)
    return ops.broadcast(product, shape)


def add_up(node: Node, axis: int | None = None) -> Node:
    if node.op == "neg":
        return negate(add_up(node.args[0], axis))
    if bare(node).op == "onehot" and bare(node).args[0].op == "label":
        return ops.number(1)
    return ops.add_up(node, axis)


def unbroadcast(node: Node, shape: Shape) -> Node:
    """Sum over the axes along which a value of `shape` was repeated."""
    if node.shape == shape:
        return node
    kept = [axis for axis, length in enumerate(shape) if length > 1]
    return ops.reshape(add_up(node, 1 - kept[0] if kept else None), shape)


def gather(terms: Sequence[Node]) -> Node:
    """The sum of an adjoint's terms. Those of slices that do not overlap are joined, not added."""
    pads = sorted((term for term in terms if term.op == "pad"), key=lambda term: term.attr)
    result, *others = [*(term for term in terms if term.op != "pad"), *_join(pads)]
    for term in others:
        result = plus(result, term)
    return result


def pad(part: Node, shape: Shape, axis: int, start: int) -> Node:
    return make("pad", [part], shape, (axis, start))


def _join(pads: Sequence[Node]) -> list[Node]:
    """Lay the parts end to end, in as few rows as their overlaps allow."""
    rows: list[tuple[int, list[Node]]] = []
    for term in pads:
        (axis, start), part = term.attr, term.args[0]
        row = next((r for a, r in rows if a == axis and sum(p.shape[axis] for p in r) <= start), None)
        if row is None:
            rows.append((axis, row := []))
        _fill(row, part, axis, start)
        row.append(part)
    for axis, row in rows:
        _fill(row, row[0], axis, pads[0].shape[axis])
    return [ops.concat(row, axis) for axis, row in rows]


def _fill(row: list[Node], like: Node, axis: int, end: int) -> None:
    if gap := end - sum(part.shape[axis] for part in row):
        row.append(ops.zeros(ops.resized(like.shape, axis, gap)))


def _unspread(node: Node) -> Node:
    return node.args[0] if node.op == "broadcast" else node
