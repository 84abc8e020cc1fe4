"""What SymPy can tell of an elementwise function from its definition: its value, its sign and its domain."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Literal

import sympy

from rnngen.compiler.derivation import calculus
from rnngen.compiler.ir.ops import Function

Sign = Literal["", ">=0", ">0"]
_ASSUMPTIONS = {"": "real", ">=0": "nonnegative", ">0": "positive"}


def value(function: Function, args: Sequence[sympy.Expr]) -> sympy.Expr:
    return substituted(function.in_sympy or function.definition, dict(zip("ab", args, strict=False)))


def substituted(definition: str, values: Mapping[str, sympy.Expr]) -> sympy.Expr:
    def rebuilt(part: sympy.Basic) -> sympy.Basic:
        if not part.args:
            return values.get(str(part), part)
        args = map(rebuilt, part.args)
        # Unevaluated, since SymPy would search long sums for their signs and learn nothing.
        is_call = isinstance(part, sympy.core.function.Application) and not part.is_Piecewise
        return part.func(*args, evaluate=False) if is_call else part.func(*args)

    return rebuilt(calculus.formula(definition))


@cache
def sign(function: Function, signs: tuple[Sign, ...]) -> Sign:
    """Of its value, given those of its arguments."""
    result = _at(function, signs)
    return ">0" if result.is_positive else ">=0" if result.is_nonnegative or function.sign > 0 else ""


@cache
def is_defined(function: Function, signs: tuple[Sign, ...]) -> bool:
    """Whether it has a real value at all arguments of these signs."""
    return bool(_at(function, signs).is_real)


def _at(function: Function, signs: Sequence[Sign]) -> sympy.Expr:
    return value(function, [sympy.Dummy(**{_ASSUMPTIONS[each]: True}) for each in signs])
