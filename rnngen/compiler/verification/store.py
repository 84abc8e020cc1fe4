"""Keeps large arrays in temporary files, and reads them a block at a time.

Verification compares several sets of gradients, in two precisions, and each set is as large as the weights.
"""

import functools
import os
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

LARGE = 2**18  # elements
_BLOCK = 2**15  # elements, so that the temporaries of a comparison stay in the CPU's cache

_Name = TypeVar("_Name")


class Extent(NamedTuple):
    is_finite: bool
    largest: float  # the size of the largest finite element


class Stored:
    """NumPy's functions take it as an array, and then read all of it."""

    def __init__(self, array: np.ndarray, folder: Path | None) -> None:
        self.shape, self.dtype, self.size = array.shape, array.dtype, array.size
        descriptor, name = tempfile.mkstemp(prefix="rnngen-array-", dir=folder)
        self._path = Path(name)
        weakref.finalize(self, self._path.unlink, missing_ok=True)
        with os.fdopen(descriptor, "wb") as file:
            for block in blocks(array):
                file.write(block.data)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        whole = np.empty(self.size, dtype or self.dtype)
        for number, block in enumerate(self.blocks()):
            whole[number * _BLOCK : (number + 1) * _BLOCK] = block
        return whole.reshape(self.shape)

    def blocks(self) -> Iterator[np.ndarray]:
        with self._path.open("rb") as file:
            while content := file.read(_BLOCK * self.dtype.itemsize):
                yield np.frombuffer(content, self.dtype)

    @functools.cached_property
    def extent(self) -> Extent:
        return _extent(self)


Array = np.ndarray | Stored


def stored(arrays: Mapping[_Name, Any], folder: Path | None) -> dict[_Name, Any]:
    """With those that are large in `folder`, which by default is the system's."""
    return {
        name: Stored(array, folder) if isinstance(array, np.ndarray) and array.size >= LARGE else array
        for name, array in arrays.items()
    }


def loaded(arrays: Mapping[_Name, Array]) -> dict[_Name, np.ndarray]:
    return {name: np.asarray(array) for name, array in arrays.items()}


def blocks(array: Array) -> Iterator[np.ndarray]:
    """Its elements in order. Arrays of one size are cut alike."""
    if isinstance(array, Stored):
        return array.blocks()
    flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
    return (flat[start : start + _BLOCK] for start in range(0, array.size, _BLOCK))


def extent(array: Array) -> Extent:
    return array.extent if isinstance(array, Stored) else _extent(array)


def _extent(array: Array) -> Extent:
    is_finite, largest = True, 0.0
    for block in blocks(array):
        if not np.isfinite(top := np.abs(block).max()):
            is_finite, top = False, np.max(np.abs(block), where=np.isfinite(block), initial=0)
        largest = max(largest, float(top))
    return Extent(is_finite, largest)
