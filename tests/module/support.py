"""What the tests of generated modules share: two models that use most constructs, data for them, and comparisons."""

import functools
from collections.abc import Mapping

import numpy as np

import rnngen
from rnngen.compiler.reference import Reference
from rnngen.compiler.syntax import parse

# It only looks back. Its state has a vector, two steps of a vector, and a label.
CAUSAL = """
D = 5
H = 19
K = 7
x[t]: input[D]
word[t]: onehot[K]
target[t]: input[D]
y[t]: onehot[K]
U: param[2 * H, D]
W: param[2 * H, H]
E: param[H, K]
V: param[K, H]
b: param[2 * H] = uniform(-1, 1)
h0: param[H] = uniform(-1, 1)
gain: fixed[H] = uniform(0.5, 1)
z, n = split(U @ x[t] + W @ h[t-1] + b, 2)
c[t] = sigmoid(z) * c[t-2] + (1 - sigmoid(z)) * tanh(n + E @ word[t-1])
h[0] = h0
h[t] = gain * tanh(c[t])
p[t] = softmax(V @ h[t])
loss[t] = -sum(y[t] * log(p[t])) + mean((h[t][:D] - target[t]) ** 2)
return h, p
"""

# Two bidirectional layers with a delay, attention pooling by totals, and a pass that reads the pooled value.
LAYERED = """
D = 6
H = 24
K = 5
x[t]: input[D]
m: input[H]
y[t]: onehot[K]
label: onehot[K]
A1: param[H, D + H]
B1: param[H, D + H]
A2: param[H, 3 * H]
B2: param[H, 3 * H]
a1: param[H] = uniform(-1, 1)
b1: param[H] = uniform(-1, 1)
a2: param[H] = uniform(-1, 1)
b2: param[H] = uniform(-1, 1)
query: param[H] = normal(0.2)
V: param[K, H]
right1[t] = tanh(A1 @ concat(x[t], right1[t-1]) + a1)
left1[t] = tanh(B1 @ concat(x[t], left1[t+1]) + b1) * m
right2[t] = tanh(A2 @ concat(right1[t], left1[t], right2[t-3]) + a2)
left2[t] = tanh(B2 @ concat(right1[t], left1[t+1], left2[t+2]) + b2)
weight[t] = exp(dot(query, left2[t]))
pooled = total(weight[t] * right2[t]) / total(weight[t]) + left2[1]
out[t] = 0.5 * out[t-1] + pooled * right2[t]
loss = -total(sum(y[t] * log_softmax(V @ out[t]))) - sum(label * log_softmax(V @ (pooled + right1[T])))
return out, pooled
"""


@functools.cache
def compiled(text, **constants):
    return rnngen.compile_text(text, **constants)


def reference_of(module):
    return Reference(parse(module.spec.text, "model", module.spec.settings))


def draw(arrays, batch, steps, seed=0):
    """Values for the arrays of a `spec`: its inputs, outputs or state."""
    rng = np.random.default_rng(seed)
    return {
        name: rng.integers(array.classes, size=array.full_shape(batch, steps))
        if array.classes
        else rng.uniform(-1, 1, array.full_shape(batch, steps)).astype(np.float32)
        for name, array in arrays.items()
    }


def ragged(batch, steps, seed=0):
    """Shuffled lengths, with T among them and, if there is room, 0."""
    return np.random.default_rng(seed).permutation(np.linspace(steps, 0, batch).astype(np.int64))


def cotangents_for(module, batch, steps):
    """Those of the outputs, and those of the final state."""
    spec = module.spec
    carried = {name: spec.state[name] for name in spec.forward.state if not spec.state[name].classes}
    return draw(spec.outputs, batch, steps, seed=1), draw(carried, batch, steps, seed=2)


def everything(model, params, cotangents, **arguments):
    """All that the calls of a module or of a reference return, by path."""
    outputs, state, pullback = model.vjp(params, **arguments)
    results = {
        "forward": model.forward(params, **arguments),
        "vjp": {"outputs": outputs, "state": state},
        "pullback": pullback(*cotangents, inputs=True),
        "loss": model.loss(params, **arguments),
        "loss_and_grad": model.loss_and_grad(params, **arguments),
    }
    return flat(results)


def flat(tree, path=""):
    tree = tree._asdict() if hasattr(tree, "_asdict") else tree
    if not isinstance(tree, Mapping):
        return {path: np.asarray(tree)}
    return {key: leaf for name, part in tree.items() for key, leaf in flat(part, f"{path} {name}".strip()).items()}


def assert_same_bits(actual, expected):
    actual, expected = (
        {path: (array.dtype, array.shape, array.tobytes()) for path, array in flat(tree).items()}
        for tree in (actual, expected)
    )
    assert actual.keys() == expected.keys()
    differing = [path for path in expected if actual[path] != expected[path]]
    assert not differing, differing


def assert_close(actual, expected, tolerance=2e-5):
    """Relative to each array's largest element, or to 1, since terms of that size may have cancelled."""
    actual, expected = flat(actual), flat(expected)
    assert actual.keys() == expected.keys()
    for path, value in expected.items():
        assert actual[path].shape == value.shape, path
        allowed = tolerance * np.abs(value).max(initial=1)
        np.testing.assert_allclose(actual[path], value, rtol=0, atol=allowed, equal_nan=False, err_msg=path)
