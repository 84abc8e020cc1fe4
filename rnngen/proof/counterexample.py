"""Looks for values at which the two sides of a claim differ.

A difference that decimals show counts only if intervals that hold the exact sides do not meet. Samples take
their lengths and magnitudes from the numbers in the claim's own equations, which is where a claim that is
nearly always true goes wrong.
"""

import decimal
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import pairwise

import numpy as np

from rnngen import limits
from rnngen.ir import ops
from rnngen.ir.delays import Delays, reachable
from rnngen.ir.graph import Level, Node
from rnngen.ir.types import Element
from rnngen.proof.counts import compared_by
from rnngen.proof.numeric import Run, Sample, offsets_read
from rnngen.proof.operations import is_kink
from rnngen.proof.sizes import Sizes
from rnngen.proof.unfolding import behind_one_hot

_POSITIVE = tuple(Fraction(n, 10) for n in range(1, 10))
_SIGNED = (*_POSITIVE, *(-value for value in _POSITIVE))
ORDINARY = (
    *(Sample(length, _SIGNED, _SIGNED, seed) for seed, length in enumerate((1, 2, 3, 5))),
    Sample(3, _POSITIVE, _POSITIVE),
)
_PRODUCTS = (ops.MatMul, ops.Contract, ops.Convolution)
_GUARD_DIGITS = 20  # that rounding may spoil
_DOUBLE_TOLERANCE = Decimal("1e-6")
_SHOWN_VALUES = 120  # elements of parameters and inputs, beyond which a counterexample lists none


def unusual(nodes: Sequence[Node], constants: Iterable[Fraction], seeds: int = 8) -> Iterator[Sample]:
    """Samples for what ordinary ones miss: kinks, far or narrow regions, and long sequences."""
    marks = sorted({abs(number) for number in constants if number})
    delays = [abs(k) for k in offsets_read(nodes)]
    spans = {8, 20, 70, sum(delays) + 2, *(factor * n + 2 for n in (*delays, *map(int, marks)) for factor in (1, 2))}
    lengths = sorted(length for length in spans if 5 < length <= limits.PROOF_STEPS)
    zero, near = (
        (Fraction(0),),
        [m * (1 + side * Fraction(1, 10**k)) for m in marks for side in (-1, 1) for k in (1, 9)],
    )
    between = [(m + n) / 2 for m, n in pairwise(marks)]
    tables = [
        tuple(value * scale for value in _SIGNED)
        for scale in [Fraction(4), Fraction(30), *(10 * m for m in marks[-3:] if m > 1)]
    ]
    tables += [zero, *(tuple(sign * v for v in own for sign in (1, -1)) for own in (marks, near, between) if own)]
    for seed in range(seeds):
        for table in tables:
            for parameters, inputs in ((_SIGNED, table), (table, _SIGNED), (table, table)):
                yield Sample(2 + seed % 3, parameters, inputs, seed)
        if seed < 2:
            values = (_SIGNED, _POSITIVE)[seed]
            yield from (Sample(length, values, values) for length in lengths)


@dataclass(frozen=True)
class Counterexample:
    run: Run
    step: int | None
    element: tuple[int, ...]
    left: Decimal
    right: Decimal
    declared: Mapping[str, Node]  # the parameters and inputs that the sides depend on

    def describe(self) -> Iterator[str]:
        where = [f"T = {self.run.sample.length}"]
        where += [f"t = {self.step}"] if self.step else []
        where += [f"element {list(self.element)}"] if self.element else []
        yield f"counterexample at {self.run.sizes}, with {', '.join(where)}:"
        with decimal.localcontext(self.run.context):
            gap = self.left - self.right
        digits = min(max(6, max(self.left.adjusted(), self.right.adjusted()) - gap.adjusted() + 3), 40)
        yield f"  left  = {_rounded(self.left, digits)}"
        yield f"  right = {_rounded(self.right, digits)}"
        yield f"  left - right = {_rounded(gap, 6)}"
        values = {}
        for name, node in self.declared.items():
            steps = self.run.steps(node)
            values[name] = np.array(steps if node.level == Level.STEP else steps[0])
        if sum(value.size for value in values.values()) <= _SHOWN_VALUES:
            yield from (f"  {name} = {_spelled(value)}" for name, value in sorted(values.items()))
        else:
            yield f"  (the values drawn for {', '.join(sorted(values))} are too many to list)"


def _rounded(value: Decimal, digits: int) -> str:
    value = decimal.Context(prec=digits).normalize(value) or Decimal(0)
    return format(value, "f" if -5 < value.adjusted() < digits else "e")


def _spelled(value: np.ndarray | Decimal) -> str:
    if isinstance(value, np.ndarray) and value.ndim:
        return f"[{', '.join(map(_spelled, value))}]"
    return _rounded(Decimal(np.asarray(value).item()), 40)


class Sampler:
    """Runs the two sides of one claim. `runs` keeps the ordinary runs, whose values a file's claims mostly share."""

    def __init__(self, sides: Sequence[Node], delays: Delays, runs: dict[tuple, Run]) -> None:
        self.sides, self.delays, self.runs = sides, delays, runs
        self.nodes = reachable(sides, delays)
        self.per_step = any(side.level == Level.STEP for side in sides)

    def work(self, sizes: Sizes) -> int:
        """About how many scalar operations one step takes."""
        return sum(
            math.prod(sizes.shape(node)) * (sizes.count(node) if isinstance(node.op, _PRODUCTS) else 1)
            for node in self.nodes
        )

    def defined(self, sizes: Sizes, sample: Sample, digits: int | None) -> bool:
        return next(self._values(self._run(sizes, sample, digits)), None) is not None

    def find(self, sizes: Sizes, sample: Sample, digits: int | None) -> Counterexample | None:
        """With no `digits` this is a mere suspicion, which rounding may have caused."""
        run = self._run(sizes, sample, digits)
        tolerance = Decimal(10) ** (_GUARD_DIGITS - digits) if digits else _DOUBLE_TOLERANCE
        bounds = cache(lambda: self._side_by_side(self._run(sizes, sample, 2 * run.context.prec, bounded=True)))
        with decimal.localcontext(run.context):
            for step, element, left, right in self._values(run):
                if abs(left - right) <= tolerance * max(Decimal(1), abs(left), abs(right)):
                    continue
                if digits:
                    exact = [side[element] for side in bounds()[step]]
                    if not (exact[0] - exact[1]).excludes_zero:
                        continue
                    left, right = (side.low for side in exact)
                declared = _declared(self.nodes)
                return Counterexample(run, step + 1 if self.per_step else None, element, left, right, declared)
        return None

    def has_blind_spot(self, sizes: Sizes, sample: Sample) -> bool:
        """Whether a term may be hidden from this sample: by a branch not taken, a read out of reach, or its one T."""
        run = self._run(sizes, sample, None)

        def hides(node: Node) -> bool:
            if is_kink(node):
                above = _margins(node, run) >= 0 if node.args[0].op in (ops.LT, ops.GE) else _margins(node, run) > 0
                return bool(above.all() or not above.any())
            if isinstance(node.op, ops.Delayed):
                return abs(node.op.delay.offset) >= sample.length or not np.any(run.steps(node))
            return node is ops.LENGTH

        return any(map(hides, self.nodes))

    def _run(self, sizes: Sizes, sample: Sample, digits: int | None, bounded: bool = False) -> Run:
        run = Run(self.delays, sizes, sample, digits, bounded)
        return self.runs.setdefault((sizes, sample, digits, bounded), run) if sample in ORDINARY else run

    def _values(self, run: Run) -> Iterator[tuple[int, tuple[int, ...], Decimal, Decimal]]:
        """Each step and element at which both sides are defined."""
        for step, (lefts, rights) in enumerate(self._side_by_side(run)):
            for element in np.ndindex(lefts.shape):
                left, right = Decimal(lefts.item(element)), Decimal(rights.item(element))
                if left.is_finite() and right.is_finite():
                    yield step, element, left, right

    def _side_by_side(self, run: Run) -> list[Sequence[np.ndarray]]:
        steps = list(zip(*map(run.steps, self.sides), strict=True))
        return [np.broadcast_arrays(*pair) for pair in steps[: None if self.per_step else 1]]


def _declared(nodes: Iterable[Node]) -> dict[str, Node]:
    """The parameters and inputs among the nodes, by name."""
    pairs = ((behind_one_hot(node).op, node) for node in nodes if node.type.element is Element.REAL)
    return {op.declared: node for op, node in pairs if isinstance(op, ops.Parameter | ops.Input)}


def _margins(kink: Node, run: Run) -> np.ndarray:
    """The first of the compared values less the second, at each step."""
    first, *second = (run.steps(arg) for arg in compared_by(kink))
    with np.errstate(all="ignore"):
        return np.array([a - b for a, b in zip(first, *second, strict=True)] if second else first)
