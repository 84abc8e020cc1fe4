"""What the reference knows of one operation."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from rnngen.compiler.reference.tape import Pull

Array = np.ndarray
Shape = tuple[int, ...]
Result = tuple[Array, Sequence[Pull | None]]  # the value, and what it passes back to each argument


class Accuracy(Enum):
    EXACT = "only moves or picks numbers"
    ROUNDED = "is exact where the result is whole"
    APPROXIMATED = "may be off even there"


class Primitive(NamedTuple):
    """Both functions take the operands in order, and the constant arguments by name.

    `apply` takes arrays whose first axis is the batch, and trusts that they fit. `shape` takes their shapes without
    that axis. A recurrence's shape is found from below, so where the operands' lengths do not fit it gives what the
    least that fit would. For a rank that cannot fit it may raise `ValueError` or `IndexError`.
    """

    apply: Callable[..., Result]
    shape: Callable[..., Shape]
    accuracy: Accuracy = Accuracy.EXACT


def require(fits: bool) -> None:
    if not fits:
        raise ValueError("no operands of these ranks fit")


def from_start(axis: int, rank: int) -> int:
    """A negative axis as a positive one. Raises `IndexError` if there is no such axis."""
    return range(rank)[axis]


def covering(*shapes: Shape) -> Shape:
    """The highest rank among the shapes, with the longest axes that it has. Operands that fit broadcast to it."""
    rank = max(map(len, shapes))
    return tuple(map(max, zip(*(shape for shape in shapes if len(shape) == rank), strict=True)))
