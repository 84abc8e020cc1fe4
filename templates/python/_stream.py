"""One live sequence, fed a step or a block at a time."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _checks as checks
from . import _resources as resources
from ._model import Compiled
from ._program import EVALUATE, PREPARE, RESUME

_NO_AXIS = -1


def _as_buffer(value: Any, dtype: np.dtype) -> Any:
    """Python's own numbers are a step's usual input, and the full checks would cost more than the step."""
    if (type(value) is int or (isinstance(value, float) and dtype.kind == "f")) and abs(value) < 2**53:
        return dtype.type(value)
    return value


class Stream:
    """Keeps the weights, packed once, and the state. Arrays have no batch axis."""

    def __init__(self, compiled: Compiled, params: Any, inputs: Mapping[str, Any]) -> None:
        spec = compiled.spec
        if spec.cannot_stream:
            raise ValueError(spec.cannot_stream)
        self._program = program = compiled.for_outputs
        self._params = [array.copy() for array in program.clean_params(params)]
        self._no_params = [None] * len(self._params)
        self._per_sequence = {name: array for name, array in spec.inputs.items() if not array.per_step}
        self._timed = [name for name, array in program.inputs.items() if array.per_step]
        self._dtypes = {n: np.dtype(np.int64) if a.classes else program.dtype for n, a in program.inputs.items()}
        self._held: dict[str, Any] = {}
        self._threads = resources.thread_count(None)
        self._one_at_a_time = threading.Lock()
        self._state, self._next_state = (
            [np.empty(array.shape, program.dtype) for array in program.state.values()] for _ in range(2)
        )
        arrays = [*self._params, *[None] * len(program.inputs), *self._state]
        self._weights = resources.new_block(program.measure(PREPARE, _NO_AXIS, 0, self._threads, 0, arrays, None)[0])
        program.call(PREPARE, _NO_AXIS, 0, self._threads, 0, arrays, None, self._weights)
        self._started = False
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
            self._held |= held
            self._started = False

    def step(self, /, **inputs: Any) -> dict[str, np.ndarray]:
        """Takes one step's inputs, and returns its outputs."""
        return self._advance(inputs, _NO_AXIS)

    def run(self, steps: int | None = None, /, **inputs: Any) -> dict[str, np.ndarray]:
        """Takes a block of steps, [T, ...]. A model without inputs takes the number of steps."""
        if steps is None:
            if not self._timed:
                raise TypeError("no input has a value for each step, so pass the number of steps: run(steps)")
            steps = (*checks.numbers(f"input {self._timed[0]}", inputs.get(self._timed[0])).shape, 1)[0]
        return self._advance(inputs, int(checks.integers("steps", steps, (), 0, checks.LONGEST)))

    def __reduce__(self) -> Any:
        raise TypeError("a stream cannot be copied or pickled; call stream again")

    def _advance(self, inputs: dict[str, Any], steps: int) -> dict[str, np.ndarray]:
        program = self._program
        if not inputs.keys() <= program.spec.inputs.keys():
            checks.names("the inputs", inputs, program.spec.inputs)
        outputs = {
            name: np.empty((steps, *shape) if per_step and steps >= 0 else shape, program.dtype)
            for name, (shape, per_step, _) in program.outputs.items()
        }
        with self._one_at_a_time:
            inputs = self._held | inputs
            if not self._started:
                self._start(inputs)
            arrays = [
                *self._no_params,
                *[_as_buffer(inputs.get(name), dtype) for name, dtype in self._dtypes.items()],
                *self._state,
                *outputs.values(),
                *self._next_state,
            ]
            if not program.call(RESUME, _NO_AXIS, steps, self._threads, 0, arrays, None, self._weights):
                first = len(self._params)
                arrays[first : first + len(program.inputs)] = program.clean_inputs(inputs, _NO_AXIS, steps, None)
                if not program.call(RESUME, _NO_AXIS, steps, self._threads, 0, arrays, None, self._weights):
                    raise ValueError("an array changed while the call was checking it")
            self._state, self._next_state = self._next_state, self._state
            self._started |= steps != 0
        return outputs

    def _start(self, inputs: Mapping[str, Any]) -> None:
        """The boundary values are the state that an empty sequence ends in."""
        program = self._program
        empty = {name: np.empty((0, *program.inputs[name].shape)) for name in self._timed}
        arrays = [*self._params, *program.clean_inputs({**inputs, **empty}, _NO_AXIS, 0, None)]
        arrays += [*[None] * (len(program.state) + len(program.outputs)), *self._state]
        program.call(EVALUATE, _NO_AXIS, 0, self._threads, 0, arrays, None, None)
