"""Spells nodes out as polynomials, one operation at a time.

A node at a step starts as a `Cut`: an array of unknowns. Unfolding puts its definition in their place, in
terms of the cuts of its arguments. An identity that holds with some nodes still unknown holds for their
true values, so a proof unfolds only what it needs, and its cost does not grow with the rest of the model.

A read at another step is guarded: `inside * source + (1 - inside) * boundary`, where `inside` compares
the step with 1 or T. With t and T left as unknowns, one identity covers every step of every length.
"""

import math
from collections.abc import Collection, Iterable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from rnngen import limits
from rnngen.budget import TooLarge
from rnngen.ir import ops
from rnngen.ir.delays import Delays
from rnngen.ir.graph import Level, Node
from rnngen.ordering import postorder
from rnngen.proof import terms
from rnngen.proof.cases import Facts, decided
from rnngen.proof.counts import sealed_value
from rnngen.proof.meaning import Interpreted
from rnngen.proof.operations import compute
from rnngen.proof.polynomial import ZERO, Atom, Poly, all_atoms
from rnngen.proof.sizes import Sizes
from rnngen.proof.terms import Place, Step, count, is_positive, substitute, summed, unknown

NOW, SUMMED, FIRST, LAST = Step("t"), Step("s"), Step("0", 1), Step("T")
_LEAVES = (ops.Parameter, ops.Input, ops.Argmax, ops.StatePassed, ops.Cotangent)
# These do little more than move elements about, so they are not cut.
_LAYOUT = (
    ops.Define, ops.Broadcast, ops.Reshape, ops.Transpose, ops.Slice, ops.Pad, ops.Concat, ops.Repeat, ops.Diag,
    ops.Diagonal, ops.Outer, ops.Compare, ops.SequenceLength, ops.Exists,
)  # fmt: skip


class Cut(NamedTuple):
    node: Node
    step: Step | None

    @staticmethod
    def of(node: Node, step: Step | None) -> "Cut":
        return Cut(node, step if node.level == Level.STEP else None)


def behind_one_hot(node: Node) -> Node:
    """The label of a one-hot value, and any other value itself."""
    return node.args[0] if isinstance(node.op, ops.OneHot) else node


def cuts_in(*polys: Poly) -> list[Cut]:
    return list(dict.fromkeys(Cut(*v.attr[:2]) for v in all_atoms(*polys) if v.op == "value"))


class Polynomials(Interpreted):
    def number(self, value: Fraction) -> Poly:
        return Poly.of(value)

    def pi(self) -> Poly:
        return terms.PI

    def call(self, function: str, *args: Any) -> Any:
        return np.frompyfunc(lambda *own: terms.call(function, *own), len(args), 1)(*args)

    def power(self, base: Any, exponent: Any) -> Any:
        return np.frompyfunc(terms.raised, 2, 1)(base, exponent)

    def select(self, margin: Any, then: Any, otherwise: Any) -> Any:
        return np.frompyfunc(_select, 3, 1)(margin, then, otherwise)


def _select(margin: Poly, then: Poly, otherwise: Poly) -> Poly:
    taken, gain = is_positive(margin), then - otherwise
    for test in taken.atoms:  # what the test implies keeps nested selections short
        gain = decided(gain, {test.args[0]: (test.attr, math.inf) if test.op == "above" else (-math.inf, test.attr)})
    return otherwise + taken * gain


class Unfolding:
    """With `delays`, of one whole sequence that is passed no state. Without, of one step in a batch."""

    def __init__(
        self,
        sizes: Sizes,
        delays: Delays | None,
        scalars: Polynomials | None = None,
        facts: Facts | None = None,
        unknown: Collection[Node] = (),
        sealed: Collection[Node] = (),
    ) -> None:
        self.sizes, self.delays = sizes, delays
        self.unknown = unknown  # constants that are never unfolded
        self.sealed = sealed  # shortened sums that are unfolded to `long_sum`
        self.unfolded: set[Node] = set()
        self.facts = facts or {}  # of where t is
        self.scalars = scalars or Polynomials()
        self._spelled: dict[Cut, np.ndarray] = {}
        self._defined: dict[Cut, np.ndarray] = {}

    def is_cut(self, node: Node) -> bool:
        fixed_by_the_sequence = self.delays is not None and isinstance(node.op, ops.StatePassed | ops.BatchSum)
        is_layout = node.op is ops.NEG or isinstance(node.op, _LAYOUT)
        return node in self.unknown or not (is_layout or node.level == Level.CONSTANT or fixed_by_the_sequence)

    def can_unfold(self, node: Node) -> bool:
        source = behind_one_hot(node).op
        if isinstance(source, ops.DelayRead):
            return self.delays is not None
        return not isinstance(source, _LEAVES) and node not in self.unknown

    def spell(self, root: Node, step: Step | None) -> np.ndarray:
        """The elements of a node, in terms of the nearest cuts."""

        def needs(node: Node) -> Iterable[Node]:
            return () if self.is_cut(node) or Cut.of(node, step) in self._spelled else node.args

        for node in postorder([root], needs):
            if (cut := Cut.of(node, step)) not in self._spelled:
                self._spelled[cut] = self._unknowns(cut) if self.is_cut(node) else self._define(cut)
        return self._spelled[Cut.of(root, step)]

    def definition(self, cut: Cut) -> np.ndarray:
        if cut not in self._defined:
            self._defined[cut] = self._define(cut)
        return self._defined[cut]

    def unfold(self, polys: Iterable[Poly], cut: Cut, definition: np.ndarray | None = None) -> list[Poly]:
        elements = self.definition(cut) if definition is None else definition

        def rule(old: Atom) -> Poly | None:
            return elements[old.attr.element] if old.op == "value" and old.attr[:2] == cut else None

        return substitute(polys, rule)

    def inside(self, step: Step, direction: int) -> Poly:
        """Whether a step is in the sequence, given that it was reached in this direction from one that is."""
        return decided(is_positive(step.number if direction < 0 else count("T") + 1 - step.number), self.facts)

    def _unknowns(self, cut: Cut) -> np.ndarray:
        hot = isinstance(op := cut.node.op, ops.OneHot) and isinstance(cut.node.args[0].op, _LEAVES)
        if math.prod(self.sizes.shape(cut.node)) > limits.PROOF_ELEMENTS:
            raise TooLarge
        elements = np.empty(self.sizes.shape(cut.node), object)
        for element in np.ndindex(elements.shape):
            elements[element] = unknown("hot" if hot else "value", Place(*cut, element))
        if hot and isinstance(op, ops.OneHot):
            classes = np.moveaxis(elements, op.axis, 0)
            classes[-1] = 1 - sum(classes[:-1], self.scalars.zeros(classes.shape[1:]))
        return elements

    def _define(self, cut: Cut) -> np.ndarray:
        node, step = cut
        if math.prod(self.sizes.shape(node)) > limits.PROOF_TERMS:
            raise TooLarge
        self.unfolded.add(node)
        match node.op:
            case ops.StatePassed():
                value: Any = ZERO
            case ops.SequenceLength():
                value = count("T")
            case ops.Exists(offset):
                assert step is not None
                value = self.inside(step.plus(offset), offset)
            case ops.Total():
                value = sum_over(Level.STEP, self.spell(node.args[0], SUMMED))
            case ops.BatchSum():
                value = self.spell(node.args[0], NOW)
                value = value if self.delays is not None else sum_over(Level.SEQUENCE, value)
            case ops.Delayed() | ops.Final() | ops.OneHot():
                value = self._read(node, step)
            case _ if node in self.sealed:
                value = sealed_value(node, [self.spell(arg, step) for arg in node.args], self.scalars, self.sizes)
            case _:
                return compute(node, [self.spell(arg, step) for arg in node.args], self.scalars, self.sizes)
        return self.scalars.array(value)

    def _read(self, node: Node, step: Step | None) -> Any:
        end = behind_one_hot(node)
        assert self.delays is not None and isinstance(end.op, ops.DelayRead)
        offset, feed = end.op.delay.offset, self.delays[end.op.delay]
        source = feed.source if end is node else node.op(feed.source)
        if isinstance(end.op, ops.Delayed):
            assert step is not None
            inside = self.inside(step.plus(offset), offset)
            boundary = self.spell(feed.boundary, None) if end is node else ZERO
            return self.spell(source, step.plus(offset)) * inside + boundary * (1 - inside)
        if abs(offset) == 1:
            return self.spell(source, LAST if offset < 0 else FIRST)
        # A transposed delay of several steps ends up holding several terms of its boundary's gradient.
        held = 1 - self.inside(SUMMED.plus(-offset), -offset)
        return sum_over(Level.STEP, self.spell(source, SUMMED) * held)


def sum_over(level: Level, elements: Any) -> np.ndarray:
    return np.asarray(np.frompyfunc(lambda u: summed(u, level), 1, 1)(elements), object)
