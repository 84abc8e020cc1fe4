"""A run of the reference that keeps every operation with its equation and its step, for `faults` to search."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from rnngen.compiler.reference.calls import ByName, Reference
from rnngen.compiler.reference.operations import OPERATIONS
from rnngen.compiler.reference.primitive import Accuracy
from rnngen.compiler.reference.rounding import Rounding
from rnngen.compiler.reference.tape import Pull, Tape, Value
from rnngen.compiler.reference.unroll import Unrolled
from rnngen.compiler.syntax.tree import Equation, Expr

_EXPONENTIALS = ("exp", "expm1", "softmax", "sigmoid", "softplus", "logsigmoid")
_ORDINARY_AGAIN = ("log", "log1p", "tanh")


class Place(NamedTuple):
    equation: Equation | None  # None for what only moves values between equations
    step: int | None  # counted from 0


@dataclass(slots=True)
class Entry:
    value: Value
    args: Sequence[Value]
    pulls: Sequence[Pull | None]
    place: Place
    op: str | None = None  # None for a pick or a mask of the unrolling's own
    stable: bool = False  # whether a stable form may compute it otherwise


@dataclass(frozen=True)
class Narrowing(Rounding):
    """Rounds to the type itself, and flushes denormal numbers as compiled code does."""

    def __call__(self, data: np.ndarray, may_be_exact: bool = True) -> np.ndarray:
        narrow = data.astype(self.dtype)
        return np.where(np.abs(narrow) < np.finfo(self.dtype).tiny, 0, narrow).astype(float)


class _Keeping(Tape):
    def __init__(self) -> None:
        super().__init__(None)
        self.entries: list[Entry] = []
        self.place = Place(None, None)
        self.scaled: set[Value] = set()  # what a stable form may hold beyond the range of the dtype

    def record(self, data: np.ndarray, args: Sequence[Value], pulls: Sequence[Pull | None]) -> Value:
        result = Value(data, any(pull and arg.wanted for arg, pull in zip(args, pulls, strict=True)))
        if stable := not self.scaled.isdisjoint(args):
            self.scaled.add(result)
        self.entries.append(Entry(result, args, pulls, self.place, stable=stable))
        return result


class Journal(Unrolled):
    """Of the loss of one sequence, computed in `dtype`.

    The exponentials in the equations of the `stabilised` names have stable forms in compiled code. With `wide`, what
    is built from them keeps the range of float64.
    """

    tape: _Keeping

    def __init__(
        self,
        reference: Reference,
        params: ByName,
        arguments: ByName,
        dtype: str,
        stabilised: Collection[str],
        wide: bool,
    ) -> None:
        job, source = reference.loss_job, reference.source
        assert job
        leaves = reference._call(replace(job, states=(), groups=()), params, arguments, differentiate=True)
        super().__init__(
            reference.structure, reference.shapes, _Keeping(), leaves.lengths, int(leaves.lengths[0]), leaves.clock
        )
        self.narrow, self.stabilised, self._wide = Narrowing(dtype, 0, 0), stabilised, wide
        self._equations: dict[Expr, Place] = {}
        for side in (source.after, source.before, source.equations):
            for equation in side.values():
                timed = side is source.equations and equation.per_step
                self._equations[equation.value] = Place(equation, 0 if timed else None)
        for value in leaves.inputs.values():
            value.wanted = False  # training takes no gradient by them
        self.weights = leaves.weights
        self.state = {
            name: Value(leaves.stacked(name, entry)) for name, entry in leaves.by_series(arguments["state"]).items()
        }
        self.tape.scaled.update(value for name, value in self.state.items() if name in stabilised)
        self.run(job, leaves.inputs | leaves.weights, self.state, {})
        self.timeless = set(self._timeless.values())  # computed once, at the first step that reads them

    def evaluate(self, root: Expr, t: int = 0) -> Value:
        outer = self.tape.place
        equation, step = self._equations.get(root) or (outer.equation, t)  # or it is the term of a `total`
        self.tape.place = Place(equation, None if step is None else t)
        value = super().evaluate(root, t)
        self.tape.place = outer
        return value

    def _apply(self, op: str, args: Sequence[Value], /, **options: Any) -> Value:
        result = super()._apply(op, args, **options)
        result.transpose_of = None  # its gradient must pass through its own entry
        entry = self.tape.entries[-1]
        entry.op, equation = op, entry.place.equation
        is_exponential = op in _EXPONENTIALS or (op == "pow" and not args[0].wanted and args[0].data.size == 1)
        if is_exponential and equation and equation.name in self.stabilised:
            entry.stable = True
            self.tape.scaled.add(result)
        elif op in _ORDINARY_AGAIN:
            self.tape.scaled.discard(result)
        if OPERATIONS[op].accuracy != Accuracy.EXACT and not (self._wide and result in self.tape.scaled):
            result.data = self.narrow(result.data)
        return result
