"""Searches for a proof that polynomials are zero, by unfolding their cuts.

Cuts are unfolded from the last computed towards the first, leaving alone those that the `Guide` finds the
identity not to rest on, until `cases` finds it to be zero. A part of a claim that restates a value of the
model is proved equal to it and replaced, so that the two are not multiplied out side by side. A recurrence
could be unfolded for ever, so it is followed for a few steps only.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from rnngen.budget import TooLarge
from rnngen.ir import ops
from rnngen.ir.delays import Delays
from rnngen.ir.graph import Level, Node
from rnngen.proof.cases import remainder, summand, vanishes
from rnngen.proof.guide import Guide
from rnngen.proof.numeric import passes
from rnngen.proof.polynomial import Poly
from rnngen.proof.terms import content
from rnngen.proof.unfolding import FIRST, LAST, NOW, SUMMED, Cut, Unfolding, cuts_in, sum_over

MOST_STEPS = 6  # at which one recurring node is unfolded
_MOST_TWINS, _LONGEST_LEMMA = 2, 16  # values tried for one part of a claim, and unfoldings spent on each
_MOST_GUESSES = 12  # unfoldings for the sake of cases that the guide does not see
_MOST_BLIND = 40  # unfoldings of a search without advice
_LARGEST_INCREMENT = 200  # terms in the change of a series, past which it is not taken for a running sum

Definitions = Mapping[Cut, np.ndarray]  # known beyond the equations, and used in their place


class Position(NamedTuple):
    rank: int  # of the node's pass
    direction: int  # of that pass in time
    place: int  # within a step of it
    recurs: bool


def positions(roots: Sequence[Node], delays: Delays) -> dict[Node, Position]:
    return {
        node: Position(rank, direction, place, len(group) > 1)
        for rank, (direction, group) in enumerate(passes(roots, delays))
        for place, node in enumerate(group)
    }


def _in_the_way(left: Poly, cuts: list[Cut]) -> Cut | None:
    """The first of the cuts that is in a remainder, and not merely as a factor of all of it."""
    nodes = {cut.node for cut in cuts_in(content(left)[2])} or {cut.node for cut in cuts_in(left)}
    return next((cut for cut in cuts if cut.node in nodes), None)


class Search:
    """`restated` are the nodes that only the claim has. `offsets` are the k for which step t + k surely exists."""

    def __init__(
        self,
        unfolding: Unfolding,
        guide: Guide,
        order: Mapping[Node, Position],
        restated: Collection[Node] = (),
        offsets: Sequence[int] = (0,),
    ) -> None:
        self.unfolding, self.guide, self.order = unfolding, guide, order
        self.restated, self.offsets = restated, offsets
        self._twins: dict[Cut, np.ndarray | None] = {}

    def latest(self, polys: Sequence[Poly]) -> list[Cut]:
        """The cuts that can be unfolded, each before all that it is computed from."""

        def lateness(cut: Cut) -> tuple[bool, int, int, int]:
            rank, direction, place, _ = self.order[cut.node]
            return cut.node in self.restated, rank, direction * cut.step.offset if cut.step else 0, place

        return sorted((c for c in cuts_in(*polys) if self.unfolding.can_unfold(c.node)), key=lateness, reverse=True)

    def guided(self, goals: list[Poly], known: Definitions | None = None, most: float = math.inf) -> bool:
        """Whether a proof was found, in at `most` so many unfoldings, that all the goals are zero."""
        unfolded: Counter[Node] = Counter()
        spare: set[Cut] = set()  # what the goal in hand, or an earlier one, does not rest on
        guesses = _MOST_GUESSES
        while goals := [u for u in goals if u]:
            cuts = [cut for cut in self._candidates(goals[0]) if unfolded[cut.node] < MOST_STEPS]
            cut = self._first_needed(goals[0], cuts, spare)
            if cut is None:
                left = remainder(goals[0], self.unfolding.facts)
                if not left:
                    goals = goals[1:]
                    continue
                spare.clear()
                cut = self._first_needed(goals[0], cuts, spare)
                if cut is None and (guesses := guesses - 1) >= 0:
                    cut = _in_the_way(left, cuts)
            if cut is None or (most := most - 1) < 0:
                return False
            unfolded[cut.node] += self.order[cut.node].recurs
            shortcuts = (find(cut) for find in ((known or {}).get, self._twin, self._running_sum))
            goals = self.unfolding.unfold(goals, cut, next((s for s in shortcuts if s is not None), None))
        return True

    def blind(self, goals: list[Poly]) -> bool:
        """For what no sample shows, such as ties: test for zero after each unfolding."""
        unfolded: Counter[Node] = Counter()
        for _ in range(_MOST_BLIND):
            while goals and vanishes(goals[0], self.unfolding.facts):
                goals = goals[1:]
            cut = next((c for c in self.latest(goals[:1]) if unfolded[c.node] < 2), None)
            if cut is None:
                break
            unfolded[cut.node] += 1
            goals = self.unfolding.unfold(goals, cut)
        return not goals

    def _candidates(self, goal: Poly) -> list[Cut]:
        cuts = self.latest([goal])
        term = None if any(isinstance(cut.node.op, ops.Total) for cut in cuts) else summand(goal, Level.STEP)
        if term is None or self.guide.is_zero(term):
            return cuts
        # The sums agree only when shifted, so each node has to show all the steps at which it is read.
        return sorted(
            cuts,
            key=lambda c: (isinstance(c.node.op, ops.Delayed), c.node in self.restated, *self.order[c.node]),
            reverse=True,
        )

    def _first_needed(self, goal: Poly, cuts: list[Cut], spare: set[Cut]) -> Cut | None:
        for cut in cuts:
            if isinstance(cut.node.op, ops.Where):  # a sample takes few of its branches
                return cut
            if cut not in spare and not self.guide.survives(goal, {cut}):
                # Two spellings of one step, as in a shifted sum, agree only if they are disturbed together.
                together = {other for other in cuts if other.node is cut.node}
                if len(together) == 1 or not self.guide.survives(goal, together):
                    return cut
            spare.add(cut)
        return None

    def _twin(self, cut: Cut) -> np.ndarray | None:
        """The elements of a value of the model that this part of a claim is proved to equal."""
        if cut.node not in self.restated or isinstance(cut.node.op, ops.DelayRead):
            return None
        if cut not in self._twins:
            self._twins[cut] = None
            for twin in islice((other for other in self._like(cut) if self.guide.agree(cut, other)), _MOST_TWINS):
                elements = self.unfolding.spell(*twin)
                with suppress(TooLarge):
                    if self.guided(list(np.ravel(self.unfolding.definition(cut) - elements)), most=_LONGEST_LEMMA):
                        self._twins[cut] = elements
                        break
        return self._twins[cut]

    def _like(self, cut: Cut) -> Iterator[Cut]:
        """The model's cuts of this shape, at the steps that exist wherever this one does."""
        steps = [NOW.plus(offset) for offset in self.offsets] if cut.step == NOW else [cut.step]
        for node in sorted(self.order, key=lambda other: other.op.name != cut.node.op.name):
            if node.shape == cut.node.shape and node not in self.restated and self.unfolding.is_cut(node):
                if node.level == Level.STEP:
                    yield from (Cut(node, step) for step in (steps if cut.step else (LAST, FIRST)))
                elif cut.step is None:
                    yield Cut(node, None)

    def _running_sum(self, cut: Cut) -> np.ndarray | None:
        """The final value of a series that adds to itself at each step, as the total of what it adds."""
        own = self.order[cut.node]
        if not own.recurs or cut.step != (LAST if own.direction > 0 else FIRST):
            return None
        before = SUMMED.plus(-own.direction)
        previous = self.unfolding.spell(cut.node, before) * self.unfolding.inside(before, -own.direction)
        change = list(np.ravel(self.unfolding.spell(cut.node, SUMMED) - previous))
        while inner := [c for c in self.latest(change) if self.order[c.node].rank == own.rank]:
            if inner[0].step != SUMMED or any(len(u.terms) > _LARGEST_INCREMENT for u in change):
                return None
            change = self.unfolding.unfold(change, inner[0])
        return sum_over(Level.STEP, np.array(change, object).reshape(self.unfolding.sizes.shape(cut.node)))
