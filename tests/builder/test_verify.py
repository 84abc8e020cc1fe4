"""How verification judges: awkward but correct models pass, and the same models with a fault do not."""

import gc
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

import rnngen
from rnngen import VerificationError
from rnngen.compiler.reference import Reference, Rounding
from rnngen.compiler.syntax import parse
from rnngen.compiler.verification.draws import NEAR, Drawer, choose_batches
from rnngen.compiler.verification.verifier import Verifier

HEADER = "x[t]: input[16]\nz[t]: input[16]\nW: param[16, 16] = normal(G)\na: param\n"
# A fault is planted by setting F to 1.01.
AWKWARD = {
    "chaos": "G = 3\nh[t] = tanh(F * W @ h[t-1] + x[t])",
    "saturation": "G = 1\nh[t] = sigmoid(F * (x[t] + W @ h[t-1]) + 14)",
    "spikes": "G = 1\nv[t] = v[t-1] / 2 + x[t] + W @ h[t-1]\nh[t] = surrogate(where(v > 0, 1, 0), F * tanh(v))",
    "on a kink": "G = 1\nh[t] = where(x[t] / 3 * 3 > x[t], 1, 1) * F * relu(W @ h[t-1]) / 4 + relu(x[t])",
    "domains": "G = 1\nh[t] = F * log(x[t]) * sqrt(-z[t]) + log(a - 5) + sqrt(h[t-1] + 0.01)",
    "overflow": "G = 1\nh[t] = exp(F * 60 * x[t]) + h[t-1] ** 2",
    "zero on paper": "G = 1\nh[t] = softmax(F * x[t] + a)",
    "cancellation": "G = 1\nh[t] = (F * x[t] + 100) - 100",
    "long delay": "G = 1\nh[t] = x[t] + F * h[t-100]",
    "an encoder's end": "G = 1\ne[t] = tanh(W @ e[t-1] + x[t])\nh[0] = F * e[T]\nh[t] = tanh(W @ h[t-1]) + z[t]",
    "a mean over no steps": "G = 1\nh[0] = total(x[t]) / T\nh[t] = F * h[t-1] / 2 + x[t]",
}


def text_of(equations):
    return f"F = 1\n{HEADER}{equations}\nloss[t] = sum(h[t])\nreturn h"


def stand_in(text, **settings):
    """A module that rounds as float32 does, without the wait for a C compiler."""
    module = Reference(parse(text, settings=settings), Rounding("float32", 0.5, seed=1234))
    module.spec = SimpleNamespace(dtype="float32", cannot_stream="not here")
    return module


def verify(source, module):
    return Verifier(source, module.spec.dtype).check(module)


@pytest.mark.parametrize("equations", AWKWARD.values(), ids=AWKWARD)
def test_awkward_models_pass_unless_they_are_wrong(equations):
    text = text_of(equations)
    assert not verify(parse(text), stand_in(text)).unconfirmed
    with pytest.raises(VerificationError, match="off by"):
        verify(parse(text), stand_in(text, F=1.01))


@pytest.mark.filterwarnings("ignore:(?s).*no output and no loss reads")
@pytest.mark.parametrize(
    ("name", "dtype"), [("chaos", "float32"), ("domains", "float64"), ("an encoder's end", "float32")]
)
def test_awkward_models_pass_when_compiled(name, dtype):
    text = text_of(AWKWARD[name])
    assert not verify(parse(text), rnngen.compile_text(text, dtype)).unconfirmed


def test_a_stable_form_is_not_refused_where_the_reference_overflows_unseen():
    text = "x[t]: input[4]\na: param\ne[t] = e[t-1] * exp(7 + tanh(a * x[t]))\ne[0] = exp(a)\n"
    model = rnngen.compile_text(text + "h[t] = tanh(log(1 + e[t]**2) / 2000)\nreturn h", "float64")
    last = model.forward({"a": 0.0}, x=np.zeros((1, 70, 4))).outputs["h"][0, -1]
    np.testing.assert_allclose(last, np.tanh(2 * 7 * 70 / 2000))


def test_a_gradient_too_large_for_float32_does_not_refuse_the_build():
    model = rnngen.compile_text("x[t]: input\na: param\nloss[t] = 1e38 * tanh(a * x[t])**2", "float32")
    grads = model.loss_and_grad({"a": 0.5}, x=np.ones((1, 1))).grads
    np.testing.assert_allclose(grads["a"], 2e38 * np.tanh(0.5) / np.cosh(0.5) ** 2, rtol=1e-5)


def test_rounding_allows_for_equal_terms_of_a_gradient_that_do_not_quite_cancel():
    source = parse("x[t]: input\na: param\nB = 2**(a + 100)\nloss[t] = (x[t] - B) / (x[t] + B)")
    exact, rounded = (
        Reference(source, rounding).loss_and_grad({"a": 0.3}, x=np.full((1, 1), 0.7)).grads["a"]
        for rounding in (None, Rounding("float64", 8, seed=0))
    )
    assert abs(exact) < 1e-28 and 1e-17 < abs(rounded) < 1e-14


def test_a_rounding_that_tips_a_value_over_a_kink_is_no_fault():
    text = "x[t]: input[8]\nh[t] = where((x[t] + 4000) - 4000 > 0.01 * sin(x[t] * 1000), 1, 0) + x[t]\nreturn h"
    assert verify(parse(text), stand_in(text)).errors


def test_a_model_with_nothing_to_compare_does_not_pass():
    text = "x[t]: input\nh[t] = log(-1 - x[t] ** 2)\nreturn h"
    with pytest.raises(VerificationError, match="could not verify"):
        verify(parse(text), stand_in(text))


def test_a_result_that_cannot_be_compared_is_named():
    text = "x[t]: input\nh[t] = (x[t] + 1e6) - 1e6\ng[t] = 3 * x[t]\nreturn h, g"
    assert "could not verify output h:" in verify(parse(text), stand_in(text)).warning


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda outputs: {}, "missing"),
        (lambda outputs: outputs | {"g": outputs["h"]}, "should not be there"),
        (lambda outputs: {"h": outputs["h"][:, :-1]}, "has shape"),
        (lambda outputs: {"h": np.where(outputs["h"] == 0, np.nan, outputs["h"])}, "off by inf"),
        (lambda outputs: outputs["g"], "raised KeyError"),
    ],
)
def test_results_of_the_wrong_form(change, message):
    text = "x[t]: input\nh[t] = x[t] + h[t-1]\nreturn h"
    module = stand_in(text)
    forward = module.forward

    def faulty(*args, **arguments):
        outputs, state = forward(*args, **arguments)
        return change(outputs), state

    module.forward = faulty
    with pytest.raises(VerificationError, match=message):
        verify(parse(text), module)


@pytest.mark.parametrize("value", ["log(-1)", "log(uniform(-1, 1))", "1e30 * exp(normal(1) + 50)"])
def test_an_initial_value_that_is_not_finite(value):
    with pytest.raises(rnngen.ModelError, match=r":2:1: the initial value of w is not finite in float32"):
        Verifier(parse(f"x[t]: input\nw: param[8] = {value}\nh[t] = w * x[t]\nreturn h"), "float32")


def test_draws_near_the_largest_number_stay_finite():
    source = parse("x[t]: input\nw: param[8] = -3.4e38\nh[0] = 3e38\nh[t] = 2 * h[t-1] + x[t] / w\nreturn h")
    reference = Reference(source)
    near = {("w", False): NEAR, ("h", True): NEAR}
    draw = Drawer(reference, "float32").draw(choose_batches(reference)[0], near, 1, 0)
    assert np.isfinite([draw.params["w"], *draw.state["h"]]).all()


def test_what_the_draws_cover():
    reference = Reference(
        parse("x[t]: input\ny[t]: onehot[3]\nb: param = 0\nh[t] = h[t-40] + b + x[t] * y[t]\nreturn h")
    )
    many, long = (Drawer(reference, "float32").draw(batch, {}, 1, 0) for batch in choose_batches(reference))
    assert many.state["h"].all()
    assert not long.state
    assert max(long.lengths) > 80
    for draw in (many, long):
        padding = np.arange(draw.inputs["x"].shape[1]) >= draw.lengths[:, None]
        assert padding[:, -1].all()
        assert 0 in draw.lengths
        assert draw.params["b"] != 0
        assert np.array_equal(np.isnan(draw.inputs["x"]), padding)
        assert np.array_equal(draw.inputs["y"] == -1, padding)
        assert np.array_equal(np.isnan(draw.cotangents["h"][..., 0]), padding)


TABLE = """
word[t]: onehot[20000]
next[t]: onehot[20000]
E: param[32, 20000]
h[t] = tanh(E @ (word[t] - word[t-1]) + h[t-1] / 2)
loss[t] = -sum(next[t] * log_softmax(E.T @ h[t]))
return h
"""


def test_large_arrays_wait_in_files_that_go_with_the_verifier(tmp_path):
    tracemalloc.start()
    verifier = Verifier(parse(TABLE), "float32", tmp_path)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 32 * 20000 * 4 / 2 and list(tmp_path.iterdir())
    del verifier
    gc.collect()
    assert not list(tmp_path.iterdir())


def test_one_wrong_element_of_a_stored_gradient_is_found():
    module = stand_in(TABLE)
    loss_and_grad = module.loss_and_grad

    def faulty(*args, **arguments):
        results = loss_and_grad(*args, **arguments)
        results.grads["E"][-1, -1] += 0.01 * np.abs(results.grads["E"]).max()
        return results

    module.loss_and_grad = faulty
    with pytest.raises(VerificationError, match="gradient by parameter E from loss_and_grad: off by"):
        verify(parse(TABLE), module)
