"""Products that sum over shared axes, of `Scaled` values: `@`, `outer`, `einsum` and `conv`.

To be exact, each element of the result needs a scale of its own, and so each term an exponential. A product is
restated as the sum of its terms where those are few. A larger one stays a product, of operands that are scaled apart.
"""

import math

from rnngen import limits
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.ops import ONE, ZERO
from rnngen.compiler.ir.types import count, inserted, resized
from rnngen.compiler.stabilise import scaled
from rnngen.compiler.stabilise.scaled import Scaled, where_above

MOST_TERMS = 2**15  # of one product in a batch, as of two 32 x 32 matrices. The backward pass keeps them for each step.
_MODERATE_SPREAD = ops.number(25)  # between the logarithms of weights


def as_contraction(product: Node) -> tuple[ops.Contract, Node, Node]:
    """A `Contract` or a `MatrixProduct` as the former, with its operands."""
    node = product.op.expand(product) or product
    assert isinstance(node.op, ops.Contract)
    return node.op, node.args[0], node.args[1]


def is_only_as_large_as_its_parts(product: Node) -> bool:
    """Whether it has no more terms than an operand or the result has elements, as a matrix times a vector."""
    op, a, b = as_contraction(product)
    return count(op.lengths(a, b).values()) <= max(a.size, b.size, product.size)


def has_few_terms(product: Node) -> bool:
    op, a, b = as_contraction(product)
    lengths = op.lengths(a, b)
    terms = count(lengths.values())
    batch = count(lengths[label] for label in op.result if label in op.left and label in op.right)
    return terms <= min(batch * MOST_TERMS, limits.ELEMENTS)


def term_by_term(product: Node) -> Node:
    """As a sum of elementwise products, with the axes in an order that leaves the larger operand as it lies."""
    op, a, b = as_contraction(product)
    operands = [_untransposed(a, op.left), _untransposed(b, op.right)]
    _, larger = max(operands, key=lambda operand: (operand[0].size, operand[0].rank))
    order = op.result
    for place, label in enumerate(larger):
        if label not in order:
            after = order.index(larger[place - 1]) + 1 if place else 0
            order = order[:after] + label + order[after:]
    terms = ops.MUL(*(_aligned(value, labels, order) for value, labels in operands))
    return ops.add_up(terms, tuple(axis for axis, label in enumerate(order) if label not in op.result))


def weights_in(product: Node) -> int | None:
    """Which operand is a matrix that is the same for the whole call, if the other is a vector that is not."""
    if not isinstance(product.op, ops.MatrixProduct | ops.Contract) or product.size == 1:
        return None
    for place, (weights, vector) in enumerate((product.args, product.args[::-1])):
        if weights.level <= Level.CALL < vector.level and weights.size == vector.size * product.size:
            return place if vector.size > 1 else None
    return None


def are_moderate(weights: Node) -> Node:
    """Positive if none is zero, or far from 1 or from another. A term that they weigh cannot then be lost."""
    sizes, axes = ops.LOG(ops.ABS(ops.STOP_GRAD(weights))), tuple(range(weights.rank))
    spread = ops.ADD(*(ops.MAX(ops.Largest(axes)(each), ZERO) for each in (sizes, ops.NEG(sizes))))
    return ops.STOP_GRAD(where_above(_MODERATE_SPREAD, spread, ONE, ZERO))


def at_one_scale(product: Node, place: int, weights: Node, vector: Scaled) -> Scaled:
    """With an exponential for each element of the vector, and not for each term. Exact for moderate weights."""
    scale = scaled.scale_along(vector, tuple(range(len(vector.shape))))
    terms = ops.broadcast(vector.at(scale), vector.shape)
    factor = product.op(*((terms, weights) if place else (weights, terms)))
    return Scaled(factor, ops.reshape(scale, ()), factor.shape)


def contract(op: ops.Contract, a: Scaled, b: Scaled) -> Scaled:
    """With a scale for each row, column and inner index. That is exact if one operand is plain and has no zeros."""
    is_plain = [not value.exponent.shape for value in (a, b)]
    is_weighted_sum = any(value.unmasked and value.exponent is ZERO for value in (a, b))
    if not is_plain[1] and not (is_plain[0] and a.unmasked):
        inner = _peaks(b, op.right, op.left)
        if is_plain[0]:  # only its zeros could set the terms that count apart from the largest
            zeros = where_above(ops.ABS(a.factor), ZERO, ZERO, ONE)
            inner = ops.STOP_GRAD(where_above(ops.add_up(zeros), ZERO, inner, ZERO))
        a = scaled.multiply(a, scaled.exponential(_aligned(inner, op.right, op.left)))
        b = scaled.divide(b, scaled.exponential(inner))
    rows, columns = _peaks(a, op.left, op.result), _peaks(b, op.right, op.result)
    factor = op(ops.broadcast(a.at(rows), a.shape), ops.broadcast(b.at(columns), b.shape))
    scale = scaled.plus(_aligned(rows, op.left, op.result), _aligned(columns, op.right, op.result))
    if is_weighted_sum:
        return Scaled(factor, scale, factor.shape, a.unmasked and b.unmasked)
    return Scaled(factor, scale, factor.shape).normalised()


def convolution_as_product(op: ops.Convolution, image: Node, kernel: Node) -> Node:
    """The product of the kernel with the image's windows. Unlike the views in `op.expand`, these have adjoints."""
    output, windows = op.shapes[ops.Part.OUTPUT], image
    for side in reversed(range(len(op.stride))):
        windows = ops.pad(windows, *op.padding[side], side + 1)
        windows = _windows(windows, side + 1, kernel.shape[side + 2], op.dilation[side])
        windows = ops.Slice(side + 2, 0, output[side + 1], op.stride[side])(windows)
    windows = ops.transpose(windows, 0, *range(1, windows.rank, 2), *range(2, windows.rank, 2))  # taps, then pixels
    inner = math.prod(kernel.shape[1:])
    kernel = ops.reshape(kernel, (op.groups, output[0] // op.groups, inner))
    windows = ops.reshape(windows, (op.groups, inner, math.prod(output[1:])))
    return ops.reshape(ops.Contract("gok", "gkp", "gop")(kernel, windows), output)


def _windows(value: Node, axis: int, taps: int, spacing: int) -> Node:
    """A new axis of taps before `axis`, along which each row starts `spacing` further on, and wraps round.

    Copies are laid end to end and cut into rows that are that much longer, so the taps need no node each.
    """
    length, row = value.shape[axis], ops.reshape(value, inserted(value.shape, axis, 1))
    if taps == 1:
        return row
    copies = taps + 2  # enough, since all the taps fit in one length
    joined = ops.broadcast(row, resized(row.shape, axis, copies))
    joined = ops.reshape(joined, resized(value.shape, axis, copies * length))
    rows = inserted(resized(value.shape, axis, length + spacing), axis, taps)
    return ops.reshape(ops.take(joined, axis, 0, taps * (length + spacing)), rows)


def _peaks(value: Scaled, labels: str, kept: str) -> Node:
    """A scale that varies only along the axes whose labels are `kept`."""
    if value.exponent is ZERO:
        return ZERO
    return scaled.scale_along(value, tuple(axis for axis, label in enumerate(labels) if label not in kept))


def _untransposed(value: Node, labels: str) -> tuple[Node, str]:
    if not isinstance(value.op, ops.Transpose):
        return value, labels
    return value.args[0], "".join(labels[value.op.axes.index(axis)] for axis in range(value.rank))


def _aligned(value: Node, labels: str, wanted: str) -> Node:
    """In a shape that broadcasts against a value whose axes are `wanted`. Any other axis has a length of 1."""
    if not value.shape:
        return value
    lengths = dict(zip(labels, value.shape, strict=True))
    own, order = ([label for label in each if lengths.get(label, 1) > 1] for each in (labels, wanted))
    if own != order:
        value = ops.transpose(ops.reshape(value, tuple(lengths[label] for label in own)), *map(own.index, order))
    return ops.reshape(value, tuple(lengths.get(label, 1) for label in wanted))
