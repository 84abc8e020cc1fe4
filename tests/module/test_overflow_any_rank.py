"""Spellings with heads, batches and pixels are as safe in float32 as those of `test_overflow` are."""

import numpy as np
import pytest

import rnngen
from tests.module.support import assert_same_bits
from tests.module.test_overflow import checked, model_of

pytestmark = pytest.mark.filterwarnings("ignore:.*reads:rnngen.ModelWarning")  # the models share their first lines


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def far_apart(rng, *shape, reach=150):
    """For two sequences of three steps."""
    return np.float32(rng.choice([-reach, 0, reach], (2, 3, *shape)) + rng.uniform(-1, 1, (2, 3, *shape)))


def test_attention_for_each_head(rng):
    head = "s[t]: input[2, 3, 4]\nV[t]: input[2, 4, 5]\nE = exp(s)\nZ = sum(E, axis=-1, keepdims=True)"
    spellings = [
        "(exp(s) / sum(exp(s), axis=-1, keepdims=True)) @ V",
        "(E @ V) / Z",
        'einsum("hij,hi,hjv->hiv", E, 1 / sum(E, axis=2), V)',
        'einsum("hjv,hij->hiv", V, E / (4 * mean(E, axis=2))[..., None])',
        "sum(E[..., None] * V[t][:, None], axis=2) * Z**-1",
    ]
    s, V = far_apart(rng, 2, 3, 4), rng.standard_normal((2, 3, 2, 4, 5))
    expected = np.exp(s - np.logaddexp.reduce(np.float64(s), axis=-1, keepdims=True)) @ V
    for output in checked(model_of(head, spellings), s=s, V=V):
        np.testing.assert_allclose(output, expected, atol=1e-4)


def test_masked_attention(rng):
    spellings = [
        "tril(E) / sum(tril(E), axis=-1, keepdims=True)",
        "log(sum(triu(E, -1), axis=1))",
        "E / sum(E, axis=(0, 2), keepdims=True)",
    ]
    checked(model_of("s[t]: input[2, 4, 4]\nE = exp(s)", spellings), s=far_apart(rng, 2, 4, 4))


def test_scores_of_minus_infinity(rng):
    head = (
        "s[t]: input[2, 3, 4]\ny[t]: onehot[4]\nB: param[2, 3, 4]\nmask = log(tril(ones(2, 3, 4)))\nE = exp(s + mask)"
    )
    spellings = ["log(E @ y)", "log(exp(B + mask) @ y)", "log(max(E, axis=2))", "log(E @ transpose(E, 0, 2, 1))"]
    checked(model_of(head, spellings), s=far_apart(rng, 2, 3, 4), y=np.zeros((2, 3)))


def test_sums_and_rearrangements(rng):
    spellings = [
        "log(mean(E, axis=(0, 2)))",
        "log(cumsum(E, axis=1))",
        "log(repeat(transpose(E)[::-2], 2, axis=2))",
        "log(sum(pad(E, 1, 2, axis=1), axis=1))",
        "log(trace(E))",
        "log(mean(reshape(concat(E, 2 * E, axis=2), 4, -1), axis=1))",
    ]
    checked(model_of("s[t]: input[3, 3, 4]\nE = exp(s)", spellings), s=far_apart(rng, 3, 3, 4))


def test_extremes_of_either_sign(rng):
    spellings = [
        "log(max(E, axis=(0, 2)))",
        "log(min(E, axis=1))",
        "log(abs(max(w * E, axis=0)))",
        "log(abs(min(w * E, axis=0)))",
        "E / max(E, axis=-1, keepdims=True)",
    ]
    model = model_of("s[t]: input[2, 3, 4]\nw[t]: input[2, 3, 4]\nE = exp(s)", spellings)
    checked(model, s=far_apart(rng, 2, 3, 4), w=rng.choice([-2, -1, 1, 2], (2, 3, 2, 3, 4)))


def test_each_element_of_a_small_product_has_its_own_scale(rng):
    head = "a[t]: input[2, 3, 4]\nb[t]: input[2, 4, 5]\nA = exp(a)\nB = exp(b)"
    spellings = [
        "log(A @ B)",
        'log(einsum("hjk,hij->hik", B, A))',
        "log(stack(A[t][0] @ B[t][0], (B[t][1].T @ A[t][1].T).T))",
    ]
    a, b = far_apart(rng, 2, 3, 4), far_apart(rng, 2, 4, 5)
    for output in checked(model_of(head, spellings), a=a, b=b):
        np.testing.assert_allclose(output, np.logaddexp.reduce(a[..., None] + b[:, :, :, None], axis=-2), atol=1e-3)


def test_a_product_with_more_labels_than_a_value_has_axes(rng):
    head = "a[t]: input[2, 2, 2, 2, 2]\nb[t]: input[2, 2, 2, 2, 2]"
    model = model_of(head, ['log(einsum("abcde,gfedc->gabf", exp(a), exp(b)))'])
    checked(model, a=far_apart(rng, *[2] * 5), b=far_apart(rng, *[2] * 5))


def test_a_large_product_with_one_operand_out_of_range(rng):
    head = "s[t]: input[2, 33, 33]\nW: param[2, 33, 33] = uniform(0.5, 1)\nE = exp(s)"
    spellings = ["log(E @ W)", "log(W @ E)", "log((eye(33)[None] * W) @ exp(s[t][..., :1] + W))"]
    s = far_apart(rng, 2, 33, 1, reach=100) + far_apart(rng, 2, 1, 33, reach=100)
    s[..., 0, 1] += 150
    checked(model_of(head, spellings), s=s)


def test_convolutions(rng):
    head = "s[t]: input[2, 5, 6]\nK: param[4, 2, 3, 2] = uniform(0.5, 1)\nE = exp(s)"
    spellings = [
        'log(conv(E, K, padding="same"))',
        "log(conv(E, exp(100 * K[:, :1]), stride=2, dilation=(1, 3), groups=2))",
        "conv(E * sin(s), K) / conv(E, K)",
        "log(conv(E[t][:, 0], K[..., 0], padding=1))",
    ]
    checked(model_of(head, spellings), s=far_apart(rng, 2, 5, 6))


@pytest.mark.parametrize("gap", [0.5, 20, 200])
def test_one_less_a_softmax_along_axes(gap):
    head = "s[t]: input[2, 3, 2]\ny[t]: onehot[2]\nE = exp(s)\np = softmax(s, axis=1)"
    spellings = [
        "log(1 - p)[1, 2, 0]",
        "log(1 - p @ y)[1, 2]",
        "log1p(-(E / sum(E, axis=(0, 2))[None, :, None]))[1, 2, 0]",
    ]
    s = np.zeros((1, 1, 2, 3, 2))
    s[0, 0, 1, 2, 0] = gap
    outputs, _, pullback = model_of(head, spellings).vjp({}, s=s, y=[[0]])
    for (name, output), others in zip(outputs.items(), (2, 2, 3), strict=True):
        expected = np.log(others) - np.logaddexp(gap, np.log(others))
        assert output == pytest.approx(expected, rel=1e-5)
        slopes = pullback({name: [[1]]}, inputs=True).inputs["s"]
        assert slopes[0, 0, 1, 2, 0] == pytest.approx(np.expm1(expected), rel=1e-5)
        assert slopes.sum() == pytest.approx(0, abs=1e-5)


MARKOV = """
o[t]: input[2, 3]
y[t]: onehot[4]
A: param[2, 3, 3]
B: param[2, 3, 4] = normal(3)
P = exp(A) / sum(exp(A), axis=2, keepdims=True)
alpha[t] = einsum("hi,hij->hj", alpha[t-1], P) * exp(o[t] - 20) * (softmax(B, axis=2) @ y[t])
alpha[0] = [[1, 0, 0], [0.5, 0.5, 0]]
shared[t] = (shared[t-1] @ triu(P[0])) * exp(o[t] - 20)
shared[0] = [[1, 0, 0], [0.5, 0.5, 0]]
"""
OF_MARKOV = ["log(sum(alpha[t], axis=1))", "alpha[t] / sum(alpha[t], axis=1)[:, None]", "log(sum(shared[t], axis=1))"]


def test_a_batch_of_hidden_markov_models(rng):
    o = rng.uniform(-5, 5, (2, 15, 2, 3)) + np.array([[40], [0]])
    checked(model_of(MARKOV, OF_MARKOV), o=o, y=rng.integers(4, size=(2, 15)), lengths=[15, 7])


def test_blocks_carry_each_head(rng):
    model = model_of(MARKOV, OF_MARKOV)
    params, o, y = model.init(), np.float32(rng.uniform(-5, 5, (2, 12, 2, 3))), rng.integers(4, size=(2, 12))
    whole = model.forward(params, o=o, y=y).outputs
    state = model.forward(params, o=o[:, :7], y=y[:, :7]).state
    rest = model.forward(params, o=o[:, 7:], y=y[:, 7:], state=state).outputs
    assert all(np.isfinite(output).all() for output in whole.values())
    assert_same_bits(rest, {name: output[:, 7:] for name, output in whole.items()})


MLSTM = """
e[t]: input[2]
x[t]: input[3]
W: param[3, 2, 4, 3] = uniform(0.2, 1)
b: param[2] = 1
q = W[0] @ x[t]
k = W[1] @ x[t]
v = W[2] @ x[t]
i = exp(e[t])
f = sigmoid(b + x[t][0])
C[t] = f[:, None, None] * C[t-1] + einsum("h,hk,hv->hkv", i, k, v)
n[t] = f[:, None] * n[t-1] + i[:, None] * k
"""


def test_an_mlstm_with_heads_and_no_scale_of_its_own(rng):
    spellings = [
        'einsum("hkv,hk->hv", C[t], q) / max(abs(einsum("hk,hk->h", n[t], q)), 1)[:, None]',
        "(q[:, None] @ C[t])[:, 0] / max(abs(sum(n[t] * q, axis=1, keepdims=True)), 1)",
    ]
    e = rng.uniform(0, 1, (2, 5, 2)) + np.array([150, 0])
    checked(model_of(MLSTM, spellings), e=e, x=rng.uniform(0.5, 1, (2, 5, 3)))


def test_the_logarithm_of_a_softplus():
    head = "a[t]: input[2, 4]\nrate[t] = softplus(a[t])\nrate[0] = 1\nc[t] = c[t-1] + rate[t]"
    spellings = [
        "log(rate[t])",
        "log(-logsigmoid(-a[t]))",
        "log(sum(3 * rate[t], axis=1))",
        "log(rate[t-1]) - c[t] / 100",
    ]
    a = np.broadcast_to([[-300, -100, -88, -86], [-17, -15, 0, 200]], (1, 2, 2, 4))
    outputs, _, pullback = model_of(head, spellings).vjp({}, a=a)
    rate = np.logaddexp(0, a)
    for name in ("out0", "out1"):
        np.testing.assert_allclose(outputs[name], np.log(rate), rtol=1e-6)
        slopes = pullback({name: np.ones(a.shape)}, inputs=True).inputs["a"]
        np.testing.assert_allclose(slopes, 1 / (1 + np.exp(-a)) / rate, rtol=1e-5)
    np.testing.assert_allclose(outputs["out2"], np.log(3 * rate.sum(axis=-1)), rtol=1e-6)
    np.testing.assert_allclose(outputs["out3"][:, 1], (np.log(rate) - rate / 50)[:, 1], rtol=1e-5)


@pytest.mark.parametrize("weights", ["m[t] * exp(s[t])", "where(m[t] > 0, exp(s[t]), 0)", "tril(exp(s[t]))"])
def test_a_value_of_zero_with_all_the_attention_has_its_gradient_under_a_mask(weights):
    head = "s[t]: input[2, 2]\nm[t]: input[2, 2]\nv[t]: input[2, 2]\n"
    model = rnngen.compile_text(f"{head}w = {weights}\no[t] = sum(w * v[t]) / sum(w)\nreturn o")
    inputs = {"s": [[150, 300], [0, 0]], "m": [[1, 0], [1, 1]], "v": [[0, 5], [1, 2]]}
    needed = {name: np.float32([[inputs[name]]]) for name in model.spec.forward.inputs}
    gradients = model.vjp({}, **needed).pullback({"o": np.ones((1, 1))}, inputs=True)
    np.testing.assert_allclose(gradients.inputs["v"][0, 0], [[1, 0], [0, 0]], atol=1e-6)
