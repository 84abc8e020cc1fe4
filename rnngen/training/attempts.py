"""A call whose loss or gradient was not finite, and the search through it with the compiled module."""

import bisect
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import numpy as np

from rnngen.training.dataset import Call
from rnngen.training.optimizers import Arrays


@dataclass(frozen=True)
class Attempt:
    """Parts of it are run by changing only the lengths, since a state cannot be cut without what it remembers."""

    model: ModuleType
    threads: int | None
    params: Arrays
    call: Call
    places: np.ndarray  # of its sequences, in the caller's data
    start: int = 0  # the steps before it, under truncation
    state: Arrays | None = None

    def run(self, rows: Any, steps: int | None = None, gradient: bool = False) -> Any:
        """The result for these rows alone, and for their first `steps`."""
        lengths = np.zeros_like(self.call["lengths"])
        lengths[rows] = self.call["lengths"][rows] if steps is None else steps
        function = self.model.loss_and_grad if gradient else self.model.loss
        return function(self.params, **self.call | {"lengths": lengths}, state=self.state, threads=self.threads)

    def fails(self, rows: Any, steps: int | None, gradient: bool) -> bool:
        result = self.run(rows, steps, gradient)
        return not (all_finite(result.grads) if gradient else math.isfinite(result.loss))

    def failing_row(self, gradient: bool) -> int | None:
        """Of those that fail alone, the first in the caller's data."""
        rows = np.argsort(self.places)
        while len(rows) > 1:
            first, second = np.array_split(rows, 2)
            rows = first if self.fails(first, None, gradient) else second
        return int(rows[0]) if self.fails(rows, None, gradient) else None

    def sum_overflows(self, row: int, steps: int) -> bool:
        """Whether the last of these steps has a finite loss, which takes the sum beyond the dtype."""
        last = self.model.loss(self.params, **self.window(row, steps - 1, steps), threads=self.threads).loss
        total = self.run(row, steps - 1).loss + last
        return math.isfinite(last) and abs(total) > 0.999 * float(np.finfo(self.model.spec.dtype).max)

    def window(self, row: int, begin: int, end: int) -> dict[str, Any]:
        """The arguments of a call on these steps of one row."""
        spec, one = self.model.spec, slice(row, row + 1)
        arguments: dict[str, Any] = {
            name: values[one, begin:end] if spec.inputs[name].per_step else values[one]
            for name, values in self.call.items()
            if name in spec.inputs
        }
        if spec.draws:
            arguments |= {"seed": self.call["seed"][one], "training": self.call.get("training", False)}
        state = self.run(row, begin).state if begin else self.state or {}
        return arguments | {"lengths": [end - begin], "state": {name: entry[one] for name, entry in state.items()}}


@dataclass(frozen=True)
class Failure:
    what: str  # "data" or "validation"
    attempts: Iterable[Attempt]  # the calls that may hold it
    gradient: bool = False  # whether the loss was finite, and only its gradient not
    # By the name of a state entry and a row: the chunk in which that last stopped being finite.
    earlier: Mapping[tuple[str, int], Attempt] = field(default_factory=dict)


def rows_not_finite(state: Arrays) -> set[tuple[str, int]]:
    """Each with the name of its entry."""
    if all_finite(state):
        return set()
    return {(name, row) for name in state for row, entry in enumerate(state[name]) if not np.isfinite(entry).all()}


def all_finite(arrays: Arrays) -> bool:
    return all(np.isfinite(array).all() for array in arrays.values())


def fewest_steps(fails: Callable[[int], bool], most: int) -> int:
    """A number from 1 to `most` that fails, where one fewer does not or is 0. It takes `most` to fail."""
    return bisect.bisect_left(range(most), True, lo=1, key=fails)
