"""Sums of products over labelled axes, and their gradients. Every product of the language comes to one."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from rnngen.compiler.reference.primitive import Array
from rnngen.compiler.reference.tape import multiply


class Factor(NamedTuple):
    data: Array
    labels: str  # a letter for each axis. One that comes twice takes the diagonal.


def contract(factors: Sequence[Factor], result: str) -> Array:
    """As `np.einsum`, but two factors at a time, the smallest product first. A label that none has gets length 1."""
    lengths = {label: n for data, labels in factors for label, n in zip(labels, data.shape, strict=True) if n != 1}
    left = [_squeezed(factor) for factor in factors]

    def surviving(pair: tuple[int, int]) -> str:
        needed = result + "".join(factor.labels for place, factor in enumerate(left) if place not in pair)
        return _among(_distinct(left[pair[0]].labels + left[pair[1]].labels), needed)

    while len(left) > 1:
        pair = min(combinations(range(len(left)), 2), key=lambda pair: math.prod(lengths[c] for c in surviving(pair)))
        product = _product(left[pair[0]], left[pair[1]], surviving(pair), lengths)
        left = [*(factor for place, factor in enumerate(left) if place not in pair), product]
    return _arranged(left[0], _among(result, left[0].labels)).reshape([lengths.get(label, 1) for label in result])


def gradient(adjoint: Factor, others: Sequence[Factor], own: Factor) -> Array:
    """By the factor `own`. A term with a zero adjoint is zero, even where another factor is infinite or NaN."""
    labels = _squeezed(own).labels
    wanted = _distinct(labels)
    result = contract([adjoint, *others], wanted)
    if not np.isfinite(result).all():
        finite = [np.isfinite(other.data) for other in others]
        tamed = [Factor(np.where(ok, other.data, 0.0), other.labels) for other, ok in zip(others, finite, strict=True)]
        result = contract([adjoint, *tamed], wanted)
        live = Factor((adjoint.data != 0).astype(float), adjoint.labels)
        for other, ok in zip(others, finite, strict=True):
            touched = contract([live, Factor((~ok).astype(float), other.labels)], wanted) > 0
            result = np.where(touched, np.nan, result)
    if labels == wanted:
        return np.broadcast_to(result, own.data.squeeze().shape).reshape(own.data.shape)
    whole = np.zeros(own.data.shape)
    np.einsum(f"{labels}->{wanted}", whole.squeeze())[...] = result  # a view of the diagonal
    return whole


@cache
def _distinct(labels: str) -> str:
    return "".join(dict.fromkeys(labels))


@cache
def _among(labels: str, others: str) -> str:
    return "".join(label for label in labels if label in others)


def _squeezed(factor: Factor) -> Factor:
    """An axis of 1 broadcasts, which is the same as not having its label."""
    labels = "".join(label for label, n in zip(factor.labels, factor.data.shape, strict=True) if n != 1)
    return Factor(factor.data.squeeze(), labels)


def _arranged(factor: Factor, labels: str) -> Array:
    """With its axes in this order, and summed over the others."""
    return factor.data if labels == factor.labels else np.einsum(f"{factor.labels}->{labels}", factor.data)


def _product(a: Factor, b: Factor, kept: str, lengths: dict[str, int]) -> Factor:
    """As one stack of matrix products."""
    shared = _among(_distinct(a.labels), b.labels)
    stacked, inner = _among(shared, kept), "".join(label for label in shared if label not in kept)
    rows, columns = ("".join(c for c in _among(kept, own.labels) if c not in shared) for own in (a, b))

    def grouped(factor: Factor, *groups: str) -> Array:
        sizes = [math.prod(lengths[label] for label in group) for group in groups]
        return _arranged(factor, "".join(groups)).reshape(sizes)

    labels = stacked + rows + columns
    data = multiply(grouped(a, stacked, rows, inner), grouped(b, stacked, inner, columns))
    return Factor(data.reshape([lengths[label] for label in labels]), labels)
