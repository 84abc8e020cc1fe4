"""Chooses how to go about a claim: by unfolding, by induction, by sensitivities, or from the claims before it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import islice

import numpy as np

from rnngen import limits
from rnngen.compiler.budget import TooLarge
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import reachable
from rnngen.compiler.ir.graph import Level, Node
from rnngen.proof.kernel.domain import Domain
from rnngen.proof.kernel.gradients import Gradients
from rnngen.proof.kernel.notation import Notation
from rnngen.proof.kernel.rules import Goal, Statement, Theorem
from rnngen.proof.kernel.sizes import Sizes
from rnngen.proof.samples.counterexample import work_of
from rnngen.proof.samples.instance import small
from rnngen.proof.samples.numeric import Run, Sample, offsets_read
from rnngen.proof.search.cuts import cuts_in, latest_first, positions
from rnngen.proof.search.guide import Guide
from rnngen.proof.search.induction import Conjecture, factor_for, induct, solved, twins
from rnngen.proof.search.sensitivities import prove_by_sensitivities
from rnngen.proof.search.twins import Restatements
from rnngen.proof.search.unfolding import Lemma, Search, prove_blindly

Sides = tuple[Node, Node]

_FARTHEST = 100  # delay that a guide's sample is made long enough for
_FEW_TERMS = 100  # every way is tried within this many before any is allowed more
_POSITIVE = tuple(Fraction(n, 1009) for n in range(100, 1300, 7))
_SIGNED = (*_POSITIVE, *(-value for value in _POSITIVE))
# A guide's sample is the first of these in which the claim is defined and has not blown up.
_VALUES = [tuple(value / shrink for value in values) for values in (_SIGNED, _POSITIVE) for shrink in (1, 4, 16)]
_MODERATE = 1000
_MOST_WORK = 10**7  # scalar operations in one step of a guide's sample
_MOST_TWINS, _LONGEST_LEMMA = 2, 30  # values tried for one part of a claim, and unfoldings spent on each


class Strategy:
    """For the claims of one file that fit one choice of sizes. It keeps what it has proved."""

    def __init__(self, gradients: Gradients, claims: Sequence[Sides], sizes: Sizes) -> None:
        model, adjoint, self.delays = gradients.model, gradients.adjoint, gradients.delays
        named = (adjoint.adjoints.get(value) for value in reversed([*model.values.values()])) if adjoint else ()
        self.named_adjoints = [g for g in dict.fromkeys(named) if g and g.level == Level.STEP]
        self.notation = Notation(sizes, self.delays, cuts=self.named_adjoints)
        self.claims, self.instance = claims, small(sizes, 3)
        roots = [*adjoint.results.values(), *adjoint.adjoints.values()] if adjoint else []
        self.derived = reachable(roots, self.delays)
        self.order = positions([*roots, *model.values.values(), *(side for own in claims for side in own)], self.delays)
        self.model = gradients.nodes
        self.inductive: list[Lemma] = []
        self.proved: list[Lemma] = []  # the claims so far
        self.tried: set[object] = set()
        self._guides: dict[Sample, Guide] = {}

    def prove(self, domain: Domain) -> Theorem | None:
        goal = Goal.of(Statement.equality(self.notation, *domain.sides))
        for most_terms in (_FEW_TERMS, limits.PROOF_TERMS):
            for way in _Attempt(self, domain, goal, most_terms).ways():
                with suppress(TooLarge):
                    if found := way():
                        for cut in latest_first(cuts_in(goal.left), self.order)[:1]:
                            self.proved += [Lemma(cut.node, found, k) for k in [factor_for(goal, cut)] if k]
                        return found
        return None

    def guide(self, sides: Sequence[Node]) -> Guide:
        nodes = reachable(sides, self.delays)
        reach = max(map(abs, offsets_read(nodes)), default=0)
        if sum(work_of(node, self.instance) for node in nodes) > _MOST_WORK:
            raise TooLarge
        samples = (Sample(5 + 2 * min(reach, _FARTHEST), values, values) for values in _VALUES)
        guides = [self._guides.setdefault(each, Guide(Run(self.delays, self.instance, each))) for each in samples]
        usable = (
            guide
            for bound in (_MODERATE, np.inf)
            for guide in guides
            if all((np.abs(guide.series(side)) < bound).all() for side in sides)
        )
        return next(usable, guides[-1])

    def another(self, guide: Guide) -> Guide:
        """With another length and other sizes."""
        sample = replace(guide.run.sample, length=guide.run.sample.length + 1)
        if sample not in self._guides:
            self._guides[sample] = Guide(Run(self.delays, small(self.notation.sizes, 4, distinct=True), sample))
        return self._guides[sample]


class _Attempt:
    def __init__(self, strategy: Strategy, domain: Domain, goal: Goal, most_terms: int) -> None:
        self.strategy, self.domain, self.goal, self.most_terms = strategy, domain, goal, most_terms
        self._twins: dict[Node, Lemma | None] = {}
        self.nodes = reachable(domain.sides, strategy.delays)
        self.own = set(self.nodes).difference(strategy.derived)  # what the loss and its gradients do not need

    def ways(self) -> Iterator[Callable[[], Theorem | None]]:
        yield self.at_once
        yield self.with_lemmas_about_its_recurrences
        yield from (self.by_sensitivities, self.by_unfolding, self.by_induction, self.from_earlier_claims)
        yield self.blindly

    @cached_property
    def _guide(self) -> Guide:
        return self.strategy.guide(self.domain.sides)

    @property
    def search(self) -> Search:
        own = self.strategy
        return Search(own.notation, self._guide, own.order, self.most_terms, self._usable(own.inductive), self._twin)

    @cached_property
    def _restatements(self) -> Restatements:
        model = [node for node in self.strategy.model if node in self.domain.read]
        return Restatements(self.strategy.notation, self._guide, model, offsets_read(self.nodes))

    def _twin(self, node: Node) -> Lemma | None:
        """It is proved without the hypotheses of any induction that is under way, and so can be kept."""
        if node not in self._twins and node not in self.strategy.model and node not in self.domain.sides:
            self._twins[node] = None
            for statement, factor in islice(self._restatements.of(node), _MOST_TWINS):
                with suppress(TooLarge):
                    goal = Goal.of(statement).unfolded([node])
                    found = self._by_sensitivities(goal, node) if isinstance(node.op, ops.Total) else None
                    if found := found or self.search.prove(goal, _LONGEST_LEMMA):
                        self._twins[node] = Lemma(node, found, factor)
                        break
        return next(iter(self._usable([twin])), None) if (twin := self._twins.get(node)) else None

    def _usable(self, lemmas: Sequence[Lemma]) -> list[Lemma]:
        return [each for each in lemmas if all(map(self.domain.is_defined, each.theorem.reads))]

    def at_once(self) -> Theorem | None:
        return found if isinstance(found := self.goal.closed(), Theorem) else None

    def with_lemmas_about_its_recurrences(self) -> None:
        """From twins, and where those do not settle a pass, from the file's claims. It proves nothing by itself."""
        strategy, passes = self.strategy, dict[int, list[Node]]()
        for node in sorted((node for node in self.own if strategy.order[node].recurs), key=strategy.order.__getitem__):
            passes.setdefault(strategy.order[node].rank, []).append(node)
        others = [n for n in (*strategy.named_adjoints, *strategy.derived, *self.nodes) if n in self.domain.read]
        for series in passes.values():
            earlier = frozenset(node for node in others if strategy.order[node] < strategy.order[series[0]])
            key = series[0], earlier, self.most_terms
            if key not in strategy.tried and not any(each.node in series for each in self.search.lemmas):
                strategy.tried.add(key)
                found = twins(self.search, [self._guide, strategy.another(self._guide)], series, others)
                lemmas = induct(self.search, found)
                strategy.inductive += lemmas or induct(self.search, found + self._claims_about(series[0]))

    def by_sensitivities(self) -> Theorem | None:
        return self._by_sensitivities(self.goal, *self.domain.sides)

    def _by_sensitivities(self, goal: Goal, *sides: Node) -> Theorem | None:
        adjoints = [g for g in self.strategy.named_adjoints if g in self.domain.read]
        if not adjoints or any(side.level == Level.STEP for side in sides):
            return None
        return prove_by_sensitivities(self.search, goal, max(side.shape for side in sides), self.own, adjoints)

    def by_unfolding(self) -> Theorem | None:
        return self.search.prove(self.goal)

    def by_induction(self) -> Theorem | None:
        if not (found := solved(self.search, self.goal)):
            return None
        rest, own = found
        lemmas = induct(self.search, [own])
        others = [] if lemmas else [c for c in self._claims_about(own.node) if c.statement.difference != rest.left]
        lemmas = induct(self.search, [own, *others]) if others else lemmas
        # One that gives an earlier recurrence in terms of a later would lead other proofs astray.
        self.strategy.inductive += [
            each
            for each in lemmas
            if each.node is max(each.theorem.statement.difference.arrays, key=self.strategy.order.__getitem__)
        ]
        closed = (
            rest.minus(each.theorem).closed() for each in self._usable(lemmas) if each.theorem.proves(own.statement)
        )
        return next((each for each in closed if isinstance(each, Theorem)), None)

    def from_earlier_claims(self) -> Theorem | None:
        earlier = [each for each in self._usable(self.strategy.proved) if each.node in self.nodes]
        return replace(self.search, lemmas=[*self.search.lemmas, *earlier]).prove(self.goal) if earlier else None

    def blindly(self) -> Theorem | None:
        own = self.strategy
        return prove_blindly(own.notation, own.order, self.goal, self.most_terms)

    def _claims_about(self, node: Node) -> list[Conjecture]:
        """The file's claims that bear on the node's pass, and hold in the sample."""
        search, order = self.search, self.strategy.order
        goals = (Goal.of(Statement.equality(search.notation, *sides)) for sides in self.strategy.claims)
        about = (each for _, each in filter(None, (solved(search, goal) for goal in goals)))
        return [
            each
            for each in about
            if order[each.node].rank == order[node].rank
            and search.guide.is_zero(each.statement.difference, each.statement.facts)
        ]
