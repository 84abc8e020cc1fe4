"""An infinity or a NaN that harms no result harms no gradient either."""

import itertools

import numpy as np
import pytest

import rnngen
from rnngen.compiler.reference import Reference
from rnngen.compiler.syntax import parse
from tests.module.support import assert_close, compiled

NAN, INF = np.nan, np.inf
SCALARS = "x[t]: input\nseen[t]: input\nw: param = 0.5\n"
PAIRS = "x[t]: input[2]\nseen[t]: input\nw: param = 0.5\n"
CASES = {
    "missing vectors": (
        "x[t]: input[2]\nseen[t]: input\nU: param[2, 2]\n"
        "h[t] = where(seen[t] > 0, tanh(U @ x[t] + h[t-1]), h[t-1])\nloss[t] = sum(h[t])",
        [[1, 1], [NAN, NAN], [1, 2]],
    ),
    "smoothing with gaps": (
        SCALARS + "m[t] = where(seen[t] > 0, m[t-1] + w * (x[t] - m[t-1]), m[t-1])\nloss[t] = m[t]**2",
        [1, NAN, 2],
    ),
    "missing targets": (SCALARS + "loss[t] = where(seen[t] > 0, -x[t] * log(sigmoid(w * seen[t])), 0)", [1, NAN, 1]),
    "softplus": (SCALARS + "loss[t] = where(seen[t] > 0, softplus(w * log(x[t])), 0)", [2, -1, 3]),
    "saturation": (SCALARS + "loss[t] = seen[t] + tanh(exp(w * x[t])) + exp(-exp(w * x[t]))", [1, 400, 2]),
    "an unused column": (
        PAIRS + "loss[t] = where(seen[t] > 0, w * x[t][0], w * x[t][1])",
        [[1, NAN], [NAN, 2], [3, INF]],
    ),
    "a slice": (PAIRS + "loss[t] = seen[t] + sum(tanh(w * x[t])[:1])", [[1, NAN], [2, INF], [3, NAN]]),
    "a power": (SCALARS + "a = w * x[t]\nloss[t] = seen[t] + where(abs(a) < 1, a**9, a)", [1, 4e6, 1]),
    "a product": (SCALARS + "a = w * x[t]\nloss[t] = where(seen[t] > 0, a * a * a * a, a)", [1, 1e14, 1]),
    "a clip": (SCALARS + "loss[t] = seen[t] + clip(w * x[t], -1, 1)", [1, INF, -INF]),
    "a clipped product": (
        PAIRS + "U: param[2, 2] = 0.1\nloss[t] = seen[t] + w + sum(min(relu(U @ x[t]), 1))",
        [[1, 1], [INF, 1], [-INF, 2]],
    ),
    "the last step": (SCALARS + "h[t] = tanh(w * x[t] + h[t-1])\nloss[t] = seen[t] * h[t-1]", [1, 2, NAN]),
}


@pytest.mark.parametrize(("text", "x"), CASES.values(), ids=CASES)
def test_the_gradient_is_the_references(text, x):
    model = rnngen.compile_text(text)
    params, inputs = model.init(seed=0), {"x": np.array([x], float), "seen": np.array([[1.0, 0, 1]])}
    expected = Reference(parse(text)).loss_and_grad(params, **inputs)[1]
    for name, gradient in model.loss_and_grad(params, **inputs).grads.items():
        assert np.abs(gradient).min() > 0
        np.testing.assert_allclose(gradient, expected[name], rtol=1e-5, equal_nan=False)


def test_an_output_without_a_cotangent_may_be_infinite():
    model = rnngen.compile_text("x[t]: input\nw: param = 1\nh[t] = w * x[t]\ne = exp(h) + w * log(x)\nreturn h, e")
    pullback = model.vjp(model.init(), x=[[1, 1000, 0]]).pullback
    assert pullback({"h": np.ones((1, 3))}).params["w"] == 1001


@pytest.mark.parametrize("error", ["-y[t] * logsigmoid(guess[t])", "(V @ guess[t] - y[t])**2 + outer(y, guess) @ y"])
def test_an_output_without_a_cotangent_may_read_a_nan(error):
    text = "x[t]: input[2]\ny[t]: input[2]\nW: param[2, 2]\nV: param[2, 2]\nguess = W @ V @ x[t]\n"
    model = rnngen.compile_text(text + f"error = {error}\nreturn guess, error")
    x, cotangents = np.ones((2, 3, 2)), {"guess": np.ones((2, 3, 2))}
    clean, spoilt = (model.vjp(model.init(), x=x, y=y * x).pullback(cotangents).params for y in (1, NAN))
    assert np.abs(clean["W"]).min() > 0
    assert_close(spoilt, clean)


@pytest.mark.parametrize("threads", [1, 2])
def test_weights_in_a_branch_not_taken_may_be_anything(threads):
    text = "x[t]: input[300]\nA: param[300, 300]\nB: param[300, 300]\nuse: fixed = 1\n"
    model = compiled(text + "h[t] = tanh(x[t] + where(use > 0, A @ h[t-1], B @ h[t-1]))\nloss[t] = sum(h[t])")
    params, x = model.init(), np.random.default_rng(0).standard_normal((1, 40, 300))
    clean = model.loss_and_grad(params, x=x).grads
    params["B"][::7, 1::5] = [NAN, INF, -INF] * 20
    assert_close(model.loss_and_grad(params, x=x, threads=threads).grads, clean)


def test_a_nan_that_counts_still_reaches_the_gradients():
    model = rnngen.compile_text("x[t]: input[2]\nW: param[2, 2]\nloss[t] = (W @ x[t])[0]")
    gradient = model.loss_and_grad(model.init(), x=[[[1, 1], [NAN, 2], [1, 4]]]).grads["W"]
    np.testing.assert_array_equal(gradient, [[NAN, 7], [0, 0]])


@pytest.mark.parametrize("product", ["W @ x[t]", "x[t] @ W"])
def test_a_zero_input_hides_no_nan_gradient_at_any_batch_size(product):
    text = f"x[t]: input[2]\nW: param[2, 2] = 1\nloss[t] = sin(sqrt(sum(({product})**2)))"
    model, reference = rnngen.compile_text(text), Reference(parse(text))
    for batch, step in itertools.product([1, 4, 40], [[0, 0], [0, INF]]):
        x = np.ones((batch, 30, 2))
        x[0, 1] = step
        assert np.isnan(reference.loss_and_grad(model.init(), x=x).grads["W"]).all()
        assert np.isnan(model.loss_and_grad(model.init(), x=x).grads["W"]).all(), (batch, step)


def test_a_shared_matrix_in_a_branch_not_taken():
    text = "x[t]: input[2]\nm: input\nA: param[2, 2] = 1\nw: param\nM = A * log(m)\n"
    model = rnngen.compile_text(text + "loss[t] = w + where(m > 0, sum(M @ (w * x[t])), 0)")
    assert model.loss_and_grad(model.init(), x=np.ones((1, 3, 2)), m=[-1]).grads["w"] == 3


def test_a_mean_over_no_steps_leaves_the_states_gradient_alone():
    model = rnngen.compile_text("x[t]: input\nw: param\nh = w * x + h[t-1]\ns = tanh(h[T] + total(h) / T)\nreturn s")
    pullback = model.vjp(model.init(), x=np.ones((2, 3)), lengths=[3, 0]).pullback
    assert pullback({"s": [1, 1]}, state={"h": [0, 5]}).state["h"][1] == 5


def test_logsumexp_of_infinities():
    model = rnngen.compile_text("x[t]: input[2]\na = logsumexp(x)\nb = log(sum(exp(2 * x)))\nreturn a, b")
    outputs = model.forward({}, x=[[[-INF, -INF], [INF, 0], [-INF, 0]]]).outputs
    assert outputs["a"].tolist() == outputs["b"].tolist() == [[-INF, INF, 0]]


def test_constants_that_only_the_gradient_multiplies_may_underflow():
    model = rnngen.compile_text("x[t]: input\nw: param = 1\ny = w * x\nloss[t] = 1e-23 * (1e-19 * y)\nreturn y")
    assert model.loss(model.init(), x=[[1e30]]).loss == pytest.approx(1e-12, rel=1e-6, abs=0)


def test_a_largest_element_is_found_again_by_the_backward_pass():
    """Computed again as a multiply-add, no element would equal it."""
    model = compiled("u[t]: input[17]\nv[t]: input[16]\ns[t] = max(log_softmax(outer(u, v), axis=0), axis=0)\nreturn s")
    rng = np.random.default_rng(0)
    u, v = rng.standard_normal((1, 4, 17)), rng.uniform(1, 2, (1, 4, 16))
    by_u = model.vjp({}, u=u, v=v).pullback({"s": np.ones_like(v)}, inputs=True).inputs["u"]
    assert ((by_u > 0) == (u == u.max(-1, keepdims=True))).all()
