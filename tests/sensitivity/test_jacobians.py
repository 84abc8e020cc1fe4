"""The Jacobians of the steps, against the pullback of one step at a time and against closed forms."""

import numpy as np
import pytest

import rnngen
from rnngen import limits

B, T = 2, 5
HEAD = "x[t]: input[2]\nW: param[2, 2] = normal(1)\n"
MODELS = {
    "two series": "c[t] = sigmoid(W @ h[t-1]) * c[t-1] + x[t]\nh[t] = tanh(c[t])",
    "long delays": "h[0] = W[0]\nh[t] = tanh(W @ h[t-1] + h[t-3] * x[t-1]) + x[t] * x[t-2]",
    "a matrix": "S[0] = W\nS[t] = tanh(W @ S[t-1].T) + outer(x[t], x[t])\nh[t] = S[t] @ x[t]",
    "an index and a clock": "k[t] = argmax(h[t])\nh[t] = sin(t * h[t-1]) + W[k[t-1]] * x[t] + noise(2) * h[t-1]",
}


def compiled(text):
    return rnngen.compile_text(text, dtype="float64")


def by_pullbacks(model, params, x, **chance):
    steps = []
    for t in range(T):
        before = model.forward(params, x=x[:, :t], **chance).state
        _, after, pullback = model.vjp(params, x=x[:, t : t + 1], state=before, **chance)
        real = [name for name in model.spec.state if after[name].dtype.kind == "f"]
        rows = []
        for name in real:
            for unit in np.eye(after[name][0].size):
                gradient = pullback({}, state={name: np.tile(unit, B).reshape(after[name].shape)}).state
                rows.append(np.hstack([gradient[each].reshape(B, -1) for each in real]))
        steps.append(np.stack(rows, 1))
    return np.stack(steps, 1)


@pytest.mark.parametrize("name", MODELS)
def test_each_step_is_its_pullback(name):
    model, x = compiled(f"{HEAD}{MODELS[name]}\nreturn h"), np.random.default_rng(0).standard_normal((B, T, 2))
    params, chance = model.init(seed=0), {"seed": 3} if "noise" in MODELS[name] else {}
    expected = by_pullbacks(model, params, x, **chance)
    np.testing.assert_allclose(rnngen.jacobian(model, params, x=x, **chance), expected, atol=1e-12)

    state = model.forward(params, x=x[:, :2], **chance).state
    rest = rnngen.jacobian(model, params, x=x[:, 2:], state=state, lengths=[3, 1], **chance)
    expected[1, 3:] = 0
    np.testing.assert_allclose(rest, expected[:, 2:], atol=1e-12)


def test_a_map_needs_no_input():
    henon = compiled("a: param = 1.4\nx[t] = 1 - a * x[t-1]**2 + y[t-1]\ny[t] = 0.3 * x[t-1]\nreturn x")
    steps = rnngen.jacobian(henon, henon.init(), lengths=[2], state={"x": [0.5], "y": [0.0]})
    np.testing.assert_allclose(steps[0], [[[-1.4, 1], [0.3, 0]], [[-2.8 * 0.65, 1], [0.3, 0]]])


def test_a_series_that_runs_backward_steps_from_the_later_state():
    model = compiled("x[t]: input\ng[t] = x[t] * g[t+1] + 1\nreturn g")
    assert rnngen.jacobian(model, {}, x=[[2.0, 3.0, 4.0]]).ravel().tolist() == [2, 3, 4]


def test_nothing_is_asked_of_an_empty_call():
    model = compiled(f"{HEAD}{MODELS['two series']}\nreturn h")
    assert rnngen.jacobian(model, model.init(), x=np.ones((0, 3, 2))).shape == (0, 3, 4, 4)
    assert rnngen.jacobian(model, model.init(), x=np.ones((2, 0, 2))).shape == (2, 0, 4, 4)


def test_what_has_no_jacobian_is_refused():
    with pytest.raises(ValueError, match="carries no real state"):
        rnngen.jacobian(compiled("x[t]: input\nh[t] = 2 * x[t]\nreturn h"), {}, x=[[1.0]])
    with pytest.raises(TypeError, match="jacobian needs the input 'x'"):
        rnngen.jacobian(compiled("x[t]: input\ng[t] = x[t] * g[t+1] + 1\nreturn g"), {})


def test_a_state_past_the_limit_is_refused(tmp_path):
    (path := tmp_path / "wide.rnn").write_text(
        f"x[t]: input[{limits.JACOBIAN_STATE + 1}]\nh[t] = h[t-1] + x[t]\nreturn h", "utf-8"
    )
    with pytest.raises(ValueError, match="limit for a Jacobian"):
        rnngen.jacobian(path, {})
