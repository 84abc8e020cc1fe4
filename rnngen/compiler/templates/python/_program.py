"""One compiled program, for the outputs or for the loss: links it to Python, and cleans the arrays that it refuses."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from . import _checks as checks
from . import _clock as clock
from . import _cores as cores
from . import _resources as resources
from ._native import bind
from ._records import Array, Needs, Spec, WideState

EVALUATE, TRAIN, RECORD, PULL, PULL_INPUTS, PREPARE, RESUME = range(7)  # enum mode, in job.h
OUTPUTS, STATE, BY_PARAMS, BY_STATE, BY_INPUTS, TAPE, RECOMPUTES = range(7)  # the items of what `call` returns
NO_AXIS = -1  # for B or T, where arrays have no such axis


class Program:
    saved_bytes: int | None = None  # replaces the memory budget, so that verification can make a small call recompute

    def __init__(
        self,
        number: int,
        spec: Spec,
        needs: Needs,
        ports: tuple[str, ...],
        extensions: Mapping[str, str],
        int8: bool = False,
    ) -> None:
        """With `int8` it is only for frozen weights."""
        self.spec = spec
        self._extensions = {name: entry for name, entry in extensions.items() if name in ports}
        self.dtype = np.dtype(spec.dtype)
        self.inputs = {name: spec.inputs[name] for name in needs.inputs}
        self.state = {name: spec.state[name] for name in needs.state if name != clock.NAME}
        self.has_clock = clock.NAME in needs.state
        self.inputs |= {clock.NAME: Array((clock.SIZE,))} if self.has_clock else {}
        self.index_outputs = [name for name, array in spec.outputs.items() if array.classes and number == 0]
        self._labelled_state = [name for name, array in self.state.items() if array.classes]
        self._timed = next((name for name, array in self.inputs.items() if array.per_step), "")
        arrays = self.dtype, np.ndarray, np.empty
        settings = resources.thread_count, cores.for_workers, resources.saved_bytes
        memory = resources.tapes, resources.scratch, resources.new_block, resources.new_weights
        link = number, ports, *arrays, *settings, *memory, int8, threading.main_thread().native_id or 0  # enum link
        self.call: Callable[..., Any] = bind(link)  # `run` in binding.c, whose docstring has its arguments

    def run(
        self,
        mode: int,
        params: Any,
        inputs: dict[str, Any],
        lengths: Any,
        state: Any,
        threads: Any,
        tape_for: Callable[[Any], np.ndarray] | None = None,
    ) -> Any:
        """Returns B, T, the inputs and the lengths as they were read, and what `call` returns.

        The arrays are tried as they are, and converted only if the binding refuses one. To resume, `tape_for`
        takes the place of `params`, and gives the prepared weights that go with a state.
        """
        if self.has_clock and clock.NAME not in inputs:
            return self._run_with_clock(mode, params, inputs, lengths, state, threads, tape_for)
        made, first = None, inputs.get(self._timed)
        if type(first) is np.ndarray and first.ndim >= 2 and (state is None or not self._labelled_state):
            batch, steps = first.shape[:2]
            given = params, inputs, state, None, None
            made = self.call(
                mode, batch, steps, threads, given, lengths, tape_for and tape_for(state), self.saved_bytes
            )
        if made is None:
            inputs = {name: inputs[name] for name in self.inputs} | inputs  # the needed ones first
            batch, steps = checks.batch_and_steps(inputs, {**self.spec.inputs, **self.inputs}, lengths)
            if lengths is not None:
                lengths = checks.integers("lengths", lengths, (batch,), 0, steps)
            params = None if tape_for else self.clean_params(params)
            inputs = self.clean_inputs(inputs, batch, steps, lengths)
            state = self.clean_state(state, batch)
            given = params, inputs, state, None, None
            made = self.call_with_clean(mode, batch, steps, threads, given, lengths, tape_for and tape_for(state))
        for name in self._labelled_state:
            made[STATE][name] = made[STATE][name].astype(np.int64)
        for name in self.index_outputs:
            made[OUTPUTS][name] = made[OUTPUTS][name].astype(np.int64)
        if self._extensions:
            made = (*made[:STATE], WideState(made[STATE], self._extensions), *made[STATE + 1 :])
        return batch, steps, inputs, lengths, made

    def _run_with_clock(
        self, mode: int, params: Any, inputs: dict[str, Any], lengths: Any, state: Any, threads: Any, tape_for: Any
    ) -> Any:
        """The `seed` and `training` of a model that draws come among its inputs."""
        chance = (inputs.pop("seed"), inputs.pop("training")) if self.spec.draws else None
        batch, steps = checks.batch_and_steps(inputs, self.spec.inputs, lengths)
        so_far = None
        if state is not None:
            checks.names("state", state, self.spec.state)
            state = state.copy() if isinstance(state, WideState) else dict(state)
            so_far = state.pop(clock.NAME, None)
        is_blank = so_far is None and chance is None
        so_far = clock.steps_so_far(so_far, (batch,))
        if is_blank:  # working out these zeros would take longer than a short call
            inputs[clock.NAME] = np.zeros((batch, clock.SIZE), self.dtype)
        else:
            seed, training = chance or (0, False)
            training = clock.is_training(training, mode in (TRAIN, RECORD))
            inputs[clock.NAME] = clock.clocks(so_far, clock.keys(seed, batch), training, self.dtype)
        *_, lengths, made = result = self.run(mode, params, inputs, lengths, state, threads, tape_for)
        made[STATE][clock.NAME] = so_far + (steps if lengths is None else np.asarray(lengths))
        return result

    def call_with_clean(self, *arguments: Any, turn: int | None = None) -> Any:
        made = self.call(*arguments, self.saved_bytes, turn)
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
            value, real = inputs.get(name), checks.real_part(array, steps, lengths)
            if name in self.spec.gaps:
                cleaned[name] = checks.with_gaps(what, value, shape, self.dtype, array.classes, real)
            elif array.classes:
                cleaned[name] = checks.integers(what, value, shape, 0, array.classes - 1, real)
            else:  # the boundary values of an empty sequence read its inputs per sequence
                cleaned[name] = checks.reals(what, value, shape, self.dtype, real if array.per_step else True)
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
        return cleaned | state.extensions(cleaned, self._extensions) if isinstance(state, WideState) else cleaned

    def clean_cotangents(
        self, cotangents: Any, state: Any, batch: int, steps: int, lengths: Any
    ) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        cotangents, state = {} if cotangents is None else cotangents, {} if state is None else state
        checks.names("cotangents", cotangents, self.spec.outputs)
        checks.names("state", state, self.spec.state)
        carried = {name: array for name, array in self.state.items() if not array.classes}
        for name in (name for name in state if name not in carried and state[name] is not None):
            raise ValueError(f"state {name} takes no cotangent here; those that do: {', '.join(carried) or 'none'}")
        by_outputs = {}
        for name, value in cotangents.items():
            if value is not None:
                array = self.spec.outputs[name]
                if array.classes:
                    raise ValueError(f"output {name} holds indices, so it takes no cotangent")
                shape, real = array.full_shape(batch, steps), checks.real_part(array, steps, lengths)
                by_outputs[name] = checks.reals(f"cotangent {name}", value, shape, self.dtype, real)
        by_state = {
            name: checks.reals(f"cotangent of state {name}", value, carried[name].full_shape(batch, steps), self.dtype)
            for name, value in state.items()
            if value is not None
        }
        return by_outputs, by_state
