"""Works out constant scalars ahead of time, and refuses those that the model's precision cannot hold."""

from collections.abc import Sequence
from fractions import Fraction

import mpmath
import numpy as np

from rnngen.errors import ModelError, Span
from rnngen.syntax import numbers

_PRECISE = mpmath.mp.clone()
_PRECISE.prec = 120
_FUNCTIONS = {
    **{name: getattr(_PRECISE, name) for name in ("tanh", "exp", "expm1", "log", "log1p", "sqrt", "sin", "cos")},
    "pow": _PRECISE.power,
    "sigmoid": lambda a: 1 / (1 + _PRECISE.exp(-a)),
    "softplus": lambda a: _PRECISE.log1p(_PRECISE.exp(a)),
    "logsigmoid": lambda a: -_PRECISE.log1p(_PRECISE.exp(-a)),
    "relu": lambda a: max(a, 0),
    "pi": lambda: +_PRECISE.pi,
}
_EXPONENTS = 1100  # binary; a result beyond them is outside float64 too


def evaluate(op: str, args: Sequence[Fraction], span: Span | None) -> Fraction:
    exact = numbers.fold("mul" if op == "times" else op, args, span)
    if exact is not None:
        return exact
    result = _FUNCTIONS[op](*(_PRECISE.mpf(arg.numerator) / arg.denominator for arg in args))
    if _PRECISE.im(result) or not _PRECISE.isfinite(result):
        raise ModelError(f"{op} of this constant is not a finite real number", span)
    mantissa, exponent = _PRECISE.frexp(result)
    if exponent > _EXPONENTS:
        raise ModelError("this constant is too large for float64", span)
    return Fraction(float(mantissa)) * Fraction(2) ** exponent if exponent > -_EXPONENTS else Fraction(0)


def check_range(value: Fraction, dtype: str, span: Span | None) -> None:
    limits = np.finfo(dtype)
    smallest, largest = float(limits.tiny), float(limits.max)
    if value and not smallest <= abs(value) <= largest:
        shown = _PRECISE.nstr(_PRECISE.mpf(value.numerator) / value.denominator, 3)
        hint = "; change it, or build with dtype float64" if dtype == "float32" else ""
        raise ModelError(
            f"the constant {shown} is outside {dtype}'s range of {smallest:.1e} to {largest:.1e}{hint}", span
        )
