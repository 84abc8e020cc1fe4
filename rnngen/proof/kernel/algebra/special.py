"""The functions that a proof may call: SymPy's, except where the language means something else."""

import mpmath
import sympy


class lgamma(sympy.Function):
    """log|Gamma|. SymPy's loggamma is complex below 0."""

    @classmethod
    def eval(cls, a: sympy.Expr) -> sympy.Expr | None:
        return sympy.S.Zero if a in (1, 2) else None

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.polygamma(0, *self.args)

    @staticmethod
    def _imp_(a: mpmath.mpf) -> mpmath.mpf:
        """Its value, for `evalf` and `lambdify`."""
        return mpmath.loggamma(a).real


class atan2(sympy.atan2):
    """It is 0 at the origin. A real number has one zero, so on the cut it is pi."""

    @classmethod
    def eval(cls, a: sympy.Expr, b: sympy.Expr) -> sympy.Expr | None:
        return sympy.S.Zero if a == b == 0 else super().eval(a, b)


def named(function: str) -> type[sympy.Function]:
    return {"lgamma": lgamma, "atan2": atan2}.get(function) or getattr(sympy, function)
