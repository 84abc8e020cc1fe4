"""One live sequence, fed a step or a block at a time."""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import _checks as checks
from . import _clock as clock
from . import _resources as resources
from ._program import NO_AXIS, OUTPUTS, RESUME, STATE
from ._records import Arrays, WideState
from ._weights import Weights

_RUNNING = "a signal handler cannot use the stream whose call it has interrupted"
_HEADER_BYTES = 16  # of a history: where its oldest step is, at each turn


def _as_buffer(value: Any, dtype: np.dtype) -> Any:
    """Python's own numbers are a step's usual input, and the full checks would cost more than the step."""
    if (type(value) is int or (isinstance(value, float) and dtype.kind == "f")) and abs(value) < 2**53:
        return dtype.type(value)
    return value


def _as_history(entry: np.ndarray) -> np.ndarray:
    """An entry of the state as `struct history` in delays.h, which calls add to in place."""
    start = _HEADER_BYTES // entry.itemsize
    history = np.zeros(start + 2 * entry.size, entry.dtype)
    history[start : start + entry.size] = entry.ravel()
    return history


def _as_entry(history: np.ndarray, turn: int) -> np.ndarray:
    """A flat copy of the steps that a history holds, oldest first."""
    start = _HEADER_BYTES // history.itemsize
    oldest, circle = int(history[:start].view(np.int64)[turn]), history[start:]
    end = oldest + len(circle) // 2
    return np.concatenate([circle[oldest:end], circle[: max(0, end - len(circle))]])


class Stream:
    """Keeps the state of one sequence. Arrays have no batch axis."""

    # A copy shares every attribute but the lock and the histories, so the others are replaced and never changed.

    def __init__(self, weights: Weights, inputs: Mapping[str, Any], threads: Any) -> None:
        self._program = program = weights.program
        spec = program.spec
        if spec.cannot_stream:
            raise ValueError(spec.cannot_stream)
        if weights.not_finite:  # it would spoil the state for good, long after the mistake was made
            raise ValueError(f"{weights.not_finite}, but must be finite")
        resources.thread_count(threads)  # refuses a bad one now
        self._boundary_tape, self._tape = weights.tape_for(None), weights.tape_for(dict(program.state))
        self._per_sequence = {name: array for name, array in spec.inputs.items() if not array.per_step}
        self._timed = [name for name, array in program.inputs.items() if array.per_step]
        self._scalars = [
            (name, np.dtype(np.int64) if array.classes else program.dtype)
            for name, array in program.inputs.items()
            if not array.shape
        ]
        self._held: dict[str, Any] = {}
        self._steps, self._training = 0, False  # so far; they count only in a model with a clock
        self._threads = threads
        self._one_at_a_time, self._running = threading.RLock(), False
        self._assigned: Arrays = {}  # until the next step, the entries that replace boundary values
        self._state: tuple[Arrays, int] | None = None  # from that step on: the histories, and the turn
        self._shapes: dict[str, tuple[int, ...]] = {}  # of what the histories hold
        self.reset(**inputs)

    def reset(self, /, **inputs: Any) -> None:
        """Starts a new sequence. Inputs that are per sequence may be given anew.

        A model that draws takes `seed`, without which its draws are new, and `training`, which stays as it was.
        """
        program, training, held = self._program, self._training, {}
        if program.has_clock:
            seed, mode = (inputs.pop("seed", None), inputs.pop("training", None)) if program.spec.draws else (0, None)
            training = clock.is_training(mode, training)
            held[clock.NAME] = clock.clocks(np.zeros(1), clock.keys(seed, 1), training, program.dtype)[0]
        checks.names("the inputs per sequence", inputs, self._per_sequence)
        for name, value in inputs.items():
            what, (shape, _, classes) = f"input {name}", self._per_sequence[name]
            if name in program.spec.gaps:
                held[name] = checks.with_gaps(what, value, shape, program.dtype, classes).copy()
            elif classes:
                held[name] = checks.integers(what, value, shape, 0, classes - 1)
            else:
                held[name] = checks.reals(what, value, shape, program.dtype).copy()
        with self._between_calls():
            self._held, self._assigned, self._state = self._held | held, {}, None
            self._steps, self._training = 0, training

    @property
    def state(self) -> Arrays:
        """A copy of the state, as a call returns it but without the batch axis.

        Assign any of its entries. The others then start from their boundary values.
        """
        with self._between_calls():
            if self._state is None:
                entries = {name: entry.copy() for name, entry in self._start(self._held).items()}
            else:
                histories, turn = self._state
                entries = {name: _as_entry(histories[name], turn).reshape(self._shapes[name]) for name in histories}
        program = self._program
        state = {
            name: entries[name].astype(np.int64) if array.classes else entries[name]
            for name, array in program.state.items()
        }
        state |= {clock.NAME: np.array(self._steps, np.int64)} if program.has_clock else {}
        if not program._extensions:
            return state
        # What it remembers has a batch axis.
        return WideState({name: entry[None] for name, entry in entries.items()}, program._extensions) | state

    @state.setter
    def state(self, state: Any) -> None:
        program, is_wide = self._program, isinstance(state, WideState)
        cleaned = program.clean_state(dict(state) if is_wide else state, NO_AXIS)
        steps = int(clock.steps_so_far((state or {}).get(clock.NAME), ()))
        assigned = {name: entry.copy() for name, entry in cleaned.items()}
        if is_wide:
            remembered = state.extensions({name: entry[None] for name, entry in cleaned.items()}, program._extensions)
            assigned |= {name: extension[0, ...] for name, extension in remembered.items()}
        with self._between_calls():
            self._assigned, self._state, self._steps = assigned, None, steps

    def copy(self) -> "Stream":
        """A stream that goes on from here by itself, with the same weights and inputs per sequence."""
        other = object.__new__(type(self))
        with self._between_calls():
            vars(other).update(vars(self), _one_at_a_time=threading.RLock())
            if self._state:
                histories, turn = self._state
                other._state = {name: history.copy() for name, history in histories.items()}, turn
        return other

    def step(self, /, **inputs: Any) -> dict[str, np.ndarray]:
        """Takes one step's inputs, and returns its outputs."""
        return self._advance(inputs, NO_AXIS)

    def run(self, steps: int | None = None, /, **inputs: Any) -> dict[str, np.ndarray]:
        """Takes a block of steps, [T, ...]. A model without inputs takes the number of steps."""
        if steps is None:
            gaps = self._program.spec.gaps
            name = next((name for name in self._timed if name not in gaps or inputs.get(name) is not None), None)
            if name is None:
                raise TypeError("no input has a value for each step, so pass the number of steps: run(steps)")
            inputs[name] = checks.numbers(f"input {name}", inputs.get(name))
            steps = (*inputs[name].shape, 1)[0]
        if type(steps) is not int or not 0 <= steps <= checks.LONGEST:  # the full check costs more than a short block
            steps = int(checks.integers("steps", steps, (), 0, checks.LONGEST))
        return self._advance(inputs, steps)

    def __copy__(self) -> "Stream":
        return self.copy()

    def __deepcopy__(self, memo: Any) -> "Stream":
        return self.copy()

    def __reduce__(self) -> Any:
        raise TypeError("a stream cannot be pickled; pickle its state, and assign that to a new stream")

    @contextlib.contextmanager
    def _between_calls(self) -> Iterator[None]:
        with self._one_at_a_time:
            if self._running:
                raise RuntimeError(_RUNNING)
            yield

    def _advance(self, inputs: dict[str, Any], steps: int) -> dict[str, np.ndarray]:
        program, threads = self._program, self._threads
        if not inputs.keys() <= program.spec.inputs.keys():
            checks.names("the inputs", inputs, program.spec.inputs)
        with self._one_at_a_time:
            if self._running:
                raise RuntimeError(_RUNNING)
            try:
                self._running = True
                inputs = self._held | inputs if self._held else inputs
                if program.has_clock:
                    inputs[clock.NAME] = clock.after(inputs[clock.NAME], self._steps)
                histories, turn = self._state or (self._histories(inputs), 0)
                for name, dtype in self._scalars:
                    inputs[name] = _as_buffer(inputs.get(name), dtype)
                given = None, inputs, histories, None, None
                made = program.call(RESUME, NO_AXIS, steps, threads, given, None, self._tape, None, turn)
                if made is None:
                    given = None, program.clean_inputs(inputs, NO_AXIS, steps, None), histories, None, None
                    made = program.call_with_clean(RESUME, NO_AXIS, steps, threads, given, None, self._tape, turn=turn)
                if steps:  # only this makes the call count
                    self._state, self._steps = (histories, 1 - turn), self._steps + abs(steps)
            finally:
                self._running = False
        for name in program.index_outputs:
            made[OUTPUTS][name] = made[OUTPUTS][name].astype(np.int64)
        return made[OUTPUTS]

    def _histories(self, inputs: Mapping[str, Any]) -> Arrays:
        entries = self._start(inputs)
        self._shapes = {name: entry.shape for name, entry in entries.items()}
        return {name: _as_history(entry) for name, entry in entries.items()}

    def _start(self, inputs: Mapping[str, Any]) -> Arrays:
        """Every entry and extension. It waits for the step, which may bring inputs that boundary values read."""
        program, assigned = self._program, self._assigned
        if len(assigned) == len(program.state) + len(program._extensions):
            return assigned
        entries = self._boundary(inputs)
        for name, entry in program._extensions.items():
            if entry in assigned:  # zeros say that the entry stands alone
                entries[name][...] = 0
        return entries | assigned

    def _boundary(self, inputs: Mapping[str, Any]) -> Arrays:
        """The boundary values are the state that an empty sequence ends in."""
        program = self._program
        empty = {name: np.empty((0, *program.inputs[name].shape)) for name in self._timed}
        given = None, program.clean_inputs({**inputs, **empty}, NO_AXIS, 0, None), None, None, None
        return program.call_with_clean(RESUME, NO_AXIS, 0, 1, given, None, self._boundary_tape)[STATE]
