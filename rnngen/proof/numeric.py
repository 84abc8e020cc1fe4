"""Runs a graph on one sequence of numbers: decimals of any precision, or doubles where speed matters.

Numbers never prove anything here. They find counterexamples, and they guide the search for a proof.
What is undefined is NaN.
"""

import decimal
import math
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

import mpmath
import numpy as np

from rnngen.model.graph import Feed, Level, Line, Node, dependencies, reachable
from rnngen.ordering import components, postorder
from rnngen.proof.budget import check_time
from rnngen.proof.meaning import Interpreted, compute
from rnngen.proof.sizes import Sizes

_WIDE = 16  # a matrix with more columns draws smaller weights, so that its products stay moderate
_VANISHING = -(10**8)  # the exponential of less is zero


class Doubles(Interpreted):
    dtype: type = float

    def number(self, value: Fraction) -> Any:
        return np.float64(value if abs(value) < 10**308 else math.nan)

    def pi(self) -> Any:
        return np.float64(math.pi)

    def call(self, function: str, argument: Any) -> Any:
        return getattr(np, function)(argument)

    def power(self, base: Any, exponent: Any) -> Any:
        return np.power(base, exponent)

    def select(self, margin: Any, then: Any, otherwise: Any) -> Any:
        return np.where(margin != margin, margin, np.where(margin > 0, then, otherwise))

    def elementwise(self, op: str, test: str | None, *args: Any) -> Any:
        if op == "times":
            return np.where(args[0] == 0, args[0], args[0] * args[1])
        return super().elementwise(op, test, *args)


class Decimals(Doubles):
    """At the precision of the current `decimal` context."""

    dtype = object

    def number(self, value: Fraction) -> Any:
        return Decimal(value.numerator) / value.denominator

    def pi(self) -> Any:
        return _through_mpmath("acos", Decimal(-1))

    def call(self, function: str, argument: Any) -> Any:
        return np.frompyfunc(lambda x: _decimal_call(function, x), 1, 1)(argument)

    def power(self, base: Any, exponent: Any) -> Any:
        return np.frompyfunc(_decimal_power, 2, 1)(base, exponent)


def _decimal_power(base: Decimal, exponent: Decimal) -> Decimal:
    check_time()
    if exponent == 0 or (base == 0 and exponent < 0):
        return Decimal("NaN" if exponent else 1)
    return base.sqrt() if exponent * 2 == 1 else base**exponent


def _decimal_call(function: str, x: Decimal) -> Decimal:
    check_time()
    if function == "log":
        return x.ln() if x > 0 else Decimal("NaN")
    if function == "exp" and x < _VANISHING:
        return Decimal(0)
    digits = decimal.getcontext().prec
    # Past these, rounding would absorb the result, and a true claim could look false at any precision.
    if not abs(x) < (10 ** (digits // 4) if function in ("sin", "cos") else digits):
        return Decimal("NaN")
    if function == "tanh":
        return 1 - 2 / ((2 * x).exp() + 1)
    return x.exp() if function == "exp" else _through_mpmath(function, x)


def _through_mpmath(function: str, x: Decimal) -> Decimal:
    with mpmath.workdps(decimal.getcontext().prec + 5):
        return +Decimal(str(getattr(mpmath, function)(mpmath.mpf(str(x)))))


@dataclass(frozen=True)
class Sample:
    """How to draw one sequence: its length, and the values that parameters and inputs are picked from."""

    length: int
    parameters: tuple[Fraction, ...]
    inputs: tuple[Fraction, ...]
    seed: int = 0


def passes(roots: Iterable[Node], lines: Mapping[Line, Feed]) -> list[tuple[int, list[Node]]]:
    """Groups of nodes, each after those it needs, with the direction in time in which each group runs."""
    groups = []
    for members in components(roots, lambda node: dependencies(node, lines)):
        inside = set(members)
        backward = any(node.op == "delayed" and node.attr.offset > 0 for node in members)
        groups.append((-1 if backward else 1, postorder(members, lambda n: (a for a in n.args if a in inside))))  # noqa: B023
    return groups


def offsets_read(nodes: Iterable[Node]) -> list[int]:
    """The k of each step t + k that the nodes read or ask about."""
    return [
        node.attr if node.op == "exists" else node.attr.offset for node in nodes if node.op in ("exists", "delayed")
    ]


def work(roots: Iterable[Node], lines: Mapping[Line, Feed], sizes: Sizes) -> int:
    """About how many scalar operations one step takes."""
    return sum(
        math.prod(sizes.shape(node)) * (sizes.length(node.args[1].shape[0]) if node.op == "matmul" else 1)
        for node in reachable(roots, lines)
    )


class Run:
    """The values of one sample. With no `digits` they are doubles. No state is passed in."""

    def __init__(self, lines: Mapping[Line, Feed], sizes: Sizes, sample: Sample, digits: int | None) -> None:
        self.lines, self.sizes, self.sample, self.digits = lines, sizes, sample, digits
        self.scalars = Decimals() if digits else Doubles()
        self.context = decimal.Context(prec=digits or 17, traps=[])
        self._values: dict[Node, dict[int, np.ndarray]] = {}  # by step, counted from 0

    def steps(self, node: Node) -> list[np.ndarray]:
        """The node's value at each step."""
        if node not in self._values:
            self._evaluate(node)
        return [self._at(self._values, node, step) for step in range(self.sample.length)]

    @staticmethod
    def _at(values: Mapping[Node, dict[int, np.ndarray]], node: Node, step: int) -> np.ndarray:
        return values[node][step if node.level == Level.STEP else 0]

    def _evaluate(self, root: Node) -> None:
        with decimal.localcontext(self.context), np.errstate(all="ignore"):
            for direction, group in passes([root], self.lines):
                if group[0] in self._values:
                    continue
                self._values |= {node: {} for node in group}
                try:
                    for step in range(self.sample.length if group[0].level == Level.STEP else 1)[::direction]:
                        check_time()
                        for node in group:
                            self._values[node][step] = self._value(node, step)
                except BaseException:
                    for node in group:
                        del self._values[node]
                    raise

    def _value(self, node: Node, step: int) -> np.ndarray:
        length, scalars = self.sample.length, self.scalars

        def at(source: Node, when: int) -> np.ndarray:
            return self._at(self._values, source, when)

        match node.op:
            case "param" | "fixed" | "input" | "label":
                return self._draw(node, step)
            case "given" | "length":
                return scalars.array(scalars.number(Fraction(length if node.op == "length" else 0)))
            case "exists":
                return scalars.array(scalars.number(Fraction(0 <= step + node.attr < length)))
            case "onehot":
                label, (classes,) = int(at(node.args[0], step)), self.sizes.shape(node)
                hot = (np.arange(classes) == label % classes) & (label >= 0)
                return scalars.zeros([classes]) + hot.astype(int).astype(scalars.dtype)
            case "delayed":
                feed, when = self.lines[node.attr], step + node.attr.offset
                return at(feed.source, when) if 0 <= when < length else at(feed.boundary, 0)
            case "leftover" | "total":
                steps, source = range(length), node.args[0] if node.args else self.lines[node.attr].source
                if node.op == "leftover":
                    steps = steps[node.attr.offset :] if node.attr.offset < 0 else steps[: node.attr.offset]
                return scalars.array(sum(at(source, when) for when in steps))
            case "batch_sum":
                return at(node.args[0], 0)
        return compute(node, [at(arg, step) for arg in node.args], scalars, self.sizes)

    def _draw(self, node: Node, step: int) -> np.ndarray:
        generator = np.random.default_rng([self.sample.seed, zlib.crc32(node.attr.encode()), step])
        if node.op == "label":
            return self.scalars.array(int(generator.integers(2**30)))
        shape = self.sizes.shape(node)
        choices = self.sample.inputs if node.op == "input" else self.sample.parameters
        scale = Fraction(1, 10) if len(shape) == 2 and shape[1] > _WIDE else 1
        table = self.scalars.array([self.scalars.number(choice * scale) for choice in choices])
        return self.scalars.array(table[generator.integers(len(table), size=shape)])
