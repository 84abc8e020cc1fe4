"""How far a correct result may be from the reference's, for packages and exports alike.

A difference within a tight tolerance always passes. A larger one is a fault, or else it is rounding that the
model magnifies: by cancellation, by chaos, or by tipping a value over a kink. To tell which, the reference is
run again with rounding errors of its own. A difference far beyond what those do is a fault. If they move the
result too much, it is drowned, and cannot be judged by.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Generic, TypeVar

import numpy as np

from rnngen.compiler.reference import Reference, Rounding
from rnngen.compiler.syntax.tree import Source
from rnngen.compiler.verification.store import Array, blocks, extent

# Relative to an array's largest element: what always passes, and the most that rounding can excuse.
TIGHT = {"float32": 1e-5, "float64": 1e-12}
LOOSE = {"float32": 2e-3, "float64": 1e-8}

ULPS = (8, -8, 8, -8)  # the errors put into the reference
MARGIN = 4  # how many times their effect a difference may be

_Name = TypeVar("_Name")
_Values = TypeVar("_Values", bound=Array)


def rounded_references(
    source: Source, dtype: str, ulps: Sequence[int] = ULPS, in_range: bool = True
) -> Iterator[Reference]:
    """`ulps` come in opposite pairs with one seed, so that one of the two moves toward a kink."""
    for run, amount in enumerate(ulps):
        yield Reference(source, Rounding(dtype, amount, run // 2, in_range))


class Expected(Generic[_Values]):
    """One result of the reference, with its tolerance. Elements that are not finite are unknown, and always pass.

    With `steps`, the first axis is time, and each step is held to the size and the noise of those up to it.
    A result that is zero on paper is all rounding, so what rounding may excuse is relative to at least `usual`.
    A difference below `floor` always passes.
    """

    def __init__(self, values: _Values, dtype: str, steps: int = 1, usual: float = 1, floor: float = 0) -> None:
        self.values, self._dtype, self._steps, self._usual = values, dtype, steps, usual
        self._compared: tuple[Array, np.ndarray] | None = None
        sizes = self._distances(np.zeros(())) if steps > 1 else np.array([extent(values).largest])
        self._sizes = np.maximum.accumulate(sizes)
        self._most = np.maximum(LOOSE[dtype] * np.maximum(self._sizes, usual), floor)
        self.allowed = np.maximum(TIGHT[dtype] * self._sizes, floor)  # at each step

    def allow_for(self, rounded: Array) -> None:
        """Widens the tolerance by the same result of one of the `rounded_references`."""
        noise = np.maximum.accumulate(self._distances(rounded))
        self.allowed = np.maximum(self.allowed, TIGHT[self._dtype] * self._sizes + MARGIN * noise)

    @property
    def drowned(self) -> np.ndarray:
        """At each step, whether rounding has done too much by then."""
        return np.logical_or.accumulate(self.allowed > self._most)

    def admits(self, actual: Array) -> bool:
        return bool((self._distances(actual) <= self.allowed).all())

    def mismatch(self, actual: Array) -> str:
        return f"off by {self._distances(actual).max():.1e} in values up to {self._sizes[-1]:.1e}"

    def relative_error(self, actual: Array) -> float:
        error, size = float(self._distances(actual).max()), float(self._sizes[-1])
        return error / ((size if error <= LOOSE[self._dtype] * size else max(size, self._usual)) or 1)

    def _distances(self, actual: Array) -> np.ndarray:
        """The largest difference at each step. A result is judged several times, and read once."""
        if self._compared and self._compared[0] is actual:
            return self._compared[1]
        if self._steps > 1 or actual.shape != self.values.shape:
            return _distances(np.asarray(actual), np.asarray(self.values), self._steps)
        pairs = zip(blocks(actual), blocks(self.values), strict=True)
        self._compared = actual, reduce(np.maximum, (_distances(*pair) for pair in pairs), np.zeros(1))
        return self._compared[1]


@np.errstate(all="ignore")
def _distances(actual: np.ndarray, expected: np.ndarray, steps: int = 1) -> np.ndarray:
    """A NaN is infinitely far."""
    off = np.abs(actual - expected).reshape(steps, -1)
    if not np.isfinite(largest := off.max(axis=1, initial=0)).all():
        largest = np.max(off, axis=1, where=np.isfinite(expected).reshape(off.shape), initial=0)
    return np.where(np.isnan(largest), np.inf, largest.astype(float))


def differing_bits(first: Mapping[_Name, Array], second: Mapping[_Name, Array]) -> list[_Name]:
    """Of two ways to compute the same results, for which there is no tolerance."""

    def are_equal(a: Array, b: Array) -> bool:
        pairs = zip(blocks(a), blocks(b), strict=True)
        return a.shape == b.shape and all((x == y).all() or np.array_equal(x, y, equal_nan=True) for x, y in pairs)

    return [name for name in first if not are_equal(first[name], second[name])]
