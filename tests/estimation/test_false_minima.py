"""Losses whose values or derivatives mislead: by noise, by jumps, by `stop_grad`, or by a part that has no weight."""

import numpy as np
import pytest
from scipy import stats

import rnngen
from rnngen.estimation.likelihood import Likelihood
from rnngen.training import DataError

pytestmark = pytest.mark.filterwarnings("ignore:.*has not converged:RuntimeWarning")

COUNTS = """
y[t]: input
by_logarithm: fixed = 0
mu: param(min=0) = 1
size: param(min=0) = 1
r = where(by_logarithm > 0, exp(size), size)
loss[t] = lgamma(r) + lgamma(y[t] + 1) - lgamma(y[t] + r) + r * log1p(mu / r) + y[t] * log1p(r / mu)
"""
STUDENT = """
y[t]: input
v: param(min=0) = 1
nu: param(min=1) = 5
loss[t] = lgamma(nu / 2) - lgamma((nu + 1) / 2) + log(pi * nu * v) / 2 + (nu + 1) / 2 * log1p(y[t]**2 / (nu * v))
"""
MIXTURE = """
y[t]: input
p: param(min=0, max=1) = 0.5
m: param[2] = 0
v: param[2](min=0) = 1
loss[t] = -log(dot([p, 1 - p], exp(-(y[t] - m)**2 / v / 2) / sqrt(2 * pi * v)))
"""
JUMPS = """
x[t]: input
y[t]: input
has_wall: fixed = 0
c: param = 0
a: param = 0
v: param(min=0) = 1
threshold = (log(2 * pi * v) + (y[t] - where(x[t] > c, a, 0))**2 / v) / 2
loss[t] = where(has_wall > 0, log(v) + (y[t] - c) / v + where(y[t] < c, 1e10, 0), threshold)
"""
STOPPED = """
y[t]: input
case: fixed
a: param = 0
v: param(min=0) = 1
still = stop_grad(a)
harmless = log(exp(a - still)) + still
last = where(case == 1, stop_grad(e[t-1]), e[t-1])
e[t] = y[t] - where(case == 2, surrogate(a, 1.2 * a), harmless) * last
loss[t] = (log(2 * pi * v) + e[t]**2 / v) / 2 + where(case == 3, (a - still)**2 / 4, 0)
"""


def compiled(text):
    return rnngen.compile_text(text, dtype="float64")


@pytest.mark.parametrize("by_logarithm", [0, 1])
def test_a_size_that_heads_for_infinity_is_a_plateau_with_the_limits_loss(by_logarithm):
    model = compiled(COUNTS)
    for seed in range(4, 14):
        rng = np.random.default_rng(seed)
        y = (rng.poisson(4, 300) if seed % 3 else rng.binomial(10, 0.4, 300)).astype(float)
        result = rnngen.estimate(model, {"y": [y]}, {"by_logarithm": by_logarithm})
        limit = -stats.poisson.logpmf(y, y.mean()).sum()
        if y.var() > y.mean():
            assert result.converged and not result.notes and result.loss < limit
        else:
            assert not result.converged and "plateau in size," in result.notes[0]
            assert result.loss == pytest.approx(limit, abs=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_students_t_on_light_tails_is_a_plateau(seed):
    y = np.random.default_rng(seed).uniform(-1, 1, 1000)
    result = rnngen.estimate(compiled(STUDENT), {"y": [y]})
    assert not result.converged and "plateau in nu," in result.notes[0]
    assert result.loss == pytest.approx(500 * (np.log(2 * np.pi * np.mean(y**2)) + 1), abs=0.01)


def test_a_start_in_the_noise_is_called_that():
    y = np.random.default_rng(0).binomial(10, 0.4, 300).astype(float)
    result = rnngen.estimate(compiled(COUNTS), {"y": [y]}, {"size": 1e16})
    assert not result.converged and "noisy" in result.notes[0]


def test_a_little_noise_at_a_clear_minimum_does_no_harm(regression, points):
    x, y = points
    plain, shifted = (rnngen.estimate(regression, {"x": [x], "y": [y + by]}, {"offset": by}) for by in (0, 1e10))
    assert shifted.converged and not shifted.notes
    np.testing.assert_allclose(shifted.covariance.diagonal(), plain.covariance.diagonal(), 1e-3)


@pytest.mark.parametrize("start", [{}, {"p": 0, "m": [1.3, 1.3], "v": [6, 6]}], ids=["symmetric", "with no weight"])
@pytest.mark.parametrize("seed", [4, 6])
def test_a_mixture_finds_both_parts(seed, start):
    rng = np.random.default_rng(seed)
    y = np.r_[rng.normal(-2, 1, 100), rng.normal(3, 0.5, 200)]
    result = rnngen.estimate(compiled(MIXTURE), {"y": [y]}, start)
    assert result.converged and not result.notes
    np.testing.assert_allclose(np.sort(result.params["m"]), [-2, 3], atol=0.3)


@pytest.mark.parametrize("seed", range(6))
def test_a_threshold_is_called_a_step(seed):
    x, noise = np.random.default_rng(seed).standard_normal((2, 200))
    result = rnngen.estimate(compiled(JUMPS), {"x": [x], "y": [3 * (x > 0.7) + noise]})
    assert not result.converged and "step function of c," in result.notes[0]
    assert np.isnan(result.covariance).all()


@pytest.mark.parametrize("seed", range(6))
def test_a_wall_is_no_plateau(seed):
    y = np.random.default_rng(seed).exponential(2, 100)
    result = rnngen.estimate(compiled(JUMPS), {"x": [y], "y": [y]}, {"has_wall": 1, "c": -1})
    assert not result.converged and "no step lowers" in result.notes[0]


@pytest.fixture
def moving_average():
    shocks = np.random.default_rng(3).standard_normal(501)
    return {"y": [shocks[1:] + 0.8 * shocks[:-1]]}


@pytest.mark.parametrize("case", [1, 2, 3], ids=["a stopped recurrence", "a surrogate", "only the Hessian"])
def test_derivatives_that_are_not_the_losss_are_refused(moving_average, case):
    with pytest.raises(DataError, match="stop_grad or surrogate between a parameter and the loss"):
        rnngen.estimate(compiled(STOPPED), moving_average, {"case": case})


@pytest.mark.parametrize("variance", [1, 1e-9, 1e9])
def test_a_stop_grad_that_leaves_them_right_is_kept(moving_average, variance):
    result = rnngen.estimate(compiled(STOPPED), moving_average, {"case": 0, "v": variance})
    assert result.converged and result.stderr["a"] == pytest.approx(np.sqrt((1 - 0.8**2) / 500), rel=0.15)


def test_a_hessian_that_is_not_finite_is_blamed_before_the_rounds(regression, points, monkeypatch):
    monkeypatch.setattr(Likelihood, "hessian", lambda self, values: np.full((3, 3), np.nan))
    result = rnngen.estimate(regression, {"x": [points[0]], "y": [points[1]]}, rounds=1)
    assert "second derivatives" in result.notes[0] and "rounds" not in result.notes[0]


def test_an_exact_fit_is_called_that(regression, points):
    result = rnngen.estimate(regression, {"x": [points[0][:2]], "y": [points[1][:2]]})
    assert not result.converged and "plateau" not in result.notes[0] and "collapses" in result.notes[0]


@pytest.mark.parametrize("scale", [1, 1e-9, 1e9])
def test_a_dummy_for_one_observation_has_no_robust_error(regression, points, scale):
    x, y = np.stack([np.ones(200), np.arange(200) == 7], 1), scale * (points[1] + 30)
    y[7] = y.max()
    result = rnngen.estimate(regression, {"x": [x], "y": [y]}, robust=True)
    np.testing.assert_allclose(result.stderr["w"], [np.delete(y, 7).std() / np.sqrt(199), np.nan], 1e-5)
    assert result.converged and list(result.remarks) == ["w[1]"] and "no robust standard error" in result.notes[0]


def test_terms_that_are_all_the_same_give_no_robust_error(points):
    model = compiled("y[t]: input\nm: param = 0\nloss[t] = (log(2 * pi * total((y[t] - m)**2) / T) + 1) / 2")
    result = rnngen.estimate(model, {"y": [points[1]]}, robust=True)
    assert np.isnan(result.stderr["m"]) and "no robust standard error for m" in result.notes[0]


def test_only_an_input_that_is_far_off_centre_gets_that_hint(regression, points):
    x, y = points
    seconds = rnngen.estimate(regression, {"x": [np.stack([x[:, 0], 1.7e9 + np.arange(200)], 1)], "y": [y]})
    twice = rnngen.estimate(regression, {"x": [x[:, [1, 1]]], "y": [y]})
    assert "centre it" in seconds.notes[-1] and "singular" in twice.notes[-1] and "centre" not in twice.notes[-1]


def test_one_step_is_not_plural(regression, points):
    assert ", 1 step, " in str(rnngen.estimate(regression, {"x": [points[0][:1]], "y": [points[1][:1]]}))
