"""Gradient descent with momentum, and Adam, each with clipping.

The parameters are views of one flat vector, so that an update is a few NumPy calls in place, however many arrays
the model has. There are two such vectors, and an update writes one from the other: an interrupt cannot leave the
parameters half changed, and those from before the update are still there if it turns out badly.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping

import numpy as np

from rnngen.training.checks import DataError, check_names, check_range

Arrays = dict[str, np.ndarray]

_FLUSH_EVERY = 32  # updates
_NEGLIGIBLE = 1e-28


class Optimizer(ABC):
    """Trains a copy of `params`, but for those named in `fixed`. `lr` may be changed between updates.

    Read `params` anew after each `step`, and copy its arrays to keep them: later updates reuse their memory.
    """

    def __init__(
        self,
        params: Mapping[str, np.ndarray],
        lr: float,
        *,
        momentum: float = 0.9,
        clip: float | None = 1.0,
        fixed: Collection[str] = (),
    ) -> None:
        check_range("lr", lr)
        check_range("momentum", momentum, below=1)
        if clip is not None:
            check_range("clip", clip)
            if clip == 0:
                raise DataError("clip=0 would leave no gradient; for no clipping pass clip=None")
        self.lr, self.momentum, self.clip = float(lr), float(momentum), float(clip or math.inf)
        self.updates = 0
        self._trained = {name: np.shape(value) for name, value in params.items() if name not in fixed}
        if not self._trained:
            raise DataError("there is nothing to train: the model declares no param")
        first = np.concatenate([params[name] for name in self._trained], axis=None)
        if first.dtype.kind != "f":
            raise DataError(f"params must hold floating-point numbers, not {first.dtype}")
        self._vectors = (first, first.copy())
        self._views = [self._named(vector, params) for vector in self._vectors]
        self._gradient, self._change = np.empty_like(first), np.empty_like(first)
        self._velocity, self._squares = np.zeros_like(first), np.zeros_like(first)
        self._largest_norm = math.sqrt(np.finfo(first.dtype).max) / 32  # Adam's sums of squares stay finite

    @property
    def params(self) -> Arrays:
        return self._views[self.updates % 2]

    def step(self, grads: Mapping[str, np.ndarray], scale: float = 1.0) -> None:
        """Descends along `scale * grads`. Raises `FloatingPointError`, and keeps `params`, if that is not finite."""
        self._check(grads)
        gradient = self._gradient
        with np.errstate(all="ignore"):
            np.concatenate([grads[name] for name in self._trained], axis=None, out=gradient)
            norm = self._norm() * scale
            if not math.isfinite(norm) or min(norm, self.clip) > self._largest_norm:
                raise FloatingPointError(f"the norm of the gradient is {norm:.3g}")
            gradient *= float(scale * (self.clip / norm if norm > self.clip else 1))
            self._velocity *= self.momentum
            self._velocity += gradient
            self._find_change()
            updated = self._vectors[1 - self.updates % 2]
            np.subtract(self._vectors[self.updates % 2], self._change, out=updated)
        if not np.isfinite(updated).all():  # a loss can be finite though a parameter is not
            raise FloatingPointError("the update overflows")
        self.updates += 1
        if self.updates % _FLUSH_EVERY == 0:  # where no gradient comes, these decay into slow denormal numbers
            for history in (self._velocity, self._squares):
                history[np.abs(history) < _NEGLIGIBLE] = 0

    @abstractmethod
    def _find_change(self) -> None:
        """Sets `_change` to what this update takes off the parameters."""

    def _check(self, grads: Mapping[str, np.ndarray]) -> None:
        """Once flattened, a transposed gradient would pass for the right one."""
        check_names("grads", grads, self._trained, self.params)
        for name, shape in self._trained.items():
            if np.shape(grads[name]) != shape:
                raise DataError(f"grads: {name} must have shape {shape}, not {np.shape(grads[name])}")

    def _norm(self) -> float:
        # Not np.dot, whose BLAS threads would compete with the kernels', and whose result depends on their number.
        norm = math.sqrt(np.square(self._gradient, out=self._change).sum())
        return float(np.hypot.reduce(self._gradient, dtype=np.float64, initial=0)) if norm == math.inf else norm

    def _named(self, vector: np.ndarray, params: Mapping[str, np.ndarray]) -> Arrays:
        ends = np.cumsum([np.size(params[name]) for name in self._trained])
        parts = dict(zip(self._trained, np.split(vector, ends[:-1]), strict=True))
        return {
            name: parts[name].reshape(np.shape(value)) if name in parts else value for name, value in params.items()
        }


class SGD(Optimizer):
    """Gradient descent with momentum: velocity = momentum * velocity + gradient, and params -= lr * velocity."""

    def _find_change(self) -> None:
        np.multiply(self._velocity, self.lr, out=self._change)


class Adam(Optimizer):
    """Kingma and Ba's Adam, with `momentum` as its beta 1."""

    DECAY = 0.999  # beta 2
    EPSILON = 1e-8

    def _find_change(self) -> None:
        # The moments are kept as decaying sums. These weights make them unbiased means, without a pass over memory.
        count, change = self.updates + 1, self._change
        weight = (1 - self.momentum) / (1 - self.momentum**count)
        root_weight = math.sqrt((1 - self.DECAY) / (1 - self.DECAY**count))
        self._squares *= self.DECAY
        self._squares += np.square(self._gradient, out=change)
        np.sqrt(self._squares, out=change)
        change += self.EPSILON / root_weight
        np.divide(self._velocity, change, out=change)
        change *= self.lr * weight / root_weight
