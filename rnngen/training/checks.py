"""Checks of the user's arrays, made once, whose errors give the name and the position of what is wrong."""

import math
import os
import sys
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from numbers import Integral, Real
from types import ModuleType
from typing import Any

import numpy as np

from rnngen import limits
from rnngen.compiler.builder import cache
from rnngen.errors import RnngenError


class DataError(RnngenError, ValueError):
    """Data, weights or options that do not suit the model."""


def as_numbers(what: str, value: Any, has_gaps: bool = False) -> np.ndarray:
    """Reads arrays, nested lists, tensors and pandas' tables and columns.

    A pandas NA becomes NaN. So do None and masked entries, where there may be gaps.
    """
    array = _as_array(what, value, has_gaps)
    if array.dtype == object and (array.ndim or has_gaps):  # pandas' nullable types, or columns of differing types
        missing = getattr(sys.modules.get("pandas"), "NA", math.nan)
        items = _as_array(
            what,
            [math.nan if item is missing or (has_gaps and item is None) else item for item in array.flat],
            has_gaps,
        )
        array = items.reshape(array.shape + items.shape[1:])
    if array.dtype.kind not in "biuf":
        strangers = (type(item).__name__ for item in array.flat if not isinstance(item, int | float | np.number))
        kind = next(strangers, "integers beyond 64 bits") if array.dtype == object else array.dtype.name
        raise DataError(f"{what} must hold real numbers, not {kind}")
    return array


def _as_array(what: str, value: Any, has_gaps: bool) -> np.ndarray:
    tensor = loaded_type("torch", "Tensor")
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):  # np.asarray would drop the mask
        if not has_gaps or value.dtype.kind not in "biuf":
            hint = "fill them in, and mark padding with 'lengths' instead; or declare the input with '| None'"
            raise DataError(f"{what} has masked entries; {hint}")
        return np.where(value.mask, np.float32(math.nan), value.data)
    if isinstance(value, list | tuple) and _holds(value, (np.ma.MaskedArray, tensor)):
        value = [_as_array(f"{what}[{index}]", item, has_gaps) for index, item in enumerate(value)]
    try:
        if isinstance(value, tensor):  # NumPy lacks bfloat16
            value = (value.float() if "bfloat" in str(value.dtype) else value).numpy(force=True)
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise DataError(f"{what} is not an array of numbers: {error}") from None


def _holds(items: Sequence[Any], wanted: tuple[Any, ...]) -> bool:
    """At any depth of lists. It looks at a whole axis at a time, since visiting each list is slow."""
    for _ in range(2 + limits.RANK):  # sequences, steps and a value's own axes
        kinds = set(map(type, items))
        if any(issubclass(kind, wanted) for kind in kinds):
            return True
        if not any(issubclass(kind, list | tuple) for kind in kinds):
            break
        items = list(chain.from_iterable(item for item in items if isinstance(item, list | tuple)))
    return False


def loaded_type(package: str, name: str) -> Any:
    """For `isinstance`. No value can be of a package that is not imported yet, so it stays that way."""
    return getattr(sys.modules.get(package), name, ())


def subscript(position: Any) -> str:
    return f"[{', '.join(map(str, position))}]" if len(position) else ""


def check_names(what: str, given: Any, needed: Collection[str], known: Collection[str]) -> None:
    if not isinstance(given, Mapping):
        raise DataError(f"{what} must be a dict by name, not {type(given).__name__}")
    faults = []
    if missing := [name for name in needed if name not in given]:
        faults.append(f"lacks {', '.join(map(repr, missing))}")
    if unknown := [name for name in given if name not in known]:
        faults.append(f"has the unknown {', '.join(map(repr, unknown))}")
    if faults:
        raise DataError(f"{what} {' and '.join(faults)}; the model takes: {', '.join(known) or 'nothing'}")


def module_of(model: Any) -> ModuleType:
    """Compiles a shipped name or a path, with the file's own constants and in float32."""
    if isinstance(model, str | os.PathLike):
        return cache.compile(model)
    if not hasattr(model, "spec"):
        raise TypeError(f"model must be a shipped name, a path or a compiled module, not {type(model).__name__}")
    return model


def spec_of(model: ModuleType) -> Any:
    if not hasattr(model, "spec"):
        raise TypeError(f"model must be a compiled module, as from rnngen.compile, not {type(model).__name__}")
    return model.spec


def checked_params(what: str, params: Any, shapes: Mapping[str, tuple[int, ...]], dtype: str) -> dict[str, np.ndarray]:
    """A copy in `dtype`, if `params` has exactly these names and shapes, and finite values."""
    check_names(what, params, shapes, shapes)
    copies = {}
    for name, shape in shapes.items():
        array = as_numbers(f"{what}: {name}", params[name])
        if array.shape != shape:
            raise DataError(f"{what}: {name} must have shape {shape}, not {array.shape}")
        with np.errstate(over="ignore"):
            copies[name] = np.array(array, dtype, order="C")
        if not (finite := np.isfinite(copies[name])).all():
            at = np.unravel_index(finite.argmin(), shape)
            raise DataError(f"{what}: {name}{subscript(at)} is {array[at]}, but must be finite in {dtype}")
    return copies


def check_count(what: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise DataError(f"{what} must be a whole number of at least {least}, not {value!r}")


def check_range(what: str, value: Any, below: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < below:
        raise DataError(f"{what} must be a number of at least 0 and below {below}, not {value!r}")
