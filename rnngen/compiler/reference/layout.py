"""The operations that only move elements, and the constant arrays."""

import math
from collections.abc import Callable
from functools import partial
from types import EllipsisType
from typing import Any

import numpy as np

from rnngen.compiler.reference.primitive import Array, Primitive, Result, Shape, covering, from_start, require
from rnngen.compiler.reference.tape import Pull, Scatter, with_rank

Items = tuple[int | slice | EllipsisType | None, ...]


def moved_back(move: Callable[[Array], Array], g: Array, shape: Shape) -> Array:
    """The gradient by an operand of `shape`, whose elements `move` copies to any places and fills up with zeros.

    Moving the elements' numbers in their stead shows where each came from. Number 0 collects the filling.
    """
    bins = 1 + math.prod(shape)
    rows = np.arange(len(g), dtype=np.intp)[:, None]  # NumPy 1's default has 32 bits on Windows
    origins = move(np.arange(1, bins).reshape(1, *shape)).ravel() + bins * rows
    return np.bincount(origins.ravel(), g.ravel(), bins * len(g)).reshape(len(g), bins)[:, 1:].reshape(len(g), *shape)


def _moving(move: Callable[..., Array], shape: Callable[..., Shape]) -> Primitive:
    def apply(a: Array, **options: Any) -> Result:
        return move(a, **options), [lambda g, y: moved_back(partial(move, **options), g, a.shape[1:])]

    return Primitive(apply, shape)


def _constant(make: Callable[..., Array], shape: Callable[..., Shape]) -> Primitive:
    return Primitive(lambda **options: (make(**options)[None], []), shape)


def _batched(axis: int, a: Array) -> int:
    return 1 + from_start(axis, a.ndim - 1)


def _resized(a: Shape, axis: int, length: int) -> Shape:
    axis = from_start(axis, len(a))
    return (*a[:axis], length, *a[axis + 1 :])


def _index(a: Array, items: Items) -> Result:
    index = (slice(None), *items)
    return a[index], [lambda g, y: Scatter(index, g)]


def _index_shape(a: Shape, items: Items) -> Shape:
    skipped = len(a) - sum(isinstance(item, int | slice) for item in items)
    require(skipped >= 0)
    at = items.index(...) if ... in items else len(items)
    lengths, shape = iter(a), []
    for item in (*items[:at], *[slice(None)] * skipped, *items[at + 1 :]):
        length = 1 if item is None else next(lengths)
        if not isinstance(item, int):
            shape.append(_slice_length(item, length) if isinstance(item, slice) else length)
    return tuple(shape)


def _slice_length(item: slice, length: int) -> int:
    """An axis is at least as long as the bounds say."""
    return max(1, len(range(max(length, abs(item.start or 0), abs(item.stop or 0)))[item]))


def _part(a: Array, which: int, n: int, axis: int) -> Result:
    axis = _batched(axis, a)
    length = a.shape[axis] // n
    return _index(a, (*[slice(None)] * (axis - 1), slice(which * length, (which + 1) * length)))


def _concat(*parts: Array, axis: int) -> Result:
    (batch,) = np.broadcast_shapes(*(part.shape[:1] for part in parts))
    whole = [np.broadcast_to(part, (batch, *part.shape[1:])) for part in (with_rank(part, 2) for part in parts)]
    axis = _batched(axis, whole[0])
    stops = np.cumsum([part.shape[axis] for part in whole])

    def pull(start: int, stop: int) -> Pull:
        return lambda g, y: g[(*[slice(None)] * axis, slice(start, stop))]

    return np.concatenate(whole, axis), list(map(pull, [0, *stops], stops))


def _concat_shape(*parts: Shape, axis: int) -> Shape:
    vectors = [part or (1,) for part in parts]
    require(len(set(map(len, vectors))) == 1)
    return _resized(covering(*vectors), axis, sum(part[axis] for part in vectors))


def _stack(*parts: Array, axis: int) -> Result:
    axis = 1 + from_start(axis, parts[0].ndim)

    def pull(which: int) -> Pull:
        return lambda g, y: g.take(which, axis)

    return np.stack(np.broadcast_arrays(*parts), axis), list(map(pull, range(len(parts))))


def _stack_shape(*parts: Shape, axis: int) -> Shape:
    require(len(set(map(len, parts))) == 1)
    each = covering(*parts)
    axis = from_start(axis, len(each) + 1)
    return (*each[:axis], len(parts), *each[axis:])


def _reshape(a: Array, shape: Shape) -> Result:
    return a.reshape(len(a), *_reshape_shape(a.shape[1:], shape)), [lambda g, y: g.reshape(a.shape)]


def _reshape_shape(a: Shape, shape: Shape) -> Shape:
    return tuple(-(math.prod(a) // math.prod(shape)) if length == -1 else length for length in shape)


def _order(axes: tuple[int, ...], rank: int) -> list[int]:
    require(len(axes) in (0, rank))
    return [from_start(axis, rank) for axis in axes or reversed(range(rank))]


def _transpose(a: Array, axes: tuple[int, ...]) -> Result:
    order = [0, *(1 + axis for axis in _order(axes, a.ndim - 1))]
    return a.transpose(order), [lambda g, y: g.transpose(np.argsort(order))]


def _repeat(a: Array, n: int, axis: int) -> Array:
    a = with_rank(a, 2)
    return a.repeat(n, _batched(axis, a))


def _pad(a: Array, before: int, after: int, axis: int) -> Array:
    return np.pad(a, [(before, after) if each == _batched(axis, a) else (0, 0) for each in range(a.ndim)])


def _diag(a: Array) -> Array:
    return np.where(np.eye(a.shape[1], dtype=bool), a[:, None], 0) if a.ndim == 2 else a.diagonal(0, 1, 2)


def _diag_shape(a: Shape) -> Shape:
    require(len(a) in (1, 2))
    return a * 2 if len(a) == 1 else (max(a),)


def _triangle_shape(a: Shape, k: int) -> Shape:
    require(len(a) >= 2)
    return a


LAYOUT = {
    "index": Primitive(_index, _index_shape),
    "part": Primitive(_part, lambda a, which, n, axis: _resized(a, axis, -(-a[axis] // n))),
    "concat": Primitive(_concat, _concat_shape),
    "stack": Primitive(_stack, _stack_shape),
    "reshape": Primitive(_reshape, _reshape_shape),
    "transpose": Primitive(_transpose, lambda a, axes: tuple(a[axis] for axis in _order(axes, len(a)))),
    "repeat": _moving(_repeat, lambda a, n, axis: _resized(a or (1,), axis, (a or (1,))[axis] * n)),
    "pad": _moving(_pad, lambda a, before, after, axis: _resized(a, axis, before + a[axis] + after)),
    "diag": _moving(_diag, _diag_shape),
    "tril": _moving(np.tril, _triangle_shape),
    "triu": _moving(np.triu, _triangle_shape),
    "zeros": _constant(np.zeros, lambda shape: shape),
    "ones": _constant(np.ones, lambda shape: shape),
    "eye": _constant(lambda n: np.eye(n), lambda n: (n, n)),
    "arange": _constant(lambda n: np.arange(float(n)), lambda n: (n,)),
}
