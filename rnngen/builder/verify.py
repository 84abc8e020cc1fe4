"""Compares a compiled module with the NumPy reference, through the module's public functions.

Results that agree within a tight tolerance pass at once. A larger difference is a fault, or else it is
rounding that the model magnifies: by cancellation, by chaos, or by tipping a value over a kink. To tell
which, the reference is run again with rounding errors of its own. A difference far beyond what those do
is a fault. If they move the result too much to judge by, a tamer draw is tried.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from types import ModuleType
from typing import NamedTuple

import numpy as np

from rnngen.builder.draws import Batch, Draw, Drawer, Ranges, choose_batches, ignoring_empty_sequences, lengthened
from rnngen.builder.results import (
    BY_STATE,
    KINDS,
    LOSS,
    OUTPUT,
    STATE,
    STREAM,
    Key,
    Results,
    gradients_of_module,
    of_module,
    of_reference,
    without_vanished_states,
)
from rnngen.errors import VerificationError
from rnngen.reference import Reference, Rounding
from rnngen.syntax.tree import Source

# Relative to an array's largest element: what always passes, and the most that rounding can excuse.
TIGHT = {"float32": 1e-5, "float64": 1e-12}
LOOSE = {"float32": 2e-3, "float64": 1e-8}

# The errors put into the reference. They come in opposite pairs, so that one of the two moves toward a kink.
# The small ones can excuse a difference. The large ones, which find nearby kinks, can only ask for a new draw.
ULPS, _PROBING_ULPS = (8, -8, 8, -8), (128, -128)
MARGIN = 4  # how many times their effect a difference may be
# Ever tamer draws: a factor on the values, and a limit on the steps.
_ATTEMPTS = ((1, None), (0.7, None), (0.5, 20), (0.3, 8), (0.15, 4), (0.05, 2))
_MOST_SHOWN = 8


@dataclass(frozen=True)
class Report:
    errors: dict[Key, float]  # the largest of each result, relative to that result's size
    unconfirmed: tuple[Key, ...]  # those that were not finite, or were drowned in rounding, on every draw

    def __str__(self) -> str:
        lines = ["verified against the NumPy reference; largest relative errors:"]
        for kind in KINDS:
            if keys := [key for key in self.errors if key.kind == kind]:
                worst = max(keys, key=self.errors.__getitem__)
                lines.append(f"  {kind:22} {self.errors[worst]:.1e}  {worst.name}".rstrip())
        return "\n".join(lines)

    @property
    def warning(self) -> str | None:
        if not self.unconfirmed:
            return None
        names = list(dict.fromkeys(f"{key.kind} {key.name}".strip() for key in self.unconfirmed))
        return (
            f"warning: could not verify {', '.join(names[:_MOST_SHOWN])}: on all values tried, the equations "
            "gave infinities or NaNs there, or lost their digits to rounding"
        )


class _Trial(NamedTuple):
    draw: Draw
    expected: Results
    last: bool


class Verifier:
    """Making one does the reference's share of the usual case, which a build overlaps with compiling."""

    def __init__(self, source: Source, dtype: str) -> None:
        self.source = source
        self.dtype = dtype
        self.reference = Reference(source)
        self.drawer = Drawer(self.reference, dtype)
        sequences = (self._trials(batch) for batch in choose_batches(self.reference))
        self._pending = [(next(trials), trials) for trials in sequences]

    @np.errstate(all="ignore")
    def check(self, module: ModuleType) -> Report:
        """Raises `VerificationError`. A verifier checks one module."""
        errors: dict[Key, float] = {}
        wanted: dict[Key, None] = {}
        for trial, tamer in self._pending:
            while (found := self._judge(module, trial)) is None:
                trial = next(tamer)
            wanted |= dict.fromkeys(_offered(trial.expected, module))
            errors |= {key: max(error, errors.get(key, 0)) for key, error in found.items()}
        if not any(key.kind in (OUTPUT, LOSS) for key in errors):
            raise VerificationError(
                f"could not verify {self.source.file}: on all values tried, its equations gave infinities or NaNs, "
                f"or lost their digits to rounding in {self.dtype}; look at each log, sqrt, power and division"
            )
        return Report(errors, tuple(key for key in wanted if key not in errors))

    def check_recomputing(self, module: ModuleType) -> None:
        """A large call recomputes from checkpoints what a small one keeps, and must give the same bits.

        This changes the module's memory budget while it runs, so no other thread may be using the module.
        """
        program, draw = module._model.Program, self._pending[-1][0].draw

        def results(draw: Draw, budget: int) -> Results:
            program.saved_bytes = budget
            try:
                return self._call(module, draw, gradients_of_module)
            finally:
                program.saved_bytes = None

        for each in (draw, lengthened(draw, self.reference)):  # only the first is known to stay finite
            kept, recomputed = results(each, sys.maxsize), results(each, 0)
            if keys := [key for key in kept if not np.array_equal(kept[key], recomputed[key], equal_nan=True)]:
                raise self._failure([f"{key}: differs when recomputed from checkpoints" for key in keys])

    def _trials(self, batch: Batch) -> Iterator[_Trial]:
        """Ever tamer draws on which the reference is finite, and the tamest in any case."""
        ranges: Ranges | None = None
        for attempt, (gain, steps) in enumerate(_ATTEMPTS):
            short = replace(batch, lengths=tuple(min(length, steps or length) for length in batch.lengths))
            last = attempt == len(_ATTEMPTS) - 1
            while True:
                draw = self.drawer.draw(short, ranges or {}, gain, seed=2 * attempt + batch.with_state)
                expected = of_reference(self.reference, draw)
                finite = self._is_finite(expected, draw)
                if not finite and draw.state_cotangents and not draw.state:  # a boundary may be a mean over no steps
                    draw = ignoring_empty_sequences(draw)
                    finite = self._is_finite(expected := of_reference(self.reference, draw), draw)
                if finite or ranges is not None:
                    break
                ranges = self.drawer.find_ranges(batch.with_state)
            if finite or last:
                yield _Trial(draw, expected, last)

    def _is_finite(self, results: Results, draw: Draw) -> bool:
        """But for what correct models have: a mean over no steps, or the slope of sqrt at a boundary of 0."""
        return all(
            np.isfinite(value[draw.lengths > 0] if key.kind == STATE else value).all()
            for key, value in results.items()
            if draw.state or key.kind != BY_STATE
        )

    def _judge(self, module: ModuleType, trial: _Trial) -> dict[Key, float] | None:
        """The relative error of each result that was confirmed, or None if a tamer draw has to decide."""
        trial = trial._replace(expected=_offered(trial.expected, module))
        actual = self._run(module, trial)
        by_state = ((actual[key], value) for key, value in trial.expected.items() if key.kind == BY_STATE)
        if any(
            _distance(found, value) > TIGHT[self.dtype] * _distance(np.zeros(()), value) for found, value in by_state
        ):
            comparable = without_vanished_states(trial.expected, self.reference, trial.draw, self.dtype)  # takes a run
            trial = trial._replace(expected=comparable)
        # The zeros of padding are finite in any case, and confirm nothing where all the rest is not.
        finite = {key: np.isfinite(value) for key, value in trial.expected.items()}
        expected = {
            key: value for key, value in trial.expected.items() if finite[key].all() or value[finite[key]].any()
        }
        size = {key: _distance(np.zeros(()), value) for key, value in expected.items()}
        error = {key: _distance(actual[key], value) for key, value in expected.items()}
        # A result that is zero on paper is all rounding, so it is held against the size of the others.
        usual = min(1.0, max(size.values(), default=0))
        floor = float(np.finfo(self.dtype).tiny / np.finfo(self.dtype).eps)  # below it, flushing to zero costs digits
        most = {key: max(LOOSE[self.dtype] * max(size[key], usual), floor) for key in expected}
        allowed = {key: max(TIGHT[self.dtype] * size[key], floor) for key in expected}

        def suspects() -> list[Key]:
            """Where rounding has been seen to do too much, only the last draw can convict."""
            return [key for key in expected if error[key] > allowed[key] and (trial.last or allowed[key] <= most[key])]

        def allow_for(ulps: tuple[int, ...], in_range: bool = True) -> None:
            for run, amount in enumerate(ulps):
                if keys := suspects():
                    rounding = Rounding(self.dtype, amount, run // 2, in_range)
                    rounded = of_reference(Reference(self.source, rounding), trial.draw)
                    for key in keys:
                        moved = MARGIN * _distance(rounded[key], expected[key])
                        allowed[key] = max(allowed[key], TIGHT[self.dtype] * size[key] + moved)

        allow_for(ULPS, in_range=False)  # stable forms go where the equations as written would overflow
        allow_for(ULPS)
        unsettled = {key for key in expected if not error[key] <= allowed[key] <= most[key]}
        if not trial.last:
            allow_for(_PROBING_ULPS)
        if faults := suspects():
            raise self._failure([f"{key}: off by {error[key]:.1e} in values up to {size[key]:.1e}" for key in faults])
        if unsettled and not trial.last:
            return None
        scale = {key: size[key] if error[key] <= LOOSE[self.dtype] * size[key] else usual for key in expected}
        return {key: error[key] and error[key] / scale[key] for key in expected if key not in unsettled}

    def _call(self, module: ModuleType, draw: Draw, calls: Callable[..., Results] = of_module) -> Results:
        try:
            return calls(module, self.reference, draw)
        except MemoryError:
            raise
        except Exception as error:
            raise self._failure([f"a valid call raised {type(error).__name__}: {error}"]) from error

    def _run(self, module: ModuleType, trial: _Trial) -> Results:
        actual = self._call(module, trial.draw)
        faults = [f"{key}: should not be there" for key in actual if key not in trial.expected]
        for key, value in trial.expected.items():
            if key not in actual:
                faults.append(f"{key}: missing")
            elif actual[key].shape != value.shape:
                faults.append(f"{key}: has shape {actual[key].shape}, not {value.shape}")
        if faults:
            raise self._failure(faults)
        return actual

    def _failure(self, faults: list[str]) -> VerificationError:
        more = [f"and {len(faults) - _MOST_SHOWN} more"] if len(faults) > _MOST_SHOWN else []
        heading = (
            f"verification failed: the code compiled from {self.source.file} disagrees with the NumPy reference. "
            "This is a fault in rnngen or in the C compiler, not in the model."
        )
        return VerificationError("\n  ".join([heading, *faults[:_MOST_SHOWN], *more]))


def _offered(results: Results, module: ModuleType) -> Results:
    return {key: value for key, value in results.items() if key.call != STREAM or not module.spec.cannot_stream}


def _distance(actual: np.ndarray, expected: np.ndarray) -> float:
    """The largest difference where `expected` is finite. A NaN there is infinitely far."""
    largest = float(np.max(np.abs(actual - expected), where=np.isfinite(expected), initial=0))
    return np.inf if np.isnan(largest) else largest
