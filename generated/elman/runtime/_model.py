"""The calls of a generated module."""

import importlib
import sys
import threading
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from ._initial import orthogonal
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
    Program,
)
from ._records import Array, Arrays, Forward, Gradients, Loss, LossAndGrad, Needs, Spec, Vjp

__all__ = ["Array", "Compiled", "Needs", "Spec", "make_picklable", "orthogonal"]

Inputs = dict[str, Any]

named: Any = tuple.__new__  # a named tuple's own constructor would be a tenth of a small call


class Module(ModuleType):
    """A module that can be pickled and copied. Like a class, it goes as the way to find it, and a copy is itself."""

    def __reduce__(self) -> Any:
        return vars(self).get("_recipe", (importlib.import_module, (self.__name__,)))

    def __copy__(self) -> "Module":
        return self

    def __deepcopy__(self, memo: Any) -> "Module":
        return self


def make_picklable(name: str) -> None:
    sys.modules[name].__class__ = Module


class Compiled:
    def __init__(self, spec: Spec, *ports: tuple[str, ...], extensions: Mapping[str, str], has_int8: bool) -> None:
        """`ports` has, for each program, the names of its arrays in the order of the C. See also `WideState`.

        `has_int8` says whether any product is large enough for int8.
        """
        self.spec = spec
        self.for_outputs = Program(0, spec, spec.forward, ports[0], extensions)
        self.for_int8 = Program(0, spec, spec.forward, ports[0], extensions, True) if has_int8 else self.for_outputs
        if spec.loss:
            self.for_loss = Program(1, spec, spec.loss, ports[1], extensions)

    def as_params(self, values: Mapping[str, Any]) -> Arrays:
        params = {}
        for name, shape in self.spec.params.items():
            with np.errstate(over="ignore"):
                params[name] = np.array(np.broadcast_to(values[name], shape), self.spec.dtype, order="C")
                if name in self.spec.bounds:
                    np.clip(params[name], *_inward(*self.spec.bounds[name], params[name].dtype), out=params[name])
            if not np.isfinite(params[name]).all():
                raise ValueError(f"the initial value of {name} is not finite in {self.spec.dtype}")
        return params

    def forward(self, params: Any, inputs: Inputs, lengths: Any, state: Any, threads: Any) -> Forward:
        made = self.for_outputs.run(EVALUATE, params, inputs, lengths, state, threads)[-1]
        return named(Forward, (made[OUTPUTS], made[STATE]))

    def vjp(self, params: Any, inputs: Inputs, lengths: Any, state: Any, threads: Any) -> Vjp:
        batch, steps, inputs, lengths, made = self.for_outputs.run(RECORD, params, inputs, lengths, state, threads)
        again = inputs if made[RECOMPUTES] else None
        pullback = Pullback(self.for_outputs, batch, steps, lengths, threads, made[TAPE], again)
        return named(Vjp, (made[OUTPUTS], made[STATE], pullback))

    def loss(self, params: Any, inputs: Inputs, lengths: Any, state: Any, threads: Any) -> Loss:
        made = self.for_loss.run(EVALUATE, params, inputs, lengths, state, threads)[-1]
        return Loss(_summed(made[OUTPUTS]["loss"]), made[STATE])

    def loss_and_grad(self, params: Any, inputs: Inputs, lengths: Any, state: Any, threads: Any) -> LossAndGrad:
        made = self.for_loss.run(TRAIN, params, inputs, lengths, state, threads)[-1]
        return LossAndGrad(_summed(made[OUTPUTS]["loss"]), made[BY_PARAMS], made[STATE])


def _inward(low: float, high: float, dtype: np.dtype) -> tuple[Any, Any]:
    """The bounds, rounded so that what lies between them in this dtype does so in doubles too."""
    least, most = dtype.type(low), dtype.type(high)
    above_low = np.nextafter(least, most) if float(least) < low else least
    below_high = np.nextafter(most, least) if float(most) > high else most
    return above_low, below_high


def _summed(losses: np.ndarray) -> float:
    return sum(losses.tolist(), 0.0)


class Pullback:
    """The backward pass of one `vjp`. It holds all that it needs, and may be called any number of times."""

    def __init__(
        self, program: Program, batch: int, steps: int, lengths: Any, threads: Any, tape: Any, inputs: Inputs | None
    ) -> None:
        """`inputs` are given if it will recompute the forward pass from them."""
        copies = None if inputs is None else {name: np.array(inputs[name]) for name in program.inputs}
        self._recording = program, batch, steps, None if lengths is None else np.array(lengths), threads, tape, copies
        # Recomputing rewrites parts of the tape, with the same bits. So a signal handler may call within a call.
        self._one_at_a_time = threading.RLock()

    def __call__(self, cotangents: Any = None, state: Any = None, inputs: bool = False) -> Gradients:
        """Takes the gradients by the outputs and by the final state. What is left out is zero."""
        program, batch, steps, lengths, threads, tape, copies = self._recording
        mode = PULL_INPUTS if inputs else PULL
        with self._one_at_a_time:
            made = program.call(mode, batch, steps, threads, (None, copies, None, cotangents, state), None, tape, None)
            if made is None:
                given = None, copies, None, *program.clean_cotangents(cotangents, state, batch, steps, lengths)
                made = program.call_with_clean(mode, batch, steps, threads, given, None, tape)
        return named(Gradients, (made[BY_PARAMS], made[BY_STATE], made[BY_INPUTS]))

    def __reduce__(self) -> Any:
        raise TypeError("a pullback cannot be copied or pickled; call vjp again")
