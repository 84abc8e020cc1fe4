"""Imitates the rounding of a floating-point type, to measure how far rounding alone can move a result."""

from dataclasses import dataclass

import numpy as np

_MIX = np.uint64(0x9E3779B97F4A7C15)  # odd, with no pattern in its bits: 2^64 over the golden ratio
_BLOCK = 2**15  # elements
_GRID = 256  # multiples of 1/256 are taken to be exact, so that counters and masks stay whole


@dataclass(frozen=True)
class Rounding:
    dtype: str
    ulps: float  # the largest relative error, in units of the type's epsilon; its sign flips every error
    seed: int
    in_range: bool = True  # whether the type's range applies too

    def factor(self, place: int) -> float:
        """An error that goes by a term's place and not by its value. Equal terms that were computed in different
        ways need not cancel."""
        hashed = (place + self.seed + 1) * int(_MIX) % 2**64
        return 1 + (hashed / 2**63 - 1) * self.ulps * float(np.finfo(self.dtype).eps)

    def __call__(self, data: np.ndarray, may_be_exact: bool = True) -> np.ndarray:
        """As with real rounding, equal numbers move equally."""
        if data.size > _BLOCK:  # its temporaries are many
            return self.in_place(np.array(data, order="C"), may_be_exact)
        kind = np.finfo(self.dtype)
        size = np.abs(data)
        hashed = (size.view(np.uint64) + np.uint64(self.seed)) * _MIX
        hashed = (hashed ^ (hashed >> np.uint64(32))) * _MIX
        error = hashed.view(np.int64) * (self.ulps * float(kind.eps) / 2**63)
        if may_be_exact:
            error[(size * _GRID % 1 == 0) & (size < 2**16)] = 0
        moved = data * (1 + error)
        if not self.in_range:
            return moved
        return np.where(size > kind.max, data * np.inf, np.where(size < kind.tiny, 0, moved))

    def in_place(self, data: np.ndarray, may_be_exact: bool = True) -> np.ndarray:
        """For an array whose elements lie in order."""
        for block in np.split(data.reshape(-1), range(_BLOCK, data.size, _BLOCK)):
            block[:] = self(block, may_be_exact)
        return data
