"""What a value is at one step, and the rules of shapes that many operations share."""

import math
from collections.abc import Iterable, Sequence
from enum import Enum
from typing import NamedTuple

from rnngen.compiler.ir.sizes import Size, spell

Shape = tuple[int, ...]  # a length that comes from the file's constants is a `Size`
Axes = tuple[int, ...]  # counted from 0, in rising order


class Element(Enum):
    REAL = "real"
    INDEX = "index"  # a position along an axis, or -1 for none. It has no gradient.
    TEST = "test"  # true or false


class Type(NamedTuple):
    shape: Shape
    element: Element = Element.REAL

    def __str__(self) -> str:
        return self.element.value + f"[{', '.join(map(spell, self.shape))}]" * bool(self.shape)


class ShapeError(Exception):
    """The operands do not fit. Analysis adds the place."""


def describe(shape: Shape) -> str:
    if len(shape) < 2:
        return f"a vector of {shape[0]}" if shape else "a scalar"
    return f"a {' x '.join(map(str, shape))} {'matrix' if len(shape) == 2 else 'array'}"


def count(shape: Iterable[int]) -> int:
    """The number of elements as a plain int, for where its expression is not wanted."""
    return math.prod(map(int, shape))


def common_shape(a: Shape, b: Shape) -> Shape:
    """The shape in which two values meet element by element."""
    if not a or not b:
        return a or b
    if len(a) != len(b):
        hint = "give both the same number of axes with None, as in v[:, None, None] or M[..., None]"
        if len(a) + len(b) == 3:
            hint = "write W @ v for a matrix product, or v[:, None] or v[None, :] to repeat the vector"
        raise ShapeError(f"{describe(a)} meets {describe(b)} element by element; {hint}")
    if any(m != n and 1 not in (m, n) for m, n in zip(a, b, strict=True)):
        raise ShapeError(f"{describe(a)} meets {describe(b)} element by element; their sizes must agree")
    return tuple(map(longest, zip(a, b, strict=True)))


def longest(lengths: Iterable[int]) -> int:
    """Of equal ones, the first that has an expression."""
    return max(lengths, key=lambda length: (length, isinstance(length, Size)))


def resized(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def inserted(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis:])


def without(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(length for axis, length in enumerate(shape) if axis not in axes)


def keeping(shape: Shape, axes: Sequence[int]) -> Shape:
    """With those axes reduced to a length of 1."""
    return tuple(1 if axis in axes else length for axis, length in enumerate(shape))


def squeeze(shape: Shape) -> Shape:
    return tuple(length for length in shape if length > 1)


def axis_of(shape: Shape, axis: int) -> int:
    """An axis as it was typed, which may count from the end."""
    if not -len(shape) <= axis < len(shape):
        raise ShapeError(f"{describe(shape)} has no axis {axis}")
    return int(axis) % len(shape)


def axes_of(shape: Shape, axis: int | Sequence[int] | None) -> Axes:
    """One axis, several, or all for None."""
    if axis is None:
        return tuple(range(len(shape)))
    axes = sorted(axis_of(shape, each) for each in ([axis] if isinstance(axis, int) else axis))
    if len(set(axes)) < len(axes):
        raise ShapeError(f"an axis of {describe(shape)} is named twice")
    return tuple(axes)
