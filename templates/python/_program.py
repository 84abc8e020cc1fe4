"""One compiled program, for the outputs or for the loss: gathers its arrays and calls it."""

import operator
from collections.abc import Callable, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from . import _checks as checks
from . import _resources as resources
from ._checks import Array
from ._native import lib  # type: ignore[import-untyped]

EVALUATE, TRAIN, RECORD, PULL, PULL_INPUTS, PREPARE, RESUME = range(7)  # enum mode, in job.h

_bound: list[Callable[..., Any]] = []
lib.rnngen_bind(id(_bound))
(_call,) = _bound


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


class Run:
    """What a call made. Small calls are mostly Python, so this is kept plain and loops are left to `map`."""

    __slots__ = ("batch", "gradients", "outputs", "replayed_inputs", "state", "steps", "tape")
    outputs: dict[str, np.ndarray]
    state: dict[str, np.ndarray]
    gradients: dict[str, np.ndarray]
    batch: int
    steps: int
    tape: np.ndarray
    replayed_inputs: list[Any]


def _picker(keys: Sequence[Any]) -> Callable[[Any], Sequence[Any]]:
    return operator.itemgetter(*keys) if len(keys) > 1 else lambda container: [container[key] for key in keys]


class Program:
    """Its arrays go to C in the order of its ports: parameters, inputs, state, outputs, final state, gradients."""

    def __init__(self, number: int, spec: Spec, needs: Needs, outputs: Mapping[str, Array]) -> None:
        self.number = number
        self.spec = spec
        self.dtype = np.dtype(spec.dtype)
        self.inputs = {name: spec.inputs[name] for name in needs.inputs}
        self.state = {name: spec.state[name] for name in needs.state}
        self.outputs = outputs
        self.trained = {name: shape for name, shape in spec.params.items() if name not in spec.fixed}
        self.labelled_state = [name for name, array in self.state.items() if array.classes]
        self.carried = {name: array for name, array in self.state.items() if not array.classes}
        self._no_inputs = [None] * len(self.inputs)
        self._pick_params = _picker(list(spec.params))
        self._pick_inputs = _picker([list(spec.inputs).index(name) for name in needs.inputs])
        self._dtypes = repeat(self.dtype)
        self._timed = next((index for index, array in enumerate(self.inputs.values()) if array.per_step), None)
        self._no_state = [None] * len(self.state)

    def run(self, mode: int, params: Any, given: Sequence[Any], lengths: Any, state: Any, threads: int) -> Run:
        """Tries the arrays as they are, which the binding refuses unless they are clean, and then converted."""
        if self._timed is not None and (state is None or not self.labelled_state):
            try:
                inputs = self._pick_inputs(given)
                batch, steps = inputs[self._timed].shape[:2]
                arrays = [*self._pick_params(params), *inputs]
                arrays += self._no_state if state is None else map(state.get, self.state)
                known = len(params) == len(self.spec.params) and (
                    state is None or state.keys() <= self.spec.state.keys()
                )
            except (AttributeError, LookupError, TypeError, ValueError):
                known = False
            if known and (run := self._attempt(mode, batch, steps, threads, arrays, lengths)):
                return run
        named = dict(zip(self.spec.inputs, given, strict=True))
        batch, steps = checks.batch_and_steps(
            {name: named[name] for name in self.inputs} | named, self.spec.inputs, lengths
        )
        if lengths is not None:
            lengths = checks.integers("lengths", lengths, (batch,), 0, steps)
        arrays = (
            self.clean_params(params) + self.clean_inputs(named, batch, steps, lengths) + self.clean_state(state, batch)
        )
        run = self._attempt(mode, batch, steps, threads, arrays, lengths)
        if run is None:
            raise ValueError("an array changed while the call was checking it")
        return run

    def _attempt(self, mode: int, batch: int, steps: int, threads: int, arrays: list[Any], lengths: Any) -> Run | None:
        run, dtype = Run(), self.dtype
        run.batch, run.steps, run.outputs, run.state = batch, steps, {}, {}
        for made, described in ((run.outputs, self.outputs), (run.state, self.state)):
            for name, (shape, per_step, _) in described.items():
                made[name] = np.empty((batch, steps, *shape) if per_step else (batch, *shape), dtype)
            arrays += made.values()
        tape, budget = None, 0 if mode == EVALUATE else resources.saved_bytes()
        if mode == TRAIN:
            run.gradients = self.new_gradients()
            arrays += run.gradients.values()
        elif mode == RECORD:
            sizes = self.measure(mode, batch, steps, threads, budget, [], lengths)
            if not sizes:
                return None
            run.tape = tape = resources.take_tape(sizes[0])
            run.replayed_inputs = self._no_inputs
            if sizes[2]:  # the pullback will read the inputs again, and by then the caller's may have changed
                first = len(self.spec.params)
                run.replayed_inputs = [np.array(array) for array in arrays[first : first + len(self.inputs)]]
        if not self.call(mode, batch, steps, threads, budget, arrays, lengths, tape):
            return None
        for name in self.labelled_state:
            run.state[name] = run.state[name].astype(np.int64)
        return run

    def measure(
        self, mode: int, batch: int, steps: int, threads: int, budget: int, arrays: list[Any], lengths: Any
    ) -> Any:
        """(tape bytes, scratch bytes, whether the pullback will recompute), or False for bad lengths."""
        return _call(self.number, mode, batch, steps, threads, budget, arrays, lengths, None, None)

    def call(
        self, mode: int, batch: int, steps: int, threads: int, budget: int, arrays: list[Any], lengths: Any, tape: Any
    ) -> bool:
        """Returns False, having done nothing, if an array does not fit."""
        try:
            scratch = resources.spare_scratch.pop()
        except IndexError:
            scratch = None
        result = _call(self.number, mode, batch, steps, threads, budget, arrays, lengths, tape, scratch)
        if result:
            del scratch  # before its replacement is made
            scratch = resources.new_block(result[1])
            result = _call(self.number, mode, batch, steps, threads, budget, arrays, lengths, tape, scratch)
            resources.give_back(resources.spare_scratch, scratch)
        elif scratch is not None:
            resources.spare_scratch.append(scratch)
        return result is None

    def new_gradients(self) -> dict[str, np.ndarray]:
        return dict(zip(self.trained, map(np.empty, self.trained.values(), self._dtypes)))  # noqa: B905

    def clean_params(self, params: Any) -> list[Any]:
        checks.names("params", params, self.spec.params, self.spec.params)
        return [
            checks.reals(f"parameter {name}", params[name], shape, self.dtype)
            for name, shape in self.spec.params.items()
        ]

    def clean_inputs(self, inputs: Mapping[str, Any], batch: int, steps: int, lengths: Any) -> list[Any]:
        cleaned = []
        for name, array in self.inputs.items():
            what, shape = f"input {name}", array.full_shape(batch, steps)
            if not array.classes:
                cleaned.append(checks.reals(what, inputs.get(name), shape, self.dtype))
                continue
            real: Any = steps != 0
            if lengths is not None:
                real = np.arange(steps) < lengths[:, None] if array.per_step else lengths > 0
            cleaned.append(checks.integers(what, inputs.get(name), shape, 0, array.classes - 1, real))
        return cleaned

    def clean_state(self, state: Any, batch: int) -> list[Any]:
        if state is None:
            return self._no_state
        checks.names("state", state, self.spec.state)
        cleaned = []
        for name, array in self.state.items():
            what, value, shape = f"state {name}", state.get(name), array.full_shape(batch, -1)
            if value is not None and array.classes:
                value = checks.integers(what, value, shape, -1, array.classes - 1)
            cleaned.append(None if value is None else checks.reals(what, value, shape, self.dtype))
        return cleaned
