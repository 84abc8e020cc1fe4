"""Indices in a run. They are plain integers whatever the arithmetic, so bounds must leave no doubt about them."""

from typing import Any

import numpy as np

from rnngen.proof.report import Unsupported

Ends = tuple[np.ndarray, np.ndarray]  # the least and the most that each element may be


def first_largest(ends: Ends, axis: int) -> np.ndarray:
    low, high = (np.moveaxis(end, axis, -1) for end in ends)
    best = low.argmax(-1)[..., None]
    least, places = np.take_along_axis(low, best, -1), np.arange(low.shape[-1])
    if (
        np.where(places < best, high >= least, (high > least) & (places > best)).astype(bool).any()
        and (low != high).any()
    ):
        raise Unsupported("a sample cannot tell which element is the largest")
    return best[..., 0]


def whole(ends: Ends) -> np.ndarray:
    """Of values that are whole numbers."""
    low, high = (np.nan_to_num(np.asarray(end, float), nan=-1).round() for end in ends)
    if (low != high).any():
        raise Unsupported("a sample cannot tell which index is chosen")
    return low.astype(int)


def ends_of(value: np.ndarray, rank: int) -> Ends:
    """Bounds in doubles have an axis of their own, and those in decimals are objects."""
    if value.ndim > rank:
        return value[0], value[1]

    def end(side: str) -> Any:
        return np.asarray(np.frompyfunc(lambda each: getattr(each, side, each), 1, 1)(value))

    return (end("low"), end("high")) if value.dtype == object else (value, value)
