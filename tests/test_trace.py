"""`rnngen.trace` against a module that returns every name."""

import re

import numpy as np
import pytest

import rnngen

TEXT = """
H = 2
x[t]: input[H]
k[t]: onehot[3]
model: input[H]
y[t]: input
E: param[H, 3]
size = sum(E**2)
h[0] = model
z = E @ k[t-2] + x[t]
h[t] = tanh(z + h[t-1])
g[t] = 0.5 * g[t+1] + x[t]
last = h[T]
loss[t] = (sum(h[t] + g[t]) - y[t])**2
return H, x, k, model, y, E, size, z, h, g, last, loss
"""


@pytest.fixture(scope="module")
def module():
    return rnngen.compile_text(TEXT, dtype="float64")


@pytest.fixture
def call():
    rng = np.random.default_rng(0)
    x, k = rng.standard_normal((3, 5, 2)), rng.integers(3, size=(3, 5))
    x[1:, 2:], k[1:, 2:] = np.nan, -7
    return {"x": x, "k": k, "model": rng.standard_normal((3, 2)), "y": np.ones((3, 5)), "lengths": [5, 2, 0]}


@pytest.mark.parametrize("entries", [(), ("h",), ("h", "k", "g")])
def test_every_name_is_as_a_module_returns_it(module, call, entries):
    params = module.init()
    state = module.forward(params, **call).state
    call["state"] = {name: state[name] for name in entries}
    values, expected = rnngen.trace(module, params, **call), module.forward(params, **call).outputs
    assert values.keys() == expected.keys()
    for name in expected:
        assert (values[name].shape, values[name].dtype) == (expected[name].shape, expected[name].dtype)
        np.testing.assert_allclose(values[name], expected[name], atol=1e-12, err_msg=name)


@pytest.mark.parametrize(
    ("left_out", "lost"), [("y", {"y", "loss"}), ("model", {"model", "h", "last", "loss"}), ("x", set("xzhg"))]
)
def test_names_that_need_a_missing_input_are_left_out(module, call, left_out, lost):
    values = rnngen.trace(module, module.init(), **call | {left_out: None})
    assert module.spec.outputs.keys() - values.keys() == lost | ({"last", "loss"} if left_out == "x" else set())


@pytest.mark.parametrize(
    "fault",
    [
        {"x": np.zeros((5, 2))},
        {"y": np.zeros((3, 4))},
        {"y": "text"},
        {"k": np.full((3, 5), 3)},
        {"lengths": [6, 0, 0]},
        {"state": {"z": 0}},
        {"state": {"h": np.zeros(2)}},
        {"state": {"k": np.full((3, 2), -2)}},
        {"params": {}},
        {"params": {"E": np.zeros((3, 2))}},
    ],
    ids=str,
)
def test_bad_arguments_get_the_modules_messages(module, call, fault):
    call |= fault
    params = call.pop("params", module.init())
    with pytest.raises((TypeError, ValueError)) as refused:
        module.forward(params, **call)
    with pytest.raises(refused.type, match=re.escape(str(refused.value))):
        rnngen.trace(module, params, **call)


def test_an_unknown_input_is_refused(module, call):
    with pytest.raises(TypeError, match="unknown input 'z'; the model has: x, k, model, y"):
        rnngen.trace(module, module.init(), **call, z=1)


def test_it_needs_no_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    (path := tmp_path / "count.rnn").write_text("a: param\nn[t] = n[t-1] + a\nreturn n", "utf-8")
    assert rnngen.trace(path, {"a": 2}, lengths=[3, 1])["n"].tolist() == [[2, 4, 6], [2, 0, 0]]
    assert rnngen.trace(path, {"a": 2}, lengths=[])["n"].shape == (0, 0)
    path.write_text("W: param[2, 3]\nv = W @ W\nreturn v", "utf-8")
    with pytest.raises(rnngen.ModelError, match=r"count\.rnn:2"):
        rnngen.trace(path, {"W": np.ones((2, 3))}, lengths=[1])
