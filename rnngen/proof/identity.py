"""Proves that two nodes are equal at every step of a sequence of any length.

Their difference is unfolded from the last value computed towards the first, leaving alone whatever the
`Guide` finds it does not rest on, until `cases` finds it to be zero. A recurrence can be unfolded for
ever, so each node is unfolded a few times at most; what needs more is left to induction on the step.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

import numpy as np

from rnngen.model.graph import Feed, Level, Line, Node
from rnngen.proof.budget import TooLarge
from rnngen.proof.cases import vanishes
from rnngen.proof.guide import Guide
from rnngen.proof.numeric import Run, Sample, passes
from rnngen.proof.polynomial import Poly, term
from rnngen.proof.sizes import Sizes
from rnngen.proof.terms import Step, moved
from rnngen.proof.unfolding import NOW, SUMMED, Cut, Polynomials, Unfolding, cuts_in, sum_over

_MOST_STEPS = 6  # at which one node is unfolded
_MOST_UNGUIDED = 40  # unfoldings in a search that tests for zero after each
_LARGEST_INCREMENT = 200  # terms in the change of a series, past which it is not taken for a running sum
_LONGEST_GUIDE = 120  # steps of the guide's sample
_POSITIVE = tuple(Fraction(n, 1009) for n in range(100, 900, 7))
_SIGNED = (*_POSITIVE, *(-value for value in _POSITIVE))

Definitions = Mapping[Cut, np.ndarray]  # known beyond the equations, and used in their place


class Identities:
    def __init__(
        self, roots: Sequence[Node], lines: Mapping[Line, Feed], sizes: Sizes, scalars: Polynomials | None = None
    ) -> None:
        self.lines = lines
        self.unfolding = Unfolding(sizes, lines, scalars)
        self.order: dict[Node, tuple[int, int, int]] = {}  # its pass, that one's direction, its place in it
        self.recurring: set[Node] = set()
        for rank, (direction, group) in enumerate(passes(roots, lines)):
            self.order |= {node: (rank, direction, place) for place, node in enumerate(group)}
            self.recurring.update(group if len(group) > 1 else ())
        length = min(5 + 2 * max((abs(line.offset) for line in lines), default=0), _LONGEST_GUIDE)
        self.guides = [Guide(Run(lines, sizes, Sample(length, own, own), None)) for own in (_SIGNED, _POSITIVE)]

    def equal(self, left: Node, right: Node) -> bool:
        """Whether a proof was found."""
        sides = np.broadcast_arrays(*(self.unfolding.spell(side, NOW) for side in (left, right)))
        differences = [u for u in np.ravel(sides[0] - sides[1]) if u]
        if not differences:
            return True
        guide = max(self.guides, key=lambda g: sum(np.isfinite(g.run.steps(side)).mean() for side in (left, right)))
        for search in (self._guided, self._by_induction, self._unguided):
            try:
                if search(differences, guide):
                    return True
            except TooLarge:
                continue
        return False

    def _latest(self, u: Sequence[Poly]) -> list[Cut]:
        """The cuts that can be unfolded, each before all that it is computed from."""

        def lateness(cut: Cut) -> tuple[int, int, int]:
            rank, direction, place = self.order[cut.node]
            return rank, direction * cut.step.offset if cut.step else 0, place

        return sorted((c for c in cuts_in(*u) if self.unfolding.can_unfold(c.node)), key=lateness, reverse=True)

    def _guided(self, differences: list[Poly], guide: Guide, known: Definitions | None = None) -> bool:
        unfolded: Counter[Node] = Counter()
        spare: set[Cut] = set()  # what the element in hand, or an earlier one, does not rest on
        inherited = False
        while differences := [u for u in differences if u]:
            for cut in self._latest(differences[:1]):
                if cut not in spare and unfolded[cut.node] < _MOST_STEPS and guide.needs(differences[0], cut):
                    unfolded[cut.node] += cut.node in self.recurring
                    definition = (known or {}).get(cut)
                    if definition is None:
                        definition = self._running_sum(cut)
                    differences = self.unfolding.unfold(differences, cut, definition)
                    break
                spare.add(cut)
            else:
                if vanishes(differences[0]):
                    differences, inherited = differences[1:], True
                elif inherited:
                    spare, inherited = set(), False
                else:
                    return False
        return True

    def _unguided(self, differences: list[Poly], guide: Guide) -> bool:
        """For what a sample does not show: ties, and branches that it never takes."""
        unfolded: Counter[Node] = Counter()
        for _ in range(_MOST_UNGUIDED):
            while differences and vanishes(differences[0]):
                differences = differences[1:]
            cut = next((c for c in self._latest(differences[:1]) if unfolded[c.node] < 2), None)
            if cut is None:
                break
            unfolded[cut.node] += 1
            differences = self.unfolding.unfold(differences, cut)
        return not differences

    def _running_sum(self, cut: Cut) -> np.ndarray | None:
        """The final value of a series that adds to itself at each step, as the total of what it adds."""
        direction = self.order[cut.node][1]
        if cut.node not in self.recurring or cut.step != (Step("T") if direction > 0 else Step("0", 1)):
            return None
        before = SUMMED.plus(-direction)
        previous = self.unfolding.spell(cut.node, before) * self.unfolding.inside(before, -direction)
        change = list(np.ravel(self.unfolding.spell(cut.node, SUMMED) - previous))
        own_pass = self.order[cut.node][0]
        while inner := [c for c in self._latest(change) if self.order[c.node][0] == own_pass]:
            if inner[0].step != SUMMED or any(len(u.terms) > _LARGEST_INCREMENT for u in change):
                return None
            change = self.unfolding.unfold(change, inner[0])
        return sum_over(Level.STEP, np.array(change, object).reshape(self.unfolding.sizes.shape(cut.node)))

    def _by_induction(self, differences: list[Poly], guide: Guide) -> bool:
        return any(self._guided(own, guide, known) for own, known in self._hypotheses(differences))

    def _hypotheses(self, differences: list[Poly]) -> Iterator[tuple[list[Poly], Definitions]]:
        """The identity solved for a recurring value, as known at the steps that its pass has already run."""
        for _ in range(_MOST_UNGUIDED):
            cut = next(iter(self._latest(differences)), None)
            if cut is None:
                return
            if cut.node in self.recurring and cut.step == NOW and (solved := self._solved(differences, cut)):
                direction = self.order[cut.node][1]
                earlier = (NOW.plus(-direction * back) for back in range(1, _MOST_STEPS))
                yield differences, {Cut(cut.node, step): self._at(solved, cut, step) for step in earlier}
                return
            differences = self.unfolding.unfold(differences, cut)

    def _solved(self, differences: list[Poly], cut: Cut) -> dict[tuple[int, ...], Poly]:
        """For elements of the cut, what each equals if the differences are zero."""
        solved = {}
        for u in differences:
            for v in u.atoms:
                coefficient = u.terms.get(frozenset([(v, 1)]))
                if coefficient and v.op == "value" and v.attr[:2] == cut and v.attr.element not in solved:
                    solved[v.attr.element] = term([(v, 1)]) - u * Fraction(1, coefficient)
                    break
        # Comparisons of t were simplified for a step inside the sequence, which a guarded read is too.
        return solved

    def _at(self, solved: Mapping[tuple[int, ...], Poly], cut: Cut, step: Step) -> np.ndarray:
        elements = self.unfolding.spell(cut.node, step).copy()
        for element, value in solved.items():
            elements[element] = moved(value, "t", step)
        return elements
