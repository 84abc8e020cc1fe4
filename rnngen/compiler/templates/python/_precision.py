"""The `precision` of frozen weights, and how far it moves the outputs."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ._records import Arrays, Spec

_BATCH, _STEPS = 4, 64
SAMPLE = f"{_BATCH} random sequences of {_STEPS} steps"


def checked(precision: Any, dtype: str) -> str:
    if precision is None:
        return dtype
    if not isinstance(precision, str) or precision not in (dtype, "int8"):
        raise ValueError(f"precision must be 'int8' or the model's own {dtype!r}, not {precision!r}")
    if precision == "int8" and dtype != "float32":
        raise ValueError(f"precision 'int8' needs a model in float32, and this one is in {dtype}")
    return precision


def samples(spec: Spec) -> Iterator[dict[str, Any]]:
    """Arguments for `forward`, always the same: standard normal, and then positive for a model that needs that."""
    rng = np.random.default_rng(0)
    for positive in (False, True):
        arguments: dict[str, Any] = {"lengths": np.full(_BATCH, _STEPS), "threads": 1}
        for name in spec.forward.inputs:
            array = spec.inputs[name]
            shape = array.full_shape(_BATCH, _STEPS)
            if array.classes:
                arguments[name] = rng.integers(array.classes, size=shape)
            else:
                arguments[name] = rng.uniform(0.1, 0.9, shape) if positive else rng.standard_normal(shape)
            if name in spec.gaps and array.per_step:  # a model may only copy what it is given, and work in the gaps
                arguments[name][:, _STEPS // 2 :] = -1 if array.classes else np.nan
        yield arguments


def errors(found: Arrays, exact: Mapping[str, np.ndarray]) -> dict[str, float]:
    return {name: _error(found[name], values) for name, values in exact.items()}


def _error(found: np.ndarray, exact: np.ndarray) -> float:
    """The largest difference over the largest size, where `exact` is finite. Of indices, the share that differ."""
    known = np.isfinite(exact)
    if not known.any():
        return np.nan
    if exact.dtype.kind == "i":
        return float(np.mean(found != exact))
    wanted = exact[known].astype(float)
    difference, size = float(np.abs(found[known] - wanted).max()), float(np.abs(wanted).max())
    return difference and (difference / size if size and np.isfinite(difference) else np.inf)
