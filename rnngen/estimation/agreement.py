"""Whether the loss, as it is computed, changes as its derivatives say."""

import math

import numpy as np

from rnngen.compiler.syntax.tree import Source, walk
from rnngen.estimation.likelihood import Likelihood, Point
from rnngen.estimation.quadratic import Quadratic, free_at

_TOLERANCE = 2e-3  # which is half as much in a standard error


def gradient_controls(source: Source) -> list[str]:
    """Those of the model's functions that can give it other derivatives than its own."""
    roots = (equation.value for name in source.equations for equation in source.equations_of(name))
    return sorted({expr.op for expr in walk(*roots)} & {"stop_grad", "surrogate"})


def has_true_derivatives(likelihood: Likelihood, point: Point) -> bool:
    """Compares both with differences. That is done beside the point, since at it the slope may be 0 or have a kink."""
    local = Quadratic(point, likelihood.hessian(point.values), free_at(likelihood, point))
    scales = np.minimum(local.units, np.maximum(np.abs(point.values), 1))
    direction = scales * np.random.default_rng(0).uniform(0.5, 1, len(scales))
    # With other signs too, so that two errors cannot cancel.
    for signs in (1, -1, (-1) ** np.arange(len(scales))):
        misfits = [_misfit(likelihood, point, length * signs * direction) for length in (0.1, 1e-2, 1e-3)]
        if all(misfit > _TOLERANCE for misfit in misfits):
            return False
    return True


def _misfit(likelihood: Likelihood, point: Point, move: np.ndarray) -> float:
    """The larger relative error of the two derivatives, or NaN if this move cannot tell."""
    step = (likelihood.clipped(point.values + move) - point.values) / 4
    before, middle, after = (likelihood.at(point.values + count * step) for count in (1, 2, 3))
    if math.inf in (before.loss, middle.loss, after.loss):
        return math.nan
    change = (before.gradient + 4 * middle.gradient + after.gradient) @ step / 3  # Simpson's rule
    bend = 2 * step @ likelihood.hessian(middle.values) @ step
    exact = np.array([change, bend])
    differences = np.array([after.loss - before.loss, (after.gradient - before.gradient) @ step])
    return float(np.max(np.abs(exact - differences)) / (np.abs(exact).max() + 1e-11 * abs(point.loss)))
