"""What must be proved for a `ForwardMode` to be the derivative of its model along the directions.

A node's tangent is the sum, over its arguments, of its derivatives by them times their tangents. That of a read at
another step is the same read of the tangents, and that of a parameter or an input is its direction. The unrolled graph
has no cycle, so these equations have one solution. Each is stated on its own, with the arguments' tangents unknown.
"""

from collections.abc import Iterator
from dataclasses import replace

from rnngen.compiler.derivation.tangents import ForwardMode
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Feed, delay_of, dependencies
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ir.types import Element
from rnngen.compiler.model.graph import State
from rnngen.compiler.ordering import postorder
from rnngen.proof.kernel.algebra.polynomial import Poly
from rnngen.proof.kernel.chain_rule import Obligation, check_domains, describe
from rnngen.proof.kernel.notation import Notation
from rnngen.proof.kernel.rules import Statement
from rnngen.proof.report import Unproved


def tangent_obligations(mode: ForwardMode, notation: Notation) -> Iterator[Obligation]:
    """One for each node that reads one which moves. Raises `Unproved` for what is wrong on the face of it."""
    primal, tangents = mode.primal, mode.tangents

    def read_by(node: Node) -> Iterator[Node]:
        """Whatever is behind a `stop_grad` stands still, and may be a scale that has no derivative."""
        needed = () if node.op is ops.STOP_GRAD else dependencies(node, primal.delays)
        return (arg for arg in needed if arg.type.element is Element.REAL)

    ends = (ops.delayed(state.delay) for state in primal.states.values() if state.has_gradient)
    nodes = postorder([n for n in (*primal.values.values(), *ends) if n.type.element is Element.REAL], read_by)
    _check_interface(mode)
    check_domains(primal, (tangents[node] for node in nodes if node in tangents), set(primal.nodes()))
    for node in nodes:
        derived = _tangent(mode, node)
        failure = f"the tangent of {describe(node, primal)} does not follow from the chain rule"
        if derived.shape != node.shape or derived.level > node.level:
            raise Unproved(failure)
        if not node.args:
            if not _is_right_for_a_leaf(mode, node):
                raise Unproved(failure)
            continue
        moving = [(position, tangents[arg]) for position, arg in enumerate(node.args) if arg in tangents]
        if moving or node in tangents:
            expected = Poly.sum(notation.pushed_forward(node, position, tangent) for position, tangent in moving)
            statement = Statement(
                notation, notation.spell(derived) - expected, notation.range_of(node.level, node.shape)
            )
            operands = [*(tangent for _, tangent in moving), *node.args, *[node] * isinstance(node.op, ops.Extreme)]
            yield Obligation(statement, operands, failure)


def _tangent(mode: ForwardMode, node: Node) -> Node:
    return mode.tangents.get(node) or ops.zeros(node.shape)


def _check_interface(mode: ForwardMode) -> None:
    """Check that the model is kept, and that its names and its state have their tangents under the stated names."""
    primal, model, motion = mode.primal, mode.model, mode.model.source.motion
    assert motion and motion.of_state
    kept = primal.values.items() <= model.values.items() and primal.delays.items() <= model.delays.items()
    if not (kept and primal.states.items() <= model.states.items()):
        raise Unproved("forward mode has changed the model")
    for name, value in primal.values.items():
        if primal.source.is_real(name) and ops.bare(model.values[motion.tangent(name)]) is not ops.bare(
            _tangent(mode, value)
        ):
            raise Unproved(f"what is given as the tangent of {name} is not that")
    for name, state in primal.states.items():
        own = motion.tangent(name)
        if state.has_gradient and model.states.get(own) != State(replace(state.delay, series=own)):
            raise Unproved(f"the state {name} has no tangent of its own")


def _is_right_for_a_leaf(mode: ForwardMode, node: Node) -> bool:
    primal, motion, tangent = mode.primal, mode.model.source.motion, mode.tangents.get(node)
    assert motion
    if isinstance(op := node.op, ops.Parameter | ops.Input) and op.declared in motion.directions:
        plain = replace(op, has_gaps=False) if isinstance(op, ops.Input) else op
        return tangent is replace(plain, declared=motion.directions[op.declared])()
    if not (delay := delay_of(node)):
        return tangent is None
    feed, state = primal.delays[delay], primal.states.get(delay.series)
    if tangent is None:
        has_state = state is not None and state.has_gradient and state.covers(delay)
        return not has_state and mode.tangents.keys().isdisjoint((feed.source, feed.boundary))
    beside = replace(delay, series=motion.tangent(delay.series))
    fed = Feed(_tangent(mode, feed.source), _tangent(mode, feed.boundary))
    return tangent is replace(op, delay=beside)() and mode.model.delays.get(beside) == fed  # type: ignore[type-var]
