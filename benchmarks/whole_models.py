"""Times two of the example models from file to result: a stacked language model, and a Kalman filter with gaps.

    pip install . statsmodels
    python benchmarks/whole_models.py [language kalman]

Builds start from an empty cache, in a new process. The filter is first held to statsmodels' results.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import rnngen

sys.path.append(str(Path(__file__).parent / "speed"))
from measure import interleaved

MODELS = Path(__file__).resolve().parents[1] / "examples" / "models"
CHARACTERS = 10_000
STEPS, AHEAD, MISSING = 2000, 20, 0.2


def row(what, result):
    print(f"| {what} | {result} |", flush=True)


def build_seconds(path):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "rnngen", "build", path, "--out", f"{folder}/package"]
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True, env=os.environ | {"RNNGEN_CACHE": f"{folder}/cache"})
        return time.perf_counter() - start


def medians(calls):
    return {name: statistics.median(taken) for name, taken in interleaved(calls, rounds=5).items()}


def language():
    path = MODELS / "language_model.rnn"
    builds = sorted(build_seconds(path) for _ in range(3))
    row("`rnngen build`, verification included", f"{builds[1]:.1f} s ({builds[0]:.1f} to {builds[2]:.1f})")
    model = rnngen.compile(path)
    params = model.init(seed=0)
    seconds = medians({"write": lambda: model.forward(params, lengths=[CHARACTERS], seed=0)})["write"]
    row(f"Writing {CHARACTERS:,} characters in one call", f"{seconds:.2f} s")


def kalman():
    from statsmodels.tsa.statespace.kalman_filter import KalmanFilter

    model = rnngen.compile(MODELS / "kalman_sensors.rnn", dtype="float64")
    params, rng = model.init(seed=0), np.random.default_rng(0)
    sensors, states = params["C"].shape
    peer = KalmanFilter(sensors, states, transition=params["A"], design=params["C"], selection=np.eye(states))
    peer["state_cov"], peer["obs_cov"] = np.diag(params["q"]), np.diag(params["r"])
    peer.initialize_known(np.zeros(states), np.eye(states))
    y = rng.standard_normal((STEPS + AHEAD, sensors))
    y[rng.random(y.shape) < MISSING], y[STEPS:] = np.nan, np.nan
    peer.bind(y)

    theirs = peer.filter()
    forecasts = model.forward(params, y=y[None]).outputs["forecast"][0]
    errors = abs(model.loss(params, y=y[None]).loss + theirs.llf), np.abs(forecasts - theirs.forecasts.T).max()
    row("Largest difference from statsmodels", "log-likelihood {:.0e}, forecasts {:.0e}".format(*errors))
    if not np.max(errors) < 1e-8:
        sys.exit("the filters disagree")
    taken = medians(
        {
            "forward": lambda: model.forward(params, y=y[None]),
            "filter": peer.filter,
            "loss": lambda: model.loss(params, y=y[None]),
            "loglike": peer.loglike,
            "loss_and_grad": lambda: model.loss_and_grad(params, y=y[None]),
        }
    )
    for ours, other in (("forward", "filter"), ("loss", "loglike"), ("loss_and_grad", "loglike")):
        ratio = taken[other] / taken[ours]
        row(f"`{ours}` against its `{other}`", f"{taken[ours] * 1e3:.2f} ms, {ratio:.1f} times as fast")


def main():
    parts = {"language": language, "kalman": kalman}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(parts)}; both by default")
    names = parser.parse_args().names or list(parts)
    if unknown := set(names) - set(parts):
        parser.error(f"{min(unknown)} is not one of {', '.join(parts)}")
    for name in names:
        parts[name]()


if __name__ == "__main__":
    main()
