"""Turns what the caller passed into the arrays that the C takes, or says what is wrong with it.

Clean arrays never come here: the binding recognises them by itself.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ._reading import read
from ._records import Array

LONGEST = 2**31 - 1  # steps


def numbers(what: str, value: Any) -> np.ndarray:
    if value is None:
        raise TypeError(f"{what} is missing")
    try:
        array = read(value)
    except (ValueError, TypeError, RuntimeError) as error:
        hint = "; pad sequences to one length and pass lengths=" if "inhomogeneous" in str(error) else ""
        raise ValueError(f"{what} is not an array of numbers ({error}){hint}") from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{what} must hold real numbers, not {array.dtype.name}")
    return array


def _first(flags: np.ndarray) -> tuple[tuple[int, ...], str]:
    """The position of the first that is set, and that as a subscript."""
    position = tuple(map(int, np.unravel_index(flags.argmax(), flags.shape)))
    return position, f"[{', '.join(map(str, position))}]" if position else ""


def _shaped(what: str, value: Any, shape: tuple[int, ...], real: Any, filling: Any = np.int8(-1)) -> np.ndarray:  # noqa: B008
    """`real` is false in the padding, along the first axes. Only there may entries be masked."""
    array = numbers(what, value)
    if array.shape != shape:
        raise ValueError(f"{what} must have shape {shape}, not {array.shape}")
    if type(array) is np.ndarray:
        return array
    masked = np.ma.getmaskarray(array)
    if (wrong := (masked.T & np.transpose(real)).T).any():
        raise ValueError(
            f"{what} has masked entries: {what.split()[-1]}{_first(wrong)[1]} has no value; "
            "fill them in, and mark padding with lengths= instead"
            + "; or declare the input with '| None'"
            * what.startswith("input")
        )
    return np.where(masked, filling, np.asarray(array))


def reals(what: str, value: Any, shape: tuple[int, ...], dtype: np.dtype, real: Any = True) -> np.ndarray:
    with np.errstate(all="ignore"):  # padding may hold anything
        return np.require(_shaped(what, value, shape, real), dtype, ["C", "A", "E"])


def integers(what: str, value: Any, shape: tuple[int, ...], low: int, high: int, real: Any = True) -> np.ndarray:
    """Whole numbers from `low` to `high`, checked before any cast, wherever `real` is set. Others become -1."""
    array = _shaped(what, value, shape, real)
    wide = array.astype(np.float64) if array.dtype.kind in "bf" else array
    with np.errstate(invalid="ignore"):
        right = (wide >= low) & (wide <= high) & (wide % 1 == 0)
    if (wrong := ~right & real).any():
        position, place = _first(wrong)
        raise ValueError(f"{what}{place} is {array[position]}, but must be a whole number from {low} to {high}")
    return np.require(np.where(right, wide, np.int64(-1)), np.int64, ["C", "A", "E"])


def with_gaps(
    what: str, value: Any, shape: tuple[int, ...], dtype: np.dtype, classes: int | None, real: Any = True
) -> np.ndarray:
    """An input that may have gaps, with NaN in them, or as labels -1. One that is left out is all gaps."""
    if value is None:
        return np.full(shape, -1, np.int64) if classes else np.full(shape, np.nan, dtype)
    array = _shaped(what, value, shape, False, np.float32(np.nan))
    if not classes:
        return reals(what, array, shape, dtype)
    with np.errstate(invalid="ignore"):
        return integers(what, np.where(array >= 0, array, np.int8(-1)), shape, -1, classes - 1, real)


def real_part(array: Array, steps: int, lengths: np.ndarray | None) -> Any:
    """Which of its sequences, or of their steps, are not padding."""
    if lengths is None:
        return steps != 0
    return np.arange(steps) < lengths[:, None] if array.per_step else lengths > 0


def names(what: str, given: Any, known: Collection[str], needed: Mapping[str, Any] | None = None) -> None:
    if not isinstance(given, Mapping):
        raise TypeError(f"{what} must be a dict of arrays by name, not {type(given).__name__}")
    faults = [f"lacks {name!r} of shape {shape}" for name, shape in (needed or {}).items() if name not in given]
    faults += [f"has the unknown entry {name!r}" for name in given if name not in known]
    if faults:
        raise ValueError(f"{what} {' and '.join(faults)}; the model has: {', '.join(known) or 'none'}")


def batch_and_steps(inputs: dict[str, Any], arrays: Mapping[str, Array], lengths: Any) -> tuple[int, int]:
    """B and T, from the first input that shows them, or else from the lengths. What it reads, it leaves read."""
    batch = steps = None
    for name, value in inputs.items():
        if value is None or steps is not None:
            continue
        inputs[name] = numbers(f"input {name}", value)
        array, shape = arrays[name], inputs[name].shape
        axes = 1 + array.per_step
        if len(shape) != axes + len(array.shape):
            wanted = ", ".join(map(str, ("B", "T")[:axes] + array.shape))
            hint = "; a one-hot input is passed as integers" if array.classes and len(shape) > axes else ""
            hint += f"; for one sequence pass {name}[None]" if len(shape) == axes + len(array.shape) - 1 else ""
            raise ValueError(f"input {name} must have shape ({wanted}), not {shape}{hint}")
        batch, steps = shape[0], shape[1] if array.per_step else None
    if steps is None and lengths is not None:
        given = numbers("lengths", lengths)
        batch = given.size if batch is None else batch
        steps = int(integers("lengths", given, (batch,), 0, LONGEST).max(initial=0))
    if batch is None or steps is None:
        raise TypeError("no input has a value for each step, so pass lengths= to say how many steps to run")
    return batch, steps
