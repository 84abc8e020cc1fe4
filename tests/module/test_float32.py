"""Expressions that are right on paper and go wrong in float32 when they are rewritten or taken literally.

They share a few models, in which each case has inputs and an output of its own.
"""

import math
import re
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

import rnngen
from tests.module.support import CAUSAL, compiled, draw, reference_of

WIDTH = 19  # more than the widest vector, and a multiple of none
INF, NAN = math.inf, math.nan


class Case(NamedTuple):
    """Statements that end in an expression of `a` and perhaps `b`, and rows of (a, b, value, slope by a)."""

    text: str
    rows: list


def logistic(a):
    return 0.5 + 0.5 * math.tanh(a / 2) if a > 0 else math.exp(a) / (1 + math.exp(a))


def softplus(a):
    return max(a, 0) + math.log1p(math.exp(-abs(a)))


def spelled(rows, *texts):
    return [Case(text, rows) for text in texts]


def at(points, value, slope):
    return [(a, 0, value(a), slope(a)) for a in map(float, np.float32(points))]


FAR = [-1e30, -1e4, -89, -20, 0, 3, 89, 1e4, 1e30]
CASES = [
    *spelled(
        at(
            [4, 4.2, 5, -9],
            lambda a: logistic(25 * (a - 4)),
            lambda a: 25 * logistic(25 * (a - 4)) * logistic(100 - 25 * a),
        ),
        "1/(1 + exp(-25*(a - 4.0)))",
        "(exp((4.0 - a)/0.04) + 1.0)**-1",
        "e = exp(-25.0*(a - 4)); 1/(e + 1)",
    ),
    *spelled([(4096 + 2**-11, 4096, 1e4 * 2**-11, 1e4), (3e38, 3e38, 0, 1e4)], "(a - b)*1e4", "10000*(-b + a)"),
    *spelled([(1000, 1000, 1, 1), (-1000, -1001, math.e, math.e)], "exp(a - b)", "d = b - a; exp(-d)"),
    *spelled([(2, 0, 2, 1), (-1, 0, NAN, None)], "exp(log(a))", "l = log(a); exp(l)", "sqrt(a)**2"),
    *spelled([(1e30, 1e30, 1e30, 1), (1e-30, 1e-30, 1e-30, 1)], "a / b * b", "b * (a / b)"),
    *spelled(
        at(FAR, logistic, lambda a: logistic(a) * logistic(-a)),
        "sigmoid(a)",
        "1/(1 + exp(-a))",
        "1.0/(exp(-1*a) + 1)",
        "exp(a)/(1 + exp(a))",
        "e = exp(a); e/(e + 1)",
    ),
    *spelled(at(FAR, lambda a: 3 * logistic(a), lambda a: 3 * logistic(a) * logistic(-a)), "3/(1 + exp(-a))"),
    *spelled(
        at(FAR, softplus, logistic), "softplus(a)", "log(1 + exp(a))", "log1p(exp(a))", "e = exp(a); log(e + 1.0)"
    ),
    *spelled(
        at(FAR, lambda a: -softplus(-a), lambda a: logistic(-a)),
        "logsigmoid(a)",
        "log(sigmoid(a))",
        "p = sigmoid(a); log(p)",
        "log(1/(1 + exp(-a)))",
        "-log(1 + exp(-a))",
    ),
    *spelled(
        at(FAR, lambda a: -softplus(a), lambda a: -logistic(a)),
        "log(1 - sigmoid(a))",
        "p = sigmoid(a); q = 1.0 - p; log(q)",
        "log(-sigmoid(a) + 1)",
        "log1p(-sigmoid(a))",
        "log(1 - 1/(1 + exp(-a)))",
    ),
    *spelled(
        [(1e4, 0, 1e4, 1), (1e4, 1, 0, 0), (-1e4, 1, 1e4, -1), (-1e4, 0, 0, 0)],
        "p = sigmoid(a); -(b*log(p) + (1 - b)*log(1 - p))",
    ),
    *spelled(
        [(-1, 0, -1, 1), (0, 0, 0, 1), (4, 0, 2, 0.25)],
        "where(a > 0, sqrt(a), a)",
        "r = sqrt(a); where(a > 0, r, a)",
        "where(a <= 0, a, a**0.5)",
        "r = sqrt(a); where(0 < a, r*r/r, a)",
        "where(a > 0, exp(log(a)/2), a)",
    ),
    *spelled(
        [(0, 0, 1, 0), (2, 0, math.sin(2) / 2, math.cos(2) / 2 - math.sin(2) / 4)], "where(abs(a) > 0, sin(a)/a, 1)"
    ),
    *spelled([(200, 0, 200, 1), (-1, 0, math.expm1(-1), 1 / math.e)], "where(a > 0, a, exp(a) - 1)"),
    *spelled([(200, 0, 5, 0), (0, 0, 1, 1)], "min(exp(a), 5)", "clip(exp(a), 0, 5)"),
    *spelled(
        [(-1, 0, 0, 0), (4, 0, 2, 0.25)],
        "sqrt(max(0, a))",
        "sqrt(relu(a))",
        "m = max(a, 0); m**0.5",
        "sqrt(clip(a, 0, 9))",
    ),
    *spelled([(0, 2, 0, 0), (-3, 2, 9, -6)], "a**b", "a**2", "a**2.0", "abs(a)**b"),
    *spelled([(2, 0, 0, 0)], "b**a"),
    *spelled([(1, 0, 0, 0), (math.e, 0, 1, 1 / math.e)], "abs(log(a))", "l = log(a); max(l, -l)"),
    *spelled([(0, 0, 0, 0), (-0.0, 0, 0, 0)], "relu(a)", "abs(a)"),
    *spelled([(0, 0, 0, 0.5)], "max(a, b)", "min(0, a)", "clip(a, 0, 1)", "clip(a, -1, b)"),
    *spelled(
        at([1, -3e10], lambda a: 1e20 * a, lambda a: 1e20), "10**20 * a", "a * 100000000000000000000", "a / 1e-20"
    ),
    *spelled([(1e-30, 0, 1e30, None)], "1e30 * (1e30 * a)", "a * 1e30 * 1e30"),
    *spelled(at([1e-6, -1e-20], float, lambda a: 1), "tanh(a)", "sin(a)", "expm1(a)", "log1p(a)"),
]


def equations(case, suffix):
    *statements, last = case.text.split("; ")
    own = "|".join(["a", "b", *(statement.split()[0] for statement in statements)])
    text = "\n".join([*statements, f"out{suffix}[t] = {last}"])
    return re.sub(rf"\b({own})\b", rf"\g<1>{suffix}[t]", text)


@pytest.fixture(scope="module")
def results():
    """For each case its values and slopes, [row][element], from the generated C and from the reference."""
    rows = max(len(case.rows) for case in CASES)
    lines, inputs = [], {}
    for number, case in enumerate(CASES):
        lines.append(equations(case, number))
        for column, name in enumerate((f"a{number}", f"b{number}")):
            if f"{name}[t]" in lines[-1]:
                lines.insert(0, f"{name}[t]: input[{WIDTH}]")
                values = np.resize(np.float32([row[column] for row in case.rows]), rows)
                inputs[name] = np.broadcast_to(values[None, :, None], (1, rows, WIDTH))
    returned = ", ".join(f"out{number}" for number in range(len(CASES)))
    with mock.patch("rnngen.compiler.builder.package.Verifier") as verifier:  # it would search long for finite values
        verifier.return_value.check.return_value.warning = None
        module = compiled("\n".join([*lines, f"return {returned}"]))
    found = {}
    for name, model in (("C", module), ("reference", reference_of(module))):
        outputs, _, pullback = model.vjp({}, **inputs)
        slopes = pullback({name: np.ones_like(value) for name, value in outputs.items()}, inputs=True).inputs
        found[name] = [(outputs[f"out{number}"][0], slopes[f"a{number}"][0]) for number in range(len(CASES))]
    return found


@pytest.mark.parametrize("number", range(len(CASES)), ids=[case.text for case in CASES])
def test_value_and_slope(results, number):
    for (a, _, value, slope), values, slopes in zip(CASES[number].rows, *results["C"][number], strict=False):
        np.testing.assert_allclose(values, value, rtol=2e-6, atol=2e-38, err_msg=f"value at {a}")
        if slope is not None:  # that of a saturated function comes from its rounded value
            np.testing.assert_allclose(slopes, slope, rtol=1e-5, atol=2e-6, err_msg=f"slope at {a}")


def test_the_reference_has_the_same_slopes_at_kinks(results):
    kinks = [number for number, case in enumerate(CASES) if case.rows[0][:3] == (0, 0, 0)]
    assert kinks
    for number in kinks:
        assert (results["reference"][number][1][0] == CASES[number].rows[0][3]).all(), CASES[number].text


CROSS_ENTROPIES = [
    "-sum(y[t] * log(softmax({o})))",
    "-sum(log(yhat[t]) * y[t])",
    "-dot(y[t], log_softmax({o}))",
    "logsumexp({o}) - y[t] @ {o}",
    "-sum(soft[t] * log(softmax({o})))",
    "-log(dot(y[t], softmax({o})))",
    "-sum(y[t] * log(exp({o}) / sum(exp({o}))))",
    "log(sum(exp({o}))) - dot(y[t], {o})",
]
FUNCTIONS = {
    "tanh(v[t])": np.tanh,
    "sigmoid(v[t])": lambda v: 1 / (1 + np.exp(-v)),
    "exp(v[t])": np.exp,
    "relu(v[t])": lambda v: np.maximum(v, 0),
    "max(v[t], 1)": lambda v: np.maximum(v, 1),
    "max(1, v[t])": lambda v: np.maximum(v, 1),
    "min(v[t], 1)": lambda v: np.minimum(v, 1),
    "clip(v[t], -1, 1)": lambda v: np.clip(v, -1, 1),
    "softplus(v[t])": lambda v: np.logaddexp(v, 0),
}


@pytest.fixture(scope="module")
def mixed():
    lines = [f"y[t]: onehot[{WIDTH}]", f"soft[t]: input[{WIDTH}]", f"v[t]: input[{WIDTH}]", "yhat[t] = softmax(o1[t])"]
    for number, text in enumerate(CROSS_ENTROPIES):
        lines += [f"o{number}[t]: input[{WIDTH}]", f"entropy{number}[t] = {text.format(o=f'o{number}[t]')}"]
    lines += [f"f{number}[t] = {text}" for number, text in enumerate(FUNCTIONS)]
    lines += [f"W: param[{WIDTH}, {WIDTH}]", f"c: param[{WIDTH}] = 0"]
    lines += ["h[t] = relu(W @ h[t-1] + v[t] + c)", "g[t] = max(W @ g[t-1] + v[t], 0)"]
    outputs = [f"entropy{n}" for n in range(len(CROSS_ENTROPIES))] + [f"f{n}" for n in range(len(FUNCTIONS))]
    return compiled("\n".join([*lines, f"return h, g, {', '.join(outputs)}"]))


def zero_inputs(module, batch, steps):
    return {name: np.zeros(array.full_shape(batch, steps), int) for name, array in module.spec.inputs.items()}


@pytest.mark.parametrize("number", range(len(CROSS_ENTROPIES)), ids=CROSS_ENTROPIES)
def test_cross_entropy_of_huge_logits(mixed, number):
    logits = np.full((1, 3, WIDTH), -1e4)
    logits[..., 4], logits[..., 5] = 1e4, 0
    labels = np.array([[4, 5, 18]])
    onehot = np.eye(WIDTH)
    inputs = zero_inputs(mixed, 1, 3) | {f"o{number}": logits, "y": labels, "soft": onehot[labels]}
    outputs, _, pullback = mixed.vjp(mixed.init(), **inputs)
    np.testing.assert_allclose(outputs[f"entropy{number}"], [[0, 1e4, 2e4]])
    slopes = pullback({f"entropy{number}": np.ones((1, 3))}, inputs=True).inputs[f"o{number}"]
    np.testing.assert_allclose(slopes, onehot[4] - onehot[labels], atol=1e-6)


def test_cross_entropy_of_huge_logits_as_the_models_loss():
    module = compiled(CAUSAL)
    params, inputs = module.init(), draw(module.spec.inputs, 3, 4)
    params["V"] *= 1e5
    outputs = module.forward(params, **inputs).outputs
    loss, grads, _ = module.loss_and_grad(params, **inputs)
    assert 1e4 < loss < INF
    by_logits = outputs["p"] - np.eye(7)[inputs["y"]]
    np.testing.assert_allclose(grads["V"], np.einsum("btk,bth->kh", by_logits, outputs["h"]), atol=1e-5)


@pytest.mark.parametrize("special", [NAN, INF, -INF, 90, -90, 1e30, -1e30])
def test_special_values_in_each_lane(mixed, special):
    v = np.where(np.eye(WIDTH)[:, None], special, 0.25).astype(np.float32)
    outputs = mixed.forward(mixed.init(), **zero_inputs(mixed, WIDTH, 1) | {"v": v}).outputs
    for number, (text, function) in enumerate(FUNCTIONS.items()):
        with np.errstate(all="ignore"):
            expected = function(v.astype(float)).astype(np.float32)
        np.testing.assert_allclose(outputs[f"f{number}"], expected, rtol=1e-6, atol=2e-38, err_msg=text)
    assert not (np.abs(outputs["f0"]) > 1).any() and not ((outputs["f1"] < 0) | (outputs["f1"] > 1)).any()


def test_every_unit_on_its_kink(mixed):
    params, ones = mixed.init() | {"W": np.zeros((WIDTH, WIDTH))}, np.ones((2, 4, WIDTH))
    for model in (mixed, reference_of(mixed)):
        pullback = model.vjp(params, **zero_inputs(mixed, 2, 4)).pullback
        assert not pullback({"h": ones}).params["c"].any()
        assert (pullback({"g": ones}, inputs=True).inputs["v"] == 0.5).all()


@pytest.mark.parametrize("constant", ["1e50", "10**50", "-1e39", "BIG"])
def test_a_constant_beyond_float32_is_a_located_error(constant):
    with pytest.raises(rnngen.ModelError, match=r"(?s):[13]:\d+: .*float32"):
        rnngen.compile_text(f"BIG = 1e25 * 1e25\nx[t]: input[3]\nh[t] = x[t] * {constant}\nreturn h\n")
