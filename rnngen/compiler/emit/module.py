"""Describes a model and its calls for the Python of its package."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rnngen.compiler.derivation import Objective
from rnngen.compiler.emit.initialisers import bounds_in_numpy, initial_values
from rnngen.compiler.ir.graph import Level
from rnngen.compiler.ir.ops import CLOCK
from rnngen.compiler.model.causality import obstacle_to_streaming
from rnngen.compiler.model.graph import Model
from rnngen.compiler.schedule.int8 import int8_weights
from rnngen.compiler.schedule.memory import Port, Role
from rnngen.compiler.schedule.plan import Part, Plan
from rnngen.compiler.syntax.imports import folder_of

_MOST_STEPS = 2**44  # as in _clock.py


def _array(shape: tuple[int, ...], per_step: bool = False, classes: int | None = None) -> str:
    return f"_model.Array({shape}{', per_step=True' * per_step}{f', classes={classes}' * bool(classes)})"


def _described(port: Port) -> str:
    sizes = [*"BT"[: port.level - Level.CALL], *[port.depth] * (port.depth > 1), *port.shape]
    shape = f"[{', '.join(map(str, sizes))}]" if sizes else "a scalar"
    return f"{port.name}: {shape}" + (f", integers below {port.classes}" if port.classes else "")


def module_context(model: Model, plans: Mapping[Objective, Plan]) -> dict[str, Any]:
    """What module.py.j2 needs."""
    source = model.source
    inputs = [declared for declared in source.declarations.values() if declared.is_input]
    params = [declared for declared in source.declarations.values() if not declared.is_input]
    handle = "_compiled"
    while handle in source.declarations:
        handle += "_"
    calls, chance = {}, ("seed", "training") * source.draws
    for objective, plan in plans.items():
        roles = Role.INPUT, Role.STATE, Role.OUTPUT
        ports = {role.word: [port for port in plan.ports if port.role is role] for role in roles}
        ports["input"] = [port for port in ports["input"] if port.name != CLOCK]
        ports["state"] = [_as_entry(port, model) for port in ports["state"] if port.name in model.states]
        ports["state"] += [Port(Role.STATE, CLOCK, (), Level.SEQUENCE, classes=_MOST_STEPS)] * source.counts_steps
        ports["output"] = [replace(port, classes=model.classes.get(port.name)) for port in ports["output"]]
        needed = [port.name for port in ports["input"]]
        calls[objective] = {
            "ports": tuple(_as_entry(port, model).name for port in plan.ports),
            "needed": tuple(needed),
            "states": tuple(port.name for port in ports["state"]),
            "signature": "".join(f"{d.name}{'' if d.name in needed and not d.has_gaps else '=None'}, " for d in inputs)
            + "".join(f"{name}=None, " for name in chance),
            "described": {role: [_described(port) for port in found] for role, found in ports.items()},
        }
    statements, initial = initial_values(model)
    state = {
        source.entry(name): _array((*[abs(s.delay.offset)] * (abs(s.delay.offset) > 1), *s.shape), classes=s.classes)
        for name, s in model.states.items()
    }
    state |= {CLOCK: _array((), classes=_MOST_STEPS)} if source.counts_steps else {}
    bound_statements, bounds = bounds_in_numpy(source)
    obstacle, folder = obstacle_to_streaming(model), folder_of(source.file)
    return {
        "doc": source.doc,
        "text": source.text,
        "handle": handle,
        "calls": calls,
        "arguments": f"{{{', '.join(f'{name!r}: {name}' for name in (*(d.name for d in inputs), *chance))}}}",
        "bound_statements": bound_statements,
        "bounds": bounds,
        "gaps": tuple(d.name for d in inputs if d.has_gaps),
        "draws": source.draws,
        "params": {d.name: d.shape for d in params},
        "described_params": [
            _described(Port(Role.PARAM, d.name, d.shape, Level.CALL)) + ", fixed" * (d.kind == "fixed") for d in params
        ],
        "fixed": tuple(d.name for d in params if d.kind == "fixed"),
        "inputs": {
            d.name: _array((), d.per_step, d.shape[0]) if d.kind == "onehot" else _array(d.shape, d.per_step)
            for d in inputs
        },
        "outputs": {
            name: _array(node.shape, node.level == Level.STEP, model.classes.get(name))
            for name, node in model.outputs.items()
        },
        "state": state,
        "has_int8": bool(int8_weights(plans["outputs"])),
        "copies_to_verify": max(map(_copies_to_verify, plans.values())),
        "extensions": {
            port.name: source.entry(port.extends) for plan in plans.values() for port in plan.ports if port.extends
        },
        "statements": statements,
        "initial": initial,
        # Only the files' names: generated sources are the same wherever they are built.
        "obstacle": obstacle and re.sub(f"(?m)^{re.escape(folder)}", "", obstacle),
    }


def _as_entry(port: Port, model: Model) -> Port:
    is_state = port.role in (Role.STATE, Role.FINAL_STATE, Role.STATE_COTANGENT, Role.STATE_GRADIENT)
    return replace(port, name=model.source.entry(port.name)) if is_state else port


def _copies_to_verify(plan: Plan) -> int:
    """Enough to fill many bundles, and not evenly, or to share a common pass."""
    return 67 if plan.bundled else 3 * any(phase.part is Part.COMMON for phase in plan.forward)
