"""The rules of proof. A search may call them in any order: it can lose a proof, and cannot make a false one.

A `Goal` holds what is left of a `Statement`, and each rule gives a goal whose polynomial has the same value. Only a
goal makes a `Theorem`. One that rests on hypotheses is good for nothing but other goals of the same induction.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.types import common_shape
from rnngen.proof.kernel.algebra.binders import opened
from rnngen.proof.kernel.algebra.cases import is_total, remainder
from rnngen.proof.kernel.algebra.indices import at, rewritten, simplified, summed
from rnngen.proof.kernel.algebra.integers import Facts
from rnngen.proof.kernel.algebra.polynomial import ONE, Atom, Poly
from rnngen.proof.kernel.notation import ROW, STEP, Notation, element

Choice = Callable[[Atom], bool]  # of the elements of cuts


@dataclass(frozen=True, eq=False)
class Statement:
    """That a polynomial is zero wherever it is defined, at all values of its free indices that the facts allow."""

    notation: Notation
    difference: Poly
    facts: Facts

    @staticmethod
    def equality(notation: Notation, left: Node, right: Node) -> "Statement":
        facts = notation.range_of(max(left.level, right.level), common_shape(left.shape, right.shape))
        return Statement(notation, notation.spell(left) - notation.spell(right), facts)


Hypotheses = frozenset[tuple[Statement, int]]  # each with the direction in time of its induction


@dataclass(frozen=True)
class Theorem:
    statement: Statement
    hypotheses: Hypotheses = frozenset()  # at the steps that come before its own
    lag: int = 0  # 1 for a hypothesis itself, which says nothing of the present step
    defined: frozenset[Node] = frozenset()  # what the lemmas in its proof read, and so must be defined at every step
    source: Statement | None = None  # if it only says that this one's polynomial equals another

    @cached_property
    def is_a_lemma(self) -> bool:
        """Whether it holds wherever its arrays are defined. From `sqrt(a)**2 == a`, nothing follows about a."""
        return is_total((self.source or self.statement).difference)

    @cached_property
    def reads(self) -> frozenset[Node]:
        """What must be defined at every step, for it to serve as a lemma."""
        return self.defined | (self.source or self.statement).difference.arrays

    def proves(self, statement: Statement) -> bool:
        return self.statement is statement and not self.hypotheses


def hypothesis(statement: Statement, direction: int) -> Theorem:
    """The statement at every step that a pass in this direction has run before the step t."""
    return Theorem(statement, frozenset([(statement, direction)]), lag=1)


def by_induction(steps: Sequence[Theorem]) -> list[Theorem]:
    """Statements that each hold at t if all hold at the steps before it, without their hypotheses."""
    assumed = {each for step in steps for each in step.hypotheses}
    proved = {step.statement for step in steps if not step.lag}
    if len({direction for _, direction in assumed}) > 1 or any(step.lag for step in steps):
        raise ValueError("an induction runs one way, over statements that were proved")
    now = Poly.of(STEP)
    if not all(each.facts.implies(now - 1) and each.facts.implies(each.notation.length - now) for each in proved):
        raise ValueError("an induction needs a first step")
    if not proved.issuperset(statement for statement, _ in assumed):
        raise ValueError("a hypothesis was not proved")
    defined = frozenset().union(*(step.defined for step in steps))
    return [replace(step, hypotheses=frozenset(), defined=defined) for step in steps]


@dataclass(frozen=True)
class Goal:
    statement: Statement
    left: Poly
    hypotheses: Hypotheses = frozenset()
    defined: frozenset[Node] = frozenset()

    @staticmethod
    def of(statement: Statement) -> "Goal":
        return Goal(statement, simplified(statement.difference, statement.facts))

    def unfolded(self, nodes: Collection[Node], chosen: Choice = lambda _: True) -> "Goal":
        """With their definitions for elements of these cuts."""
        notation = self.statement.notation

        def definition(v: Atom, facts: Facts) -> Poly | None:
            node, place = v.attr.node, _place_of(v)
            in_range = _implies(facts, notation.range_of(node.level, node.shape), place)
            return at(notation.definition(node), place) if in_range and notation.can_unfold(node) else None

        return replace(self, left=self._rewritten(nodes, chosen, definition))

    def rewritten(self, node: Node, chosen: Choice, theorem: Theorem, factor: Poly = ONE) -> "Goal":
        """With a multiple of a theorem, at the element's own step and indices, taken from elements of a cut."""
        if any(v.op != "size" for v in factor.atoms):
            raise ValueError("only sizes are sure to be finite and not zero")

        def less_the_theorem(v: Atom, facts: Facts) -> Poly | None:
            zero = self._instance(theorem, _place_of(v), facts)
            return None if zero is None else Poly.of(v) - factor * zero

        left = self._rewritten([node], chosen, less_the_theorem) if theorem.is_a_lemma else self.left
        return self if left == self.left else self._using(theorem, left)

    def minus(self, theorem: Theorem) -> "Goal":
        zero = self._instance(theorem, {}, self.statement.facts)
        if zero is None or not (theorem.is_a_lemma or zero.terms.items() <= self.left.terms.items()):
            return self
        return self._using(theorem, simplified(self.left - zero, self.statement.facts))

    def shifted(self, distance: Callable[[Atom, Poly], int]) -> "Goal":
        """With i + distance(i, term) for the index i of each sum."""

        def rule(v: Atom, facts: Facts) -> Poly | None:
            if v.op != "sum":
                return None if v.height else Poly.of(v)
            indices, body = opened(v, facts.free)
            k = int(distance(indices[0], body))
            return summed(indices, at(body, {indices[0]: Poly.of(indices[0]) + k})) if k else None

        return replace(self, left=rewritten(self.left, self.statement.facts, rule))

    def closed(self, by_element: bool = False) -> Theorem | Poly:
        """The theorem, or what is left in a case that is not proved."""
        left = remainder(self.left, self.statement.facts, by_element)
        return left or Theorem(self.statement, self.hypotheses, defined=self.defined)

    def so_far(self) -> Theorem:
        """That the statement's polynomial equals what is left of it."""
        statement = replace(self.statement, difference=self.statement.difference - self.left)
        return Theorem(statement, self.hypotheses, defined=self.defined, source=self.statement)

    def _rewritten(self, nodes: Collection[Node], chosen: Choice, change: Callable[[Atom, Facts], Poly | None]) -> Poly:
        def rule(v: Atom, facts: Facts) -> Poly | None:
            if v.arrays.isdisjoint(nodes):
                return Poly.of(v)
            return change(v, facts) if v.op == "value" and chosen(v) else None

        return rewritten(self.left, self.statement.facts, rule)

    def _instance(self, theorem: Theorem, place: Mapping[Atom, Poly], facts: Facts) -> Poly | None:
        """The theorem's polynomial at a place, if it is known to be zero there."""
        now, own = Poly.of(STEP), theorem.statement
        earlier = ((now - at(now, place)) * direction - theorem.lag for _, direction in theorem.hypotheses)
        if theorem.hypotheses and not (own.facts.free & self.statement.facts.free & STEP.free):
            return None
        if (
            own.notation is self.statement.notation
            and _implies(facts, own.facts, place)
            and all(map(facts.implies, earlier))
        ):
            return at(own.difference, place)
        return None

    def _using(self, theorem: Theorem, left: Poly) -> "Goal":
        return Goal(self.statement, left, self.hypotheses | theorem.hypotheses, self.defined | theorem.reads)


def _place_of(v: Atom) -> dict[Atom, Poly]:
    node = v.attr.node
    place = dict(zip((ROW, STEP, *map(element, range(node.rank))), v.args, strict=True))
    return {v: e for v, e in place.items() if v is not STEP or node.level == Level.STEP}


def _implies(facts: Facts, wanted: Facts, place: Mapping[Atom, Poly]) -> bool:
    return all(facts.implies(at(row, place)) for row in wanted.rows)
