"""Each formula that overflows as written becomes its stable equal, and nothing else is touched."""

import itertools

import numpy as np
import pytest

import rnngen
from rnngen.compiler.ir.delays import reachable
from rnngen.compiler.ir.ops import bare
from rnngen.compiler.model import analyse
from rnngen.compiler.stabilise import stabilise
from rnngen.compiler.syntax import parse

HEAD = "a: input[3]\nb: input[3]\ny: onehot[3]\np = softmax(a)\ne = exp(a)\n"


def graph(expression):
    return analyse(parse(f"{HEAD}r = {expression}\nreturn r"))


@pytest.mark.parametrize(
    ("written", "stable"),
    [
        ("1 / (1 + exp(-a))", "sigmoid(a)"),
        ("(exp(-a) + 1)**-1", "sigmoid(a)"),
        ("b / (1 + exp(-a))", "b * sigmoid(a)"),
        ("e / (1 + e)", "sigmoid(a)"),
        ("log(1 + exp(a))", "softplus(a)"),
        ("log1p(e)", "softplus(a)"),
        ("log(sigmoid(a))", "logsigmoid(a)"),
        ("log(1 / (1 + exp(-a)))", "logsigmoid(a)"),
        ("log(1 - sigmoid(a))", "logsigmoid(-a)"),
        ("log1p(-sigmoid(a))", "logsigmoid(-a)"),
        ("e / sum(e)", "softmax(a)"),
        ("log(sum(exp(a)))", "logsumexp(a)"),
        ("log(p)", "log_softmax(a)"),
        ("log(p[0])", "log_softmax(a)[0]"),
        ("log(dot(y, p))", "sum(y * log_softmax(a))"),
        ("(exp(a) - exp(-a)) / (exp(a) + exp(-a))", "tanh(a)"),
        ("(exp(a) - 1) / (exp(a) + 1)", "tanh(a / 2)"),
    ],
)
def test_an_overflowing_formula_is_rewritten(written, stable):
    assert bare(stabilise(graph(written)).values["r"]) is bare(graph(stable).values["r"])


@pytest.mark.parametrize(
    "written", ["(a - b) * 1e4", "exp(a - b)", "exp(log(a))", "e * exp(b)", "log(p + 1e-8)", "b / (1 + sigmoid(a))"]
)
def test_other_arithmetic_stays_as_written(written):
    model = graph(written)
    assert stabilise(model).values["r"] is model.values["r"]


@pytest.mark.parametrize("logarithm", ["log(p[T][0])", "log(dot(y[T], p[T]))", "log(p[1] @ y[1])"])
def test_a_pick_from_an_end_is_rewritten_wherever_it_stands_in_the_file(logarithm):
    equations = [f"a = h[t-1] + {logarithm}", "h[t] = tanh(a)", "p[t] = softmax(x[t])"]
    for lines in itertools.permutations(equations):
        text = "\n".join(["x[t]: input[3]", "y[t]: onehot[3]", *lines, "return h"])
        model = stabilise(analyse(parse(text)), for_reading=True)
        used = {node.op.name for node in reachable(model.outputs.values(), model.delays)}
        assert used & {"log", "log_softmax"} == {"log_softmax"}, lines


CELL = "x[t]: input[3]\nW: param[3, 3]\nw: param[3]\nu = W @ x[t]\n"
GATED = "z = sigmoid(u)\nh[t] = z * h[t-1] + (1 - z) * tanh(u)\n"
DECAYING = "h[t] = exp(-softplus(u) * exp(w)) * h[t-1] + u\n"


@pytest.mark.parametrize(
    "equations",
    [
        GATED + "r = h / sqrt(sum(h**2))",
        GATED + "r = W @ h / exp(w)",
        GATED + "r = h / sum(abs(h)) + x[t] / dot(w, h)",
        GATED + "r = exp(w) * h / sqrt(mean((exp(w) * h)**2) + 1e-6)",
        GATED + "a = exp(dot(w, h))\ns = W @ total(a / total(a) * h)\nr = s / sqrt(mean(s**2) + 1e-6)",
        GATED + "e = exp(dot(w, h))\nr = total(e * h) / total(e)",
        DECAYING + "r = (W @ h) / sqrt(mean((W @ h)**2) + 1e-6)",
        DECAYING + "r = (x[t] - W @ h) / exp(u)",
        "P = w**2 * h[t-1] + exp(w)\nS = P + exp(-w)\nh[t] = P - P**2 / S\nr = log(S)",
        "h[t] = sigmoid(w) * h[t-1] + (1 - sigmoid(w)) * x[t]**2\nr = log(h)",
        "m[t] = max(u, m[t-1])\nh[t] = exp(m[t-1] - m[t]) * h[t-1] + exp(u - m[t])\nr = 1 / h",
    ],
    ids=[
        "norm",
        "temperature",
        "other norms",
        "gain",
        "pooled norm",
        "attention",
        "rms norm",
        "residual",
        "kalman",
        "smoothing",
        "own scale",
    ],
)
def test_a_recurrence_that_stays_in_range_pays_nothing(equations):
    model = stabilise(analyse(parse(f"{CELL}{equations}\nreturn r")))
    assert [name for name, state in model.states.items() if state.extends] == []


@pytest.mark.parametrize(
    ("root", "power"), [("sqrt(exp(a))", 0.5), ("sqrt(sigmoid(a))", 0.5), ("sigmoid(a)**(1/16)", 1 / 16)]
)
def test_a_root_of_an_exponential_that_float32_cannot_hold(root, power):
    model = rnngen.compile_text(f"a: param\nloss[t] = {root}")
    loss, grads, _ = model.loss_and_grad({"a": -120}, lengths=[1])
    np.testing.assert_allclose([loss, grads["a"]], np.exp(-120 * power) * np.array([1, power]), rtol=1e-4)
    assert rnngen.check(model).ok
