"""The Jacobian of each step: the state after it by the state before it.

Each read of the state keeps its value, but takes its derivative from a stand-in, which is one more input. Forward mode
by the stand-ins then carries nothing from step to step, and gives a column of every step's Jacobian in one pass.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from rnngen import limits
from rnngen.compiler.builder.cache import compile_source
from rnngen.compiler.builder.locate import Resolved
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import reachable
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.model import analyse
from rnngen.compiler.model.graph import Model
from rnngen.compiler.syntax.directions import unused_ending, with_directions
from rnngen.compiler.syntax.tree import Declaration, Equation, Expr, Source, walk
from rnngen.compiler.templates.python import _checks as checks
from rnngen.compiler.templates.python import _clock as clock
from rnngen.compiler.templates.python._reading import read
from rnngen.sensitivity.arguments import check_keywords, precision, resolved

_CALL_ELEMENTS = 2**22  # columns share a call while its arrays stay about this small
_CALL_SEQUENCES = 256


class _Entry(NamedTuple):
    """A real entry of the state, and its rows and columns in the Jacobian."""

    series: str
    offset: int  # of its furthest read
    shape: tuple[int, ...]  # of one step
    start: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def offsets(self) -> range:
        """Of the steps that it holds before step t, in its own order."""
        return range(self.offset, 0) if self.offset < 0 else range(1, self.offset + 1)

    def part(self, offset: int) -> slice:
        first = self.start + self.offsets.index(offset) * self.size
        return slice(first, first + self.size)


def jacobian(model: Any, params: Mapping[str, Any], /, **arguments: Any) -> np.ndarray:
    """[B, T, n, n]: the derivative of the state after each step by the state before it, and zero past the end.

    The real entries of the state are flattened in the order of `spec.state`. `model` is a shipped name, a path or a
    compiled module, and the other arguments are as for its `forward`. An entry that depends on an input which only
    the loss needs is left out, unless that input is passed.
    """
    found = resolved(model)
    passed = frozenset(name for name, value in arguments.items() if value is not None)
    return _steps_of(found, precision(found, params), passed.intersection(found.source.declarations))(params, arguments)


class _Steps:
    def __init__(self, model: Resolved, dtype: str, passed: frozenset[str]) -> None:
        self.source, self.dtype = model.source.without_claims(), np.dtype(dtype)
        self.entries = list(_entries(analyse(self.source), passed))
        if not self.entries:
            raise ValueError(f"{model.name} carries no real state from step to step, so it has no Jacobian")
        self.size = sum(entry.size * len(entry.offsets) for entry in self.entries)
        if self.size > limits.JACOBIAN_STATE:
            raise ValueError(
                f"the state of {model.name} has {self.size:,} numbers, and the limit for a Jacobian is "
                f"{limits.JACOBIAN_STATE:,}; the pullback of vjp gives its products without the matrix"
            )
        cut, self.stand_ins = _with_stand_ins(self.source, self.entries)
        moved = with_directions(cut, self.stand_ins)
        assert moved.motion
        self.motion = moved.motion
        outputs = tuple(self.motion.tangent(entry.series) for entry in self.entries)
        self.module = compile_source(replace(moved, outputs=outputs), f"{model.name}_jacobian", dtype)

    def __call__(self, params: Any, arguments: dict[str, Any]) -> np.ndarray:
        spec = self.module.spec
        check_keywords("jacobian", self.source, arguments, spec.forward.inputs)
        inputs = {name: value for name, value in arguments.items() if name in spec.inputs and value is not None}
        batch, steps = checks.batch_and_steps(inputs, spec.inputs, arguments.get("lengths"))
        if self.source.draws:  # all columns need the same draws
            arguments["seed"] = clock.keys(arguments.get("seed"), batch)
        by_step = sum(math.prod(spec.inputs[name].shape) for name in inputs) + self.size
        at_once = max(1, min(_CALL_SEQUENCES, _CALL_ELEMENTS // (by_step * max(steps, 1))) // max(batch, 1))

        result = np.zeros((batch, steps, self.size, self.size), self.dtype)
        # The first call has the arguments as they were passed, so that it words their faults in the caller's terms.
        bounds = [0, *range(1, self.size, at_once), self.size]
        for columns in map(slice, bounds, bounds[1:]):
            self._fill(result, columns, params, arguments)
        lengths = np.full(batch, steps) if arguments.get("lengths") is None else read(arguments["lengths"])
        self._add_shifts(result, np.arange(steps) < lengths[:, None])
        return result

    def _fill(self, result: np.ndarray, columns: slice, params: Any, arguments: dict[str, Any]) -> None:
        batch, count = len(result), columns.stop - columns.start
        units = np.eye(count, self.size, columns.start, self.dtype).repeat(batch, 0)
        given = {name: _copies(value, count) for name, value in arguments.items()}
        for name, (entry, offset) in self.stand_ins.items():
            direction = units[:, entry.part(offset)].reshape(len(units), *entry.shape)
            given |= {name: np.zeros_like(direction), self.motion.directions[name]: direction}
        outputs = self.module.forward(params, **given).outputs
        for entry in self.entries:
            tangents = outputs[self.motion.tangent(entry.series)]
            tangents = tangents.reshape(count, batch, tangents.shape[1], entry.size)
            newest = entry.part(-1 if entry.offset < 0 else 1)
            result[:, : tangents.shape[2], newest, columns] = np.moveaxis(tangents, 0, -1)

    def _add_shifts(self, result: np.ndarray, is_real: np.ndarray) -> None:
        """An entry of several steps keeps all but the furthest, each one place further away."""
        places = np.arange(self.size)
        for entry in self.entries:
            for offset in (offset for offset in entry.offsets if abs(offset) > 1):
                nearer = offset + 1 if offset < 0 else offset - 1
                result[..., places[entry.part(offset)], places[entry.part(nearer)]] = is_real[..., None]


_steps_of = lru_cache(maxsize=64)(_Steps)


def _copies(value: Any, count: int) -> Any:
    """Of all sequences, one after another. An option such as `threads` stays as it is."""
    if isinstance(value, Mapping) and count > 1:
        return {name: _copies(each, count) for name, each in value.items()}
    if count == 1 or not (array := read(value)).ndim:
        return value
    return array[np.tile(np.arange(len(array)), count)]


def _entries(model: Model, passed: frozenset[str]) -> Iterator[_Entry]:
    def inputs_of(*values: Node) -> set[str]:
        return {node.op.declared for node in reachable(values, model.delays) if isinstance(node.op, ops.Input)}

    declared = model.source.declarations
    needed = inputs_of(*model.outputs.values()) if model.outputs else model.source.shapes_of("input", "onehot")
    known, start = {*passed, *needed, *(name for name in declared if declared[name].has_gaps)}, 0
    for name, state in model.states.items():
        if state.has_gradient and inputs_of(ops.delayed(state.delay)) <= known:
            yield (entry := _Entry(name, state.delay.offset, tuple(map(int, state.shape)), start))
            start += entry.size * len(entry.offsets)


def _with_stand_ins(source: Source, entries: list[_Entry]) -> tuple[Source, dict[str, tuple[_Entry, int]]]:
    """The source with the entries as its outputs, and which read each stand-in is for."""
    ending = unused_ending("_before", [*source.declarations, *source.equations])
    entry_of = {(entry.series, offset): entry for entry in entries for offset in entry.offsets}
    names: dict[tuple[str, int], str] = {}
    declarations, new = dict(source.declarations), dict[Expr, Expr]()

    def changed(expr: Expr) -> Expr:
        if expr.op == "step" and (entry := entry_of.get(expr.attr)):
            name = names.setdefault(expr.attr, f"state{len(names)}{ending}")
            declarations[name] = Declaration(name, "input", False, entry.shape, None, expr.span, f"{name}: input")
            return Expr("surrogate", (expr, Expr("name", (), name, expr.span)), {}, expr.span)
        if expr.op == "total" or (expr.reads and not expr.is_now and source.is_real(expr.reads)):
            return Expr("stop_grad", (expr,), {}, expr.span)  # what else a step reads of other steps stands still
        args = tuple(new[arg] for arg in expr.args)
        return expr if args == expr.args else replace(expr, args=args)

    def rewritten(equation: Equation) -> Equation:
        for expr in (expr for expr in walk(equation.value) if expr not in new):
            new[expr] = changed(expr)
        return replace(equation, value=new[equation.value])

    equations = {name: rewritten(equation) for name, equation in source.equations.items()}
    outputs = tuple(entry.series for entry in entries)
    cut = replace(source, declarations=declarations, equations=equations, outputs=outputs, loss="")
    return cut, {name: (entry_of[read], read[1]) for read, name in names.items()}
