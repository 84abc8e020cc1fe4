"""Estimates a drifting level and a cycle from a made-up series with a gap, and draws the forecast with its band.

    python examples/forecast.py [PICTURE]

This needs matplotlib.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import rnngen

MODEL = Path(__file__).with_name("forecast.rnn")
KNOWN, AHEAD = 200, 40  # steps


def made_up(steps, rng):
    cycle = np.zeros(steps, complex)
    cycle[0] = 8
    for step in range(1, steps):
        cycle[step] = 0.98 * np.exp(2j * np.pi / 16) * cycle[step - 1] + complex(*rng.normal(0, 0.7, 2))
    return 50 + np.cumsum(rng.normal(0, 0.5, steps)) + cycle.real + rng.normal(0, 1, steps)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("picture", nargs="?", default="forecast.png")
    args = parser.parse_args()

    truth = made_up(KNOWN + AHEAD, np.random.default_rng(0))
    y = truth.copy()
    y[140:155] = y[KNOWN:] = np.nan

    model = rnngen.compile(MODEL, dtype="float64")
    result = rnngen.estimate(model, {"y": [y]})
    print(result)
    outputs = rnngen.predict(model, result.params, {"y": [y]})
    forecast, band = outputs["forecast"][0], 1.96 * np.sqrt(outputs["variance"][0])
    print(f"\npercent of the held-back steps in the band: {100 * np.mean((abs(truth - forecast) < band)[KNOWN:]):.0f}")

    steps = np.arange(100, KNOWN + AHEAD)
    ax = plt.subplots(figsize=(9, 3.6), layout="constrained")[1]
    ax.fill_between(steps, (forecast - band)[steps], (forecast + band)[steps], alpha=0.2, lw=0, label="95% band")
    ax.plot(steps, forecast[steps], label="forecast from the readings so far")
    ax.plot(steps, y[steps], "k.", markersize=4, label="readings")
    ax.plot(steps, np.where(np.isnan(y), truth, np.nan)[steps], "C1x", markersize=4, label="held back")
    ax.set(xlabel="step", ylabel="y", xlim=(steps[0], steps[-1]))
    ax.figure.legend(loc="outside upper center", ncols=4, frameon=False)
    ax.figure.savefig(args.picture, dpi=110)
    print(f"wrote {args.picture}")


if __name__ == "__main__":
    main()
