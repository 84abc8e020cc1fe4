"""The reference's values and conventions, against numbers that can be worked out by hand."""

import re
import textwrap
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rnngen.compiler.reference
from rnngen.compiler.reference import Reference, Rounding
from rnngen.compiler.syntax import parse

NAN = float("nan")


def reference(text, rounding=None):
    return Reference(parse(textwrap.dedent(text)), rounding)


def test_a_recurrence_with_padding_and_an_empty_sequence():
    model = reference("x[t]: input\na: param\nh[t] = 2 * h[t-1] + x[t]\nh[0] = a\ns = h[T] + T\nreturn h, s")
    x = [[1, 2, 3], [5, NAN, NAN], [NAN, NAN, NAN]]
    outputs, state, pullback = model.vjp({"a": 1}, x=x, lengths=[3, 1, 0])
    assert_array_equal(outputs["h"], [[3, 8, 19], [7, 0, 0], [0, 0, 0]])
    assert_array_equal(outputs["s"], [22, 8, 0])
    assert_array_equal(state["h"], [19, 7, 1])
    g = pullback({"s": [1, 1, NAN]}, state={"h": [0, 0, 5]}, inputs=True)
    assert g.params == {"a": 15}
    assert_array_equal(g.state["h"], [8, 2, 5])
    assert_array_equal(g.inputs["x"], [[4, 2, 1], [1, 0, 0], [0, 0, 0]])
    assert pullback({"s": [1, 1, 1]}).inputs == {}
    assert model.vjp({"a": 1}, x=x, lengths=[3, 1, 0], state=state).pullback({"s": [1, 1, 1]}).params == {"a": 0}


def test_an_empty_sequence_passes_a_cotangent_to_all_that_its_boundary_reads():
    model = reference("a: param\nm: input\nh[t] = h[t-1] + 1\ng[t] = g[t-1]\ng[0] = a * m * h[T]\nreturn g")
    _, state, pullback = model.vjp({"a": 2}, m=[3], lengths=[0], state={"h": [5]})
    g = pullback(state={"g": [1]}, inputs=True)
    assert (state["g"], g.state["g"], g.state["h"], g.params["a"], g.inputs["m"]) == (30, 1, 6, 15, 10)


def test_deep_states_are_in_time_order():
    model = reference("x[t]: input\nh[t] = h[t-3] + x[t]\ng[t] = g[t+2] + x[t]\nreturn h, g")
    state = {"h": [[10, 20, 30]] * 2, "g": [[100, 200]] * 2}
    outputs, state = model.forward({}, x=[[1, 2, 3, 4]] * 2, lengths=[4, 1], state=state)
    assert_array_equal(outputs["h"], [[11, 22, 33, 15], [11, 0, 0, 0]])
    assert_array_equal(state["h"], [[22, 33, 15], [20, 30, 11]])
    assert_array_equal(outputs["g"], [[104, 206, 103, 204], [201, 0, 0, 0]])
    assert_array_equal(state["g"], [[104, 206], [201, 100]])


def test_which_entries_a_call_returns():
    model = reference("""
        x[t]: input
        y[t]: onehot[3]
        h[t] = x[t-1] + x[t+1]
        p[t] = h[t+1]
        loss[t] = dot(y[t], y[t-2]) + p[t]
        return p
    """)
    assert list(model.forward({}, x=[[1, 2]]).state) == ["x"]
    loss, state = model.loss({}, x=[[1, 2]], y=[[2, 0]], lengths=[1], state={"y": [[2, -1]]})
    assert loss == 1
    assert_array_equal(state["y"], [[-1, 2]])


@pytest.mark.parametrize(
    ("expression", "at", "value", "slope"),
    [
        ("relu(a)", 0, 0, 0),
        ("abs(a)", 0, 0, 0),
        ("max(a, 1)", 1, 1, 0.5),
        ("clip(a, 0, 0)", 0, 0, 0.25),
        ("where(a > 0, sqrt(a), a)", -1, -1, 1),
        ("where(a > 0, sum(sqrt(concat(a, a)) @ outer(concat(a, 1), concat(log(a), 1))), a)", -1, -1, 1),
        ("sqrt(max(0, a))", -1, 0, 0),
        ("a ** 2", 0, 0, 0),
        ("0 ** a", 2, 0, 0),
        ("abs(log(a))", 1, 0, 0),
        ("a * stop_grad(a)", 3, 9, 3),
        ("surrogate(where(a > 0, 1, 0), 5 * a)", 3, 1, 5),
        ("softplus(a) + sigmoid(a) + logsigmoid(a)", 1000, 1001, 1),
        ("logsumexp(concat(a, a)) - log(2)", 1000, 1000, 1),
        ("a * (10**400 + 1 - 10**400)", 2, 2, 1),
    ],
)
def test_kinks_and_dead_branches(expression, at, value, slope):
    loss, grads, _ = reference(f"a: param\nloss = {expression}").loss_and_grad({"a": at}, lengths=[1])
    assert_allclose([loss, grads["a"]], [value, slope], rtol=1e-12)


@pytest.mark.parametrize(("batch", "steps"), [(0, 3), (2, 0)])
def test_nothing_to_run(batch, steps):
    model = reference("x[t]: input[2]\nW: param[2, 2]\nh[t] = W @ h[t-1] + x[t]\nloss = sum(h[T] + total(h[t]))")
    loss, grads, state = model.loss_and_grad({"W": np.eye(2)}, x=np.ones((batch, steps, 2)))
    assert loss == 0
    assert_array_equal(grads["W"], np.zeros((2, 2)))
    assert_array_equal(state["h"], np.zeros((batch, 2)))


def test_neither_long_sequences_nor_long_files_recurse():
    chain = "".join(f"h{n + 1}[t] = h{n}[t] + 1\n" for n in range(1500))
    assert reference(f"h0[t]: input\n{chain}loss[t] = h1500[t]").loss_and_grad({}, h0=[[1]]).loss == 1501
    model = reference("a: param\nh[t] = h[t-1] + a\nloss = h[T]")
    assert model.loss_and_grad({"a": 1}, lengths=[3000]).grads == {"a": 3000}


def test_a_large_vocabulary_takes_little_memory():
    model = reference("x[t]: onehot[50000]\nE: param[2, 50000]\nloss[t] = sum(E @ x[t])")
    tracemalloc.start()
    grads = model.loss_and_grad({"E": np.ones((2, 50000))}, x=[[7, 49999, 7]]).grads
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(grads["E"][:, [0, 7, 49999]], [[0, 2, 1]] * 2)
    assert peak < 50e6


def test_rounding_shows_cancellation_and_range_but_keeps_counts_whole():
    text = "x[t]: input\nn[t] = n[t-1] + 1\nlost = (x[t] + 1e6) - 1e6\nbig = exp(900 * x[t])\nreturn n, lost, big"
    outputs = reference(text, Rounding("float32", 1, 0)).forward({}, x=[[0.1, 0.2, 0.3]]).outputs
    assert_array_equal(outputs["n"], [[1, 2, 3]])
    assert 1e-3 < np.abs(outputs["lost"] - [0.1, 0.2, 0.3]).max() < 0.5
    assert np.isinf(outputs["big"]).all()


def test_only_the_parser_is_shared_with_the_compiler():
    """The parser reads the signatures of the compiler's operations, but the reference itself may not."""
    texts = [path.read_text("utf-8") for path in Path(rnngen.compiler.reference.__file__).parent.glob("*.py")]
    an_import = re.compile(r"(?:from|import) rnngen(?:\.compiler)?(?:\.| import )(\w+)")
    imported = {name for text in texts for name in an_import.findall(text)}
    without_mathematics = {"budget", "errors", "limits", "ordering"}
    assert imported == {"reference", "syntax"} | without_mathematics


@pytest.mark.parametrize(
    ("equations", "shape"),
    [
        ("h[t] = A @ A.T @ h[t-1]", (4,)),
        ("h[t] = concat(x[t], h[t-1][:5])", (8,)),
        ("p, q = split(h[t-1], 2)\nh[t] = concat(p + x[t], q * x[t])", (6,)),
        ("h[t] = A @ A.T * diag(h[t-1])[:, None]", (4, 4)),
        ("h[t] = A + concat(A.T @ h[t-1], x[t][None, :]) + concat(A[:, :1].T @ h[t-1] @ eye(3), A[1:])", (4, 3)),
    ],
)
def test_shapes_of_recurrences(equations, shape):
    assert reference(f"A: param[4, 3]\nx[t]: input[3]\n{equations}\nreturn h").shapes["h"] == shape
