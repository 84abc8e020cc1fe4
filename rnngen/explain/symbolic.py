"""Gives each formula to SymPy in index notation: its element [i, j, ...], with `Sum` for products.

A series `h` is `h[t, i]`, its gradient `grad(h)[t, i]`, and a matrix `W[i, j]`. Steps count from 1 and
elements from 0. Unlike SymPy's matrix expressions, this covers every operation of the language.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence

import sympy

from rnngen import limits
from rnngen.compiler.derivation import calculus
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.ops.views import equal_runs
from rnngen.compiler.ir.types import Axes, Shape, count, squeeze
from rnngen.explain import functions, matrices
from rnngen.explain.names import Names
from rnngen.explain.summation import Argmax, Limit, Maximum, Minimum, choice, summed
from rnngen.explain.terms import NAMED, Mean, Term

Index = Sequence[sympy.Expr]
t, T = sympy.symbols("t T", integer=True)
INDICES = sympy.symbols("i:z", integer=True)[: limits.RANK]
i, j = INDICES[:2]
_FIRST = sympy.Integer(0)


def expression(term: Term, names: Names, arriving: Callable[[str], str]) -> sympy.Expr:
    """`arriving` names the gradient that arrives at an output."""
    more = (sympy.Symbol(f"i_{axis}", integer=True) for axis in range(len(INDICES), len(term.shape)))
    return _Indexer(names, arriving).element(term, (*INDICES, *more)[: len(term.shape)])


class _Indexer:
    def __init__(self, names: Names, arriving: Callable[[str], str]) -> None:
        self.names, self.arriving = names, arriving
        self.counter = itertools.count(1)

    def ranges(self, lengths: Iterable[int]) -> tuple[list[sympy.Symbol], list[Limit]]:
        """A new index for each length, and their limits with the innermost first."""
        found: list[Limit] = [(sympy.Symbol(f"k_{next(self.counter)}", integer=True), 0, int(n) - 1) for n in lengths]
        return [limit[0] for limit in found], found[::-1]

    def along(self, term: Term, axes: Axes, others: Index) -> tuple[sympy.Expr, list[Limit]]:
        """The element at new indices on these axes and at `others` on the rest, and the limits of the new."""
        new, bounds = self.ranges(term.shape[axis] for axis in axes)
        running, held = iter(new), iter(others)
        return self.element(term, [next(running if axis in axes else held) for axis in range(len(term.shape))]), bounds

    def broadcast(self, term: Term, index: Index) -> sympy.Expr:
        return self.element(term, [_FIRST if n == 1 else k for n, k in zip(term.shape, index, strict=False)])

    def element(self, term: Term, index: Index) -> sympy.Expr:
        def operands() -> list[sympy.Expr]:
            return [self.broadcast(arg, index) for arg in term.args]

        match term.op:
            case str(op) if op in NAMED:
                return self.name(term, index)
            case "number":
                return sympy.sympify(term.attr)
            case "size":
                return self.element(self.names.size(term.attr), ())
            case "pi" | "length":
                return sympy.pi if term.op == "pi" else T
            case "add":
                return sympy.Add(*operands())
            case "product":
                return sympy.Mul(sympy.sympify(term.attr[0]), *map(sympy.Pow, operands(), term.attr[1]))
            case "floordiv":
                a, b = operands()
                return sympy.floor(a / b)
            case "spread":
                return self.broadcast(term.args[0], index)
            case "where":
                a, b, p, q = operands()
                return choice(a, term.attr.symbol, b, p, q)
            case "within":
                test, end = ("<=", T) if term.attr[0] > 0 else (">=", sympy.Integer(1))
                return choice(t + term.attr[0], test, end, *operands())
            case "total":
                return summed(self.element(term.args[0], index), (t, 1, T))
            case ops.Function():
                return functions.value(term.op, operands())
            case ops.Arange():
                return index[0]
            case ops.Eye():
                return sympy.KroneckerDelta(*index)
            case ops.OneHot():
                return sympy.KroneckerDelta(self.element(term.args[0], index[:-1]), index[-1])
            case ops.Observed():
                return sympy.Function("observed")(*operands())
            case ops.Argmax(axis):
                value, [limit] = self.along(term.args[0], (axis,), index)
                return Argmax(value, limit)
            case ops.Outer():
                return self.element(term.args[0], index[:1]) * self.element(term.args[1], index[1:])
            case ops.MatMul():
                rank = len(term.shape)
                return self.contraction(ops.Contract("ij", "jk"[:rank], "ik"[:rank]), term.args, index)
            case ops.Contract():
                return self.contraction(term.op, term.args, index)
            case ops.Convolution():
                return self.convolution(term.op, term.args, index)
            case ops.MatrixFunction():
                return self.matrix_function(term, index)
            case ops.Concat(axis):
                return self.concat(term.args, axis, index)
            case ops.Normalising() | ops.Reduction() | ops.Cumsum() | ops.SumRuns():
                return self.reduction(term, index)
        return self.arrangement(term, index)

    def arrangement(self, term: Term, index: Index) -> sympy.Expr:
        """An element that is one of the argument's, or else zero."""
        (a,) = term.args
        match term.op:
            case ops.Transpose(axes):
                return self.element(a, [index[axes.index(axis)] for axis in range(len(axes))])
            case ops.Reshape():
                return self.element(a, _reshaped(index, term.shape, a.shape))
            case ops.Slice(axis, start, _, step):
                return self.element(a, _at(index, axis, int(start) + int(step) * index[axis]))
            case ops.Repeat(axis, n):
                return self.element(a, _at(index, axis, sympy.floor(index[axis] / int(n))))
            case ops.Diagonal(first, second):
                return self.element(a, [*index[:second], index[first], *index[second:]])
            case ops.Diag():
                return sympy.KroneckerDelta(*index) * self.element(a, index[:1])
            case ops.Triangle(lower, k):
                return choice(index[-1], "<=" if lower else ">=", index[-2] + int(k), self.element(a, index), _FIRST)
            case ops.Pad(axis, start, _, step):
                (k,), bounds = self.ranges([a.shape[axis]])
                lands = sympy.KroneckerDelta(index[axis], int(start) + int(step) * k)
                return summed(lands * self.element(a, _at(index, axis, k)), *bounds)
        raise NotImplementedError(f"{term.op} has no form in SymPy")

    def reduction(self, term: Term, index: Index) -> sympy.Expr:
        (a,) = term.args
        match term.op:
            case ops.Cumsum(axis, from_end):
                value, [(k, first, last)] = self.along(a, (axis,), [*index[:axis], *index[axis + 1 :]])
                return summed(value, (k, index[axis], last) if from_end else (k, first, index[axis]))
            case ops.SumRuns(axis, n):
                (k,), bounds = self.ranges([n])
                return summed(self.element(a, _at(index, axis, index[axis] * int(n) + k)), *bounds)
            case ops.Normalising(axes):
                keeps_axes = not isinstance(term.op, ops.Reduction)
                value, bounds = self.along(a, axes, [k for n, k in enumerate(index) if not (keeps_axes and n in axes)])
                values = {"S": summed(sympy.exp(value), *bounds), "a": self.element(a, index) if keeps_axes else value}
                return functions.substituted(term.op.definition, values)
        assert isinstance(term.op, ops.Reduction)
        value, bounds = self.along(a, term.op.axes, index)
        if isinstance(term.op, ops.Sum | Mean):
            return summed(value, *bounds) / (count(a.shape) // count(term.shape) if isinstance(term.op, Mean) else 1)
        return (Minimum if isinstance(term.op, ops.Min) else Maximum)(value, *bounds)

    def contraction(self, op: ops.Contract, args: Sequence[Term], index: Index) -> sympy.Expr:
        lengths = {label: n for label, n in zip(op.left, args[0].shape, strict=True) if label not in op.result}
        new, bounds = self.ranges(lengths.values())
        at = dict(zip([*op.result, *lengths], [*index, *new], strict=True))
        a, b = (self.element(arg, [at[label] for label in own]) for arg, own in zip(args, op.operands, strict=True))
        return summed(a * b, *bounds)

    def matrix_function(self, term: Term, index: Index) -> sympy.Expr:
        a, heads = term.args[0], len(term.args[0].shape) - 2
        element, limits = self.along(a, (heads, heads + 1), index[:heads])
        matrix = matrices.Elements(element, *limits)
        if isinstance(term.op, ops.Solve):
            (k,), bounds = self.ranges(a.shape[-1:])
            return summed(
                matrices.inv(matrix, index[heads], k) * self.element(term.args[1], _at(index, heads, k)), *bounds
            )
        return getattr(matrices, term.call.function)(matrix, *index[heads:])

    def convolution(self, op: ops.Convolution, args: Sequence[Term], index: Index) -> sympy.Expr:
        """A sum over the indices of the two other parts, in which deltas say which pixels a tap joins."""
        (outputs, *pixels), (_, *places), (_, channels, *taps) = (tuple(map(int, shape)) for shape in op.shapes)
        per_group, rank = outputs // int(op.groups), len(taps)

        def group(channel: sympy.Expr, size: int) -> sympy.Expr:
            return sympy.floor(channel / size) if op.groups > 1 else _FIRST

        if op.gives == ops.Part.OUTPUT:
            (o, *y), ((c, *rest), bounds) = index, self.ranges([channels, *taps, *places])
            tap, x = rest[:rank], rest[rank:]
        elif op.gives == ops.Part.KERNEL:
            (o, c, *tap), (rest, bounds) = index, self.ranges([*pixels, *places])
            y, x = rest[:rank], rest[rank:]
        else:
            (channel, *x), ((o, *rest), bounds) = index, self.ranges([per_group, *taps, *pixels])
            tap, y = rest[:rank], rest[rank:]
            o, c = o + per_group * group(channel, channels), channel - channels * group(channel, channels)
        channel = index[0] if op.gives == ops.Part.IMAGE else c + channels * group(o, per_group)
        at = ([o, *y], [channel, *x], [o, c, *tap])
        joins = (
            sympy.KroneckerDelta(x[n], int(op.stride[n]) * y[n] + int(op.dilation[n]) * tap[n] - int(op.padding[n][0]))
            for n in range(rank)
        )
        factors = (self.element(arg, at[part]) for arg, part in zip(args, op.operands, strict=True))
        return summed(sympy.Mul(*joins, *factors), *bounds)

    def concat(self, parts: Sequence[Term], axis: int, index: Index) -> sympy.Expr:
        starts = [0, *itertools.accumulate(int(part.shape[axis]) for part in parts[:-1])]
        values = [self.element(p, _at(index, axis, index[axis] - at)) for p, at in zip(parts, starts, strict=True)]
        return sympy.Piecewise(*zip(values, [*(index[axis] < end for end in starts[1:]), True], strict=True))

    def name(self, term: Term, index: Index) -> sympy.Expr:
        ref = term.attr
        if ref.is_the_step:
            return {"t": t, "T": T, "1": _FIRST + 1}[ref.anchor] + ref.offset
        name = (
            self.arriving(ref.name) if term.op == "arriving" else f"grad({ref.name})" if term.op == "grad" else ref.name
        )
        if ref.anchor:
            index = [{"t": t, "T": T, "1": 1}[ref.anchor] + ref.offset, *index]
        return sympy.IndexedBase(name, real=True)[tuple(index)] if index else calculus.symbol(name)


def _at(index: Index, axis: int, position: sympy.Expr) -> Index:
    return [*index[:axis], position, *index[axis + 1 :]]


def _reshaped(index: Index, shape: Shape, wanted: Shape) -> Index:
    """The same element's index in another shape."""
    moving = iter([k for n, k in zip(shape, index, strict=True) if n > 1])
    found = []
    for joined, parts in equal_runs(squeeze(shape), squeeze(wanted)):
        flat = sympy.Add(*(next(moving) * count(joined[axis + 1 :]) for axis in range(len(joined))))
        for axis, length in enumerate(parts):
            quotient = sympy.floor(flat / stride) if (stride := count(parts[axis + 1 :])) > 1 else flat
            found.append(sympy.Mod(quotient, int(length), evaluate=False) if axis else quotient)
    return [found.pop(0) if n > 1 else _FIRST for n in wanted]
