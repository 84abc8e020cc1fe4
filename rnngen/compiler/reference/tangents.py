"""Forward mode, as more equations: the tangent of each real name, by rules that are written out by hand."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import reduce
from typing import Any

from rnngen.compiler.ordering import postorder
from rnngen.compiler.reference.elementwise import ELEMENTWISE
from rnngen.compiler.reference.shapes import find_shapes
from rnngen.compiler.syntax.tree import Equation, Expr, Motion, Source, names_read, walk


class Term:
    """An expression, with Python's operators for building larger ones."""

    def __init__(self, expr: Expr) -> None:
        self.expr = expr

    def call(self, op: str, *others: "Term | float", **options: Any) -> "Term":
        """With this as the first operand."""
        args = (each.expr if isinstance(each, Term) else self.number(each).expr for each in (self, *others))
        return Term(Expr(op, tuple(args), options or None, self.expr.span))

    def number(self, value: float) -> "Term":
        return Term(Expr("number", (), Fraction(value), self.expr.span, Fraction(value)))

    def times(self, slope: "Term") -> "Term":
        return self.call("mul_or_zero", slope)

    def __getitem__(self, items: tuple[Any, ...]) -> "Term":
        return Term(Expr("index", (self.expr,), items, self.expr.span))

    def __add__(self, other: "Term | float") -> "Term":
        return self.call("add", other)

    def __sub__(self, other: "Term | float") -> "Term":
        return self.call("sub", other)

    def __rsub__(self, other: float) -> "Term":
        return self.number(other) - self

    def __mul__(self, other: "Term | float") -> "Term":
        return self.call("mul", other)

    def __truediv__(self, other: "Term | float") -> "Term":
        return self.call("div", other)

    def __rtruediv__(self, other: float) -> "Term":
        return self.number(other) / self

    def __matmul__(self, other: "Term") -> "Term":
        return self.call("matmul", other)

    def __neg__(self) -> "Term":
        return self.call("neg")


Rule = Callable[..., Term]
_ROOT_OF_PI = 1.772453850905516


def _bell(a: Term) -> Term:
    return (a * a * -0.5).call("exp") / (2**0.5 * _ROOT_OF_PI)


def _over_squared_radius(side: Term, a: Term, b: Term) -> Term:
    return side.times(1 / (a * a + b * b))


def _if_larger(t: Term, a: Term, b: Term) -> Term:
    """A tie gets half."""
    return a.call("gt", b).call("where", t, a.call("lt", b).call("where", 0, t / 2))


# The derivative by each operand, from the operands and the result y.
_SLOPES: dict[str, tuple[Rule, ...]] = {
    "tanh": (lambda a, y: 1 - y * y,),
    "sigmoid": (lambda a, y: y * (1 - y),),
    "softplus": (lambda a, y: a.call("sigmoid"),),
    "logsigmoid": (lambda a, y: (-a).call("sigmoid"),),
    "exp": (lambda a, y: y,),
    "expm1": (lambda a, y: a.call("exp"),),
    "log": (lambda a, y: 1 / a,),
    "log1p": (lambda a, y: 1 / (a + 1),),
    "sqrt": (lambda a, y: 0.5 / y,),
    "sin": (lambda a, y: a.call("cos"),),
    "cos": (lambda a, y: -a.call("sin"),),
    "tan": (lambda a, y: y * y + 1,),
    "atan": (lambda a, y: 1 / (a * a + 1),),
    "atan2": (lambda a, b, y: _over_squared_radius(b, a, b), lambda a, b, y: _over_squared_radius(-a, a, b)),
    "sinh": (lambda a, y: a.call("cosh"),),
    "cosh": (lambda a, y: a.call("sinh"),),
    "asinh": (lambda a, y: 1 / y.call("cosh"),),
    "erf": (lambda a, y: (-(a * a)).call("exp") * (2 / _ROOT_OF_PI),),
    "lgamma": (lambda a, y: a.call("digamma"),),
    "silu": (lambda a, y: a.call("sigmoid") + y * (-a).call("sigmoid"),),
    "gelu": (lambda a, y: a.call("normal_cdf") + a * _bell(a),),
    "normal_cdf": (lambda a, y: _bell(a),),
    "mul": (lambda a, b, y: b, lambda a, b, y: a),
    "mul_or_zero": (lambda a, b, y: b, lambda a, b, y: a),
    "div": (lambda a, b, y: 1 / b, lambda a, b, y: -y / b),
    "pow": (lambda a, b, y: b.times(a.call("pow", b - 1)), lambda a, b, y: y.times(a.call("log"))),
}

# The term of each operand, from its tangent t, the operands and the result y. None adds no term.
_TERMS: dict[str, tuple[Rule | None, ...]] = {
    "add": (lambda t, *_: t, lambda t, *_: t),
    "sub": (lambda t, *_: t, lambda t, *_: -t),
    "relu": (lambda t, a, y: a.call("gt", 0).call("where", t, 0),),
    "abs": (lambda t, a, y: a.call("gt", 0).call("where", t, a.call("lt", 0).call("where", -t, 0)),),
    "max": (lambda t, a, b, y: _if_larger(t, a, b), lambda t, a, b, y: _if_larger(t, b, a)),
    "min": (lambda t, a, b, y: _if_larger(t, b, a), lambda t, a, b, y: _if_larger(t, a, b)),
    "where": (None, lambda t, test, *_: test.call("where", t, 0), lambda t, test, *_: test.call("where", 0, t)),
    "surrogate": (None, lambda t, *_: t),
    "spread": (lambda t, *_: t, None),
}

_MULTILINEAR = {
    *("local", "neg", "total", "sum", "mean", "cumsum", "trace", "matmul", "dot", "outer", "einsum", "conv"),
    *("index", "part", "reshape", "transpose", "repeat", "pad", "diag", "tril", "triu", "row"),
}
_STILL = {
    *("sign", "floor", "stop_grad", "lt", "le", "gt", "ge", "eq", "argmax", "label", "one_hot", "observed", "sample"),
}


def with_tangents(source: Source) -> Source:
    """A source from `with_directions`, with its equations. Any other is as it was."""
    if not (motion := source.motion):
        return source
    primal = with_tangents(motion.of)
    pushed = _Pushed(primal, motion)
    sides = {"equations": dict(primal.equations), "before": dict(primal.before), "after": dict(primal.after)}
    for name in filter(primal.is_real, (*primal.declarations, *primal.equations)):
        own, written = motion.tangent(name), primal.declarations.get(name) or primal.equations[name]
        op, attr = ("step", (name, 0)) if written.per_step else ("name", name)
        read = Term(Expr(op, (), attr, written.span))
        tangent = pushed.of(written.value) if isinstance(written, Equation) else pushed.of_declared(name, read)
        value = (tangent or read.number(0)).call("spread", read).expr
        sides["equations"][own] = Equation(own, written.per_step, value, written.span, written.text, written.place)
        for side in ("before", "after"):
            if (boundary := getattr(primal, side).get(name)) and (tangent := pushed.of(boundary.value)):
                sides[side][own] = replace(boundary, name=own, value=tangent.expr)
    return replace(source, **sides)  # type: ignore[arg-type]


class _Pushed:
    """The tangents of expressions. None stands for zero."""

    def __init__(self, primal: Source, motion: Motion) -> None:
        self.primal, self.motion, self.shapes = primal, motion, find_shapes(primal)
        self.tangents: dict[Expr, Term | None] = {}
        names = (*primal.declarations, *primal.equations)
        readers: dict[str, list[str]] = {name: [] for name in names}
        for name in filter(primal.is_real, names):
            for read in names_read(equation.value for equation in primal.equations_of(name)):
                readers[read].append(name)
        series = (name for name in names if motion.of_state and primal.is_series(name) and primal.is_real(name))
        self.moving = set(postorder([*motion.directions, *series], readers.__getitem__))

    def of_declared(self, name: str, read: Term) -> Term | None:
        if not (own := self.motion.directions.get(name)):
            return None
        return read.call("observed").call("where", _renamed(read.expr, own), 0)

    def of(self, root: Expr) -> Term | None:
        for expr in (expr for expr in walk(root) if expr not in self.tangents):
            tangent, given = None, [self.tangents[arg] for arg in expr.args]
            if expr.reads in self.moving:
                tangent = _renamed(expr, self.motion.tangent(expr.reads))
            elif any(given) and expr.op not in _STILL and (terms := self.terms(expr, given)):
                tangent = reduce(Term.__add__, terms)
            if tangent and (expr.reads or expr.op in ELEMENTWISE):
                tangent = tangent.call("spread", Term(expr))
            self.tangents[expr] = tangent
        return self.tangents[root]

    def terms(self, expr: Expr, given: list[Term | None]) -> list[Term]:
        y, args = Term(expr), [Term(arg) for arg in expr.args]
        moved = [(place, t) for place, t in enumerate(given) if t]
        if expr.op in _SLOPES:
            return [t.times(_SLOPES[expr.op][place](*args, y)) for place, t in moved]
        if expr.op in _TERMS:
            return [rule(t, *args, y) for place, t in moved if (rule := _TERMS[expr.op][place])]
        if expr.op in ("concat", "stack"):
            return [_applied(expr, {k: t or y.number(0).call("spread", args[k]) for k, t in enumerate(given)})]
        if expr.op in _MULTILINEAR:
            return [_applied(expr, {place: t}) for place, t in moved]
        return [term for place, t in moved if (term := self.other_term(y, args, place, t))]

    def other_term(self, y: Term, args: list[Term], place: int, t: Term) -> Term | None:
        a, options, rank = args[0], y.expr.attr, len(self.shapes[args[0].expr])

        def summed(value: Term, keepdims: bool = True) -> Term:
            return value.call("sum", axis=options["axis"], keepdims=keepdims)

        def flipped(matrices: Term) -> Term:
            return matrices.call("transpose", axes=(*range(rank - 2), rank - 1, rank - 2))

        match y.expr.op, place:
            case ("pick", 0) | ("dropout", 0) | ("solve", 1):
                return _applied(y.expr, {place: t})
            case "pick", 1:
                return None
            case "dropout", 1:
                training = Term(Expr("training", (), None, y.expr.span))
                return t.times(y * training / (1 - args[1] * training))
            case "amax" | "amin", _:
                ties = a.call("eq", a.call(y.expr.op, axis=options["axis"], keepdims=True))
                return summed(ties.call("where", t, 0), options["keepdims"]) / summed(ties, options["keepdims"])
            case "logsumexp", _:
                shares = (a - a.call("logsumexp", axis=options["axis"], keepdims=True)).call("exp")
                return summed(t.times(shares), options["keepdims"])
            case "softmax", _:
                return (t - summed(t.times(y))).times(y)
            case "log_softmax", _:
                return t - summed(t.times(y.call("exp")))
            case "solve", _ if len(self.shapes[args[1].expr]) > 1:
                return -a.call("solve", t @ y)
            case "solve", _:
                return -a.call("solve", t @ y[..., None])[..., 0]
            case "inv", _:
                return -(y @ t @ y)
            case "logdet", _:
                return (flipped(a.call("inv")) * t).call("sum", axis=(-2, -1), keepdims=False)
            case "cholesky", _:
                inner = y.call("solve", flipped(y.call("solve", (t + flipped(t)) / 2)))
                return y @ ((inner.call("tril", k=0) + inner.call("tril", k=-1)) / 2)
        raise NotImplementedError(f"the reference has no tangent for {y.expr.op}")


def _renamed(read: Expr, name: str) -> Term:
    return Term(Expr(read.op, (), (name, read.attr[1]) if read.op == "step" else name, read.span))


def _applied(expr: Expr, operands: Mapping[int, Term]) -> Term:
    """The same operation, with other operands in these places."""
    args = (operands[place].expr if place in operands else arg for place, arg in enumerate(expr.args))
    return Term(Expr(expr.op, tuple(args), expr.attr, expr.span))
