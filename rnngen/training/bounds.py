"""Bounds on parameters: checked, and rounded inwards to the parameters' dtype."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rnngen.training.checks import DataError, check_names, subscript

Bounds = Mapping[str, tuple[float, float]]  # (min, max) by name, with an infinity for an open side


@np.errstate(over="ignore")
def limits_of(bounds: Bounds, params: Mapping[str, np.ndarray], dtype: np.dtype) -> dict[str, tuple[Any, Any]]:
    """The least and the greatest value of `dtype` within each pair of bounds. Refuses `params` that are outside."""
    check_names("bounds", bounds, (), params)
    limits = {}
    for name, pair in bounds.items():
        low, high = _ordered(name, pair)
        least, greatest = nearest = np.array([low, high]).astype(dtype)
        if float(least) < low:
            least = np.nextafter(least, dtype.type(math.inf))
        if float(greatest) > high:
            greatest = np.nextafter(greatest, dtype.type(-math.inf))
        if least > greatest or least == math.inf or greatest == -math.inf:
            raise DataError(f"the bounds of {name}, {low} and {high}, hold no {dtype} number")
        # A start on a bound, as in `param(max=0.1) = 0.1`, was rounded to the nearest, which may be outside.
        values = np.asarray(params[name], dtype)
        if not (inside := (values >= nearest[0]) & (values <= nearest[1])).all():
            at = np.unravel_index(inside.argmin(), values.shape)
            raise DataError(f"params: {name}{subscript(at)} is {values[at]!s}, but must be from {low} to {high}")
        limits[name] = least, greatest
    return limits


def _ordered(name: str, pair: Any) -> tuple[float, float]:
    try:
        low, high = map(float, pair)
    except (TypeError, ValueError):
        low = high = math.nan
    if not low <= high:
        raise DataError(f"bounds: {name} must be (min, max), with -inf or inf for an open side, not {pair!r}")
    return low, high
