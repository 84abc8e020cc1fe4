"""What must be proved for an `Adjoint` to be the gradient of its model.

The gradient of a sequence of any length obeys one equation for each node: its adjoint is the sum, over the
nodes that read it, of their adjoints times their derivatives by it. A read at t+k passes its adjoint to the
source k steps away, or to the boundary; a value shared by steps or sequences collects the sum of theirs.
The unrolled graph has no cycle, so these equations have one solution. Each is stated here on its own, with
the derivatives of `operations` and the neighbouring adjoints left unknown.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from rnngen.compiler.derivation import Adjoint
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delay, Feed, delay_of, depending_on, reachable
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.ops.elementwise import ATAN2, HYPOT
from rnngen.compiler.ir.types import Element
from rnngen.compiler.model.graph import Model
from rnngen.compiler.ordering import postorder
from rnngen.proof.kernel.algebra.polynomial import Poly
from rnngen.proof.kernel.domain import is_partial
from rnngen.proof.kernel.meaning import GAMMAS
from rnngen.proof.kernel.notation import Notation
from rnngen.proof.kernel.operations import inverse_read_by, plainest
from rnngen.proof.kernel.rules import Statement
from rnngen.proof.report import Unproved


class Obligation(NamedTuple):
    statement: Statement
    operands: list[Node]  # a hint: what it is stated in
    failure: str


class _Arrival(NamedTuple):
    """A term of an adjoint that comes from outside the step: a cotangent, or the end of a transposed delay."""

    value: Node
    level: Level  # it arrives at every step, or once for each sequence


def obligations(adjoint: Adjoint, notation: Notation) -> Iterator[Obligation]:
    """One for each node. Raises `Unproved` for what is wrong on the face of it."""
    model = adjoint.model
    carried = _check_interface(adjoint)
    forward = reachable([*adjoint.results.values(), *carried], model.delays)
    real = (n for n in dict.fromkeys([*forward, *adjoint.adjoints]) if n.type.element is Element.REAL)
    nodes = [n for n in real if n.level > Level.CONSTANT and not isinstance(n.op, ops.StatePassed)]
    readers: dict[Node, list[tuple[Node, int]]] = {node: [] for node in nodes}
    for node in nodes:
        for position, arg in enumerate(node.args):
            if arg in readers and node in adjoint.adjoints:
                readers[arg].append((node, position))
    arrivals = _arrivals(adjoint, [delay for delay in map(delay_of, nodes) if delay], set(carried))
    _check_graph(adjoint, set(forward))
    check_domains(model, adjoint.adjoints.values(), set(forward))
    for node in reversed(nodes):
        derived = adjoint.adjoints.get(node) or ops.zeros(node.shape)
        failure = f"the gradient of {describe(node, model)} does not follow from the chain rule"
        if derived.shape != node.shape or derived.level > node.level:
            raise Unproved(failure)
        terms = [(notation.spell(value), level) for value, level in arrivals.get(node, ())]
        operands = []
        for reader, position in readers[node]:
            level = Level.STEP if isinstance(reader.op, ops.Total) else reader.level
            terms.append((notation.pulled_back(reader, position, adjoint.adjoints[reader]), level))
            operands += [adjoint.adjoints[reader], *reader.args, *[reader] * isinstance(reader.op, ops.Extreme)]
        expected = Poly.sum(_collected(notation, term, level, node) for term, level in terms)
        facts = notation.range_of(node.level, node.shape)
        yield Obligation(Statement(notation, notation.spell(derived) - expected, facts), operands, failure)


def _collected(notation: Notation, term: Poly, level: Level, node: Node) -> Poly:
    """A term that arises at `level`, summed over the steps and sequences that share the node."""
    for over in (Level.STEP, Level.SEQUENCE):
        if level >= over > node.level:
            term = notation.summed_over(over, term)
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
        raise Unproved(f"{describe(node, adjoint.model)} has a gradient, and nothing depends on it")
    for node in postorder([*forward, *adjoint.adjoints.values()], lambda n: n.args):
        allowed = node.level + isinstance(node.op, ops.Total | ops.BatchSum)
        if any(arg.level > allowed for arg in node.args):
            raise Unproved(f"{describe(node, adjoint.model)} is computed less often than what it reads")


def check_domains(model: Model, derived: Iterable[Node], forward: set[Node]) -> None:
    """An identity says nothing where a side is undefined. So the `derived` nodes may divide only by what makes a
    derivative of the model infinite, by a count of ties or by what is plainly positive. They may take a power or a
    logarithm only of the base of one of the model's powers, and a gamma function only where the model takes one. They
    may invert only a matrix whose inverse is in a derivative of the model."""
    divisors, bases, gammas = set(), set(), set()
    inverses = {_inverse_in(node) for node in forward if isinstance(node.op, ops.MatrixFunction)}
    for node in forward:
        if node.op in (ops.DIV, ops.LOG, ops.SQRT):
            divisors.add(_unsigned(node if node.op is ops.SQRT else node.args[-1]))
        elif node.op is ops.LOG1P:
            a = _unspread(*node.args)
            divisors.add(ops.SUB(ops.ONE, _unspread(*a.args)) if a.op is ops.NEG else ops.ADD(ops.ONE, a))
        elif node.op is ATAN2:
            divisors.add(HYPOT(*node.args))
        elif node.op.name in GAMMAS:
            gammas.add(node.args[0])
        elif node.op is ops.POW:
            bases.add(_unsigned(node.args[0]))
        elif isinstance(op := node.op, ops.Extreme):
            reaches = (ops.GE if isinstance(op, ops.Max) else ops.LE)(*node.args, op.restored(node, *node.args))
            divisors.add(ops.Sum(op.axes)(ops.where(reaches, ops.ONE, ops.ZERO)))
    for node in postorder(derived, lambda n: () if n in forward else n.args):
        if node not in forward and node.level > Level.CONSTANT and is_partial(node):
            if node.op is ops.DIV:
                is_allowed = _unsigned(node.args[1]) in divisors or _is_positive(node.args[1])
            elif node.op.name in GAMMAS:
                is_allowed = node.args[0] in gammas
            else:
                is_allowed = node.op in (ops.POW, ops.LOG) and _unsigned(node.args[0]) in bases
            if not is_allowed:
                raise Unproved(f"{describe(node, model)} may be undefined where the gradient exists")
        if node not in forward and isinstance(node.op, ops.MatrixFunction) and _inverse_in(node) not in inverses:
            raise Unproved(f"{describe(node, model)} may be undefined where the gradient exists")


def _inverse_in(node: Node) -> Node:
    return plainest(inverse_read_by(node))[0]


def _is_positive(node: Node) -> bool:
    """Whether it is 1 + a**2, or the root of that."""
    node = _unspread(node)
    if node.op is ops.ADD:
        one, square = node.args
        return one is ops.ONE and square.op is ops.POW and ops.constant(square.args[1]) == 2
    return node.op is HYPOT and node.args[1] is ops.ONE


def _unspread(node: Node) -> Node:
    return node.args[0] if isinstance(node.op, ops.Broadcast) else node


def _unsigned(node: Node) -> Node:
    while node.op is ops.NEG or isinstance(node.op, ops.Broadcast):
        (node,) = node.args
    return node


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


def describe(node: Node, model: Model) -> str:
    origin = model.notes.origins.get(node)
    what = model.notes.names.get(node) or f"a '{node.op.name}'"
    return f"{what} on line {origin.span.line}" if origin else what
