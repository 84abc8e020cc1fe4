"""Reads as an array what `np.asarray` would refuse, or would read without its mask."""

import sys
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

_NUMBERS, _LISTS = {float, int, bool}, {list, tuple}
_MOST_AXES = 9  # as in binding.c
_Gaps = list[tuple[tuple[int, ...], Any]]  # where a part lies in the whole, and its mask


def read(value: Any) -> np.ndarray:
    """A plain array or, if any entry is masked, None or pandas' NA, a masked array."""
    gaps: _Gaps = []
    array = np.asarray(_unwrapped(value, (), gaps))
    if not gaps:
        return array
    masked = np.zeros(array.shape, bool)
    for position, mask in gaps:
        masked[position] = mask
    return np.ma.array(array, mask=masked)


def _is_plain(value: Any) -> bool:
    """The usual arguments, which are told an axis at a time, since visiting each list takes longer than reading it."""
    if type(value) is np.ndarray:
        return value.dtype.kind != "O"
    level = [value]
    for _ in range(_MOST_AXES + 1):
        if not (kinds := set(map(type, level))) <= _LISTS:
            return all(kind in _NUMBERS or issubclass(kind, np.generic) for kind in kinds)
        level = list(chain.from_iterable(level))
    return False


def _unwrapped(value: Any, position: tuple[int, ...], gaps: _Gaps) -> Any:
    """`value` as plain arrays and numbers in lists. It imports nothing, as a library's objects come with it loaded."""
    if _is_plain(value):
        return value
    if isinstance(value, Sequence) and not isinstance(value, str | bytes | memoryview):
        return [_unwrapped(item, (*position, index), gaps) for index, item in enumerate(value)]
    if value is None or ((pandas := sys.modules.get("pandas")) and value is pandas.NA):
        gaps.append((position, True))
        return 0
    array = np.asanyarray(value.detach() if getattr(value, "requires_grad", False) else value)
    if hasattr(value, "isna") and (array.dtype == object or np.asarray(value.isna()).any()):
        return _unwrapped(np.asarray(value.astype(object)).tolist(), position, gaps)  # NumPy would take NA for NaN
    if type(array) is not np.ndarray and np.ma.is_masked(array):
        gaps.append((position, np.ma.getmaskarray(array)))
    array = np.asarray(array)
    if array.dtype == object and array.ndim and any(item is None or hasattr(item, "__len__") for item in array.flat):
        return _unwrapped(array.tolist(), position, gaps)  # an array of sequences, or one with gaps
    return array
