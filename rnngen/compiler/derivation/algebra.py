"""Arithmetic on adjoints that drops ones and zeros and moves signs outward. All of it is exact."""

from collections.abc import Sequence

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ir.ops import DIV, MUL, MUL_NO_NAN, NEG, bare, constant
from rnngen.compiler.ir.types import Axes, Shape, common_shape, resized
from rnngen.compiler.ordering import postorder

_SUMS = (ops.ADD, ops.SUB, NEG)


def negate(node: Node) -> Node:
    match node.op:
        case ops.NEG:
            return node.args[0]
        case ops.Number(value):
            return ops.number(-value)
        case ops.Broadcast(shape):
            return ops.broadcast(negate(node.args[0]), shape)
    return NEG(node)


def plus(a: Node, b: Node) -> Node:
    if a.op is NEG and b.op is not NEG:
        a, b = b, a
    shape = common_shape(a.shape, b.shape)
    if 0 in (constant(a), constant(b)):
        return ops.broadcast(b if constant(a) == 0 else a, shape)
    if isinstance(a.op, ops.Number) and isinstance(b.op, ops.Number):
        return ops.number(a.op.value + b.op.value)
    op, b = (ops.SUB, b.args[0]) if b.op is NEG else (ops.ADD, b)
    return ops.broadcast(op(_unspread(a), _unspread(b)), shape)


def scale(g: Node, factor: Node, op: ops.Function = MUL) -> Node:
    """`g * factor`; `op` may also be MUL_NO_NAN, MUL_OR_ZERO or DIV."""
    shape = common_shape(g.shape, factor.shape)
    (g, sign), (factor, other_sign) = _unsigned(g), _unsigned(factor)
    if constant(g) == 0 or (constant(factor) == 0 and op is not DIV):
        product = ops.ZERO
    elif constant(factor) in (1, -1):
        product = g if constant(factor) == 1 else negate(g)
    elif constant(g) in (1, -1) and op is not DIV:
        product = factor if constant(g) == 1 else negate(factor)
    else:
        product = (MUL if op is MUL_NO_NAN and constant(g) else op)(g, factor)
    return ops.broadcast(product if sign == other_sign else negate(product), shape)


def _unsigned(node: Node) -> tuple[Node, int]:
    """What lies behind any negations and broadcasts, and the sign that those give it."""
    sign = 1
    while (node := _unspread(node)).op is NEG:
        node, sign = node.args[0], -sign
    return node, sign


def add_up(node: Node, axes: Axes | None = None) -> Node:
    if node.op is NEG:
        return negate(add_up(node.args[0], axes))
    label = bare(node).args[0].op if isinstance(bare(node).op, ops.OneHot) else None
    if isinstance(label, ops.Input) and not label.has_gaps:
        return ops.ONE
    return ops.add_up(node, axes)


def unbroadcast(node: Node, shape: Shape) -> Node:
    """Sum over the axes along which a value of `shape` was repeated."""
    return node if node.shape == shape else ops.reshape(add_up(node, ops.repeated_axes(shape, node.shape)), shape)


def outer_products(total: Node) -> list[Node]:
    """The terms of a sum of outer products, and none for anything else."""
    terms = [part for part in _parts_of_a_sum(total) if part.op not in _SUMS]
    return terms if all(isinstance(term.op, ops.Outer) for term in terms) else []


def swap_factors(total: Node) -> Node:
    """The transpose of a sum of outer products."""
    swapped: dict[Node, Node] = {}
    for part in _parts_of_a_sum(total):
        if isinstance(part.op, ops.Outer):
            swapped[part] = ops.Outer(None if part.op.adjoint is None else 1 - part.op.adjoint)(*part.args[::-1])
        else:
            swapped[part] = part.op(*map(swapped.__getitem__, part.args))
    return swapped[total]


def _parts_of_a_sum(total: Node) -> list[Node]:
    return postorder([total], lambda node: node.args if node.op in _SUMS else ())


def gather(terms: Sequence[Node]) -> Node:
    """The sum of an adjoint's terms. Those of slices that do not overlap are joined, not added."""
    pads = [(term.op, term.args[0]) for term in terms if isinstance(term.op, ops.Pad) and _is_a_part(term)]
    rest = (term for term in terms if not _is_a_part(term))
    result, *others = [*rest, *_join(sorted(pads, key=lambda pad: (pad[0].axis, pad[0].start)), terms[0].shape)]
    for term in others:
        result = plus(result, term)
    return result


def _is_a_part(term: Node) -> bool:
    """One that fills the whole, as it may at the declared sizes alone, keeps its padding."""
    return isinstance(term.op, ops.Pad) and term.op.step == 1 and term.args[0].shape != term.shape


def _join(pads: Sequence[tuple[ops.Pad, Node]], shape: Shape) -> list[Node]:
    """Lay the parts end to end, in as few rows as their overlaps allow."""
    rows: list[tuple[int, list[Node]]] = []
    for pad, part in pads:
        row = next((r for a, r in rows if a == pad.axis and sum(int(p.shape[a]) for p in r) <= pad.start), None)
        if row is None:
            rows.append((pad.axis, row := []))
        _fill(row, shape, pad.axis, pad.start)
        row.append(part)
    for axis, row in rows:
        _fill(row, shape, axis, shape[axis])
    return [ops.concat(row, axis) for axis, row in rows]


def _fill(row: list[Node], shape: Shape, axis: int, end: int) -> None:
    if end > sum(int(part.shape[axis]) for part in row):
        row.append(ops.zeros(resized(shape, axis, end - sum(part.shape[axis] for part in row))))


def _unspread(node: Node) -> Node:
    return node.args[0] if isinstance(node.op, ops.Broadcast) else node
