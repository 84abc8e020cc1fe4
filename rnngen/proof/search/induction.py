"""Proves things of a recurrence by induction on the step, several at once where they lean on one another.

What to prove comes from the file's claims, and from *twins*: a named series that a sample shows to be a multiple of a
value which is computed before it, as a hand-written delta is of a derived adjoint.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Level, Node
from rnngen.proof.kernel.algebra.indices import rewritten
from rnngen.proof.kernel.algebra.polynomial import ONE, Poly
from rnngen.proof.kernel.algebra.sums import Sums
from rnngen.proof.kernel.algebra.terms import power
from rnngen.proof.kernel.notation import STEP
from rnngen.proof.kernel.rules import Goal, Statement, Theorem, by_induction, hypothesis
from rnngen.proof.search.cuts import Cut, cuts_in, latest_first
from rnngen.proof.search.guide import Guide
from rnngen.proof.search.twins import multiple
from rnngen.proof.search.unfolding import Lemma, Search


class Conjecture(NamedTuple):
    node: Node
    statement: Statement
    factor: Poly


def twins(search: Search, guides: Sequence[Guide], series: Iterable[Node], others: Sequence[Node]) -> list[Conjecture]:
    """For each named series, with the first of the others that will do."""
    order, found = search.order, []
    scalars = [node for node in dict.fromkeys(others) if not node.shape and Level.CONSTANT < node.level < Level.STEP]
    for node in (node for node in series if isinstance(node.op, ops.Define)):
        earlier = (other for other in others if order[other].rank < order[node].rank)
        statements = (multiple(search.notation, guides, node, other, scalars) for other in earlier)
        found += [Conjecture(node, statement, ONE) for statement in islice(filter(None, statements), 1)]
    return found


def solved(search: Search, goal: Goal) -> tuple[Goal, Conjecture] | None:
    """A goal in terms of the latest recurrence that it can be solved for, and as a conjecture about a node of that."""
    order, delays = search.order, search.notation.delays or {}
    sources, passed = {feed.source for feed in delays.values()}, set[Cut]()
    while goal.statement.facts.free & STEP.free and len(goal.left.terms) <= search.most_terms:
        cuts = (cut for cut in cuts_in(goal.left) if search.notation.can_unfold(cut.node) and cut not in passed)
        if not (cut := next(iter(latest_first(cuts, order)), None)):
            break
        is_present = (cut.anchor, cut.offset) == ("t", 0)
        if order[cut.node].recurs and is_present and (factor := factor_for(goal, cut)):
            return goal, Conjecture(cut.node, replace(goal.statement, difference=goal.left), factor)
        before = goal
        if not order[cut.node].recurs or (is_present and cut.node not in sources):
            goal = goal.unfolded([cut.node], cut.has)
        if goal.left == before.left:
            passed.add(cut)
    return None


def factor_for(goal: Goal, cut: Cut) -> Poly | None:
    """One over what the goal gains when each element of the cut gains 1, if that depends on the sizes alone."""
    facts = goal.statement.facts
    more = rewritten(goal.left, facts, lambda v, _: Poly.of(v) + 1 if v.op == "value" and cut.has(v) else None)
    slope = Sums().canonical(more - goal.left, facts)
    return power(slope, -1) if len(slope.terms) == 1 and all(v.op == "size" for v in slope.atoms) else None


def induct(search: Search, conjectures: Sequence[Conjecture]) -> list[Lemma]:
    """Those of the conjectures about one pass that follow from one another at the steps which it has already run."""
    left = sorted(conjectures, key=lambda each: search.order[each.node].place)
    while left:
        direction = search.order[left[0].node].direction
        assumed = [Lemma(node, hypothesis(statement, direction), factor) for node, statement, factor in left]
        steps: dict[Conjecture, Theorem] = {}
        for each in left:
            now = [Lemma(done.node, theorem, done.factor) for done, theorem in steps.items()]
            if found := replace(search, lemmas=[*search.lemmas, *now, *assumed]).prove(Goal.of(each.statement)):
                steps[each] = found
        if len(steps) == len(left):
            theorems = by_induction(list(steps.values()))
            return [Lemma(each.node, theorem, each.factor) for each, theorem in zip(left, theorems, strict=True)]
        left = list(steps)
    return []
