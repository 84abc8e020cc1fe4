"""Cuts a call's batch into pieces, and joins their results. Sequences share only the weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnngen.compiler.reference.chance import keys_of
from rnngen.compiler.syntax.tree import Source

Arrays = dict[str, np.ndarray]


class Batch:
    def __init__(self, source: Source, arguments: Mapping[str, Any]) -> None:
        self.source, self.arguments = source, arguments
        self.inputs = {name: a for name, a in arguments.items() if name in source.declarations and a is not None}
        shapes = {name: np.shape(array) for name, array in self.inputs.items()}
        steps = next((shape[1] for name, shape in shapes.items() if source.is_series(name)), None)
        if (lengths := arguments.get("lengths")) is None:
            if steps is None:
                raise TypeError("with no input per step, a call needs lengths=")
            lengths = np.full(next(iter(shapes.values()))[0], steps)
        self.lengths = np.array(lengths, int)
        self.steps = int(self.lengths.max(initial=0)) if steps is None else steps  # in the arrays

    def gathered(
        self, run: Callable[["Piece"], Sequence[Arrays]], rows: int, values: int
    ) -> tuple[list[Arrays], list[Arrays]]:
        """What `run` gives for so many `rows` at a time: first some dicts of `values`, and then dicts like a state."""
        count = len(self.lengths)
        if count <= rows:
            results = list(run(Piece(self, slice(None), self.steps)))
            return results[:values], results[values:]
        results = []
        for start in range(0, count, rows):
            chosen = slice(start, start + rows)
            parts = run(Piece(self, chosen, int(self.lengths[chosen].max())))
            results = results or [{} for _ in parts]
            for place, (whole, part) in enumerate(zip(results, parts, strict=True)):
                for name, array in part.items():
                    has_steps = place < values and self.source.is_series(name)
                    shape = (count, self.steps, *array.shape[2:]) if has_steps else (count, *array.shape[1:])
                    if name not in whole:
                        whole[name] = np.zeros(shape, array.dtype)
                    whole[name][(chosen, *map(slice, array.shape[1:]))] = array
            del parts
        return results[:values], results[values:]


@dataclass(frozen=True)
class Piece:
    batch: Batch
    rows: slice
    steps: int

    @property
    def arguments(self) -> dict[str, Any]:
        state = self.of_state(self.batch.arguments.get("state") or {})
        arguments = self.of_values(self.batch.inputs) | {"lengths": self.batch.lengths[self.rows], "state": state}
        if self.batch.source.draws:
            keys = keys_of(self.batch.arguments.get("seed"), len(self.batch.lengths))
            arguments |= {"seed": keys[self.rows], "training": self.batch.arguments.get("training")}
        return arguments

    def of_values(self, arrays: Mapping[str, Any]) -> Arrays:
        is_series = self.batch.source.is_series
        return {name: a[:, : self.steps] if is_series(name) else a for name, a in self.of_state(arrays).items()}

    def of_state(self, arrays: Mapping[str, Any]) -> Arrays:
        return {name: np.asarray(array)[self.rows] for name, array in arrays.items()}
