"""Runs a model's equations over one batch, step by step, onto a tape.

All rows are computed at every step, and those of sequences that have ended are then set to zero. Nothing
flows back into them, and a zero adjoint stays zero whatever they held.
"""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import partial

import numpy as np

from rnngen import limits
from rnngen.compiler.ordering import postorder
from rnngen.compiler.reference.chance import Clock
from rnngen.compiler.reference.operations import OPERATIONS, options_of
from rnngen.compiler.reference.primitive import Accuracy, Shape
from rnngen.compiler.reference.shapes import Shapes
from rnngen.compiler.reference.structure import AFTER, BEFORE, OWN, Item, Job, Structure
from rnngen.compiler.reference.tape import Scatter, Tape, Value, with_rank
from rnngen.compiler.syntax.tree import DRAWS, Expr


class Unrolled:
    def __init__(
        self, structure: Structure, shapes: Shapes, tape: Tape, lengths: np.ndarray, steps: int, clock: Clock
    ) -> None:
        self.structure = structure
        self.source = structure.source
        self.shapes = shapes
        self.tape = tape
        self.lengths = lengths
        self.steps = steps
        self.clock = clock
        self.rows = np.arange(len(lengths))
        self.values: dict[str, Value] = {}  # what does not change with t
        self.series: dict[str, dict[int, Value]] = {}  # by step, counted from 0
        self.boundaries: dict[Item, Value] = {}  # [B, steps beyond the end, ...], in time order
        self._observed: dict[str, np.ndarray] = {}  # of each real input with gaps, where it has values
        self._timeless: dict[Expr, Value] = {}

    def run(
        self, job: Job, declared: Mapping[str, Value], state: Mapping[str, Value], offsets: Mapping[str, Value]
    ) -> None:
        """`declared` has the parameters and inputs, and `state` the entries that were passed, as [B, k, ...].

        Each of `offsets` is a zero that is added to an entry's initial value, and so collects its gradient.
        """
        for group in job.groups:
            name, side = group[0]
            if side != OWN:
                entry = self.structure.states.get(name)
                covered = entry is not None and entry.side == side
                start = self._start(name, side, state)
                if covered and name in offsets:
                    start = self._apply("add", [start, offsets[name]])
                self.boundaries[name, side] = start
            elif name in self.source.declarations:
                self._declare(name, declared[name])
            elif self.source.is_series(name):
                self._pass([member for member, _ in group])
            else:
                self.values[name] = self.evaluate(self.source.equations[name].value)

    def result(self, name: str) -> Value:
        """A name as a call returns it: [B, T, ...] or [B, ...], and zero where there is no step."""
        if name not in self.series:
            return self._masked(self.values[name], self.lengths > 0, self.shapes[name])
        steps = [self.series[name][t] for t in range(self.steps)]
        data = np.zeros((len(self.rows), self.steps, *self.shapes[name]))
        for t, step in enumerate(steps):
            data[:, t] = step.data
        return self.tape.record(data, steps, [partial(_at_step, t) for t in range(self.steps)])

    def final_state(self, name: str) -> Value:
        """[B, k, ...]: the last k steps of the boundary and then the series, or the mirror image of that."""
        entry = self.structure.states[name]
        parts = [self.boundaries[name, entry.side], self.result(name)]
        slots, lengths = np.arange(entry.depth), self.lengths[:, None]
        if entry.side == BEFORE:
            places = lengths + slots
        else:
            places = np.where(slots < lengths, entry.depth + slots, slots - lengths)
        return self._pick(self._apply("concat", parts, axis=0), (self.rows[:, None], places))

    def evaluate(self, root: Expr, t: int = 0) -> Value:
        """What does not change with t is computed once, for all steps."""
        once = self._timeless
        now: dict[Expr, Value] = {}
        for expr in postorder([root], lambda e: () if e in once or e.op == "total" else e.args):
            if expr in once:
                continue
            if expr.op == "step":
                now[expr] = self._read(expr.attr[0], t + expr.attr[1], expr.attr[1])
            elif expr.op == "time":
                now[expr] = Value((self.clock.start + (self.lengths - t if expr.attr else t + 1)).astype(float))
            elif expr.op == "observed" and (name := expr.args[0].reads) in self._observed:
                if self.source.is_series(name):
                    now[expr] = Value(self._observed[name][:, t] * 1.0)
                else:
                    once[expr] = Value(self._observed[name] * 1.0)
            elif expr.exact is not None:  # arithmetic on constants is exact
                once[expr] = self._constant(as_float(expr.exact))
            elif expr.op not in OPERATIONS:
                once[expr] = self._leaf(expr)
            else:
                args = [now.get(arg) or once[arg] for arg in expr.args]
                options = options_of(expr) | ({"clock": self.clock, "t": t} if expr.op in DRAWS else {})
                known = now if options.get("per_step") or any(arg in now for arg in expr.args) else once
                known[expr] = self._apply(expr.op, args, **options)
        return now.get(root) or once[root]

    def _declare(self, name: str, value: Value) -> None:
        shape, declared = self.shapes[name], self.source.declarations[name]
        if declared.has_gaps and declared.kind == "input":
            there = self._observed[name] = ~np.isnan(value.data)
            value = self.tape.record(np.where(there, value.data, 0), [value], [lambda g, y: np.where(there, g, 0)])
        if self.source.is_series(name):
            picks = (self._pick(value, (slice(None), t)) for t in range(self.steps))
            self.series[name] = {t: self._masked(pick, t < self.lengths, shape) for t, pick in enumerate(picks)}
        else:
            self.values[name] = value

    def _pass(self, names: list[str]) -> None:
        steps = range(self.steps)
        for name in names:
            self.series[name] = {}
        for t in steps if self.structure.backward.isdisjoint(names) else reversed(steps):
            for name in names:
                value = self.evaluate(self.source.equations[name].value, t)
                self.series[name][t] = self._masked(value, t < self.lengths, self.shapes[name])

    def _start(self, name: str, side: int, state: Mapping[str, Value]) -> Value:
        """A state replaces the boundary value, and so its tangents too. Their own states are added."""
        primal = self.source.primal(name)
        entry = self.structure.states.get(primal)
        is_covered = entry is not None and entry.side == side
        is_replaced = is_covered and primal in state
        if not (is_covered and name in state):
            return self._boundary(name, side, is_replaced)
        return state[name] if is_replaced else self._apply("add", [self._boundary(name, side), state[name]])

    def _boundary(self, name: str, side: int, is_replaced: bool = False) -> Value:
        equation = None if is_replaced else self.structure.equation((name, side))
        value = self.evaluate(equation.value) if equation else Value(np.zeros(1))
        shape = (len(self.rows), self.structure.reach.get((name, side), 1), *self.shapes[name])
        data = np.broadcast_to(with_rank(value.data, len(shape) - 1)[:, None], shape)
        return self.tape.record(data, [value], [lambda g, y: g.sum(1)])

    def _read(self, name: str, step: int, offset: int) -> Value:
        if step < 0:
            return self._pick(self.boundaries[name, BEFORE], (slice(None), step))
        if offset <= 0:
            return self.series[name][step]
        beyond = np.clip(step - self.lengths, 0, offset - 1)
        after = self._pick(self.boundaries[name, AFTER], (self.rows, beyond))
        return self._choose(step < self.lengths, self.series[name][step], after) if step < self.steps else after

    def _leaf(self, expr: Expr) -> Value:
        match expr.op:
            case "pi":
                return self._constant(math.pi)
            case "length":
                return Value(self.lengths.astype(float))
            case "training":
                return Value(np.array([float(self.clock.training)]))
            case "name":
                return self.values[expr.attr]
            case "total":
                return self._total(expr.args[0])
        name = expr.attr
        side, slot = (BEFORE, -1) if expr.op == "last" else (AFTER, 0)
        if (name, side) in self.structure.circular:
            outside = Value(np.zeros((len(self.rows), *self.shapes[name])))
        else:
            outside = self._pick(self.boundaries[name, side], (slice(None), slot))
        if not self.steps:
            return outside
        step = np.maximum(self.lengths - 1, 0) if expr.op == "last" else 0
        return self._choose(self.lengths > 0, self._pick(self.result(name), (self.rows, step)), outside)

    def _total(self, term: Expr) -> Value:
        total = Value(np.zeros((len(self.rows), *self.shapes[term])))
        for t in range(self.steps):
            value = self._masked(self.evaluate(term, t), t < self.lengths, total.data.shape[1:])
            total = self._apply("add", [total, value])
        return total

    def _apply(self, op: str, args: Sequence[Value], /, **options: object) -> Value:
        primitive = OPERATIONS[op]
        data, pulls = primitive.apply(*(arg.data for arg in args), **options)
        if self.tape.rounding and primitive.accuracy != Accuracy.EXACT:
            data = self.tape.rounding(data, may_be_exact=primitive.accuracy == Accuracy.ROUNDED)
        result = self.tape.record(data, args, pulls)
        if op == "transpose" and data.shape[:-2] == (1,) and options["axes"] in ((), (1, 0)):
            result.transpose_of = args[0]
        return result

    def _constant(self, number: float) -> Value:
        data = np.array([number])
        is_whole = abs(number) <= limits.AXIS and number.is_integer()  # as an index must stay
        return Value(self.tape.rounding(data) if self.tape.rounding and not is_whole else data)

    def _pick(self, value: Value, index: tuple) -> Value:
        return self.tape.record(value.data[index], [value], [lambda g, y: Scatter(index, g)])

    def _choose(self, rows: np.ndarray, these: Value, others: Value) -> Value:
        rows = with_rank(rows, these.data.ndim)
        pulls = [lambda g, y: np.where(rows, g, 0), lambda g, y: np.where(rows, 0, g)]
        return self.tape.record(np.where(rows, these.data, others.data), [these, others], pulls)

    def _masked(self, value: Value, rows: np.ndarray, shape: Shape) -> Value:
        rows = with_rank(rows, 1 + len(shape))
        data = with_rank(value.data, rows.ndim)
        data = np.broadcast_to(data if rows.all() else np.where(rows, data, 0.0), (len(rows), *shape))
        return self.tape.record(data, [value], [lambda g, y: np.where(rows, g, 0)])


def _at_step(t: int, g: np.ndarray, y: np.ndarray) -> np.ndarray:
    return g[:, t]


def as_float(number: Fraction) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf
