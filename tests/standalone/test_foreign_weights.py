"""The code in docs/realtime.md that converts PyTorch's and Keras's weights, run through to exported C."""

import ctypes
import re
from pathlib import Path

import numpy as np
import pytest

import rnngen

D, H, STEPS = 3, 5, 12
X = np.random.default_rng(0).normal(size=(STEPS, D)).astype(np.float32)


@pytest.fixture(scope="module")
def documented():
    page = (Path(__file__).parents[2] / "docs/realtime.md").read_text("utf-8")
    (code,) = (block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "def from_torch" in block)
    names = {}
    exec(code, names)
    return names


def run_exported(cell, params, tool, folder):
    export = rnngen.export(cell, params, folder, name="m", D=D, H=H)
    tool("cc", "-shared", "-fPIC", export.source, "-o", "m.so", "-lm")
    library, state, h = ctypes.CDLL(folder / "m.so"), np.empty(max(export.footprint.state)), np.empty((STEPS, H), "f4")
    library.m_reset(state.ctypes)
    assert library.m_run(state.ctypes, ctypes.c_size_t(STEPS), X.ctypes, h.ctypes) == 0
    return h


def run_as_keras(cell, kernel, recurrent_kernel, bias):
    """The arithmetic of Keras's LSTM and GRU layers with their default options."""

    def sigmoid(a):
        return 1 / (1 + np.exp(-a))

    h = c = np.zeros(H)
    for x in X:
        if cell == "lstm":
            i, f, g, o = np.split(x @ kernel + h @ recurrent_kernel + bias, 4)
            c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(c)
        else:
            x_z, x_r, x_n = np.split(x @ kernel + bias[0], 3)
            h_z, h_r, h_n = np.split(h @ recurrent_kernel + bias[1], 3)
            z = sigmoid(x_z + h_z)
            h = z * h + (1 - z) * np.tanh(x_n + sigmoid(x_r + h_r) * h_n)
        yield h


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_from_torch(documented, tool, tmp_path, cell):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layer = getattr(torch.nn, cell.upper())(D, H)
    params = documented["from_torch"](layer.state_dict(prefix="rnn."), cell, prefix="rnn.")
    expected = layer(torch.from_numpy(X))[0].detach().numpy()
    np.testing.assert_allclose(run_exported(cell, params, tool, tmp_path), expected, atol=1e-6)


@pytest.mark.parametrize(("cell", "bias"), [("lstm", (4 * H,)), ("gru", (2, 3 * H))])
def test_from_keras(documented, tool, tmp_path, cell, bias):
    random = np.random.default_rng(1)
    weights = [random.uniform(-1, 1, shape) for shape in ((D, bias[-1]), (H, bias[-1]), bias)]
    actual = run_exported(cell, documented["from_keras"](weights, cell), tool, tmp_path)
    np.testing.assert_allclose(actual, list(run_as_keras(cell, *weights)), atol=1e-6)
