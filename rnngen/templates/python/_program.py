"""One compiled program, for the outputs or for the loss: links it to Python, and cleans the arrays that it refuses."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _checks as checks
from . import _resources as resources
from ._checks import Array
from ._native import lib

EVALUATE, TRAIN, RECORD, PULL, PULL_INPUTS, PREPARE, RESUME = range(7)  # enum mode, in job.h
OUTPUTS, STATE, BY_PARAMS, BY_STATE, BY_INPUTS, TAPE, RECOMPUTES = range(7)  # the items of what `call` returns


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


class Program:
    saved_bytes: int | None = None  # replaces the memory budget, so that verification can make a small call recompute

    def __init__(self, number: int, spec: Spec, needs: Needs, ports: tuple[str, ...]) -> None:
        self.spec = spec
        self.dtype = np.dtype(spec.dtype)
        self.inputs = {name: spec.inputs[name] for name in needs.inputs}
        self.state = {name: spec.state[name] for name in needs.state}
        self._labelled_state = [name for name, array in self.state.items() if array.classes]
        self._timed = next((name for name, array in self.inputs.items() if array.per_step), "")
        settings = resources.thread_count, resources.saved_bytes
        memory = resources.tapes, resources.scratch, resources.new_block
        link: list[Any] = [(number, ports, self.dtype, np.empty, *settings, *memory)]  # enum link, in binding.c
        lib.rnngen_bind(id(link))
        self.call: Callable[..., Any] = link[1]  # `run` in binding.c, whose docstring has its arguments

    def run(self, mode: int, params: Any, inputs: dict[str, Any], lengths: Any, state: Any, threads: Any) -> Any:
        """Returns B, T, the inputs as they were read, and what `call` returns.

        The arrays are tried as they are, and converted only if the binding refuses one.
        """
        made, first = None, inputs.get(self._timed)
        if type(first) is np.ndarray and first.ndim >= 2 and (state is None or not self._labelled_state):
            batch, steps = first.shape[:2]
            given = params, inputs, state, None, None
            made = self.call(mode, batch, steps, threads, given, lengths, None, self.saved_bytes)
        if made is None:
            needed_first = {name: inputs[name] for name in self.inputs} | inputs
            batch, steps = checks.batch_and_steps(needed_first, self.spec.inputs, lengths)
            if lengths is not None:
                lengths = checks.integers("lengths", lengths, (batch,), 0, steps)
            params = self.clean_params(params)
            inputs = self.clean_inputs(inputs, batch, steps, lengths)
            given = params, inputs, self.clean_state(state, batch), None, None
            made = self.call_with_clean(mode, batch, steps, threads, given, lengths, None)
        for name in self._labelled_state:
            made[STATE][name] = made[STATE][name].astype(np.int64)
        return batch, steps, inputs, made

    def call_with_clean(self, *arguments: Any) -> Any:
        made = self.call(*arguments, self.saved_bytes)
        if made is None:
            raise ValueError("an array changed while the call was checking it")
        return made

    def clean_params(self, params: Any) -> dict[str, np.ndarray]:
        shapes = self.spec.params
        checks.names("params", params, shapes, shapes)
        return {name: checks.reals(f"parameter {name}", params[name], shapes[name], self.dtype) for name in shapes}

    def clean_inputs(self, inputs: Mapping[str, Any], batch: int, steps: int, lengths: Any) -> dict[str, np.ndarray]:
        cleaned = {}
        for name, array in self.inputs.items():
            what, shape = f"input {name}", array.full_shape(batch, steps)
            if not array.classes:
                cleaned[name] = checks.reals(what, inputs.get(name), shape, self.dtype)
                continue
            real: Any = steps != 0
            if lengths is not None:
                real = np.arange(steps) < lengths[:, None] if array.per_step else lengths > 0
            cleaned[name] = checks.integers(what, inputs.get(name), shape, 0, array.classes - 1, real)
        return cleaned

    def clean_state(self, state: Any, batch: int) -> dict[str, np.ndarray]:
        """Inside the C, labels are reals too."""
        if state is None:
            return {}
        checks.names("state", state, self.spec.state)
        cleaned = {}
        for name, array in self.state.items():
            what, value, shape = f"state {name}", state.get(name), array.full_shape(batch, -1)
            if value is not None and array.classes:
                value = checks.integers(what, value, shape, -1, array.classes - 1)
            if value is not None:
                cleaned[name] = checks.reals(what, value, shape, self.dtype)
        return cleaned

    def clean_cotangents(self, cotangents: Any, state: Any, batch: int, steps: int) -> list[dict[str, np.ndarray]]:
        cotangents, state = {} if cotangents is None else cotangents, {} if state is None else state
        checks.names("cotangents", cotangents, self.spec.outputs)
        checks.names("state", state, self.spec.state)
        carried = {name: array for name, array in self.state.items() if not array.classes}
        for name in (name for name in state if name not in carried and state[name] is not None):
            raise ValueError(f"state {name} takes no cotangent here; those that do: {', '.join(carried) or 'none'}")
        kinds = ("cotangent", cotangents, self.spec.outputs), ("cotangent of state", state, carried)
        return [
            {
                name: checks.reals(f"{what} {name}", value, arrays[name].full_shape(batch, steps), self.dtype)
                for name, value in given.items()
                if value is not None
            }
            for what, given, arrays in kinds
        ]
