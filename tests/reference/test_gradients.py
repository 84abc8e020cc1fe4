"""The tape's gradients against finite differences of the reference's own forward pass."""

import textwrap

import numpy as np
import pytest

from rnngen.compiler.builder.locate import read_model, shipped
from rnngen.compiler.reference import Reference
from rnngen.compiler.syntax import parse

LENGTHS = np.array([4, 0, 1, 3])
HEADER = "x[t]: input[4]\nk[t]: input\nm: input[4]\ny[t]: onehot[4]\nW: param[4, 4]\nv: param[4]\na: param\n"
EXPRESSIONS = [
    "x[t] / v - a * m + -k[t] + pi * T",
    "x[t] ** v + a ** x[t] + x[t] ** 2",
    "min(x[t], v) + max(k[t], m) + clip(x[t], 0.4, a)",
    "where(x[t] > v, m * a, k[t]) + where(k[t] <= a, v, x[t])",
    "W @ x[t] + x[t] @ W + W.T @ m + W @ v + v @ W + W @ y[t] + (x[t] @ v) * dot(m, x[t])",
    "outer(x[t], v) @ m + m @ outer(v, x[t]) + outer(x[t], m) @ v",
    "W @ outer(x[t], m) @ W + outer(m, x[t]) @ outer(x[t], v) + W @ W",
    "W * x[t][:, None] + v[None, :] * k[t] + eye(4) + diag(x[t])",
    "diag(W * outer(x[t], m))",
    "concat(x[t][1:3], a, k[t], W[1], W[:, -1], v[0])",
    "concat(W[:2], outer(x[t], v))",
    "split(x[t], 2)[1] * split(v, 2)[0]",
    "sum(W * k[t], axis=0) * mean(outer(x[t], v), axis=-1) + sum(W) * mean(x[t])",
    "softmax(v * x[t]) + log_softmax(m * x[t]) * logsumexp(x[t]) + cumsum(x[t] * v)",
    "repeat(x[t][:2], 2) * repeat(a * k[t], 4)",
    "x[t-2] * x[t+1] * x[T] * x[1] * total(x[t-1] * v) * total(a)",
]
HEADS = """
    x[t]: input[2, 3, 4]
    W: param[2, 4, 4]
    K: param[2, 2, 3, 2]
    start: param[2, 1, 4]
    S[t] = tanh(S[t-2] @ W + conv(S[t-1], K, padding="same") * x[t])
    S[0] = start
    g[t] = max(S[t], axis=1) * g[t+1] + einsum("hij,hpj->hi", W, x[t-1])
    loss = sum(g[1]) + logsumexp(total(S[t]))
    return S, g
"""
TIMED = """
    h[t] = tanh(W @ h[t-1] + v * h[t-3] + x[t] + W @ y[t-2])
    h[0] = m * a
    g[t] = tanh(W @ g[t+2] + h[t+1] * h[T])
    g[T+1] = v * total(k[t])
    h[T+1] = h[T] * a
    s = g[1] * h[T]
    A = W - W.T
    loss = sum(s) + total(sum(g[t] ** 2))
    return h, g, s, A
"""


def check_gradients(source, with_state):
    reference, random = Reference(source), np.random.default_rng(0)
    params, inputs = {}, {}
    for name, declared in source.declarations.items():
        front = (len(LENGTHS), 5)[: 1 + declared.per_step]
        if declared.kind == "onehot":
            inputs[name] = random.integers(declared.shape[0], size=front)
        elif declared.kind == "input":
            inputs[name] = random.uniform(0.2, 0.9, front + declared.shape)
        else:
            params[name] = random.uniform(0.2, 0.9, declared.shape) / np.prod(declared.shape[1:])
    state = reference.forward(params, **inputs).state if with_state else {}
    outputs, final, pullback = reference.vjp(params, lengths=LENGTHS, state=state, **inputs)
    seeds = {name: random.normal(size=value.shape) for name, value in outputs.items()}
    ends = {name: random.normal(size=value.shape) for name, value in final.items() if value.dtype == float}
    if not with_state:  # an empty sequence passes its boundary values on, but no gradient back to them
        for end in ends.values():
            end[LENGTHS == 0] = 0

    def weighted():
        outputs, final = reference.forward(params, lengths=LENGTHS, state=state, **inputs)
        return sum(np.sum(outputs[n] * seeds[n]) for n in seeds) + sum(np.sum(final[n] * ends[n]) for n in ends)

    def loss():
        return reference.loss(params, lengths=LENGTHS, state=state, **inputs).loss

    g = pullback(seeds, state=ends, inputs=True)
    cases = [(weighted, params, g.params), (weighted, inputs, g.inputs)]
    cases += [(weighted, state, g.state)] if with_state else []
    if reference.loss_job:
        cases.append((loss, params, reference.loss_and_grad(params, lengths=LENGTHS, state=state, **inputs).grads))
    for function, values, gradients in cases:
        for name, gradient in gradients.items():
            original, direction = values[name], random.normal(size=gradient.shape)
            sides = []
            for step in (1e-6, -1e-6):
                values[name] = original + step * direction
                sides.append(function())
            values[name] = original
            assert np.sum(gradient * direction) == pytest.approx((sides[0] - sides[1]) / 2e-6, 1e-5, 1e-6), name


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_each_operation(expression):
    check_gradients(parse(f"{HEADER}o[t] = {expression}\nreturn o"), with_state=False)


@pytest.mark.parametrize("with_state", [False, True])
def test_time_constructs(with_state):
    check_gradients(parse(HEADER + textwrap.dedent(TIMED)), with_state)


@pytest.mark.parametrize("with_state", [False, True])
def test_time_constructs_at_higher_ranks(with_state):
    check_gradients(parse(textwrap.dedent(HEADS)), with_state)


@pytest.mark.parametrize("name", [name for name in shipped() if "surrogate" not in read_model(name).text])
def test_shipped_models(name):
    check_gradients(parse(read_model(name).text), with_state=True)
