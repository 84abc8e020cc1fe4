"""Reverse-mode differentiation of NumPy arrays: a list of what was computed, read backwards.

Every array has the batch as its first axis, of length 1 where all sequences share the value.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rnngen.compiler.reference.rounding import Rounding

_LARGE_PRODUCT = 2**26  # multiplications


@dataclass(frozen=True)
class Scatter:
    """A gradient that is zero but at `index`, which names no element twice."""

    index: Any
    values: np.ndarray


@dataclass(frozen=True)
class Outer:
    """The gradient `adjoint.T @ vectors` of a shared matrix. Those of all steps are taken in one product."""

    adjoint: np.ndarray
    vectors: np.ndarray
    transposed: bool
    columns: np.ndarray | None = None  # the only ones that `vectors` has, if all others are zero


Term = np.ndarray | Scatter | Outer
Pull = Callable[[np.ndarray, np.ndarray], Term]  # the result's adjoint and the result -> an argument's term


def mul_no_nan(adjoint: np.ndarray, derivative: np.ndarray | float) -> np.ndarray:
    """A zero adjoint gives zero, even against an infinite or NaN derivative."""
    return np.where(adjoint == 0, 0.0, adjoint * derivative)


def multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a @ b`. BLAS gets only the large ones: its threads stall at every call while a compiler has the cores."""
    if a.size * b.shape[-1] > _LARGE_PRODUCT:
        return a @ b
    return np.einsum("...ik,...kj->...ij", a, b)


def product(adjoint: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`adjoint @ matrix`, with the rule of `mul_no_nan` for each term."""
    result = multiply(adjoint, matrix)
    if np.isfinite(result).all():
        return result
    wild = ~np.isfinite(matrix)
    touched = (adjoint != 0).astype(float) @ wild.astype(float) > 0
    return np.where(touched, np.nan, adjoint @ np.where(wild, 0.0, matrix))


def with_rank(data: np.ndarray, rank: int) -> np.ndarray:
    """Adds axes of length 1 at the end, which is how a batch of scalars meets a batch of vectors."""
    return data.reshape(data.shape + (1,) * (rank - data.ndim))


class Value:
    __slots__ = ("_outers", "_sum", "data", "transpose_of", "wanted")

    def __init__(self, data: np.ndarray, wanted: bool = False) -> None:
        self.data = data
        self.wanted = wanted  # whether a gradient is to reach it
        self.transpose_of: Value | None = None  # a shared matrix, which then takes the `Outer` terms of both
        self._sum: np.ndarray | None = None
        self._outers: list[Outer] = []

    def add(self, term: Term) -> None:
        if isinstance(term, Outer):
            if self.transpose_of:
                self.transpose_of.add(replace(term, transposed=not term.transposed))
            else:
                self._outers.append(term)
            return
        if self._sum is None:
            self._sum = np.zeros(self.data.shape)
        if isinstance(term, Scatter):
            self._sum[term.index] += term.values
            return
        if term.shape != self.data.shape:
            own = with_rank(self.data, term.ndim).shape
            spread = tuple(axis for axis, length in enumerate(own) if length == 1 and term.shape[axis] != 1)
            term = term.sum(spread, keepdims=True)
            term = term.reshape(term.shape[: self.data.ndim])
        self._sum += term

    def take_adjoint(self) -> np.ndarray | None:
        """The sum of the terms added so far, which are then forgotten. None if there were none."""
        outers, self._outers = self._outers, []
        for transposed in (False, True):
            if terms := [term for term in outers if term.transposed == transposed and term.columns is None]:
                adjoints = np.concatenate([term.adjoint for term in terms])
                vectors = np.concatenate([term.vectors for term in terms])
                matrix = product(adjoints.T, vectors)
                matrix = (matrix.T if transposed else matrix)[None]
                self._sum = matrix if self._sum is None else np.add(self._sum, matrix, out=self._sum)
        for term in (term for term in outers if term.columns is not None):
            part, every = product(term.adjoint.T, term.vectors)[None], slice(None)
            index = (every, term.columns) if term.transposed else (every, every, term.columns)
            self.add(Scatter(index, part.swapaxes(1, 2) if term.transposed else part))
        adjoint, self._sum = self._sum, None
        return adjoint

    def take_gradient(self) -> np.ndarray:
        """As `take_adjoint`, with zeros for None."""
        adjoint = self.take_adjoint()
        return np.zeros(self.data.shape) if adjoint is None else adjoint


class Tape:
    def __init__(self, rounding: Rounding | None) -> None:
        self.rounding = rounding
        self._entries: list[tuple[Value, list[tuple[Value, Pull]]]] = []

    def record(self, data: np.ndarray, args: Sequence[Value], pulls: Sequence[Pull | None]) -> Value:
        """A result. An argument whose pull is None gets no gradient from it."""
        links = [(arg, pull) for arg, pull in zip(args, pulls, strict=True) if pull and arg.wanted]
        result = Value(data, bool(links))
        if links:
            self._entries.append((result, links))
        return result

    def count_non_finite(self) -> int:
        return sum(int(np.sum(~np.isfinite(value.data))) for value, _ in self._entries)

    def sweep(self, seeds: Sequence[tuple[Value, np.ndarray]]) -> None:
        """Adds to the adjoint of each leaf, given those of some results. It can be run again."""
        for value, adjoint in seeds:
            if value.wanted:
                value.add(adjoint)
        places = itertools.count()
        for value, links in reversed(self._entries):
            g = value.take_adjoint()
            if g is not None and g.any():
                g = self.rounding(g) if self.rounding else g
                for arg, pull in links:
                    arg.add(pull(g * self.rounding.factor(next(places)) if self.rounding else g, value.data))
