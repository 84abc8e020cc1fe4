"""`rnngen.trace`: checks a call's arguments as a module would, and asks the reference for every named value."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rnngen.compiler.builder.locate import parse_model
from rnngen.compiler.model import analyse
from rnngen.compiler.reference import Reference
from rnngen.compiler.reference.values import named_values, names_determined
from rnngen.compiler.syntax.tree import Source
from rnngen.compiler.templates.python import _checks as checks
from rnngen.compiler.templates.python import _clock as clock
from rnngen.compiler.templates.python._records import Array, Arrays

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
    seed, training = (inputs.pop("seed", None), inputs.pop("training", None)) if source.draws else (0, None)
    arguments = _checked_inputs(source, inputs, lengths)
    arguments["state"] = _checked_state(reference, {} if state is None else state, len(arguments["lengths"]))
    names = names_determined(reference.structure, arguments.keys())
    if source.draws:
        arguments |= {
            "seed": clock.keys(seed, len(arguments["lengths"])),
            "training": clock.is_training(training, False),
        }
    return named_values(reference, names, _checked_params(source, params), arguments)


def _checked_params(source: Source, params: Any) -> Arrays:
    shapes = source.shapes_of("param", "fixed")
    checks.names("params", params, shapes, shapes)
    return {name: checks.reals(f"parameter {name}", params[name], shape, _DTYPE) for name, shape in shapes.items()}


def _checked_inputs(source: Source, inputs: Mapping[str, Any], lengths: Any) -> dict[str, Any]:
    """Those that are passed, and the lengths."""
    arrays = {
        name: Array((), each.per_step, each.shape[0]) if each.kind == "onehot" else Array(each.shape, each.per_step)
        for name, each in source.declarations.items()
        if each.is_input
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
        if source.declarations[name].has_gaps:
            checked[name] = checks.with_gaps(what, value, shape, _DTYPE, array.classes, real)
        elif array.classes:
            checked[name] = checks.integers(what, value, shape, 0, array.classes - 1, real)
        else:  # the boundary values of an empty sequence read its inputs per sequence
            checked[name] = checks.reals(what, value, shape, _DTYPE, real if array.per_step else True)
    return checked


def _checked_state(reference: Reference, state: Any, batch: int) -> Arrays:
    source, series = reference.source, reference.structure.states
    checks.names("state", state, [*map(source.entry, series), *[clock.NAME] * source.counts_steps])
    checked = {clock.NAME: clock.steps_so_far(state.get(clock.NAME), (batch,))}
    for name in (name for name in series if state.get(source.entry(name)) is not None):
        entry, depth = source.entry(name), series[name].depth
        shape = (batch, *[depth] * (depth > 1), *(() if reference.classes(name) else reference.shapes[name]))
        if classes := reference.integers_below(name):
            checked[entry] = checks.integers(f"state {entry}", state[entry], shape, -1, classes - 1)
        else:
            checked[entry] = checks.reals(f"state {entry}", state[entry], shape, _DTYPE)
    return checked
