"""A few models with known answers. Each costs two builds, so `fixed` switches let one serve several tests."""

import numpy as np
import pytest

import rnngen

REGRESSION = """
x[t]: input[2]
y[t]: input | None
offset: fixed = 0
w: param[2](min=-100) = 0
variance: param(min=0) = 1
loss[t] = observed(y[t]) * (log(2 * pi * variance) + (y[t] - offset - dot(w, x[t]))**2 / variance) / 2
"""
LEVEL = """
y[t]: input
r: param(min=0) = 1
q: param(min=0) = 1
S = P[t-1] + r
error = y[t] - level[t-1]
level[t] = level[t-1] + P[t-1] / S * error
P[t] = P[t-1] * r / S + q
level[0] = y[1]
P[0] = q
loss[t] = (log(2 * pi * S) + error**2 / S) / 2
"""


@pytest.fixture(scope="session")
def regression():
    return rnngen.compile_text(REGRESSION, dtype="float64")


@pytest.fixture(scope="session")
def level():
    return rnngen.compile_text(LEVEL, dtype="float64")


@pytest.fixture
def points():
    """(x, y) for `regression`, with noise that grows with x."""
    rng = np.random.default_rng(0)
    x = np.stack([np.ones(200), rng.normal(1, 1, 200)], 1)
    return x, x @ [2, -3] + x[:, 1] * rng.standard_normal(200)
