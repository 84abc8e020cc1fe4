"""The loss near one point, from its gradient and Hessian, in units that make the Hessian's diagonal 1."""

import numpy as np

from rnngen.estimation.likelihood import Likelihood, Point

SINGULAR = 1e-12  # an eigenvalue below this may be nothing but rounding


def free_at(likelihood: Likelihood, point: Point) -> np.ndarray:
    """The places of all parameters but those that the slope presses against a bound."""
    low, high, values, gradient = likelihood.low, likelihood.high, point.values, point.gradient
    return np.flatnonzero(~(((values <= low) & (gradient > 0)) | ((values >= high) & (gradient < 0)) | (low == high)))


class Quadratic:
    """Over the `free` parameters, with the others held. Second derivatives that are not finite count as 0."""

    def __init__(self, point: Point, hessian: np.ndarray, free: np.ndarray) -> None:
        self.point, self.hessian, self.free = point, hessian, free
        diagonal = np.abs(hessian.diagonal())
        is_curved = (diagonal > 1e-300) & (diagonal < np.inf)
        self.units = np.where(is_curved, diagonal**-0.5, np.maximum(np.abs(point.values), 1))
        units = self.units[free]
        scaled = hessian[free][:, free] * units * units[:, None]
        self.is_finite = bool(np.isfinite(scaled).all())
        if not self.is_finite:
            scaled[~np.isfinite(scaled)] = 0
        self.eigenvalues, self.eigenvectors = np.linalg.eigh(scaled)
        # A row for each eigenvector, in the units of all the parameters.
        self.directions = np.zeros((len(free), len(diagonal)))
        self.directions[:, free] = self.eigenvectors.T * units
        # By size, so that a step leads away from a saddle. A direction with no curvature gets a short step.
        sizes = np.abs(self.eigenvalues)
        self.stiffness = np.where(sizes > SINGULAR, sizes, 1)
        # Newton's decrement: the square of the distance to the minimum, in standard errors.
        self.decrement = float(np.sum((self.directions @ point.gradient) ** 2 / np.maximum(sizes, SINGULAR)))

    def step(self, gradient: np.ndarray) -> np.ndarray:
        """Newton's."""
        return -(self.directions @ gradient / self.stiffness) @ self.directions

    def without(self, places: np.ndarray | list[int]) -> "Quadratic":
        kept = np.ones(len(self.units), bool)
        kept[places] = False
        return self if kept[self.free].all() else Quadratic(self.point, self.hessian, self.free[kept[self.free]])
