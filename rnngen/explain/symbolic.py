"""Gives each formula to SymPy in index notation: its element [i] or [i, j], with `Sum` for products.

A series `h` is `h[t, i]`, its gradient `grad(h)[t, i]`, and a matrix `W[i, j]`. Steps count from 1 and
elements from 0. Unlike SymPy's matrix expressions, this covers every operation of the language.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial

import sympy

from rnngen.derivation import calculus
from rnngen.explain.terms import NAMED, Term

Index = Sequence[sympy.Expr]
t, T, i, j = sympy.symbols("t T i j", integer=True)
_FIRST = sympy.Integer(0)
_FUNCTIONS: dict[str, Callable[..., sympy.Expr]] = {
    # Unevaluated, since SymPy would search long sums for their signs and learn nothing.
    **{op: partial(getattr(sympy, op), evaluate=False) for op in ("tanh", "exp", "log", "sin", "cos")},
    **{op: partial(getattr(sympy, op.title()), evaluate=False) for op in ("max", "min", "abs")},
    "relu": lambda a: sympy.Max(a, 0, evaluate=False),
    "floordiv": lambda a, b: sympy.floor(a / b),
    "stop_grad": lambda v: v,
    "surrogate": lambda v, like: v,
}


def expression(term: Term, arriving: Callable[[str], str]) -> sympy.Expr:
    """`arriving` names the gradient that arrives at an output."""
    return _Indexer(arriving).element(term, (i, j)[: len(term.shape)])


class _Indexer:
    def __init__(self, arriving: Callable[[str], str]) -> None:
        self.arriving = arriving
        self.counter = itertools.count(1)

    def over(self, low: sympy.Expr, high: sympy.Expr, body: Callable[[sympy.Expr], sympy.Expr]) -> sympy.Expr:
        k = sympy.Symbol(f"k_{next(self.counter)}", integer=True)
        return sympy.Sum(body(k), (k, low, high))

    def along(self, length: int, body: Callable[[sympy.Expr], sympy.Expr]) -> sympy.Expr:
        return self.over(_FIRST, length - 1, body)

    def broadcast(self, term: Term, index: Index) -> sympy.Expr:
        return self.element(term, [_FIRST if n == 1 else k for n, k in zip(term.shape, index, strict=False)])

    def element(self, term: Term, index: Index) -> sympy.Expr:
        def operands() -> list[sympy.Expr]:
            return [self.broadcast(arg, index) for arg in term.args]

        match term.op:
            case op if op in NAMED:
                return self.name(term, index)
            case "number" | "size":
                return sympy.sympify(term.attr)
            case "pi" | "length":
                return sympy.pi if term.op == "pi" else T
            case "add":
                return sympy.Add(*operands())
            case "product":
                return sympy.Mul(sympy.sympify(term.attr[0]), *map(sympy.Pow, operands(), term.attr[1]))
            case "spread":
                return self.broadcast(term.args[0], index)
            case "where":
                a, b, p, q = operands()
                return _choice(calculus.TESTS[term.attr](a, b), p, q)
            case "within":
                return _choice(t + term.attr[0] <= T if term.attr[0] > 0 else t + term.attr[0] >= 1, *operands())
            case "total":
                return sympy.Sum(self.element(term.args[0], index), (t, 1, T))
            case op if op in _FUNCTIONS:
                return _FUNCTIONS[op](*operands())
            case op if op in calculus.FUNCTIONS:
                return calculus.FUNCTIONS[op].definition.xreplace(
                    dict(zip(calculus.ARGUMENTS, operands(), strict=False))
                )
        return self.arrangement(term, index)

    def arrangement(self, term: Term, index: Index) -> sympy.Expr:
        a = term.args[0]

        def of(*index: sympy.Expr) -> sympy.Expr:
            return self.element(a, index)

        match term.op:
            case "matmul":
                return self.along(a.shape[1], lambda k: of(index[0], k) * self.element(term.args[1], [k, *index[1:]]))
            case "outer":
                return of(index[0]) * self.element(term.args[1], index[1:])
            case "transpose":
                return of(*index[::-1])
            case "eye" | "diag":
                return sympy.KroneckerDelta(*index) * (of(index[0]) if term.op == "diag" else 1)
            case "diagonal":
                return of(*index, *index)
            case "slice":
                return of(*_moved(index, *term.attr))
            case "reshape":
                moving = (k for n, k in zip(term.shape, index, strict=True) if n > 1)
                return of(*(next(moving) if n > 1 else _FIRST for n in a.shape))
            case "concat":
                return self.concat(term, index)
            case "repeat":
                return of(sympy.floor(index[0] / (term.shape[0] // a.shape[0])))
            case "pool":
                run = a.shape[0] // term.shape[0]
                return self.along(run, lambda k: of(index[0] * run + k))
            case "cumsum":
                return self.over(index[0], a.shape[0] - 1, of) if term.attr else self.over(_FIRST, index[0], of)
            case "sum" | "mean":
                count = math.prod(a.shape) // math.prod(term.shape) if term.op == "mean" else 1
                if term.attr is not None or len(a.shape) == 1:
                    axis = term.attr or 0
                    return self.along(a.shape[axis], lambda k: of(*index[:axis], k, *index[axis:])) / count
                return self.along(a.shape[0], lambda m: self.along(a.shape[1], lambda n: of(m, n))) / count
        normaliser = self.along(a.shape[0], lambda k: sympy.exp(of(k)))
        if term.op == "softmax":
            return sympy.exp(of(*index)) / normaliser
        return sympy.log(normaliser) if term.op == "logsumexp" else of(*index) - sympy.log(normaliser)

    def concat(self, term: Term, index: Index) -> sympy.Expr:
        ends = list(itertools.accumulate(part.shape[term.attr] for part in term.args))
        values = [
            self.element(p, _moved(index, term.attr, p.shape[term.attr] - e))
            for p, e in zip(term.args, ends, strict=True)
        ]
        return sympy.Piecewise(*zip(values, [*(index[term.attr] < end for end in ends[:-1]), True], strict=True))

    def name(self, term: Term, index: Index) -> sympy.Expr:
        ref = term.attr
        name = (
            self.arriving(ref.name) if term.op == "arriving" else f"grad({ref.name})" if term.op == "grad" else ref.name
        )
        if ref.anchor:
            index = [{"t": t, "T": T, "1": 1}[ref.anchor] + ref.offset, *index]
        return sympy.IndexedBase(name, real=True)[tuple(index)] if index else calculus.symbol(name)


def _moved(index: Index, axis: int, by: int) -> Index:
    return [*index[:axis], index[axis] + by, *index[axis + 1 :]]


def _choice(test: sympy.Basic, p: sympy.Expr, q: sympy.Expr) -> sympy.Expr:
    return sympy.Piecewise((p, test), (q, True))
