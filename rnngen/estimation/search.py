"""Takes turns at descent and inspection, until a point passes or nothing more helps."""

from typing import Literal, NamedTuple

import numpy as np

from rnngen.estimation.descent import descend, negligible_decrement, rounding
from rnngen.estimation.inspection import Findings, inspect
from rnngen.estimation.likelihood import Likelihood, Point
from rnngen.estimation.quadratic import Quadratic, free_at

# Where nothing lowers the loss, as at a small kink, a point within 3% of a standard error of the minimum will do.
_STALLED_DECREMENT = 1e-3
_ARRIVED = 1e-3  # the decrement from which a search will gain little more
_ROUNDS_BEHIND = 8
_BOTTOMLESS = -1e100  # a loss that only overflow has stopped
_BESIDE = 1e-4  # standard errors from a bound
_LAST_DIGIT = 1e-15  # of a value

Ending = Literal[
    "converged", "out of rounds", "stalled", "plateau", "steps", "noise", "exact fit", "no curvature", "no minimum"
]


class Outcome(NamedTuple):
    point: Point
    ending: Ending
    findings: Findings | None  # unless it ran out of rounds

    def beats(self, other: "Outcome") -> bool:
        """A search that has not converged may be falling into a pole of the likelihood, so it beats none that has."""
        gain, doubt = other.point.loss - self.point.loss, 1000 * rounding(other.point.loss)
        if other.ending == "converged":
            return self.ending == "converged" and gain > doubt
        return gain > (-doubt if self.ending == "converged" else doubt)


def search(likelihood: Likelihood, point: Point, rounds: int, rival: Point | None = None) -> Outcome:
    """Each round takes one Hessian. It gives up early where it is not going to do better than a `rival`."""
    landed: set[int] = set()
    for done in range(rounds):
        local = _quadratic_at(likelihood, point)
        if rival and point.loss > rival.loss and (done >= _ROUNDS_BEHIND or local.decrement < _ARRIVED):
            break
        better = None if local.decrement <= negligible_decrement(point.loss) else descend(likelihood, local)
        if better := better or _onto_bounds(likelihood, local, landed):
            point = better
            continue
        findings = inspect(likelihood, _with_resting(likelihood, local))
        if not findings.lower:
            return Outcome(point, _ending(findings), findings)
        point = findings.lower
    return Outcome(point, "out of rounds" if local.is_finite else "no curvature", None)


def settled(likelihood: Likelihood, values: np.ndarray, held: np.ndarray) -> Point:
    """Descends with some parameters held, until a round gains little. It inspects nothing."""
    others = likelihood.holding(values, held)
    point = likelihood.at(values)
    for _ in range(_ROUNDS_BEHIND if point.loss < np.inf else 0):
        before, point = point, descend(others, _quadratic_at(others, point)) or point
        if before.loss - point.loss < likelihood.large_change:
            break
    return point


def _quadratic_at(likelihood: Likelihood, point: Point) -> Quadratic:
    return Quadratic(point, likelihood.hessian(point.values), free_at(likelihood, point))


def _onto_bounds(likelihood: Likelihood, local: Quadratic, landed: set[int]) -> Point | None:
    """A minimum that lies on a bound with no slope, as that of a standard deviation at 0, is only ever approached.

    Each parameter is put there once, and joins `landed`, since descent may take it off again.
    """
    values, loss = local.point.values, local.point.loss
    nearest = likelihood.nearest_bounds(values)
    is_beside = (np.abs(values - nearest) < _BESIDE * local.units) & (values != nearest)
    for place in sorted(set(np.flatnonzero(is_beside).tolist()) - landed):
        moved = values.copy()
        moved[place] = nearest[place]
        if (point := likelihood.at(moved)).loss <= loss + rounding(loss):
            landed.add(place)
            return point
    return None


def _with_resting(likelihood: Likelihood, local: Quadratic) -> Quadratic:
    """Frees the parameters that hardly press on their bound, since a ridge may end there."""
    point = local.point
    is_free = (point.gradient * local.units) ** 2 < 1e4 * negligible_decrement(point.loss)
    is_free &= likelihood.low < likelihood.high
    is_free[local.free] = True
    return local if is_free.sum() == len(local.free) else Quadratic(point, local.hessian, np.flatnonzero(is_free))


def _ending(findings: Findings) -> Ending:
    local = findings.local
    if local.point.loss < _BOTTOMLESS:
        return "no minimum"
    if not local.is_finite:
        return "no curvature"
    if (local.units < _LAST_DIGIT * np.abs(local.point.values))[local.free].any():
        return "exact fit"
    if findings.stepped:
        return "steps"
    if findings.plateau:
        return "plateau"
    return "converged" if local.decrement <= max(_STALLED_DECREMENT, rounding(local.point.loss)) else "stalled"
