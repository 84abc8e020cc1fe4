"""Collects everything that a module's public functions, or the reference's, return for one draw."""

from typing import Any, NamedTuple

import numpy as np

from rnngen.builder.draws import Draw
from rnngen.reference import Reference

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


Results = dict[Key, np.ndarray]


def of_reference(reference: Reference, draw: Draw) -> Results:
    results = _full_calls(reference, reference, draw, None)
    for part, whole in _PART_OF.items():
        left_out = BY_PARAM if part == "loss" else BY_INPUT
        results |= {
            key._replace(call=part): value
            for key, value in results.items()
            if key.call == whole and key.kind != left_out
        }
    for name in _streamed(reference, draw):
        results[Key(STREAM, OUTPUT, name)] = results[Key("vjp", OUTPUT, name)][0, : draw.lengths[0]]
    return results


def without_vanished_states(results: Results, reference: Reference, draw: Draw, dtype: str) -> Results:
    """With NaN for the gradients by starting values that are all but too small for `dtype`.

    A stable form gets such a gradient from that by the value's logarithm, which has been flushed to zero.
    """
    starts = reference.initial_state(draw.params, **draw.arguments(reference.outputs_job))
    vanished = {name: (start != 0) & (np.abs(start) < np.finfo(dtype).tiny * 1e9) for name, start in starts.items()}
    return results | {
        k: np.where(vanished[k.name], np.nan, value) for k, value in results.items() if k.kind == BY_STATE
    }


def of_module(module: Any, reference: Reference, draw: Draw) -> Results:
    parts: Results = {}
    if reference.source.outputs:
        outputs, state = module.forward(draw.params, **draw.arguments(reference.outputs_job))
        parts |= _keyed("forward", {OUTPUT: outputs, STATE: state})
    if reference.loss_job:
        loss, state = module.loss(draw.params, **draw.arguments(reference.loss_job))
        parts |= _keyed("loss", {LOSS: {"": loss}, STATE: state})
    if _streamed(reference, draw) and not module.spec.cannot_stream:
        parts |= _keyed(STREAM, {OUTPUT: _stream(module, reference, draw)})
    return _full_calls(module, reference, draw, parts) | parts


def gradients_of_module(module: Any, reference: Reference, draw: Draw) -> Results:
    return _full_calls(module, reference, draw, None)


def _streamed(reference: Reference, draw: Draw) -> list[str]:
    """The outputs to compare. A stream starts from the boundary values, and has no use for a state."""
    return [] if draw.state else [name for name in reference.source.outputs if reference.source.is_series(name)]


def _stream(module: Any, reference: Reference, draw: Draw) -> dict[str, np.ndarray]:
    """The first sequence: one step, and then a block."""
    inputs = {name: draw.inputs[name][0] for name in reference.outputs_job.inputs}
    series = {name: inputs.pop(name) for name in list(inputs) if reference.source.is_series(name)}
    stream, length = module.stream(draw.params, **inputs), int(draw.lengths[0])
    first = stream.step(**{name: steps[0] for name, steps in series.items()})
    rest = stream.run(length - 1, **{name: steps[1:length] for name, steps in series.items()})
    return {name: np.concatenate([first[name][None], rest[name]]) for name in _streamed(reference, draw)}


def _full_calls(model: Any, reference: Reference, draw: Draw, parts: Results | None) -> Results:
    """Also adds to `parts`, if it is given, what the pullback gives without `inputs=True`."""
    results: Results = {}
    if reference.source.outputs:
        outputs, state, pullback = model.vjp(draw.params, **draw.arguments(reference.outputs_job))
        results |= _keyed("vjp", {OUTPUT: outputs, STATE: state})
        if parts is not None:
            parts |= _gradients("pullback", pullback(draw.cotangents, state=draw.state_cotangents))
        g = pullback(draw.cotangents, state=draw.state_cotangents, inputs=True)
        results |= _gradients(_PART_OF["pullback"], g)
    if reference.loss_job:
        loss, grads, state = model.loss_and_grad(draw.params, **draw.arguments(reference.loss_job))
        results |= _keyed("loss_and_grad", {LOSS: {"": loss}, BY_PARAM: grads, STATE: state})
    return results


def _gradients(call: str, g: Any) -> Results:
    return _keyed(call, {BY_PARAM: g.params, BY_STATE: g.state, BY_INPUT: g.inputs})


def _keyed(call: str, kinds: dict[str, dict[str, Any]]) -> Results:
    return {Key(call, kind, name): np.asarray(value) for kind, named in kinds.items() for name, value in named.items()}
