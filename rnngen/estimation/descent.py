"""From one point to a lower one.

SciPy's TNC does the travelling, in coordinates that the exact Hessian has made round. It is slow to cross orders
of magnitude, and it stops where the loss runs out of digits, so Newton's steps go before and after it.
L-BFGS-B would do as well, but it wakes the threads of BLAS, which makes it tens of times slower on a busy machine.
"""

import math

import numpy as np
import scipy.optimize

from rnngen.estimation.likelihood import Likelihood, Point
from rnngen.estimation.quadratic import Quadratic

_NEAR = 0.1  # the decrement below which one Hessian serves all the way
_POLISHING_STEPS = 12
_MOST_LENGTHENINGS = 40
_MOST_SHORTENINGS = 40
# TNC's coordinates are renewed after so many gradients, and so many more for each parameter.
_GRADIENTS, _GRADIENTS_EACH = 20, 3


def rounding(loss: float) -> float:
    """A change of the loss that may mean nothing."""
    return 1e-12 * abs(loss)


def negligible_decrement(loss: float) -> float:
    """A millionth of a standard error. A tiny loss is a sum of squares in small units, and is given as many digits."""
    return 1e-12 * min(max(abs(loss), 1e-30), 1)


def descend(likelihood: Likelihood, local: Quadratic) -> Point | None:
    """A better point, if it finds one."""
    inward = _inward(likelihood, local)
    if local.decrement < max(_NEAR, rounding(local.point.loss)) and (point := _polished(likelihood, inward)):
        return point
    point = _along(likelihood, local.point, inward.step(local.point.gradient))
    point = _truncated_newton(likelihood, local, point)
    return point if point.loss < local.point.loss - rounding(point.loss) else None


def _inward(likelihood: Likelihood, local: Quadratic) -> Quadratic:
    """Also holds the parameters on a bound that Newton's step would take past it."""
    values = local.point.values
    while True:
        step = local.step(local.point.gradient)
        leaves = ((values <= likelihood.low) & (step < 0)) | ((values >= likelihood.high) & (step > 0))
        if not leaves.any():
            return local
        local = local.without(np.flatnonzero(leaves))


def _polished(likelihood: Likelihood, local: Quadratic) -> Point | None:
    """Newton's steps with one Hessian, for as long as each shrinks the gradient. That shows what the loss cannot."""
    point, step = local.point, local.step(local.point.gradient)
    for _ in range(_POLISHING_STEPS):
        trial = likelihood.at(likelihood.clipped(point.values + step))
        following = local.step(trial.gradient)
        before, after = -step @ point.gradient, -following @ trial.gradient
        if not (trial.loss <= point.loss + 100 * rounding(point.loss) and after < before / 10):
            break
        point, step = trial, following
        if after < negligible_decrement(point.loss) / 100:
            break
    return None if point is local.point else point


def _along(likelihood: Likelihood, start: Point, step: np.ndarray) -> Point:
    """Shortens the step until the loss falls, or else lengthens it while that pays."""

    def loss_at(length: float) -> float:
        return likelihood.loss(likelihood.clipped(start.values + length * step))

    length, loss = 1.0, loss_at(1)
    if loss < start.loss:
        factor, gain = 2, start.loss - loss
        for _ in range(_MOST_LENGTHENINGS):
            further = loss_at(factor * length)
            if further < loss - 0.01 * gain:  # no smaller gain is worth a walk far out on a plateau
                length, loss, gain = factor * length, further, loss - further
                factor = 4 if gain > likelihood.large_change else 2
            elif factor == 4:
                factor = 2
            else:
                break
    for shortening in range(_MOST_SHORTENINGS):
        if loss < start.loss:
            point = likelihood.at(likelihood.clipped(start.values + length * step))
            if point.loss < start.loss:
                return point
        length /= 2 ** (1 + shortening // 4)
        loss = loss_at(length)
    return start


def _truncated_newton(likelihood: Likelihood, local: Quadratic, start: Point) -> Point:
    """The lowest point that TNC meets."""
    is_bounded = np.isfinite(likelihood.low) | np.isfinite(likelihood.high)
    basis = _round_basis(local, is_bounded)
    size = math.hypot(*(start.gradient @ basis)[local.free])
    if not math.sqrt(_NEAR * min(abs(start.loss), 1)) < size < 1e150:
        return start
    basis *= size  # so that Newton's step has the length 1, and gains about 1/2
    widths = np.where(is_bounded, basis.diagonal(), 1)
    least, most = (likelihood.low - start.values) / widths, (likelihood.high - start.values) / widths
    if not (np.isfinite(basis).all() and widths.all()):
        return start
    moves = least < most
    basis, best, best_place = basis[:, moves], start, np.zeros(np.count_nonzero(moves))

    def objective(place: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal best, best_place
        point = likelihood.at(likelihood.clipped(start.values + basis @ place)) if place.any() else start
        if point.loss < best.loss:
            best, best_place = point, place.copy()
        elif point.loss > best.loss + size**2:
            slope = best.gradient @ basis
            fall = abs(slope @ (place - best_place))
            if not point.loss < best.loss + 1e3 * fall:
                # A line search cannot interpolate what is huge or not finite. This parabola sends it back to a quarter.
                return (best.loss + fall - start.loss) / size**2, -3 * slope / size**2
        return (point.loss - start.loss) / size**2, point.gradient @ basis / size**2

    options = {
        "maxfun": _GRADIENTS + _GRADIENTS_EACH * len(best_place),
        "gtol": min(0.1, 0.3 / size),
        "accuracy": 1e-6,
        "eta": 0.9,  # a rough line search
        # These turn off its own scaling and its other tests.
        "scale": np.ones(len(best_place)),
        "offset": np.zeros(len(best_place)),
        "rescale": 100,
        "ftol": 0,
        "xtol": 0,
    }
    # A little past the bounds, so that rounding leaves no parameter beside one.
    bounds = scipy.optimize.Bounds(least[moves] * (1 + 1e-12), most[moves] * (1 + 1e-12))
    scipy.optimize.minimize(objective, best_place, jac=True, method="TNC", bounds=bounds, options=options)
    return best


def _round_basis(local: Quadratic, is_bounded: np.ndarray) -> np.ndarray:
    """Columns along which the curvature is 1. Each bounded parameter moves with one alone, so that a box stays a box.

    Along that column the unbounded parameters follow to their best values, and their own columns are uncoupled.
    """
    scaled = np.eye(len(is_bounded))
    scaled[np.ix_(local.free, local.free)] = (local.eigenvectors * local.stiffness) @ local.eigenvectors.T
    basis, loose, bounded = np.eye(len(is_bounded)), np.flatnonzero(~is_bounded), np.flatnonzero(is_bounded)
    if len(loose):
        curvatures, axes = np.linalg.eigh(scaled[loose][:, loose])
        whitening = axes / np.sqrt(np.maximum(curvatures, local.stiffness.min(initial=1)))
        basis[np.ix_(loose, loose)] = whitening
        basis[np.ix_(loose, bounded)] = -whitening @ (whitening.T @ scaled[loose][:, bounded])
    curvatures = np.maximum(np.sum(basis * (scaled @ basis), 0), local.stiffness.min(initial=1))
    return local.units[:, None] * basis / np.sqrt(curvatures)
