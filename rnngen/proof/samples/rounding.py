"""Runs a graph in doubles, with bounds that hold its exact values. It refutes at sizes too large for decimals.

A value is an array whose first axis has the lower and the upper bounds. NumPy's elementary functions are taken to be
right to a few units in the last place. What is undefined, or too uncertain to bound, is NaN.
"""

import decimal
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ir.types import Element
from rnngen.proof.kernel.meaning import Scalars
from rnngen.proof.samples.arithmetic import Doubles, Interval, Intervals
from rnngen.proof.samples.linear_algebra import matrix_function
from rnngen.proof.samples.numeric import Run

_ULP, _TINY = 2.0**-52, 1e-300
_INCREASING = ("exp", "log", "tanh", "erf", "atan", "ceiling")
_LONGEST_PRODUCT = 64
_MOST_ELIMINATION = 10_000  # steps. Beyond that decimals are slow, and each pivot has widened the bounds
_DIGITS = 30


class Bounds:
    def __init__(self, low: Any, high: Any) -> None:
        is_known = np.isfinite(low) & np.isfinite(high)
        self.low, self.high = np.where(is_known, low, np.nan), np.where(is_known, high, np.nan)

    @property
    def is_zero(self) -> np.ndarray:
        return (self.low == 0) & (self.high == 0)

    def widened(self, ulps: float, is_exact: Any) -> "Bounds":
        below, above = (np.where(is_exact, 0, ulps * _ULP * np.abs(end) + _TINY) for end in (self.low, self.high))
        return Bounds(self.low - below, self.high + above)

    def __neg__(self) -> "Bounds":
        return Bounds(-self.high, -self.low)

    def __add__(self, other: "Bounds") -> "Bounds":
        plain = Bounds(self.low + other.low, self.high + other.high)
        return plain.widened(2, self.is_zero | other.is_zero | plain.is_zero)

    def __mul__(self, other: "Bounds") -> "Bounds":
        corners = np.broadcast_arrays(*(a * b for a in (self.low, self.high) for b in (other.low, other.high)))
        is_exact = np.logical_or(*((x.low == x.high) & np.isin(x.low, (-1, 0, 1)) for x in (self, other)))
        return Bounds(np.min(corners, 0), np.max(corners, 0)).widened(2, is_exact)


class _Bounded(Scalars):
    def number(self, value: Fraction) -> Bounds:
        nearest = Doubles().number(value)
        return Bounds(nearest, nearest).widened(2, math.isfinite(nearest) and Fraction(nearest) == value)

    def pi(self) -> Bounds:
        return Bounds(math.pi, math.pi).widened(2, False)

    def call(self, function: str, *args: Bounds) -> Bounds:
        if function not in (*_INCREASING, "sin", "cos"):
            return _by_intervals(lambda *values: Intervals().call(function, *values), *args)
        (x,) = args
        low, high = (Doubles().call(function, end) for end in (x.low, x.high))
        if function in ("sin", "cos"):  # their slopes are at most 1
            low, high = (low + side * (2 * (x.high - x.low) + 8 * _ULP) for side in (-1, 1))
        return Bounds(low, high).widened(8, x.is_zero & (low == high))

    def power(self, base: Bounds, exponent: Bounds) -> Bounds:
        n = exponent.low.flat[0]
        if not ((exponent.low == n) & (exponent.high == n)).all() or n % 1 or abs(n) > _LONGEST_PRODUCT:
            return self.call("exp", exponent * self.call("log", base))
        result = math.prod([base] * int(abs(n)), start=self.number(Fraction(1)))
        if n >= 0:
            return result
        return Bounds(np.where((result.low > 0) | (result.high < 0), 1 / result.high, np.nan), 1 / result.low).widened(
            2, False
        )

    def select(self, margin: Bounds, then: Bounds, otherwise: Bounds) -> Bounds:
        def end(a: np.ndarray, b: np.ndarray, outer: Callable[..., np.ndarray]) -> np.ndarray:
            return np.where(margin.low > 0, a, np.where(margin.high <= 0, b, outer(a, b) + 0 * margin.low))

        return Bounds(end(then.low, otherwise.low, np.minimum), end(then.high, otherwise.high, np.maximum))

    def elementwise(self, name: str, *args: Bounds) -> Bounds:
        result = super().elementwise(name, *args)
        is_dead = args[0].is_zero if name in ("mul_no_nan", "mul_or_zero") else False
        return Bounds(np.where(is_dead, 0, result.low), np.where(is_dead, 0, result.high))


def _by_intervals(function: Callable[..., Any], *args: Bounds) -> Bounds:
    """In decimals, one element at a time, for a function that has poles, jumps or turns, or that eliminates."""
    interval = np.frompyfunc(lambda low, high: Interval(Decimal(low), Decimal(high)), 2, 1)
    ends = np.vectorize(lambda x: (float(x.low), float(x.high)), [float, float])
    with decimal.localcontext(decimal.Context(_DIGITS, traps=[])):
        return Bounds(*ends(function(*(interval(x.low, x.high) for x in args)))).widened(2, False)


class BoundedRun(Run):
    def _value(self, node: Node, step: int) -> np.ndarray:
        value = super()._value(node, step)
        if node.type.element is Element.INDEX or value.ndim > node.rank:
            return value
        is_drawn = isinstance(node.op, ops.Parameter | ops.Input)  # a decimal, and the nearest double is not
        return _stacked(Bounds(value, value).widened(4, (value == 0) | (not is_drawn)))

    def _add_up(self, terms: list[np.ndarray]) -> np.ndarray:
        if len(terms) == 1:
            return terms[0]
        return _stacked(sum((Bounds(*term) for term in terms[1:]), Bounds(*terms[0])))

    def _compute(self, node: Node, args: list[np.ndarray]) -> np.ndarray:
        bounds = self._bounds(node, [Bounds(*arg) for arg in args])
        return np.stack([np.broadcast_to(end, self.sizes.shape(node)) for end in (bounds.low, bounds.high)])

    def _bounds(self, node: Node, args: list[Bounds]) -> Bounds:
        op, scalars = node.op, _Bounded()

        def plain(*values: np.ndarray) -> np.ndarray:
            return Run._compute(self, node, list(values))

        if (number := self.sizes.constant(node)) is not None:
            return scalars.number(number)
        if isinstance(op, ops.Elementwise):
            name = "sub" if isinstance(op, ops.Compare) else (node.args[0].op if op.name == "where" else op).name
            return scalars.elementwise(name, *args)
        if isinstance(op, ops.Normalising):
            powers = scalars.call("exp", args[0])
            whole = _multilinear(lambda x: x.sum(op.axes, keepdims=not isinstance(op, ops.LogSumExp)), [powers])
            if isinstance(op, ops.Softmax):
                return scalars.elementwise("div", powers, whole)
            return (
                scalars.call("log", whole) if isinstance(op, ops.LogSumExp) else args[0] + -scalars.call("log", whole)
            )
        if op.moves_elements or op.pads_with_zeros or isinstance(op, ops.Extreme | ops.Eye | ops.Arange):
            return Bounds(plain(*(arg.low for arg in args)), plain(*(arg.high for arg in args)))
        if isinstance(op, ops.MatrixFunction) and args[0].low.size * args[0].low.shape[-1] <= _MOST_ELIMINATION:
            return _by_intervals(
                lambda *values: matrix_function(op, [*values], self.sizes.shape(node), Intervals()), *args
            )
        if op.multilinear:
            return _multilinear(plain, args)
        return scalars.pi() if isinstance(op, ops.Pi) else Bounds(np.nan, np.nan)


def _multilinear(function: Callable[..., np.ndarray], args: list[Bounds]) -> Bounds:
    """Of a sum of products of elements, whose rounding grows with the number of its terms."""
    middles = [(arg.low + arg.high) / 2 for arg in args]
    most = function(*(np.maximum(np.abs(arg.low), np.abs(arg.high)) for arg in args))
    terms = function(*(np.where(arg.is_zero, 0.0, 1.0) for arg in args))
    radius = most - function(*map(np.abs, middles)) + np.where(terms, 4 * (terms + 4) * _ULP * most + _TINY, 0)
    middle = function(*middles)
    return Bounds(middle - radius, middle + radius)


def _stacked(bounds: Bounds) -> np.ndarray:
    return np.stack([bounds.low, bounds.high])
