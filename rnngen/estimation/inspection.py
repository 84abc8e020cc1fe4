"""What kind of point descent has ended at.

A small gradient proves little, and no threshold tells a small eigenvalue from rounding. So each curvature must be
confirmed by the gradient a short way off, and along a direction that fails, the loss is surveyed near and far.
"""

import math
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np

from rnngen.estimation.descent import rounding
from rnngen.estimation.likelihood import NOISES, Likelihood, Point
from rnngen.estimation.quadratic import SINGULAR, Quadratic

_PROBE = 1e-3  # standard errors, and at least twenty of Newton's steps
_LONGEST_PROBE = 0.3
_RISE = 1e-3  # of the loss, from which it no longer counts as level
_LEVEL = 1e-4  # and up to which it surely does
_FURTHEST = 10  # doublings of a parameter's own size
_BISECTIONS = 30
_MIXTURES = 6
_VAGUE = 10  # a standard error over the parameter's own size


class _Line(NamedTuple):
    """What the loss does along one direction."""

    lower: Point | None = None
    is_level: bool = False  # wherever it is finite
    plateau: tuple[int, ...] = ()  # the parameters that move, if it is level on one side only
    changed: float = 0  # the shortest distance at which it has risen, in the parameters' own sizes


@dataclass
class Findings:
    local: Quadratic  # without the idle parameters
    is_flat: np.ndarray  # for each of its directions
    idle: list[int] = field(default_factory=list)  # the loss is the same for all their values
    plateau: set[int] = field(default_factory=set)  # it is level on one side of them, and rises on the other
    stepped: list[int] = field(default_factory=list)  # it has no slope by them, but jumps
    lower: Point | None = None  # a way on, from a saddle or a plateau
    is_smooth: bool = False  # the gradient bears out every curvature more closely than noise would

    @property
    def is_vague(self) -> np.ndarray:
        """For each parameter, whether it is known so poorly that noise may have confirmed its curvature."""
        return np.asarray(self.local.units > _VAGUE * np.maximum(np.abs(self.local.point.values), 1))

    @property
    def is_firm(self) -> bool:
        """Whether the gradient alone shows a minimum in every free parameter."""
        return not (self.idle or self.is_flat.any() or self.is_vague[self.local.free].any())

    def note(self, line: _Line) -> None:
        self.lower = line.lower
        self.plateau.update(line.plateau)


def inspect(likelihood: Likelihood, local: Quadratic) -> Findings:
    shares, point = _confirmed_shares(likelihood, local), local.point
    findings = Findings(local, shares == 0)
    # A parameter that is flat alone may be spread over all the directions, and take only a little from each.
    misfit = np.abs(shares - 1).max(initial=0)
    if misfit * len(shares) < 0.3 and findings.is_firm:
        findings.is_smooth = len(shares) > 0 and misfit < 0.01
        return findings
    for direction in local.directions[local.eigenvalues < -SINGULAR]:
        findings.lower = _survey(likelihood, local, direction).lower
        if findings.lower:
            return findings
    # Parameters that are flat alone go next, since their scaled rows are noise that would spoil every eigenvector.
    suspects = np.zeros(len(point.values), bool)
    for place, direction in zip(local.free, np.diag(local.units)[local.free], strict=True):
        curvature = local.hessian[place, place] * local.units[place] ** 2
        suspects[place] = not _confirmed_share(
            likelihood, point, direction, curvature, (direction @ point.gradient) ** 2
        )
        if suspects[place] or findings.is_vague[place]:
            line = _survey(likelihood, local, direction)
            findings.note(line)
            findings.idle += [place] * bool(line.is_level and suspects[place])
            if findings.lower:
                return findings
            if line.changed and not point.gradient[place] and _jumps(likelihood, point, place, line.changed):
                findings.stepped.append(place)
    if findings.idle:
        findings.lower = _off_a_bound(likelihood, point, findings.idle)
        findings.local = local = local.without(findings.idle)
        findings.is_flat = _confirmed_shares(likelihood, local) == 0
    flat = local.directions[findings.is_flat]
    suspects |= (np.abs(flat) > 0.01 * local.units).any(0)
    # Some saddles fall only where several parameters move at once, and some plateaus are level only straight outwards.
    spanning = np.vstack([flat, np.diag(local.units)[findings.idle]])
    mixtures = np.random.default_rng(0).standard_normal((_MIXTURES * (len(spanning) > 1), len(spanning))) @ spanning
    for direction in (*flat, *mixtures, np.where(suspects, point.values, 0)):
        if direction.any() and not findings.lower:
            findings.note(_survey(likelihood, local, direction))
    return findings


def _confirmed_shares(likelihood: Likelihood, local: Quadratic) -> np.ndarray:
    pairs = zip(local.directions, local.eigenvalues, strict=True)
    return np.array([_confirmed_share(likelihood, local.point, *pair, local.decrement) for pair in pairs])


def _confirmed_share(
    likelihood: Likelihood, point: Point, direction: np.ndarray, curvature: float, decrement: float
) -> float:
    """How fast the slope along `direction` grows, over what this curvature says, or 0 if not within a factor of 2."""
    if not curvature > SINGULAR:
        return 0
    error = direction / math.sqrt(curvature)  # one standard error
    if error @ point.gradient > 0:  # downhill, where a plateau would be
        error = -error
    # The second length suits a sum of squares in any units, and the third reaches past a small kink.
    for least in (_PROBE, _PROBE * math.sqrt(abs(point.loss)), _LONGEST_PROBE / 3):
        length = min(max(least, 20 * math.sqrt(decrement)), max(least, _LONGEST_PROBE))
        if (length * np.abs(error) > likelihood.high - likelihood.low).any():
            continue  # a curvature that shows only far outside the bounds is none
        there = likelihood.unchecked(point.values + length * error)
        if there.loss == math.inf:
            there, length = likelihood.unchecked(point.values - length * error), -length
        if there.loss < math.inf and 0.5 < (share := (there.gradient - point.gradient) @ error / length) < 2:
            return float(share)
    return 0


def _jumps(likelihood: Likelihood, point: Point, place: int, distance: float) -> bool:
    """Whether the loss's change along one parameter stays, however short the stretch that it is narrowed to."""
    moved = point.values.copy()
    moved[place] += distance * max(abs(moved[place]), 1)
    near, far = point, likelihood.at(likelihood.clipped(moved))
    whole = abs(far.loss - near.loss)
    for _ in range(_BISECTIONS):
        middle = likelihood.at(near.values / 2 + far.values / 2)
        near, far = (near, middle) if abs(middle.loss - near.loss) > abs(far.loss - middle.loss) else (middle, far)
    return whole / 100 < abs(far.loss - near.loss) < math.inf and not (near.gradient[place] or far.gradient[place])


def _off_a_bound(likelihood: Likelihood, point: Point, idle: list[int]) -> Point | None:
    """Other values of an idle parameter cost nothing, and may make it pay to leave the bound that makes it idle.

    So it is with the mean of a mixture's part that has no weight.
    """
    on_bound, noise = likelihood.on_bound(point.values), 10 * rounding(point.loss)
    sizes = np.maximum(np.abs(point.values), 1)
    for distance, place in product(np.outer(2.0 ** np.arange(-6, 3), [1, -1]).flat, idle if on_bound.any() else ()):
        moved = point.values.copy()
        moved[place] += distance * sizes[place]
        there = likelihood.at(likelihood.clipped(moved))
        step = likelihood.clipped(there.values - on_bound * np.sign(there.gradient) * sizes) - there.values
        for length in 4.0 ** -np.arange(1, 8):
            if there.loss > point.loss + noise or not length * step @ there.gradient < -_RISE:
                break
            if (lower := likelihood.at(there.values + length * step)).loss < point.loss - max(_RISE, noise):
                return lower
    return None


def _survey(likelihood: Likelihood, local: Quadratic, direction: np.ndarray) -> _Line:
    point = local.point
    relative = np.abs(direction) / np.maximum(np.abs(point.values), 1)
    direction = direction / relative.max()
    nearest = np.clip(np.floor(np.log2(_PROBE / np.max(np.abs(direction) / local.units))), -60, -12)
    distances = 2.0 ** np.arange(np.nan_to_num(nearest), _FURTHEST + 1)
    noise = max(10 * rounding(point.loss), NOISES * likelihood.noise(point))
    rises: dict[float, float] = {}

    def rise_at(distance: float) -> float:
        if distance not in rises:
            values = likelihood.clipped(point.values + distance * direction)
            rise = likelihood.loss(values) - point.loss
            # Far out on a plateau there may be nothing but noise.
            if _LEVEL < abs(rise) < math.inf and (there := likelihood.unchecked(values)).loss < math.inf:
                rise *= abs(rise) > NOISES * likelihood.noise(there, ignored=abs(rise) / NOISES / 2)
            rises[distance] = rise
        return rises[distance]

    for sign in (1, -1):
        level = 0.0
        for distance in sign * distances:
            if (rise := rise_at(distance)) > max(_RISE, noise) or (rise < -noise and rise > rises.get(level, 0)):
                break
            level = distance
        # The edge of a plateau, and a dip there, may be narrow beside the distance to it.
        for edge in (noise, max(_RISE, noise)) if abs(level) > 1 / 64 else ():
            near, far = level, distance
            for _ in range(_BISECTIONS if abs(rises[level]) <= edge < rise else 0):
                middle = (near + far) / 2
                near, far = (near, middle) if rise_at(middle) > edge else (middle, far)
    enough = min(min(rises.values()) * 0.99, -noise)
    for distance in sorted((each for each, rise in rises.items() if rise < enough), key=abs):
        lower = likelihood.at(likelihood.clipped(point.values + distance * direction))
        if lower.loss < point.loss:
            return _Line(lower)

    risen = [distance for distance, rise in rises.items() if max(_RISE, noise) < rise < math.inf]
    if not risen:
        return _Line(is_level=True)
    # A ridge, straight or curved, rises on both sides alike. A bound that turns the line off it proves nothing.
    # The level side must also be long, or any wall or jump close by would make a plateau.
    changed = min(risen, key=abs)
    opposite = -changed
    values = point.values + np.outer([opposite, -opposite], direction)
    highest = max(rise_at(opposite), rise_at(math.copysign(max(abs(opposite), 0.5), opposite)))
    if highest < max(_LEVEL, noise) and (values == likelihood.clipped(values)).all():
        return _Line(plateau=tuple(np.flatnonzero(relative > 0.01 * relative.max()).tolist()), changed=changed)
    return _Line(changed=changed)
