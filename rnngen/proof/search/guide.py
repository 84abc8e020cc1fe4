"""Advises a proof, from a sample in doubles, which unknowns to unfold.

If an identity survives other values for a node, it does not rest on that node's definition. This is only
advice: wrong advice can lose a proof, and cannot make one.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from rnngen.compiler.budget import TooLarge, check_time
from rnngen.compiler.ir.graph import Node
from rnngen.proof.kernel.algebra.binders import opened
from rnngen.proof.kernel.algebra.integers import Facts, index, linear_in, tests_in
from rnngen.proof.kernel.algebra.polynomial import INDICATORS, Atom, Poly, all_atoms
from rnngen.proof.samples.numeric import Run
from rnngen.proof.search.cuts import Cut

_ROUNDING = 1e-9  # relative
_NOISE = 1000  # times the error that an identity has in the sample before it is disturbed
_TRIALS = 9
_ALL_POINTS, _SOME_POINTS = 2000, 12  # of all free indices together, and else of each
_MOST_POINTS = 4 * 10**6  # of the free and the summed indices together

Values = dict[Atom, Any]  # arrays whose last axis is the trial, with an axis before that for each index


class Guide:
    """Trial 0 is the sample itself; the rest disturb some cuts."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._arrays: dict[tuple[Node, int | None], np.ndarray] = {}
        self._undisturbed: dict[Facts, Values] = {}

    def series(self, node: Node) -> np.ndarray:
        """At each step."""
        return self._trials(node, None)[..., 0]

    def survives(self, u: Poly, facts: Facts, disturbed: Collection[Cut]) -> bool:
        """Whether u stays zero when these cuts take other values."""
        value, scale = self.evaluate(u, facts, disturbed)
        with np.errstate(all="ignore"):
            excess = (abs(value) - _ROUNDING * scale - _NOISE * abs(value[..., :1]))[..., value.shape[-1] > 1 :]
        return bool(np.isfinite(excess).any() and not (excess > 0).any())

    def is_zero(self, u: Poly, facts: Facts, weighed: bool = False) -> bool:
        """If `weighed`, each total counts its middle step twice."""
        value, scale = _Evaluation(self, (), 0, weighed).with_scale(u, self._points(facts))
        return not (abs(value) > _ROUNDING * (scale + 1e-3)).any()

    def evaluate(
        self, u: Poly, facts: Facts, disturbed: Collection[Cut] = (), seed: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """u, and the sum of its terms' magnitudes, at values of the free indices that the facts allow."""
        if facts not in self._undisturbed:
            self._undisturbed[facts] = self._points(facts)
        known, nodes = self._undisturbed[facts], {cut.node for cut in disturbed}
        values = {v: value for v, value in known.items() if v.arrays.isdisjoint(nodes)}
        found = _Evaluation(self, disturbed, seed).with_scale(u, values)
        known |= {v: value for v, value in values.items() if v.arrays.isdisjoint(nodes)}
        return found

    def _points(self, facts: Facts) -> Values:
        indices = [index(k) for k in range(facts.free.bit_length()) if facts.free >> k & 1]
        ranges = {v: _Evaluation(self, (), 0).range_of(v, facts.rows, {}) for v in indices}
        if math.prod(map(len, ranges.values())) > _ALL_POINTS:
            ranges = {
                v: np.unique(own[np.linspace(0, len(own) - 1, _SOME_POINTS).astype(int)]) for v, own in ranges.items()
            }
        return {v: _along(v, own) for v, own in ranges.items()}

    def _trials(self, node: Node, seed: int | None) -> np.ndarray:
        """[step, element..., trial]. A step is disturbed alike however it is spelled."""
        if (node, seed) not in self._arrays:
            series = np.array(self.run.steps(node) if node.level == node.level.STEP else self.run.steps(node)[:1])
            trials = [series]
            if seed is not None:
                noise = np.random.default_rng(len(self._arrays)).uniform(0.3, 0.9, (_TRIALS - 1, *series.shape))
                # The first trials stay near the value, and so in the domain. The others cross kinks: element by
                # element, by a change of sign, and with all elements far up or far down.
                trials += [*(series * noise[:2]), *(10 * noise[2:4] - 6), *(-series - np.copysign(noise[4:6], series))]
                trials += [30 * noise[6], -30 * noise[7]]
            self._arrays[node, seed] = np.stack(trials, -1)
        return self._arrays[node, seed]


def _along(v: Atom, values: np.ndarray) -> np.ndarray:
    return values.reshape(-1, *[1] * (v.attr + 1))


class _Evaluation:
    def __init__(self, guide: Guide, disturbed: Collection[Cut], seed: int, weighed: bool = False) -> None:
        self.guide, self.run, self.disturbed, self.seed, self.weighed = guide, guide.run, disturbed, seed, weighed

    def with_scale(self, u: Poly, values: Values) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(all="ignore"):
            parts = [np.zeros(1), *self.terms(u, values)]
            return np.asarray(sum(parts)), np.asarray(sum(map(np.abs, parts)))

    def poly(self, u: Poly, values: Values) -> Any:
        return sum(self.terms(u, values), np.zeros(1))

    def terms(self, u: Poly, values: Values) -> list[Any]:
        for v in u.atoms:
            if v not in values:
                check_time()
                values[v] = self._atom(v, values)
        parts = []
        for monomial, coefficient in u.terms.items():
            part, alive = self.run.scalars.number(Fraction(coefficient)), True
            for v, exponent in monomial:
                part = part * (values[v] if exponent == 1 else np.float_power(values[v], float(exponent)))
                if v.op in INDICATORS:
                    alive = alive & (values[v] != 0)
            parts.append(part if alive is True else np.where(alive, part, 0))
        return parts

    def range_of(self, v: Atom, tests: Iterable[Poly], values: Values) -> np.ndarray:
        low, high = -math.inf, math.inf
        for c, r in filter(None, (linear_in(e, v) for e in tests)):
            slope, ends = self.poly(c, values).item(), self.poly(r, values)
            if slope > 0:
                low = max(low, np.ceil(-ends / slope).min())
            else:
                high = min(high, np.floor(-ends / slope).max())
        if math.isinf(high - low):
            raise TooLarge
        return np.arange(low, max(low, high) + 1)

    def _atom(self, v: Atom, values: Values) -> Any:
        if v.op in ("sum", "largest"):
            return self._reduced(v, values)
        scalars, args = self.run.scalars, [self.poly(arg, values) for arg in v.args]
        match v.op:
            case "value":
                trials = self.guide._trials(v.attr.node, self.seed if Cut.of(v) in self.disturbed else None)
                return _picked(trials, [args[1] - 1, *args[2:]])
            case "label":
                return _picked(self.guide._trials(v.attr.node, None), [args[2] - 1, *args[3:]])
            case "size":
                return np.float64(self.run.sample.length if v.attr == "T" else self.run.sizes.values[v])
            case "floor":
                return args[0] // args[1]
            case "holds":
                return 1.0 * (args[0] >= 0)
            case "pi":
                return scalars.pi()
            case "undefined":
                return np.float64("nan")
            case "base":
                return args[0]
            case "above" | "below":
                margin = args[0] - scalars.number(v.attr)
                return scalars.select(margin if v.op == "above" else -margin, 1.0, 0.0)
            case "pow":
                return scalars.power(*args)
        return scalars.call(v.op, *args)

    def _reduced(self, binder: Atom, values: Mapping[Atom, Any]) -> Any:
        inside = {v: value for v, value in values.items() if v.op == "index"}
        (v,), body = opened(binder, sum(v.free for v in inside))
        if binder.op == "sum":
            points = self.range_of(v, tests_in(*body.terms), inside)
        else:
            points = np.arange(self.poly(binder.args[1], inside).item())
        if (
            len(points) * math.prod(np.size(inside[w]) for w in inside if w.op == "index" and w.free & binder.free)
            > _MOST_POINTS
        ):
            raise TooLarge
        terms = self.poly(body, {**inside, v: _along(v, points)})
        if self.weighed and any(w.op == "value" and v in w.args[1].atoms for w in all_atoms(body, bound=True)):
            terms = terms * (1 + (_along(v, points) == (self.run.sample.length + 1) // 2))
        return np.sum(terms, 0) if binder.op == "sum" else np.max(terms, 0)


def _picked(trials: np.ndarray, place: list[np.ndarray]) -> np.ndarray:
    """A read that is out of range is guarded, so any value does."""
    indices = (np.clip(e, 0, n - 1).astype(int) for e, n in zip(place, trials.shape, strict=False))
    return trials[(*indices, np.arange(trials.shape[-1]))]
