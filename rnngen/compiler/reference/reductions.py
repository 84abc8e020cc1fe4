"""The operations that run along axes: sums, extremes, and the family of softmax."""

import math
from collections.abc import Callable

import numpy as np

from rnngen.compiler.reference.primitive import Accuracy, Array, Primitive, Result, Shape, from_start, require
from rnngen.compiler.reference.tape import Pull, mul_no_nan

Axis = int | tuple[int, ...] | None  # as the model has it
Axes = tuple[int, ...]  # of an array whose first axis is the batch
Along = Callable[[Array, Axes], tuple[Array, Pull]]  # its result keeps all axes


def _axes(axis: Axis, rank: int) -> Axes:
    chosen = range(rank) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    return tuple(1 + from_start(each, rank) for each in chosen)


def _reduction(along: Along, accuracy: Accuracy) -> Primitive:
    def apply(a: Array, axis: Axis, keepdims: bool) -> Result:
        axes = _axes(axis, a.ndim - 1)
        kept, pull = along(a, axes)
        result = kept if keepdims else kept.squeeze(axes)
        return result, [lambda g, y: pull(g.reshape(kept.shape), kept)]

    def shape(a: Shape, axis: Axis, keepdims: bool) -> Shape:
        axes = _axes(axis, len(a))
        return tuple(1 if place in axes else n for place, n in enumerate(a, 1) if keepdims or place not in axes)

    return Primitive(apply, shape, accuracy)


def _keeping_shape(along: Along, accuracy: Accuracy) -> Primitive:
    def apply(a: Array, axis: int | None) -> Result:
        result, pull = along(a, _axes(axis, a.ndim - 1))
        return result, [pull]

    def shape(a: Shape, axis: int | None) -> Shape:
        require(len(_axes(axis, len(a))) == 1)
        return a

    return Primitive(apply, shape, accuracy)


def _sum(a: Array, axes: Axes, count: int = 1) -> tuple[Array, Pull]:
    return a.sum(axes, keepdims=True) / count, lambda g, y: np.broadcast_to(g / count, a.shape)


def _mean(a: Array, axes: Axes) -> tuple[Array, Pull]:
    return _sum(a, axes, math.prod(a.shape[axis] for axis in axes))


def _extreme(pick: Callable[..., Array]) -> Along:
    def along(a: Array, axes: Axes) -> tuple[Array, Pull]:
        def pull(g: Array, y: Array) -> Array:
            ties = a == y
            share = ties / ties.sum(axes, keepdims=True)  # NaN where the extreme is
            return np.where(share == 0, 0.0, mul_no_nan(g, share))

        return pick(a, axes, keepdims=True), pull

    return along


def _cumsum(a: Array, axes: Axes) -> tuple[Array, Pull]:
    (axis,) = axes
    return a.cumsum(axis), lambda g, y: np.flip(np.flip(g, axis).cumsum(axis), axis)


def _exponentials(a: Array, axes: Axes) -> tuple[Array, Array, Array]:
    """The largest exponent, the exponentials with it taken out so that they stay in range, and their sum."""
    top = a.max(axes, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    powers = np.exp(a - top)
    return top, powers, powers.sum(axes, keepdims=True)


def _softmax(a: Array, axes: Axes) -> tuple[Array, Pull]:
    _, powers, norm = _exponentials(a, axes)
    return powers / norm, lambda g, y: mul_no_nan(g - mul_no_nan(g, y).sum(axes, keepdims=True), y)


def _log_softmax(a: Array, axes: Axes) -> tuple[Array, Pull]:
    top, _, norm = _exponentials(a, axes)
    return a - top - np.log(norm), lambda g, y: g - mul_no_nan(g.sum(axes, keepdims=True), np.exp(y))


def _logsumexp(a: Array, axes: Axes) -> tuple[Array, Pull]:
    top, _, norm = _exponentials(a, axes)
    return top + np.log(norm), lambda g, y: mul_no_nan(g, np.exp(a - y))


def _trace(a: Array) -> Result:
    diagonal = np.eye(a.shape[1], a.shape[2], dtype=bool).reshape(a.shape[1:3] + (1,) * (a.ndim - 3))
    return a.trace(0, 1, 2), [lambda g, y: np.where(diagonal, g[:, None, None], 0)]


def _trace_shape(a: Shape) -> Shape:
    require(len(a) >= 2)
    return a[2:]


REDUCTIONS = {
    "sum": _reduction(_sum, Accuracy.ROUNDED),
    "mean": _reduction(_mean, Accuracy.ROUNDED),
    "amax": _reduction(_extreme(np.max), Accuracy.EXACT),
    "amin": _reduction(_extreme(np.min), Accuracy.EXACT),
    "logsumexp": _reduction(_logsumexp, Accuracy.APPROXIMATED),
    "softmax": _keeping_shape(_softmax, Accuracy.APPROXIMATED),
    "log_softmax": _keeping_shape(_log_softmax, Accuracy.APPROXIMATED),
    "cumsum": _keeping_shape(_cumsum, Accuracy.ROUNDED),
    "trace": Primitive(_trace, _trace_shape, Accuracy.ROUNDED),
}
