"""What kind of point descent has ended at.

A small gradient proves little, and no threshold tells a small eigenvalue from rounding. So each curvature must be
confirmed by the gradient a short way off, and along a direction that fails, the loss is surveyed near and far.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rnngen.estimation.descent import rounding
from rnngen.estimation.likelihood import Likelihood, Point
from rnngen.estimation.quadratic import SINGULAR, Quadratic

_PROBE = 1e-3  # standard errors, and at least twenty of Newton's steps
_LONGEST_PROBE = 0.3
_RISE = 1e-3  # of the loss, from which it no longer counts as level
_FURTHEST = 10  # doublings of a parameter's own size
_BISECTIONS = 30
_MIXTURES = 6


class _Line(NamedTuple):
    """What the loss does along one direction."""

    lower: Point | None = None
    is_level: bool = False  # wherever it is finite
    plateau: tuple[int, ...] = ()  # the parameters that move, if it is level on one side only


@dataclass
class Findings:
    local: Quadratic  # without the idle parameters
    is_flat: np.ndarray  # for each of its directions
    idle: list[int] = field(default_factory=list)  # the loss is the same for all their values
    plateau: set[int] = field(default_factory=set)  # it is level on one side of them, and rises on the other
    lower: Point | None = None  # a way on, from a saddle or a plateau

    def note(self, line: _Line) -> None:
        self.lower = line.lower
        self.plateau.update(line.plateau)


def inspect(likelihood: Likelihood, local: Quadratic) -> Findings:
    findings = Findings(local, _flat_directions(likelihood, local))
    point = local.point
    if not findings.is_flat.any():
        return findings
    for direction in local.directions[local.eigenvalues < -SINGULAR]:
        findings.lower = _survey(likelihood, local, direction).lower
        if findings.lower:
            return findings
    # Parameters that are flat alone go next, since their scaled rows are noise that would spoil every eigenvector.
    suspects = np.zeros(len(point.values), bool)
    for place, direction in zip(local.free, np.diag(local.units)[local.free], strict=True):
        curvature = local.hessian[place, place] * local.units[place] ** 2
        if not _is_confirmed(likelihood, point, direction, curvature, (direction @ point.gradient) ** 2):
            suspects[place] = True
            line = _survey(likelihood, local, direction)
            findings.note(line)
            findings.idle += [place] * line.is_level
            if findings.lower:
                return findings
    findings.local = local = local.without(findings.idle)
    findings.is_flat = _flat_directions(likelihood, local)
    flat = local.directions[findings.is_flat]
    suspects |= (np.abs(flat) > 0.01 * local.units).any(0)
    # Some saddles fall only where several parameters move at once, and some plateaus are level only straight outwards.
    spanning = np.vstack([flat, np.diag(local.units)[findings.idle]])
    mixtures = np.random.default_rng(0).standard_normal((_MIXTURES * (len(spanning) > 1), len(spanning))) @ spanning
    for direction in (*flat, *mixtures, np.where(suspects, point.values, 0)):
        if direction.any() and not findings.lower:
            findings.note(_survey(likelihood, local, direction))
    return findings


def _flat_directions(likelihood: Likelihood, local: Quadratic) -> np.ndarray:
    pairs = zip(local.directions, local.eigenvalues, strict=True)
    return np.array([not _is_confirmed(likelihood, local.point, *pair, local.decrement) for pair in pairs], bool)


def _is_confirmed(
    likelihood: Likelihood, point: Point, direction: np.ndarray, curvature: float, decrement: float
) -> bool:
    """Whether the slope along `direction` grows as this curvature says, within a factor of 2."""
    if not curvature > SINGULAR:
        return False
    error = direction / math.sqrt(curvature)  # one standard error
    if error @ point.gradient > 0:  # downhill, where a plateau would be
        error = -error
    # The second length suits a sum of squares in any units, and the third reaches past a small kink.
    for least in (_PROBE, _PROBE * math.sqrt(abs(point.loss)), _LONGEST_PROBE / 3):
        length = min(max(least, 20 * math.sqrt(decrement)), max(least, _LONGEST_PROBE))
        there = likelihood.at(point.values + length * error)
        if there.loss == math.inf:
            there, length = likelihood.at(point.values - length * error), -length
        if there.loss < math.inf and 0.5 < (there.gradient - point.gradient) @ error / length < 2:
            return True
    return False


def _survey(likelihood: Likelihood, local: Quadratic, direction: np.ndarray) -> _Line:
    point = local.point
    relative = np.abs(direction) / np.maximum(np.abs(point.values), 1)
    direction = direction / relative.max()
    nearest = np.clip(np.floor(np.log2(_PROBE / np.max(np.abs(direction) / local.units))), -60, -12)
    distances = 2.0 ** np.arange(np.nan_to_num(nearest), _FURTHEST + 1)
    noise = 10 * rounding(point.loss)
    rises: dict[float, float] = {}

    def rise_at(distance: float) -> float:
        if distance not in rises:
            rises[distance] = likelihood.loss(likelihood.clipped(point.values + distance * direction)) - point.loss
        return rises[distance]

    for sign in (1, -1):
        level = 0.0
        for distance in sign * distances:
            if (rise := rise_at(distance)) > max(_RISE, noise) or (rise < -noise and rise > rises.get(level, 0)):
                break
            level = distance
        # A dip at the edge of a plateau may be narrow beside the distance to it.
        for _ in range(_BISECTIONS if abs(level) > 1 / 64 and abs(rises[level]) <= noise < rise else 0):
            middle = (level + distance) / 2
            level, distance = (level, middle) if rise_at(middle) > noise else (middle, distance)
    enough = min(min(rises.values()) * 0.99, -noise)
    for distance in sorted((each for each, rise in rises.items() if rise < enough), key=abs):
        lower = likelihood.at(likelihood.clipped(point.values + distance * direction))
        if lower.loss < point.loss:
            return _Line(lower)

    risen = [distance for distance, rise in rises.items() if max(_RISE, noise) < rise < math.inf]
    if not risen:
        return _Line(is_level=True)
    # A ridge, straight or curved, rises on both sides alike. A bound that turns the line off it proves nothing.
    opposite = -min(risen, key=abs)
    values = point.values + np.outer([opposite, -opposite], direction)
    if rise_at(opposite) < max(1e-3 * _RISE, noise) and (values == likelihood.clipped(values)).all():
        return _Line(plateau=tuple(np.flatnonzero(relative > 0.01 * relative.max()).tolist()))
    return _Line()
