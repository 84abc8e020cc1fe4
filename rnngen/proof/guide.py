"""Advises a proof, from a sample in doubles, which unknowns to unfold and which to try to identify.

If an identity survives other values for a node, it does not rest on that node's definition. This is only
advice: wrong advice can lose a proof, and cannot make one.
"""

from collections.abc import Collection
from fractions import Fraction
from typing import Any

import numpy as np

from rnngen.budget import check_time
from rnngen.proof.numeric import Run
from rnngen.proof.polynomial import Atom, Poly, all_atoms
from rnngen.proof.terms import Step
from rnngen.proof.unfolding import Cut

_ROUNDING = 1e-9  # relative
_NOISE = 1000  # times the error that an identity has in the sample before it is disturbed


class Guide:
    """Values are arrays [trial, t, s], with t in `steps`. Trial 0 is the sample itself; the rest disturb it."""

    def __init__(self, run: Run, steps: range) -> None:
        self.run = run
        every = np.arange(1, run.sample.length + 1)
        self.anchors = {"t": np.array(steps)[:, None], "s": every[None, :], "T": every[-1], "0": 0}
        self._series: dict[Any, np.ndarray] = {}

    def survives(self, u: Poly, disturbed: Collection[Cut]) -> bool:
        """Whether u stays zero when these cuts take other values."""
        error, scale = self._error(u, disturbed)
        with np.errstate(all="ignore"):
            excess = error - _ROUNDING * scale - _NOISE * error[0]
        return bool(np.isfinite(excess[1:]).any() and not (excess > 0).any())

    def is_zero(self, u: Poly) -> bool:
        error, scale = self._error(u, ())
        return not (error > _ROUNDING * scale).any()

    def agree(self, a: Cut, b: Cut) -> bool:
        """Whether two cuts of one shape have the same values, and not merely 0 and 1."""
        telling = False
        with np.errstate(all="ignore"):
            for element in np.ndindex(self.run.sizes.shape(a.node)):
                left, right = (self._read(self._trials(cut, element, False), cut.step) for cut in (a, b))
                if not (abs(left - right) <= _ROUNDING * abs(left)).all():
                    return False
                telling |= not np.isin(left, (0, 1)).all()
        return telling

    def _error(self, u: Poly, disturbed: Collection[Cut]) -> tuple[np.ndarray, np.ndarray]:
        """|u|, and the sum of its terms' magnitudes."""
        values: dict[Atom, Any] = {}
        with np.errstate(all="ignore"):
            for v in all_atoms(u):
                check_time()
                if v.op in ("value", "hot"):
                    cut = Cut(*v.attr[:2])
                    values[v] = self._read(self._trials(cut, v.attr.element, cut in disturbed), cut.step)
                else:
                    values[v] = self._apply(v, [sum(self._terms(arg, values)) for arg in v.args])
            parts = [np.zeros((1, 1, 1)), *self._terms(u, values)]
            return np.abs(sum(parts)), np.asarray(sum(map(np.abs, parts)))

    def _trials(self, cut: Cut, element: tuple[int, ...], disturbed: bool) -> np.ndarray:
        """One element at every step. A step is disturbed alike however it is spelled."""
        key = cut.node, element, disturbed
        if key not in self._series:
            series = np.array([[step[element] for step in self.run.steps(cut.node)]])
            if disturbed:
                generator = np.random.default_rng(len(self._series))
                noise = generator.uniform(0.3, 0.9, (4, 2, series.size if cut.step else 1))
                # The first trials stay near the value, and so in the domain. The others cross kinks: element by
                # element, by a change of sign, and with all elements far up or far down.
                flipped, far = -series - np.copysign(noise[2], series), noise[3] * [[30], [-30]]
                series = np.concatenate(
                    [series, *np.broadcast_arrays(series * noise[0], 10 * noise[1] - 6, flipped, far)]
                )
            self._series[key] = series
        return self._series[key]

    def _read(self, series: np.ndarray, step: Step | None) -> np.ndarray:
        when = np.zeros((1, 1), int) + (self.anchors[step.anchor] + step.offset - 1 if step else 0)
        return series[:, when % series.shape[1]]  # a step outside the sequence is guarded, so any value does

    def _terms(self, u: Poly, values: dict[Atom, Any]) -> list[Any]:
        parts = []
        for monomial, coefficient in u.terms.items():
            check_time()
            part, alive = self.run.scalars.number(Fraction(coefficient)), True
            for v, exponent in monomial:
                part = part * (values[v] if exponent == 1 else values[v] ** float(exponent))
                if v.op in ("above", "below"):
                    alive = alive & (values[v] != 0)
            parts.append(part if alive is True else np.where(alive, part, 0))
        return parts or [np.float64(0)]

    def _apply(self, v: Atom, args: list[Any]) -> Any:
        scalars = self.run.scalars
        match v.op:
            case "count":
                return np.float64(1) * self.anchors[v.attr]
            case "pi":
                return scalars.pi()
            case "undefined":
                return np.float64("nan")
            case "base":
                return args[0]
            case "above" | "below":
                margin = args[0] - scalars.number(v.attr)
                return scalars.select(margin if v.op == "above" else -margin, 1.0, 0.0)
            case "sum":
                return (args[0] * np.ones((1, 1, self.run.sample.length))).sum(2, keepdims=True)
            case "long_sum":
                return sum(args)
            case "pow":
                return scalars.power(*args)
        return scalars.call(v.op, *args)
