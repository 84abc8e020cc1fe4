"""Layers, imports and loops mean what the same model means when it is written out."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import rnngen
from rnngen.compiler.model import analyse
from rnngen.compiler.reference import Reference
from rnngen.compiler.syntax import parse

X = np.random.default_rng(0).standard_normal((3, 6, 3))
LENGTHS = [6, 2, 4]
CELL = """
@layer
def cell(x, H=2):
    W: param[H, len(x) + H]
    h0: param[H]
    h[t] = tanh(W @ concat(x[t] + x[t-1], h[t-1]) + t / 9)
    h[0] = h0
    return h
"""


def run(text, params=None, **arguments):
    source = parse(f"x[t]: input[3]\n{text}")
    rng = np.random.default_rng(1)
    drawn = {name: rng.standard_normal(d.shape) for name, d in source.declarations.items() if d.kind == "param"}
    params = dict(zip(drawn, params.values(), strict=True)) if params else drawn
    return params, Reference(source).forward(params, **{"x": X, "lengths": LENGTHS} | arguments)


def shapes_of(text, **settings):
    return {name: d.shape for name, d in parse(text, settings=settings).declarations.items()}


def reversed_each(array):
    return np.stack([np.concatenate([row[:n][::-1], row[n:]]) for row, n in zip(array, LENGTHS, strict=True)])


def test_a_layer_is_its_equations_under_its_own_names():
    params, layered = run(f"{CELL}y = cell(2 * x, H=4)\nreturn y")
    flat = "W: param[4, 7]\nh0: param[4]\nu = 2 * x\ny[t] = tanh(W @ concat(u + u[t-1], y[t-1]) + t / 9)\ny[0] = h0\n"
    assert list(params) == ["y.W", "y.h0"] and set(layered.state) == {"y.x", "y.h", "t"}
    np.testing.assert_allclose(layered.outputs["y"], run(f"{flat}return y", params)[1].outputs["y"])


def test_reverse_runs_from_each_sequences_own_end():
    params, backward = run(f"{CELL}y = reverse(cell)(x)\nreturn y")
    forward = run(f"{CELL}y = cell(x)\nreturn y", params, x=reversed_each(X))[1]
    np.testing.assert_allclose(backward.outputs["y"], reversed_each(forward.outputs["y"]))
    twice = run(f"{CELL}y = reverse(reverse(cell))(x)\nreturn y", params, x=reversed_each(X))[1]
    np.testing.assert_array_equal(twice.outputs["y"], forward.outputs["y"])


def test_under_reverse_the_last_step_is_the_first_of_the_sequence():
    _, result = run("@layer\ndef ends(v):\n    return v[T]\ny = reverse(ends)(2 * x)\nreturn y")
    np.testing.assert_array_equal(result.outputs["y"], 2 * X[:, 0])


def test_a_chain_feeds_results_to_the_leading_arguments():
    pair = "@layer\ndef pair(a, b, gain):\n    w: param\n    return a + w * b[t-1], gain * a\n"
    params, chained = run(f"{pair}p, q = chain(pair, 2)(x, 2 * x, gain=3)\nreturn p, q")
    by_hand = run(f"{pair}m, n = pair(x, 2 * x, 3)\np, q = pair(m, n, 3)\nreturn p, q", params)[1]
    assert list(params) == ["p.0.w", "p.1.w"]
    np.testing.assert_equal(chained.outputs, by_hand.outputs)
    np.testing.assert_array_equal(run(f"{pair}p, q = chain(pair, 0)(x, x, 1)\nreturn q")[1].outputs["q"][0], X[0])


def test_sizes_come_from_the_arguments_and_follow_the_constants():
    text = "import lstm\nD = 3\nH = 5\nN = 2\nx[t]: input[D]\nh = chain(lstm, N)(concat(x, x), H=H)\nreturn h"
    shapes = shapes_of(text, D=4, H=7, N=3)
    assert (shapes["h.0.U_i"], shapes["h.2.U_i"], shapes["h.1.b_f"]) == ((7, 8), (7, 7), (7,))


@pytest.mark.parametrize(
    ("equations", "expected"),
    [
        ("import rnn\nh = rnn(concat(x, h[t-1]), H=4)", {"h.U": (4, 7)}),
        ("import rnn\nV: param[2, len(g)]\ng = chain(rnn, 2)(concat(x, h[t-1]), H=4)\nh = V @ g", {"g.0.U": (4, 5)}),
        ("W: param[4, z.shape[0]]\nz = concat(x, h[t-1])\nh[t] = tanh(W @ z)", {"W": (4, 7)}),
    ],
)
def test_a_size_may_come_from_the_recurrence_that_it_is_part_of(equations, expected):
    text = f"x[t]: input[3]\n{equations}\nreturn h"
    assert expected.items() <= shapes_of(text).items()
    analyse(parse(text))


def test_weights_that_are_passed_are_tied():
    text = "W: param[3, 3]\n@layer\ndef f(v, M):\n    return tanh(M @ v)\nh = chain(f, 2)(x, W)\nreturn h"
    params, result = run(text)
    assert list(params) == ["W"]
    np.testing.assert_allclose(result.outputs["h"][0], np.tanh(np.tanh(X[0] @ params["W"].T) @ params["W"].T))


def test_an_imported_model_leaves_out_its_loss():
    source = parse("import elman\nx[t]: input[3]\np = elman(x, K=2)\nreturn p")
    assert "loss" not in source.equations and not source.claims and not source.warnings
    assert [name for name, d in source.declarations.items() if d.kind != "param"] == ["x"]


def test_a_one_hot_argument_stays_a_label():
    text = "w[t]: onehot[5] | None\n@layer\ndef f(v):\n    E: param[len(v), 2]\n    return E[v[t-1]] + observed(v)\n"
    params, result = run(f"{text}h = f(w)\nreturn h", w=np.array([[1, -1, 4]]), x=None, lengths=[3])
    np.testing.assert_allclose(result.outputs["h"][0], [[1, 1], params["h.E"][1], [1, 1]])
    assert result.state["h.v"].tolist() == [4]


def test_a_loop_rebinds_names():
    text = "def f(v):\n    s = 0\n    for k in range(len(v)):\n        s += k * v[k]\n    return s\ny = f(x)\nreturn y"
    np.testing.assert_allclose(run(text)[1].outputs["y"][0], X[0] @ np.arange(3))


def test_a_name_of_the_file_hides_a_new_built_in():
    text = "noise = 2\nlen = 3\ndef chain(v): return noise * len * v\nlayer = chain(x)\nreturn layer"
    np.testing.assert_allclose(run(text)[1].outputs["layer"][0], 6 * X[0])


def test_claims_read_the_values_of_layers(tmp_path):
    claims = "assert grad(h.1.b) == total((1 - h[t]**2) * grad(h.1.h[t]))\nassert grad(h.0.b) == grad(h.1.b)"
    (tmp_path / "m.rnn").write_text(
        f"import rnn\nx[t]: input[2]\nh = chain(rnn, 2)(x, H=2)\nloss = sum(h[T])\n{claims}"
    )
    report = rnngen.check(tmp_path / "m.rnn")
    assert [each.status for each in (report.derivation, *report.claims)] == ["proved", "proved", "refuted"]
    assert "grad(h.0.W) ==" in rnngen.derive(tmp_path / "m.rnn").text()


@pytest.mark.parametrize(
    "equations",
    [
        "def f(v):\n    for k in range(N):\n        v = v + 1\n    return v\nh = f(x)",
        "@layer\ndef f(v):\n    return v + 1\nh = chain(f, N)(x)",
        "@layer\ndef f(v, k):\n    return v + 2 + v[t-k] - v[t-2]\nh = f(x, N)",
    ],
)
def test_a_count_that_shaped_the_graph_is_not_taken_for_any_size(tmp_path, equations):
    (tmp_path / "m.rnn").write_text(f"N = 2\nx[t]: input[N]\n{equations}\nreturn h\nassert h == x + 2")
    (verdict,) = rnngen.check(tmp_path / "m.rnn").claims
    assert verdict.status == "proved" and "for all sizes" not in str(verdict)


def test_a_model_stands_alone_with_its_imports_and_sees_their_edits(tmp_path):
    (tmp_path / "inner.rnn").write_text('"""Scales.\n\n# ///\n"""\nx[t]: input\ny = 2 * x\nreturn y')
    (tmp_path / "middle.rnn").write_text("from . import inner as f\nx[t]: input\ny = f(x)\nreturn y")
    (tmp_path / "top.rnn").write_text("from . import middle\nx[t]: input\ny = middle(x)\nreturn y")
    before = rnngen.compile(tmp_path / "top.rnn")
    (tmp_path / "inner.rnn").write_text("x[t]: input\ny = 3 * x\nreturn y")
    after = rnngen.compile(tmp_path / "top.rnn")
    assert [model.forward({}, x=[[1.0]]).outputs["y"].item() for model in (before, after)] == [2, 3]
    for path in tmp_path.iterdir():
        path.unlink()
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).forward({}, x=[[1.0]]).outputs['y'].item())"
    assert subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(before)).strip() == b"2.0"


def test_a_circular_import_is_located(tmp_path):
    (tmp_path / "a.rnn").write_text("from . import b\nx[t]: input\ny = b(x)\nreturn y")
    (tmp_path / "b.rnn").write_text("x[t]: input\nfrom . import a\ny = a(x)\nreturn y")
    with pytest.raises(rnngen.ModelError, match=r"a\.rnn:1:1: this import is circular: b.rnn imports a.rnn imports b"):
        rnngen.compile(tmp_path / "a.rnn")


def test_a_mistake_in_a_layer_names_each_call():
    text = "x[t]: input[3]\n@layer\ndef f(v):\n    return v + ones(2)\n@layer\ndef g(v):\n    u = f(v)\n    return u\n"
    with pytest.raises(rnngen.ModelError) as caught:
        analyse(parse(f"{text}h = g(x)\nreturn h", "m.rnn"))
    first, *_, inner, outer = str(caught.value).splitlines()
    assert first.startswith("m.rnn:4:12: ")
    assert (inner, outer) == ("m.rnn:7:9: in h.u, which is called here", "m.rnn:9:5: in h, which is called here")
