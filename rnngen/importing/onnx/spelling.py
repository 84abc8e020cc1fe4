"""Writes an array of element numbers as an expression of exactly its shape.

A part of one value is a slice, perhaps transposed or reshaped. Anything else is cut into the fewest such parts. Each
slice is tried on the numbers before it is written.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rnngen import limits
from rnngen.importing.onnx.elements import Elements, Shape, Untranslatable, Value

_MOST_PARTS = 2048
_FEW_PARTS = 4  # with more, it pays to look for a period
_LONGEST_PERIOD = 32


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def spell(numbers: np.ndarray, elements: Elements) -> str:
    """The result is a name, a call or a subscript, and so needs no brackets."""
    owners = elements.owners(numbers)
    value, is_one = elements.values[owners.flat[0]], bool((owners == owners.flat[0]).all())
    if not numbers.any():
        return f"zeros({listed(numbers.shape)})" if numbers.shape else "0"
    if is_one and np.array_equal(numbers, value.numbers):
        return _text(value)
    if 1 in numbers.shape:
        text = spell(numbers.squeeze(), elements)
        if numbers.size == 1:
            return f"reshape({text}, {listed(numbers.shape)})"
        return _subscripted(text, ["None" if length == 1 else ":" for length in numbers.shape])
    if is_one and (view := _view(value, numbers - value.first)):
        return view
    for axis, length in enumerate(numbers.shape):
        if (numbers == (first := numbers.take([0], axis))).all():
            return f"repeat({spell(first, elements)}, {length}{_axis(axis)})"
    return _in_parts(numbers, None if is_one else owners, elements)


def _text(value: Value) -> str:
    return f"argmax({value.text})" if value.classes else value.text


def _axis(axis: int) -> str:
    return f", axis={axis}" if axis else ""


def _subscripted(text: str, items: list[str]) -> str:
    while items and items[-1] == ":":
        items.pop()
    return f"{text}[{listed(items)}]" if items else text


def _reshaped(text: str, shape: Shape, wanted: Shape) -> str:
    return text if shape == wanted else f"reshape({text}, {listed(wanted)})"


def _view(value: Value, places: np.ndarray) -> str | None:
    """A slice of the value or of a reshape of it, whose axes may then be split, reordered and merged."""
    for whole in (places, places.ravel()):
        lines = (np.moveaxis(whole, axis, 0).reshape(length, -1)[:, 0] for axis, length in enumerate(whole.shape))
        runs = [run for line in lines for run in _runs(line)]
        lengths = tuple(length for length, _ in runs)
        if math.prod(lengths) != places.size or len(runs) > limits.RANK or any(stride == 0 for _, stride in runs):
            continue
        order = sorted(range(len(runs)), key=lambda axis: -abs(runs[axis][1]))
        in_order = places.reshape(lengths).transpose(order)
        units = np.gcd.accumulate([value.size, *(runs[axis][1] for axis in order), 1])
        by_strides = tuple(int(outer // inner) for outer, inner in pairwise(units) if outer > inner)
        for base in (value.shape, by_strides):
            if len(base) <= limits.RANK and (found := _slice(base, in_order.ravel())):
                text, shape = _subscripted(_reshaped(_text(value), value.shape, base), found[0]), found[1]
                if order != sorted(order):
                    text, shape = _reshaped(text, shape, in_order.shape), lengths
                    text = f"{text}.T" if len(order) == 2 else f"transpose({text}, {listed(np.argsort(order))})"
                return _reshaped(text, shape, places.shape)
    return None


def _runs(line: np.ndarray) -> list[tuple[int, int]]:
    """The lengths and strides of the nested loops that begin as this line does, the outermost first."""
    runs: list[tuple[int, int]] = []
    while len(line) > 1:
        strides = np.diff(line)
        length = int(np.argmax(np.append(strides != strides[0], True))) + 1
        runs.insert(0, (length, int(strides[0])))
        line = line[::length]
    return runs


def _slice(shape: Shape, places: np.ndarray) -> tuple[list[str], Shape] | None:
    """The subscript that picks these places in this order, and the shape of its result."""
    items, index = [], list[int | slice]()
    for length, picked in zip(shape, np.unravel_index(places, shape) if shape else (), strict=True):
        first, last, count = int(picked[0]), int(picked[-1]), len(np.unique(picked))
        if count == 1:
            items.append(str(first))
            index.append(first)
            continue
        if not (stride := (last - first) // (count - 1)):
            return None
        start = None if first == (0 if stride > 0 else length - 1) else first
        stop = last + (1 if stride > 0 else -1) if 0 <= last + stride < length else None
        index.append(slice(start, stop, stride))
        items.append(f"{start}:{stop}{f':{stride}' * (stride != 1)}".replace("None", ""))
    result = np.arange(math.prod(shape)).reshape(shape)[tuple(index)]
    return (items, np.shape(result)) if np.array_equal(np.ravel(result), places) else None


class _Cut(NamedTuple):
    cost: int
    axis: int
    places: list[int]  # where the axis is cut
    period: int = 0  # if the axis is first folded into rows of this length, in place of being cut


def _in_parts(numbers: np.ndarray, owners: np.ndarray | None, elements: Elements) -> str:
    """`owners` is None if there is only one."""
    cuts = list(_plain_cuts(numbers, owners))
    if cuts and min(cuts).cost > _FEW_PARTS and numbers.ndim < limits.RANK:
        cuts += [each for cut in cuts for each in _periodic_cuts(numbers, owners, cut.axis) if each.cost <= cut.cost]
    # Windows that overlap have even strides along each axis, and yet are no view.
    shortest = int(np.argmin(numbers.shape))
    cut = min(cuts, default=_Cut(numbers.shape[shortest], shortest, list(range(1, numbers.shape[shortest]))))
    if cut.cost > _MOST_PARTS:
        raise Untranslatable(f"the graph rearranges a tensor in more than {_MOST_PARTS:,} pieces")
    if cut.period:
        folded = _folded(numbers, cut.axis, cut.period)
        return _reshaped(spell(folded, elements), folded.shape, numbers.shape)
    parts = np.split(numbers, cut.places, cut.axis)
    if numbers.ndim > 1 and all(part.shape[cut.axis] == 1 for part in parts):
        return f"stack({listed(spell(part.squeeze(cut.axis), elements) for part in parts)}{_axis(cut.axis)})"
    if len(inside := [part for part in parts if part.any()]) == 1:
        before, after = (0 if end.any() else end.shape[cut.axis] for end in (parts[0], parts[-1]))
        return f"pad({spell(inside[0], elements)}, {before}, {after}{_axis(cut.axis)})"
    texts = (spell(part.squeeze() if part.shape == (1,) else part, elements) for part in parts)
    return f"concat({listed(texts)}{_axis(cut.axis)})"


def _plain_cuts(numbers: np.ndarray, owners: np.ndarray | None) -> Iterator[_Cut]:
    for axis in range(numbers.ndim):
        if places := _breaks(numbers, owners, axis):
            yield _Cut(len(places) + 1, axis, places)


def _periodic_cuts(numbers: np.ndarray, owners: np.ndarray | None, axis: int) -> Iterator[_Cut]:
    """For what is interleaved. A ragged end is cut off first."""
    length = numbers.shape[axis]
    for period in (n for n in range(2, length // 2 + 1) if n <= _LONGEST_PERIOD or length % n == 0):
        folded = _folded(numbers, axis, period), None if owners is None else _folded(owners, axis, period)
        rows, columns = (len(_breaks(*folded, each)) for each in (axis, axis + 1))
        cost = (rows + 1) * (columns + 1) + 1
        yield _Cut(cost + 1, axis, [length - length % period]) if length % period else _Cut(cost, axis, [], period)


def _folded(array: np.ndarray, axis: int, period: int) -> np.ndarray:
    rows = array.shape[axis] // period
    return array.take(range(rows * period), axis).reshape(*array.shape[:axis], rows, period, *array.shape[axis + 1 :])


def _breaks(numbers: np.ndarray, owners: np.ndarray | None, axis: int) -> list[int]:
    """Where another value begins along the axis, or within one value another stride."""
    lines = np.moveaxis(numbers if owners is None else owners, axis, 0)
    strides = np.diff(lines.reshape(len(lines), -1), axis=0)
    if owners is not None:
        return (np.flatnonzero(strides.any(1)) + 1).tolist()
    places: list[int] = []
    for place in (np.flatnonzero(np.diff(strides, axis=0).any(1)) + 2).tolist():
        if places[-1:] != [place - 1]:  # the stride across a break is no stride of the next part
            places.append(place)
    return places
