"""Functions of one element of each argument. SymPy takes their derivatives, and folds their constants.

A new function is a line here, `vec_NAME` in maths.h, and a line in each of the independent tables, which are in
reference/ and proof/kernel/.
"""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from fractions import Fraction
from functools import cached_property, reduce
from typing import Any, TypeVar

from rnngen import limits
from rnngen.compiler.ir.graph import Node, Op, require
from rnngen.compiler.ir.ops.leaves import ONE, ZERO, Count, Number, SafeExponent, bare
from rnngen.compiler.ir.ops.shaping import Broadcast, broadcast, unbroadcast
from rnngen.compiler.ir.ops.signature import BUILT_INS, Argument, BuiltIn, built_in
from rnngen.compiler.ir.ops.views import View
from rnngen.compiler.ir.records import record
from rnngen.compiler.ir.types import Element, Shape, Type, common_shape

_MOST_MULTIPLIED = 16  # whole powers up to this are products; their error stays below that of exp(b log a)


class Elementwise(Op):
    """Its arguments broadcast: they have one rank, or are scalars."""


def _common_shape(args: tuple[Node, ...]) -> Shape:
    return reduce(common_shape, (arg.shape for arg in args))


class Cost(IntEnum):
    CHEAP = 0  # an instruction or two: better done again than stored
    DIVISION = 1  # one slow instruction
    SERIES = 2  # a long chain of instructions


@dataclass(frozen=True, eq=False, repr=False)
class Function(Elementwise):
    name: str
    # In SymPy's notation, of the arguments a and b. The last branch of a Piecewise is the kink, and its derivative
    # is the convention there.
    definition: str
    # Substitutions, each an old part and then a new one. They put the derivative in terms of the result y, which is
    # saved anyway, or of a function that neither overflows nor cancels.
    restate: tuple[str, ...] | None = None
    parameters: tuple[str, ...] = ("v",)  # as a file names them
    in_numpy: str = ""  # if it is not np.NAME
    symbol: str = ""  # if it is an operator
    exact: Callable[..., Fraction | None] | None = None  # on rational numbers, where the result is one
    cost: Cost = Cost.SERIES
    multiplies: bool = False
    sign: int = 0  # 1 if it is never negative, and -1 if it is never positive
    tail: int = 0  # -1 if its size is exp(a) to rounding once that is below rounding, and 1 if so with exp(-a)
    in_sympy: str = ""  # its value as `rnngen.derive` gives it, if that is not its definition
    in_latex: str = ""  # if it is not \operatorname{NAME}: a command, or a pattern with # for the argument

    def type_of(self, *args: Node) -> Type:
        require(Element.REAL, *args)
        if len(args) != len(self.parameters):
            raise TypeError(f"{self.name} takes {len(self.parameters)} arguments")
        return Type(_common_shape(args))

    def numpy(self, node: Node, *args: str) -> str | None:
        return self.in_numpy.format(*args) or f"np.{self.name}({', '.join(args)})"

    @property
    def attributes(self) -> dict[str, Any]:
        return {}

    @cached_property
    def key(self) -> object:
        return id(self)

    def __repr__(self) -> str:
        return self.name.upper()


class _Power(Function):
    def expand(self, node: Node) -> Node | None:
        base, exponent = broadcast(node.args[0], node.shape), constant(node.args[1])
        if exponent == 0:
            return broadcast(ONE, node.shape)
        if exponent is not None and abs(exponent) == Fraction(1, 2):
            return SQRT(base) if exponent > 0 else DIV(ONE, SQRT(base))
        if exponent is None or exponent.denominator != 1 or abs(exponent) > _MOST_MULTIPLIED:
            return None
        factor = result = base if exponent > 0 else DIV(ONE, base)
        for bit in f"{abs(exponent.numerator):b}"[1:]:
            result = MUL(MUL(result, result), factor) if bit == "1" else MUL(result, result)
        return result


class GradientOverride(Function):
    """Its value is its first argument's. Its `definition` gives only the gradient that it passes."""

    def expand(self, node: Node) -> Node:
        return broadcast(node.args[0], node.shape)


class _Capped(GradientOverride):
    """An exponent, kept moderate where its factor is 0, so that factor * exp(exponent) is 0 with finite gradients."""

    def expand(self, node: Node) -> Node:
        exponent, factor = node.args
        return where(GT(ABS(factor), ZERO), exponent, MIN(exponent, SafeExponent()()))

    def numpy(self, node: Node, *args: str) -> str:
        return f"np.broadcast_to({args[0]}, {node.shape})"


def _exact_power(base: Fraction, exponent: Fraction) -> Fraction | None:
    if exponent.denominator != 1:
        return None
    if (max(base.numerator.bit_length(), base.denominator.bit_length()) - 1) * abs(exponent) > limits.NUMBER_BITS:
        raise OverflowError
    return base**exponent.numerator


def _exact_root(square: Fraction) -> Fraction | None:
    root = Fraction(math.isqrt(abs(square.numerator)), math.isqrt(square.denominator))
    return root if root * root == square else None


FUNCTIONS: dict[str, Function] = {}
_F = TypeVar("_F", bound=Function)


def _internal(function: _F) -> _F:
    FUNCTIONS[function.name] = function
    return function


def _public(function: _F) -> _F:
    """One that a file can call by its name."""
    BUILT_INS[function.name] = BuiltIn(function.name, tuple(map(Argument, function.parameters)), function)
    return _internal(function)


def _operator(name: str, symbol: str, exact: Callable[..., Fraction], **more: Any) -> Function:
    parts: dict[str, Any] = {"in_numpy": f"({{}} {symbol} {{}})", "cost": Cost.CHEAP} | more
    return _internal(Function(name, f"a {symbol} b", parameters=_TWO, symbol=symbol, exact=exact, **parts))


def _guarded_product(name: str) -> Function:
    return _internal(replace(MUL, name=name, symbol=""))


def _either(name: str, wins: str, loses: str, exact: Callable[..., Fraction]) -> Function:
    definition = f"Piecewise((a, a {wins} b), (b, a {loses} b), ((a + b) / 2, True))"
    forms: dict[str, Any] = {"in_sympy": f"{name.title()}(a, b)", "in_latex": f"\\{name}", "cost": Cost.CHEAP}
    return _public(Function(name, definition, None, _TWO, f"np.{name}imum({{}}, {{}})", exact=exact, **forms))


def _by_element(function: str) -> str:
    """An `in_numpy` from the text of a function of one float."""
    return f"np.vectorize({function}, otypes=[float])({{}})"


def _polygamma(name: str, order: int, **more: Any) -> Function:
    in_numpy = _by_element(f'lambda v: __import__("mpmath").psi({order}, v)')
    return _internal(Function(name, f"polygamma({order}, a)", in_numpy=in_numpy, **more))


_TWO = ("a", "b")
_MATH = '__import__("math")'  # a package's module imports only NumPy
_NDTR = f"{_MATH}.erfc(-v / np.sqrt(2)) / 2"  # the normal distribution function
_CHEAP: dict[str, Any] = {"cost": Cost.CHEAP}

ADD = _operator("add", "+", operator.add)
SUB = _operator("sub", "-", operator.sub)
MUL = _operator("mul", "*", operator.mul, multiplies=True)
DIV = _operator("div", "/", operator.truediv, restate=("a", "y * b"), in_numpy="np.divide({}, {})", cost=Cost.DIVISION)
NEG = _internal(Function("neg", "-a", in_numpy="(-{})", symbol="-", exact=operator.neg, **_CHEAP))
POW = _internal(_Power("pow", "a**b", None, _TWO, "np.float_power({}, {})", "**", _exact_power))
# An adjoint times a derivative: zero where the adjoint is, even if the derivative is not finite.
MUL_NO_NAN = _guarded_product("mul_no_nan")
# A tangent times a derivative: zero where either is. So forward mode drops what reverse mode does, and more.
MUL_OR_ZERO = _guarded_product("mul_or_zero")

TANH = _public(Function("tanh", "tanh(a)", ("tanh(a)", "y"), in_latex=r"\tanh"))
SIGMOID = _public(
    Function("sigmoid", "1 / (1 + exp(-a))", ("a", "logit(y)"), in_numpy="np.exp(-np.logaddexp(0.0, -{}))", sign=1)
)
SOFTPLUS = _public(
    Function(
        "softplus", "log(1 + exp(a))", ("a", "logit(sigmoid(a))"), in_numpy="np.logaddexp(0.0, {})", sign=1, tail=-1
    )
)
LOGSIGMOID = _public(
    Function(
        "logsigmoid",
        "-log(1 + exp(-a))",
        ("a", "-logit(sigmoid(-a))"),
        in_numpy="(-np.logaddexp(0.0, -{}))",
        sign=-1,
        tail=1,
    )
)
EXP = _public(Function("exp", "exp(a)", ("exp(a)", "y"), sign=1, in_latex=r"\exp"))
EXPM1 = _public(Function("expm1", "exp(a) - 1"))
LOG = _public(Function("log", "log(a)", in_latex=r"\log"))
LOG1P = _public(Function("log1p", "log(1 + a)"))
SQRT = _public(
    Function("sqrt", "sqrt(a)", ("sqrt(a)", "y"), exact=_exact_root, cost=Cost.DIVISION, sign=1, in_latex=r"\sqrt{#}")
)
SIN = _public(Function("sin", "sin(a)", in_latex=r"\sin"))
COS = _public(Function("cos", "cos(a)", in_latex=r"\cos"))
TAN = _public(Function("tan", "tan(a)", ("tan(a)", "y"), in_latex=r"\tan"))
ATAN = _public(Function("atan", "atan(a)", in_numpy="np.arctan({})", in_latex=r"\arctan"))
ATAN2 = _public(Function("atan2", "atan2(a, b)", ("a**2 + b**2", "hypot(a, b)**2"), _TWO, "np.arctan2({}, {})"))
SINH = _public(Function("sinh", "sinh(a)", in_latex=r"\sinh"))
COSH = _public(Function("cosh", "cosh(a)", sign=1, in_latex=r"\cosh"))
ASINH = _public(Function("asinh", "asinh(a)", ("a**2 + 1", "hypot(a, 1)**2"), in_numpy="np.arcsinh({})"))
ERF = _public(Function("erf", "erf(a)", in_numpy=_by_element(f"{_MATH}.erf")))
SILU = _public(
    Function(
        "silu",
        "a / (1 + exp(-a))",
        ("1 + exp(-a)", "1 / sigmoid(a)", "exp(-a)", "(1 - sigmoid(a)) / sigmoid(a)"),
        in_numpy="(lambda v: v * np.exp(-np.logaddexp(0.0, -v)))({})",
    )
)
GELU = _public(
    Function(
        "gelu",
        "a * (1 + erf(a / sqrt(2))) / 2",
        ("erf(a / sqrt(2))", "2 * ndtr(a) - 1"),
        in_numpy=_by_element(f"lambda v: v * {_NDTR}"),
    )
)
LGAMMA = _public(
    Function(
        "lgamma",
        "log(gamma(a)**2) / 2",  # SymPy's loggamma is complex below 0
        ("polygamma(0, a)", "digamma(a)"),
        in_numpy=_by_element(f"lambda v: np.inf if v > 1e305 or 0 >= v == np.floor(v) else {_MATH}.lgamma(v)"),
        in_sympy="log(Abs(gamma(a)))",
    )
)

# Only derivatives call these. That of trigamma is the one derivative which is no operation.
HYPOT = _internal(Function("hypot", "sqrt(a**2 + b**2)", ("sqrt(a**2 + b**2)", "y"), _TWO, cost=Cost.DIVISION, sign=1))
NDTR = _internal(Function("ndtr", "(1 + erf(a / sqrt(2))) / 2", in_numpy=_by_element(f"lambda v: {_NDTR}"), sign=1))
DIGAMMA = _polygamma("digamma", 0, restate=("polygamma(1, a)", "trigamma(a)"))
TRIGAMMA = _polygamma("trigamma", 1, sign=1)

RELU = _public(
    Function(
        "relu",
        "Piecewise((a, a > 0), (0, True))",
        ("a", "y"),
        in_numpy="np.maximum({}, 0.0)",
        sign=1,
        in_sympy="Max(a, 0)",
        **_CHEAP,
    )
)
ABS = _public(
    Function(
        "abs",
        "Piecewise((a, a > 0), (-a, a < 0), (0, True))",
        exact=abs,
        sign=1,
        in_sympy="Abs(a)",
        in_latex=r"\lvert #\rvert{}",
        **_CHEAP,
    )
)
SIGN = _public(
    Function(
        "sign",
        "Piecewise((1, a > 0), (-1, a < 0), (0, True))",
        exact=lambda a: Fraction((a > 0) - (a < 0)),
        in_sympy="sign(a)",
        **_CHEAP,
    )
)
FLOOR = _public(
    Function(
        "floor",
        "floor(a)",
        ("Derivative(floor(a), a)", "0"),
        exact=lambda a: Fraction(math.floor(a)),
        in_latex=r"\lfloor #\rfloor{}",
        **_CHEAP,
    )
)
MAX = _either("max", ">", "<", max)
MIN = _either("min", "<", ">", min)

STOP_GRAD = _public(GradientOverride("stop_grad", "0", in_numpy="{}", in_sympy="a"))
SURROGATE = _public(GradientOverride("surrogate", "b", None, ("v", "like"), "({} + np.zeros_like({}))", in_sympy="a"))
CAPPED = _internal(_Capped("capped", "a", None, ("exponent", "factor")))


def negated(value: Node) -> Node:
    return bare(value).args[0] if bare(value).op is NEG else NEG(value)


def constant(node: Node) -> Fraction | None:
    """The number in every element, if that is plain to see."""
    node = bare(node)
    match node.op:
        case Number(value):
            return value
        case Count(size):
            return Fraction(size)
        case Broadcast() | View():
            return constant(node.args[0])
    inner = bare(node.args[0]).op if node.op is NEG else None
    return -inner.value if isinstance(inner, Number) else None


# ---- Tests, and the choice that they make ----


@record
class Compare(Elementwise):
    name: str
    symbol: str

    def type_of(self, *args: Node) -> Type:
        require(args[0].type.element, *args)
        return Type(_common_shape(args), Element.TEST)

    def holds(self, a: Fraction, b: Fraction) -> bool:
        return getattr(operator, self.name)(a, b)

    def numpy(self, node: Node, *args: str) -> str:
        return f"({args[0]} {self.symbol} {args[1]})"

    @property
    def attributes(self) -> dict[str, Any]:
        return {}

    @cached_property
    def key(self) -> object:
        return self.symbol


LT, LE, GT, GE = Compare("lt", "<"), Compare("le", "<="), Compare("gt", ">"), Compare("ge", ">=")
EQ = Compare("eq", "==")
COMPARISONS = {test.name: test for test in (LT, LE, GT, GE, EQ)}


@record
class Where(Elementwise):
    name = "where"

    def type_of(self, *args: Node) -> Type:
        test, p, q = args
        require(Element.TEST, test)
        require(p.type.element, q)
        return Type(_common_shape(args), p.type.element)

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        # Select: multiplying by 0 or 1 would let an infinity in the other branch through as NaN.
        chosen = where(node.args[0], g, ZERO) if position == 1 else where(node.args[0], ZERO, g)
        return unbroadcast(chosen, node.args[position].shape)

    def push_forward(self, node: Node, tangents: Sequence[Node | None]) -> Iterable[Node]:
        yield where(node.args[0], *(tangent or ZERO for tangent in tangents[1:]))

    def numpy(self, node: Node, *args: str) -> str:
        return f"np.where({', '.join(args)})"


@built_in("where")
def where(test: Node, p: Node, q: Node) -> Node:
    return Where()(test, p, q)


def where_positive(value: Node, then: Node) -> Node:
    return where(GT(value, ZERO), then, ZERO)
