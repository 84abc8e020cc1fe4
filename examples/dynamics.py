"""Lyapunov exponents and fixed points from `rnngen.jacobian`: of the Hénon map, and of a noisy rate network.

python examples/dynamics.py
"""

import argparse
from pathlib import Path

import numpy as np
import scipy.optimize

import rnngen

HERE = Path(__file__).parent
DT = 0.1  # as in rate_network.rnn


def lyapunov_exponents(jacobians, count, skip):
    """The largest mean growth rates for each step. The first `skip` steps only settle the state and the directions."""
    directions, growths = np.eye(jacobians.shape[-1], count), []
    for jacobian in jacobians:
        directions, triangle = np.linalg.qr(jacobian @ directions)
        growths.append(np.log(np.abs(triangle.diagonal())))
    return np.mean(growths[skip:], axis=0)


def fixed_points(network, params, guesses):
    """The distinct states that a step without noise leaves as they are, each with its number of unstable directions."""
    quiet = params | {"sigma": 0.0}

    def change(x):
        return network.forward(quiet, start=x[None], lengths=[1]).state["x"][0] - x

    def jacobian(x):
        return rnngen.jacobian(network, quiet, start=x[None], lengths=[1])[0, 0]

    points = []
    for guess in guesses:
        found = scipy.optimize.root(change, guess, jac=lambda x: jacobian(x) - np.eye(len(x)))
        if np.abs(found.fun).max() < 1e-8 and not any(np.allclose(found.x, x, atol=1e-4) for x in points):
            points.append(found.x)
    return [(x, np.count_nonzero(np.abs(np.linalg.eigvals(jacobian(x))) > 1)) for x in points]


def main():
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()

    henon = rnngen.compile(HERE / "henon.rnn", dtype="float64")
    jacobians = rnngen.jacobian(henon, henon.init(), lengths=[200_000])[0]
    largest, smallest = lyapunov_exponents(jacobians, count=2, skip=100)
    print(f"Lyapunov exponents of the Hénon map: {largest:.3f} and {smallest:.3f}")

    network = rnngen.compile(HERE / "rate_network.rnn", dtype="float64")
    start = np.random.default_rng(1).standard_normal((1, *network.spec.inputs["start"].shape))
    for gain, sigma in [(0.5, 0.0), (3.0, 0.0), (3.0, 3.0)]:
        params = network.init(seed=0) | {"gain": gain, "sigma": sigma}
        run = {"start": start, "lengths": [2000], "seed": 0}  # one seed, so the states and Jacobians are of one path
        states = network.forward(params, **run).outputs["x"][0]
        (largest,) = lyapunov_exponents(rnngen.jacobian(network, params, **run)[0], count=1, skip=500) / DT
        line = f"gain {gain}, noise {sigma}: largest exponent {largest:+.3f}"
        if not sigma:
            unstable = sorted(int(count) for _, count in fixed_points(network, params, states[::50]))
            line += f", unstable directions at each fixed point found: {unstable}"
        print(line)


if __name__ == "__main__":
    main()
