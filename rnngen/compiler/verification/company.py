"""A module's calls with each sequence alone, or among many copies of the batch.

A small model has code for either, and the batch decides which runs. So verification must try both.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rnngen.compiler.reference.calls import Gradients

Arrays = dict[str, np.ndarray]


class InCompany:
    """Answers as the module does. `batches` gives, for a number of sequences, which of them each call gets."""

    def __init__(self, module: Any, batches: Callable[[int], Sequence[np.ndarray]]) -> None:
        self.module, self.spec, self.stream, self._batches = module, module.spec, module.stream, batches

    def forward(self, params: Any, /, **arguments: Any) -> tuple[Arrays, Arrays]:
        picks, (outputs, states) = self._each(self.module.forward, params, arguments)
        return _by_sequence(outputs, picks), _by_sequence(states, picks)

    def loss(self, params: Any, /, **arguments: Any) -> tuple[float, Arrays]:
        picks, (losses, states) = self._each(self.module.loss, params, arguments)
        return sum(losses) / _copies(picks), _by_sequence(states, picks)

    def loss_and_grad(self, params: Any, /, **arguments: Any) -> tuple[float, Arrays, Arrays]:
        picks, (losses, grads, states) = self._each(self.module.loss_and_grad, params, arguments)
        return sum(losses) / _copies(picks), _summed(grads, picks), _by_sequence(states, picks)

    def vjp(self, params: Any, /, **arguments: Any) -> tuple[Arrays, Arrays, Callable[..., Gradients]]:
        picks, (outputs, states, pullbacks) = self._each(self.module.vjp, params, arguments)

        def pullback(cotangents: Arrays, state: Arrays, inputs: bool = False) -> Gradients:
            calls = zip(pullbacks, picks, outputs, strict=True)
            found = [
                each(_cut(_picked(cotangents, pick), like), _picked(state, pick), inputs) for each, pick, like in calls
            ]
            by_params, by_state, by_inputs = zip(*found, strict=True)
            return Gradients(_summed(by_params, picks), _by_sequence(by_state, picks), _by_sequence(by_inputs, picks))

        return _by_sequence(outputs, picks), _by_sequence(states, picks), pullback

    def _each(self, call: Any, params: Any, arguments: dict[str, Any]) -> tuple[Sequence[np.ndarray], list[Any]]:
        picks = self._batches(len(arguments["lengths"]))
        return picks, list(zip(*(call(params, **_picked(arguments, pick)) for pick in picks), strict=True))


def alone(count: int) -> list[np.ndarray]:
    return list(np.arange(count)[:, None])


def crowded(copies: int) -> Callable[[int], list[np.ndarray]]:
    return lambda count: [np.tile(np.arange(count), copies)]


def _picked(value: Any, pick: np.ndarray) -> Any:
    if isinstance(value, dict):
        return {name: _picked(each, pick) for name, each in value.items()}
    return np.asarray(value)[pick] if hasattr(value, "shape") else value


def _cut(arrays: Arrays, like: Arrays) -> Arrays:
    return {name: array[tuple(map(slice, like[name].shape))] for name, array in arrays.items()}


def _copies(picks: Sequence[np.ndarray]) -> int:
    return sum(int((pick == 0).sum()) for pick in picks)


def _by_sequence(found: Sequence[Arrays], picks: Sequence[np.ndarray]) -> Arrays:
    """The last copy of each."""
    count = len(np.concatenate(picks)) // _copies(picks)
    return {name: _joined([each[name] for each in found])[-count:] for name in found[0]}


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """If no input has steps, a call returns only as many as its longest sequence has."""
    shape = np.max([array.shape[1:] for array in arrays], axis=0).astype(int)
    return np.concatenate([np.pad(a, [(0, 0), *((0, n) for n in shape - a.shape[1:])]) for a in arrays])


def _summed(found: Sequence[Arrays], picks: Sequence[np.ndarray]) -> Arrays:
    return {
        name: np.asarray(np.sum([each[name] for each in found], 0, np.float64) / _copies(picks)) for name in found[0]
    }
