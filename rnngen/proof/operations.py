"""What each operation means within one step, as NumPy on arrays of scalars.

Only an operation's attributes are read from the compiler. What goes from step to step is in `unfolding` and `numeric`.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from rnngen.budget import check_time
from rnngen.ir import ops
from rnngen.ir.graph import Node
from rnngen.proof.meaning import KINKED, Scalars
from rnngen.proof.report import Unsupported
from rnngen.proof.sizes import Sizes, first_position, number_in


def is_kink(node: Node) -> bool:
    """Whether the node compares values. The choice between a state passed in and the boundary value does not."""
    if isinstance(node.op, ops.Where):
        return not any(isinstance(side.op, ops.StatePassed) for side in node.args[0].args)
    return isinstance(node.op, ops.Extreme) or node.op.name in KINKED


def compute(node: Node, args: Sequence[np.ndarray], scalars: Scalars, sizes: Sizes) -> np.ndarray:
    """The elements of a node that depends on nothing but its arguments at the same step. Raises `Unsupported`."""
    value = scalars.array(_compute(node, args, scalars, sizes))
    return np.broadcast_to(value, sizes.shape(node))


def _compute(node: Node, args: Sequence[np.ndarray], scalars: Scalars, sizes: Sizes) -> Any:
    shape = sizes.shape(node)
    if (number := number_in(node)) is not None:
        return scalars.number(sizes.number(number))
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
            is_kept = (np.tril if lower else np.triu)(np.ones(shape[-2:], bool), int(k))
            return np.where(is_kept, args[0], scalars.zeros(shape))
        case ops.Slice():
            return args[0][_window(op, node, shape, sizes)]
        case ops.Pad():
            padded = scalars.zeros(shape)
            padded[_window(op, node.args[0], args[0].shape, sizes)] = args[0]
            return padded
        case ops.Concat(axis):
            return np.concatenate(args, axis)
        case ops.Repeat(axis):
            return args[0].repeat(shape[axis] // args[0].shape[axis], axis)
        case ops.SumRuns(axis):
            return runs(args[0], axis, shape[axis]).sum(-1)
        case ops.Sum(axes):
            return args[0].sum(axes)
        case ops.Largest(axes) | ops.Max(axes) | ops.Min(axes):
            either = partial(scalars.elementwise, "min" if isinstance(op, ops.Min) else "max")
            return reduce(either, np.moveaxis(gathered(args[0], axes), -1, 0))
        case ops.Cumsum(axis, from_end):
            return np.flip(np.flip(args[0], axis).cumsum(axis), axis) if from_end else args[0].cumsum(axis)
        case ops.MatMul():
            return args[0] @ args[1]
        case ops.Outer():
            return np.outer(*args)
        case ops.Contract(left, right, result):
            return np.einsum(f"{left},{right}->{result}", *args)
        case ops.Convolution():
            return _convolution(op, args, scalars.zeros(shape), scalars)
        case ops.Softmax() | ops.LogSoftmax() | ops.LogSumExp():
            return normalised(op, args[0], scalars, lambda terms: terms.sum(-1))
    raise Unsupported(f"the prover has no meaning for '{op.name}'")


def gathered(array: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """With those axes joined as the last."""
    moved = np.moveaxis(array, axes, range(-len(axes), 0))
    return moved.reshape(*moved.shape[: array.ndim - len(axes)], -1)


def runs(array: np.ndarray, axis: int, count: int) -> np.ndarray:
    """Cut into so many runs along an axis, with the elements of each on a last axis."""
    return np.moveaxis(array.reshape(*array.shape[:axis], count, -1, *array.shape[axis + 1 :]), axis + 1, -1)


def normalised(op: ops.Normalising, scores: np.ndarray, scalars: Scalars, add_up: Callable[[np.ndarray], Any]) -> Any:
    """The softmax family. `add_up` sums along the last axis."""
    exponentials = scalars.elementwise("exp", scores)
    sums = scalars.array(add_up(gathered(exponentials, op.axes)))
    if isinstance(op, ops.LogSumExp):
        return scalars.elementwise("log", sums)
    if isinstance(op, ops.Softmax):
        return scalars.elementwise("div", exponentials, np.expand_dims(sums, op.axes))
    return scores - scalars.elementwise("log", np.expand_dims(sums, op.axes))


def _window(op: ops.Slice | ops.Pad, part: Node, shape: Sequence[int], sizes: Sizes) -> tuple[Any, ...]:
    """Where the elements of `part`, which has `shape` at these sizes, lie in the whole."""
    places = sizes.length(first_position(op, part)) + abs(op.step) * np.arange(shape[op.axis])
    return (*[slice(None)] * op.axis, places if op.step > 0 else places[::-1])


def _convolution(op: ops.Convolution, args: Sequence[np.ndarray], result: np.ndarray, scalars: Scalars) -> np.ndarray:
    """Each tap is a matrix, for each group, from the channels of a window of the image to those of the output."""
    parts = list(args)
    parts.insert(op.gives, result)
    output, image, kernel = parts
    inside = (slice(None), *(slice(m, m + n) for (m, _), n in zip(op.padding, image.shape[1:], strict=True)))
    padded = scalars.zeros([n + sum(margins) for n, margins in zip(image.shape, ((), *op.padding), strict=True)])
    padded[inside] = image

    def grouped(array: np.ndarray) -> np.ndarray:
        return array.reshape(op.groups, len(array) // op.groups, -1)

    for tap in np.ndindex(kernel.shape[2:]):
        check_time()
        along = zip(tap, op.dilation, op.stride, output.shape[1:], strict=True)
        window = padded[(slice(None), *(slice(k * d, k * d + (n - 1) * s + 1, s) for k, d, s, n in along))]
        weights = kernel[(..., *tap)]
        if op.gives == ops.Part.OUTPUT:
            output += (grouped(weights) @ grouped(window)).reshape(output.shape)
        elif op.gives == ops.Part.IMAGE:
            window += (grouped(weights).swapaxes(1, 2) @ grouped(output)).reshape(window.shape)
        else:
            weights += (grouped(output) @ grouped(window).swapaxes(1, 2)).reshape(weights.shape)
    return padded[inside] if op.gives == ops.Part.IMAGE else result
