"""Works out constant scalars ahead of time, and refuses those that the model's precision cannot hold.

Few models need SymPy and mpmath for that, and they take long to import.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from rnngen.compiler.ir.ops import Function
from rnngen.compiler.syntax import numbers
from rnngen.errors import ModelError, Span

_EXPONENTS = 1100  # binary; a result beyond them is outside float64 too

PI = Fraction(math.pi)


def evaluate(function: Function, args: Sequence[Fraction], span: Span | None) -> Fraction:
    """Exactly where the result is rational, and else from the function's definition."""
    exact = numbers.fold(function.name, args, span)
    if exact is not None:
        return exact
    precise = _precise()
    try:
        result = _precisely(function)(*(precise.mpf(arg.numerator) / arg.denominator for arg in args))
    except ValueError:  # at a pole
        result = precise.nan
    if precise.im(result) or not precise.isfinite(result):
        raise ModelError(f"{function.name} of this constant is not a finite real number", span)
    mantissa, exponent = precise.frexp(result)
    if exponent > _EXPONENTS:
        raise ModelError("this constant is too large for float64", span)
    return Fraction(float(mantissa)) * Fraction(2) ** exponent if exponent > -_EXPONENTS else Fraction(0)


@cache
def _precise() -> Any:
    import mpmath

    context = mpmath.mp.clone()
    context.prec = _EXPONENTS + 120  # a definition such as log(1 + exp(a)) may cancel that many bits
    return context


@cache
def _precisely(function: Function) -> Callable[..., Any]:
    import mpmath
    import sympy

    from rnngen.compiler.derivation import calculus

    precise = _precise()
    own = {name: getattr(precise, name) for name in dir(mpmath) if hasattr(precise, name) and name[0] != "_"}
    arguments = calculus.ARGUMENTS[: len(function.parameters)]
    return sympy.lambdify(arguments, calculus.formula(function.definition), [own, "mpmath"])


def check_range(value: Fraction, dtype: str, span: Span | None) -> None:
    limits = np.finfo(dtype)
    smallest, largest = float(limits.tiny), float(limits.max)
    if value and not smallest <= abs(value) <= largest:
        shown = _precise().nstr(_precise().mpf(value.numerator) / value.denominator, 3)
        hint = "; change it, or build with dtype float64" if dtype == "float32" else ""
        raise ModelError(
            f"the constant {shown} is outside {dtype}'s range of {smallest:.1e} to {largest:.1e}{hint}", span
        )
