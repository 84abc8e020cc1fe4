"""A set of sequences: checked once, stored end to end without padding, and cut into the arguments of calls."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from rnngen.compiler.syntax import parse
from rnngen.training.checks import DataError, as_numbers, check_names, loaded_type, subscript

Call = dict[str, np.ndarray]  # inputs by name, and `lengths`

_FREE_PADDING = 2048  # steps. Copying this many costs less than another call does.


class Dataset:
    """Keeps the `needed` inputs of the sequences that have steps, in the form that C takes as it is."""

    def __init__(self, what: str, data: Any, spec: Any, needed: Collection[str], may_be_empty: bool = False) -> None:
        if isinstance(data, loaded_type("pandas", "DataFrame")):  # a row for each sequence
            data = {name: data[name] for name in data.columns}
        check_names(what, data, [name for name in needed if name not in spec.gaps], [*spec.inputs, "lengths"])
        needed = [name for name in needed if name not in spec.gaps or data.get(name) is not None]
        labels = {name: f"{what}[{name!r}]" for name in data}
        given = {
            name: _entries(labels[name], data[name], declared, name in spec.gaps)
            for name, declared in spec.inputs.items()
            if name in needed or data.get(name) is not None
        }
        sizes = {labels[name]: _sizes(value) for name, value in given.items() if spec.inputs[name].per_step}
        lengths = _lengths(what, data.get("lengths"), sizes, {labels[name]: len(given[name]) for name in given})
        if not (lengths.any() or may_be_empty):
            raise DataError(f"{what} is empty: it has no {'steps' if len(lengths) else 'sequences'}")
        self.what, self.given = what, len(lengths)  # the empty sequences count too
        self.places = kept = np.flatnonzero(lengths)  # in the caller's data
        self.lengths = lengths[kept]
        self.steps = int(self.lengths.sum())
        self._starts = np.cumsum(self.lengths) - self.lengths

        def step_at(row: int) -> tuple[int, int]:
            sequence = np.searchsorted(self._starts, row, "right") - 1
            return kept[sequence], row - self._starts[sequence]

        self._per_step, self._per_sequence = {}, {}
        for name in needed if self.steps else ():
            if spec.inputs[name].per_step:
                joined = _joined(given[name], lengths)
                self._per_step[name] = _converted(labels[name], joined, spec, name, step_at)
            else:
                values = np.asarray(given[name])[kept]
                self._per_sequence[name] = _converted(labels[name], values, spec, name, lambda i: (kept[i],))

    def __len__(self) -> int:
        return len(self.lengths)

    def draw_with(self, seeds: np.ndarray) -> None:
        """For a model that draws: a seed for each of the caller's sequences, which it keeps in any batch."""
        self._per_sequence["seed"] = seeds[self.places]

    def batches(self, order: np.ndarray, size: int) -> Iterator[np.ndarray]:
        """Cuts a list of sequences into batches, each with its longest first, as `groups` and `chunks` need."""
        for start in range(0, len(order), size):
            rows = order[start : start + size]
            yield rows[np.argsort(-self.lengths[rows], kind="stable")]

    def groups(self, rows: np.ndarray) -> Iterator[Call]:
        """One batch, as calls on sequences of like length, so that one long sequence does not pad all the others.

        Sorting the whole set by length would do that too, but would bias each batch wherever length tells of the label.
        """
        while len(rows):
            lengths = self.lengths[rows]
            padding = np.cumsum(lengths[0] - lengths)
            count = np.count_nonzero(padding <= np.maximum(np.cumsum(lengths) // 2, _FREE_PADDING))
            yield self._gather(rows[:count], 0, lengths[:count])
            rows = rows[count:]

    def chunks(self, rows: np.ndarray, steps: int) -> Iterator[Call]:
        """One batch, as calls on successive spans of steps. A sequence leaves when it ends, so the last rows go."""
        lengths = self.lengths[rows]
        for start in range(0, lengths[0], steps):
            count = np.count_nonzero(lengths > start)
            yield self._gather(rows[:count], start, np.minimum(lengths[:count] - start, steps))

    def _gather(self, rows: np.ndarray, start: int, lengths: np.ndarray) -> Call:
        # The padding is whatever is stored next, which the kernels never read.
        steps = self._starts[rows, None] + np.arange(start, start + lengths[0])
        call = {name: values.take(steps, 0, mode="clip") for name, values in self._per_step.items()}
        call |= {name: values.take(rows, 0) for name, values in self._per_sequence.items()}
        return call | {"lengths": lengths}


def _entries(what: str, value: Any, declared: Any, has_gaps: bool) -> np.ndarray | list[np.ndarray]:
    """One array for each sequence, of the declared shape: as a list, or along the first axis of an array."""
    if isinstance(value, loaded_type("pandas", "Series")):
        value = value.to_numpy()
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object and value.ndim):
        return [_shaped(f"{what}[{index}]", entry, declared, (), has_gaps) for index, entry in enumerate(value)]
    if value is None:
        raise DataError(f"{what} is None, but the model needs it")
    return _shaped(what, value, declared, ("sequences",), has_gaps)


def _shaped(what: str, value: Any, declared: Any, outer: tuple[str, ...], has_gaps: bool) -> np.ndarray:
    array = as_numbers(what, value, has_gaps)
    if isinstance(value, loaded_type("pandas", "DataFrame")) and array.ndim > 2:  # columns would pass for steps
        raise DataError(f"{what} has sequences in its cells; pass one column, with all of a sequence in each cell")
    axes = outer + ("steps",) * declared.per_step
    if axes and array.shape == (0,):  # [] cannot show its other axes
        return array.reshape((0,) * len(axes) + declared.shape)
    if array.ndim < len(axes) or array.shape[len(axes) :] != declared.shape:
        wanted = ", ".join(map(str, axes + declared.shape))
        hint = "; a one-hot input is passed as integers" if declared.classes and array.ndim > len(axes) else ""
        if array.ndim == len(axes + declared.shape) - 1:
            hint = "; pass a single sequence in a list of one"
        raise DataError(f"{what} must have shape ({wanted}), not {array.shape}{hint}")
    return array


def _sizes(entries: np.ndarray | list[np.ndarray]) -> np.ndarray:
    if isinstance(entries, list):
        return np.array([len(entry) for entry in entries], np.int64)
    return np.full(len(entries), entries.shape[1], np.int64)


def _lengths(what: str, stated: Any, sizes: Mapping[str, np.ndarray], counts: dict[str, int]) -> np.ndarray:
    """Each sequence's number of steps, on which the inputs and any `stated` lengths must agree."""
    label = f"{what}['lengths']"
    if stated is not None:
        stated = as_numbers(label, stated)
        if stated.ndim != 1:
            raise DataError(f"{label} must have shape (sequences), not {stated.shape}")
        counts = counts | {label: len(stated)}
        lengths = _whole(label, stated, 2**31 - 1, lambda row: (row,))
    elif sizes:
        label, lengths = next(iter(sizes.items()))
    else:
        raise DataError(f"no input has a value for each step, so {what} needs 'lengths' to say how many steps to run")
    for name, count in counts.items():
        if count != len(lengths):
            raise DataError(f"{name} has {count} sequences, but {label} has {len(lengths)}")
    for name, size in sizes.items():
        if (wrong := size != lengths if stated is None else size < lengths).any():
            at, verb = wrong.argmax(), "has" if stated is None else "is"
            raise DataError(
                f"{name}[{at}] has {size[at]} step{'s' * int(size[at] != 1)}, but {label}[{at}] {verb} {lengths[at]}"
            )
    return lengths


def _joined(entries: np.ndarray | list[np.ndarray], lengths: np.ndarray) -> np.ndarray:
    """The real steps of all sequences, end to end."""
    if isinstance(entries, list):
        return np.concatenate([entry[:length] for entry, length in zip(entries, lengths, strict=True) if length])
    if lengths.min() == entries.shape[1]:
        return entries.reshape(-1, *entries.shape[2:])
    return entries[np.arange(entries.shape[1]) < lengths[:, None]]


def _converted(what: str, values: np.ndarray, spec: Any, name: str, locate: Callable) -> np.ndarray:
    """`locate` gives the place in the user's data that a row of `values` came from."""
    classes, has_gaps = spec.inputs[name].classes, name in spec.gaps
    with np.errstate(all="ignore"):
        gaps = ~(values >= 0) if classes else np.isnan(values)
        try:
            if classes:
                labels = _whole(what, np.where(gaps, 0, values) if has_gaps else values, classes - 1, locate)
                return np.where(gaps, -1, labels) if has_gaps else labels
            converted = np.require(values, spec.dtype, ["C", "A", "E"])
            _require(np.isfinite(converted) | (gaps & has_gaps), f"finite in {spec.dtype}", what, values, locate)
            return converted
        except DataError as error:
            if has_gaps or not gaps.any():
                raise
            declared = parse(spec.text, f"{spec.name}.rnn", spec.settings).declarations[name]
            hint = declared.span.show(f"if values of {name} may be missing, declare it as '{declared.text} | None'")
            raise DataError(f"{error}\n{hint}") from None


def _whole(what: str, values: np.ndarray, most: int, locate: Callable) -> np.ndarray:
    wide = values if values.dtype.kind in "iu" else values.astype(np.float64)
    right = (wide >= 0) & (wide <= most)
    if wide is not values:
        right &= wide == np.floor(wide)
    _require(right, f"a whole number from 0 to {most}", what, values, locate)
    return np.require(values, np.int64, ["C", "A", "E"])


def _require(right: np.ndarray, rule: str, what: str, values: np.ndarray, locate: Callable) -> None:
    if not right.all():
        at = np.unravel_index(right.argmin(), right.shape)
        raise DataError(f"{what}{subscript((*locate(at[0]), *at[1:]))} is {values[at]}, but must be {rule}")
