"""`freeze` and `stream` with precision="int8"."""

import pickle

import numpy as np
import pytest

import rnngen
from rnngen.compiler.reference.int8 import int8_product
from tests.module.support import CAUSAL, assert_same_bits, compiled, draw, ragged
from tests.templates.int8_numbers import trying_rows

# All else is exact. It has merged products, heads, weights that are worked out, and both sides of each least size.
EXACT = """
x[t]: input[37]
A: param[150, 37]
B: param[150, 37]
W: param[150, 150]
C: param[2, 20, 15]
least: param[32, 8]
few: param[31, 8]
short: param[40, 7]
h[t] = relu(A @ x[t] + (0.5 * W).T @ h[t-1]) - B @ x[t]
heads[t] = einsum("hij,hj->hi", C, reshape(x[t][3:33], 2, 15))
a[t] = least @ x[t][1:9]
b[t] = few @ x[t][2:10]
c[t] = short @ x[t][:7]
return h, heads, a, b, c
"""
# In float32, a batch of this goes in bundles and one sequence has its steps in the lanes.
SMALL = """
x[t]: input[16]
precision: input
W: param[16, 16]
s[t] = 0.5 * s[t-1] + precision * max(W @ x[t])
return s
"""


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def test_products_follow_the_statement_and_small_ones_stay_in_float():
    model = compiled(EXACT)
    params, x = model.init(), noise(14, 5, 37)
    x[:, 2] = trying_rows(np.random.default_rng(0), 14, 37)
    found, exact = model.freeze(params, precision="int8").forward(x=x).outputs, model.forward(params, x=x).outputs
    h = np.zeros((14, 150), np.float32)
    for t in range(5):
        pre = int8_product(params["A"], x[:, t]) + int8_product(0.5 * params["W"].T, h)
        h = np.maximum(pre, 0) - int8_product(params["B"], x[:, t])
        np.testing.assert_array_equal(found["h"][:, t], h)
    heads = [int8_product(params["C"][head], x[..., 3 + 15 * head : 18 + 15 * head]) for head in range(2)]
    np.testing.assert_array_equal(found["heads"], np.stack(heads, 2))
    np.testing.assert_array_equal(found["a"], int8_product(params["least"], x[..., 1:9]))
    np.testing.assert_array_equal(found["b"], exact["b"])
    np.testing.assert_array_equal(found["c"], exact["c"])


def test_a_sequence_has_the_same_bits_in_any_batch_block_or_thread():
    model = compiled(EXACT)
    frozen, x, lengths = model.freeze(model.init(), precision="int8"), noise(21, 300, 37), ragged(21, 300)
    whole = frozen.forward(x=x, lengths=lengths, threads=1).outputs
    assert_same_bits(frozen.forward(x=x, lengths=lengths, threads=4).outputs, whole)
    row = int(np.argmax(lengths))
    stream, steps = frozen.stream(), lengths[row]
    parts = [stream.run(x=x[row, :3])["h"], stream.step(x=x[row, 3])["h"][None], stream.run(x=x[row, 4:steps])["h"]]
    np.testing.assert_array_equal(np.concatenate(parts), whole["h"][row, :steps])


def test_the_layouts_of_a_small_model_agree():
    model = compiled(SMALL)
    assert model._copies_to_verify > 3  # it has bundles
    params, x = model.init(), noise(64, 9, 16)
    found = model.freeze(params, precision="int8").forward(x=x, precision=np.ones(64)).outputs["s"]
    s = np.zeros(64, np.float32)
    for t in range(9):
        s = 0.5 * s + int8_product(params["W"], x[:, t]).max(1)
        np.testing.assert_array_equal(found[:, t], s)
    stream = model.stream(params, precision="int8")
    stream.reset(precision=1)
    np.testing.assert_array_equal(stream.run(x=x[5])["s"], found[5])


def test_work_that_is_common_to_the_batch_is_in_int8_too():
    text = "x[t]: input\nW: param[64, 64]\ng[0] = ones(64)\ng[t] = W @ g[t-1]\ny[t] = max(g[t]) * x[t]\nreturn y"
    model = compiled(text)
    assert model._copies_to_verify == 3  # it has a common pass
    params, g = model.init(), np.ones(64, np.float32)
    found = model.freeze(params, precision="int8").forward(x=np.ones((5, 4))).outputs["y"]
    for t in range(4):
        g = int8_product(params["W"], g)
        assert (found[:, t] == g.max()).all()


def test_an_input_named_precision_still_goes_to_a_stream():
    model = compiled(SMALL)
    params, x = model.init(), noise(1, 6, 16)
    wanted = model.forward(params, x=x, precision=[3.0]).outputs["s"][0]
    np.testing.assert_array_equal(model.stream(params, precision=3.0).run(x=x[0])["s"], wanted)


def test_errors_are_measured_and_shown():
    model = compiled(CAUSAL)
    params = model.init()
    frozen = model.freeze(params, precision="int8")
    inputs = draw({name: model.spec.inputs[name] for name in model.spec.forward.inputs}, 3, 9, 0)
    exact, found = model.forward(params, **inputs).outputs, frozen.forward(**inputs).outputs
    wanted = {name: np.abs(found[name] - exact[name]).max() / np.abs(exact[name]).max() for name in exact}
    assert frozen.errors_on(**inputs) == pytest.approx(wanted, rel=1e-4)
    assert frozen.errors.keys() == {"h", "p"} and all(0 < error < 0.03 for error in frozen.errors.values())
    assert f"h {frozen.errors['h']:.1e}" in repr(frozen) and "float32" in repr(frozen)
    assert model.freeze(params).errors == {"h": 0, "p": 0}
    assert_same_bits(pickle.loads(pickle.dumps(frozen)).forward(**inputs).outputs, found)


def test_errors_of_a_model_that_draws_picks_and_needs_positive_inputs():
    text = "x[t]: input[16]\nW: param[16, 16]\ny[t] = W @ log(x[t]) + noise(16)\nk[t] = argmax(y[t])\nreturn y, k"
    model = compiled(text)
    errors = model.freeze(model.init(), precision="int8").errors
    assert 0 < errors["y"] < 0.02 and errors["k"] < 0.1


def test_a_model_without_large_products_says_so():
    model = compiled("x[t]: input[3]\nW: param[3, 3]\nh[t] = tanh(W @ h[t-1] + x[t])\nreturn h\n")
    assert "no product is large enough" in repr(model.freeze(model.init(), precision="int8"))


def test_other_precisions_are_refused():
    model = compiled(CAUSAL)
    for call in (model.freeze, model.stream):
        with pytest.raises(ValueError, match="'int8' or the model's own 'float32', not 'int4'"):
            call(model.init(), precision="int4")
    wide = rnngen.compile("rnn", "float64", D=2, H=3)
    with pytest.raises(ValueError, match="needs a model in float32"):
        wide.freeze(wide.init(), precision="int8")


def test_the_error_of_a_model_that_works_only_in_gaps_is_measured_there():
    model = rnngen.compile_text(
        "x[t]: input[32] | None\nW: param[32, 32]\nh[t] = where(observed(x), x, W @ h[t-1])\nreturn h"
    )
    assert model.freeze(model.init(), precision="int8").errors["h"] > 0
