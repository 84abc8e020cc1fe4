"""Measures the gradient that reaches each earlier step of any model.

A compiled module gives gradients by its inputs, and not by the series inside it. So this compiles a twin in which
an input, fed with zeros, is added to each series of the state: the gradient by that input is the total derivative by
the series. The twin is in float64, which follows a vanishing gradient much further than float32 can.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from rnngen.compiler.builder.cache import compile_source
from rnngen.compiler.ir.delays import Delayed, reachable
from rnngen.compiler.ir.types import Shape
from rnngen.compiler.model import analyse
from rnngen.compiler.syntax import parse
from rnngen.compiler.syntax.tree import Declaration, Expr, Source
from rnngen.training.checks import DataError, check_count, checked_params, spec_of
from rnngen.training.dataset import Dataset

_SEQUENCES = 32  # to average over


def gradient_sizes(
    model: ModuleType,
    params: Mapping[str, Any] | None = None,
    data: Mapping[str, Any] | None = None,
    *,
    steps: int = 100,
    seed: int = 0,
) -> np.ndarray:
    """Entry k is the mean norm of the gradient of the last outputs by the state k steps before the end.

    The outputs are taken along a random unit vector. `params` default to `model.init(seed)`. `data` is as for `fit`:
    up to 32 of its sequences are drawn, and up to `steps` entries returned. It defaults to random inputs of `steps`
    steps. Outputs that depend on no state are measured by the inputs, and a model that returns nothing but
    indices by its loss. Draws follow `seed`, with dropout as in training.
    """
    spec = spec_of(model)
    check_count("steps", steps)
    params = checked_params("params", model.init(seed) if params is None else params, spec.params, spec.dtype)
    rng = np.random.default_rng([seed, 1])
    measured = tuple(name for name, array in spec.outputs.items() if not array.classes)
    if not measured and not spec.loss:
        raise DataError(f"{spec.name} returns only indices and has no loss, so no gradient goes back")
    needed = (spec.forward if measured else spec.loss).inputs
    sequences = Dataset("data", _noise(spec, needed, steps, rng) if data is None else data, spec, needed)
    if spec.draws:
        sequences.draw_with(rng.integers(2**63, size=sequences.given))
    twin, probes = _probed(spec, measured or ("loss",), needed)
    totals, counts = np.zeros(steps), np.zeros(steps)
    for call in sequences.groups(next(sequences.batches(rng.permutation(len(sequences)), _SEQUENCES))):
        lengths = call["lengths"]
        for name in set(probes) - set(call):
            shape = twin.spec.inputs[name].full_shape(len(lengths), lengths[0])
            call[name] = np.full(shape, np.nan if name in spec.gaps else 0.0)
        outputs, _, pullback = twin.vjp(params, **call)
        gradients = pullback(_directions(twin.spec, outputs, lengths, rng), inputs=True).inputs
        flat = np.concatenate([gradients[name].reshape(len(lengths), lengths[0], -1) for name in probes], axis=2)
        for norms, length in zip(np.hypot.reduce(flat, axis=2, initial=0), lengths, strict=True):
            totals[:length] += norms[:length][::-1][:steps]
            counts[:length] += 1
    return totals[counts > 0] / counts[counts > 0]


def _noise(spec: Any, needed: Sequence[str], steps: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    data = {"lengths": np.full(_SEQUENCES, steps)}
    for name in needed:
        declared = spec.inputs[name]
        shape = declared.full_shape(_SEQUENCES, steps)
        data[name] = rng.integers(declared.classes, size=shape) if declared.classes else rng.standard_normal(shape)
    return data


def _directions(spec: Any, outputs: Mapping[str, np.ndarray], lengths: np.ndarray, rng: np.random.Generator) -> dict:
    """Cotangents at each sequence's end. They are random because a sum, of a softmax say, may be constant."""
    drawn = {name: rng.standard_normal((len(lengths), *array.shape)) for name, array in spec.outputs.items()}
    norms = np.sqrt(sum(np.square(value).reshape(len(lengths), -1).sum(1) for value in drawn.values()))
    cotangents = {name: np.zeros_like(value) for name, value in outputs.items()}
    for name, value in drawn.items():
        end = (np.arange(len(lengths)), lengths - 1) if spec.outputs[name].per_step else ...
        cotangents[name][end] = (value.T / norms).T
    return cotangents


def _probed(spec: Any, outputs: tuple[str, ...], needed: Sequence[str]) -> tuple[ModuleType, list[str]]:
    """The twin that returns `outputs`, and those of its inputs whose gradients to measure."""
    source = replace(parse(spec.text, spec.name, spec.settings).without_claims(), outputs=outputs)
    model = analyse(source)
    # The state also holds series that only the loss reads, and no gradient of the outputs reaches those.
    needs = reachable(model.outputs.values(), model.delays)
    read = {node.op.delay.series for node in needs if isinstance(node.op, Delayed)}
    series = [name for name in model.states if name in read and name in source.equations and name not in source.indices]
    inputs = [name for name in needed if spec.inputs[name].per_step and not spec.inputs[name].classes]
    if not series and not inputs:
        raise DataError(f"the outputs of {spec.name} depend on no state or real input, so no gradient goes back")
    stem = "probe"
    while any(name.startswith(stem) for name in model.values):
        stem += "_"
    probes = {f"{stem}{number}": name for number, name in enumerate(series)}
    for probe, name in probes.items():
        source = _with_probe(source, name, probe, model.states[name].shape)
    # The cache knows a model by its text.
    source = replace(source, text=f"{source.text}\n# A twin that returns {outputs}, with the probes {probes}\n")
    return compile_source(source, spec.name, "float64"), list(probes) or inputs


def _with_probe(source: Source, series: str, probe: str, shape: Shape) -> Source:
    """Layers are expanded by now, so each call of one gets probes of its own."""
    equation = source.equations[series]
    span, text = equation.span, f"{probe}[t]: input{list(shape) or ''}"
    declared = Declaration(probe, "input", True, shape, None, span, text, equation.place)
    value = Expr("add", (equation.value, Expr("step", (), (probe, 0), span)), None, span)
    return replace(
        source,
        declarations={**source.declarations, probe: declared},
        equations={**source.equations, series: replace(equation, value=value)},
    )
