"""Gradient descent with momentum, and Adam, each with clipping, weight decay and bounds.

The parameters are views of one flat vector, and each moment is another. There are two sets of these, and an update
writes one from the other: neither an interrupt nor a refusal can leave anything half changed, and the parameters from
before the update are still there if it turns out badly.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from rnngen.training.bounds import Bounds, limits_of
from rnngen.training.checks import DataError, check_names, check_range
from rnngen.training.updates import Rule, new_vector, updater_for

Arrays = dict[str, np.ndarray]
Schedule = Callable[[int], float]  # the learning rate, from the number of updates made so far

_FLUSH_EVERY = 32  # updates
_NEGLIGIBLE = 1e-28  # where no gradient comes, moments would decay into slow denormal numbers


class Optimizer(ABC):
    """Trains a copy of `params`, but for those named in `fixed`.

    `lr` is a number, or a function of the number of updates made so far. It may be changed between updates.
    `bounds` gives (min, max) by name, and an update that would pass one ends on it.

    Read `params` anew after each `step`, and copy its arrays to keep them: later updates reuse their memory.
    """

    _MOMENTS: int

    def __init__(
        self,
        params: Mapping[str, np.ndarray],
        lr: float | Schedule,
        *,
        momentum: float = 0.9,
        clip: float | None = 1.0,
        weight_decay: float = 0.0,
        fixed: Collection[str] = (),
        bounds: Bounds | None = None,
    ) -> None:
        if not callable(lr):
            check_range("lr", lr)
        check_range("weight_decay", weight_decay)
        check_range("momentum", momentum, below=1)
        if clip is not None:
            check_range("clip", clip)
            if clip == 0:
                raise DataError("clip=0 would leave no gradient; for no clipping pass clip=None")
        self.lr = lr if callable(lr) else float(lr)
        self.momentum, self.clip, self.weight_decay = float(momentum), float(clip or math.inf), float(weight_decay)
        self.updates = 0
        self._trained = {name: np.shape(value) for name, value in params.items() if name not in fixed}
        if not self._trained:
            raise DataError("there is nothing to train: the model declares no param")
        first = np.concatenate([params[name] for name in self._trained], axis=None)
        if first.dtype.kind != "f":
            raise DataError(f"params must hold floating-point numbers, not {first.dtype}")
        self._sets = [[new_vector(first) for _ in range(1 + self._MOMENTS)] for _ in range(2)]
        for vector, start in zip(self._sets[0], (first, 0, 0), strict=False):
            vector[:] = start
        self._views = [self._named(vectors[0], params) for vectors in self._sets]
        limits = limits_of({} if bounds is None else bounds, params, first.dtype)
        self._limits = {name: pair for name, pair in limits.items() if name in self._trained}
        self._project(self.params)  # a start on a bound may have been rounded past it
        self._updater = updater_for(first)
        self._last_norm = math.inf
        self._largest_norm = math.sqrt(np.finfo(first.dtype).max) / 32  # Adam's sums of squares stay finite

    def __getstate__(self) -> dict[str, Any]:
        """A copy of a view is no view of the copied vector, so a copy makes its own."""
        fixed = {name: None if name in self._trained else value for name, value in self.params.items()}
        return vars(self) | {"_views": fixed, "_updater": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._sets = [[new_vector(vector) for vector in vectors] for vectors in state["_sets"]]
        for ours, theirs in zip(self._sets[self.updates % 2], state["_sets"][self.updates % 2], strict=True):
            ours[:] = theirs
        self._views = [self._named(vectors[0], state["_views"]) for vectors in self._sets]
        self._updater = updater_for(self._sets[0][0])

    @property
    def params(self) -> Arrays:
        return self._views[self.updates % 2]

    def step(self, grads: Mapping[str, np.ndarray], scale: float = 1.0) -> None:
        """Descends along `scale * grads`. Raises `FloatingPointError`, and keeps `params`, if that is not finite."""
        old, new = self._sets[self.updates % 2], self._sets[1 - self.updates % 2]
        updater, rule = self._updater, self._rule(scale)
        with np.errstate(all="ignore"):
            gradient = self._parts(grads, old[0].dtype)
            norm, finite = math.inf, False
            if self._last_norm <= self.clip / 2:  # clipping is unlikely, and an update measures the gradient as it goes
                squares, finite = updater.update(rule, old, new, gradient)
                norm = math.sqrt(squares) * scale
            if not (finite and norm < 0.99 * min(self.clip, self._largest_norm)):
                norm = self._norm(gradient) * scale
                if not math.isfinite(norm) or min(norm, self.clip) > self._largest_norm:
                    raise FloatingPointError(f"the norm of the gradient is {norm:.3g}")
                if norm > self.clip:
                    rule = rule._replace(factor=float(scale * (self.clip / norm)))
                _, finite = updater.update(rule, old, new, gradient)
        if not finite:  # a loss can be finite though a parameter is not
            raise FloatingPointError("the update overflows")
        self._project(self._views[1 - self.updates % 2])
        self._last_norm = norm
        self.updates += 1

    def release_previous(self) -> None:
        """Leaves the parameters from before the last update to whoever holds them, which is quicker than a copy."""
        previous = 1 - self.updates % 2
        vector = new_vector(self._sets[previous][0])
        self._views[previous], self._sets[previous][0] = self._named(vector, self.params), vector

    def _project(self, params: Arrays) -> None:
        for name, (low, high) in self._limits.items():
            params[name].clip(low, high, out=params[name])

    def _rate(self) -> float:
        if not callable(self.lr):
            return self.lr
        rate: Any = self.lr(self.updates)
        rate = rate.item() if getattr(rate, "shape", None) == () else rate  # as from np.where
        check_range(f"lr({self.updates})", rate)
        return float(rate)

    def _rule(self, factor: float) -> Rule:
        negligible = 0.0 if (self.updates + 1) % _FLUSH_EVERY else _NEGLIGIBLE
        return Rule._make(map(float, (factor, self.momentum, *self._coefficients(self._rate()), negligible)))

    @abstractmethod
    def _coefficients(self, lr: float) -> tuple[float, ...]:
        """The `decay`, `epsilon`, `rate`, `penalty` and `shrink` of the next update's rule."""

    def _parts(self, grads: Mapping[str, np.ndarray], dtype: np.dtype) -> list[np.ndarray]:
        """Once flattened, a transposed gradient would pass for the right one."""
        check_names("grads", grads, self._trained, self.params)
        parts = []
        for name, shape in self._trained.items():
            array = np.asarray(grads[name])
            if array.shape != shape:
                raise DataError(f"grads: {name} must have shape {shape}, not {array.shape}")
            parts.append(array.astype(dtype, casting="same_kind", copy=not array.flags.aligned).ravel())
        return parts

    def _norm(self, gradient: list[np.ndarray]) -> float:
        if (squares := self._updater.squares(gradient)) != math.inf:
            return math.sqrt(squares)
        return math.hypot(*(np.hypot.reduce(part, dtype=np.float64, initial=0) for part in gradient))

    def _named(self, vector: np.ndarray, params: Mapping[str, np.ndarray]) -> Arrays:
        ends = np.cumsum([math.prod(shape) for shape in self._trained.values()])
        parts = dict(zip(self._trained, np.split(vector, ends[:-1]), strict=True))
        return {
            name: parts[name].reshape(self._trained[name]) if name in parts else value for name, value in params.items()
        }


class SGD(Optimizer):
    """Gradient descent with momentum: velocity = momentum * velocity + gradient, and params -= lr * velocity.

    As in PyTorch's SGD, weight_decay * params is added to the gradient, once that is clipped.
    """

    _MOMENTS = 1

    def _coefficients(self, lr: float) -> tuple[float, ...]:
        return 0.0, 0.0, lr, self.weight_decay, 1.0


class Adam(Optimizer):
    """Kingma and Ba's Adam, with `momentum` as its beta 1. Weight decay is decoupled, as in PyTorch's AdamW."""

    DECAY = 0.999  # beta 2
    EPSILON = 1e-8
    _MOMENTS = 2

    def _coefficients(self, lr: float) -> tuple[float, ...]:
        # The moments are kept as decaying sums. These weights make them unbiased means, without a pass over memory.
        count = self.updates + 1
        weight = (1 - self.momentum) / (1 - self.momentum**count)
        root_weight = math.sqrt((1 - self.DECAY) / (1 - self.DECAY**count))
        return self.DECAY, self.EPSILON / root_weight, lr * weight / root_weight, 0.0, 1 - lr * self.weight_decay
