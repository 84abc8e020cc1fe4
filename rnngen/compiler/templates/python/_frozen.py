"""A model with its weights: what `freeze` returns."""

import functools
import math
from collections.abc import Callable
from typing import Any

from . import _precision
from ._model import Compiled, Inputs, named
from ._program import OUTPUTS, RESUME, STATE
from ._records import Forward
from ._stream import Stream
from ._weights import Weights


class Frozen:
    """Each module's subclass adds `forward`, with the model's own inputs in its signature."""

    forward: Callable[..., Forward]

    def __init__(self, compiled: Compiled, params: Any, precision: Any = None) -> None:
        self.spec, self._compiled = compiled.spec, compiled
        self.precision = _precision.checked(precision, compiled.spec.dtype)
        self._weights = Weights(compiled.for_int8 if self.precision == "int8" else compiled.for_outputs, params)

    @functools.cached_property
    def errors(self) -> dict[str, float]:
        """As `errors_on`, for 4 sequences of 64 steps whose inputs are standard normal, or uniform labels."""
        best: dict[str, float] = {}
        for arguments in _precision.samples(self.spec):
            found = self.errors_on(**arguments)
            best = {name: found[name] if math.isnan(best.get(name, math.nan)) else best[name] for name in found}
            if not any(map(math.isnan, best.values())):
                break
        return best

    def errors_on(self, /, **arguments: Any) -> dict[str, float]:
        """How far each output of `forward(**arguments)` is from what the model gives in its own dtype.

        That is the largest difference over the largest size of the output, or for indices the share that differ.
        """
        if self.spec.draws and arguments.get("seed") is None:
            arguments["seed"] = 0  # the same draws for both
        exact = type(self)(self._compiled, self._weights.params)
        return _precision.errors(self.forward(**arguments).outputs, exact.forward(**arguments).outputs)

    def stream(self, /, *, threads: Any = None, **inputs: Any) -> Stream:
        """As the module's `stream`, on these weights. They are not copied."""
        return Stream(self._weights, inputs, threads)

    def _forward(self, inputs: Inputs, lengths: Any, state: Any, threads: Any) -> Forward:
        weights = self._weights
        made = weights.program.run(RESUME, None, inputs, lengths, state, threads, weights.tape_for)[-1]
        return named(Forward, (made[OUTPUTS], made[STATE]))

    def __repr__(self) -> str:
        title = f"frozen {self.spec.name} in {self.precision}"
        if self.precision == self.spec.dtype:
            return f"<{title}>"
        if self._weights.program is self._compiled.for_outputs:
            return f"<{title}, though no product is large enough for that, so all is in {self.spec.dtype}>"
        errors = ", ".join(f"{name} {error:.1e}" for name, error in self.errors.items())
        return f"<{title}; relative error against {self.spec.dtype} on {_precision.SAMPLE}: {errors}>"

    def __copy__(self) -> "Frozen":
        return self

    def __deepcopy__(self, memo: Any) -> "Frozen":
        return self
