"""What the calls return, and `spec`. Nothing here depends on the model, so models may share these classes."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

Arrays = dict[str, np.ndarray]


class Array(NamedTuple):
    """An input, an output or an entry of the state."""

    shape: tuple[int, ...]  # after the axes for the batch and for the steps
    per_step: bool = False
    classes: int | None = None  # if it holds integers, which then lie below this

    def full_shape(self, batch: int, steps: int) -> tuple[int, ...]:
        """A negative size stands for an axis that is left out."""
        return tuple(size for size in (batch, steps)[: 1 + self.per_step] if size >= 0) + self.shape


class Needs(NamedTuple):
    """The inputs that a call reads, and the entries of the state that they determine."""

    inputs: tuple[str, ...]
    state: tuple[str, ...]


class Spec(NamedTuple):
    """What a module was built from, and the names and shapes of its arrays."""

    name: str
    dtype: str
    text: str
    settings: Mapping[str, str]
    params: Mapping[str, tuple[int, ...]]
    fixed: tuple[str, ...]
    inputs: Mapping[str, Array]
    outputs: Mapping[str, Array]
    state: Mapping[str, Array]
    forward: Needs
    loss: Needs | None
    cannot_stream: str | None
    bounds: Mapping[str, tuple[float, float]] = {}  # of the parameters that have any; an open side is infinite
    gaps: tuple[str, ...] = ()  # the inputs that may have them
    draws: bool = False  # whether calls take `seed` and `training`


class WideState(dict[str, np.ndarray]):
    """A state that also remembers the values that its entries are too small or too large to hold.

    Only a model that takes a logarithm or a quotient of such a series has one.
    """

    def __init__(self, made: Arrays, extensions: Mapping[str, str]) -> None:
        """`extensions` are the arrays among `made` that are no entries, each with the entry that it belongs to."""
        super().__init__((name, array) for name, array in made.items() if name not in extensions)
        self._remembered = {name: (made[name], made[entry].copy()) for name, entry in extensions.items()}

    def copy(self) -> "WideState":
        return copy.copy(self)

    def __or__(self, other: Any) -> Any:
        joined = self.copy()
        joined.update(other)
        return joined

    def extensions(self, entries: Arrays, wanted: Mapping[str, str]) -> Arrays:
        """Those that are wanted, with zeros for each sequence whose entry the caller has changed."""
        found = {}
        for name, entry in wanted.items():
            if name in self._remembered and entry in entries:
                extension, as_made = (array[: len(entries[entry])] for array in self._remembered[name])
                if (as_made.shape, as_made.dtype) == (entries[entry].shape, entries[entry].dtype):
                    found[name] = extension.copy()
                    found[name][(as_made != entries[entry]).any(tuple(range(1, as_made.ndim)))] = 0
        return found


class Forward(NamedTuple):
    outputs: Arrays
    state: Arrays


class Loss(NamedTuple):
    loss: float
    state: Arrays


class LossAndGrad(NamedTuple):
    loss: float
    grads: Arrays
    state: Arrays


class Gradients(NamedTuple):
    params: Arrays
    state: Arrays
    inputs: Arrays


class Vjp(NamedTuple):
    outputs: Arrays
    state: Arrays
    pullback: Callable[..., Gradients]
