"""Finds *twins*: values of a claim or of a hand-written pass that samples show to equal values of the model.

A twin is only a conjecture until the kernel has proved it.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

import numpy as np

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Level, Node
from rnngen.proof.kernel.algebra.indices import at
from rnngen.proof.kernel.algebra.polynomial import ONE, Poly, term
from rnngen.proof.kernel.algebra.terms import power
from rnngen.proof.kernel.notation import STEP, Notation
from rnngen.proof.kernel.rules import Statement
from rnngen.proof.search.guide import Guide

_SIMPLEST_RATIO = 1000  # the largest denominator of the ratio between two series


def ratio(x: np.ndarray, y: np.ndarray) -> float:
    """The number that makes y into x, or 0 if there is none."""
    x, y = x.ravel(), y.ravel()
    with np.errstate(all="ignore"):
        number = x @ y / (y @ y) if x.shape == y.shape else np.nan
    is_found = np.isfinite(number) and number and np.allclose(x, number * y, rtol=1e-8, atol=1e-11 * abs(x).max())
    return float(number) if is_found else 0.0


def multiple(
    notation: Notation, guides: Sequence[Guide], node: Node, other: Node, scalars: Sequence[Node]
) -> Statement | None:
    """That one series is the other times a plain number, and perhaps times or over T and one size, as in a mean. One of
    the `scalars`, such as a count of the steps that are not masked, may stand for the size."""
    if other.level != Level.STEP or notation.sizes.shape(other) != notation.sizes.shape(node):
        return None
    ratios = list(itertools.takewhile(bool, (ratio(guide.series(node), guide.series(other)) for guide in guides)))
    if len(ratios) < len(guides):
        return None
    sizes = [ONE, *(term([(v, e)]) for v in guides[0].run.sizes.values for e in (-1, 1))]
    for size, e in itertools.product([*sizes, *map(notation.spell, scalars)], (0, -1, 1)):
        scale = size * term([(notation.length.atoms[0], e)])
        first, *rest = (
            np.divide(k, guide.evaluate(scale, notation.sizes.facts)[0].item() or np.nan)
            for k, guide in zip(ratios, guides, strict=True)
        )
        number = Fraction(first).limit_denominator(_SIMPLEST_RATIO) if np.isfinite(first) else 0
        if number and np.allclose([first, *rest], float(number), rtol=1e-8, atol=0):
            difference = notation.spell(node) - notation.spell(other) * scale * number
            return Statement(notation, difference, notation.range_of(node.level, node.shape))
    return None


class Restatements:
    """Parts of a claim that spell a value of the model anew. The two need not be multiplied out side by side."""

    def __init__(self, notation: Notation, guide: Guide, model: Sequence[Node], offsets: Iterable[int]) -> None:
        """`offsets` are the k of the steps t + k that the claim reads."""
        self.offsets = sorted({0, *(k for k in offsets if 2 * abs(k) < guide.run.sample.length)}, key=abs)
        self.notation, self.guide = notation, guide
        self.model = [node for node in model if notation.is_cut(node) and node.args]

    def of(self, node: Node) -> Iterator[tuple[Statement, Poly]]:
        """Each with the factor that solves it for the node."""
        notation, own = self.notation, self.guide.series(node)
        if np.isin(own, (0, 1)).all():  # too little to go by
            return
        alike = (other for other in self.model if notation.sizes.shape(other) == notation.sizes.shape(node))
        facts, now = notation.range_of(node.level, node.shape), Poly.of(STEP)
        for other in sorted(alike, key=lambda other: other.op.name != node.op.name):
            theirs, length = self.guide.series(other), self.guide.run.sample.length
            if other.level == Level.STEP == node.level:
                places = [
                    (now + k, own[max(-k, 0) : length - max(k, 0)], theirs[max(k, 0) : length - max(-k, 0)])
                    for k in self.offsets
                ]
            else:
                places = [(ONE, own, theirs[:1]), (notation.length, own, theirs[-1:])][
                    : 1 + (other.level == Level.STEP)
                ]
            # Where the loss is a mean over the steps, a total may be T times the gradient.
            scales = [(ONE, 1), (notation.length, length)][: 1 + isinstance(node.op, ops.Total)]
            for (step, a, b), (scale, number) in itertools.product(places, scales):
                if (abs(a - number * b) <= 1e-9 * abs(a)).all():
                    inside = (e for e in (step - 1, notation.length - step) if not facts.implies(e))
                    difference = notation.spell(node) * power(scale, -1) - at(notation.spell(other), {STEP: step})
                    yield Statement(notation, difference, facts.plus(inside)), scale
