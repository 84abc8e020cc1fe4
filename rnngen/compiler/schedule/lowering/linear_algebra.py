"""Spells `solve`, `logdet` and `cholesky` out in routines.

Equal nodes are one, so all that read a matrix or its transpose share its LU factors, in the backward pass too.
"""

from collections.abc import Sequence

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ir.ops import views
from rnngen.compiler.ir.types import resized, squeeze
from rnngen.compiler.schedule.lowering.arrange import apply, moving_axes, rearranged, reduce_along, squeezed, unsqueezed
from rnngen.compiler.schedule.lowering.operations import Call
from rnngen.compiler.schedule.work import Kind


def matrix_function(op: ops.MatrixFunction, args: Sequence[Node]) -> Node:
    """Operands and result have their own shapes, with any axes of length 1."""
    matrices = args[0]
    if isinstance(op, ops.Cholesky):
        return _factors(Kind.CHOLESKY, matrices, matrices.shape[-1])
    *heads, down, across = range(matrices.rank)
    _, seen = views.unviewed(matrices)
    transposed, n = seen.steps[down] < seen.steps[across], matrices.shape[-1]
    factors = _factors(Kind.LU, views.permuted(matrices, [*heads, across, down]) if transposed else matrices, n + 1)
    if isinstance(op, ops.Solve):
        b = args[1] if args[1].rank > 1 else unsqueezed(squeezed(args[1]), (n, 1))
        matrix_shapes = b.shape[-2:], factors.shape[-2:], b.shape[-2:]
        call = Call(Kind.SOLVE, squeeze(b.shape), adjoint=op.adjoint, matrices=matrix_shapes, transposed=transposed)
        return unsqueezed(call(squeezed(factors), squeezed(b)), args[1].shape)
    start = views.along(factors.rank, None)
    steps = [*(views.along(factors.rank, axis) for axis in heads), (*start[:-2], 1, 1)]
    pivots = views.view(factors, matrices.shape[:-1], start, steps)
    return reduce_along(ops.Sum, apply(ops.LOG, apply(ops.ABS, pivots)), (down,))


def _factors(kind: Kind, matrices: Node, rows: int) -> Node:
    """With so many rows. A matrix that several heads share is factored once."""
    *heads, down, across = range(matrices.rank)
    axes = [*(axis for axis in heads if axis in moving_axes(matrices)), down, across]
    distinct = views.permuted(matrices, axes)
    shape = resized(distinct.shape, distinct.rank - 2, rows)
    factors = Call(kind, squeeze(shape), matrices=(shape[-2:], distinct.shape[-2:]))(squeezed(distinct))
    return rearranged(unsqueezed(factors, shape), axes, resized(matrices.shape, down, rows))
