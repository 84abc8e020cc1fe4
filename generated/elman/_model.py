"""The calls of a generated module, and what they return."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _checks as checks
from . import _resources as resources
from ._checks import Array
from ._program import EVALUATE, PULL, PULL_INPUTS, RECORD, TRAIN, Needs, Program, Run, Spec

__all__ = ["Array", "Compiled", "Needs", "Spec", "orthogonal"]

Arrays = dict[str, np.ndarray]


class Forward(NamedTuple):
    outputs: Arrays
    state: Arrays


class Loss(NamedTuple):
    loss: float
    state: Arrays


class LossAndGrad(NamedTuple):
    loss: float
    grads: Arrays
    state: Arrays


class Vjp(NamedTuple):
    outputs: Arrays
    state: Arrays
    pullback: "Pullback"


class Gradients(NamedTuple):
    params: Arrays
    state: Arrays
    inputs: Arrays


class Compiled:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.for_outputs = Program(0, spec, spec.forward, spec.outputs)
        if spec.loss:
            self.for_loss = Program(1, spec, spec.loss, {"loss": Array(())})

    def as_params(self, values: Mapping[str, Any]) -> Arrays:
        params = {}
        for name, shape in self.spec.params.items():
            with np.errstate(over="ignore"):
                params[name] = np.array(np.broadcast_to(values[name], shape), self.spec.dtype, order="C")
            if not np.isfinite(params[name]).all():
                raise ValueError(f"the initial value of {name} is not finite in {self.spec.dtype}")
        return params

    def forward(self, params: Any, inputs: Sequence[Any], lengths: Any, state: Any, threads: Any) -> Forward:
        run = self.for_outputs.run(EVALUATE, params, inputs, lengths, state, resources.thread_count(threads))
        return Forward(run.outputs, run.state)

    def vjp(self, params: Any, inputs: Sequence[Any], lengths: Any, state: Any, threads: Any) -> Vjp:
        threads = resources.thread_count(threads)
        run = self.for_outputs.run(RECORD, params, inputs, lengths, state, threads)
        return Vjp(run.outputs, run.state, Pullback(self.for_outputs, run, threads))

    def loss(self, params: Any, inputs: Sequence[Any], lengths: Any, state: Any, threads: Any) -> Loss:
        run = self.for_loss.run(EVALUATE, params, inputs, lengths, state, resources.thread_count(threads))
        return Loss(_summed(run), run.state)

    def loss_and_grad(self, params: Any, inputs: Sequence[Any], lengths: Any, state: Any, threads: Any) -> LossAndGrad:
        run = self.for_loss.run(TRAIN, params, inputs, lengths, state, resources.thread_count(threads))
        return LossAndGrad(_summed(run), run.gradients, run.state)


def _summed(run: Run) -> float:
    return sum(run.outputs["loss"].tolist(), 0.0)


class Pullback:
    """The backward pass of one `vjp`. It holds all that it needs, and may be called any number of times."""

    def __init__(self, program: Program, run: Run, threads: int) -> None:
        self._program = program
        self._batch, self._steps, self._threads = run.batch, run.steps, threads
        self._tape = run.tape
        self._inputs = run.replayed_inputs
        self._one_at_a_time = threading.Lock()  # recomputing rewrites parts of the tape, with the same bits

    def __call__(self, cotangents: Any = None, state: Any = None, inputs: bool = False) -> Gradients:
        """Takes the gradients by the outputs and by the final state. What is left out is zero."""
        program, batch, steps, dtype = self._program, self._batch, self._steps, self._program.dtype
        cotangents, state = {} if cotangents is None else cotangents, {} if state is None else state
        if not (type(cotangents) is dict and cotangents.keys() <= program.outputs.keys()):
            checks.names("cotangents", cotangents, program.outputs)
        carried = program.carried
        if not (type(state) is dict and state.keys() <= carried.keys()):
            checks.names("state", state, program.spec.state)
            for name in (name for name in state if name not in carried and state[name] is not None):
                raise ValueError(f"state {name} takes no cotangent here; those that do: {', '.join(carried) or 'none'}")
        by_params, by_state, by_inputs = program.new_gradients(), {}, {}
        for name, array in carried.items():
            by_state[name] = np.zeros((batch, *array.shape), dtype)
        for name, array in program.inputs.items() if inputs else ():
            if not array.classes:
                by_inputs[name] = np.empty(array.full_shape(batch, steps), dtype)
        forward_only = 2 * len(program.state) + len(program.outputs)
        before = [*[None] * len(program.spec.params), *self._inputs, *[None] * forward_only, *by_params.values()]
        after = [*by_state.values(), *by_inputs.values()]
        arriving = [*map(cotangents.get, program.outputs), *map(state.get, carried)]
        if not self._pull(before + arriving + after, inputs):
            described = [(f"cotangent {name}", array) for name, array in program.outputs.items()]
            described += [(f"cotangent of state {name}", array) for name, array in carried.items()]
            arriving = [
                value if value is None else checks.reals(what, value, array.full_shape(batch, steps), dtype)
                for (what, array), value in zip(described, arriving, strict=True)
            ]
            if not self._pull(before + arriving + after, inputs):
                raise ValueError("an array changed while the call was checking it")
        return Gradients(by_params, by_state, by_inputs)

    def _pull(self, arrays: list[Any], inputs: bool) -> bool:
        mode = PULL_INPUTS if inputs else PULL
        with self._one_at_a_time:
            return self._program.call(mode, self._batch, self._steps, self._threads, 0, arrays, None, self._tape)

    def __reduce__(self) -> Any:
        raise TypeError("a pullback cannot be copied or pickled; call vjp again")

    def __del__(self, give_back: Any = resources.give_back, spare: Any = resources.spare_tapes) -> None:
        give_back(spare, self._tape)  # both are bound early, since this may run as Python exits


def orthogonal(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    q, r = np.linalg.qr(rng.standard_normal((max(shape), min(shape))))
    q *= np.sign(np.diag(r))  # makes the draw uniform
    return q if shape[0] >= shape[1] else q.T
