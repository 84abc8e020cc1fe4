"""Other starts, for a search that may have ended in the wrong valley.

The likelihoods of time series often have one optimum inside the bounds and others on them: a season that adapts or
one that is fixed, a variance or none. So these starts take parameters off their bounds, or put them on. An optimum
that is well inside all bounds suggests no start, and costs nothing.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rnngen.estimation.descent import rounding
from rnngen.estimation.likelihood import NOISES, Likelihood, Point
from rnngen.estimation.quadratic import Quadratic
from rnngen.estimation.search import Outcome, search, settled

_CLOSE = 3  # a rise of the loss that the other parameters may well make up for
_MOST_DOUBLINGS = 100
_QUIET = 1e-7  # noise of the loss that misleads no search
_LOUD = 0.03  # and that at which no minimum can be told


class _Start(NamedTuple):
    values: np.ndarray
    held: np.ndarray  # the places of those that wait while the others adapt, or they would go straight back


def best_search(likelihood: Likelihood, first: Point, rounds: int, restarts: int) -> Outcome:
    """Descent follows any fall of the loss, even one that is only rounding, as where a parameter heads for infinity.

    To test each point for that is dear, so it is done only in a second go, after one that has ended in noise.
    """
    best = _best_of_starts(likelihood, first, rounds, restarts)
    if best.ending == "converged" and best.findings and best.findings.is_smooth:
        return best
    quiet = max(_QUIET, 100 * rounding(min(abs(first.loss), abs(best.point.loss))))
    if best.ending == "no minimum" or (noise := likelihood.noise(best.point, ignored=quiet)) <= quiet:
        return best
    if noise < _LOUD and best.ending == "converged" and best.findings and best.findings.is_firm:
        return best
    again = _best_of_starts(likelihood.quieter_than(quiet), first, rounds, restarts)
    if again.ending in ("converged", "plateau") and again.findings and again.findings.local.decrement < _LOUD:
        return again
    # The noise cannot be kept out of: the search began there, or the slope itself leads there.
    if noise < _LOUD or best.ending == "exact fit":
        return best
    return (best if best.point.loss + NOISES * noise < again.point.loss else again)._replace(ending="noise")


def _best_of_starts(likelihood: Likelihood, first: Point, rounds: int, restarts: int) -> Outcome:
    best = search(likelihood, _with_scales_set(likelihood, first), rounds)
    starts = _other_starts(likelihood, first, best)
    for _ in range(restarts):
        if not (start := next(starts, None)):
            break
        point = settled(likelihood, start.values, start.held)
        if point.loss == np.inf:
            continue
        outcome = search(likelihood, point, rounds, rival=best.point)
        if outcome.beats(best):
            best, starts = outcome, _other_starts(likelihood, first, outcome)
    return best


def _with_scales_set(likelihood: Likelihood, point: Point) -> Point:
    """Variances that are far off go first, or the other parameters would run wild to make up for them."""
    is_scale = np.isfinite(likelihood.low) != np.isfinite(likelihood.high)
    by_logarithm = point.gradient * (point.values - likelihood.nearest_bounds(point.values))
    if is_scale.all() or not (np.abs(by_logarithm[is_scale]) > likelihood.large_change).any():
        return point
    return min(settled(likelihood, point.values, np.flatnonzero(~is_scale)), point, key=lambda each: each.loss)


def _other_starts(likelihood: Likelihood, first: Point, outcome: Outcome) -> Iterator[_Start]:
    if outcome.ending in ("stalled", "no curvature"):
        # One parameter may have run into a wall while it made up for another, as a slope does for a mean.
        for places in sorted(likelihood.parts(), key=len, reverse=True):
            yield _Start(first.values, places)
    if not outcome.findings:
        return
    low, high, values = likelihood.low, likelihood.high, outcome.point.values
    local = outcome.findings.local
    is_on = likelihood.on_bound(values) & (low < high)
    is_boxed = np.isfinite(high - low) & (low < high)
    is_suspect = is_on.any() or outcome.ending != "converged"

    def with_inside(places: np.ndarray) -> _Start:
        moved = values.copy()
        for place in places:
            moved[place] = low[place] / 2 + high[place] / 2 if is_boxed[place] else _inside(likelihood, local, place)
        return _Start(moved, places)

    if (is_stuck := is_on & is_boxed & (values == first.values)).any():  # it never left the bound that it began on
        yield _Start(np.where(is_stuck, low / 2 + high / 2, first.values), np.flatnonzero(is_stuck))
    places = np.flatnonzero(is_on | is_boxed)
    if is_suspect and len(places):
        yield with_inside(places)
    for loss, start in sorted(_on_bounds(likelihood, local), key=lambda each: each[0]):
        if loss < outcome.point.loss + _CLOSE:
            yield start
    if len(places) > 1:
        yield from map(with_inside, np.flatnonzero(is_on)[:, None])


def _inside(likelihood: Likelihood, local: Quadratic, place: int) -> float:
    """For a parameter on its only bound: a value at which the model is clearly worse, but not absurd."""
    values = local.point.values.copy()
    bound, distance = values[place], local.units[place] * (1 if values[place] == likelihood.low[place] else -1)
    for _ in range(_MOST_DOUBLINGS):
        values[place] = bound + 2 * distance
        if not local.point.loss < likelihood.loss(values) < local.point.loss + likelihood.large_change:
            break
        distance *= 2
    return bound + distance


def _on_bounds(likelihood: Likelihood, local: Quadratic) -> Iterator[tuple[float, _Start]]:
    """Each free parameter on its nearest bound, with the loss there. The others follow as the Hessian says."""
    values = local.point.values
    nearest = likelihood.nearest_bounds(values)
    for place in local.free[np.isfinite(nearest[local.free]) & (nearest != values)[local.free]]:
        along = local.step(np.eye(1, len(values), place)[0])
        moved = likelihood.clipped(values + along / along[place] * (nearest[place] - values[place]))
        moved[place] = nearest[place]
        yield likelihood.loss(moved), _Start(moved, np.array([place]))
