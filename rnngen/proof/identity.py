"""Proves that two nodes are equal at every step of a sequence of any length.

The steps are divided by which of the claim's own reads fall outside the sequence, and each stretch is
searched for a proof. An identity between recurrences that no unfolding settles is tried by induction on
the step.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rnngen.budget import TooLarge
from rnngen.ir.delays import Delays
from rnngen.ir.graph import Level, Node
from rnngen.ordering import postorder
from rnngen.proof.cases import Facts
from rnngen.proof.counts import counts_relied_on
from rnngen.proof.guide import Guide
from rnngen.proof.numeric import Run, Sample, offsets_read
from rnngen.proof.polynomial import Poly, term
from rnngen.proof.search import MOST_STEPS, Definitions, Search, positions
from rnngen.proof.sizes import Sizes
from rnngen.proof.terms import HALF, count, moved
from rnngen.proof.unfolding import NOW, Cut, Polynomials, Unfolding

_FARTHEST = 60  # delay that a guide's sample is made long enough for
_DEEPEST_HYPOTHESIS = 40  # unfoldings in which a recurring value must show, for induction on it
_POSITIVE = tuple(Fraction(n, 1009) for n in range(100, 1300, 7))
_SIGNED = (*_POSITIVE, *(-value for value in _POSITIVE))
# A guide's sample is the first of these in which the claim is defined and has not blown up.
_VALUES = [tuple(value / shrink for value in values) for values in (_SIGNED, _POSITIVE) for shrink in (1, 4)]
_MODERATE = 1000


class _Stretch(NamedTuple):
    """The steps with from `before[0]` up to `before[1]` steps before them, that one excluded; likewise after."""

    before: tuple[int, float] = (0, math.inf)
    after: tuple[int, float] = (0, math.inf)

    @property
    def facts(self) -> Facts:
        sign, remaining = (count("T") - count("t")).monic()
        low, high = sorted(sign * (end - HALF) for end in self.after)
        return {count("t"): (self.before[0] + HALF, self.before[1] + HALF), remaining: (low, high)}


class Identities:
    """Identities among the nodes that `roots` reach. Those not in `model` belong to a claim."""

    def __init__(
        self,
        roots: Sequence[Node],
        delays: Delays,
        sizes: Sizes,
        model: Collection[Node] | None = None,
        scalars: Polynomials | None = None,
    ) -> None:
        self.delays, self.sizes, self.scalars = delays, sizes, scalars
        self.order = positions(roots, delays)
        self.restated = {node for node in self.order if model is not None and node not in model}
        reaches = map(abs, offsets_read(self.order))
        self.length = 5 + 2 * min(max(reaches, default=0), _FARTHEST)
        self._runs: dict[Sample, Run] = {}
        self._sealed: set[Node] = set()
        self._unfoldings: list[Unfolding] = []  # of the latest attempt at a proof

    def equal_whatever_the_counts(self, left: Node, right: Node) -> bool:
        """Whether a proof was found that does not rest on the values that a shortened sum can reach."""
        while self.equal(left, right):
            used = {node for unfolding in self._unfoldings for node in unfolding.unfolded}
            counts = counts_relied_on(used, used.__contains__, self.delays, self.sizes)
            if counts <= self._sealed:
                return True
            self._sealed |= counts
        return False

    def equal(self, left: Node, right: Node) -> bool:
        """Whether a proof was found."""
        sides = left, right

        def by_stretches() -> bool:
            searches = (self._search(sides, stretch) for stretch in self._stretches(sides))
            return all(search.guided(_differences(search, sides)) for search in searches)

        def by_induction() -> bool:
            search = self._search(sides, _Stretch())
            hypothesis = _hypothesis(search, _differences(search, sides))
            return hypothesis is not None and search.guided(*hypothesis)

        def blindly() -> bool:
            search = self._search(sides, _Stretch())
            return search.blind(_differences(search, sides))

        for attempt in (by_stretches, by_induction, blindly):
            self._unfoldings.clear()
            try:
                if attempt():
                    return True
            except TooLarge:
                continue
        return False

    def _stretches(self, sides: Sequence[Node]) -> Iterator[_Stretch]:
        own = postorder(sides, lambda n: n.args if n in self.restated and n.level == Level.STEP else ())
        offsets = {k for k in offsets_read(own) if abs(k) <= _FARTHEST}
        before, after = ([0, *sorted(k * side for k in offsets if k * side > 0), math.inf] for side in (-1, 1))
        return (_Stretch((int(a), b), (int(c), d)) for a, b in pairwise(before) for c, d in pairwise(after))

    def _search(self, sides: Sequence[Node], stretch: _Stretch) -> Search:
        before, after = stretch
        length = int(min(max(self.length, before[0] + after[0] + 4), before[1] + after[1] - 1))
        steps = range(int(max(before[0] + 1, length - after[1] + 1)), int(min(before[1], length - after[0])) + 1)
        samples = (Sample(length, values, values) for values in _VALUES)
        runs = [self._runs.setdefault(sample, Run(self.delays, self.sizes, sample, None)) for sample in samples]
        usable = (
            run
            for bound in (_MODERATE, math.inf)
            for run in runs
            if all((np.abs(run.steps(side)) < bound).all() for side in sides)
        )
        run = next(usable, runs[-1])
        unfolding = Unfolding(self.sizes, self.delays, self.scalars, stretch.facts, sealed=self._sealed)
        self._unfoldings.append(unfolding)
        offsets = sorted(range(-before[0], after[0] + 1), key=abs)
        return Search(unfolding, Guide(run, steps), self.order, self.restated, offsets)


def _differences(search: Search, sides: Sequence[Node]) -> list[Poly]:
    def elements(side: Node) -> np.ndarray:
        """A side that the claim computes is unfolded at once, or its twin would be the other side."""
        if side in search.restated and search.unfolding.can_unfold(side):
            return search.unfolding.definition(Cut.of(side, NOW))
        return search.unfolding.spell(side, NOW)

    left, right = np.broadcast_arrays(*map(elements, sides))
    return list(np.ravel(left - right))


def _hypothesis(search: Search, goals: list[Poly]) -> tuple[list[Poly], Definitions] | None:
    """The goals, and what they say of a recurring value at the steps that its pass has already run."""
    for _ in range(_DEEPEST_HYPOTHESIS):
        cut = next(iter(search.latest(goals)), None)
        if cut is None:
            break
        position = search.order[cut.node]
        if position.recurs and cut.step == NOW and (solved := _solved(goals, cut)):
            known = {}
            for step in (NOW.plus(-position.direction * back) for back in range(1, MOST_STEPS)):
                elements = known[Cut(cut.node, step)] = search.unfolding.spell(cut.node, step).copy()
                for element, value in solved.items():
                    elements[element] = moved(value, "t", step)
            return goals, known
        goals = search.unfolding.unfold(goals, cut)
    return None


def _solved(goals: list[Poly], cut: Cut) -> dict[tuple[int, ...], Poly]:
    """For elements of the cut, what each equals if the goals are zero."""
    solved = {}
    for u in goals:
        for v in u.atoms:
            coefficient = u.terms.get(frozenset([(v, 1)]))
            if coefficient and v.op == "value" and v.attr[:2] == cut and v.attr.element not in solved:
                solved[v.attr.element] = term([(v, 1)]) - u * Fraction(1, coefficient)
                break
    return solved
