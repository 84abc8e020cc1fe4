"""What a logarithm or a quotient reads may be far outside float32, however it was built from exponentials.

The values stay inside float64, so that the reference can compute each spelling as it is written.
"""

import pickle

import numpy as np
import pytest

import rnngen
from tests.module.support import assert_close, assert_same_bits, compiled, cotangents_for, reference_of

pytestmark = pytest.mark.filterwarnings("ignore:.*reads:rnngen.ModelWarning")  # the models share their first lines

RNG = np.random.default_rng(0)


def model_of(head, spellings):
    lines = [f"out{number} = {spelling}" for number, spelling in enumerate(spellings)]
    return compiled("\n".join([head, *lines, f"return {', '.join(f'out{n}' for n in range(len(lines)))}"]))


def checked(model, params=None, tolerance=1e-4, **inputs):
    """The outputs, once they and the gradients by the parameters and inputs have matched the reference."""
    params = model.init() | (params or {})
    inputs = {name: np.float32(value) if name != "lengths" else value for name, value in inputs.items()}
    batch, steps = next(iter(inputs.values())).shape[:2]
    cotangents, _ = cotangents_for(model, batch, steps)
    found = []
    for each in (model, reference_of(model)):
        outputs, _, pullback = each.vjp(params, **inputs)
        gradients = pullback(cotangents, inputs=True)
        found.append({"outputs": outputs, "params": gradients.params, "inputs": gradients.inputs})
    assert_close(*found, tolerance)
    return list(found[0]["outputs"].values())


def test_sums_along_an_axis():
    spellings = [
        "log(sum(exp(M), axis=1))",
        "log(3 * mean(E.T, axis=0))",
        "log(E @ repeat(1, 3))",
        "log(repeat(1, 3) @ exp(M.T / 2)**2)",
        "log(E[t][:, 0] + E[t][:, 1] + E[t][:, 2])",
        "log(sum(2**(M / log(2)), axis=-1))",
        "log(diag(E @ outer(repeat(1, 3), repeat(1, 3))))",
        "concat(log(cumsum(E[t][0]))[2], log(sum(E[t][1])), log(sum(E[t][2:])))",
    ]
    M = RNG.uniform(-1, 1, (2, 4, 3, 3)) + np.array([[200], [-200], [0]])
    for output in checked(model_of("M[t]: input[3, 3]\nE = exp(M)", spellings), M=M):
        np.testing.assert_allclose(output, np.logaddexp.reduce(M, axis=-1), atol=1e-4)


def test_quotients_by_sums_along_an_axis():
    spellings = [
        "E / sum(E, axis=1)[:, None]",
        "(E.T / sum(E.T, axis=0)[None, :]).T",
        "E * (1 / Z)[:, None]",
        "Z[:, None]**-1 * exp(M)",
        "diag(1 / Z) @ E",
        "E / max(Z, min(E[t][:, 0], 1e-9))[:, None]",
        "E / (3 * mean(E, axis=1)[:, None] + 1e-30 * Z[:, None])",
    ]
    M = np.broadcast_to([[88.0], [0], [-150]], (1, 2, 3, 3))
    for output in checked(model_of("M[t]: input[3, 3]\nE = exp(M)\nZ = sum(E, axis=1)", spellings), M=M):
        np.testing.assert_allclose(output, 1 / 3, rtol=1e-5)


@pytest.mark.parametrize("lowest", [83, 85, -120, 300])
def test_sums_over_time(lowest):
    head = "e[t]: input\nx[t]: input[2]\nW: param[2, 2]\nh[t] = tanh(W @ x[t])\nw[t] = exp(e[t])\nz[t] = z[t-1] + w[t]"
    spellings = [
        "total(exp(e[t]) / total(exp(e[t])) * h[t])",
        "total(w[t] * h[t]) / total(w[t])",
        "total(w[t] * h[t]) * (1 / z[T])",
        "log(total(exp(e[t])))",
        "log(T * (total(w[t]) / T))",
        "log(z[T])",
    ]
    e = RNG.uniform(lowest, lowest + 1, (2, 100))
    outputs = checked(model_of(head, spellings), e=e, x=RNG.standard_normal((2, 100, 2)))
    np.testing.assert_allclose(outputs[3:], 3 * [np.logaddexp.reduce(e, axis=1)], rtol=1e-6)


def test_mixtures():
    head = "x[t]: input\na: param[2]\nm: param[2] = 0\ns: param[2] = 0\nd = exp(-(x - m)**2 / 2)\np = sigmoid(a[0])"
    spellings = [
        "-log(sum(softmax(a) * exp(-(x - m)**2 / 2)))",
        "-log(dot(exp(a) / sum(exp(a)), d))",
        "-log(p * d[t][0] + (1 - p) * d[t][1])",
        "-log(mean(exp(-((x - m) / exp(s))**2 / 2) / exp(s)))",
        "-log(sum(a**2 * d) / sum(a**2))",
    ]
    np.testing.assert_allclose(checked(model_of(head, spellings), x=[[15, -15]]), 112.5, rtol=1e-6)


def test_a_zero_weight_on_the_largest_term():
    spellings = [
        "log(sum(mask * exp(a)))",
        "log(dot(exp(a), mask) + 1e-20)",
        "log(sum(where(mask > 0, exp(a), 0)))",
        "log(sum(exp(a + log(mask))))",
        "1 + log(exp(a[t][1] - 1) / (mask * exp(a) / sum(mask * exp(a)))[1])",
    ]
    model = model_of("a[t]: input[3]\nmask: fixed[3]", spellings)
    outputs = checked(model, {"mask": np.float32([0, 1, 1])}, a=[[[300, 1, 1]]])
    np.testing.assert_allclose(outputs, 1 + np.log(2), rtol=1e-6)


def test_a_value_of_zero_that_has_all_the_attention():
    head = "e[t]: input\nx[t]: input\nb: param = 0\nh = tanh(x[t] + b)\nw = exp(e[t])\nm = where(e[t] < 0, 1, 0)"
    checked(model_of(head, ["total(w * h) / total(w)", "(1 / total(w)) * total(x * w)"]), e=[[50, -50]], x=[[0, 1]])
    masked = model_of(head, ["total(m * h * w) / total(where(m > 0, w, 0))", "total(w * (m * h)) / total(m * w)"])
    checked(masked, e=[[-50, -49, 200]], x=[[0, 1, 1]])


DELAYED = "o[t]: input[3]\ny[t]: onehot[3]\np[t] = softmax(o[t])\np[0] = 1/3\nq[t] = sigmoid(o[t])\nq[0] = 1/2"
READS = [
    "-sum(y[t] * log(p[t-1]))",
    "-log(dot(y[t], p[t-2]))",
    "log(p[t-1][1] * q[t-1][1])",
    "p[t-1][1] / (p[t-1][1] + p[t-1][2])",
]


def logits(steps=6):
    return np.float32(RNG.uniform(-1, 1, (2, steps, 3)) + np.array([50, -50, -50])), RNG.integers(3, size=(2, steps))


def test_probabilities_at_another_step():
    o, y = logits()
    checked(model_of(DELAYED, READS), o=o, y=y)


def test_complements_at_another_step():
    model = model_of(DELAYED, ["log(1 - q[t-1])", "log1p(-q[t-1])", "concat(log(1 - q[t-1][0]), log(-q[t-1][1:] + 1))"])
    o = np.float32([[[50, 12, -50], [200, 3, 0], [0, 0, 0]]])
    before = np.concatenate([np.zeros((1, 1, 3)), o[:, :-1]], axis=1)
    outputs, _, pullback = model.vjp({}, o=o)
    for name, output in outputs.items():
        np.testing.assert_allclose(output, -np.logaddexp(0, before), rtol=1e-5, atol=1e-7)
        slopes = pullback({name: np.ones(o.shape)}, inputs=True).inputs["o"]
        np.testing.assert_allclose(slopes[:, :-1], -1 / (1 + np.exp(-before[:, 1:])), rtol=1e-5, atol=1e-7)


RECURRENCES = """
o[t]: input[3]
A: param[3, 3] = uniform(0.1, 1)
w: param[3]
alpha[t] = (A.T @ alpha[t-1]) * exp(o[t] / 5 - 20)
alpha[0] = concat(1, 0, 0)
num[t] = exp(-exp(w)) * num[t-1] + exp(2 * o[t]) * sin(o[t])
den[t] = exp(-exp(w)) * den[t-1] + exp(2 * o[t])
"""
OF_RECURRENCES = ["log(sum(alpha[t]))", "alpha[t] / sum(alpha[t])", "num[t] / den[t]"]


def test_recurrences():
    model = model_of(RECURRENCES, OF_RECURRENCES)
    left_to_right = np.triu(model.init()["A"]) * [1, 1, 1e-3]
    checked(model, o=logits(20)[0], lengths=[20, 7])
    checked(model, {"A": np.float32(left_to_right)}, o=logits(20)[0][..., ::-1] / 10)


TWO_STATES = "o[t]: input[2]\nA: param[2, 2]\nalpha[0] = 0.5\nu = (exp(A).T @ alpha[t-1]) * exp(o[t])\n"
FILTERS = {"unscaled": TWO_STATES + "alpha[t] = u", "scaled": TWO_STATES + "alpha[t] = u / sum(u)"}
SWITCHING = np.array([[[0, -60]] * 3 + [[-160, -100]] * 4] * 20)


def leaking(leak):
    return {"A": np.float32([[0, leak], [leak, 0]])}


@pytest.mark.parametrize("leak", [-5, -24, -26, -120])
@pytest.mark.parametrize("head", FILTERS.values(), ids=FILTERS)
def test_a_state_that_falls_far_behind_and_comes_back(head, leak):
    """Moderate weights take one scale for all states, and the others one for each."""
    for batch in (SWITCHING[:1], SWITCHING):
        checked(model_of(head, ["log(sum(u)) / 100"]), leaking(leak), o=batch)


@pytest.mark.parametrize("leaks", [(-120, -120, -120), (-120, -5, -120), (-5, -120, -5)])
def test_a_scaled_filter_carries_its_state_from_one_kind_of_weights_to_the_other(leaks):
    model = model_of(FILTERS["scaled"], ["log(sum(u)) / 100"])
    both, states = (model, reference_of(model)), (None, None)
    for leak, block in zip(leaks, np.split(SWITCHING[:2], [3, 4], axis=1), strict=True):
        results = [each.forward(leaking(leak), o=block, state=state) for each, state in zip(both, states, strict=True)]
        found, states = zip(*results, strict=True)
        assert_close(*found, 1e-4)


@pytest.mark.parametrize("model", [(DELAYED, READS), (RECURRENCES, OF_RECURRENCES)], ids=["delays", "recurrences"])
def test_blocks_and_streams_carry_what_the_state_cannot_hold(model):
    model = model_of(*model)
    params, (o, y) = model.init(), logits(12)
    inputs = {name: value for name, value in {"o": o, "y": y}.items() if name in model.spec.inputs}
    whole = model.forward(params, **inputs)
    first = model.forward(params, **{name: value[:, :7] for name, value in inputs.items()})
    assert all(np.isfinite(output).all() for output in whole.outputs.values())
    assert tuple(first.state) == tuple(model.spec.state)
    for state in (first.state, first.state.copy() | {}, pickle.loads(pickle.dumps(first.state))):
        second = model.forward(params, **{name: value[:, 7:] for name, value in inputs.items()}, state=state)
        assert_same_bits(second, whole._replace(outputs={name: out[:, 7:] for name, out in whole.outputs.items()}))
    stream = model.stream(params)
    for t in range(12):
        step = stream.step(**{name: value[0, t] for name, value in inputs.items()})
        assert_same_bits(step, {name: value[0, t] for name, value in whole.outputs.items()})


def test_a_state_that_the_caller_changes_is_read_as_it_is():
    model, (o, y) = model_of(DELAYED, READS), logits()
    state = model.forward({}, o=o, y=y).state
    carried = model.forward({}, o=o, y=y, state=state).outputs["out0"]
    state["p"][0] = 1 / 3
    changed = model.forward({}, o=o, y=y, state=state).outputs["out0"]
    assert changed[0, 0] == pytest.approx(np.log(3)) and changed[1, 0] == carried[1, 0] < np.inf


def test_the_gradient_by_a_carried_state_is_by_its_own_entry():
    model = model_of(DELAYED, ["log(1 - q[t-1])", "log(p[t-1])"])
    o = np.float32([[[8, 0, -62]]])
    state = model.forward({}, o=o).state
    g = model.vjp({}, o=o, state=state).pullback({"out0": np.ones(o.shape), "out1": np.ones(o.shape)})
    np.testing.assert_allclose(g.state["p"], 1 / state["p"], rtol=1e-4)
    np.testing.assert_allclose(g.state["q"], -1 - np.exp(o[0]), rtol=1e-4)


def test_a_state_at_the_end_of_the_range():
    model = model_of(RECURRENCES, OF_RECURRENCES)
    o, state = np.zeros((1, 1, 3)), {"alpha": np.full((1, 3), np.finfo(np.float32).max)}
    results = (each.forward(model.init(), o=o, state=state).outputs for each in (model, reference_of(model)))
    assert_close(*results)


@pytest.mark.parametrize("read", ["z[t-1]", "z[t-2]"])
def test_the_gradient_by_a_state_whose_boundary_is_out_of_range(read):
    text = f"e[t]: input\ns: param = -100\nz[t] = {read} + exp(e[t])\nz[0] = exp(s)\nl = log(z)\nreturn l"
    model, cotangents = compiled(text), {"l": np.ones((1, 3))}
    gradients = (m.vjp(model.init(), e=[[-40, -45, 1]]).pullback(cotangents) for m in (model, reference_of(model)))
    assert_close(*gradients)


def test_a_cotangent_on_a_large_final_state():
    model = compiled(
        "e[t]: input[3]\nA: param[3, 3] = 0\na[t] = (exp(A) @ a[t-1]) * exp(e[t])\na[0] = 1\nl = log(a[T])\nreturn l"
    )
    e, ones = [[[20, 18, 0], [55, 55, 55], [0, 0, 0]]], {"a": np.ones((1, 3))}
    assert_close(*(m.vjp(model.init(), e=e).pullback({}, state=ones).params for m in (model, reference_of(model))))


@pytest.mark.parametrize("start", [100, -110, 75, 3])
def test_boundary_values(start):
    head = (
        "e[t]: input\ns: param\nz[t] = z[t-1] * exp(e[t])\nz[0] = exp(s)\nu[t] = u[t+2] * e[t]\nu[T+1] = exp(s * e[1])"
    )
    model = model_of(head, ["log(z[T])", "log(z[t-1])", "log(u[t])", "z[t] / z[t-1]"])
    checked(model, {"s": np.float32(start)}, e=[[1, 0.5, 2], [1, 2, 1]], lengths=[3, 2])


@pytest.mark.parametrize("score", [50, 100])
def test_activations_that_exponentials_weigh(score):
    head = "e[t]: input\nx[t]: input[2]\nv: param[2] = 1\nw = exp(e[t])\nh = tanh(v * x[t])\nn[t] = n[t-1] + w * h"
    spellings = [
        "n * x / max(abs(dot(n, x)), 1)",
        "n / sqrt(mean(n**2) + 1e-6)",
        "log(1 + total(w * (1 + h)))",
        "total(w * h)**2 / total(w)**2",
        "(total(w * h) + v) / (total(w) + 1)",
        "log(1 + total(exp(e[t] - max(v, 0))))",
    ]
    checked(model_of(head, spellings), e=score + RNG.uniform(0, 1, (2, 3)), x=RNG.uniform(0.5, 1, (2, 3, 2)))


def test_trained_likelihoods_of_unknown_sign():
    head = "y[t]: onehot[2]\nA: param[2, 2]\nB: param[2, 2] = uniform(0.001, 0.002)\n"
    head += "a[t] = (sigmoid(A) @ a[t-1]) * (B @ y[t])\na[0] = 1"
    model = model_of(head, ["log(sum(a[T]))", "a[t] / sum(a[t])"])
    checked(model, y=RNG.integers(2, size=(2, 40)))


def test_a_mask_is_no_floor():
    head = "e[t]: input[2]\nm[t]: input\nP: param[2, 2] = 0.5\np = softmax(e[t])\n"
    head += "c[t] = (P.T @ c[t-1] + m[t]) * p[t][1]\nd[t] = (P.T @ d[t-1] + m[t] * softmax(P[0])) * p[t][1]"
    model = model_of(head, ["log(m * p + (1 - m))", "log(sum(c[T]))", "log(sum(d[T]))"])
    outputs = model.forward(model.init(), e=np.tile([60, -60], (1, 3, 1)), m=[[1, 0, 0]]).outputs
    np.testing.assert_allclose(
        [outputs["out0"][0, 0, 1], *outputs["out1"], *outputs["out2"]], [-120, np.log(2) - 360, -360]
    )


@pytest.mark.parametrize("gap", [0.5, 12, 20, 200])
def test_one_less_a_softmax(gap):
    head = "a[t]: input[3]\ny[t]: onehot[3]\np = softmax(a[t])"
    model = model_of(head, ["log(1 - p)[0]", "log1p(-p[t][0])", "log(1 - dot(y, p))", "log1p(-p)[1]"])
    outputs, _, pullback = model.vjp({}, a=[[[gap, 0, 0]]], y=[[0]])
    others = np.log(2) - np.logaddexp(gap, np.log(2))
    for name in ("out0", "out1", "out2"):
        assert outputs[name] == pytest.approx(others, rel=1e-5)
        slopes = pullback({name: [[1]]}, inputs=True).inputs["a"]
        np.testing.assert_allclose(slopes[0, 0], np.expm1(others) * np.array([1, -0.5, -0.5]), rtol=1e-5)
    assert outputs["out3"] == pytest.approx(np.log1p(-np.exp(others) / 2), rel=1e-5, abs=1e-37)


def test_fit_carries_such_a_state_across_truncation():
    text = "x[t]: input\nm: param = 0\nz[t] = z[t-1] * exp(-(x[t] - m)**2)\nz[0] = 1\nloss[t] = log(z[t-1] / z[t])"
    data = {"x": [np.full(steps, 6.0) for steps in (12, 8, 12)]}
    _, history = rnngen.fit(compiled(text), data, epochs=1, truncate=4, lr=1e-9, progress=False)
    assert history.batch_loss == pytest.approx([36, 36, 36], rel=1e-5)


def test_an_empty_sequence_has_an_empty_sum():
    model = compiled("e[t]: input\ns[t] = s[t-1]\ns[0] = log(2 + total(exp(e[t])))\nreturn s")
    state = model.forward({}, e=np.full((2, 3), 100), lengths=[3, 0]).state
    np.testing.assert_allclose(state["s"], [100 + np.log(3), np.log(2)], rtol=1e-6)
