"""Forward mode, as a pass from `Model` to `Model`: beside each value, its rate of change along given directions.

Within a step it is the chain rule, and the tangent of a delay is a delay of the tangent. The result is a model like any
other. So its adjoint has the second derivatives, and the pass can be run on it again.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from rnngen.compiler.derivation.rules import passes_gradient, push_forward
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delay, Feed, delay_of, dependencies
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.types import Element, Type
from rnngen.compiler.model.graph import Model, State
from rnngen.compiler.ordering import downstream
from rnngen.compiler.syntax.tree import Source


@dataclass(frozen=True)
class ForwardMode:
    primal: Model
    model: Model  # with all of `primal` in it
    tangents: Mapping[Node, Node]  # of each node of `primal` that moves


def forward_mode(primal: Model, source: Source) -> ForwardMode:
    """`source` is from `with_directions`. Raises `ModelError` for a derivative that rnngen lacks."""
    motion, notes, nodes = source.motion, primal.notes.copy(), primal.nodes()
    assert motion

    def moved(delay: Delay) -> Delay:
        return replace(delay, series=motion.tangent(delay.series))

    states = {name: state for name, state in primal.states.items() if motion.of_state and state.has_gradient}
    directions = {own: _declared(source, own) for own in motion.directions.values()}
    seeds = {_as_passed(primal.values[name]): directions[own] for name, own in motion.directions.items()}
    passed = [n for n in nodes if (d := delay_of(n)) and d.series in states and states[d.series].covers(d)]
    moving = _moved_by([*seeds, *passed], nodes, primal)

    tangents: dict[Node, Node] = {}
    for node in (node for node in nodes if node in moving):
        if node in seeds:
            tangent = seeds[node]
        elif isinstance(node.op, ops.DelayRead):
            tangent = replace(node.op, delay=moved(node.op.delay))()
        elif isinstance(node.op, ops.Define):
            tangent = replace(node.op, defined=motion.tangent(node.op.defined))(tangents[node.args[0]])
        else:
            given = [tangents.get(arg) if passes_gradient(node, place) else None for place, arg in enumerate(node.args)]
            tangent = push_forward(node, given)
        tangents[node] = tangent
        notes.attribute(tangent, notes.origins.get(node))
        if node in notes.names and tangent.level > Level.CONSTANT:
            notes.names.setdefault(tangent, motion.tangent(notes.names[node]))

    def of(node: Node) -> Node:
        return tangents.get(node) or ops.zeros(node.shape)

    values = {**primal.values, **directions}
    for name, value in primal.values.items():
        if motion.of.is_real(name):
            own = motion.tangent(name)
            values[own] = ops.Define(own, value.level == Level.STEP)(ops.bare(of(value)))
            notes.names[values[own]] = own
            notes.attribute(values[own], notes.origins[value])
    carried = dict.fromkeys(filter(None, map(delay_of, tangents)))
    delays = {moved(d): Feed(of(primal.delays[d].source), of(primal.delays[d].boundary)) for d in carried}
    model = replace(
        primal,
        source=source,
        values=values,
        delays={**primal.delays, **delays},
        states={**primal.states, **{motion.tangent(name): State(moved(state.delay)) for name, state in states.items()}},
        claims=(),
        notes=notes,
    )
    return ForwardMode(primal, model, tangents)


def _moved_by(seeds: list[Node], nodes: list[Node], model: Model) -> set[Node]:
    def moving_with(node: Node) -> list[Node]:
        needed = enumerate(dependencies(node, model.delays))
        return [each for place, each in needed if delay_of(node) or passes_gradient(node, place)]

    return downstream(seeds, [node for node in nodes if node.type.element is Element.REAL], moving_with)


def _as_passed(declared: Node) -> Node:
    """An input with gaps is read through a choice between itself and 0."""
    return declared.args[1] if declared.args else declared


def _declared(source: Source, name: str) -> Node:
    declared = source.declarations[name]
    if declared.kind == "input":
        return ops.Input(name, Type(declared.shape), Level.STEP if declared.per_step else Level.SEQUENCE)()
    return ops.Parameter(name, declared.shape, trained=declared.kind == "param")()
