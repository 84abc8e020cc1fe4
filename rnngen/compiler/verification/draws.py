"""The random arguments on which a build is verified.

Nothing is known of where a model's equations are defined. Values are first drawn on both sides of zero,
around each parameter's initial value. If that gives infinities or NaNs, `find_ranges` looks for a range
for each name that does not.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from rnngen.compiler.reference import Reference
from rnngen.compiler.reference.initial import bounds_of, initial_value
from rnngen.compiler.reference.structure import Job
from rnngen.compiler.syntax.tree import Declaration
from rnngen.compiler.verification.store import blocks
from rnngen.errors import ModelError

Arrays = dict[str, np.ndarray]

# WIDE has both signs. NEAR keeps close to a parameter's initial value, or to a state that the model reaches.
# DEFINITE is for what `cholesky` reads: square matrices lie close to the identity.
WIDE, NEAR, DEFINITE = "wide", "near", "definite"
Range = str | tuple[float, float]
Ranges = Mapping[tuple[str, bool], Range]  # by name, and whether it is that name's entry in the state
_RANGES: tuple[Range, ...] = (
    NEAR,
    (0.1, 0.9),
    (1.1, 3),
    (-0.9, -0.1),
    (-3, -1.1),
    (10, 30),
    (300, 900),
    DEFINITE,
    WIDE,
)
_MOST_SEARCHES = 200

# 18, 16, 11, 6, 5, 4 and 3 sequences run at the seven steps, so tiles of several heights are used.
_MANY = (3, 7, 2, 0, 4, 1, 7, 2, 3, 6, 2, 3, 3, 1, 2, 7, 5, 2, 3)
_FEW = (3, 0, 1, 2)
_LONG = 70  # two such sequences fill more than one block of 128 rows
_LONGER = 200  # and two such fill more than three, with a checkpoint between each
# What the reference can afford in one run: the elements that it keeps, and the steps times the operations
# or the parameters. It goes beyond the usual only to reach past the model's delays.
_MOST_ELEMENTS = 20_000_000
_USUAL_OPERATIONS, _MOST_OPERATIONS = 4_000, 40_000
_USUAL_WEIGHTS = 100_000_000
_COMPILED_WEIGHTS = 10 * _USUAL_WEIGHTS  # for a run of the compiled module alone


@dataclass(frozen=True)
class Batch:
    lengths: tuple[int, ...]
    with_state: bool
    threads: int = 1


@dataclass(frozen=True)
class Draw:
    params: Mapping[str, Any]  # these and the cotangents may be `Stored`
    inputs: Arrays  # NaN, or the label -1, past each sequence's end
    state: Arrays
    cotangents: Mapping[str, Any]  # likewise NaN
    state_cotangents: Arrays
    lengths: np.ndarray
    threads: int
    chance: Mapping[str, Any]  # `seed` and `training`, if the model draws

    def arguments(self, job: Job) -> dict[str, Any]:
        inputs = {name: self.inputs[name] for name in job.inputs}
        return {**inputs, **self.chance, "lengths": self.lengths, "state": self.state or None, "threads": self.threads}


class _Cost(NamedTuple):
    """Of one step. None is zero."""

    operations: int
    elements: int
    weights: int


def _cost(reference: Reference) -> _Cost:
    per_step = reference.step_sizes
    weights = sum(math.prod(declared.shape) for declared in reference.source.declarations.values())
    return _Cost(len(per_step) or 1, sum(per_step) or 1, weights or 1)


def choose_batches(reference: Reference) -> tuple[Batch, Batch]:
    """Many short sequences that start from a state, and a few long ones that start from the boundary values."""
    operations, elements, weights = _cost(reference)
    reach = reference.structure.reach
    held = sum(depth * math.prod(reference.shapes[name]) for (name, _), depth in reach.items())
    many = _MANY if len(_MANY) * (max(_MANY) * elements + held) <= _MOST_ELEMENTS else _FEW
    steps = min(_LONG, _USUAL_OPERATIONS // operations, _USUAL_WEIGHTS // weights)
    steps = max(steps, 2 * max(reach.values(), default=0) + 3, 9)
    steps = max(3, min(steps, _MOST_OPERATIONS // operations, _MOST_ELEMENTS // (3 * elements)))
    return Batch(many, with_state=True, threads=2), Batch((steps - 1, 0, steps), with_state=False)


def lengthened(draw: Draw, reference: Reference) -> Draw:
    """Longer sequences than the reference could afford, picked from the draw's own steps so as to keep its ranges."""
    cost, real = _cost(reference), draw.lengths > 0
    steps = max(3, min(_LONGER, _COMPILED_WEIGHTS // cost.weights, _MOST_ELEMENTS // (3 * cost.elements)))
    picked = np.random.default_rng(0).integers(draw.lengths[real].min(), size=steps)

    def longer(arrays: Mapping[str, Any]) -> Arrays:
        return {n: np.take(a, picked, axis=1) if reference.source.is_series(n) else a for n, a in arrays.items()}

    lengths = np.where(real, draw.lengths - draw.lengths.max() + steps, 0)
    return replace(draw, inputs=longer(draw.inputs), cotangents=longer(draw.cotangents), lengths=lengths)


def ignoring_empty_sequences(draw: Draw) -> Draw:
    """The draw with no cotangent on the final state of a sequence that has no steps."""
    kept = {name: cotangent.copy() for name, cotangent in draw.state_cotangents.items()}
    for cotangent in kept.values():
        cotangent[draw.lengths == 0] = 0
    return replace(draw, state_cotangents=kept)


def with_random_gaps(values: np.ndarray, declared: Declaration, random: np.random.Generator) -> np.ndarray:
    if declared.has_gaps:
        values[random.random(values.shape) < 0.3] = np.nan if declared.kind == "input" else -1
    return values


def near_the_identity(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Positive definite matrices, if the last two axes are equally long, and else small numbers."""
    is_square = len(shape) >= 2 and shape[-2] == shape[-1]
    return random.uniform(-0.5, 0.5, shape) / math.prod(shape[-1:]) + (np.eye(shape[-1]) if is_square else 0)


class Drawer:
    def __init__(self, reference: Reference, dtype: str) -> None:
        self.reference = reference
        self.source = reference.source
        self.dtype = dtype

    @np.errstate(all="ignore")
    def draw(self, batch: Batch, ranges: Ranges, gain: float, seed: int) -> Draw:
        """`gain` scales the values that are drawn wide."""
        source, shapes = self.source, self.reference.shapes
        random = np.random.default_rng(seed)
        lengths = np.array(batch.lengths)
        jobs = [job for job in (self.reference.outputs_job, self.reference.loss_job) if job]
        # Only an input per step can tell a call of padding beyond the longest sequence.
        steps = max(batch.lengths) + all(any(map(source.is_series, job.inputs)) for job in jobs)

        def padded(name: str, array: np.ndarray) -> np.ndarray:
            if source.is_series(name):
                array[np.arange(steps) >= lengths[:, None]] = np.nan if array.dtype.kind == "f" else -1
            return array

        def front(name: str) -> tuple[int, ...]:
            return (len(lengths), steps) if source.is_series(name) else (len(lengths),)

        def normal(shape: tuple[int, ...]) -> np.ndarray:
            return random.standard_normal(shape, np.float32).astype(self.dtype, copy=False)

        params, inputs = {}, {}
        # A stream for each name, so that one name's range leaves the others' values alone.
        for (name, declared), own in zip(
            source.declarations.items(), random.spawn(len(source.declarations)), strict=True
        ):
            chosen = ranges.get((name, False), WIDE)
            if declared.kind == "onehot":
                inputs[name] = padded(
                    name, with_random_gaps(own.integers(declared.shape[0], size=front(name)), declared, own)
                )
            elif declared.kind == "input":
                values = self._values(own, front(name) + declared.shape, chosen, gain)
                inputs[name] = padded(name, with_random_gaps(values, declared, own))
            else:
                params[name] = self._within_bounds(self._parameter(own, declared, chosen, gain), declared, own)
        state = self._state(random, len(lengths), params, inputs, ranges, gain) if batch.with_state else {}
        reals = (name for name in source.outputs if name not in source.indices)
        cotangents = {name: padded(name, normal(front(name) + shapes[name])) for name in reals}
        state_cotangents = {
            source.entry(name): normal(self._entry_shape(name, len(lengths)))
            for name in self.reference.outputs_job.states
            if not self.reference.integers_below(name)
        }
        # A seed for each sequence gives it the same draws in any company.
        chance = (
            {"seed": random.integers(2**63, size=len(lengths)), "training": batch.with_state} if source.draws else {}
        )
        return Draw(params, inputs, state, cotangents, state_cotangents, lengths, batch.threads, chance)

    def find_ranges(self, with_state: bool) -> Ranges:
        """Ranges under which the fewest numbers are infinite or NaN: one for all names, then name by name."""
        names = [(name, False) for name, each in self.source.declarations.items() if each.kind != "onehot"]
        names += [(name, True) for name in self.reference.structure.states if with_state]

        def faults(ranges: Ranges) -> int:
            draw = self.draw(Batch((3,) * 6, with_state), ranges, 1, seed=0)
            return self.reference.count_non_finite(
                draw.params, **draw.inputs, **draw.chance, lengths=draw.lengths, state=draw.state
            )

        best: Ranges = {}
        fewest = faults(best)
        changes = [dict.fromkeys(names, chosen) for chosen in _RANGES[:2]]
        changes += [{name: chosen} for chosen in _RANGES for name in names] * 2
        for change in changes[:_MOST_SEARCHES]:
            if fewest and (count := faults({**best, **change})) < fewest:
                best, fewest = {**best, **change}, count
        return best

    def _values(self, random: np.random.Generator, shape: tuple[int, ...], chosen: Range, gain: float) -> np.ndarray:
        if chosen == DEFINITE:
            return np.asarray(near_the_identity(random, shape), self.dtype)
        if isinstance(chosen, tuple):
            return random.uniform(*chosen, shape).astype(self.dtype)
        return np.asarray(random.standard_normal(shape) * (gain if chosen == WIDE else gain / 10), self.dtype)

    def _parameter(self, random: np.random.Generator, declared: Declaration, chosen: Range, gain: float) -> np.ndarray:
        """Never the initial value itself: zero biases and unit gains would hide faults."""
        if chosen == DEFINITE:
            return self._values(random, declared.shape, chosen, gain)
        fan_in = math.prod(declared.shape[1:])  # the most terms that a product or a convolution sums over it
        values = np.empty(declared.shape, self.dtype)  # filled by blocks, since doubles take twice the memory
        if isinstance(chosen, tuple) or declared.initialiser is None:
            width = math.sqrt(3 / fan_in) if len(declared.shape) >= 2 else 0.9
            scale = 1 / fan_in if isinstance(chosen, tuple) else width * (gain if chosen == WIDE else gain / 10)
            low, high = chosen if isinstance(chosen, tuple) else (-1, 1)
            for block in blocks(values):
                block[:] = random.uniform(low, high, block.size) * scale
            return values
        for block in blocks(values):
            block[:] = random.uniform(-1, 1, block.size)
        for noise, start in zip(blocks(values), blocks(initial_value(self.source, declared, random)), strict=True):
            if not np.isfinite(start.astype(self.dtype)).all():
                raise ModelError(f"the initial value of {declared.name} is not finite in {self.dtype}", declared.span)
            moved = gain * (start + noise * (0.5 / math.sqrt(fan_in))) if chosen == WIDE else start * (1 + noise / 10)
            noise[:] = self._in_range(moved)
        return values

    def _within_bounds(self, values: np.ndarray, declared: Declaration, random: np.random.Generator) -> np.ndarray:
        """The equations may mean nothing outside them. What falls there is drawn again, a little way inside."""
        if not any(declared.bounds):
            return values
        low, high = bounds_of(self.source, declared)
        if not low <= high or low == math.inf or high == -math.inf:
            raise ModelError(f"no value of {declared.name} lies within its bounds", declared.span)
        inward = random.uniform(0.05, 0.3, values.shape) * min(high - low, 1)
        return self._in_range(np.where(values < low, low + inward, np.where(values > high, high - inward, values)))

    def _in_range(self, values: np.ndarray) -> np.ndarray:
        """For values that come from the model, which may be at the end of the type's range already."""
        largest = np.finfo(self.dtype).max
        return np.asarray(np.clip(values, -largest, largest), self.dtype)

    def _state(
        self, random: np.random.Generator, rows: int, params: Arrays, inputs: Arrays, ranges: Ranges, gain: float
    ) -> Arrays:
        state, reached = {}, {}
        if any(chosen == NEAR and in_state for (_, in_state), chosen in ranges.items()):
            # Any real step will do as an input, and the first sequence is never empty.
            steps = {n: np.repeat(a[:1, :1], rows, 0) if self.source.is_series(n) else a for n, a in inputs.items()}
            reached = self.reference.forward(params, **steps, lengths=[1] * rows).state
            if self.reference.loss_job:
                reached |= self.reference.loss(params, **steps, lengths=[1] * rows).state
        for name in self.reference.structure.states:
            (own,) = random.spawn(1)
            shape, chosen = self._entry_shape(name, rows), ranges.get((name, True), WIDE)
            entry = self.source.entry(name)
            if classes := self.reference.integers_below(name):
                state[entry] = own.integers(-1, classes, shape)
            elif chosen == NEAR and entry in reached:
                state[entry] = self._in_range(reached[entry] * own.uniform(0.9, 1, shape))
            else:
                state[entry] = self._values(own, shape, chosen, gain / 2)
        return state | ({"t": random.integers(4, size=rows)} if self.source.counts_steps else {})

    def _entry_shape(self, name: str, rows: int) -> tuple[int, ...]:
        depth = self.reference.structure.states[name].depth
        shape = () if self.reference.classes(name) else self.reference.shapes[name]
        return (rows, *shape) if depth == 1 else (rows, depth, *shape)
