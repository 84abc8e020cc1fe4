"""The numbers that a graph is run in: doubles for speed, decimals to find a counterexample, intervals to be sure of it.

Rounding can tip a comparison or absorb a term in the same way at every precision, so only an interval, which holds
the exact value, shows that two sides differ. mpmath's intervals are binary and cannot hold 0.1 as a point, which
would hide the ties that decimal samples are chosen to hit. What is undefined, or too uncertain to bound, is NaN.

The `_ELEMENTARY` functions have ways of their own, for speed and for tight bounds. Any other is evaluated by mpmath.
"""

import decimal
import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cache
from typing import Any

import mpmath
import numpy as np
import sympy

from rnngen.compiler.budget import check_time
from rnngen.proof.kernel.algebra.special import named
from rnngen.proof.kernel.meaning import Scalars, a

_NAN = Decimal("NaN")
_ELEMENTARY = ("exp", "log", "tanh", "sin", "cos")
_GAMMAS = ("lgamma", "polygamma")


class Doubles(Scalars):
    """Its methods take scalars or arrays of them, and broadcast."""

    dtype: type = float

    def array(self, value: Any) -> np.ndarray:
        return np.asarray(value, self.dtype)

    def zeros(self, shape: Sequence[int]) -> np.ndarray:
        return np.full(shape, self.number(Fraction(0)), self.dtype)

    def whole(self, numbers: np.ndarray) -> np.ndarray:
        """An array of integers or truth values, as these scalars."""
        return self.array(self.zeros(numbers.shape) + numbers.astype(int).astype(self.dtype))

    def number(self, value: Fraction) -> Any:
        return np.float64(value if abs(value) < 10**308 else math.nan)

    def pi(self) -> Any:
        return np.float64(math.pi)

    def call(self, function: str, *args: Any) -> Any:
        if function in _ELEMENTARY:
            return getattr(np, function)(*args)
        if function == "ceiling":
            return np.ceil(*args)
        return np.vectorize(lambda *x: float(_real_value(function, *map(mpmath.mpf, x))), [float])(*args)

    def power(self, base: Any, exponent: Any) -> Any:
        return np.power(base, exponent)

    def select(self, margin: Any, then: Any, otherwise: Any) -> Any:
        return np.where(margin != margin, margin, np.where(margin > 0, then, otherwise))

    def elementwise(self, name: str, *args: Any) -> Any:
        if name in ("mul_no_nan", "mul_or_zero"):
            # Zero times NaN is a dead branch. Zero times an infinite slope is a derivative that does not exist.
            return np.where((args[0] == 0) & (args[1] != args[1]), args[0], args[0] * args[1])
        return super().elementwise(name, *args)


class Decimals(Doubles):
    """At the precision of the current `decimal` context."""

    dtype = object

    def number(self, value: Fraction) -> Any:
        return Decimal(value.numerator) / value.denominator

    def pi(self) -> Any:
        return _through_mpmath("acos", Decimal(-1))

    def call(self, function: str, *args: Any) -> Any:
        return np.frompyfunc(lambda *x: _decimal_call(function, *x), len(args), 1)(*args)

    def power(self, base: Any, exponent: Any) -> Any:
        return np.frompyfunc(_decimal_power, 2, 1)(base, exponent)


def _decimal_power(base: Decimal, exponent: Decimal) -> Decimal:
    check_time()
    if exponent == 0 or (base == 0 and exponent < 0):
        return Decimal("Infinity" if exponent else 1)
    return base.sqrt() if exponent * 2 == 1 else base**exponent


def _decimal_call(function: str, x: Decimal, *more: Decimal) -> Decimal:
    check_time()
    if function == "log":
        return x.ln() if x > 0 else _NAN
    if function == "tanh":
        return 1 - 2 / ((2 * x).exp() + 1)
    if function == "ceiling":
        return x.to_integral_value(decimal.ROUND_CEILING)
    return x.exp() if function == "exp" else _through_mpmath(function, x, *more)


def _through_mpmath(function: str, *args: Decimal) -> Decimal:
    digits = decimal.getcontext().prec
    if not all(abs(x) < 10 ** (digits // 4) for x in args):  # too few digits of an angle would be left
        return _NAN
    with mpmath.workdps(2 * digits):
        return +Decimal(str(_real_value(function, *(mpmath.mpf(str(x)) for x in args))))


def _real_value(function: str, *args: mpmath.mpf) -> mpmath.mpf:
    check_time()
    try:
        value = _in_mpmath(function, len(args))(*args)
    except (ValueError, ArithmeticError):  # at a pole
        return mpmath.nan
    return value if isinstance(value, mpmath.mpf) else mpmath.nan


@cache
def _in_mpmath(function: str, arity: int) -> Callable[..., Any]:
    symbols = sympy.symbols(f"x:{arity}")
    return sympy.lambdify(symbols, named(function)(*symbols), "mpmath")


@cache
def _outward(digits: int) -> tuple[decimal.Context, decimal.Context]:
    """Contexts that round down and up."""
    down, up = (decimal.Context(digits, way, traps=[]) for way in (decimal.ROUND_FLOOR, decimal.ROUND_CEILING))
    return down, up


class Interval:
    """Bounds of a real number, at the precision of the current `decimal` context. They meet if nothing was rounded."""

    __slots__ = ("high", "low")

    def __init__(self, low: Decimal, high: Decimal) -> None:
        self.low, self.high = (low, high) if low.is_finite() and high.is_finite() else (_NAN, _NAN)

    @staticmethod
    def of(value: "Interval | int") -> "Interval":
        return value if isinstance(value, Interval) else Interval(Decimal(value), Decimal(value))

    @property
    def excludes_zero(self) -> bool:
        return not self.low.is_nan() and (self.low > 0 or self.high < 0)

    def __eq__(self, other: object) -> bool:
        """Whether this is exactly the given number."""
        return self.low == other == self.high

    def __int__(self) -> int:
        return int(self.low)

    def __neg__(self) -> "Interval":
        return Interval(self.high.copy_negate(), self.low.copy_negate())

    def __add__(self, other: "Interval | int") -> "Interval":
        if isinstance(other, np.ndarray):
            return NotImplemented
        other, (down, up) = Interval.of(other), _outward(decimal.getcontext().prec)
        return Interval(down.add(self.low, other.low), up.add(self.high, other.high))

    __radd__ = __add__

    def __sub__(self, other: "Interval") -> "Interval":
        return self + -other

    def __mul__(self, other: "Interval") -> "Interval":
        if isinstance(other, np.ndarray):
            return NotImplemented
        down, up = _outward(decimal.getcontext().prec)
        if self.low == self.high:  # as a weight is, so most products take this short way
            low, high = (other.low, other.high) if self.low >= 0 else (other.high, other.low)
            return Interval(down.multiply(self.low, low), up.multiply(self.low, high))
        corners = [(a, b) for a in (self.low, self.high) for b in (other.low, other.high)]
        return Interval(min(down.multiply(a, b) for a, b in corners), max(up.multiply(a, b) for a, b in corners))

    def reciprocal(self) -> "Interval":
        down, up = _outward(decimal.getcontext().prec)
        return Interval(down.divide(1, self.high), up.divide(1, self.low)) if self.excludes_zero else _UNKNOWN


_UNKNOWN = Interval(_NAN, _NAN)


class Intervals(Doubles):
    dtype = object

    def number(self, value: Fraction) -> Any:
        contexts = _outward(decimal.getcontext().prec)
        return Interval(*(context.divide(value.numerator, value.denominator) for context in contexts))

    def pi(self) -> Any:
        nearest = Decimals().pi()
        return Interval(nearest.next_minus(), nearest.next_plus())

    def call(self, function: str, *args: Any) -> Any:
        return np.frompyfunc(lambda *x: _interval_call(function, *x), len(args), 1)(*args)

    def power(self, base: Any, exponent: Any) -> Any:
        return np.frompyfunc(_interval_power, 2, 1)(base, exponent)

    def select(self, margin: Any, then: Any, otherwise: Any) -> Any:
        return np.frompyfunc(_interval_select, 3, 1)(margin, then, otherwise)


def _interval_select(margin: Interval, then: Interval, otherwise: Interval) -> Interval:
    if margin.low > 0 or margin.high <= 0:
        return then if margin.low > 0 else otherwise
    return _UNKNOWN if margin.low.is_nan() else _hull(then, otherwise)


def _interval_power(base: Interval, exponent: Interval) -> Interval:
    check_time()
    if exponent == Decimal("0.5"):
        return _interval_call("sqrt", base)
    if exponent == exponent.low.to_integral_value():
        result = Interval.of(1)
        for bit in format(abs(int(exponent)), "b"):
            check_time()
            result = result * result * base if bit == "1" else result * result
        return result.reciprocal() if exponent.low < 0 else result
    if base == 0 and exponent.low > 0:
        return base
    return _interval_call("exp", exponent * _interval_call("log", base))


def _interval_call(function: str, x: Interval, *more: Interval) -> Interval:
    check_time()
    if function == "tanh":
        share = (_interval_call("exp", x + x) + 1).reciprocal()
        return -(share + share) + 1
    if function in ("sin", "cos"):  # their slopes are at most 1
        value = _through_mpmath(function, x.low)
        rounding = Decimal(0) if x == 0 else Decimal(10) ** (2 - decimal.getcontext().prec)
        return Interval(value, value) + Interval(-rounding, rounding) + (x - x)
    if function in ("exp", "log", "sqrt"):  # they increase
        return Interval(_around(function, x.low).low, _around(function, x.high).high)
    if function == "ceiling":
        return Interval(_decimal_call(function, x.low), _decimal_call(function, x.high))
    if function == "atan2":
        return _interval_angle(x, *more)
    if function == "polygamma":
        return _interval_polygamma(x, *more)
    return _by_mean_value(function, x, *more)


def _at_a_point(function: str, *args: Decimal) -> Interval:
    value = _through_mpmath(function, *args)
    rounding = abs(value).scaleb(1 - decimal.getcontext().prec)
    if function in _GAMMAS:  # beside their roots, what the argument loses in binary is not small against the value
        rounding += Decimal(1).scaleb(-3 * decimal.getcontext().prec // 2)
    return Interval(value, value) + Interval(-rounding, rounding)


def _hull(*parts: Interval) -> Interval:
    if any(part.low.is_nan() for part in parts):
        return _UNKNOWN
    return Interval(min(part.low for part in parts), max(part.high for part in parts))


def _interval_angle(rise: Interval, run: Interval) -> Interval:
    """The angles of a box lie between those of its corners, unless it crosses the cut."""
    if rise.low < 0 <= rise.high and run.low <= 0:
        return _UNKNOWN
    return _hull(*(_at_a_point("atan2", y, x) for y in {rise.low, rise.high} for x in {run.low, run.high}))


def _interval_polygamma(order: Interval, x: Interval) -> Interval:
    """Between two poles it increases if its order is even. If that is odd, its slope does."""
    if x.low.is_nan() or _decimal_call("ceiling", x.low) <= min(x.high, Decimal(0)):
        return _UNKNOWN
    if int(order) % 2 == 0:
        return _hull(*(_at_a_point("polygamma", order.low, end) for end in {x.low, x.high}))
    slope = _interval_polygamma(order + 1, x)
    return _at_a_point("polygamma", order.low, x.low) + slope * (x - Interval(x.low, x.low))


def _by_mean_value(function: str, *args: Interval) -> Interval:
    """The value at the lower end, and as much more as the slope allows."""
    bounds = _at_a_point(function, *(x.low for x in args))
    if all(x.low == x.high for x in args):
        return bounds
    x, slope = args[0], _slope(function) if len(args) == 1 else None
    return _UNKNOWN if slope is None else bounds + Intervals().evaluate(slope, {a: x}) * (x - Interval(x.low, x.low))


@cache
def _slope(function: str) -> sympy.Expr | None:
    """The derivative, if it can be bounded without this same method."""
    slope = named(function)(a).diff(a)
    calls = {part.func.__name__ for part in slope.atoms(sympy.Function)}
    return slope if calls <= {*_ELEMENTARY, "polygamma"} else None


def _around(function: str, x: Decimal) -> Interval:
    """`decimal` rounds exp, log and sqrt correctly, but only to the nearest."""
    context = decimal.Context(decimal.getcontext().prec, traps=[])
    value = {"exp": context.exp, "log": context.ln, "sqrt": context.sqrt}[function](x)
    is_rounded = context.flags[decimal.Inexact] and value.is_finite()
    return Interval(value.next_minus(), value.next_plus()) if is_rounded else Interval(value, value)
