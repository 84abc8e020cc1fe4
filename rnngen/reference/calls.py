"""The calls of a generated module, answered by the reference. Arguments are trusted, not checked."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from rnngen.reference.rounding import Rounding
from rnngen.reference.shapes import find_shapes
from rnngen.reference.structure import Job, Structure
from rnngen.reference.tape import Tape, Value, with_rank
from rnngen.reference.unroll import Unrolled
from rnngen.syntax.tree import Source

Arrays = dict[str, np.ndarray]
ByName = Mapping[str, Any]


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


class Gradients(NamedTuple):
    params: Arrays
    state: Arrays
    inputs: Arrays


class Vjp(NamedTuple):
    outputs: Arrays
    state: Arrays
    pullback: Callable[..., Gradients]


class Reference:
    """Each call takes the inputs by name, and `lengths=`, `state=` and `threads=` (which it ignores).

    With a `rounding`, every result of arithmetic is disturbed by it.
    """

    def __init__(self, source: Source, rounding: Rounding | None = None) -> None:
        self.source = source
        self.rounding = rounding
        self.structure = Structure(source)
        self.shapes = find_shapes(source)
        self.outputs_job = self.structure.job(source.outputs)
        self.loss_job = self.structure.job(["loss"]) if "loss" in source.equations else None

    def forward(self, params: ByName, /, **arguments: Any) -> Forward:
        call = _Call(self, self.outputs_job, params, arguments, differentiate=False)
        return Forward(_arrays(call.results(self.source.outputs)), call.state())

    def vjp(self, params: ByName, /, **arguments: Any) -> Vjp:
        call = _Call(self, self.outputs_job, params, arguments, differentiate=True)
        outputs = call.results(self.source.outputs)

        def pullback(cotangents: ByName | None = None, state: ByName | None = None, inputs: bool = False) -> Gradients:
            seeds = [(outputs[name], np.array(g, float)) for name, g in (cotangents or {}).items()]
            seeds += [(call.final[name], call.stacked(name, g)) for name, g in (state or {}).items()]
            gradients = call.gradients(seeds)
            return gradients if inputs else gradients._replace(inputs={})

        return Vjp(_arrays(outputs), call.state(), pullback)

    def loss(self, params: ByName, /, **arguments: Any) -> Loss:
        call, loss = self._loss(params, arguments, differentiate=False)
        return Loss(_total(loss), call.state())

    def loss_and_grad(self, params: ByName, /, **arguments: Any) -> LossAndGrad:
        call, loss = self._loss(params, arguments, differentiate=True)
        return LossAndGrad(_total(loss), call.gradients([(loss, np.ones(loss.data.shape))]).params, call.state())

    def initial_state(self, params: ByName, /, **arguments: Any) -> Arrays:
        """What the outputs start from: the state that is passed, or else the boundary values."""
        return _Call(self, self.outputs_job, params, arguments, differentiate=False).initial_state()

    def count_non_finite(self, params: ByName, /, **arguments: Any) -> int:
        """How many of the numbers computed on the way to the outputs and the loss are infinite or NaN."""
        return self._everything(params, arguments).tape.count_non_finite()

    def leaves_its_range(self, params: ByName, /, **arguments: Any) -> bool:
        """Whether one of those numbers is too large or too small even for float64."""
        return self._everything(params, arguments).left_its_range

    def classes(self, name: str) -> int | None:
        """Of a one-hot input."""
        declared = self.source.declarations.get(name)
        return declared.shape[0] if declared and declared.kind == "onehot" else None

    def _everything(self, params: ByName, arguments: ByName) -> "_Call":
        job = self.structure.job([*self.source.outputs, *(["loss"] if self.loss_job else [])])
        return _Call(self, job, params, arguments, differentiate=True)

    def _loss(self, params: ByName, arguments: ByName, differentiate: bool) -> tuple["_Call", Value]:
        if self.loss_job is None:
            raise TypeError("this model defines no loss")
        call = _Call(self, self.loss_job, params, arguments, differentiate)
        return call, call.results(("loss",))["loss"]


def _arrays(values: Mapping[str, Value]) -> Arrays:
    return {name: value.data.copy() for name, value in values.items()}


@np.errstate(all="ignore")
def _total(loss: Value) -> float:
    return float(loss.data.sum())


class _Call:
    @np.errstate(all="ignore")
    def __init__(self, reference: Reference, job: Job, params: ByName, arguments: ByName, differentiate: bool) -> None:
        self.reference = reference
        self.differentiate = differentiate
        self.tape = Tape(reference.rounding)
        self.lengths, steps = self._extent(arguments)
        declarations = reference.source.declarations
        self.declared = {name: self._input(name, arguments[name], steps) for name in job.inputs}
        for name, declared in declarations.items():
            if declared.kind in ("param", "fixed"):
                self.declared[name] = self._leaf(np.array(params[name], float)[None], declared.kind == "param")
        passed = arguments.get("state") or {}
        state = {name: self._leaf(self.stacked(name, entry), False) for name, entry in passed.items()}
        self.offsets = {
            name: Value(np.zeros(self._stacked_shape(name)), differentiate)
            for name in job.states
            if not reference.classes(name)
        }
        self.unrolled = Unrolled(reference.structure, reference.shapes, self.tape, self.lengths, steps)
        self.left_its_range = False
        with np.errstate(over="call", under="call", call=lambda *_: setattr(self, "left_its_range", True)):
            self.unrolled.run(job, self.declared, state, self.offsets)
        self.final = {name: self.unrolled.final_state(name) for name in job.states}

    def results(self, names: tuple[str, ...]) -> dict[str, Value]:
        return {name: self.unrolled.result(name) for name in names}

    def state(self) -> Arrays:
        return {name: self._unstacked(name, value.data) for name, value in self.final.items()}

    def initial_state(self) -> Arrays:
        entries = self.reference.structure.states
        starts = {name: self.unrolled.boundaries[name, entries[name].side] for name in self.final}
        return {name: self._unstacked(name, start.data) for name, start in starts.items()}

    @np.errstate(all="ignore")
    def gradients(self, seeds: list[tuple[Value, np.ndarray]]) -> Gradients:
        leaves = [*self.declared.values(), *self.offsets.values()]
        found = self.tape.sweep(seeds, leaves)
        kinds = {name: self.reference.source.declarations[name].kind for name in self.declared}
        return Gradients(
            {name: found[value][0, ...] for name, value in self.declared.items() if kinds[name] == "param"},
            {name: self._unstacked(name, found[value]) for name, value in self.offsets.items()},
            {name: found[value] for name, value in self.declared.items() if kinds[name] == "input"},
        )

    def stacked(self, name: str, entry: Any) -> np.ndarray:
        """A state entry as [B, k, ...], with labels as one-hot vectors."""
        return self._dense(name, entry).reshape(self._stacked_shape(name))

    def _stacked_shape(self, name: str) -> tuple[int, ...]:
        return len(self.lengths), self.reference.structure.states[name].depth, *self.reference.shapes[name]

    def _unstacked(self, name: str, data: np.ndarray) -> np.ndarray:
        if self.reference.classes(name):
            data = np.where(data.any(-1), data.argmax(-1), -1)
        return data[:, 0] if data.shape[1] == 1 else data

    def _extent(self, arguments: ByName) -> tuple[np.ndarray, int]:
        """Each sequence's length, and the number of steps in the arrays."""
        source, lengths = self.reference.source, arguments.get("lengths")
        shapes = {name: np.shape(array) for name, array in arguments.items() if name in source.declarations}
        steps = next((shape[1] for name, shape in shapes.items() if source.is_series(name)), None)
        if lengths is not None:
            lengths = np.array(lengths, int)
            return lengths, int(lengths.max(initial=0)) if steps is None else steps
        if steps is None:
            raise TypeError("with no input per step, a call needs lengths=")
        return np.full(next(iter(shapes.values()))[0], steps), steps

    def _input(self, name: str, array: Any, steps: int) -> Value:
        data = self._dense(name, array)
        if self.reference.source.is_series(name):
            data = np.where(with_rank(np.arange(steps) < self.lengths[:, None], data.ndim), data, 0.0)
        return self._leaf(data, not self.reference.classes(name))

    def _dense(self, name: str, array: Any) -> np.ndarray:
        classes = self.reference.classes(name)
        return np.array(np.asarray(array)[..., None] == np.arange(classes) if classes else array, float)

    def _leaf(self, data: np.ndarray, wanted: bool) -> Value:
        # Disturbing the operands stands for the rounding of each term inside a product or a sum.
        return Value(self.tape.rounding(data) if self.tape.rounding else data, wanted and self.differentiate)
