"""A model with its weights: what `freeze` returns."""

from typing import Any

from ._model import Compiled, Inputs, named
from ._program import OUTPUTS, RESUME, STATE
from ._records import Forward
from ._stream import Stream
from ._weights import Weights


class Frozen:
    """Each module's subclass adds `forward`, with the model's own inputs in its signature."""

    def __init__(self, compiled: Compiled, params: Any) -> None:
        self.spec = compiled.spec
        self._weights = Weights(compiled.for_outputs, params)

    def stream(self, /, *, threads: Any = None, **inputs: Any) -> Stream:
        """As the module's `stream`, on these weights. They are not copied."""
        return Stream(self._weights, inputs, threads)

    def _forward(self, inputs: Inputs, lengths: Any, state: Any, threads: Any) -> Forward:
        weights = self._weights
        made = weights.program.run(RESUME, None, inputs, lengths, state, threads, weights.tape_for)[-1]
        return named(Forward, (made[OUTPUTS], made[STATE]))

    def __copy__(self) -> "Frozen":
        return self

    def __deepcopy__(self, memo: Any) -> "Frozen":
        return self
