"""Gives a number to each element of each value of the model file.

A tensor of the graph that depends on an input is an array of such numbers. An operator that only moves data then runs
on the numbers, whatever its attributes, and leaves no trace in the model until something is computed from the result.
In a graph of whole sequences each step has its own numbers, which shows where the time axis has gone.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

Shape = tuple[int, ...]
NUMBER = np.int64  # a long sequence has over 2^31 elements, and NumPy 1's default on Windows has 32 bits
ZERO, UNKNOWN = 0, 1  # the numbers of a plain zero, and of an element in a step that the sequence does not have


class Untranslatable(Exception):
    """The graph does something that a model file cannot, or cannot with this axis for time."""


class TooFewSteps(Untranslatable):
    """The graph reaches further in time than the sequence that stands in for all others."""


class CannotContinue(Untranslatable):
    """A call does not go on from where the last one ended, so what looks like state is none."""


class TooLarge(Untranslatable):
    """Past a limit, so that no other node is worth trying."""


@dataclass(frozen=True)
class Tensor:
    array: np.ndarray  # its values if it is known, and else the numbers of its elements
    is_known: bool = False
    origin: str = ""  # the name in the graph of a known one

    @property
    def shape(self) -> Shape:
        return self.array.shape

    def moved(self, move: Callable[[np.ndarray], np.ndarray]) -> "Tensor":
        """Values and numbers move alike, and 0 is a zero among both."""
        return replace(self, array=np.asarray(move(self.array)))

    def reshaped(self, *shape: int) -> "Tensor":
        return replace(self, array=self.array.reshape(shape))

    def __getitem__(self, index: object) -> "Tensor":
        return self.moved(lambda array: array[index])  # type: ignore[call-overload]


@dataclass(eq=False)
class Value:
    """A name of the model file, as it is read at one step or, if `is_timed`, at all of them."""

    name: str
    shape: Shape
    first: int  # the number of its first element
    when: str = ""  # as in "t-1". Empty for what is no series
    is_timed: bool = False
    classes: int = 0  # of a one-hot input, which stands for an integer of the graph

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def numbers(self) -> np.ndarray:
        return np.arange(self.first, self.first + self.size, dtype=NUMBER).reshape(self.shape)

    @property
    def text(self) -> str:
        return f"{self.name}[{self.when}]" if self.when else self.name


class Elements:
    def __init__(self, steps: int) -> None:
        self.steps = steps  # along the time axis, and 0 in a graph of one step
        self.values = [Value("0", (), ZERO), Value("unknown", (), UNKNOWN)]
        self.reach = 0  # the furthest that any read is from t
        self.reads_ends = False
        self._count = len(self.values)
        self._reads: dict[tuple[Value, str], Value] = {}

    def new(self, name: str, shape: Shape, when: str = "", is_timed: bool = False) -> Value:
        self.values.append(value := Value(name, tuple(shape), self._count, when, is_timed))
        self._count += value.size * (self.steps if is_timed else 1)
        return value

    def owners(self, numbers: np.ndarray) -> np.ndarray:
        """For each element, the place of its value in `values`."""
        return np.searchsorted([value.first for value in self.values], numbers, "right") - 1

    def read(self, value: Value, when: int | str) -> Value:
        """A series at an offset from t, or at the step "1" or "T"."""
        if isinstance(when, int):
            self.reach, when = max(self.reach, abs(when)), f"t{when:+}" if when else "t"
        else:
            self.reads_ends = True
        if (value, when) not in self._reads:
            self._reads[value, when] = self.new(value.name, value.shape, when)
        return self._reads[value, when]

    def over_time(self, value: Value, at_one_step: np.ndarray, axis: int, inner: int = 1) -> np.ndarray:
        """The numbers of all steps, which lie along `axis` in runs of `inner`."""
        shape = at_one_step.shape
        rows = at_one_step.reshape(-1, 1, inner * math.prod(shape[axis + 1 :]))
        numbers = rows + value.size * np.arange(self.steps)[:, None]
        return numbers.reshape(*shape[:axis], -1, *shape[axis + 1 :])

    def steps_of(self, numbers: np.ndarray) -> np.ndarray:
        """Counted from 0, and -1 for an element that belongs to no step."""
        owners = self.owners(numbers)
        first, size, is_timed = self._table()[:, owners]
        return np.where(is_timed, (numbers - first) // size, -1)

    def time_axes(self, numbers: np.ndarray) -> set[int]:
        """Those along which the step changes."""
        steps = np.ma.masked_less(self.steps_of(numbers), 0)
        return {axis for axis in range(numbers.ndim) if np.any(np.ma.filled(steps.max(axis) > steps.min(axis), False))}

    def at_one_step(self, numbers: np.ndarray) -> tuple[np.ndarray, tuple[int, int] | None]:
        """The numbers as step t sees them, with the `axis` and the `inner` of `over_time` if they change with t."""
        if (numbers == UNKNOWN).any():
            raise Untranslatable("it reads steps past the end of the sequence")
        steps = self.steps_of(numbers)
        if (steps < 0).all():
            return numbers, None
        for axis, length in enumerate(numbers.shape):
            rest = length // self.steps
            for inner in (n for n in range(1, rest + 1) if rest % n == 0 and length % self.steps == 0):
                rows = (-1, self.steps, inner * math.prod(numbers.shape[axis + 1 :]))
                if (found := self._along_steps(numbers.reshape(rows), steps.reshape(rows))) is not None:
                    return found.reshape(*numbers.shape[:axis], rest, *numbers.shape[axis + 1 :]), (axis, inner)
        if not np.isin(steps, (-1, 0, self.steps - 1)).all():
            raise Untranslatable("its input has the steps in another number or order than the sequence")
        return self._as_read(numbers, steps, steps, np.zeros(numbers.shape, bool)), None

    def _along_steps(self, numbers: np.ndarray, steps: np.ndarray) -> np.ndarray | None:
        """Along the middle axis, each element must stay, or follow a series at one offset with zeros outside it."""
        place = np.argmax(steps >= 0, 1, keepdims=True)
        number, step = (np.take_along_axis(array, place, 1) for array in (numbers, steps))
        read = np.arange(self.steps)[:, None] + step - place
        size = self._table()[1, self.owners(number)]
        followed = np.where((read >= 0) & (read < self.steps), number + (read - step) * size, ZERO)
        follows = (numbers == followed).all(1, keepdims=True) & (step >= 0)
        stays = (numbers == number).all(1, keepdims=True) & np.isin(step, (-1, 0, self.steps - 1))
        if not ((follows | stays).all() and follows.any()):
            return None
        return self._as_read(number, step, step - place, follows)

    def _as_read(self, numbers: np.ndarray, steps: np.ndarray, offsets: np.ndarray, follows: np.ndarray) -> np.ndarray:
        owners, result = self.owners(numbers), numbers.copy()
        keys = np.stack([owners, np.where(follows, offsets, steps), follows], -1)
        for key in np.unique(keys[steps >= 0], axis=0).tolist():
            value, where = self.values[key[0]], (keys == key).all(-1)
            read = self.read(value, key[1] if key[2] else "T" if key[1] else "1")
            result[where] = read.first + (numbers[where] - value.first) % value.size
        return result

    def _table(self) -> np.ndarray:
        return np.array([(value.first, value.size, value.is_timed) for value in self.values], NUMBER).T
