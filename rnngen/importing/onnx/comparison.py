"""Runs the original beside the model that was written from it, which the NumPy reference evaluates."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rnngen.compiler.reference import Reference
from rnngen.compiler.syntax import parse
from rnngen.errors import VerificationError
from rnngen.importing.onnx.interface import Interface
from rnngen.importing.onnx.original import Original, Refused
from rnngen.importing.onnx.ports import Port, Size
from rnngen.importing.onnx.writer import quoted, squeezed

_LEAST_STEPS = 12
_TOLERANCE = {2: 2e-2, 4: 5e-4, 8: 1e-5}  # of an output's largest size, by the bytes of its numbers
_FLOOR = 1e-6  # ONNX Runtime's sigmoid and tanh are good to about this
_RANGES = ((-1, 1), (0.05, 1))  # of the inputs. A network of magnitudes may be finite only on the second


class Draft(NamedTuple):
    """A model file, and how its arrays lie in those of the graph."""

    text: str
    params: dict[str, np.ndarray]
    names: dict[str, str]  # of each input of the graph that is no state
    outputs: dict[str, str]
    time_axes: dict[str, int]  # of the inputs. Empty in a graph of one step
    strides: dict[str, int]  # of the outputs that have a time axis: the elements from one step to the next
    reach: int  # the furthest that it reads from t
    sums_steps: bool
    whole_numbers: dict[str, range]


def compare(original: Original, interface: Interface, draft: Draft, time: Size | None) -> tuple[int, float]:
    """The number of steps, and the largest relative difference. `time` is the size of the time axis, if it has one."""
    steps = _LEAST_STEPS + draft.reach
    block = 1 if time is None else time if isinstance(time, int) else steps
    calls = steps if time is None else 2 if interface.states else 1
    reference, rng, errors = Reference(parse(draft.text)), np.random.default_rng(0), []
    sizes: dict[Size, int] = {time: block} if isinstance(time, str) else {}
    for ends in _RANGES:
        given = [_drawn(interface, sizes, draft, rng, ends) for _ in range(calls)]
        for name in draft.names.keys() - draft.time_axes.keys() if time else ():
            given = [each | {name: given[0][name]} for each in given]
        theirs = _in_turn(original, interface, given, {})
        inputs = {
            own: _as_ours([each[name] for each in given], draft.time_axes.get(name), time)
            for name, own in draft.names.items()
        }
        ours = reference.forward(draft.params, **inputs, lengths=[block * calls]).outputs
        for name, own in draft.outputs.items():
            expected = [each[name] for each in theirs]
            if name in draft.strides:
                expected = [each.reshape(-1, block, draft.strides[name]).swapaxes(0, 1) for each in expected]
            errors.append(_difference(name, ours[own].ravel(), np.concatenate(expected, axis=None)))
            if errors[-1] > _tolerance(expected[0]):
                raise VerificationError(
                    f"the output {quoted(name)} differs from the original's by {errors[-1]:.1e} of its size, "
                    "so nothing was written"
                )
    if not (found := [error for error in errors if error >= 0]):
        raise Refused("the original gives nothing finite on random inputs, so the result cannot be checked")
    return block * calls, max(found)


def splits_along(original: Original, interface: Interface, size: str, sizes: Mapping[Size, int]) -> bool:
    """Whether a call with several of an open size equals as many calls with one: a batch, or steps with their state."""
    count, rng = 3, np.random.default_rng(0)
    whole = _drawn(interface, {**sizes, size: count}, None, rng, _RANGES[1])
    axes = {port.name: port.sizes.index(size) for port in interface.data if port.sizes and size in port.sizes}
    parts = [whole | {name: whole[name].take([n], axis) for name, axis in axes.items()} for n in range(count)]
    every_open_size = {each: count for port in interface.inputs for each in port.sizes or ()}
    for state_sizes in ({}, every_open_size):
        try:
            (at_once,) = _in_turn(original, interface, [whole], state_sizes)
        except Refused:
            continue
        turns = [[part] for part in parts] if state_sizes else [parts]
        singly = [each for turn in turns for each in _in_turn(original, interface, turn, {})]
        results = ((name, [each[name] for each in singly]) for name in at_once.keys() - interface.states.values())
        return all(_joins_to(at_once[name], pieces) for name, pieces in results)
    return False


def _joins_to(whole: np.ndarray, pieces: list[np.ndarray]) -> bool:
    if whole.size != len(pieces) * pieces[0].size:
        return False
    for axis, length in enumerate(whole.shape):
        for inner in {1, length // len(pieces)} if length % len(pieces) == 0 else ():
            joined = np.stack([piece.reshape(-1, inner * math.prod(whole.shape[axis + 1 :])) for piece in pieces], 1)
            if _difference("", joined.ravel(), whole.ravel()) <= _tolerance(whole):
                return True
    return False


def _drawn(
    interface: Interface,
    sizes: Mapping[Size, int],
    draft: Draft | None,
    rng: np.random.Generator,
    ends: tuple[float, float],
) -> dict[str, np.ndarray]:
    def drawn(port: Port) -> np.ndarray:
        if port.dtype.kind not in "biu":
            return rng.uniform(*ends, size=port.shape(sizes))
        allowed = draft.whole_numbers[draft.names[port.name]] if draft else range(1, 2)
        return rng.integers(allowed.start, allowed.stop, port.shape(sizes))

    return {port.name: np.array(drawn(port), port.dtype) for port in interface.data}


def _in_turn(
    original: Original, interface: Interface, calls: list[dict[str, np.ndarray]], sizes: Mapping[Size, int]
) -> list[dict[str, np.ndarray]]:
    state = {p.name: np.zeros(p.shape(sizes), p.dtype) for p in interface.inputs if p.name in interface.states}
    results = []
    for inputs in calls:
        results.append(original.run(inputs | state | interface.fixed))
        state = {name: results[-1][output] for name, output in interface.states.items()}
    return results


def _as_ours(arrays: list[np.ndarray], axis: int | None, time: Size | None) -> np.ndarray:
    if axis is None:
        return arrays[0].squeeze()[None] if time else np.stack([each.squeeze() for each in arrays])[None]
    steps = np.moveaxis(np.concatenate(arrays, axis), axis, 0)
    return steps.reshape(1, len(steps), *squeezed(steps.shape[1:]))


def _tolerance(array: np.ndarray) -> float:
    return _TOLERANCE[array.itemsize] if array.dtype.kind == "f" else 0


def _difference(name: str, ours: np.ndarray, theirs: np.ndarray) -> float:
    """Relative to the largest of theirs, wherever that is finite. Negative if it is so nowhere."""
    if ours.size != theirs.size:
        raise VerificationError(
            f"the output {quoted(name)} has another size than the original's, so nothing was written"
        )
    is_finite = np.isfinite(theirs := theirs.astype(float))
    if not is_finite.any():
        return -1
    differences = np.nan_to_num(np.abs(ours[is_finite] - theirs[is_finite]), nan=np.inf)
    return float(differences.max() / (np.abs(theirs[is_finite]).max() + _FLOOR / _TOLERANCE[4]))
