"""Proves that an `Adjoint` is the gradient of its model.

The gradient of a sequence of any length obeys one equation for each node: its adjoint is the sum, over the
nodes that read it, of their adjoints times their derivatives by it. A read at t+k passes its adjoint to the
source k steps away, or to the boundary; a value shared by steps or sequences collects the sum of theirs.
The unrolled graph has no cycle, so these equations have one solution. Each is proved here on its own, with
the derivatives taken by `sympy.diff` and the neighbouring adjoints left unknown.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np
import sympy

from rnngen import limits
from rnngen.budget import TooLarge, check_time
from rnngen.derivation import Adjoint
from rnngen.ir import ops
from rnngen.ir.delays import Delay, Feed, delay_of, depending_on, reachable
from rnngen.ir.graph import Level, Node
from rnngen.ir.types import Element
from rnngen.model.graph import Model
from rnngen.ordering import postorder
from rnngen.proof.cases import vanishes
from rnngen.proof.counts import counts_relied_on
from rnngen.proof.meaning import ARGUMENTS, DIFFERENTIATED_AS, Scalars, definition
from rnngen.proof.operations import compute
from rnngen.proof.polynomial import Poly
from rnngen.proof.report import Unproved
from rnngen.proof.sizes import DECLARED, Sizes, is_positional
from rnngen.proof.terms import Step
from rnngen.proof.unfolding import NOW, SUMMED, Unfolding, cuts_in, sum_over

# A right adjoint cancels against its readers at once. A wrong one never does, and is given up when it has been
# unfolded this many times beyond them, or has grown by this factor.
_SPARE_UNFOLDINGS, _GROWTH = 6, 100
_DEEPEST_RULE = 12  # operations in the term that one reader adds to an adjoint


class _RestsOnCount(Exception):
    """An identity may hold only because a shortened sum cannot reach a branch."""


def prove_adjoints(adjoints: Collection[Adjoint], sizes: Sizes) -> tuple[int, Sizes]:
    """The count of identities, and the sizes at which they hold. Raises `Unproved`, `OutOfTime` or `TooLarge`.

    A constant that the model sums over a shrunken axis, or makes by position, has another value there, and might
    switch off a branch with a fault in it. So it stays unknown. If the proof needs its value, or unfolds any other
    shortened sum that a comparison reads, only the declared sizes will do.
    """
    forward = (n for adjoint in adjoints for n in reachable(adjoint.model.values.values(), adjoint.model.delays))
    constants = (node for node in forward if node.level == Level.CONSTANT)
    counts = {node for node in constants if sizes.changes_count(node) or (sizes.axes and is_positional(node))}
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

    def elementwise(self, name: str, *args: Any) -> Any:
        function = DIFFERENTIATED_AS[name] if name in DIFFERENTIATED_AS else definition(name)

        def apply(*scalars: sympy.Expr) -> sympy.Expr:
            check_time()
            return function.xreplace(dict(zip(ARGUMENTS, scalars, strict=False)))

        return np.frompyfunc(apply, len(args), 1)(*args)


@dataclass(frozen=True)
class _Jacobian:
    symbols: list[np.ndarray]  # for each of `_operands`
    entries: list[list[tuple[tuple[int, ...], tuple[int, ...], sympy.Expr]]]  # (element of result, of argument, d)


def _can_tie(node: Node) -> bool:
    return isinstance(node.op, ops.Extreme) and node.size < node.args[0].size


def _operands(node: Node) -> tuple[Node, ...]:
    """What the node's derivatives are stated in."""
    return (*node.args, node) if _can_tie(node) else node.args


def _jacobian(node: Node, sizes: Sizes) -> _Jacobian:
    if math.prod(sizes.shape(node)) * sizes.count(node) > limits.PROOF_TERMS:
        raise TooLarge
    symbols = [np.empty(sizes.shape(operand), object) for operand in _operands(node)]
    places = {}
    for position, array in enumerate(symbols):
        for element in np.ndindex(array.shape):
            check_time()
            array[element] = sympy.Symbol(f"x{position}{list(element)}", real=True)
            places[array[element]] = position, element
    jacobian = _Jacobian(symbols, [[] for _ in symbols])
    for element, value in np.ndenumerate(_differentiable(node, symbols, sizes)):
        for symbol, part in sorted(_parts_with_each_symbol(value), key=lambda pair: places[pair[0]]):
            check_time()
            position, by = places[symbol]
            if (derivative := sympy.diff(part, symbol)) != 0:
                jacobian.entries[position].append((element, by, derivative))
    return jacobian


def _differentiable(node: Node, symbols: list[np.ndarray], sizes: Sizes) -> np.ndarray:
    scalars = _Differentiable()
    if isinstance(node.op, ops.Extreme) and _can_tie(node):
        # Ties split the gradient evenly, so this is the mean of the elements that reach the result.
        axes, test = node.op.axes, "ge" if isinstance(node.op, ops.Max) else "le"
        margins = symbols[0] - np.expand_dims(symbols[1], axes)
        reached, ties = (scalars.elementwise(test, margins, each, sympy.S.Zero) for each in (symbols[0], sympy.S.One))
        return scalars.array(reached.sum(axes) / ties.sum(axes))
    return symbols[0] if isinstance(node.op, ops.Total) else compute(node, symbols, scalars, sizes)


def _parts_with_each_symbol(value: sympy.Expr) -> Iterator[tuple[sympy.Symbol, sympy.Expr]]:
    """Only those terms of a long sum need differentiating."""
    terms: dict[sympy.Symbol, list[sympy.Expr]] = {}
    for term in sympy.Add.make_args(value):
        for symbol in term.free_symbols:
            terms.setdefault(symbol, []).append(term)
    return ((symbol, sympy.Add(*own)) for symbol, own in terms.items())


@dataclass(frozen=True)
class _Arrival:
    """A term of an adjoint that comes from outside the step: a cotangent, or the end of a transposed delay."""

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
        forward = reachable([*adjoint.results.values(), *carried], model.delays)
        whole = [*forward, *adjoint.adjoints]
        real = (n for n in dict.fromkeys(whole) if n.type.element is Element.REAL)
        nodes = [n for n in real if n.level > Level.CONSTANT and not isinstance(n.op, ops.StatePassed)]
        readers: dict[Node, list[tuple[Node, int]]] = {node: [] for node in nodes}
        for node in nodes:
            for position, arg in enumerate(node.args):
                if arg in readers and node in adjoint.adjoints:
                    readers[arg].append((node, position))
        arrivals = _arrivals(adjoint, [delay for delay in map(delay_of, nodes) if delay], set(carried))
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
        found = spell(derived, NOW)
        expected = self.unfolding.scalars.zeros(found.shape)
        operands: list[Poly] = []
        for arrival in arrivals:
            expected = expected + _collected(spell(arrival.value, _step(node, arrival.level)), arrival.level, node)
        for reader, position in readers:
            level = Level.STEP if isinstance(reader.op, ops.Total) else reader.level
            step = _step(node, level)
            g = spell(adjoint.adjoints[reader], step)
            operands += [u for array in (g, *(spell(arg, step) for arg in _operands(reader))) for u in array.flat]
            expected = expected + _collected(self._pulled_back(reader, position, g, step), level, node)
        differences = list(np.ravel(found - expected))
        self.identities += len(differences)
        used: set[Node] = set()
        if not self._cancel(differences, {cut.node for cut in cuts_in(*operands)}, rank, used):
            return False

        def is_unfolded(other: Node) -> bool:
            return other in used or not self.unfolding.is_cut(other)

        relied_on = [n for n in used if not any(_counts_ties(n, reader) for reader, _ in readers)]
        if counts_relied_on([*relied_on, *(reader for reader, _ in readers)], is_unfolded, None, self.unfolding.sizes):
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
        op = None if isinstance(reader.op, ops.Define) else reader.op
        test = reader.args[0].op if isinstance(op, ops.Where) else None
        key = op, test, reader.shape, tuple(arg.shape for arg in reader.args)
        if key not in self._jacobians:
            self._jacobians[key] = _jacobian(reader, self.unfolding.sizes)
        jacobian, scalars = self._jacobians[key], self.unfolding.scalars
        values: dict[sympy.Symbol, Poly] = {}
        for symbols, arg in zip(jacobian.symbols, _operands(reader), strict=True):
            values |= dict(zip(symbols.flat, self.unfolding.spell(arg, step).flat, strict=True))
        result = scalars.zeros(jacobian.symbols[position].shape)
        for element, by, derivative in jacobian.entries[position]:
            result[by] += g[element] * scalars.evaluate(derivative, values)
        return result


def _counts_ties(node: Node, reader: Node) -> bool:
    """Whether this is the sum that the derivative of a largest or least element has too, at whatever size."""
    if not isinstance(node.op, ops.Sum) or not isinstance(reader.op, ops.Extreme) or node.op.axes != reader.op.axes:
        return False
    (ties,) = node.args
    return isinstance(ties.op, ops.Where) and reader.args[0] in ties.args[0].args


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
    """Check what is differentiated. Returns the ends of the delays whose final state has a cotangent."""
    model = adjoint.model
    if dict(adjoint.results) != (model.outputs if adjoint.objective == "outputs" else {"loss": model.loss}):
        raise Unproved(f"what is differentiated is not the model's {adjoint.objective}")
    ends = {name: ops.delayed(state.delay) for name, state in model.states.items()}
    read = {n for n in reachable(adjoint.results.values(), model.delays) if isinstance(n.op, ops.Input)}
    everything = reachable(ends.values(), model.delays)
    unknown = depending_on(lambda n: isinstance(n.op, ops.Input) and n not in read, everything, model.delays)
    states = {name: model.states[name] for name, end in ends.items() if end not in unknown}
    if dict(adjoint.states) != states:
        raise Unproved("the state is not the one that the inputs determine")
    return [ends[name] for name, state in states.items() if adjoint.objective == "outputs" and state.has_gradient]


def _check_graph(adjoint: Adjoint, forward: set[Node]) -> None:
    """Check that only forward nodes have adjoints, and that no node claims to change less often than it does."""
    for node in adjoint.adjoints.keys() - forward:
        raise Unproved(f"{_describe(node, adjoint.model)} has a gradient, and nothing depends on it")
    for node in postorder([*forward, *adjoint.adjoints.values()], lambda n: n.args):
        allowed = node.level + isinstance(node.op, ops.Total | ops.BatchSum)
        if any(arg.level > allowed for arg in node.args):
            raise Unproved(f"{_describe(node, adjoint.model)} is computed less often than what it reads")


def _arrivals(adjoint: Adjoint, read: list[Delay], carried: set[Node]) -> dict[Node, list[_Arrival]]:
    """The terms that enter a step from outside. Checks that each transposed delay carries what it should."""
    arrivals: dict[Node, list[_Arrival]] = {}

    def add(node: Node, value: Node, level: Level) -> None:
        arrivals.setdefault(node, []).append(_Arrival(value, level))

    for name, result in adjoint.results.items():
        level = max(result.level, Level.SEQUENCE)
        add(result, ops.ONE if adjoint.objective == "loss" else ops.Cotangent(name, result.type, level)(), level)
    for delay in dict.fromkeys(read):
        feed, reverse = adjoint.model.delays[delay], replace(delay, offset=-delay.offset, sweeps=(1,))
        name = f"{delay.series}[t{delay.offset:+}]"
        if adjoint.delays.get(delay) != feed:
            raise Unproved(f"{name} is not read as the model reads it")
        ends = ops.delayed(delay), ops.final(delay)
        if reverse not in adjoint.delays:
            if any(end in adjoint.adjoints or end in carried for end in ends):
                raise Unproved(f"the gradient of {name} is not carried {abs(delay.offset)} step(s) the other way")
            continue
        if adjoint.delays[reverse] != Feed(*(adjoint.adjoints.get(end) or ops.zeros(end.shape) for end in ends)):
            raise Unproved(f"what is carried for {name} is not its gradient")
        add(feed.source, ops.delayed(reverse), Level.STEP)
        add(feed.boundary, ops.final(reverse), Level.SEQUENCE)
    return arrivals


def _describe(node: Node, model: Model) -> str:
    origin = model.notes.origins.get(node)
    what = model.notes.names.get(node) or f"a '{node.op.name}'"
    return f"{what} on line {origin.span.line}" if origin else what
