"""Collects everything that a module's public functions, or the reference's, return for one draw."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rnngen.compiler.reference import Reference
from rnngen.compiler.verification.draws import Draw
from rnngen.compiler.verification.memory import sparing
from rnngen.compiler.verification.store import Array, Stored, loaded
from rnngen.system import return_freed_memory

OUTPUT, LOSS, STATE = "output", "loss", "final state"
BY_PARAM, BY_STATE, BY_INPUT = "gradient by parameter", "gradient by state", "gradient by input"
KINDS = (OUTPUT, LOSS, STATE, BY_PARAM, BY_STATE, BY_INPUT)
STREAM = "stream"

# Calls that give part of what another gives. The reference need not make them.
_PART_OF = {"forward": "vjp", "loss": "loss_and_grad", "pullback": "pullback with inputs=True"}


class Key(NamedTuple):
    call: str
    kind: str
    name: str

    def __str__(self) -> str:
        return " ".join(filter(None, (self.kind, self.name, "from", self.call)))


Results = dict[Key, Array]
Keep = Callable[[Results], Results]  # takes the results of each call before the next is made, and may store them


def of_reference(reference: Reference, draw: Draw, keep: Keep = dict) -> Results:
    results: Results = {}
    for call in (_reference_outputs, partial(_loss_and_grad, reference)):
        results |= call(reference, draw, keep)
        if _is_large(draw):
            return_freed_memory()
    for part, whole in _PART_OF.items():
        left_out = BY_PARAM if part == "loss" else BY_INPUT
        results |= {
            key._replace(call=part): value
            for key, value in results.items()
            if key.call == whole and key.kind != left_out
        }
    return results


def _reference_outputs(reference: Reference, draw: Draw, keep: Keep) -> Results:
    if not reference.source.outputs:
        return {}
    arguments = draw.arguments(reference.outputs_job)
    outputs, state, g = reference.pulled(draw.params, draw.cotangents, draw.state_cotangents, **arguments)
    streamed = {name: outputs[name][0, : draw.lengths[0]].copy() for name in _streamed(reference, draw)}
    results = _keyed("vjp", {OUTPUT: outputs, STATE: state}) | _gradients(_PART_OF["pullback"], g)
    return keep(results | _keyed(STREAM, {OUTPUT: streamed}))


def without_vanished_states(results: Results, reference: Reference, draw: Draw, dtype: str) -> Results:
    """With NaN for the gradients by starting values that are all but too small for `dtype`.

    A stable form gets such a gradient from that by the value's logarithm, which has been flushed to zero.
    """
    starts = reference.initial_state(draw.params, **draw.arguments(reference.outputs_job))
    vanished = {name: (start != 0) & (np.abs(start) < np.finfo(dtype).tiny * 1e9) for name, start in starts.items()}
    return results | {
        k: np.where(vanished[k.name], np.nan, value) for k, value in results.items() if k.kind == BY_STATE
    }


def of_module(module: Any, reference: Reference, draw: Draw, keep: Keep = dict) -> Results:
    return _in_turn([_evaluated, _streams, _pullbacks, _loss_and_grad], module, reference, draw, keep)


def gradients_of_module(module: Any, reference: Reference, draw: Draw, keep: Keep = dict) -> Results:
    return _in_turn([partial(_pullbacks, calls=[_PART_OF["pullback"]]), _loss_and_grad], module, reference, draw, keep)


def _in_turn(calls: list[Callable[..., Results]], module: Any, reference: Reference, draw: Draw, keep: Keep) -> Results:
    results: Results = {}
    for call in calls:
        with sparing(module) if _is_large(draw) else nullcontext():
            results |= call(module, reference, draw, keep)
    return results


def _is_large(draw: Draw) -> bool:
    return any(isinstance(array, Stored) for array in draw.params.values())


def _evaluated(module: Any, reference: Reference, draw: Draw, keep: Keep) -> Results:
    results: Results = {}
    if reference.source.outputs:
        outputs, state = module.forward(loaded(draw.params), **draw.arguments(reference.outputs_job))
        results |= _keyed("forward", {OUTPUT: outputs, STATE: state})
    if reference.loss_job:
        loss, state = module.loss(loaded(draw.params), **draw.arguments(reference.loss_job))
        results |= _keyed("loss", {LOSS: {"": loss}, STATE: state})
    return keep(results)


def _streamed(reference: Reference, draw: Draw) -> list[str]:
    """The outputs to compare. A stream starts from the boundary values, and has no use for a state."""
    return [] if draw.state else [name for name in reference.source.outputs if reference.source.is_series(name)]


def _streams(module: Any, reference: Reference, draw: Draw, keep: Keep) -> Results:
    """The first sequence: one step, and then a block."""
    if not (names := _streamed(reference, draw)) or module.spec.cannot_stream:
        return {}
    inputs = {name: draw.inputs[name][0] for name in reference.outputs_job.inputs}
    series = {name: inputs.pop(name) for name in list(inputs) if reference.source.is_series(name)}
    inputs |= {**draw.chance, "seed": int(draw.chance["seed"][0])} if draw.chance else {}
    stream, length = module.stream(loaded(draw.params), **inputs), int(draw.lengths[0])
    first = stream.step(**{name: steps[0] for name, steps in series.items()})
    rest = stream.run(length - 1, **{name: steps[1:length] for name, steps in series.items()})
    return keep(_keyed(STREAM, {OUTPUT: {name: np.concatenate([first[name][None], rest[name]]) for name in names}}))


def _pullbacks(
    module: Any, reference: Reference, draw: Draw, keep: Keep, calls: Sequence[str] = ("pullback", _PART_OF["pullback"])
) -> Results:
    if not reference.source.outputs:
        return {}
    outputs, state, pullback = module.vjp(loaded(draw.params), **draw.arguments(reference.outputs_job))
    results = keep(_keyed("vjp", {OUTPUT: outputs, STATE: state}))
    del outputs
    cotangents = loaded(draw.cotangents)
    for call in calls:
        options = {} if call == "pullback" else {"inputs": True}
        results |= keep(_gradients(call, pullback(cotangents, state=draw.state_cotangents, **options)))
    return results


def _loss_and_grad(model: Any, reference: Reference, draw: Draw, keep: Keep) -> Results:
    if not reference.loss_job:
        return {}
    params = draw.params if model is reference else loaded(draw.params)  # the reference makes its own copy
    loss, grads, state = model.loss_and_grad(params, **draw.arguments(reference.loss_job))
    return keep(_keyed("loss_and_grad", {LOSS: {"": loss}, BY_PARAM: grads, STATE: state}))


def _gradients(call: str, g: Any) -> Results:
    return _keyed(call, {BY_PARAM: g.params, BY_STATE: g.state, BY_INPUT: g.inputs})


def _keyed(call: str, kinds: dict[str, dict[str, Any]]) -> Results:
    return {Key(call, kind, name): np.asarray(value) for kind, named in kinds.items() for name, value in named.items()}
