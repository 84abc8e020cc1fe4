"""Compares `rnngen.estimate` with statsmodels and arch, on the data that they ship, and prints a Markdown table.

Each side goes from the data to estimates and standard errors from the Hessian. The two take turns in one process, and
the medians are reported. The build is left out. This needs `pip install statsmodels arch`.

    python benchmarks/estimates.py [--rounds N]
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import arch
import arch.data.sp500
import numpy as np
import statsmodels.api as sm
from statsmodels.datasets import elec_equip
from statsmodels.tsa.exponential_smoothing.ets import ETSModel

import rnngen

# statsmodels starts from a variance of 1e6, and leaves the first step out.
LOCAL_LEVEL = """
y[t]: input
r: param(min=0) = 1
q: param(min=0) = 1

S = P[t-1] + r
error = y[t] - level[t-1]
level[t] = level[t-1] + P[t-1] / S * error
P[t] = P[t-1] * r / S + q
P[0] = 1e6
loss[t] = where(t > 1, (log(2 * pi * S) + error**2 / S) / 2, 0)
"""

# The bounds are statsmodels'. As there, one season starts at 0, and the variance is at its best for the other values.
HOLT_WINTERS = """
y[t]: input
alpha: param(min=0.0001, max=0.9999) = 0.5
beta: param(min=0.0001, max=0.9999) = 0.1
gamma: param(min=0.0001, max=0.9999) = 0.1
level0: param = 0
trend0: param = 0
seasons: param[11] = 0

error = y[t] - level[t-1] - trend[t-1] - season[t-12]
level[t] = level[t-1] + trend[t-1] + alpha * error
trend[t] = trend[t-1] + alpha * beta * error
season[t] = season[t-12] + (1 - alpha) * gamma * error
level[0] = level0
trend[0] = trend0
season[-11:1] = concat(seasons, 0)
loss = T / 2 * (log(2 * pi * total(error**2) / T) + 1)
"""

ARMA = """
y[t]: input
mu: param = 0
ar: param[2] = 0
ma: param(min=-1, max=1) = 0
variance: param(min=0) = 1

A = [[ar[0], 1], [ar[1], 0]]
Q = variance * outer([1, ma], [1, ma])
stationary = solve(eye(4) - reshape(einsum("ik,jl->ijkl", A, A), 4, 4), reshape(Q, 4))
P[0] = reshape(stationary, 2, 2)

S = P[t-1][0, 0]
error = y[t] - mu - m[t-1][0]
gain = P[t-1][:, 0] / S
m[t] = A @ (m[t-1] + gain * error)
P[t] = A @ (P[t-1] - S * outer(gain, gain)) @ A.T + Q
loss[t] = (log(2 * pi * S) + error**2 / S) / 2
"""

TWO_SENSORS = """
y[t]: input[2] | None
c: param[2] = 1
r: param[2](min=0) = 1
a: param(min=-1, max=1) = 0.5

seen = observed(y[t])
reading = seen * c
error = y[t] - reading * m[t-1]
S = P[t-1] * outer(reading, reading) + diag(where(seen, r, 1))
gain = P[t-1] * solve(S, reading)
m[t] = a * (m[t-1] + dot(gain, error))
P[t] = a**2 * P[t-1] * (1 - dot(gain, reading)) + 1
P[0] = 1 / (1 - a**2)
loss[t] = (sum(seen) * log(2 * pi) + logdet(S) + dot(error, solve(S, error))) / 2
"""

# arch starts the variance from a weighted mean of the first squares, which is an input here.
GARCH_T = """
y[t]: input
backcast: input
mu: param = 0
omega: param(min=0) = 0.1
alpha: param(min=0, max=1) = 0.1
beta: param(min=0, max=1) = 0.8
nu: param(min=2.05) = 8

square[t] = (y[t] - mu)**2
variance[t] = omega + alpha * square[t-1] + beta * variance[t-1]
square[0] = backcast
variance[0] = backcast
scale = (nu - 2) * variance[t]
loss[t] = lgamma(nu / 2) - lgamma((nu + 1) / 2) + log(pi * scale) / 2 + (nu + 1) / 2 * log1p(square[t] / scale)
"""


class Case(NamedTuple):
    title: str
    text: str
    data: dict
    peer_name: str
    peer: Callable[..., tuple[float, np.ndarray]]  # the log-likelihood, and standard errors in our order


def statsmodels_peer(make_model: Callable, **options) -> Callable:
    """`start` lets it begin at our estimates, to tell a fault in the errors from a search that stopped short."""

    def peer(start: np.ndarray | None = None) -> tuple[float, np.ndarray]:
        result = make_model().fit(start_params=start, **options)
        return result.llf, np.asarray(result.bse)

    return peer


def cases() -> list[Case]:
    nile = sm.datasets.nile.load().data["volume"].to_numpy(float)
    orders = elec_equip.load().data.to_numpy(float)[:, 0]
    sunspots = sm.datasets.sunspots.load().data["SUNACTIVITY"].to_numpy(float)
    growth = 100 * np.diff(np.log(sm.datasets.macrodata.load().data[["realcons", "realinv"]].to_numpy()), axis=0)
    growth[np.random.default_rng(0).random(growth.shape) < 0.15] = np.nan
    growth -= np.nanmean(growth, axis=0)
    returns = 100 * arch.data.sp500.load()["Adj Close"].pct_change().dropna().to_numpy()
    backcast = arch.univariate.GARCH().backcast(returns - returns.mean())
    hessian = {"cov_type": "approx", "disp": False}
    level = statsmodels_peer(lambda: sm.tsa.UnobservedComponents(nile, "llevel"), **hessian)
    smoothing = statsmodels_peer(lambda: ETSModel(orders, trend="add", seasonal="add", seasonal_periods=12), disp=False)
    arma = statsmodels_peer(lambda: sm.tsa.ARIMA(sunspots, order=(2, 0, 1)), cov_type="approx")
    factor = statsmodels_peer(lambda: sm.tsa.DynamicFactor(growth, k_factors=1, factor_order=1), **hessian)

    def garch(start: np.ndarray | None = None) -> tuple[float, np.ndarray]:
        result = arch.arch_model(returns, dist="t").fit(starting_values=start, disp="off", cov_type="classic")
        return result.loglikelihood, result.std_err.to_numpy()

    return [
        Case("Local level, Nile", LOCAL_LEVEL, {"y": [nile]}, "UnobservedComponents", level),
        Case("Holt-Winters, electrical equipment", HOLT_WINTERS, {"y": [orders]}, "ETSModel", smoothing),
        Case("ARMA(2, 1), sunspots", ARMA, {"y": [sunspots]}, "ARIMA", arma),
        Case("Two sensors with gaps, US growth", TWO_SENSORS, {"y": [growth]}, "DynamicFactor", factor),
        Case("GARCH with Student's t, S&P 500", GARCH_T, {"y": [returns], "backcast": [backcast]}, "arch_model", garch),
    ]


def median_seconds(jobs: list[Callable[[], object]], rounds: int) -> list[float]:
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds):
        for job, taken in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def measure(case: Case, rounds: int) -> list[str]:
    model = rnngen.compile_text(case.text, dtype="float64")
    result, (likelihood, their_errors) = rnngen.estimate(model, case.data), case.peer()
    assert result.converged, result
    values, errors = (np.concatenate([*each.values()], axis=None) for each in (result.params, result.stderr))
    differences = ["none to compare"] * 2
    if np.isfinite(their_errors).all():
        differences = [f"{np.max(np.abs(errors / each - 1)):.2%}" for each in (their_errors, case.peer(values)[1])]
    ours, theirs = median_seconds([lambda: rnngen.estimate(model, case.data), case.peer], rounds)
    figures = [f"{-result.loss:.4f}", f"{likelihood:.4f}", *differences]
    times = [f"{ours * 1e3:.1f} ms", f"{theirs * 1e3:.1f} ms", f"{ours / theirs:.2f}"]
    return [case.title, f"`{case.peer_name}`", *figures, *times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=21)
    rounds = parser.parse_args().rounds
    warnings.simplefilter("ignore")  # the peers' advice on their own starting values
    print(f"statsmodels {sm.__version__}, arch {arch.__version__}\n")
    figures = "Log-likelihood | The peer's | Errors differ by | From our optimum | Time | The peer's | Ratio"
    print(f"| Model and data | Peer | {figures} |")
    print("|---" * 9 + "|")
    for case in cases():
        print(f"| {' | '.join(measure(case, rounds))} |", flush=True)


if __name__ == "__main__":
    main()
