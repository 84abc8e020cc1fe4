"""Constants as exact fractions, so that 0.1 is a tenth and sizes are whole numbers."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal, InvalidOperation
from fractions import Fraction

from rnngen import limits
from rnngen.compiler.ir.ops import FUNCTIONS
from rnngen.compiler.ir.sizes import Size, opaque
from rnngen.errors import ModelError, Span

_OF_THE_SYNTAX: dict[str, Callable[..., Fraction]] = {
    "floordiv": lambda a, b: Fraction(a // b),
    "mod": operator.mod,
    "local": lambda a: a,
}
_ON_SIZES: dict[str, Callable[..., int]] = {
    **{op: getattr(operator, op) for op in ("add", "sub", "mul", "neg", "floordiv")},
    "div": operator.floordiv,  # it is asked only for a whole result
    "local": lambda a: a,
}
_HIGHEST_POWER = 6  # of a size that is followed as a product
TOO_LARGE = f"this number needs more than the limit of {limits.NUMBER_BITS} bits"


def from_decimal(text: str, span: Span | None) -> Fraction:
    try:
        number = Decimal(text)
    except InvalidOperation:
        raise ModelError(f"{text[:40]!r} is not a number that can be used", span) from None
    if not number.is_finite():
        raise ModelError(f"{text[:40]!r} is not a finite number", span)
    if abs(number.adjusted()) + len(text) > limits.NUMBER_BITS:
        raise ModelError(TOO_LARGE, span)
    return within_limit(Fraction(number), span)


def within_limit(number: Fraction, span: Span | None) -> Fraction:
    if _bits(number) > limits.NUMBER_BITS:
        raise ModelError(TOO_LARGE, span)
    return number


def fold(op: str, args: Sequence[Fraction], span: Span | None) -> Fraction | None:
    """The exact result of an operation on constants, or None where it is not rational."""
    exact = FUNCTIONS[op].exact if op in FUNCTIONS else _OF_THE_SYNTAX.get(op)
    try:
        result = exact(*args) if exact else None
    except ZeroDivisionError:
        raise ModelError("this divides by zero", span) from None
    except OverflowError:
        raise ModelError(TOO_LARGE, span) from None
    return result and within_limit(result, span)


def size_of(
    op: str, args: Sequence[int | None], value: Fraction | None, text: Callable[[], str], reads: Iterable[str] = ()
) -> int | None:
    """A whole result with the expression that it came from. `args` are the same for the operands."""
    if value is None or value.denominator != 1 or abs(value) > limits.ELEMENTS:
        return None
    known = [arg for arg in args if arg is not None]
    if len(known) == len(args):
        if not any(isinstance(arg, Size) for arg in known):
            return int(value)
        if op in _ON_SIZES:
            return _ON_SIZES[op](*known)
        if op == "pow" and not isinstance(known[1], Size) and 0 <= known[1] <= _HIGHEST_POWER:
            return math.prod([known[0]] * known[1])
    return opaque(f"({text()})", int(value), reads)


def _bits(number: Fraction) -> int:
    return max(number.numerator.bit_length(), number.denominator.bit_length())


def spell(number: Fraction) -> str:
    """The number as it could be typed, exactly: in decimals where a double can carry them."""
    if number.denominator == 1 and abs(number) < 10**9:
        return str(number)
    if abs(number) < 10**300 and Fraction(repr(float(number))) == number:
        return repr(float(number))
    return str(number)
