"""The operations that give indices or take them. An index is a whole float, and -1 picks zeros."""

import numpy as np

from rnngen.compiler.reference.primitive import Array, Primitive, Result, Shape, from_start, require
from rnngen.compiler.reference.tape import Scatter


def _argmax(v: Array, axis: int | None, keepdims: bool) -> Result:
    found = (
        v.reshape(len(v), np.prod(v.shape[1:], dtype=int)).argmax(1)
        if axis is None
        else v.argmax(1 + from_start(axis, v.ndim - 1))
    )
    return found.reshape(len(v), *_argmax_shape(v.shape[1:], axis, keepdims)).astype(float), [None]


def _argmax_shape(v: Shape, axis: int | None, keepdims: bool) -> Shape:
    axes = range(len(v)) if axis is None else [from_start(axis, len(v))]
    return tuple(1 if place in axes else n for place, n in enumerate(v) if keepdims or place not in axes)


def _label_shape(v: Shape) -> Shape:
    require(bool(v))
    return v[:-1]


def _pick(M: Array, i: Array, axis: int, alone: bool) -> Result:
    along, rows = 1 + from_start(axis, M.ndim - 1), max(len(M), len(i)) if len(M) and len(i) else 0
    table, i = np.moveaxis(M, along, 1), np.broadcast_to(i, (rows, *i.shape[1:]))
    exists = (i >= 0) & (i < table.shape[1])
    row = np.broadcast_to(np.arange(rows).reshape(-1, *[1] * (i.ndim - 1)) * (len(M) > 1), i.shape)
    places, own = (row[exists], i[exists].astype(int)), range(1, i.ndim)
    moved = [along - 1 + each for each in own]
    picked = np.zeros(i.shape + table.shape[2:])
    picked[exists] = table[places]

    def pull(g: Array, y: Array) -> Scatter:
        distinct, which = np.unique(np.stack(places), axis=1, return_inverse=True)
        sums = np.zeros((distinct.shape[1], *table.shape[2:]))
        np.add.at(sums, which.ravel(), np.moveaxis(g, moved, own)[exists])
        return Scatter((distinct[0], *[slice(None)] * (along - 1), distinct[1]), sums)

    return np.moveaxis(picked, own, moved), [pull, None]


def _pick_shape(M: Shape, i: Shape, axis: int, alone: bool) -> Shape:
    along = from_start(axis, len(M))
    return (*M[:along], *i, *M[along + 1 :])


def _row(v: Array, steps: int) -> Result:
    return (v[:, -1], [lambda g, y: Scatter((slice(None), -1), g)]) if v.ndim > 1 else (v, [lambda g, y: g])


INDICES = {
    "argmax": Primitive(_argmax, _argmax_shape),
    "label": Primitive(lambda v: (np.where(v.any(-1), v.argmax(-1), -1.0), [None]), _label_shape),
    "one_hot": Primitive(lambda i, K: ((i[..., None] == np.arange(K)) * 1.0, [None]), lambda i, K: (*i, K)),
    "pick": Primitive(_pick, _pick_shape),
    "row": Primitive(_row, lambda v, steps: v[1:]),
    "observed": Primitive(lambda y: (np.ones(y.shape), [None]), lambda y: y),  # but for an input with gaps
}
