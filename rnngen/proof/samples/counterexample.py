"""Looks for values at which the two sides of a claim differ.

A difference counts only if bounds that hold the exact sides do not meet. Samples take their lengths, magnitudes and
classes from the numbers in the claim's own equations, which is where a claim that is nearly always true goes wrong.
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
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delays, reachable
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.types import Element
from rnngen.proof.kernel.gradients import behind_one_hot
from rnngen.proof.samples.instance import Instance
from rnngen.proof.samples.numeric import Run, Sample, offsets_read
from rnngen.proof.samples.rounding import BoundedRun

_POSITIVE = tuple(Fraction(n, 10) for n in range(1, 10))
_SIGNED = (*_POSITIVE, *(-value for value in _POSITIVE))
ORDINARY = (
    *(Sample(length, _SIGNED, _SIGNED, seed) for seed, length in enumerate((1, 2, 3, 5))),
    Sample(3, _POSITIVE, _POSITIVE),
)
_PRODUCTS = (ops.MatMul, ops.Contract, ops.Convolution)
_GUARD_DIGITS = 20  # that rounding may spoil
_DOUBLE_TOLERANCE = 1e-9
_QUICK_WORK = 30_000  # scalar operations of a run that is done in decimals without a look in doubles first
_SOME_LENGTHS = (2, 3, 9, 4, 2, 12, 3, 8)
_MOST_CLASSES = 300  # that are each tried in turn
_SHOWN_VALUES = 120  # elements of parameters and inputs, beyond which a counterexample lists none


def unusual(nodes: Sequence[Node], constants: Iterable[Fraction]) -> Iterator[Sample]:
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
    for seed in range(len(_SOME_LENGTHS)):
        for table in tables:
            for parameters, inputs in ((_SIGNED, table), (table, _SIGNED), (table, table)):
                yield Sample(_SOME_LENGTHS[seed], parameters, inputs, seed)
        if seed < 2:
            values = (_SIGNED, _POSITIVE)[seed]
            yield from (Sample(length, values, values) for length in lengths)


def rare_classes(nodes: Sequence[Node]) -> Iterator[Sample]:
    """Mixtures of the classes that slices pick, and then each class: alone, and among those."""
    classes = max((int(node.op.classes) for node in nodes if isinstance(node.op, ops.OneHot)), default=0)
    slices = (node.op for node in nodes if isinstance(node.op, ops.Slice) and isinstance(node.args[0].op, ops.OneHot))
    picked = tuple(sorted({int(op.start) for op in slices}))
    for seed in range(12 if picked else 0):
        yield Sample(2 + seed, _SIGNED, _SIGNED, seed, picked)
    for label in range(min(classes, _MOST_CLASSES)):
        yield Sample(8, _SIGNED, _SIGNED, label, (label,))
    for label in range(min(classes, _MOST_CLASSES) if picked else 0):
        yield Sample(24, _SIGNED, _SIGNED, label, (label, *picked))


@dataclass(frozen=True)
class Counterexample:
    run: Run
    step: int | None
    element: tuple[int, ...]
    left: Decimal
    right: Decimal
    declared: Mapping[str, Node]  # the parameters and inputs that the sides depend on

    def describe(self, nodes: Iterable[Node]) -> Iterator[str]:
        where = [f"T = {self.run.sample.length}"]
        where += [f"t = {self.step}"] if self.step else []
        where += [f"element {list(self.element)}"] if self.element else []
        yield f"counterexample at {self.run.sizes.describe(nodes)}, with {', '.join(where)}:"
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
        if sum(value.size for value in values.values()) <= _SHOWN_VALUES and self.run.digits:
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

    def __init__(self, sides: Sequence[Node], delays: Delays, digits: int, runs: dict[tuple, Run]) -> None:
        self.sides, self.delays, self.digits, self.runs = sides, delays, digits, runs
        self.nodes = reachable(sides, delays)
        self.per_step = any(side.level == Level.STEP for side in sides)
        self._work = cache(lambda sizes: sum(work_of(node, sizes) for node in self.nodes))

    def work(self, sizes: Instance, sample: Sample) -> int:
        """About how many scalar operations a run takes."""
        return self._work(sizes) * sample.length

    def defined(self, sizes: Instance, sample: Sample) -> bool:
        """Whether both sides have a value somewhere."""
        if self.work(sizes, sample) > limits.PROOF_DOUBLE_WORK:
            return False
        if any((np.isfinite(a) & np.isfinite(b)).any() for a, b in self._side_by_side(self._run(sizes, sample))):
            return True
        return self.work(sizes, sample) <= _QUICK_WORK and any(self._values(self._run(sizes, sample, self.digits)))

    def find(self, sizes: Instance, sample: Sample, digits: int | None = None) -> Counterexample | None:
        """With `digits`, it looks for a difference too small for doubles wherever decimals are affordable."""
        work = self.work(sizes, sample)
        if work > limits.PROOF_DOUBLE_WORK:
            return None
        is_affordable = work <= limits.PROOF_DECIMAL_WORK
        if work > _QUICK_WORK and self._differ_in_doubles(sizes, sample):
            return self._by_bounds(sizes, sample) or (self._exactly(sizes, sample, digits) if is_affordable else None)
        return self._exactly(sizes, sample, digits) if work <= _QUICK_WORK or (digits and is_affordable) else None

    def glance(self, sizes: Instance, sample: Sample) -> Counterexample | None:
        """The same, if doubles show a difference."""
        is_suspect = self.work(sizes, sample) <= limits.PROOF_DOUBLE_WORK and self._differ_in_doubles(sizes, sample)
        return self.find(sizes, sample) if is_suspect else None

    def _differ_in_doubles(self, sizes: Instance, sample: Sample) -> bool:
        with np.errstate(all="ignore"):
            pairs = self._side_by_side(self._run(sizes, sample))
            return any((abs(a - b) > _DOUBLE_TOLERANCE * (abs(a) + abs(b) + 1e-6)).any() for a, b in pairs)

    def _by_bounds(self, sizes: Instance, sample: Sample) -> Counterexample | None:
        bounded, plain = self._run(sizes, sample, bounded=True), self._side_by_side(self._run(sizes, sample))
        for step, sides in enumerate(
            list(zip(*map(bounded.steps, self.sides), strict=True))[: None if self.per_step else 1]
        ):
            low, high, other_low, other_high = np.broadcast_arrays(*sides[0], *sides[1])
            for place in np.argwhere(((low > other_high) | (other_low > high)) & np.isfinite(plain[step]).all(0))[:1]:
                element = tuple(map(int, place))
                left, right = (
                    Decimal((a[element] + b[element]) / 2) for a, b in ((low, high), (other_low, other_high))
                )
                return self._found(self._run(sizes, sample), step, element, left, right)
        return None

    def _exactly(self, sizes: Instance, sample: Sample, digits: int | None) -> Counterexample | None:
        digits = digits or self.digits
        run, tolerance = self._run(sizes, sample, digits), Decimal(10) ** (_GUARD_DIGITS - digits)
        bounds = cache(lambda: self._side_by_side(self._run(sizes, sample, 2 * digits, bounded=True)))
        with decimal.localcontext(run.context):
            for step, element, left, right in self._values(run):
                if abs(left - right) > tolerance * max(Decimal(1), abs(left), abs(right)):
                    exact = [side[element] for side in bounds()[step]]
                    if (exact[0] - exact[1]).excludes_zero:
                        return self._found(run, step, element, exact[0].low, exact[1].low)
        return None

    def _found(self, run: Run, step: int, element: tuple[int, ...], left: Decimal, right: Decimal) -> Counterexample:
        return Counterexample(run, step + 1 if self.per_step else None, element, left, right, _declared(self.nodes))

    def _run(self, sizes: Instance, sample: Sample, digits: int | None = None, bounded: bool = False) -> Run:
        run = (
            BoundedRun(self.delays, sizes, sample)
            if bounded and not digits
            else Run(self.delays, sizes, sample, digits, bounded)
        )
        return self.runs.setdefault((sizes, sample, digits, bounded), run) if sample in ORDINARY else run

    def _values(self, run: Run) -> Iterator[tuple[int, tuple[int, ...], Decimal, Decimal]]:
        """Each step and element at which both sides are defined."""
        for step, (lefts, rights) in enumerate(self._side_by_side(run)):
            for element in np.ndindex(lefts.shape):
                left, right = lefts.item(element), rights.item(element)
                if left.is_finite() and right.is_finite():
                    yield step, element, left, right

    def _side_by_side(self, run: Run) -> list[Sequence[np.ndarray]]:
        steps = list(zip(*map(run.steps, self.sides), strict=True))
        return [np.broadcast_arrays(*pair) for pair in steps[: None if self.per_step else 1]]


def work_of(node: Node, sizes: Instance) -> int:
    own, *args = (math.prod(sizes.shape(each)) for each in (node, *node.args))
    if isinstance(node.op, ops.MatrixFunction):
        return (args[0] + max(args)) * sizes.shape(node.args[0])[-1]
    # Each index of a product is in two of its three arrays, or else in all.
    return max(own, *args, math.isqrt(own * math.prod(args))) if isinstance(node.op, _PRODUCTS) else own


def _declared(nodes: Iterable[Node]) -> dict[str, Node]:
    """The parameters and inputs among the nodes, by name."""
    pairs = ((behind_one_hot(node).op, node) for node in nodes if node.type.element is Element.REAL)
    return {op.declared: node for op, node in pairs if isinstance(op, ops.Parameter | ops.Input)}
