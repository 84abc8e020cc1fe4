"""Constants as exact fractions, so that 0.1 is a tenth and sizes are whole numbers."""

import math
import operator
from collections.abc import Callable, Sequence
from decimal import Decimal, InvalidOperation
from fractions import Fraction

from rnngen import limits
from rnngen.errors import ModelError, Span

_EXACT: dict[str, Callable[..., Fraction]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "floordiv": lambda a, b: Fraction(a // b),
    "mod": operator.mod,
    "neg": operator.neg,
    "abs": abs,
    "min": min,
    "max": max,
    "local": lambda a: a,
}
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
    try:
        if op == "pow" and args[1].denominator == 1:
            if (_bits(args[0]) - 1) * abs(args[1]) > limits.NUMBER_BITS:
                raise ModelError(TOO_LARGE, span)
            return within_limit(args[0] ** args[1].numerator, span)
        if op == "sqrt" and args[0] >= 0:
            root = Fraction(math.isqrt(args[0].numerator), math.isqrt(args[0].denominator))
            return root if root * root == args[0] else None
        return within_limit(_EXACT[op](*args), span) if op in _EXACT else None
    except ZeroDivisionError:
        raise ModelError("this divides by zero", span) from None


def _bits(number: Fraction) -> int:
    return max(number.numerator.bit_length(), number.denominator.bit_length())


def spell(number: Fraction) -> str:
    """The number as it could be typed, exactly: in decimals where a double can carry them."""
    if number.denominator == 1 and abs(number) < 10**9:
        return str(number)
    if abs(number) < 10**300 and Fraction(repr(float(number))) == number:
        return repr(float(number))
    return str(number)
