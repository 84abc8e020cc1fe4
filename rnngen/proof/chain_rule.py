"""Proves that an `Adjoint` is the gradient of its model.

The gradient of a sequence of any length obeys one equation for each node: its adjoint is the sum, over the
nodes that read it, of their adjoints times their derivatives by it. A read at t+k passes its adjoint to the
source k steps away, or to the boundary; a value shared by steps or sequences collects the sum of theirs.
The unrolled graph has no cycle, so these equations have one solution. Each is proved here on its own, with
the derivatives taken by `sympy.diff` and the neighbouring adjoints left unknown.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np
import sympy

from rnngen.budget import check_time
from rnngen.derivation import Adjoint
from rnngen.model import operations as ops
from rnngen.model.graph import Feed, Level, Line, Model, Node, depending_on, make, reachable
from rnngen.ordering import postorder
from rnngen.proof.cases import vanishes
from rnngen.proof.counts import counts_relied_on
from rnngen.proof.meaning import ARGUMENTS, DIFFERENTIATED_AS, Scalars, compute, definition
from rnngen.proof.polynomial import Poly
from rnngen.proof.report import Unproved
from rnngen.proof.sizes import DECLARED, Sizes
from rnngen.proof.terms import Step
from rnngen.proof.unfolding import NOW, SUMMED, Unfolding, cuts_in, sum_over

_ENDS = ("delayed", "leftover")
# A right adjoint cancels against its readers at once. A wrong one never does, and is given up when it has been
# unfolded this many times beyond them, or has grown by this factor.
_SPARE_UNFOLDINGS, _GROWTH = 6, 100
_DEEPEST_RULE = 12  # operations in the term that one reader adds to an adjoint


class _RestsOnCount(Exception):
    """An identity may hold only because a shortened sum cannot reach a branch."""


def prove_adjoints(adjoints: Collection[Adjoint], sizes: Sizes) -> tuple[int, Sizes]:
    """The count of identities, and the sizes at which they hold. Raises `Unproved`, `OutOfTime` or `TooLarge`.

    A constant that the model sums over a shrunken axis has another value there, and might switch off a branch
    with a fault in it. So it stays unknown. If the proof needs its value, or unfolds any other shortened sum that
    a comparison reads, only the declared sizes will do.
    """
    forward = (n for adjoint in adjoints for n in reachable(adjoint.model.values.values(), adjoint.model.lines))
    counts = {node for node in forward if node.level == Level.CONSTANT and sizes.changes_count(node)}
    chain_rule = _ChainRule(sizes, counts)
    try:
        for adjoint in adjoints:
            chain_rule.prove(adjoint)
    except Unproved:
        if not counts:
            raise
        return prove_adjoints(adjoints, DECLARED)
    except _RestsOnCount:
        return prove_adjoints(adjoints, DECLARED)
    return chain_rule.identities, sizes


class _Differentiable(Scalars):
    """SymPy's scalars, with `stop_grad` and `surrogate` standing for what their gradient is that of."""

    def number(self, value: Fraction) -> sympy.Expr:
        return sympy.Rational(value.numerator, value.denominator)

    def pi(self) -> sympy.Expr:
        return sympy.pi

    def elementwise(self, op: str, test: str | None, *args: Any) -> Any:
        function = DIFFERENTIATED_AS[op] if op in DIFFERENTIATED_AS else definition(op, test)

        def apply(*scalars: sympy.Expr) -> sympy.Expr:
            check_time()
            return function.xreplace(dict(zip(ARGUMENTS, scalars, strict=False)))

        return np.frompyfunc(apply, len(args), 1)(*args)


@dataclass(frozen=True)
class _Jacobian:
    symbols: list[np.ndarray]  # for each argument
    entries: list[list[tuple[tuple[int, ...], tuple[int, ...], sympy.Expr]]]  # (element of result, of argument, d)


def _jacobian(node: Node, sizes: Sizes) -> _Jacobian:
    symbols = [np.empty(sizes.shape(arg), object) for arg in node.args]
    places = {}
    for position, array in enumerate(symbols):
        for element in np.ndindex(array.shape):
            check_time()
            array[element] = sympy.Symbol(f"x{position}{list(element)}", real=True)
            places[array[element]] = position, element
    jacobian = _Jacobian(symbols, [[] for _ in symbols])
    result = symbols[0] if node.op == "total" else compute(node, symbols, _Differentiable(), sizes)
    for element, value in np.ndenumerate(result):
        for symbol in sorted(value.free_symbols, key=places.__getitem__):
            check_time()
            position, by = places[symbol]
            if (derivative := sympy.diff(value, symbol)) != 0:
                jacobian.entries[position].append((element, by, derivative))
    return jacobian


@dataclass(frozen=True)
class _Arrival:
    """A term of an adjoint that comes from outside the step: a cotangent, or the end of a transposed line."""

    value: Node
    level: Level  # it arrives at every step, or once for each sequence


class _ChainRule:
    """Proves adjoints at one choice of sizes, and counts the scalar identities."""

    def __init__(self, sizes: Sizes, unknown: Collection[Node]) -> None:
        """The proof holds whatever the constants in `unknown` are."""
        self.unfolding = Unfolding(sizes, None, unknown=unknown)
        self.identities = 0
        self._jacobians: dict[tuple, _Jacobian] = {}

    def prove(self, adjoint: Adjoint) -> None:
        model = adjoint.model
        carried = _check_interface(adjoint)
        forward = reachable([*adjoint.results.values(), *carried], model.lines)
        whole = [*forward, *adjoint.adjoints]
        labels = {n.args[0] for n in whole if n.op == "onehot"} | {n for n in whole if n.op in ("label", "given")}
        nodes = [n for n in dict.fromkeys(whole) if n.level > Level.CONSTANT and n not in labels]
        readers: dict[Node, list[tuple[Node, int]]] = {node: [] for node in nodes}
        for node in nodes:
            for position, arg in enumerate(node.args):
                if arg in readers and node in adjoint.adjoints:
                    readers[arg].append((node, position))
        arrivals = _arrivals(adjoint, [n for n in nodes if n.op in _ENDS], set(carried))
        _check_graph(adjoint, set(forward))
        rank = {n: place for place, n in enumerate(postorder([*nodes, *adjoint.adjoints.values()], lambda n: n.args))}
        for node in reversed(nodes):
            derived = adjoint.adjoints.get(node) or ops.zeros(node.shape)
            try:
                proved = self._holds(adjoint, node, derived, readers[node], arrivals.get(node, []), rank)
            except ValueError:  # NumPy's, where the adjoint's shapes do not fit
                proved = False
            if not proved:
                raise Unproved(f"the gradient of {_describe(node, model)} does not follow from the chain rule")

    def _holds(
        self,
        adjoint: Adjoint,
        node: Node,
        derived: Node,
        readers: list[tuple[Node, int]],
        arrivals: list[_Arrival],
        rank: Mapping[Node, int],
    ) -> bool:
        if derived.shape != node.shape or derived.level > node.level:
            return False
        spell = self.unfolding.spell
        expected = self.unfolding.scalars.zeros(self.unfolding.sizes.shape(node))
        operands: list[Poly] = []
        for arrival in arrivals:
            expected = expected + _collected(spell(arrival.value, _step(node, arrival.level)), arrival.level, node)
        for reader, position in readers:
            level = Level.STEP if reader.op == "total" else reader.level
            step = _step(node, level)
            g = spell(adjoint.adjoints[reader], step)
            operands += [u for array in (g, *(spell(arg, step) for arg in reader.args)) for u in array.flat]
            expected = expected + _collected(self._pulled_back(reader, position, g, step), level, node)
        differences = list(np.ravel(spell(derived, NOW) - expected))
        self.identities += len(differences)
        used: set[Node] = set()
        if not self._cancel(differences, {cut.node for cut in cuts_in(*operands)}, rank, used):
            return False

        def is_unfolded(other: Node) -> bool:
            return other in used or not self.unfolding.is_cut(other)

        if counts_relied_on([*used, *(reader for reader, _ in readers)], is_unfolded, None, self.unfolding.sizes):
            raise _RestsOnCount
        return True

    def _cancel(self, differences: list[Poly], operands: set[Node], rank: Mapping[Node, int], used: set[Node]) -> bool:
        """Unfold down to the operands, the readers' arguments and adjoints, and note in `used` what was unfolded."""

        @cache
        def follows(node: Node, depth: int) -> bool:
            """Whether a node is computed from operands alone, as in y = f(a) with a and y both operands."""
            if node.level == Level.CONSTANT:
                return True
            below = (arg in operands or follows(arg, depth - 1) for arg in node.args)
            return depth > 0 and bool(node.args) and all(below)

        spare, room = _SPARE_UNFOLDINGS, _GROWTH * _bulk(differences)
        while differences := [u for u in differences if u]:
            if _bulk(differences) > room:
                return False
            cuts = [cut for cut in cuts_in(*differences) if self.unfolding.can_unfold(cut.node)]
            choices = [cut for cut in cuts if cut.node not in operands] if spare == _SPARE_UNFOLDINGS else []
            if not choices:
                if all(map(vanishes, differences)):
                    break
                choices = [cut for cut in cuts if follows(cut.node, _DEEPEST_RULE)]
            if not choices:
                choices, spare = cuts, spare - 1
                if not cuts or spare < 0:
                    return False
            latest = max(choices, key=lambda cut: rank.get(cut.node, 0))
            used.add(latest.node)
            differences = self.unfolding.unfold(differences, latest)
        return True

    def _pulled_back(self, reader: Node, position: int, g: np.ndarray, step: Step) -> np.ndarray:
        """g times the reader's derivative by one of its arguments."""
        attr = None if reader.op == "define" else reader.attr
        key = reader.op, attr, reader.shape, tuple(arg.shape for arg in reader.args)
        if key not in self._jacobians:
            self._jacobians[key] = _jacobian(reader, self.unfolding.sizes)
        jacobian, scalars = self._jacobians[key], self.unfolding.scalars
        values: dict[sympy.Symbol, Poly] = {}
        for symbols, arg in zip(jacobian.symbols, reader.args, strict=True):
            values |= dict(zip(symbols.flat, self.unfolding.spell(arg, step).flat, strict=True))
        result = scalars.zeros(jacobian.symbols[position].shape)
        for element, by, derivative in jacobian.entries[position]:
            result[by] += g[element] * scalars.evaluate(derivative, values)
        return result


def _bulk(polys: list[Poly]) -> int:
    return sum(len(u.terms) for u in polys)


def _step(node: Node, level: Level) -> Step:
    return SUMMED if level == Level.STEP > node.level else NOW


def _collected(term: np.ndarray, level: Level, node: Node) -> np.ndarray:
    """A term that arises at `level`, summed over the steps and sequences that share the node."""
    for over in (Level.STEP, Level.SEQUENCE):
        if level >= over > node.level:
            term = sum_over(over, term)
    return term


def _check_interface(adjoint: Adjoint) -> list[Node]:
    """Check what is differentiated. Returns the ends of the lines whose final state has a cotangent."""
    model = adjoint.model
    if dict(adjoint.results) != (model.outputs if adjoint.objective == "outputs" else {"loss": model.loss}):
        raise Unproved(f"what is differentiated is not the model's {adjoint.objective}")
    ends = {name: ops.delayed(state.line, state.shape) for name, state in model.states.items()}
    read = {n for n in reachable(adjoint.results.values(), model.lines) if n.op in ("input", "label")}
    everything = reachable(ends.values(), model.lines)
    unknown = depending_on(lambda n: n.op in ("input", "label") and n not in read, everything, model.lines)
    states = {name: model.states[name] for name, end in ends.items() if end not in unknown}
    if dict(adjoint.states) != states:
        raise Unproved("the state is not the one that the inputs determine")
    return [ends[name] for name, state in states.items() if adjoint.objective == "outputs" and state.has_gradient]


def _check_graph(adjoint: Adjoint, forward: set[Node]) -> None:
    """Check that only forward nodes have adjoints, and that no node claims to change less often than it does."""
    for node in adjoint.adjoints.keys() - forward:
        raise Unproved(f"{_describe(node, adjoint.model)} has a gradient, and nothing depends on it")
    for node in postorder([*forward, *adjoint.adjoints.values()], lambda n: n.args):
        allowed = node.level + (node.op in ("total", "batch_sum"))
        if any(arg.level > allowed for arg in node.args):
            raise Unproved(f"{_describe(node, adjoint.model)} is computed less often than what it reads")


def _arrivals(adjoint: Adjoint, ends: list[Node], carried: set[Node]) -> dict[Node, list[_Arrival]]:
    """The terms that enter a step from outside. Checks that each transposed line carries what it should."""
    arrivals: dict[Node, list[_Arrival]] = {}

    def add(node: Node, value: Node, level: Level) -> None:
        arrivals.setdefault(node, []).append(_Arrival(value, level))

    for name, result in adjoint.results.items():
        level = max(result.level, Level.SEQUENCE)
        add(
            result,
            ops.number(1) if adjoint.objective == "loss" else make("cotangent", (), result.shape, name, level),
            level,
        )
    for line, shape in {end.attr: end.shape for end in ends}.items():
        feed, reverse = adjoint.model.lines[line], Line(line.series, -line.offset, True, line.probe)
        name = f"{line.series}[t{line.offset:+}]"
        if adjoint.lines.get(line) != feed:
            raise Unproved(f"{name} is not read as the model reads it")
        reads = ops.delayed(line, shape), ops.leftover(line, shape)
        if reverse not in adjoint.lines:
            if any(read in adjoint.adjoints or read in carried for read in reads):
                raise Unproved(f"the gradient of {name} is not carried {abs(line.offset)} step(s) the other way")
            continue
        if adjoint.lines[reverse] != Feed(*(adjoint.adjoints.get(read) or ops.zeros(shape) for read in reads)):
            raise Unproved(f"what is carried for {name} is not its gradient")
        add(feed.source, ops.delayed(reverse, shape), Level.STEP)
        add(feed.boundary, ops.leftover(reverse, shape), Level.SEQUENCE)
    return arrivals


def _describe(node: Node, model: Model) -> str:
    origin = model.notes.origins.get(node)
    what = model.notes.names.get(node) or f"a '{node.op}'"
    return f"{what} on line {origin.span.line}" if origin else what
