"""One live sequence, fed a step or a block at a time."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _checks as checks
from ._model import Compiled
from ._program import EVALUATE, OUTPUTS, PREPARE, RESUME, STATE, TAPE

_NO_AXIS = -1
_RUNNING = "a signal handler cannot use the stream whose call it has interrupted"


def _as_buffer(value: Any, dtype: np.dtype) -> Any:
    """Python's own numbers are a step's usual input, and the full checks would cost more than the step."""
    if (type(value) is int or (isinstance(value, float) and dtype.kind == "f")) and abs(value) < 2**53:
        return dtype.type(value)
    return value


def _frozen(name: str, array: np.ndarray) -> np.ndarray:
    """A weight that is not finite would spoil the state for good, long after the mistake was made."""
    if not (finite := np.isfinite(array)).all():
        at = [int(index) for index in np.unravel_index(finite.argmin(), array.shape)]
        raise ValueError(f"parameter {name}{at or ''} is {array[tuple(at)]} in {array.dtype}, but must be finite")
    return array.copy()


class Stream:
    """Keeps the weights, packed once, and the state. Arrays have no batch axis."""

    def __init__(self, compiled: Compiled, params: Any, inputs: Mapping[str, Any], threads: Any) -> None:
        spec = compiled.spec
        if spec.cannot_stream:
            raise ValueError(spec.cannot_stream)
        self._program = program = compiled.for_outputs
        self._params = {name: _frozen(name, array) for name, array in program.clean_params(params).items()}
        self._per_sequence = {name: array for name, array in spec.inputs.items() if not array.per_step}
        self._timed = [name for name, array in program.inputs.items() if array.per_step]
        self._scalars = [
            (name, np.dtype(np.int64) if array.classes else program.dtype)
            for name, array in program.inputs.items()
            if not array.shape
        ]
        self._held: dict[str, Any] = {}
        self._threads = threads
        self._one_at_a_time, self._running = threading.RLock(), False
        self._state: dict[str, np.ndarray] | None = None  # until the first step
        # From then on a state is always passed, and the weights are prepared for that.
        state = {name: np.empty(array.shape, program.dtype) for name, array in program.state.items()}
        given = self._params, None, state, None, None
        self._weights = program.call_with_clean(PREPARE, _NO_AXIS, 0, threads, given, None, None)[TAPE]
        self.reset(**inputs)

    def reset(self, /, **inputs: Any) -> None:
        """Starts a new sequence. Inputs that are per sequence may be given anew."""
        checks.names("the inputs per sequence", inputs, self._per_sequence)
        held = {}
        for name, value in inputs.items():
            what, (shape, _, classes) = f"input {name}", self._per_sequence[name]
            if classes:
                held[name] = checks.integers(what, value, shape, 0, classes - 1)
            else:
                held[name] = checks.reals(what, value, shape, self._program.dtype).copy()
        with self._one_at_a_time:
            if self._running:
                raise RuntimeError(_RUNNING)
            self._held |= held
            self._state = None

    def step(self, /, **inputs: Any) -> dict[str, np.ndarray]:
        """Takes one step's inputs, and returns its outputs."""
        return self._advance(inputs, _NO_AXIS)

    def run(self, steps: int | None = None, /, **inputs: Any) -> dict[str, np.ndarray]:
        """Takes a block of steps, [T, ...]. A model without inputs takes the number of steps."""
        if steps is None:
            if not self._timed:
                raise TypeError("no input has a value for each step, so pass the number of steps: run(steps)")
            name = self._timed[0]
            inputs[name] = checks.numbers(f"input {name}", inputs.get(name))
            steps = (*inputs[name].shape, 1)[0]
        return self._advance(inputs, int(checks.integers("steps", steps, (), 0, checks.LONGEST)))

    def __reduce__(self) -> Any:
        raise TypeError("a stream cannot be copied or pickled; call stream again")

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
                state = self._boundary(inputs) if self._state is None else self._state
                for name, dtype in self._scalars:
                    inputs[name] = _as_buffer(inputs.get(name), dtype)
                given = None, inputs, state, None, None
                made = program.call(RESUME, _NO_AXIS, steps, threads, given, None, self._weights, None)
                if made is None:
                    given = None, program.clean_inputs(inputs, _NO_AXIS, steps, None), state, None, None
                    made = program.call_with_clean(RESUME, _NO_AXIS, steps, threads, given, None, self._weights)
                if steps:
                    self._state = made[STATE]
            finally:
                self._running = False
        return made[OUTPUTS]

    def _boundary(self, inputs: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """The boundary values are the state that an empty sequence ends in."""
        program = self._program
        empty = {name: np.empty((0, *program.inputs[name].shape)) for name in self._timed}
        given = self._params, program.clean_inputs({**inputs, **empty}, _NO_AXIS, 0, None), None, None, None
        return program.call_with_clean(EVALUATE, _NO_AXIS, 0, 1, given, None, None)[STATE]
