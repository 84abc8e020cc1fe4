"""Takes turns at descent and inspection, until a point passes or nothing more helps."""

from typing import Literal, NamedTuple

import numpy as np

from rnngen.estimation.descent import descend, negligible_decrement, rounding
from rnngen.estimation.inspection import Findings, inspect
from rnngen.estimation.likelihood import Likelihood, Point
from rnngen.estimation.quadratic import Quadratic, free_at

# Where nothing lowers the loss, as at a small kink, a point within 3% of a standard error of the minimum will do.
_STALLED_DECREMENT = 1e-3
_BESIDE = 1e-4  # standard errors from a bound

Ending = Literal["converged", "out of rounds", "stalled", "plateau", "no curvature"]


class Outcome(NamedTuple):
    point: Point
    ending: Ending
    findings: Findings | None  # unless it ran out of rounds


def search(likelihood: Likelihood, point: Point, rounds: int) -> Outcome:
    """Each round takes one Hessian."""
    for _ in range(rounds):
        local = Quadratic(point, likelihood.hessian(point.values), free_at(likelihood, point))
        better = None if local.decrement <= negligible_decrement(point.loss) else descend(likelihood, local)
        if better := better or _onto_bounds(likelihood, local):
            point = better
            continue
        findings = inspect(likelihood, local)
        if not findings.lower:
            return Outcome(point, _ending(findings), findings)
        point = findings.lower
    return Outcome(point, "out of rounds", None)


def _onto_bounds(likelihood: Likelihood, local: Quadratic) -> Point | None:
    """A minimum that lies on a bound with no slope, as that of a standard deviation at 0, is only ever approached."""
    values, loss = local.point.values, local.point.loss
    nearest = np.where(values - likelihood.low < likelihood.high - values, likelihood.low, likelihood.high)
    is_beside = (np.abs(values - nearest) < _BESIDE * local.units) & (values != nearest)
    for place in np.flatnonzero(is_beside):
        moved = values.copy()
        moved[place] = nearest[place]
        if (point := likelihood.at(moved)).loss <= loss + rounding(loss):
            return point
    return None


def _ending(findings: Findings) -> Ending:
    local = findings.local
    if not local.is_finite:
        return "no curvature"
    if findings.plateau:
        return "plateau"
    return "converged" if local.decrement <= max(_STALLED_DECREMENT, rounding(local.point.loss)) else "stalled"
