"""What a model that reads t or draws is told of each sequence: its steps so far, its key, and whether it is training.

clock.h has the layout.
"""

import os
from typing import Any

import numpy as np

from . import _checks as checks

NAME, SIZE = "t", 6  # of the input. The state's entry for the steps has the same name
BITS = 22
MOST_STEPS = 2 ** (2 * BITS) - 1

_SHIFTS, _MASK = np.arange(3, dtype=np.uint64) * np.uint64(BITS), np.uint64(2**BITS - 1)
_ROW_STEP = np.uint64(0x9E3779B97F4A7C15)  # from one row's key to the next: odd, and with no pattern in its bits


def keys(seed: Any, batch: int) -> np.ndarray:
    """One seed gives each row a key of its own, and row 0 the seed itself. Several seeds are the keys."""
    if seed is None:
        seed = int.from_bytes(os.urandom(8))
    seeds = np.asarray(seed, object if isinstance(seed, int | list | tuple) else None)
    is_whole = seeds.dtype.kind in "iu" or all(type(each) is int or isinstance(each, np.integer) for each in seeds.flat)
    if (
        not is_whole
        or seeds.shape not in ((), (batch,))
        or not all(0 <= int(f(initial=0)) < 2**64 for f in (seeds.min, seeds.max))
    ):
        raise ValueError(f"seed must be a whole number from 0 to 2**64 - 1, or one for each sequence, not {seed!r:.60}")
    return seeds.astype(np.uint64) + np.arange(batch, dtype=np.uint64) * (_ROW_STEP * np.uint64(not seeds.shape))


def steps_so_far(value: Any, shape: tuple[int, ...]) -> np.ndarray:
    return np.zeros(shape, np.int64) if value is None else checks.integers("state t", value, shape, 0, MOST_STEPS)


def is_training(value: Any, default: bool) -> bool:
    if np.shape(value) or value not in (None, False, True):
        raise ValueError(f"training must be True or False, not {value!r:.60}")
    return default if value is None else bool(value)


def clocks(steps: np.ndarray, keys: np.ndarray, training: bool, dtype: np.dtype) -> np.ndarray:
    pieces = np.empty((len(steps), SIZE), dtype)
    pieces[:, :2] = steps.astype(np.uint64)[:, None] >> _SHIFTS[:2] & _MASK
    pieces[:, 2:5] = keys[:, None] >> _SHIFTS & _MASK
    pieces[:, 5] = training
    return pieces


def after(clock: np.ndarray, steps: int) -> np.ndarray:
    """One sequence's clock, at another number of steps so far."""
    clock = clock.copy()
    clock[1], clock[0] = divmod(steps, 2**BITS)
    return clock
