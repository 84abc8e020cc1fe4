"""A small model runs other code for a large batch than for one sequence. No sequence can tell."""

import numpy as np
import pytest

from rnngen.compiler.schedule.plan import Layout, Part
from tests.module.support import (
    assert_close,
    assert_same_bits,
    compiled,
    cotangents_for,
    draw,
    everything,
    flat,
    ragged,
    reference_of,
)
from tests.schedule.support import plan_of

# Delays of inputs, of labels and of results, short and long, in both directions.
SCALARS = """
x[t]: input
w: param[4] = uniform(0.1, 0.3)
s0: param = 0.5
s[0] = s0
s[t] = w[0] * x[t-1]**2 + w[1] * s[t-1] - w[2] * s[t-2] + w[3] * tanh(s[t-7]) + x[t-600]
y[t] = 0.5 * y[t+1] + s[t] * x[t+2]
loss[t] = (y[t] - x[t])**2
return s, y
"""
# Every routine, and reductions along each axis.
VECTORS = """
x[t]: input[3]
word[t]: onehot[4]
m: input[5]
W: param[5, 5]
U: param[18, 5]
V: param[4, 18]
E: param[5, 4]
A: param[3, 3]
h[0] = m
h[t] = tanh(W @ h[t-1] + E @ word[t-1] + 0.3 * h[t-6])
S[t] = tanh(A @ S[t-1] + outer(x[t], cumsum(h[t])))
g[t] = 0.5 * g[t+1] + softmax(S[t].T @ x[t]) * max(S[t], axis=0)
pooled = total(g[t]) / (T + 1) + h[T]
loss[t] = -dot(word[t], log_softmax(V @ tanh(U @ g[t]))) + mean(S[t]) * sum(pooled)
return g, S, pooled
"""
KALMAN = """
N = 3
x[t]: input
A: param[N, N] = 0.8 * orthogonal()
c: param[N] = normal(1)
q: param[N] = uniform(0.5, 1)
start: param = 1.5
P[0] = start * eye(N)
prior = A @ P[t-1] @ A.T + diag(q**2)
S[t] = c @ prior @ c + 1
gain = prior @ c / S[t]
surprise = x[t] - dot(c, A @ m[t-1])
m[t] = A @ m[t-1] + gain * surprise
P[t] = prior - S[t] * outer(gain, gain)
loss[t] = log(S[t]) + surprise**2 / S[t]
return m, S
"""
MODELS = {
    "scalars": SCALARS.replace(" + x[t-600]", ""),
    "vectors": VECTORS,
    "kalman": KALMAN,
    "large kalman": KALMAN.replace("N = 3", "N = 18"),
}
B, T = 43, 140  # several bundles, the last not full, and several chunks


@pytest.fixture(params=MODELS.values(), ids=MODELS)
def model(request):
    return compiled(request.param)


def test_the_models_have_what_they_are_here_for():
    plans = {name: plan_of(text, "loss") for name, text in MODELS.items()}
    assert [name for name, plan in plans.items() if plan.bundled] == ["scalars", "vectors", "kalman"]
    assert plans["scalars"].layout is plan_of(SCALARS, "loss").layout is Layout.ONE_SEQUENCE
    for name in ("kalman", "large kalman"):
        assert plans[name].backward[-1].part is Part.COMMON_BACKWARD


def test_a_ragged_batch_gives_the_reference_result(model):
    params, arguments = model.init(), draw(model.spec.inputs, B, 70) | {"lengths": ragged(B, 70)}
    cotangents = cotangents_for(model, B, 70)
    expected = everything(reference_of(model), params, cotangents, **arguments)
    assert_close(everything(model, params, cotangents, **arguments), expected, 1e-4)


@pytest.mark.parametrize("with_state", [False, True])
def test_a_sequence_has_the_same_bits_alone(model, with_state):
    params, arguments = model.init(), draw(model.spec.inputs, B, T) | {"lengths": ragged(B, T)}
    state = model.forward(params, **draw(model.spec.inputs, B, 3, seed=1)).state if with_state else {}
    cotangents = cotangents_for(model, B, T)

    def own(results):
        return {
            path: value
            for path, value in results.items()
            if "params" not in path and "grads" not in path and value.ndim
        }

    together = own(everything(model, params, cotangents, state=state or None, **arguments))
    for row in range(0, B, 3):
        given, start, *sent = (
            {k: v[row : row + 1] for k, v in each.items()} for each in (arguments, state, *cotangents)
        )
        alone = own(everything(model, params, sent, state=start or None, **given))
        assert_same_bits(alone, {path: value[row : row + 1] for path, value in together.items()})


@pytest.mark.parametrize("budget", ["1000000000", "1"], ids=["saving", "recomputing"])
def test_threads_and_memory_change_no_bit(model, budget, monkeypatch):
    params, arguments = model.init(), draw(model.spec.inputs, 300, T) | {"lengths": ragged(300, T)}
    cotangents = cotangents_for(model, 300, T)
    expected = everything(model, params, cotangents, **arguments, threads=1)
    monkeypatch.setenv("RNNGEN_SAVED_BYTES", budget)
    assert_same_bits(everything(model, params, cotangents, **arguments, threads=3), expected)


def test_nan_stays_in_its_sequence_and_in_the_padding(model):
    params, lengths = model.init(), ragged(B, T)
    clean = draw(model.spec.inputs, B, T) | {"lengths": lengths}
    padded = clean | {"x": clean["x"].copy()}
    padded["x"][np.arange(T) >= lengths[:, None]] = np.nan
    assert_same_bits(model.loss_and_grad(params, **padded), model.loss_and_grad(params, **clean))
    spoilt = int(np.argsort(lengths)[B // 2])
    padded["x"][spoilt] = np.nan
    found, expected = (flat(model.forward(params, **each)) for each in (padded, clean))
    assert any(np.isnan(value[spoilt]).any() for value in found.values())
    assert_same_bits(*({k: np.delete(v, spoilt, 0) for k, v in each.items()} for each in (found, expected)))


def test_sequences_that_start_from_different_covariances_each_get_their_own():
    model = compiled(KALMAN)
    params, arguments = model.init(), draw(model.spec.inputs, B, 9)
    for scales in (np.full(B, 2), np.append(np.full(B - 1, 2), 3)):
        state = {"P": np.float32(scales[:, None, None] * np.eye(3))}
        expected = reference_of(model).loss_and_grad(params, **arguments, state=state)
        assert_close(dict(enumerate(model.loss_and_grad(params, **arguments, state=state))), dict(enumerate(expected)))


@pytest.mark.parametrize("steps", [1, 511, 513, 1300])
def test_a_delay_that_is_longer_than_a_chunk_shifts_its_input(steps):
    model = compiled(SCALARS)
    params, arguments = model.init(), draw(model.spec.inputs, 2, steps) | {"lengths": np.array([steps, steps // 2])}
    arguments["state"] = draw(model.spec.state, 2, steps, seed=3)
    cotangents = cotangents_for(model, 2, steps)
    expected = everything(reference_of(model), params, cotangents, **arguments)
    assert_close(everything(model, params, cotangents, **arguments), expected, 1e-4)


def test_a_dead_infinity_in_a_product_gives_the_same_bits_in_a_bundle():
    model = compiled("""
        x[t]: input[3]
        W: param[4, 3]
        A: param[3, 3]
        h[t] = tanh(A @ h[t-1] + x[t])
        y[t] = where(arange(4) > 0, W @ h[t], 0)
        return y
    """)
    params, x = model.init(), draw(model.spec.inputs, B, 5)["x"]
    params["W"][0] = np.inf
    alone, together = (
        model.vjp(params, x=each).pullback({"y": np.ones((len(each), 5, 4))}, inputs=True) for each in (x[:1], x)
    )
    assert all(np.isfinite(value).all() for value in flat(together).values())
    assert_same_bits(alone.inputs["x"], together.inputs["x"][:1])


def test_a_common_backward_pass_adds_to_the_sums_beside_a_sparse_table():
    text = KALMAN.replace(
        "x[t]: input", "word[t]: onehot[20000]\nE: param[2, 20000] = normal(1)\nx[t] = sum(E @ word[t])"
    )
    plan, model = plan_of(text, "loss"), compiled(text)
    assert plan.sparse_gradients and plan.backward[-1].part is Part.COMMON_BACKWARD
    params, arguments = model.init(), draw(model.spec.inputs, 4, 2)
    expected = reference_of(model).loss_and_grad(params, **arguments)
    assert_close(model.loss_and_grad(params, **arguments).grads, expected[1])
