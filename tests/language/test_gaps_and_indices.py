"""Missing values, indices, tests, boundary values of several steps, and bounds, against NumPy."""

import numpy as np
import pytest

import rnngen
from rnngen.compiler.reference import Reference
from rnngen.compiler.syntax import parse

GAPS = """
x[t]: input[2]
y[t]: input[2] | None
c[t]: onehot[3] | None
w: param[2]
E: param[3, 2]
guess[t] = w * x[t] + E[c[t]] + y[t-1]
seen[t] = observed(y[t-1]) + 10 * observed(c[t])
loss[t] = sum(observed(y[t]) * (guess[t] - y[t])**2)
return guess, seen
"""
X, Y, C = np.ones((1, 3, 2)), np.array([[[1, np.nan], [np.nan, np.nan], [3, 4]]]), np.array([[2, -100, 0]])


@pytest.fixture(scope="module")
def gaps():
    return rnngen.compile_text(GAPS, dtype="float64")


def test_a_gap_reads_as_zero_and_passes_no_gradient(gaps):
    params = gaps.init()
    outputs, state, pullback = gaps.vjp(params, x=X, y=Y, c=C)
    expected = params["w"] + [params["E"][2], [1, 0], params["E"][0]]
    np.testing.assert_allclose(outputs["guess"][0], expected)
    assert outputs["seen"][0].tolist() == [[10, 10], [1, 0], [10, 10]] and np.isfinite(state["y"]).all()
    assert pullback({"guess": X}, inputs=True).inputs["y"][0].tolist() == [[1, 0], [0, 0], [0, 0]]


def test_gaps_may_be_nan_masked_none_or_left_out(gaps):
    params = gaps.init()
    expected = gaps.loss(params, x=X, y=Y, c=C).loss
    masked = {
        "y": np.ma.array(np.nan_to_num(Y, nan=-9999), mask=np.isnan(Y)),
        "c": np.ma.array([[2, 7, 0]], mask=C < 0),
    }
    for data in (
        masked,
        {"y": [[[1, None], [None, None], [3, 4]]], "c": [[2, None, 0]]},
        {"y": Y, "c": [[2, np.nan, 0]]},
    ):
        assert gaps.loss(params, x=X, **data).loss == expected
        history = rnngen.fit(gaps, {"x": X, **data}, epochs=1, lr=0, params=params, progress=False).history
        assert history.loss == pytest.approx([expected / 3])
    np.testing.assert_allclose(gaps.forward(params, x=X).outputs["guess"][0], [params["w"]] * 3)
    np.testing.assert_allclose(gaps.stream(params).step(x=X[0, 0])["guess"], params["w"])
    np.testing.assert_allclose(rnngen.predict(gaps, params, {"x": X})["guess"][0], [params["w"]] * 3)
    np.testing.assert_allclose(rnngen.trace(gaps, params, x=X)["guess"][0], [params["w"]] * 3)
    with pytest.raises(ValueError, match=r"c\[0, 1\] is 3"):
        gaps.loss(params, x=X, c=[[0, 3, 0]])


def test_nan_in_an_input_without_gaps_is_located(gaps):
    with pytest.raises(rnngen.training.DataError, match=r"\[0, 0, 1\] is nan.*\nmodel.rnn:2:1: .*input\[2\] \| None"):
        rnngen.fit(gaps, {"x": Y})


def test_indices_are_numpys():
    model = rnngen.compile_text("""
        M[t]: input[3, 4]
        P: param[4, 2]
        rows = argmax(M[t], axis=1)
        flat = argmax(M[t])
        first = argmax(M[t][0])
        picked = P[rows]
        column = M[t][:, first[t-1]]
        element = M[t][argmax(column), first] + flat
        return rows, flat, picked, column, element
    """)
    params, M = model.init(), np.random.default_rng(0).integers(3, size=(70, 5, 3, 4)).astype(np.float32)  # with ties
    M[0, 0, 1, 2:] = np.nan
    out, state = model.forward(params, M=M)
    rows, first = M.argmax(-1), M[:, :, 0].argmax(-1)
    column = np.take_along_axis(M, np.pad(first, ((0, 0), (1, 0)))[:, :-1, None, None], -1)[..., 0]
    flat = M.reshape(70, 5, -1).argmax(-1)
    element = M[np.arange(70)[:, None], np.arange(5), column.argmax(-1), first] + flat
    np.testing.assert_equal(
        out, {"rows": rows, "flat": flat, "picked": params["P"][rows], "column": column, "element": element}
    )
    assert out["rows"].dtype == state["first"].dtype == np.int64 and model.spec.outputs["flat"].classes == 12
    with pytest.raises(ValueError, match="takes no cotangent"):
        model.vjp(params, M=M).pullback({"flat": np.ones((70, 5))})


def test_a_large_table_is_read_at_labels_that_no_input_has():
    model = rnngen.compile_text("x[t]: onehot[900]\nE: param[1000, 40]\nv: param[1000]\n"
                                "loss[t] = sum(E[x[t]] * E[argmax(v + E @ E[x[t]])])")  # fmt: skip
    params, x = model.init() | {"v": 99.0 * (np.arange(1000) == 950)}, np.array([[3, 5]])
    loss, grads, _ = model.loss_and_grad(params, x=x)
    assert loss == pytest.approx(params["E"][[3, 5]].sum(0) @ params["E"][950], rel=1e-4)
    np.testing.assert_allclose(grads["E"][950], params["E"][[3, 5]].sum(0), rtol=1e-5)


@pytest.mark.parametrize("test", ["a == b", "a != b", "0 < a <= b", "a > 0 and b != 1 or not a < 2", "not (a or b)"])
def test_a_test_is_pythons_for_each_element(test):
    a, b = np.random.default_rng(0).choice([-1, 0, 1, 2, np.nan], (2, 1, 99))
    source = parse(f"a: input[99]\nb: input[99]\np = where({test}, 1, 0)\nq = 2 * ({test})\nreturn p, q")
    outputs = Reference(source).forward({}, a=a, b=b, lengths=[1]).outputs
    expected = [bool(eval(test, {"a": m, "b": n})) for m, n in zip(a[0], b[0], strict=True)]
    assert outputs["p"][0].tolist() == expected == (outputs["q"][0] / 2).tolist()


@pytest.mark.parametrize(("given", "reach"), [(4, 4), (2, 4), (5, 3), (3, 1)])
def test_several_boundary_steps(given, reach):
    text = f"x[t]: input[2]\ns0: param[{given}, 2]\ns[t] = x[t] + s[t-{reach}] + s[t-1] / 2\n"
    text += f"s[{1 - given}:1] = s0\nreturn s"
    x, s0 = np.random.default_rng(0).standard_normal((7, 2)), np.arange(2.0 * given).reshape(-1, 2)
    s = [*np.zeros((reach, 2)), *s0]
    for step in x:
        s.append(step + s[-reach] + s[-1] / 2)
    reference = Reference(parse(text))
    first, state = reference.forward({"s0": s0}, x=x[None, :2])
    np.testing.assert_allclose(state["s"].reshape(reach, 2), s[-5 - reach : -5])
    second = reference.forward({"s0": s0}, x=x[None, 2:], state=state).outputs
    np.testing.assert_allclose(np.concatenate([first["s"][0], second["s"][0]]), s[-7:])


def test_bounds_are_shown_and_kept():
    model = rnngen.compile_text("""
        a: param[3](min=0, max=0.1)
        b: param(max=-pi)
        c: param[99](min=0) = normal(1)
        y[t]: input[3]
        loss[t] = sum((a - y[t])**2) + b**2 + sum(c)
    """)
    assert model.spec.bounds == {"a": (0, 0.1), "b": (-np.inf, -np.pi), "c": (0, np.inf)}
    start = model.init()
    assert ((start["a"] > 0) & (start["a"] < 0.1)).all() and start["b"] < -np.pi and start["c"].min() == 0
    params, _ = rnngen.fit(
        model, {"y": [[[-1, 0.05, 1]]]}, epochs=400, lr=lambda n: 0.03 * 0.99**n, clip=None, progress=False
    )
    np.testing.assert_allclose([*params["a"], params["b"]], [0, 0.05, 0.1, -np.pi], atol=1e-3)
    assert float(params["a"][2]) <= 0.1 and float(params["b"]) <= -np.pi


def test_a_whole_sequence_may_lack_its_label():
    model = rnngen.compile_text(
        "x[t]: input\nc: onehot[2] | None\ng: input | None\nseen = [observed(c), observed(g)]\nreturn seen, x"
    )
    found = rnngen.predict(model, {}, {"x": [[1], [1, 2]], "c": [1, None], "g": [None, 0.5]})
    assert found["seen"].tolist() == [[1, 0], [0, 1]]
