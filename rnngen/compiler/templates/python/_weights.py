"""A copy of the parameters, laid out once for any number of calls and threads."""

import functools
from typing import Any

import numpy as np

from ._program import NO_AXIS, PREPARE, TAPE, Program

_MOST_TAPES = 8


class Weights:
    """The tape also has the boundary values, which are zero for an entry of the state that is passed.

    So there is a tape for each set of entries that calls pass. In most models they are all the same array.
    """

    def __init__(self, program: Program, params: Any) -> None:
        self.program = program
        self.params = {name: array.copy() for name, array in program.clean_params(params).items()}
        self._tapes = {(): self._prepare(())}  # replaced and never changed, so threads need no lock

    def tape_for(self, state: Any) -> np.ndarray:
        passed: Any = ()
        if isinstance(state, dict):
            passed = tuple([name for name in self.program.state if state.get(name) is not None])
        tapes = self._tapes
        if passed in tapes:
            return tapes[passed]
        tape = self._prepare(passed)
        if np.array_equal(tape.view(np.uint64), tapes[()].view(np.uint64)):
            tape = tapes[()]
        self._tapes = (tapes if len(tapes) < _MOST_TAPES else {(): tapes[()]}) | {passed: tape}
        return tape

    @functools.cached_property
    def not_finite(self) -> str | None:
        """Describes the first such weight."""
        for name, array in self.params.items():
            if not (finite := np.isfinite(array)).all():
                at = [int(index) for index in np.unravel_index(finite.argmin(), array.shape)]
                return f"parameter {name}{at or ''} is {array[tuple(at)]} in {array.dtype}"
        return None

    def _prepare(self, passed: tuple[str, ...]) -> np.ndarray:
        program = self.program
        state = {name: np.empty(program.state[name].shape, program.dtype) for name in passed}
        return program.call_with_clean(PREPARE, NO_AXIS, 0, 1, (self.params, None, state, None, None), None, None)[TAPE]
