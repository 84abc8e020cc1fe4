"""Connects an `Adjoint` to the arrays that pass between it and the caller."""

from dataclasses import replace

from rnngen.compiler.derivation import Adjoint
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delay
from rnngen.compiler.ir.graph import Level
from rnngen.compiler.ir.types import Element
from rnngen.compiler.schedule.lowering.graph import Flow, Graph
from rnngen.compiler.schedule.lowering.naming import name_activations, name_gradients_by_products
from rnngen.compiler.schedule.lowering.operations import Put
from rnngen.compiler.schedule.memory import Port, Role
from rnngen.compiler.schedule.target import Target

CLOCK_PIECES, CLOCK_BITS, TRAINING_PIECE = 6, 22, 5  # as in clock.h


def ports_of(adjoint: Adjoint) -> list[Port]:
    """In the order of the call."""
    declared = adjoint.model.source.declarations
    params = [Port(Role.PARAM, d.name, d.shape, Level.CALL) for d in declared.values() if not d.is_input]
    inputs = []
    for d in map(declared.__getitem__, adjoint.inputs):
        level = Level.STEP if d.per_step else Level.SEQUENCE
        classes = d.shape[0] if d.kind == "onehot" else None
        inputs.append(Port(Role.INPUT, d.name, () if classes else d.shape, level, classes=classes, has_gaps=d.has_gaps))
    clock = [Port(Role.INPUT, ops.CLOCK, (CLOCK_PIECES,), Level.SEQUENCE)] * adjoint.model.source.counts_steps
    states = [
        Port(Role.STATE, name, state.shape, Level.SEQUENCE, abs(state.delay.offset), state.classes, state.extends)
        for name, state in adjoint.states.items()
    ]
    outputs = [Port(Role.OUTPUT, name, v.shape, max(v.level, Level.SEQUENCE)) for name, v in adjoint.results.items()]
    ports = [*params, *inputs, *clock, *states, *outputs, *_as(Role.FINAL_STATE, states)]
    ports += _as(Role.PARAM_GRADIENT, [port for port in params if declared[port.name].kind == "param"])
    if adjoint.objective == "outputs":
        real_states = [port for port in states if adjoint.states[port.name].has_gradient]
        ports += _as(Role.COTANGENT, [port for port in outputs if port.name not in adjoint.model.source.indices])
        ports += [*_as(Role.STATE_COTANGENT, real_states), *_as(Role.STATE_GRADIENT, real_states)]
        ports += _as(Role.INPUT_GRADIENT, [port for port in inputs if not port.classes])
    return ports


def connect(adjoint: Adjoint, target: Target) -> Graph:
    ports = [port for port in ports_of(adjoint) if target.gradients or not port.role.backward]
    notes, puts = adjoint.notes.copy(), {}
    for port in ports:
        if port.role in (Role.OUTPUT, Role.PARAM_GRADIENT, Role.INPUT_GRADIENT):
            value = adjoint.results[port.name] if port.role is Role.OUTPUT else adjoint.gradient(port.name)
            origin = notes.origins.get(value) or notes.origins.get(value.args[0] if value.args else value)
            value = ops.converted(value, Element.REAL)
            if port.has_gaps:  # by the array as it was passed
                value = adjoint.adjoints.get(adjoint.model.values[port.name].args[1]) or ops.zeros(port.shape)
            if port.role is Role.OUTPUT and port.level == Level.SEQUENCE:
                value = ops.where_positive(ops.LENGTH, value)  # an empty sequence has no outputs
            puts[port] = Put(port, port.level)(value)
            notes.attribute(puts[port], origin)
    by_role = {(port.role, port.name): port for port in ports}
    flows = {delay: _flow(delay, adjoint, by_role) for delay in adjoint.delays}
    graph = Graph(tuple(ports), puts, adjoint.delays, flows, notes).pruned()
    name_activations(graph.nodes, adjoint.adjoints, notes)
    name_gradients_by_products(adjoint.adjoints, notes)
    return graph


def _as(role: Role, ports: list[Port]) -> list[Port]:
    return [replace(port, role=role) for port in ports]


def _flow(delay: Delay, adjoint: Adjoint, ports: dict[tuple[Role, str], Port]) -> Flow:
    state = adjoint.states.get(delay.series)
    if not (state and state.covers(delay)):
        return Flow(None, None)
    roles = (Role.STATE_COTANGENT, Role.STATE_GRADIENT) if delay.adjoint else (Role.STATE, Role.FINAL_STATE)
    entering, leaving = (ports.get((role, delay.series)) for role in roles)
    if abs(delay.offset) == abs(state.delay.offset) and not delay.probe:
        return Flow(entering, leaving)
    return Flow(None, leaving) if delay.adjoint else Flow(entering, None)
