"""Turns a call of a kernel into a call of its forward mode, which is a kernel like any other and is built on demand."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rnngen.torch.kernel import compiled, moved_key, source_of
from rnngen.torch.operators import STATE, refuse_fixed, results_of


class Call(NamedTuple):
    """The first arguments of both operators."""

    kernel: str
    dtype: torch.dtype
    passed: str


class Moved(NamedTuple):
    """A call of the forward mode. The lists go by the places of the tensors and results in the original call."""

    call: Call
    arguments: list[tuple[int, bool]]  # for each of its tensors, the original's place, and whether it is its direction
    primals: list[int]  # where each original tensor is
    results: list[int]  # where each original result is
    tangents: dict[int, int]  # where the tangent of each real one is


def moved_along(call: Call, tensors: Sequence[Tensor], directions: Mapping[int, Tensor]) -> tuple[Moved, list[Tensor]]:
    """The call and its tensors. `directions` go by place in `tensors`, and what they leave out is zero."""
    spec = compiled(call.kernel, call.dtype).spec
    names = list(spec.params)
    refuse_fixed(spec, (names[place] for place in directions if place < len(names)))
    # A build for each set of moving tensors would be too many. But a gradient penalty moves no parameter and a Hessian
    # product no input, and either would spend much of its time on products with zeros.
    by_params, by_others = min(directions) < len(names), max(directions) >= len(names)
    moved = _moved(call, by_params, by_others)

    def direction(place: int) -> Tensor:
        return directions[place] if place in directions else torch.zeros_like(tensors[place])

    return moved, [direction(place) if is_direction else tensors[place] for place, is_direction in moved.arguments]


@functools.cache
def _moved(call: Call, by_params: bool, by_inputs: bool) -> Moved:
    spec, passed = compiled(call.kernel, call.dtype).spec, call.passed.split()
    params = [name for name in spec.params if by_params and name not in spec.fixed]
    inputs = [name for name in spec.forward.inputs if by_inputs and name in passed and not spec.inputs[name].classes]
    states = [name for name in spec.forward.state if STATE + name in passed and not spec.state[name].classes]
    key = moved_key(call.kernel, params + inputs)
    motion, moved_spec = source_of(key).motion, compiled(key, call.dtype).spec
    assert motion

    places = {word: place for place, word in enumerate([*spec.params, *passed])}
    directions = {**motion.directions, **{STATE + name: STATE + motion.tangent(name) for name in states}}
    arguments = {word: (place, False) for word, place in places.items()}
    arguments |= {direction: (places[word], True) for word, direction in directions.items()}
    moved_passed = [word for word in arguments if word not in moved_spec.params]
    words = [*moved_spec.params, *moved_passed]
    results, moved_results = results_of(spec), list(results_of(moved_spec))
    return Moved(
        Call(key, call.dtype, " ".join(moved_passed)),
        [arguments[word] for word in words],
        [words.index(word) for word in places],
        [moved_results.index(word) for word in results],
        {
            place: moved_results.index(motion.tangent(word))
            for place, (word, array) in enumerate(results.items())
            if not array.classes
        },
    )
