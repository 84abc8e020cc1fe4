"""Two models that between them use every kind of input, parameter and state, and data for each."""

import numpy as np
import pytest

import rnngen

CAUSAL = """
x[t]: input[2]
y[t]: onehot[3]
context: input[4]
U: param[4, 2]
E: param[4, 3]
A: fixed[4, 4]
V: param[3, 4]
h0: param[4]
gain: param = 1
h[0] = h0
h[t] = tanh(U @ x[t] + E @ y[t-2] + A @ h[t-1] + context)
p[t] = softmax(gain * (V @ h[t]))
loss[t] = -sum(y[t] * log(p[t]))
return p
"""
CLASSIFIER = """
x[t]: input
label: onehot[2]
u: param[8]
W: param[8, 8]
V: param[2, 8]
g[t] = tanh(u * x[t] + W @ g[t+1])
p = softmax(V @ g[1])
loss = -sum(label * log(p))
return p
"""


@pytest.fixture(scope="session")
def causal():
    return rnngen.compile_text(CAUSAL, dtype="float64")


@pytest.fixture(scope="session")
def classifier():
    return rnngen.compile_text(CLASSIFIER)


@pytest.fixture
def sequences():
    """Makes data for `causal`, as lists."""

    def make(lengths, seed=0):
        rng = np.random.default_rng(seed)
        x = [rng.standard_normal((length, 2)) for length in lengths]
        return {"x": x, "y": [(steps > 0).sum(1) for steps in x], "context": rng.standard_normal((len(lengths), 4))}

    return make
