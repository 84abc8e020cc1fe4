"""The calls of a generated module, and what they return."""

import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ._checks import Array
from ._program import (
    BY_INPUTS,
    BY_PARAMS,
    BY_STATE,
    EVALUATE,
    OUTPUTS,
    PULL,
    PULL_INPUTS,
    RECOMPUTES,
    RECORD,
    STATE,
    TAPE,
    TRAIN,
    Needs,
    Program,
    Spec,
)

__all__ = ["Array", "Compiled", "Needs", "Spec", "orthogonal"]

Arrays = dict[str, np.ndarray]
Inputs = dict[str, Any]

_named: Any = tuple.__new__  # a named tuple's own constructor would be a tenth of a small call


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
    def __init__(self, spec: Spec, *ports: tuple[str, ...]) -> None:
        """`ports` has, for each program, the names of its arrays in the order of the C."""
        self.spec = spec
        self.for_outputs = Program(0, spec, spec.forward, ports[0])
        if spec.loss:
            self.for_loss = Program(1, spec, spec.loss, ports[1])

    def as_params(self, values: Mapping[str, Any]) -> Arrays:
        params = {}
        for name, shape in self.spec.params.items():
            with np.errstate(over="ignore"):
                params[name] = np.array(np.broadcast_to(values[name], shape), self.spec.dtype, order="C")
            if not np.isfinite(params[name]).all():
                raise ValueError(f"the initial value of {name} is not finite in {self.spec.dtype}")
        return params

    def forward(self, params: Any, inputs: Inputs, lengths: Any, state: Any, threads: Any) -> Forward:
        _, _, _, made = self.for_outputs.run(EVALUATE, params, inputs, lengths, state, threads)
        return _named(Forward, (made[OUTPUTS], made[STATE]))

    def vjp(self, params: Any, inputs: Inputs, lengths: Any, state: Any, threads: Any) -> Vjp:
        batch, steps, inputs, made = self.for_outputs.run(RECORD, params, inputs, lengths, state, threads)
        pullback = Pullback(self.for_outputs, batch, steps, threads, made[TAPE], inputs if made[RECOMPUTES] else None)
        return _named(Vjp, (made[OUTPUTS], made[STATE], pullback))

    def loss(self, params: Any, inputs: Inputs, lengths: Any, state: Any, threads: Any) -> Loss:
        _, _, _, made = self.for_loss.run(EVALUATE, params, inputs, lengths, state, threads)
        return Loss(_summed(made[OUTPUTS]["loss"]), made[STATE])

    def loss_and_grad(self, params: Any, inputs: Inputs, lengths: Any, state: Any, threads: Any) -> LossAndGrad:
        _, _, _, made = self.for_loss.run(TRAIN, params, inputs, lengths, state, threads)
        return LossAndGrad(_summed(made[OUTPUTS]["loss"]), made[BY_PARAMS], made[STATE])


def _summed(losses: np.ndarray) -> float:
    return sum(losses.tolist(), 0.0)


class Pullback:
    """The backward pass of one `vjp`. It holds all that it needs, and may be called any number of times."""

    def __init__(
        self, program: Program, batch: int, steps: int, threads: Any, tape: np.ndarray, inputs: Inputs | None
    ) -> None:
        """`inputs` are given if it will recompute the forward pass from them."""
        copies = None if inputs is None else {name: np.array(inputs[name]) for name in program.inputs}
        self._recording = program, batch, steps, threads, tape, copies
        self._one_at_a_time = threading.Lock()  # recomputing rewrites parts of the tape, with the same bits

    def __call__(self, cotangents: Any = None, state: Any = None, inputs: bool = False) -> Gradients:
        """Takes the gradients by the outputs and by the final state. What is left out is zero."""
        program, batch, steps, threads, tape, copies = self._recording
        mode = PULL_INPUTS if inputs else PULL
        with self._one_at_a_time:
            made = program.call(mode, batch, steps, threads, (None, copies, None, cotangents, state), None, tape, None)
            if made is None:
                given = None, copies, None, *program.clean_cotangents(cotangents, state, batch, steps)
                made = program.call_with_clean(mode, batch, steps, threads, given, None, tape)
        return _named(Gradients, (made[BY_PARAMS], made[BY_STATE], made[BY_INPUTS]))

    def __reduce__(self) -> Any:
        raise TypeError("a pullback cannot be copied or pickled; call vjp again")


def orthogonal(rng: "np.random.Generator", shape: tuple[int, int]) -> np.ndarray:
    q, r = np.linalg.qr(rng.standard_normal((max(shape), min(shape))))
    q *= np.sign(np.diag(r))  # makes the draw uniform
    return q if shape[0] >= shape[1] else q.T
