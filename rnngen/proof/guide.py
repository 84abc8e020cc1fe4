"""Tells a proof which unknowns it has to unfold, by disturbing them in a sample.

If an identity survives other values for a node, it does not rest on that node's definition. This is only
advice: wrong advice can lose a proof, and cannot make one.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from rnngen.proof.budget import check_time
from rnngen.proof.numeric import Run
from rnngen.proof.polynomial import Atom, Poly, all_atoms
from rnngen.proof.terms import Step
from rnngen.proof.unfolding import Cut

_ROUNDING = 1e-9  # of the sum of the terms' magnitudes


class Guide:
    """Values are arrays [trial, t, s]. Trials differ only in how they disturb."""

    def __init__(self, run: Run) -> None:
        self.run = run
        steps = np.arange(1, run.sample.length + 1)
        self.anchors = {"t": steps[None, :, None], "s": steps[None, None, :], "T": steps[-1], "0": 0}
        self._series: dict[Any, np.ndarray] = {}

    def needs(self, u: Poly, cut: Cut) -> bool:
        """Whether u = 0 rests on the definition of the cut."""
        if self._survives(u, lambda other: other == cut):
            return False
        # Two spellings of one step, such as s and T, or a shifted sum, agree only if disturbed together.
        return cut.step is None or not self._survives(u, lambda other: other.node is cut.node)

    def _survives(self, u: Poly, disturbed: Callable[[Cut], bool]) -> bool:
        values: dict[Atom, Any] = {}
        with np.errstate(all="ignore"):
            for v in all_atoms(u):
                check_time()
                if v.op in ("value", "hot"):
                    series = self._trials(v, disturbed(Cut(*v.attr[:2])))
                    values[v] = self._read(series, v.attr.step)
                else:
                    values[v] = self._apply(v, [sum(self._terms(arg, values)) for arg in v.args])
            parts = self._terms(u, values)
            error = np.abs(sum(parts)) - _ROUNDING * sum(map(np.abs, parts))
        return bool(np.isfinite(error).any() and not (error > 0).any())

    def _trials(self, v: Atom, disturbed: bool) -> np.ndarray:
        node, _, element = v.attr
        key = node, element, disturbed
        if key not in self._series:
            series = np.array([[step[element] for step in self.run.steps(node)]])
            if disturbed:
                generator = np.random.default_rng(len(self._series))
                noise = generator.uniform(0.3, 0.9, (3, 2, series.size if v.attr.step else 1))
                # The first trials stay near the value, and so in the domain. The others cross kinks.
                trials = series * noise[0], 10 * noise[1] - 6, -series - np.copysign(noise[2], series)
                series = np.concatenate(np.broadcast_arrays(*trials))
            self._series[key] = series
        return self._series[key]

    def _read(self, series: np.ndarray, step: Step | None) -> np.ndarray:
        when = np.zeros((1, 1, 1), int) + (self.anchors[step.anchor] + step.offset - 1 if step else 0)
        return series[:, when[0] % series.shape[1]]  # a step outside the sequence is guarded, so any value does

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
                return (args[0] * np.ones_like(self.anchors["s"])).sum(2, keepdims=True)
            case "pow":
                return scalars.power(*args)
            case "opaque":
                return scalars.elementwise(*v.attr, *args)
        return scalars.call(v.op, *args)
