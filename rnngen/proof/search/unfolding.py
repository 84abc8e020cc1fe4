"""Proves a goal by unfolding its cuts.

Cuts are unfolded from the last computed towards the first, leaving alone those that the `Guide` finds the identity
not to rest on, until the kernel finds it to be zero. A lemma about a cut is used in place of its definition. A
recurrence could be unfolded for ever, so it is followed for a few steps only.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rnngen.compiler.budget import TooLarge
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import reachable
from rnngen.compiler.ir.graph import Level, Node
from rnngen.proof.kernel.algebra.indices import at
from rnngen.proof.kernel.algebra.integers import holds
from rnngen.proof.kernel.algebra.polynomial import ONE, Atom, Poly, all_atoms
from rnngen.proof.kernel.algebra.terms import content
from rnngen.proof.kernel.notation import STEP, Notation
from rnngen.proof.kernel.rules import Goal, Statement, Theorem
from rnngen.proof.search.cuts import Cut, Order, cuts_in, latest_first
from rnngen.proof.search.guide import Guide

_MOST_STEPS = 6  # at which one recurring node is unfolded
_MOST_GUESSES = 12  # unfoldings for the sake of cases that the guide does not see
_MOST_BLIND = 40  # unfoldings of a search without advice


class Lemma(NamedTuple):
    """A theorem that gives a node in other terms, when this multiple of it is taken from the node."""

    node: Node
    theorem: Theorem
    factor: Poly = ONE


@dataclass(frozen=True)
class Search:
    notation: Notation
    guide: Guide
    order: Order
    most_terms: int  # of a goal that is worth going on with
    lemmas: Sequence[Lemma] = ()
    restated: Callable[[Node], Lemma | None] = lambda node: None  # of a part of a claim
    kept: Collection[Node] = frozenset()  # never unfolded, and read at a total's own step

    def prove(self, goal: Goal, most: float = math.inf) -> Theorem | None:
        """In at `most` so many unfoldings."""
        steps: Counter[Node] = Counter()
        spare: set[Cut] = set()  # what the goal, or an earlier form of it, does not rest on
        spent: set[tuple[Cut, int]] = set()
        guesses = 0
        while bulk(goal.left) <= self.most_terms and (most := most - 1) >= 0:
            cuts = [cut for cut in self._candidates(goal) if steps[cut.node] < _MOST_STEPS]
            cut = self._first_needed(goal, cuts, spare)
            if cut and (shifted := self._lined_up(goal, cut)).left != goal.left:
                goal, spare = shifted, set()
                continue
            if cut is None:
                if isinstance(left := goal.closed(), Theorem):
                    return left
                spare.clear()
                cut = self._first_needed(goal, cuts, spare)
                if cut is None:  # the kernel sees a case that the guide does not, or needs the elements written out
                    exhausted = {cut for cut in cuts_in(goal.left) if steps[cut.node] >= _MOST_STEPS}
                    if not self.guide.survives(goal.left, goal.statement.facts, exhausted):
                        return None
                    guesses += 1
                    cut = _in_the_way(left, cuts) if guesses <= _MOST_GUESSES else None
                    if (guesses == 1 or not cut) and isinstance(found := goal.closed(by_element=True), Theorem):
                        return found
            if cut is None:
                return None
            if (shorter := self._by_lemma(goal, cut, spent)) is None:
                shorter = self._as_running_sum(goal, cut) or goal.unfolded([cut.node], cut.has)
                steps[cut.node] += self.order[cut.node].recurs or shorter.left == goal.left
            goal = shorter
        return None

    def with_running_sums(self, goal: Goal) -> Goal:
        for cut in cuts_in(goal.left):
            goal = self._as_running_sum(goal, cut) or goal
        return goal

    def unfolded_while(self, goal: Goal, wanted: Collection[Node]) -> Goal:
        """Until none of these nodes is left. They must have no cycle among them."""
        while nodes := [node for node in goal.left.arrays if node in wanted and self.notation.can_unfold(node)]:
            before, goal = goal, goal.unfolded([max(nodes, key=self.order.__getitem__)])
            if goal.left == before.left or len(goal.left.terms) > self.most_terms:
                raise TooLarge
        return goal

    def _candidates(self, goal: Goal) -> list[Cut]:
        cuts = (cut for cut in cuts_in(goal.left) if self.notation.can_unfold(cut.node) and cut.node not in self.kept)
        ordered = latest_first((cut for cut in cuts if not self._is_spoken_of(cut)), self.order)
        # Within totals nothing can be compared until all the totals are in sight.
        if summed := [cut.node for cut in ordered if cut.anchor == "s"]:
            needed = set(reachable(summed, self.notation.delays or {}))
            ordered.sort(key=lambda cut: cut.node.level == Level.STEP or cut.node in needed)
        return ordered

    def _is_spoken_of(self, cut: Cut) -> bool:
        """Whether a hypothesis will give another node in terms of it, at a step that its pass has already run."""
        own = self.order[cut.node]
        about = (each for each in self.lemmas if each.theorem.lag and self.order[each.node].rank < own.rank)
        return own.recurs and own.direction * cut.offset < 0 and any(cut.node in each.theorem.reads for each in about)

    def _first_needed(self, goal: Goal, cuts: list[Cut], spare: set[Cut]) -> Cut | None:
        def survives(disturbed: Collection[Cut]) -> bool:
            return self.guide.survives(goal.left, goal.statement.facts, disturbed)

        for cut in (cut for cut in cuts if cut not in spare):
            if isinstance(cut.node.op, ops.Where):  # a sample takes few of its branches
                return cut
            # Two spellings of one step, as in a shifted sum, agree only if they are disturbed together.
            together = {other for other in cuts if other.node is cut.node}
            if not survives({cut}) and (len(together) == 1 or not survives(together)):
                return cut
            spare.add(cut)
        return None

    def _lined_up(self, goal: Goal, next_cut: Cut) -> Goal:
        """With each total shifted to a common step, unless they already cancel step by step."""
        if next_cut.node.level < Level.STEP or all(cut.anchor != "s" for cut in cuts_in(goal.left)):
            return goal
        cancel = not self.kept and self.guide.is_zero(goal.left, goal.statement.facts, weighed=True)
        return goal if cancel else goal.shifted(self._distance)

    def _distance(self, v: Atom, term: Poly) -> int:
        """The shift after which a total reads its latest cut at its own step."""
        cuts = [Cut.of(w) for w in all_atoms(term, bound=True) if w.op == "value" and v in w.args[1].atoms]
        return -latest_first(cuts, self.order, self.kept)[0].offset if cuts else 0

    def _by_lemma(self, goal: Goal, cut: Cut, spent: set[tuple[Cut, int]]) -> Goal | None:
        for number, (node, theorem, factor) in enumerate([*self.lemmas, *filter(None, [self.restated(cut.node)])]):
            if node is cut.node and (cut, number) not in spent:
                shorter = goal.rewritten(node, cut.has, theorem, factor)
                if cut in cuts_in(shorter.left):  # it says something of a sum of the elements, and once is enough
                    spent.add((cut, number))
                if shorter is not goal:
                    return shorter
        return None

    def _as_running_sum(self, goal: Goal, cut: Cut) -> Goal | None:
        """With the total of what it adds at each step, for the final value of a series that adds to itself."""
        node, own, notation = cut.node, self.order[cut.node], self.notation
        end = ("T", 0) if own.direction > 0 else ("0", 1)
        if not own.recurs or (cut.anchor, cut.offset) != end:
            return None
        if not all(_adds(other) for other, position in self.order.items() if position.rank == own.rank):
            return None
        now, before = notation.unknown(node), Poly.of(STEP) - own.direction
        exists = holds(before - 1 if own.direction > 0 else notation.length - before)
        changes = notation.summed_over(Level.STEP, now - exists * at(now, {STEP: before}))
        facts = notation.range_of(Level.SEQUENCE, node.shape)
        added = Goal.of(Statement(notation, changes, facts))
        while inner := [c for c in self._candidates(added) if self.order[c.node].rank == own.rank]:
            if inner[0].offset or inner[0].anchor != "s" or len(added.left.terms) > self.most_terms:
                return None
            added = added.unfolded([inner[0].node], inner[0].has)
        last = at(now, {STEP: notation.length if own.direction > 0 else ONE})
        theorem = Goal.of(Statement(notation, last - added.left, facts)).minus(added.so_far()).closed()
        shorter = goal.rewritten(node, cut.has, theorem) if isinstance(theorem, Theorem) else goal
        return None if shorter is goal else shorter


def prove_blindly(notation: Notation, order: Order, goal: Goal, most_terms: int) -> Theorem | None:
    """For what no sample shows, such as ties, and for what is too large to run: test for zero after each unfolding."""
    steps: Counter[Node] = Counter()
    for _ in range(_MOST_BLIND):
        cuts = (cut for cut in cuts_in(goal.left) if notation.can_unfold(cut.node) and steps[cut.node] < 2)
        cut = next(iter(latest_first(cuts, order)), None)
        if isinstance(found := goal.closed(by_element=cut is None), Theorem):
            return found
        if cut is None or bulk(goal.left) > most_terms:
            break
        before, goal = goal, goal.unfolded([cut.node], cut.has)
        steps[cut.node] += order[cut.node].recurs or goal.left == before.left
    return None


def bulk(u: Poly) -> int:
    """Its terms, with those inside its functions."""
    return len(u.terms) + sum(
        len(v.args[0].terms) - 1 for v in all_atoms(u, bound=True) if v.args and v.arrays and v.op != "value"
    )


def _adds(node: Node) -> bool:
    return node.op in (ops.ADD, ops.SUB) or isinstance(node.op, ops.Define | ops.Delayed | ops.Broadcast)


def _in_the_way(left: Poly, cuts: list[Cut]) -> Cut | None:
    """The first of the cuts that is in a remainder, and not merely as a factor of all of it."""
    nodes = content(left)[2].arrays or left.arrays
    return next((cut for cut in cuts if cut.node in nodes), None)
