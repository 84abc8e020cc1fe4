"""Functions of a whole matrix in SymPy's index notation. They stay as they are until `doit` writes them out."""

from typing import Any

import sympy
from sympy.concrete.expr_with_limits import ExprWithLimits

from rnngen.explain.summation import Sum


class Elements(ExprWithLimits):
    """A matrix by its element. As for a `Sum` the innermost range comes first, which is that of the column."""

    __new__ = Sum.__new__  # type: ignore[assignment]

    def written_out(self, **hints: Any) -> sympy.ImmutableMatrix:
        (column, _, last), (row, _, _) = self.limits
        each = range(last + 1)
        return sympy.ImmutableMatrix(
            [[self.function.subs({row: i, column: j}).doit(**hints) for j in each] for i in each]
        )


class inv(sympy.Function):
    """`inv(Elements(...), i, j)` is an element of the inverse."""

    def doit(self, **hints: Any) -> sympy.Expr:
        return self.args[0].written_out(**hints).inv()[self.args[1:]]


class logdet(sympy.Function):
    def doit(self, **hints: Any) -> sympy.Expr:
        return sympy.log(abs(self.args[0].written_out(**hints).det()))


class cholesky(sympy.Function):
    """`cholesky(Elements(...), i, j)` is an element of the lower factor of the symmetric part."""

    def doit(self, **hints: Any) -> sympy.Expr:
        matrix = self.args[0].written_out(**hints)
        return ((matrix + matrix.T) / 2).cholesky(hermitian=False)[self.args[1:]]
