"""Puts together the files of a generated package."""

from collections.abc import Mapping
from importlib import resources
from pathlib import PurePath
from typing import Any

from rnngen.derivation import Objective
from rnngen.emit.initialisers import initial_values
from rnngen.emit.program import ProgramWriter, listing
from rnngen.emit.text import comment, templates
from rnngen.layout import CONFIG, RUNTIME
from rnngen.model.causality import obstacle_to_streaming
from rnngen.model.graph import Level, Model
from rnngen.schedule.plan import Plan, Port
from rnngen.syntax.numbers import spell

_TITLES = {"outputs": "the outputs, and their pullback", "loss": "the loss, and its gradient"}


def emit_package(model: Model, plans: Mapping[Objective, Plan], name: str, dtype: str) -> dict[str, str]:
    source, environment = model.source, templates()
    shared = resources.files("rnngen") / "templates"
    files = {
        f"{RUNTIME}/{file.name}": file.read_text("utf-8")
        for folder in ("c", "python")
        for file in (shared / folder).iterdir()
        if file.name.endswith((".c", ".h", ".py"))
    }
    programs = ", ".join(f"prefix {objective}_program" for objective in plans)
    files[CONFIG] = environment.get_template("config.h.j2").render(bits=dtype[-2:], programs=programs)
    settings = {key: spell(value) for key, value in sorted(source.settings.items())}
    equations = listing(source.text + "".join(f"\n# set: {key} = {value}" for key, value in settings.items()))
    for objective, plan in plans.items():
        context = ProgramWriter(plan, dtype).context()
        title = comment(f"{name}, in {dtype}: {_TITLES[objective]}")
        text = environment.get_template("program.c.j2").render(
            context, title=title, equations=equations, objective=objective
        )
        files[f"{name}_{objective}.c"] = text
    context = _module(model, plans)
    files["__init__.py"] = environment.get_template("module.py.j2").render(
        context, name=name, dtype=dtype, settings=settings
    )
    return dict(sorted(files.items()))


def _array(shape: tuple[int, ...], per_step: bool = False, classes: int | None = None) -> str:
    return f"_model.Array({shape}{', per_step=True' * per_step}{f', classes={classes}' * bool(classes)})"


def _described(port: Port) -> str:
    sizes = [*"BT"[: port.level - Level.CALL], *[port.depth] * (port.depth > 1), *port.shape]
    shape = f"[{', '.join(map(str, sizes))}]" if sizes else "a scalar"
    return f"{port.name}: {shape}" + (f", integers below {port.classes}" if port.classes else "")


def _module(model: Model, plans: Mapping[Objective, Plan]) -> dict[str, Any]:
    """What module.py.j2 needs."""
    source = model.source
    inputs = [declared for declared in source.declarations.values() if declared.kind in ("input", "onehot")]
    params = [declared for declared in source.declarations.values() if declared.kind in ("param", "fixed")]
    handle = "_compiled"
    while handle in source.declarations:
        handle += "_"
    calls = {}
    for objective, plan in plans.items():
        ports = {role: [port for port in plan.ports if port.role == role] for role in ("input", "state", "output")}
        ports["state"] = [port for port in ports["state"] if port.name in model.states]
        needed = [port.name for port in ports["input"]]
        calls[objective] = {
            "ports": tuple(port.name for port in plan.ports),
            "needed": tuple(needed),
            "states": tuple(port.name for port in ports["state"]),
            "signature": "".join(f"{d.name}{'' if d.name in needed else '=None'}, " for d in inputs),
            "described": {role: [_described(port) for port in found] for role, found in ports.items()},
        }
    statements, initial = initial_values(model)
    state = {
        name: _array((*[abs(s.line.offset)] * (abs(s.line.offset) > 1), *s.shape), classes=s.classes)
        for name, s in model.states.items()
    }
    obstacle = obstacle_to_streaming(model)
    return {
        "doc": source.doc,
        "text": source.text,
        "handle": handle,
        "calls": calls,
        "arguments": f"{{{', '.join(f'{d.name!r}: {d.name}' for d in inputs)}}}",
        "params": {d.name: d.shape for d in params},
        "described_params": [
            _described(Port("param", d.name, d.shape, Level.CALL)) + ", fixed" * (d.kind == "fixed") for d in params
        ],
        "fixed": tuple(d.name for d in params if d.kind == "fixed"),
        "inputs": {
            d.name: _array((), d.per_step, d.shape[0]) if d.kind == "onehot" else _array(d.shape, d.per_step)
            for d in inputs
        },
        "outputs": {name: _array(node.shape, node.level == Level.STEP) for name, node in model.outputs.items()},
        "state": state,
        "extensions": {port.name: port.extends for plan in plans.values() for port in plan.ports if port.extends},
        "statements": statements,
        "initial": initial,
        # Only the file's name: generated sources are the same wherever they are built.
        "obstacle": obstacle and PurePath(source.file).name + obstacle.removeprefix(source.file),
    }
