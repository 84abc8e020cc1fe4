"""Compares a compiled module with the NumPy reference, through the module's public functions.

tolerance.py says what passes. Where rounding drowns a result, or the equations are not finite, a tamer draw is tried.
"""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from rnngen.compiler.reference import Reference
from rnngen.compiler.syntax.tree import Source
from rnngen.compiler.verification import report
from rnngen.compiler.verification.company import InCompany, alone, crowded
from rnngen.compiler.verification.draws import (
    Batch,
    Draw,
    Drawer,
    Ranges,
    choose_batches,
    ignoring_empty_sequences,
    lengthened,
)
from rnngen.compiler.verification.results import (
    BY_PARAM,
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
from rnngen.compiler.verification.store import Array, blocks, extent, stored
from rnngen.compiler.verification.tolerance import ULPS, Expected, differing_bits, rounded_references
from rnngen.errors import VerificationError

# Large rounding errors, which find nearby kinks. They cannot excuse a difference, but only ask for a new draw.
_PROBING_ULPS = (128, -128)
# Ever tamer draws: a factor on the values, and a limit on the steps.
_ATTEMPTS = ((1, None), (0.7, None), (0.5, 20), (0.3, 8), (0.15, 4), (0.05, 2))


@dataclass(frozen=True)
class Report:
    errors: dict[Key, float]  # the largest of each result, relative to that result's size
    unconfirmed: tuple[Key, ...]  # those that were not finite, or were drowned in rounding, on every draw
    variants: tuple[str, ...] = ()  # of a portable package: those that were verified
    unrun: tuple[str, ...] = ()  # and those that nothing here can run

    @staticmethod
    def of_variants(reports: Mapping[str, "Report | None"]) -> "Report":
        made = {variant: each for variant, each in reports.items() if each}
        errors = dict(
            sorted((item for each in made.values() for item in each.errors.items()), key=lambda item: item[1])
        )
        unconfirmed = tuple({key: None for each in made.values() for key in each.unconfirmed})
        return Report(errors, unconfirmed, tuple(made), tuple(variant for variant in reports if variant not in made))

    def __str__(self) -> str:
        rows = {}
        for kind in KINDS:
            if keys := [key for key in self.errors if key.kind == kind]:
                worst = max(keys, key=self.errors.__getitem__)
                rows[kind] = self.errors[worst], worst.name
        return report.passed(rows, f" for {', '.join(self.variants)}" if self.variants else "")

    @property
    def warning(self) -> str | None:
        names = list(dict.fromkeys(f"{key.kind} {key.name}".strip() for key in self.unconfirmed))
        warnings = [report.unconfirmed(names)] * bool(names) + [report.unrun(self.unrun)] * bool(self.unrun)
        return "\n".join(warnings) or None


class _Trial(NamedTuple):
    draw: Draw
    expected: Results
    last: bool


class Verifier:
    """Making one does the reference's share of the usual case, which a build overlaps with compiling."""

    def __init__(self, source: Source, dtype: str, scratch: Path | None = None) -> None:
        """Large arrays wait in `scratch`, or else among the system's temporary files."""
        self.source = source
        self._keep = partial(stored, folder=scratch)
        self.dtype = dtype
        self.reference = Reference(source)
        self.drawer = Drawer(self.reference, dtype)
        sequences = (self._trials(batch) for batch in choose_batches(self.reference))
        self._batches = [([next(trials)], trials) for trials in sequences]  # the trials so far, and those to come

    @np.errstate(all="ignore")
    def check(self, module: ModuleType) -> Report:
        """Raises `VerificationError`."""
        errors: dict[Key, float] = {}
        wanted: dict[Key, None] = {}
        for made, tamer in self._batches:
            attempt = 0
            while (found := self._judge(module, trial := made[attempt])) is None:
                attempt += 1
                if attempt == len(made):
                    made.append(next(tamer))
            self._check_in_company(module, trial)
            wanted |= dict.fromkeys(_offered(trial.expected, module))
            errors |= {key: max(error, errors.get(key, 0)) for key, error in found.items()}
        if not any(key.kind in (OUTPUT, LOSS) for key in errors):
            raise report.nothing_confirmed(self.source, self.dtype, "on all values tried")
        return Report(errors, tuple(key for key in wanted if key not in errors))

    def _check_in_company(self, module: Any, trial: _Trial) -> None:
        """Where the batch decides which code runs. A sequence's own results must have the same bits in either."""
        if not (copies := getattr(module, "_copies_to_verify", 0)):
            return
        largest = float(np.finfo(self.dtype).max) / copies**2  # beyond it, a sum over the copies may overflow
        summed = (key for key in trial.expected if key.kind in (LOSS, BY_PARAM))
        too_large = [
            key for key in summed if any((np.abs(block) > largest).any() for block in blocks(trial.expected[key]))
        ]
        trial = trial._replace(
            expected=trial.expected | {k: np.full(trial.expected[k].shape, np.nan) for k in too_large}
        )
        found = []
        for batches in (alone, crowded(copies)):
            self._judge(InCompany(module, batches), trial)
            results = self._call(InCompany(module, batches), trial.draw)
            found.append({key: value for key, value in results.items() if key.kind not in (LOSS, BY_PARAM)})
        if keys := differing_bits(*found):
            raise self._failure([f"{key}: differs between a sequence alone and in a large batch" for key in keys])

    def check_recomputing(self, module: ModuleType) -> None:
        """A large call recomputes from checkpoints what a small one keeps, and must give the same bits.

        This changes the module's memory budget while it runs, so no other thread may be using the module.
        """
        program, draw = module._model.Program, self._batches[-1][0][0].draw

        def results(draw: Draw, budget: int) -> Results:
            program.saved_bytes = budget
            try:
                return self._call(module, draw, gradients_of_module)
            finally:
                program.saved_bytes = None

        for each in (draw, self._stored(lengthened(draw, self.reference))):  # only the first is known to stay finite
            kept, recomputed = results(each, sys.maxsize), results(each, 0)
            if keys := differing_bits(kept, recomputed):
                raise self._failure([f"{key}: differs when recomputed from checkpoints" for key in keys])

    def _trials(self, batch: Batch) -> Iterator[_Trial]:
        """Ever tamer draws on which the reference is finite, and the tamest in any case."""
        ranges: Ranges | None = None
        for attempt, (gain, steps) in enumerate(_ATTEMPTS):
            short = replace(batch, lengths=tuple(min(length, steps or length) for length in batch.lengths))
            last = attempt == len(_ATTEMPTS) - 1
            while True:
                draw = self._stored(self.drawer.draw(short, ranges or {}, gain, seed=2 * attempt + batch.with_state))
                expected = of_reference(self.reference, draw, self._keep)
                finite = self._is_finite(expected, draw)
                if not finite and draw.state_cotangents and not draw.state:  # a boundary may be a mean over no steps
                    draw = ignoring_empty_sequences(draw)
                    finite = self._is_finite(expected := of_reference(self.reference, draw, self._keep), draw)
                if finite or ranges is not None:
                    break
                ranges = self.drawer.find_ranges(batch.with_state)
            if finite or last:
                yield _Trial(draw, expected, last)

    def _stored(self, draw: Draw) -> Draw:
        return replace(draw, params=self._keep(draw.params), cotangents=self._keep(draw.cotangents))

    def _is_finite(self, results: Results, draw: Draw) -> bool:
        """But for what correct models have: a mean over no steps, or the slope of sqrt at a boundary of 0."""
        return all(
            extent(np.asarray(value)[draw.lengths > 0] if key.kind == STATE else value).is_finite
            for key, value in results.items()
            if draw.state or key.kind != BY_STATE
        )

    def _judge(self, module: Any, trial: _Trial) -> dict[Key, float] | None:
        """The relative error of each result that was confirmed, or None if a tamer draw has to decide."""
        trial = trial._replace(expected=_offered(trial.expected, module))
        actual = self._run(module, trial)
        expected = self._with_tolerances(self._comparable(trial, actual))
        self._allow_for(ULPS, trial, expected, actual, in_range=False)  # stable forms go where the equations overflow
        self._allow_for(ULPS, trial, expected, actual)
        confirmed = [key for key, each in expected.items() if each.admits(actual[key]) and not each.drowned.any()]
        if not trial.last:
            self._allow_for(_PROBING_ULPS, trial, expected, actual)
        if faults := _suspects(trial, expected, actual):
            if not trial.last and (
                any(self._is_beyond_the_dtype(expected[key].values) for key in faults)
                or self._is_beyond_the_reference(trial.draw, [actual[key] for key in faults])
            ):
                return None
            raise self._failure([f"{key}: {expected[key].mismatch(actual[key])}" for key in faults])
        if len(confirmed) < len(expected) and not trial.last:
            return None
        return {key: expected[key].relative_error(actual[key]) for key in confirmed}

    def _is_beyond_the_dtype(self, values: Array) -> bool:
        """The reference computes in float64, and finds results that float32 cannot hold."""
        return extent(values).largest > float(np.finfo(self.dtype).max)

    def _is_beyond_the_reference(self, draw: Draw, suspects: Sequence[Array]) -> bool:
        """The reference has no stable forms, and a function such as tanh can make its infinity an ordinary number."""
        arguments = draw.inputs | {**draw.chance, "lengths": draw.lengths, "state": draw.state}
        are_finite = all(extent(values).is_finite for values in suspects)
        return are_finite and self.reference.leaves_its_range(draw.params, **arguments)

    def _comparable(self, trial: _Trial, actual: Results) -> Results:
        """The expected results that can confirm something."""
        results = trial.expected
        by_state = (key for key in results if key.kind == BY_STATE)
        if not all(Expected(results[key], self.dtype).admits(actual[key]) for key in by_state):
            results = without_vanished_states(results, self.reference, trial.draw, self.dtype)  # takes a run
        # The zeros of padding are finite in any case, and confirm nothing where all the rest is not.
        return {key: value for key, value in results.items() if (own := extent(value)).is_finite or own.largest}

    def _with_tolerances(self, results: Results) -> dict[Key, Expected]:
        usual = min(1.0, max((extent(value).largest for value in results.values()), default=0))
        floor = float(np.finfo(self.dtype).tiny / np.finfo(self.dtype).eps)  # below it, flushing to zero costs digits
        return {key: Expected(value, self.dtype, usual=usual, floor=floor) for key, value in results.items()}

    def _allow_for(
        self, ulps: Sequence[int], trial: _Trial, expected: dict[Key, Expected], actual: Results, in_range: bool = True
    ) -> None:
        """Each rounding takes a run of the reference, so this goes on only while a result is under suspicion."""
        references = rounded_references(self.source, self.dtype, ulps, in_range)
        while (keys := _suspects(trial, expected, actual)) and (reference := next(references, None)):
            rounded = of_reference(reference, trial.draw, self._keep)
            for key in keys:
                expected[key].allow_for(rounded[key])

    def _call(self, module: Any, draw: Draw, calls: Callable[..., Results] = of_module) -> Results:
        try:
            return calls(module, self.reference, draw, self._keep)
        except (MemoryError, OSError):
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
        return report.failure(f"the code compiled from {self.source.file}", faults)


def _offered(results: Results, module: ModuleType) -> Results:
    return {key: value for key, value in results.items() if key.call != STREAM or not module.spec.cannot_stream}


def _suspects(trial: _Trial, expected: dict[Key, Expected], actual: Results) -> list[Key]:
    """Where rounding has been seen to do too much, only the last draw can convict."""
    return [
        key for key, each in expected.items() if not each.admits(actual[key]) and (trial.last or not each.drowned.any())
    ]
