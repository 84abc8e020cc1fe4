"""`model.freeze`: the bits of `forward`, from weights that are packed once."""

import copy
import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.module.support import CAUSAL, LAYERED, assert_same_bits, compiled, draw, ragged

STARTS = """
x[t]: input[3]
a0: param[3] = uniform(-1, 1)
b0: param = 0.3
c0: param[3] = uniform(-1, 1)
d0: param = 0.7
a[0] = tanh(a0)
b[0] = b0
c[T+1] = c0
d[0] = d0
a[t] = tanh(a[t-1] + b[t-2] * x[t])
b[t] = sum(a[t]) - d[t-1]
c[t] = 0.5 * c[t+1] + a[t]
d[t] = 0.5 * d[t-1]
return b, c
"""
WIDE = "x[t]: input\nW: param[405, 405]\nh[t] = tanh(W @ h[t-1] + x[t])\nreturn h"


def inputs_of(model, batch=5, steps=9, seed=0):
    return draw({name: model.spec.inputs[name] for name in model.spec.forward.inputs}, batch, steps, seed)


@pytest.mark.parametrize("text", [CAUSAL, LAYERED, STARTS], ids=["causal", "layered", "starts"])
def test_any_part_of_the_state_gives_the_bits_of_forward(text):
    model = compiled(text)
    params, arguments = model.init(), inputs_of(model) | {"lengths": ragged(5, 9)}
    frozen, state = model.freeze(params), model.forward(params, **inputs_of(model, seed=1)).state
    parts = [names for count in range(len(state) + 1) for names in itertools.combinations(state, count)]
    for given in [None, dict.fromkeys(state), *({name: state[name] for name in names} for names in parts)] * 2:
        assert_same_bits(frozen.forward(**arguments, state=given), model.forward(params, **arguments, state=given))


def test_the_state_remembers_what_it_cannot_hold():
    model = compiled("x[t]: input\na: param = 1\np[0] = a\np[t] = p[t-1] * exp(x[t])\ny[t] = log(p[t])\nreturn y")
    frozen, x = model.freeze(model.init()), np.full((1, 4), -100.0)
    later = frozen.forward(x=x, state=frozen.forward(x=x).state)
    np.testing.assert_allclose(later.outputs["y"][0], [-500, -600, -700, -800], rtol=1e-5)


def test_the_weights_are_copied_and_a_pickle_has_them():
    model = compiled(CAUSAL)
    params, inputs = model.init(), inputs_of(model)
    frozen, expected = model.freeze(params), model.forward(params, **inputs)
    for array in params.values():
        array += 1
    for each in (frozen, pickle.loads(pickle.dumps(frozen)), copy.deepcopy(frozen)):
        assert_same_bits(each.forward(**{name: array.tolist() for name, array in inputs.items()}), expected)


def test_threads_share_it_and_its_streams_share_its_weights():
    model = compiled(CAUSAL)
    params = model.init()
    frozen = model.freeze(params)

    def play(seed):
        inputs = inputs_of(model, 1, 50, seed)
        expected = model.forward(params, **inputs)
        assert_same_bits(frozen.forward(**inputs), expected)
        state = expected.state
        assert_same_bits(frozen.forward(**inputs, state=state), model.forward(params, **inputs, state=state))
        played = frozen.stream().run(**{name: array[0] for name, array in inputs.items()})
        np.testing.assert_array_equal(played["p"], expected.outputs["p"][0])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(play, range(16)))
    assert frozen.stream()._tape is frozen.stream()._tape


def test_without_boundary_values_one_packing_serves_every_call():
    model = compiled(WIDE)
    stream = model.freeze(model.init()).stream()
    assert stream._tape is stream._boundary_tape


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("batch", [1, 2, 3])
def test_few_rows_of_wide_weights_have_the_bits_of_many(batch, threads):
    model = compiled(WIDE)
    frozen, x = model.freeze(model.init()), inputs_of(model, 7, 60)["x"]
    found = frozen.forward(x=x[:batch], threads=threads)
    np.testing.assert_array_equal(found.outputs["h"], frozen.forward(x=x, threads=1).outputs["h"][:batch])


def test_only_a_stream_refuses_weights_that_are_not_finite():
    model = compiled(CAUSAL)
    params, inputs = model.init(), inputs_of(model)
    params["b"][3] = -np.inf
    frozen = model.freeze(params)
    assert_same_bits(frozen.forward(**inputs), model.forward(params, **inputs))
    with pytest.raises(ValueError, match=r"parameter b\[3\] is -inf"):
        frozen.stream()


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ({"x": None}, TypeError, "input x is missing"),
        ({"z": 1}, TypeError, "unexpected keyword argument 'z'"),
        ({"x": np.zeros((5, 9, 2))}, ValueError, r"input x must have shape \(5, 9, 5\)"),
        ({"word": np.full((5, 9), 7)}, ValueError, r"word\[0, 0\] is 7"),
        ({"lengths": [10] * 5}, ValueError, r"lengths\[0\] is 10"),
        ({"state": {"q": 0}}, ValueError, "unknown entry 'q'"),
        ({"state": [1]}, TypeError, "state must be a dict"),
        ({"threads": 0}, ValueError, "threads must be"),
    ],
)
def test_errors_are_those_of_forward(fault, error, message):
    model = compiled(CAUSAL)
    with pytest.raises(error, match=message):
        model.freeze(model.init()).forward(**inputs_of(model) | fault)


def test_bad_weights_and_streams_that_look_ahead_are_refused():
    model = compiled(LAYERED)
    with pytest.raises(ValueError, match="lacks 'A1'"):
        model.freeze({})
    with pytest.raises(ValueError, match="cannot stream"):
        model.freeze(model.init()).stream()
