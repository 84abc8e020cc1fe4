"""Bounds, ridges, saddles, plateaus and walls: none may pass for an ordinary optimum."""

import numpy as np
import pytest

import rnngen

MEANS = {
    "product": "a * b",
    "sum": "a + 1000 * b",
    "triple": "a * b * c",
    "saturating": "5 * tanh(a)",
    "rising": "-exp(a)",
    "softmax": "10 * softmax([a, b, c])[0]",
    "walled": "-where(a < 0, log(a), a)",
    "square": "-s**2",
    "shared": "s + u",
    "squares": "-s**2 - u**2",
    "valleys": "2 - (u - 0.6)**2 * (u + 0.1)",  # which is greatest at 0.6, and falls from 0 too
    "root": "-sqrt(s)",
}
TEXT = f"""
y[t]: input
case: fixed
a: param = 1
b: param = 1
c: param = 1
s: param(min=0) = 1
u: param(min=0, max=1) = 0.5
variance: param(min=0) = 1
center = {" + ".join(f"where(case == {number}, {mean}, 0)" for number, mean in enumerate(MEANS.values()))}
loss[t] = (log(2 * pi * variance) + (y[t] - center)**2 / variance) / 2
"""
Y = 3 + np.random.default_rng(0).standard_normal(200)
BEST = 100 * (np.log(2 * np.pi * Y.var()) + 1)


@pytest.fixture(scope="module")
def run():
    model = rnngen.compile_text(TEXT, dtype="float64")

    def run(case, y=Y, restarts=6, **start):
        return rnngen.estimate(model, {"y": [y]}, {"case": list(MEANS).index(case), **start}, restarts=restarts)

    return run


@pytest.mark.parametrize("case", ["product", "sum", "triple", "softmax"])
@pytest.mark.parametrize("start", [{}, {"a": 0, "b": 0, "c": 0}, {"a": -3, "b": 1e-3}], ids=["plain", "zero", "odd"])
def test_a_ridge_is_reached_even_from_a_saddle_and_named(run, case, start):
    result = run(case, **start)
    assert result.converged and result.loss == pytest.approx(BEST, abs=1e-8)
    assert all(np.isnan(result.stderr[name]) and result.remarks[name] == "not identified" for name in "abcs")
    assert any("singular" in note and "a, b, c, s, u." in note for note in result.notes)
    assert result.stderr["variance"] == pytest.approx(Y.var() * np.sqrt(2 / 200), rel=1e-5)


@pytest.mark.parametrize("start", [0, 12, 40, -1e4])
def test_it_finds_its_way_off_a_plateau(run, start):
    result = run("saturating", a=start)
    assert result.converged and result.params["a"] == pytest.approx(np.arctanh(Y.mean() / 5))
    assert result.stderr["a"] == pytest.approx(Y.std() / np.sqrt(200) / (5 - Y.mean() ** 2 / 5), rel=1e-5)


@pytest.mark.parametrize(
    ("case", "y", "cause"),
    [("rising", Y, "plateau in a"), ("saturating", Y + 5, "plateau in a"), ("walled", Y, ""), ("sum", Y * 0, "")],
    ids=["at minus infinity", "at infinity", "behind a wall of NaN", "no variance"],
)
def test_a_minimum_that_cannot_be_reached_is_not_claimed(run, case, y, cause):
    with pytest.warns(RuntimeWarning, match=f"not converged.*{cause}"):
        result = run(case, y)
    assert result.converged is False and "NOT CONVERGED" in str(result)
    assert np.isfinite(result.loss) and np.isnan(result.covariance).all()


@pytest.mark.parametrize("case", ["square", "squares", "root"], ids=["no slope", "two with none", "an endless slope"])
def test_a_minimum_on_a_bound_lands_on_it(run, case):
    result = run(case)
    assert result.converged and result.params["s"] == 0 and np.isnan(result.stderr["s"])
    assert result.remarks["s"] == "on its lower bound"
    assert result.stderr["variance"] == pytest.approx(np.mean(Y**2) * np.sqrt(2 / 200), rel=1e-5)


@pytest.mark.parametrize("mean", np.linspace(2, 4, 6))
def test_a_ridge_that_ends_on_a_bound_is_still_a_ridge(run, mean):
    result = run("shared", Y - Y.mean() + mean, s=mean, u=0)
    assert result.converged and result.remarks["s"] == "not identified" and np.isnan(result.stderr["u"])


def test_a_restart_finds_a_better_valley_than_that_on_the_bound(run):
    stuck = run("valleys", u=0.01, restarts=0)
    assert stuck.params["u"] == 0 and run("valleys", u=0.01).params["u"] == pytest.approx(0.6)


def test_a_maximum_on_a_bound_is_left(run):
    assert run("square", -Y, s=0).params["s"] == pytest.approx(np.sqrt(Y.mean()))


def test_the_others_take_a_parameter_on_a_bound_as_known(regression, points):
    x, y = points[0], points[1] + 200 * (1 - points[0][:, 1])
    result = rnngen.estimate(regression, {"x": [x], "y": [y]})
    rest = y + 100 * x[:, 1]
    assert result.converged and result.params["w"][1] == -100
    np.testing.assert_allclose(result.stderr["w"], [rest.std() / np.sqrt(200), np.nan], 1e-5)
    assert "On a bound" in result.notes[0] and "w[1]" in result.notes[0]


def test_regressors_that_are_nearly_collinear_are_told_from_those_that_are(regression, points):
    x, y = points
    near = rnngen.estimate(regression, {"x": [np.stack([x[:, 0], 1e4 + x[:, 1]], 1)], "y": [y]})
    assert near.stderr["w"][1] == pytest.approx(np.sqrt(near.params["variance"] / 200) / x[:, 1].std(), rel=1e-4)
    exact = rnngen.estimate(regression, {"x": [x[:, 1:] * [0.1, 0.7]], "y": [y]})
    assert exact.remarks == {"w[0]": "not identified", "w[1]": "not identified"}


def test_it_says_when_the_rounds_ran_out_and_can_go_on(regression, points):
    data = {"x": [points[0]], "y": [1e-6 * points[1]]}
    with pytest.warns(RuntimeWarning, match="out of rounds"):
        result = rnngen.estimate(regression, data, rounds=1)
    assert not result.converged and np.isnan(result.stderr["w"]).all()
    assert rnngen.estimate(regression, data, result.params).converged
