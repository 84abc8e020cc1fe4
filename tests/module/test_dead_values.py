"""An infinity or a NaN that harms no result harms no gradient either."""

import numpy as np
import pytest

import rnngen
from rnngen.reference import Reference
from rnngen.syntax import parse

NAN, INF = np.nan, np.inf
SCALARS = "x[t]: input\nseen[t]: input\nw: param = 0.5\n"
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
