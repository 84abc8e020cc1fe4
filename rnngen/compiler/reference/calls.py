"""The calls of a generated module, answered by the reference. Arguments are trusted, not checked."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from rnngen.compiler.reference.batch import Batch, Piece
from rnngen.compiler.reference.chance import Clock
from rnngen.compiler.reference.rounding import Rounding
from rnngen.compiler.reference.shapes import Shapes, find_shapes
from rnngen.compiler.reference.structure import Job, Structure
from rnngen.compiler.reference.tangents import with_tangents
from rnngen.compiler.reference.tape import Tape, Value
from rnngen.compiler.reference.unroll import Unrolled
from rnngen.compiler.syntax.indices import index_ranges
from rnngen.compiler.syntax.tree import Expr, Source

Arrays = dict[str, np.ndarray]
ByName = Mapping[str, Any]
Seeds = list[tuple[Value, np.ndarray]]

_MOST_ON_TAPE = 2**20  # elements; a batch with more goes a few sequences at a time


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


class Pulled(NamedTuple):
    outputs: Arrays
    state: Arrays
    gradients: Gradients


class Reference:
    """Each call takes the inputs by name, `lengths=`, `state=`, `seed=`, `training=` and `threads=` (which it ignores).

    With a `rounding`, every result of arithmetic is disturbed by it.
    """

    def __init__(self, source: Source, rounding: Rounding | None = None) -> None:
        self.source = source = with_tangents(source)
        self.rounding = rounding
        self.structure = Structure(source)
        self.shapes = find_shapes(source)
        self.outputs_job = self.structure.job(source.outputs)
        self.loss_job = self.structure.job([source.loss]) if source.loss else None
        self.step_sizes = _step_sizes(self.shapes)
        self._ranges = index_ranges(source, self.shapes)

    def forward(self, params: ByName, /, **arguments: Any) -> Forward:
        call = self._call(self.outputs_job, params, arguments, differentiate=False)
        return Forward(self.arrays(call.results(self.source.outputs)), call.state())

    def vjp(self, params: ByName, /, **arguments: Any) -> Vjp:
        call = self._call(self.outputs_job, params, arguments, differentiate=True)
        outputs = call.results(self.source.outputs)

        def pullback(cotangents: ByName | None = None, state: ByName | None = None, inputs: bool = False) -> Gradients:
            by_state, by_inputs = call.sweep(call.seeds(outputs, cotangents or {}, state or {}))
            return Gradients(_gradients(call.weights), by_state, by_inputs if inputs else {})

        return Vjp(self.arrays(outputs), call.state(), pullback)

    def pulled(self, params: ByName, cotangents: ByName, state_cotangents: ByName, /, **arguments: Any) -> Pulled:
        """What `vjp` and one call of its pullback give, in much less memory."""
        weights, batch = self._weights(params, differentiate=True), Batch(self.source, arguments)
        by_outputs = {name: np.asarray(g) for name, g in cotangents.items()}

        def run(piece: Piece) -> list[Arrays]:
            call = _Call(self, self.outputs_job, weights, piece.arguments, differentiate=True)
            outputs = call.results(self.source.outputs)
            seeds = call.seeds(outputs, piece.of_values(by_outputs), piece.of_state(state_cotangents))
            by_state, by_inputs = call.sweep(seeds)
            return [self.arrays(outputs, copy=False), by_inputs, call.state(), by_state]

        (outputs, by_inputs), (state, by_state) = batch.gathered(run, self._rows(batch), values=2)
        by_outputs.clear()
        return Pulled(outputs, state, Gradients(_gradients(_emptied(weights)), by_state, by_inputs))

    def loss(self, params: ByName, /, **arguments: Any) -> Loss:
        loss, _, state = self._loss(params, arguments, differentiate=False)
        return Loss(loss, state)

    def loss_and_grad(self, params: ByName, /, **arguments: Any) -> LossAndGrad:
        return self._loss(params, arguments, differentiate=True)

    def initial_state(self, params: ByName, /, **arguments: Any) -> Arrays:
        """What the outputs start from: the state that is passed, or else the boundary values."""
        weights, batch = self._weights(params, differentiate=False), Batch(self.source, arguments)

        def run(piece: Piece) -> list[Arrays]:
            return [_Call(self, self.outputs_job, weights, piece.arguments, differentiate=False).initial_state()]

        return batch.gathered(run, self._rows(batch), values=0)[1][0]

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

    def integers_below(self, name: str) -> int | None:
        """For a name whose state holds integers: a one-hot input, or indices."""
        return self._ranges[name] if name in self.source.indices else self.classes(name)

    def arrays(self, values: Mapping[str, Value], copy: bool = True) -> Arrays:
        indices = self.source.indices
        return {name: v.data.astype(np.int64 if name in indices else float, copy=copy) for name, v in values.items()}

    def _everything(self, params: ByName, arguments: ByName) -> "_Call":
        job = self.structure.job([*self.source.outputs, *filter(None, [self.source.loss])])
        return self._call(job, params, arguments, differentiate=True)

    def _call(self, job: Job, params: ByName, arguments: ByName, differentiate: bool) -> "_Call":
        return _Call(self, job, self._weights(params, differentiate), arguments, differentiate)

    @np.errstate(all="ignore")
    def _loss(self, params: ByName, arguments: ByName, differentiate: bool) -> LossAndGrad:
        if (job := self.loss_job) is None:
            raise TypeError("this model defines no loss")
        weights, batch = self._weights(params, differentiate), Batch(self.source, arguments)

        def run(piece: Piece) -> list[Arrays]:
            call = _Call(self, job, weights, piece.arguments, differentiate)
            loss = call.unrolled.result(self.source.loss)
            call.sweep([(loss, np.ones(loss.data.shape))])
            return [{"loss": loss.data}, call.state()]

        (losses,), (state,) = batch.gathered(run, self._rows(batch), values=1)
        return LossAndGrad(float(losses["loss"].sum()), _gradients(_emptied(weights)), state)

    def _rows(self, batch: Batch) -> int:
        """How many sequences go on one tape."""
        return max(1, _MOST_ON_TAPE // max(1, batch.steps * sum(self.step_sizes)))

    @np.errstate(all="ignore")
    def _weights(self, params: ByName, differentiate: bool) -> dict[str, Value]:
        weights = {}
        for name, declared in self.source.declarations.items():
            if not declared.is_input:
                data = np.array(params[name], float, order="C")[None]
                data = self.rounding.in_place(data) if self.rounding else data
                weights[name] = Value(data, differentiate and declared.kind == "param")
        return weights


def _step_sizes(shapes: Shapes) -> list[int]:
    """The elements of each value that changes with the step."""
    per_step: dict[Expr, int] = {}
    for part, shape in shapes.items():  # arguments come first
        if isinstance(part, Expr) and (
            part.op in ("step", "time") or (part.op != "total" and per_step.keys() & part.args)
        ):
            per_step[part] = math.prod(shape)
    return list(per_step.values())


def _emptied(weights: dict[str, Value]) -> dict[str, Value]:
    """Once no tape needs them, their memory can go to their gradients."""
    for value in weights.values():
        value.data = np.broadcast_to(0.0, value.data.shape)
    return weights


@np.errstate(all="ignore")
def _gradients(weights: Mapping[str, Value]) -> Arrays:
    return {name: value.take_gradient()[0, ...] for name, value in weights.items() if value.wanted}


class _Call:
    @np.errstate(all="ignore")
    def __init__(
        self, reference: Reference, job: Job, weights: dict[str, Value], arguments: ByName, differentiate: bool
    ) -> None:
        self.reference = reference
        self.differentiate = differentiate
        self.tape = Tape(reference.rounding)
        batch = Batch(reference.source, arguments)
        self.lengths, steps = batch.lengths, batch.steps
        self.weights = weights
        self.inputs = {name: self._input(name, arguments.get(name), steps) for name in job.inputs}
        self.clock = Clock(len(self.lengths), arguments, training=differentiate)
        passed = self.by_series(arguments.get("state") or {})
        state = {name: self._leaf(name, self.stacked(name, entry), False) for name, entry in passed.items()}
        self.offsets = {
            name: Value(np.zeros(self._stacked_shape(name)), differentiate)
            for name in job.states
            if not reference.integers_below(name)
        }
        self.unrolled = Unrolled(reference.structure, reference.shapes, self.tape, self.lengths, steps, self.clock)
        self.left_its_range = False
        with np.errstate(over="call", under="call", call=lambda *_: setattr(self, "left_its_range", True)):
            self.unrolled.run(job, self.inputs | weights, state, self.offsets)
        self.final = {name: self.unrolled.final_state(name) for name in job.states}

    def results(self, names: tuple[str, ...]) -> dict[str, Value]:
        return {name: self.unrolled.result(name) for name in names}

    def state(self) -> Arrays:
        counted = {"t": self.clock.start + self.lengths} if self.reference.source.counts_steps else {}
        return self._entries({name: value.data for name, value in self.final.items()}) | counted

    def initial_state(self) -> Arrays:
        entries = self.reference.structure.states
        starts = {name: self.unrolled.boundaries[name, entries[name].side] for name in self.final}
        return self._entries({name: start.data for name, start in starts.items()})

    def seeds(self, outputs: Mapping[str, Value], cotangents: ByName, state: ByName) -> Seeds:
        seeds = [(outputs[name], np.asarray(g)) for name, g in cotangents.items()]
        return seeds + [(self.final[name], self.stacked(name, g)) for name, g in self.by_series(state).items()]

    @np.errstate(all="ignore")
    def sweep(self, seeds: Seeds) -> tuple[Arrays, Arrays]:
        """The gradients by the state and by the real inputs. The weights keep their terms."""
        self.tape.sweep(seeds)
        by_state = self._entries({name: value.take_gradient() for name, value in self.offsets.items()})
        return by_state, {name: value.take_gradient() for name, value in self.inputs.items() if value.wanted}

    def stacked(self, name: str, entry: Any) -> np.ndarray:
        """A state entry as [B, k, ...], with labels as one-hot vectors."""
        return self._dense(name, entry).reshape(self._stacked_shape(name))

    def _stacked_shape(self, name: str) -> tuple[int, ...]:
        return len(self.lengths), self.reference.structure.states[name].depth, *self.reference.shapes[name]

    def by_series(self, state: ByName) -> dict[str, Any]:
        entry = self.reference.source.entry
        return {name: state[entry(name)] for name in self.reference.structure.states if entry(name) in state}

    def _entries(self, stacked: Arrays) -> Arrays:
        return {self.reference.source.entry(name): self._unstacked(name, data) for name, data in stacked.items()}

    def _unstacked(self, name: str, data: np.ndarray) -> np.ndarray:
        if self.reference.classes(name):
            data = np.where(data.any(-1), data.argmax(-1), -1)
        data = data.astype(np.int64) if self.reference.integers_below(name) else data
        return data[:, 0] if data.shape[1] == 1 else data

    def _input(self, name: str, array: Any, steps: int) -> Value:
        declared, is_series = self.reference.source.declarations[name], self.reference.source.is_series(name)
        if array is None and declared.has_gaps:  # which as a label matches no class
            array = np.full(
                (len(self.lengths), *[steps] * is_series, *declared.shape * (declared.kind == "input")), np.nan
            )
        data = self._dense(name, array)
        if is_series:
            data[np.arange(steps) >= self.lengths[:, None]] = 0
        return self._leaf(name, data, not self.reference.classes(name))

    def _dense(self, name: str, array: Any) -> np.ndarray:
        classes = self.reference.classes(name)
        return np.array(np.asarray(array)[..., None] == np.arange(classes) if classes else array, float)

    def _leaf(self, name: str, data: np.ndarray, wanted: bool) -> Value:
        # Disturbing the operands stands for the rounding of each term inside a product or a sum.
        rounding = None if name in self.reference.source.indices else self.tape.rounding
        return Value(rounding(data) if rounding else data, wanted and self.differentiate)
