"""Holds a compiled model to the float64 reference on values that a build does not draw: large ones, and poison.

A build excuses whatever overflow in the model's own type would explain. Here only rounding excuses a difference.
"""

from dataclasses import replace

import numpy as np

from rnngen.compiler.reference import Reference, Rounding
from rnngen.compiler.reference.initial import initial_value
from rnngen.compiler.syntax import parse
from rnngen.compiler.verification.draws import Batch, Drawer
from rnngen.compiler.verification.results import OUTPUT, STREAM, of_module, of_reference, without_vanished_states
from rnngen.compiler.verification.tolerance import LOOSE, MARGIN, TIGHT

LENGTHS = (12, 0, 1, 5, 0, 2)
GAINS = (1, 30)  # of the inputs
ULPS = (8, -8, 32, -32, 128, -128)


@np.errstate(all="ignore")
def compare(module, model, source):
    """Returns how many results were finite and well conditioned, and so could be compared, and how many were not."""
    reference, dtype = Reference(source), module.spec.dtype
    compared = skipped = 0
    for gain in GAINS:
        draw = _draw(reference, dtype, model, gain)
        expected = without_vanished_states(of_reference(reference, draw), reference, draw, dtype)
        # A stream refuses weights that are not finite, and takes no state.
        can_stream = all(np.isfinite(value).all() for value in draw.params.values())
        actual = of_module(module if can_stream else _WithoutStream(module), reference, draw)
        judged = {
            key: _judged(key._replace(name=source.primal(key.name)), value, dtype, model.poison)
            for key, value in expected.items()
            if key in actual
        }

        def distance(results, key, expected=expected, judged=judged):
            return np.nan_to_num(np.max(np.abs(results[key] - expected[key]), where=judged[key], initial=0), nan=np.inf)

        size = {key: np.max(np.abs(expected[key]), where=judged[key], initial=0) for key in judged}
        allowed = {key: TIGHT[dtype] * max(size[key], 0.1) for key in judged}
        for run, ulps in enumerate(ULPS):
            if all(distance(actual, key) <= allowed[key] for key in judged):
                break
            rounded = of_reference(Reference(source, Rounding(dtype, ulps, run // 2, in_range=False)), draw)
            allowed = {key: max(allowed[key], MARGIN * distance(rounded, key)) for key in judged}
        well_conditioned = [key for key in judged if allowed[key] <= 10 * LOOSE[dtype] * max(size[key], 0.1)]
        faults = [
            f"{key}: off by {distance(actual, key):.1e} in values up to {size[key]:.1e}"
            for key in well_conditioned
            if distance(actual, key) > allowed[key]
        ]
        assert not faults, "\n".join([f"with inputs of size {gain}:", *faults[:6]])
        count = sum(bool(size[key]) and distance(actual, key) <= allowed[key] for key in judged)
        compared, skipped = compared + count, skipped + sum(judged[key].size > 0 for key in judged) - count
    return compared, skipped


def compare_initial_values(module):
    """Those that draw nothing, and so are the same for any seed."""
    source, values = parse(module.spec.text), module.init(seed=0)
    for name, declared in source.declarations.items():
        if declared.initialiser:
            first, second = (initial_value(source, declared, np.random.default_rng(seed)) for seed in (0, 1))
            if declared.initialiser.op != "orthogonal" and np.array_equal(first, second):  # of 1 x 1 it is 1 or -1
                np.testing.assert_allclose(values[name], first, rtol=1e-5, atol=1e-7, err_msg=f"initial {name}")


def _draw(reference, dtype, model, gain):
    draw = Drawer(reference, dtype).draw(Batch(LENGTHS, with_state=False, threads=2), {}, 1, seed=gain)
    inputs = {name: array * gain if array.dtype.kind == "f" else array for name, array in draw.inputs.items()}
    model.poison.spoil(draw.params | inputs, np.random.default_rng(gain))
    primal = reference.source.primal
    cotangents = {name: value for name, value in draw.cotangents.items() if primal(name) not in model.poison.ignored}
    carried = {name: value for name, value in draw.state_cotangents.items() if primal(name) not in model.out_of_range}
    return replace(draw, inputs=inputs, cotangents=cotangents, state_cotangents=carried)


def _judged(key, value, dtype, poison):
    """Which elements of a result must be right."""
    if key.name in poison.ignored and key.kind in (OUTPUT, STREAM):
        return np.zeros(value.shape, bool)
    return np.abs(value) < np.finfo(dtype).max / 1e9


class _WithoutStream:
    def __init__(self, module):
        self.module = module
        self.spec = module.spec._replace(cannot_stream="it has poisoned weights")

    def __getattr__(self, name):
        return getattr(self.module, name)
