"""What the calls return, and `spec`. Nothing here depends on the model, so models may share these classes."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

Arrays = dict[str, np.ndarray]


class Array(NamedTuple):
    """An input, an output or an entry of the state."""

    shape: tuple[int, ...]  # after the axes for the batch and for the steps
    per_step: bool = False
    classes: int | None = None  # if it holds integer labels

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
