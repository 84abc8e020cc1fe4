"""Estimates and standard errors against closed forms, from any start and in any units."""

from pathlib import Path

import numpy as np
import pytest
import scipy.optimize
import scipy.stats

import rnngen

EXAMPLES = Path(__file__).parents[2] / "examples" / "models"


def least_squares(x, y):
    w = np.linalg.solve(x.T @ x, x.T @ y)
    return w, y - x @ w, np.linalg.inv(x.T @ x)


@pytest.mark.parametrize("x_unit", [1, 1e7])
@pytest.mark.parametrize("y_unit", [1e-7, 1, 10])
def test_a_regression_has_its_closed_form(regression, points, x_unit, y_unit):
    x, y = points[0] * [1, x_unit], points[1] * y_unit
    w, residuals, inverse = least_squares(x, y)
    variance = np.mean(residuals**2)
    result = rnngen.estimate(regression, {"x": [x], "y": [y]})
    assert result.converged is True and not result.notes
    np.testing.assert_allclose(result.params["w"], w, 1e-6)
    np.testing.assert_allclose(result.params["variance"], variance, 1e-6)
    np.testing.assert_allclose(result.covariance[:2, :2], variance * inverse, 1e-5)
    np.testing.assert_allclose(result.stderr["w"], np.sqrt(variance * inverse.diagonal()), 1e-5)
    np.testing.assert_allclose(result.stderr["variance"], variance * np.sqrt(2 / 200), 1e-5)
    loss = 100 * (np.log(2 * np.pi * variance) + 1)
    assert (result.loss, result.aic, result.bic) == pytest.approx((loss, 2 * loss + 6, 2 * loss + 3 * np.log(200)))


def test_robust_errors_are_whites(regression, points):
    x, y = points
    _, residuals, inverse = least_squares(x, y)
    result = rnngen.estimate(regression, {"x": np.split(x, [30, 35]), "y": np.split(y, [30, 35])}, robust=True)
    np.testing.assert_allclose(result.covariance[:2, :2], inverse @ (x.T * residuals**2) @ x @ inverse, 1e-5)
    np.testing.assert_allclose(result.stderr["variance"], np.std(residuals**2) / np.sqrt(200), 1e-5)
    assert "robust std. error" in str(result)


def test_many_ragged_sequences_with_gaps_add_up(regression):
    rng = np.random.default_rng(1)
    x = rng.standard_normal((6000, 2))
    y = np.where(rng.random(6000) < 0.2, np.nan, x @ [1, 2] + rng.standard_normal(6000))
    cuts, seen = np.sort(rng.integers(3000, size=600)), ~np.isnan(y)  # some are empty, and the last is long
    result = rnngen.estimate(regression, {"x": np.split(x, cuts), "y": np.split(y, cuts)})
    w, residuals, inverse = least_squares(x[seen], y[seen])
    np.testing.assert_allclose(result.params["w"], w, 1e-6)
    np.testing.assert_allclose(result.covariance[:2, :2], np.mean(residuals**2) * inverse, 1e-5)
    assert result.steps == seen.sum()


def test_fixed_values_stay_and_the_callers_arrays_too(regression, points):
    x, y = points
    data, start = {"x": x[None], "y": y[None]}, {"offset": np.array(5.0), "w": np.ones(2)}
    for array in (*data.values(), *start.values()):
        array.flags.writeable = False
    result = rnngen.estimate(regression, data, start)
    np.testing.assert_allclose(result.params["w"], least_squares(x, y - 5)[0], 1e-6)
    assert (result.params["offset"], result.stderr["offset"]) == (5, 0)
    assert result.names == ("w[0]", "w[1]", "variance")
    assert regression.loss(result.params, **data).loss == pytest.approx(result.loss, rel=1e-14)


def test_a_float32_module_and_a_path_run_in_float64(regression, points, tmp_path):
    (tmp_path / "model.rnn").write_text(regression.spec.text, "utf-8")
    data = {"x": [points[0]], "y": [points[1] + 1e8]}  # float32 has no digits left for the noise
    expected = rnngen.estimate(regression, data)
    for model in (tmp_path / "model.rnn", rnngen.compile_text(regression.spec.text)):
        assert rnngen.estimate(model, data).loss == expected.loss
    assert expected.params["variance"] == pytest.approx(np.mean(least_squares(*points)[1] ** 2), rel=1e-5)


@pytest.mark.parametrize("unit", [1e-4, 1, 100])
@pytest.mark.parametrize("start", [{}, {"r": 0, "q": 0}, {"r": 1e9, "q": 0}, {"r": 1e-9, "q": 1e9}], ids=str)
def test_a_filter_reaches_the_optimum_of_the_joint_density(level, unit, start):
    rng = np.random.default_rng(2)
    y = np.cumsum(rng.normal(0, 0.5, 80)) + rng.standard_normal(80)
    steps = np.arange(1, 81)

    def loss(logs):
        covariance = np.exp(logs[0]) * np.eye(80) + np.exp(logs[1]) * np.minimum.outer(steps, steps)
        return -scipy.stats.multivariate_normal.logpdf(y - y[0], cov=covariance)

    best = scipy.optimize.minimize(loss, [0, 0])
    result = rnngen.estimate(level, {"y": [unit * y]}, start)
    assert result.converged
    assert result.loss == pytest.approx(best.fun + 80 * np.log(unit), abs=1e-6)
    np.testing.assert_allclose([result.params["r"], result.params["q"]], unit**2 * np.exp(best.x), 1e-3)


def test_garch_is_the_same_on_returns_and_on_percentages():
    rng, variance, y = np.random.default_rng(3), 1.0, np.empty(3000)
    for step in range(len(y)):
        y[step] = np.sqrt(variance * 4 / 6) * rng.standard_t(6)
        variance = 0.05 + 0.1 * y[step] ** 2 + 0.85 * variance
    percent, raw = (rnngen.estimate(EXAMPLES / "garch_t.rnn", {"y": [each]}) for each in (y, y / 100))
    for name, truth, unit in [("mu", 0, 100), ("omega", 0.05, 1e4), ("alpha", 0.1, 1), ("beta", 0.85, 1), ("nu", 6, 1)]:
        assert abs(percent.params[name] - truth) < 3 * percent.stderr[name]
        assert raw.params[name] * unit == pytest.approx(percent.params[name], rel=1e-4)
        assert raw.stderr[name] * unit == pytest.approx(percent.stderr[name], rel=1e-4)


def test_a_loss_for_each_sequence_with_draws_that_stay_the_same():
    model = rnngen.compile_text(
        """
        y[t]: input
        mu: param = 0
        shaken[t] = dropout(y[t], 0.5) + noise()
        loss = total((shaken[t] - mu)**2) / 2
        return shaken
        """,
        dtype="float64",
    )
    y = np.random.default_rng(4).standard_normal((20, 5))
    shaken = model.forward(model.init(), y=y, seed=7).outputs["shaken"]
    result = rnngen.estimate(model, {"y": y}, robust=True, seed=7)
    assert result.params["mu"] == pytest.approx(shaken.mean())
    assert result.stderr["mu"] == pytest.approx(shaken.mean(1).std() / np.sqrt(20))
    with pytest.raises(ValueError, match=r"need more terms.*loss\[t\]"):
        rnngen.estimate(model, {"y": y[:1]}, robust=True)
