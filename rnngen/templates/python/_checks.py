"""Turns what the caller passed into the arrays that the C takes, or says what is wrong with it.

Clean arrays never come here: the binding recognises them by itself.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

LONGEST = 2**31 - 1  # steps


class Array(NamedTuple):
    """An input, an output or an entry of the state."""

    shape: tuple[int, ...]  # after the axes for the batch and for the steps
    per_step: bool = False
    classes: int | None = None  # if it holds integer labels

    def full_shape(self, batch: int, steps: int) -> tuple[int, ...]:
        """A negative size stands for an axis that is left out."""
        return tuple(size for size in (batch, steps)[: 1 + self.per_step] if size >= 0) + self.shape


def numbers(what: str, value: Any) -> np.ndarray:
    if value is None:
        raise TypeError(f"{what} is missing")
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(
            f"{what} is not an array of numbers ({error}); pad sequences to one length and pass lengths="
        ) from None
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{what} must hold real numbers, not {array.dtype.name}")
    return array


def shaped(what: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = numbers(what, value)
    if array.shape != shape:
        raise ValueError(f"{what} must have shape {shape}, not {array.shape}")
    return array


def reals(what: str, value: Any, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    with np.errstate(all="ignore"):  # padding may hold anything
        return np.require(shaped(what, value, shape), dtype, ["C", "A", "E"])


def integers(what: str, value: Any, shape: tuple[int, ...], low: int, high: int, real: Any = True) -> np.ndarray:
    """Whole numbers from `low` to `high`, checked before any cast, wherever the mask `real` is set."""
    array = shaped(what, value, shape)
    wide = array.astype(np.float64) if array.dtype.kind in "bf" else array
    with np.errstate(invalid="ignore"):
        right = (wide >= low) & (wide <= high) & (wide % 1 == 0)
    wrong = ~right & real
    if wrong.any():
        position = tuple(map(int, np.argwhere(wrong)[0]))
        place = f"[{', '.join(map(str, position))}]" if position else ""
        raise ValueError(f"{what}{place} is {array[position]}, but must be a whole number from {low} to {high}")
    return np.require(np.where(right, wide, 0), np.int64, ["C", "A", "E"])


def names(what: str, given: Any, known: Collection[str], needed: Mapping[str, Any] | None = None) -> None:
    if not isinstance(given, Mapping):
        raise TypeError(f"{what} must be a dict of arrays by name, not {type(given).__name__}")
    faults = [f"lacks {name!r} of shape {shape}" for name, shape in (needed or {}).items() if name not in given]
    faults += [f"has the unknown entry {name!r}" for name in given if name not in known]
    if faults:
        raise ValueError(f"{what} {' and '.join(faults)}; the model has: {', '.join(known) or 'none'}")


def batch_and_steps(inputs: Mapping[str, Any], arrays: Mapping[str, Array], lengths: Any) -> tuple[int, int]:
    """B and T, from the first input that shows them, or else from the lengths."""
    batch = steps = None
    for name, value in inputs.items():
        if value is None or steps is not None:
            continue
        array, shape = arrays[name], numbers(f"input {name}", value).shape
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
