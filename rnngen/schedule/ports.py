"""Lists the arrays that pass between the caller and a compiled `Adjoint`, in the order of the call."""

from dataclasses import replace

from rnngen.derivation import Adjoint
from rnngen.model.graph import Level
from rnngen.schedule.plan import Port, Role


def ports_of(adjoint: Adjoint) -> list[Port]:
    declared = adjoint.model.source.declarations
    params = [Port("param", d.name, d.shape, Level.CALL) for d in declared.values() if d.kind in ("param", "fixed")]
    inputs = []
    for d in map(declared.__getitem__, adjoint.inputs):
        level = Level.STEP if d.per_step else Level.SEQUENCE
        classes = d.shape[0] if d.kind == "onehot" else None
        inputs.append(Port("input", d.name, () if classes else d.shape, level, classes=classes))
    states = [
        Port("state", name, state.shape, Level.SEQUENCE, abs(state.line.offset), state.classes, state.extends)
        for name, state in adjoint.states.items()
    ]
    outputs = [Port("output", name, v.shape, max(v.level, Level.SEQUENCE)) for name, v in adjoint.results.items()]
    ports = [*params, *inputs, *states, *outputs, *_as("final_state", states)]
    ports += _as("gradient", [port for port in params if declared[port.name].kind == "param"])
    if adjoint.objective == "outputs":
        real_states = [port for port in states if adjoint.states[port.name].has_gradient]
        ports += [*_as("cotangent", outputs), *_as("state_cotangent", real_states), *_as("state_gradient", real_states)]
        ports += _as("input_gradient", [port for port in inputs if not port.classes])
    return ports


def _as(role: Role, ports: list[Port]) -> list[Port]:
    return [replace(port, role=role) for port in ports]
