"""What each operation means within one step, as NumPy on arrays of scalars.

Only an operation's attributes are read from the compiler, and nothing from the kernel's index notation. What goes from
step to step is in `numeric`.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from rnngen.compiler.budget import check_time
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node
from rnngen.proof.report import Unsupported
from rnngen.proof.samples.arithmetic import Doubles
from rnngen.proof.samples.instance import Instance
from rnngen.proof.samples.linear_algebra import matrix_function


def compute(node: Node, args: Sequence[np.ndarray], scalars: Doubles, sizes: Instance) -> np.ndarray:
    """The elements of a node that depends on nothing but its arguments at the same step. Raises `Unsupported`."""
    value = scalars.array(_compute(node, args, scalars, sizes))
    return np.broadcast_to(value, sizes.shape(node))


def _compute(node: Node, args: Sequence[np.ndarray], scalars: Doubles, sizes: Instance) -> Any:
    shape = sizes.shape(node)
    if (number := sizes.constant(node)) is not None:
        return scalars.number(number)
    match op := node.op:
        case ops.Function():
            return scalars.elementwise(op.name, *args)
        case ops.Compare():
            return scalars.elementwise("sub", *args)
        case ops.Where():
            return scalars.elementwise(node.args[0].op.name, *args)
        case ops.Pi():
            return scalars.pi()
        case ops.Eye():
            return scalars.whole(np.eye(shape[0]))
        case ops.Arange():
            return scalars.whole(np.arange(shape[0]))
        case ops.Define() | ops.Broadcast():
            return args[0]
        case ops.Reshape():
            return args[0].reshape(shape)
        case ops.Transpose(axes):
            return args[0].transpose(axes)
        case ops.Diag(first, second):
            square, each = scalars.zeros(shape), np.arange(shape[first])
            np.moveaxis(square, (first, second), (0, 1))[each, each] = np.moveaxis(args[0], first, 0)
            return square
        case ops.Diagonal(first, second):
            return np.moveaxis(args[0].diagonal(0, first, second), -1, first)
        case ops.Triangle(lower, k):
            is_kept = (np.tril if lower else np.triu)(np.ones(shape[-2:], bool), sizes.number(k))
            return np.where(is_kept, args[0], scalars.zeros(shape))
        case ops.Slice():
            return args[0][_window(op, shape, sizes)]
        case ops.Pad():
            padded = scalars.zeros(shape)
            padded[_window(op, args[0].shape, sizes)] = args[0]
            return padded
        case ops.Concat(axis):
            return np.concatenate(args, axis)
        case ops.Repeat(axis):
            return args[0].repeat(shape[axis] // args[0].shape[axis], axis)
        case ops.SumRuns(axis):
            return args[0].reshape(*shape[: axis + 1], -1, *shape[axis + 1 :]).sum(axis + 1)
        case ops.Sum(axes):
            return args[0].sum(axes)
        case ops.Largest(axes) | ops.Max(axes) | ops.Min(axes):
            either = partial(scalars.elementwise, "min" if isinstance(op, ops.Min) else "max")
            return reduce(either, np.moveaxis(_gathered(args[0], axes), -1, 0))
        case ops.Cumsum(axis, from_end):
            return np.flip(np.flip(args[0], axis).cumsum(axis), axis) if from_end else args[0].cumsum(axis)
        case ops.MatMul():
            return args[0] @ args[1]
        case ops.Outer():
            return np.outer(*args)
        case ops.Contract(left, right, result):
            return np.einsum(f"{left},{right}->{result}", *args, optimize=scalars.dtype is float)
        case ops.Convolution():
            return _convolution(op, args, scalars.zeros(shape), scalars, sizes)
        case ops.MatrixFunction():
            return matrix_function(op, list(args), shape, scalars)
        case ops.Softmax() | ops.LogSoftmax() | ops.LogSumExp():
            return _normalised(op, args[0], scalars)
    raise Unsupported(f"the prover has no meaning for '{op.name}'")


def _gathered(array: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """With those axes joined as the last."""
    moved = np.moveaxis(array, axes, range(-len(axes), 0))
    return moved.reshape(*moved.shape[: array.ndim - len(axes)], -1)


def _normalised(op: ops.Normalising, scores: np.ndarray, scalars: Doubles) -> Any:
    exponentials = scalars.elementwise("exp", scores)
    sums = scalars.array(exponentials.sum(op.axes))
    if isinstance(op, ops.LogSumExp):
        return scalars.elementwise("log", sums)
    if isinstance(op, ops.Softmax):
        return scalars.elementwise("div", exponentials, np.expand_dims(sums, op.axes))
    return scores - scalars.elementwise("log", np.expand_dims(sums, op.axes))


def _window(op: ops.Slice | ops.Pad, part: Sequence[int], sizes: Instance) -> tuple[Any, ...]:
    """Where the elements of a part of this shape lie in the whole."""
    return (*[slice(None)] * op.axis, sizes.number(op.start) + sizes.number(op.step) * np.arange(part[op.axis]))


def _convolution(
    op: ops.Convolution, args: Sequence[np.ndarray], result: np.ndarray, scalars: Doubles, sizes: Instance
) -> np.ndarray:
    """Each tap is a matrix, for each group, from the channels of a window of the image to those of the output."""
    padding = [tuple(map(sizes.number, margins)) for margins in op.padding]
    groups, dilation, stride = (
        sizes.length(op.groups),
        *([sizes.number(n) for n in own] for own in (op.dilation, op.stride)),
    )
    parts = list(args)
    parts.insert(op.gives, result)
    output, image, kernel = parts
    inside = (slice(None), *(slice(m, m + n) for (m, _), n in zip(padding, image.shape[1:], strict=True)))
    padded = scalars.zeros([n + sum(margins) for n, margins in zip(image.shape, ((), *padding), strict=True)])
    padded[inside] = image

    def grouped(array: np.ndarray) -> np.ndarray:
        return array.reshape(groups, len(array) // groups, -1)

    for tap in np.ndindex(kernel.shape[2:]):
        check_time()
        along = zip(tap, dilation, stride, output.shape[1:], strict=True)
        window = padded[(slice(None), *(slice(k * d, k * d + (n - 1) * s + 1, s) for k, d, s, n in along))]
        weights = kernel[(..., *tap)]
        if op.gives == ops.Part.OUTPUT:
            output += (grouped(weights) @ grouped(window)).reshape(output.shape)
        elif op.gives == ops.Part.IMAGE:
            window += (grouped(weights).swapaxes(1, 2) @ grouped(output)).reshape(window.shape)
        else:
            weights += (grouped(output) @ grouped(window).swapaxes(1, 2)).reshape(weights.shape)
    return padded[inside] if op.gives == ops.Part.IMAGE else result
