"""`rnngen.trace`: checks a call's arguments as a module would, and asks the reference for every named value."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rnngen.builder.locate import parse_model
from rnngen.model import analyse
from rnngen.reference import Reference
from rnngen.reference.values import named_values, names_determined
from rnngen.syntax.tree import Source
from rnngen.templates.python import _checks as checks
from rnngen.templates.python._records import Array, Arrays

_DTYPE = np.dtype(np.float64)


def trace(model: Any, params: Mapping[str, Any], /, *, lengths: Any = None, state: Any = None, **inputs: Any) -> Arrays:
    """Every named value of a model, by name: a series as [B, T, ...], zero past its end, and any other as [B, ...].

    `model` is a shipped name, a path or a compiled module, and the other arguments are as for its `forward`. Names
    that need an input that is not passed are left out. Nothing is compiled: the equations are evaluated as they are
    written, in NumPy and float64, without stable forms.
    """
    source = parse_model(model, {})
    analyse(source)  # the reference takes only models that the compiler accepts
    reference = Reference(source)
    arguments = _checked_inputs(source, inputs, lengths)
    arguments["state"] = _checked_state(reference, {} if state is None else state, len(arguments["lengths"]))
    names = names_determined(reference.structure, arguments.keys())
    return named_values(reference, names, _checked_params(source, params), arguments)


def _checked_params(source: Source, params: Any) -> Arrays:
    shapes = {name: each.shape for name, each in source.declarations.items() if each.kind in ("param", "fixed")}
    checks.names("params", params, shapes, shapes)
    return {name: checks.reals(f"parameter {name}", params[name], shape, _DTYPE) for name, shape in shapes.items()}


def _checked_inputs(source: Source, inputs: Mapping[str, Any], lengths: Any) -> dict[str, Any]:
    """Those that are passed, and the lengths."""
    arrays = {
        name: Array((), each.per_step, each.shape[0]) if each.kind == "onehot" else Array(each.shape, each.per_step)
        for name, each in source.declarations.items()
        if each.kind in ("input", "onehot")
    }
    if unknown := [name for name in inputs if name not in arrays]:
        raise TypeError(f"trace got the unknown input {unknown[0]!r}; the model has: {', '.join(arrays) or 'none'}")
    given = {name: inputs[name] for name in arrays if inputs.get(name) is not None}
    batch, steps = checks.batch_and_steps(given, arrays, lengths)
    lengths = np.full(batch, steps) if lengths is None else checks.integers("lengths", lengths, (batch,), 0, steps)
    checked = {"lengths": lengths}
    for name, value in given.items():
        array = arrays[name]
        what, shape, real = f"input {name}", array.full_shape(batch, steps), checks.real_part(array, steps, lengths)
        if array.classes:
            checked[name] = checks.integers(what, value, shape, 0, array.classes - 1, real)
        else:  # the boundary values of an empty sequence read its inputs per sequence
            checked[name] = checks.reals(what, value, shape, _DTYPE, real if array.per_step else True)
    return checked


def _checked_state(reference: Reference, state: Any, batch: int) -> Arrays:
    entries = reference.structure.states
    checks.names("state", state, entries)
    checked = {}
    for name in (name for name in entries if state.get(name) is not None):
        depth = entries[name].depth
        what, outer = f"state {name}", (batch, depth) if depth > 1 else (batch,)
        if classes := reference.classes(name):
            checked[name] = checks.integers(what, state[name], outer, -1, classes - 1)
        else:
            checked[name] = checks.reals(what, state[name], outer + reference.shapes[name], _DTYPE)
    return checked
