"""Which forms are chosen for values with heads, channels and pixels."""

from dataclasses import replace

import pytest

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.ops import bare
from rnngen.compiler.model import analyse
from rnngen.compiler.stabilise import stabilise
from rnngen.compiler.syntax import parse

SCORES = "s: input[3, 3, 3]\ne = exp(s)\nZ = sum(e, axis=1)\n"


def graph(head, expression):
    return analyse(parse(f"{head}r = {expression}\nreturn r"))


def names_in(model):
    return {node.op.name for node in model.nodes()}


@pytest.mark.parametrize(
    ("written", "stable"),
    [
        ("exp(s) / sum(exp(s), axis=-1, keepdims=True)", "softmax(s, axis=2)"),
        ("e / Z[:, None]", "softmax(s, axis=1)"),
        ("log(e / Z[:, None])", "log_softmax(s, axis=1)"),
        ("log(Z)", "logsumexp(s, axis=1)"),
        ("log(sum(e, axis=(0, 2), keepdims=True))", "logsumexp(s, axis=(0, 2), keepdims=True)"),
        ("log(sum(e))", "logsumexp(s)"),
        ("log(transpose(softmax(s, axis=0))[::2])", "transpose(log_softmax(s, axis=0))[::2]"),
    ],
)
def test_a_function_along_an_axis_is_recognised(written, stable):
    assert bare(stabilise(graph(SCORES, written)).values["r"]) is bare(graph(SCORES, stable).values["r"])


@pytest.mark.parametrize("written", ["e / Z[None]", "e / Z[..., None]"])
def test_a_sum_that_is_put_back_along_another_axis_is_no_softmax(written):
    assert "softmax" not in names_in(stabilise(graph(SCORES, written)))


@pytest.mark.parametrize(
    ("left", "right", "stays_a_product"),
    [
        ("32, 32", "32, 32", False),
        ("33, 32", "32, 32", True),
        ("8, 32, 32", "8, 32, 32", False),
        ("8, 32, 32", "8, 32, 33", True),
        ("8, 500, 500", "8, 500, 1", False),
    ],
)
def test_only_a_product_of_few_terms_is_taken_term_by_term(left, right, stays_a_product):
    model = stabilise(graph(f"A: input[{left}]\nB: input[{right}]\n", "log(exp(A) @ exp(B))"))
    assert bool(names_in(model) & {"matmul", "contract"}) == stays_a_product


def test_a_weighted_mean_stays_a_product():
    model = stabilise(graph("s: input[2, 3, 4]\nV: input[2, 4, 5]\n", "exp(s) @ V / sum(exp(s), axis=2)[..., None]"))
    assert {"contract", "largest"} <= names_in(model)


def test_a_function_that_is_not_known_is_computed_as_written():
    model, unknown = graph(SCORES, "s"), replace(ops.SIN, name="unknown")
    value = ops.LOG(unknown(model.values["e"]))
    assert stabilise(replace(model, values={**model.values, "r": value})).values["r"] is value


HEADS = """
x[t]: input[5]
W: param[4, 2, 3, 5]
g: param[2, 3]
q = einsum("hdi,i->hd", W[0], x[t])
k = W[1] @ x[t]
v = W[2] @ x[t]
u = W[3] @ x[t]
s = einsum("hi,hj->hij", q, k)
"""
IMAGES = "x[t]: input[2, 5, 5]\nK: param[6, 4, 3, 3]\nb: param[6]\nh[0] = zeros(2, 5, 5)\n"
IMAGES += 'i, f, u = split(conv(concat(x[t], h[t-1]), K, padding="same") + b[:, None, None], 3)\n'
GATED = 'S[t] = sigmoid(u)[..., None] * S[t-1] + einsum("hk,hv->hkv", k, v)\no = einsum("hkv,hk->hv", S[t], q)\n'
RMS = "r = g * o / sqrt(mean(o**2, axis=-1, keepdims=True) + 1e-6)"
NETWORKS = {
    "gated linear attention": HEADS + GATED + RMS,
    "norm by einsum": HEADS + GATED + 'r = o / sqrt(einsum("hv,hv->h", o, o))[:, None]',
    "norm by the largest": HEADS + GATED + "r = o / max(abs(o), axis=1, keepdims=True)",
    "attention": HEADS + 'o = einsum("hij,hj->hi", softmax(s, axis=-1), v)\n' + RMS,
    "attention by einsum": HEADS + "o = (softmax(s, axis=-1) @ v[..., None])[..., 0]\n"
    'r = o / sqrt(einsum("hv,hv->h", o, o))[:, None]',
    "careful attention": HEADS + "p = exp(s - logsumexp(s, axis=-1, keepdims=True))\n"
    'o = einsum("hij,hj->hi", p, v)\n' + RMS,
    "state space": HEADS + "S[t] = exp(-softplus(u) * exp(g))[..., None] * S[t-1] + softplus(u)[..., None] * s\n"
    "o = sum(S[t] * q[:, None], axis=2)\n" + RMS,
    "mlstm with its own scale": HEADS + "li = u[:, 0]\nlf = logsigmoid(u[:, 1]) + m[t-1]\nm[t] = max(lf, li)\n"
    "i = exp(li[:, None] - m[t][:, None])\nf = exp((lf - m[t])[:, None])\nn[t] = f * n[t-1] + i * k\n"
    'C[t] = f[..., None] * C[t-1] + einsum("hk,hv->hkv", i * k, v)\nfloor = exp(-m[t][:, None])\n'
    'r = einsum("hkv,hk->hv", C[t], q) / (max(abs(sum(n[t] * q, axis=1, keepdims=True)), floor) + 1e-6)',
    "convolutional lstm": IMAGES + "c[t] = sigmoid(f) * c[t-1] + sigmoid(i) * tanh(u)\n"
    "d = c[t] - mean(c[t], axis=(1, 2), keepdims=True)\n"
    "h[t] = tanh(d / sqrt(mean(d**2, axis=(1, 2), keepdims=True) + 1e-5))\nr = h[t]",
    "convolution of a gate": IMAGES + "a = conv(sigmoid(i) * u, K[:2, :2], padding=1)\n"
    "h[t] = a / sqrt(mean(a**2, axis=0, keepdims=True))\nr = h[t]",
}


@pytest.mark.parametrize("text", NETWORKS.values(), ids=NETWORKS)
def test_an_ordinary_network_stays_as_written(text):
    model = analyse(parse(f"{text}\nreturn r"))
    assert stabilise(model).nodes() == model.nodes()


RATES = "x[t]: input[3]\nW: param[3, 3]\nrate = softplus(W @ x[t])\n"


@pytest.mark.parametrize(
    "equations",
    ["r = x[t] / rate", "r = log(rate + 1e-6)", "r = log(W @ rate)", "c[t] = c[t-1] + rate\nr = log(c[t])"],
)
def test_a_softplus_is_plain_unless_it_leads_straight_to_a_logarithm(equations):
    model = analyse(parse(f"{RATES}{equations}\nreturn r"))
    assert stabilise(model).nodes() == model.nodes()
