"""A model's summed loss on a set of sequences, as a function of one float64 vector of its trained parameters."""

import copy
import math
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from rnngen.sensitivity.hessians import Curvature
from rnngen.training.attempts import Attempt
from rnngen.training.checks import subscript
from rnngen.training.dataset import Dataset
from rnngen.training.optimizers import Arrays

NOISES = 30  # so many times the noise that was measured may still be noise
_BATCH = 256  # sequences: enough for many threads, while the scores of one call stay small
_NUDGES = (1e-6, 1e-7, 1e-8, 1e-9, 1e-11, 1e-13)  # of each value, to see how much of the loss is noise
_OFF_CENTRE = 1e4  # an input's size over its range, from which it is hard to tell from a constant


class Point(NamedTuple):
    values: np.ndarray
    loss: float  # infinite wherever it or its gradient is of no use
    gradient: np.ndarray


class Likelihood:
    def __init__(
        self, module: ModuleType, curvature: Curvature, params: Arrays, data: Dataset, threads: int | None
    ) -> None:
        self._module, self._curvature, self._data, self._threads = module, curvature, data, threads
        self.large_change = data.steps / 4  # of the loss: that between a poor model and a good one
        self._most_noise = math.inf
        self.start = curvature.flattened(params)
        self._values = self.start.copy()
        self._params = params | curvature.unflattened(self._values)  # views, so that a call copies one vector
        self.low, self.high = np.full(len(self.start), -math.inf), np.full(len(self.start), math.inf)
        for side, bounds in enumerate((self.low, self.high)):
            for name, part in curvature.unflattened(bounds).items():
                part[...] = module.spec.bounds.get(name, (-math.inf, math.inf))[side]
        batches = list(data.batches(np.argsort(data.lengths, kind="stable"), _BATCH))
        self._order = np.concatenate(batches)
        options: dict[str, Any] = {"threads": threads} | ({"training": False} if module.spec.draws else {})
        self._calls = [call | options for rows in batches for call in data.groups(rows)]

    @cached_property
    def names(self) -> list[str]:
        """Of the vector's elements."""
        return [name + subscript(at) for name, shape in self._curvature.trained.items() for at in np.ndindex(shape)]

    def parts(self) -> list[np.ndarray]:
        """The places of each declared parameter."""
        return [part.ravel() for part in self._curvature.unflattened(np.arange(len(self.start))).values()]

    def clipped(self, values: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(values, self.low), self.high)

    def on_bound(self, values: np.ndarray) -> np.ndarray:
        return (values <= self.low) | (values >= self.high)

    def nearest_bounds(self, values: np.ndarray) -> np.ndarray:
        return np.where(values - self.low < self.high - values, self.low, self.high)

    def holding(self, values: np.ndarray, places: np.ndarray) -> "Likelihood":
        """The same function, with bounds that keep these parameters where they are."""
        held = copy.copy(self)
        held.low, held.high = self.low.copy(), self.high.copy()
        held.low[places] = held.high[places] = values[places]
        return held

    def quieter_than(self, noise: float) -> "Likelihood":
        """The same function, but `at` finds it of no use wherever it has more noise."""
        quiet = copy.copy(self)
        quiet._most_noise = noise
        return quiet

    def loss(self, values: np.ndarray) -> float:
        """Infinite where it is not finite, so that such a point loses every comparison."""
        self._values[:] = values
        loss = sum(self._module.loss(self._params, **call).loss for call in self._calls)
        return loss if math.isfinite(loss) else math.inf

    def at(self, values: np.ndarray) -> Point:
        point = self.unchecked(values)
        if (
            self._most_noise < math.inf
            and point.loss < math.inf
            and self.noise(point, self._most_noise) > self._most_noise
        ):
            return point._replace(loss=math.inf)
        return point

    def noise(self, point: Point, ignored: float = 0) -> float:
        """How much of the loss's change over a tiny move the gradient does not bear out, as where large terms cancel.

        It is the lesser of two sides, since a jump or a wall is on one only. Up to `ignored`, one side will do.
        """
        forward = self._noise_towards(point, 1)
        return forward if forward <= ignored else min(forward, self._noise_towards(point, -1))

    def _noise_towards(self, point: Point, sign: int) -> float:
        noise = 0.0
        for nudge in _NUDGES:
            there = self.unchecked(self.clipped(point.values * (1 + sign * nudge)))
            step = there.values - point.values
            first, last = point.gradient @ step, there.gradient @ step
            bend = abs(last - first) if there.loss < math.inf else math.inf
            if bend < 1:  # or else the move is not tiny
                noise = max(noise, abs(there.loss - point.loss - (first + last) / 2) - bend / 2)
            if bend < 1e-9:  # which hides nothing
                break
        return noise

    def unchecked(self, values: np.ndarray) -> Point:
        """As `at`, however noisy."""
        self._values[:] = values
        loss, gradient = 0.0, np.zeros(len(values))
        for call in self._calls:
            part, grads, _ = self._module.loss_and_grad(self._params, **call)
            loss += part
            gradient += np.concatenate([grads[name] for name in self._curvature.trained], axis=None)
        if not math.isfinite(loss + gradient @ values):
            # An endless slope is no fault where it only presses on a bound, as that of a square root at 0 may.
            presses = ((gradient == math.inf) & (values <= self.low)) | (
                (gradient == -math.inf) & (values >= self.high)
            )
            gradient = np.where(presses, np.sign(gradient), gradient)
            loss = loss if math.isfinite(loss + gradient @ values) else math.inf
        return Point(values, loss, gradient)

    def hessian(self, values: np.ndarray) -> np.ndarray:
        self._values[:] = values
        return sum((self._curvature.matrix(self._params, call) for call in self._calls), np.zeros(()))

    def score_products(self, values: np.ndarray) -> tuple[np.ndarray, int]:
        """The sum of the outer products of each term's gradient, and the number of terms that have one."""
        self._values[:] = values
        products, terms = np.zeros((len(values), len(values))), 0
        for call in self._calls:
            scores = np.array([self._slopes(unit, call).ravel() for unit in np.eye(len(values))])
            products += scores @ scores.T
            terms += int(np.count_nonzero(scores.any(0)))
        return products, terms

    def observed_steps(self, values: np.ndarray) -> int:
        """All steps but the gaps, so that steps which are only there to be forecast change no criterion."""
        spec, source = self._module.spec, self._curvature.source
        series = [name for name in spec.loss.inputs if spec.inputs[name].per_step]
        if not set(series) & set(spec.gaps):
            return self._data.steps
        self._values[:] = values
        direction, count = np.random.default_rng(0).standard_normal(len(values)), 0
        for call in self._calls:
            is_real = np.arange(call["lengths"].max()) < call["lengths"][:, None]
            counts, witnesses = np.zeros_like(is_real), series
            if source.is_series(source.loss):  # its terms tell a missing observation from a missing regressor
                counts, witnesses = self._slopes(direction, call) != 0, [name for name in series if name in spec.gaps]
            for name in call.keys() & witnesses:
                is_present = call[name] >= 0 if spec.inputs[name].classes else ~np.isnan(call[name])
                counts |= is_present.reshape(*is_real.shape, -1).any(-1)
            count += int(np.count_nonzero(counts & is_real))
        return count

    def uncentred_inputs(self) -> list[str]:
        """Those with an element that varies, but very little beside its size."""
        names = []
        for name in self._module.spec.loss.inputs:
            if self._module.spec.inputs[name].per_step and name in self._calls[0]:
                rows = [row[:n] for call in self._calls for row, n in zip(call[name], call["lengths"], strict=True)]
                least, most = (extreme.reduce(np.concatenate(rows)) for extreme in (np.fmin, np.fmax))
                names += [name] * bool(np.any((least < most) & ((most - least) * _OFF_CENTRE < np.abs(most))))
        return names

    def as_params(self, values: np.ndarray) -> Arrays:
        """New arrays, the fixed ones included."""
        return {name: each.copy() for name, each in (self._params | self._curvature.unflattened(values)).items()}

    def attempts(self, values: np.ndarray) -> list[Attempt]:
        """The calls, for a search for what is not finite."""
        ends = np.cumsum([len(call["lengths"]) for call in self._calls])
        places = np.split(self._data.places[self._order], ends[:-1])
        calls = [{name: each for name, each in call.items() if name != "threads"} for call in self._calls]
        params = self.as_params(values)
        return [Attempt(self._module, self._threads, params, *each) for each in zip(calls, places, strict=True)]

    def _slopes(self, direction: np.ndarray, call: dict[str, Any]) -> np.ndarray:
        return self._curvature.slopes(self._params, self._curvature.unflattened(direction), call)
