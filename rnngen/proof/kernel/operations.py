"""Each operation in index notation, at symbolic sizes, and its derivative by SymPy.

Only an operation's attributes are read from the compiler. A definition gives the element `i0, i1, ...` of the result
from the arrays `x0, x1, ...`, with a symbol for each length and position. So it is the same expression at every size,
and SymPy differentiates it once. What goes from step to step is in `notation`.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property

import sympy
from sympy import Expr, KroneckerDelta
from sympy.core.function import AppliedUndef

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node
from rnngen.proof.kernel.algebra.polynomial import Poly, product
from rnngen.proof.kernel.meaning import ARGUMENTS, DIFFERENTIATED_AS, definition
from rnngen.proof.kernel.sizes import Sizes
from rnngen.proof.report import Unsupported

HOLDS = sympy.Function("holds")  # 1 if its whole argument is not negative, else 0
REACHES = sympy.IndexedBase("reaches", real=True)  # 1 at the elements that are as large (small) as the largest (least)
# Arrays that a formula about a matrix reads, and that do not vary with it: the node itself, and `inverse_read_by` it.
RESULT, INVERSE = sympy.IndexedBase("result", real=True), sympy.IndexedBase("inverse", real=True)
Indices = Sequence[Expr]


@cache
def letters(letter: str, count: int) -> tuple[sympy.Symbol, ...]:
    return sympy.symbols(f"{letter}:{count}", integer=True, seq=True) if count else ()


@cache
def operand(position: int) -> sympy.IndexedBase:
    return sympy.IndexedBase(f"x{position}", real=True)


def element_of(array: sympy.IndexedBase, indices: Indices) -> Expr:
    return array[(0, *indices)]  # SymPy needs an index, and a scalar has none


def derivative(formula: Expr, position: int, rank: int) -> Expr:
    """By the element `p0, p1, ...` of an operand."""

    def spelled(call: AppliedUndef) -> Expr:
        name = call.func.__name__
        function = DIFFERENTIATED_AS[name] if name in DIFFERENTIATED_AS else definition(name)
        return function.xreplace(dict(zip(ARGUMENTS, call.args, strict=False)))

    whole = formula.replace(lambda part: isinstance(part, AppliedUndef) and part.func != HOLDS, spelled)
    return _diff(whole, element_of(operand(position), letters("p", rank)))


_diff = cache(sympy.diff)


def inverse_read_by(node: Node) -> Node:
    """For a `MatrixFunction`: that of its matrix, or of itself if it is a Cholesky factor."""
    return ops.Inverse()(node if isinstance(node.op, ops.Cholesky) else node.args[0])


def plainest(node: Node) -> tuple[Node, bool]:
    """An `inv`, `logdet` or `cholesky` of its matrix without names, and whether the node is the transpose of that.

    Of a matrix and its transpose, it takes the one whose last two axes are in their first order.
    """
    (matrices,), order = node.args, list(range(node.args[0].rank))
    while isinstance(op := matrices.op, ops.Define | ops.Transpose):
        order = [op.axes[axis] for axis in order] if isinstance(op, ops.Transpose) else order
        (matrices,) = matrices.args
    axes = (*order[:-2], *sorted(order[-2:]))
    plain = node.op(matrices if list(axes) == sorted(axes) else ops.Transpose(axes)(matrices))
    return plain, isinstance(node.op, ops.Inverse) and order[-2] > order[-1]


class Definition:
    """`formula` is that of a node, and `values` says what its symbols for sizes stand for. Raises `Unsupported`.

    `tangent` has the node's derivatives. A function of a whole matrix has no closed form at symbolic sizes, so there it
    is the differential, which is trusted. Only `solve` has a `formula` too, in terms of the inverse.
    """

    def __init__(self, node: Node, sizes: Sizes) -> None:
        self.node, self.sizes = node, sizes
        self.values: dict[sympy.Symbol, Poly] = {}
        self._summed = (sympy.Symbol(f"j{k}", integer=True) for k in itertools.count())

    @cached_property
    def formula(self) -> Expr:
        return sympy.sympify(self._element(letters("i", self.node.rank)))

    @cached_property
    def tangent(self) -> Expr:
        is_of_a_matrix = isinstance(self.node.op, ops.MatrixFunction)
        return self._differential(letters("i", self.node.rank)) if is_of_a_matrix else self.formula

    def _symbol(self, value: Poly) -> sympy.Symbol:
        symbol = sympy.Symbol(f"n{len(self.values)}", integer=True)
        self.values[symbol] = value
        return symbol

    def _number(self, n: int) -> sympy.Symbol:
        return self._symbol(self.sizes.number(n))

    def _length(self, n: int) -> sympy.Symbol:
        return self._symbol(self.sizes.length(n))

    def _x(self, indices: Iterable[Expr], position: int = 0) -> Expr:
        return element_of(operand(position), list(indices))

    def _broadcast(self, i: Indices, position: int) -> Expr:
        shape = self.node.args[position].shape
        return self._x((sympy.S.Zero if n == 1 else own for n, own in zip(shape, i, strict=False)), position)

    def _sum(self, lengths: Sequence[int], term: Callable[..., Expr]) -> Expr:
        """The first index is the outermost."""
        indices = [next(self._summed) for _ in lengths]
        result = term(*indices)
        for j, n in reversed(list(zip(indices, lengths, strict=True))):
            result = sympy.Sum(result, (j, 0, self._length(n) - 1))
        return result

    def _along(self, i: Indices, axes: Sequence[int], term: Callable[[Indices], Expr]) -> Expr:
        """The sum over some axes of the first operand, at the indices `i` of its others."""
        lengths = [self.node.args[0].shape[axis] for axis in axes]
        return self._sum(lengths, lambda *j: term(_merged(i, axes, j)))

    def _weighed(self, i: Indices, axis: int, weight: Callable[[Expr, Expr], Expr]) -> Expr:
        """A linear map along one axis, from the weight that an element j of the operand has in the element i."""
        return self._along(_dropped(i, [axis]), [axis], lambda j: weight(i[axis], j[axis]) * self._x(j))

    def _element(self, i: Indices) -> Expr:
        node, x = self.node, self._x
        match op := node.op:
            case ops.Function() | ops.Compare() | ops.Where():
                # A comparison stands for its margin, and `where` for the choice that its comparison makes.
                name = "sub" if isinstance(op, ops.Compare) else (node.args[0].op if op.name == "where" else op).name
                return sympy.Function(name)(*(self._broadcast(i, k) for k in range(len(node.args))))
            case ops.Define() | ops.Broadcast() | ops.SumOverRows():
                return self._broadcast(i, 0)
            case ops.Pi():
                return sympy.pi
            case ops.Arange():
                return i[0]
            case ops.Eye():
                return KroneckerDelta(*i)
            case ops.Transpose(axes):
                return x(i[axes.index(axis)] for axis in range(node.rank))
            case ops.Reshape():
                return self._reshaped(i)
            case ops.Diagonal(first, second):
                return x(_merged(i, [second], [i[first]]))
            case ops.Diag(first, second):
                return KroneckerDelta(i[first], i[second]) * x(_dropped(i, [second]))
            case ops.Triangle(lower, k):
                return HOLDS((i[-2] + self._number(k) - i[-1]) * (1 if lower else -1)) * x(i)
            case ops.Slice(axis, start, _, step):
                return x(_merged(_dropped(i, [axis]), [axis], [self._number(start) + self._number(step) * i[axis]]))
            case ops.Pad(axis, start, _, step):
                return self._weighed(
                    i, axis, lambda i, j: KroneckerDelta(i, self._number(start) + self._number(step) * j)
                )
            case ops.Concat(axis):
                return self._joined(i, axis)
            case ops.Repeat(axis, n):
                return self._weighed(i, axis, lambda i, j: _in_run(i, j, self._number(n)))
            case ops.SumRuns(axis, n):
                return self._weighed(i, axis, lambda i, j: _in_run(j, i, self._number(n)))
            case ops.Cumsum(axis, from_end):
                return self._weighed(i, axis, lambda i, j: HOLDS(j - i if from_end else i - j))
            case ops.Sum(axes):
                return self._along(i, axes, x)
            case ops.LogSumExp(axes):
                return sympy.log(self._along(i, axes, lambda j: sympy.exp(x(j))))
            case ops.Softmax(axes) | ops.LogSoftmax(axes):
                whole = self._along(_dropped(i, axes), axes, lambda j: sympy.exp(x(j)))
                return sympy.exp(x(i)) / whole if isinstance(op, ops.Softmax) else x(i) - sympy.log(whole)
            case ops.Extreme(axes):  # ties split the gradient evenly, so this is the mean of those that reach it
                ties = self._along(i, axes, lambda j: element_of(REACHES, j))
                return self._along(i, axes, lambda j: element_of(REACHES, j) * x(j)) / ties
            case ops.MatMul():
                return self._contracted(i, "ij", "jk"[: node.rank], "ik"[: node.rank])
            case ops.Outer():
                return self._contracted(i, "i", "j", "ij")
            case ops.Contract(left, right, result):
                return self._contracted(i, left, right, result)
            case ops.Convolution():
                return self._convolved(i, op)
            case ops.Solve():
                return self._solved(i, lambda j: x(j, 1))
        raise Unsupported(f"the prover has no meaning for '{op.name}'")

    def _solved(self, i: Indices, right_side: Callable[[Indices], Expr]) -> Expr:
        """The inverse times a vector or a matrix."""
        *heads, n, _ = self.node.args[0].shape
        row, column = i[: len(heads) + 1], i[len(heads) + 1 :]
        return self._sum([n], lambda j: element_of(INVERSE, [*row, j]) * right_side([*row[:-1], j, *column]))

    def _differential(self, i: Indices) -> Expr:
        """With the operands for their changes."""
        shape = self.node.args[0].shape
        head, n = i[: len(shape) - 2], shape[-1]

        def at(array: sympy.IndexedBase, *place: Expr) -> Expr:
            return element_of(array, [*head, *place])

        def change_times_result(j: Indices) -> Expr:
            row, *column = j[len(head) :]
            return self._sum([n], lambda k: at(operand(0), row, k) * at(RESULT, k, *column))

        def of_cholesky(k: Expr, p: Expr, q: Expr) -> Expr:
            row, column = i[-2:]
            share = HOLDS(row - column) * (HOLDS(k - column) + HOLDS(k - column - 1)) / 2
            symmetric = (at(operand(0), p, q) + at(operand(0), q, p)) / 2
            return share * at(RESULT, row, k) * at(INVERSE, k, p) * symmetric * at(INVERSE, column, q)

        match self.node.op:
            case ops.Solve():  # from A x = b
                return self._solved(i, lambda j: self._x(j, 1)) - self._solved(i, change_times_result)
            case ops.Inverse():  # from A X = I
                return -self._solved(i, change_times_result)
            case ops.LogDet():  # Jacobi's formula
                return self._sum([n, n], lambda p, q: at(INVERSE, q, p) * at(operand(0), p, q))
            case ops.Cholesky():  # from L L' = S: L times the lower triangle of L^-1 dS L^-T, with half its diagonal
                return self._sum([n, n, n], of_cholesky)
        raise Unsupported(f"the prover has no meaning for '{self.node.op.name}'")

    def _joined(self, i: Indices, axis: int) -> Expr:
        parts, start = [], sympy.S.Zero
        for position, arg in enumerate(self.node.args):
            own, n = i[axis] - start, self._length(arg.shape[axis])
            parts.append(
                HOLDS(own) * HOLDS(n - 1 - own) * self._x(_merged(_dropped(i, [axis]), [axis], [own]), position)
            )
            start += n
        return sympy.Add(*parts)

    def _contracted(self, i: Indices, left: str, right: str, result: str) -> Expr:
        inner = [label for label in left if label not in result]

        def term(*j: Expr) -> Expr:
            at = dict(zip([*result, *inner], [*i, *j], strict=True))
            return self._x(at[label] for label in left) * self._x((at[label] for label in right), 1)

        return self._sum([self.node.args[0].shape[left.index(label)] for label in inner], term)

    def _reshaped(self, i: Indices) -> Expr:
        """Within each run of axes that has the same size on both sides, an element keeps its place in row order."""
        shapes = self.node.shape, self.node.args[0].shape
        new, old = ([axis for axis, n in enumerate(shape) if n > 1] for shape in shapes)
        runs = []
        while new:
            m, n = next(
                (m, n)
                for m, n in itertools.product(range(1, len(new) + 1), range(1, len(old) + 1))
                if self._count(shapes[0], new[:m]) == self._count(shapes[1], old[:n]) or (m, n) == (len(new), len(old))
            )
            runs.append((new[:m], old[:n]))
            new, old = new[m:], old[n:]

        def place(indices: Indices, shape: Sequence[int], axes: list[int]) -> Expr:
            lengths = [self._length(shape[axis]) for axis in axes]
            return sum(indices[axis] * math.prod(lengths[k + 1 :]) for k, axis in enumerate(axes))

        def term(*j: Expr) -> Expr:
            same = (KroneckerDelta(place(i, shapes[0], a), place(j, shapes[1], b)) for a, b in runs)
            return math.prod(same) * self._x(j)

        return self._sum(shapes[1], term)

    def _count(self, shape: Sequence[int], axes: Sequence[int]) -> Poly:
        return product(self.sizes.length(shape[axis]) for axis in axes)

    def _convolved(self, i: Indices, op: ops.Convolution) -> Expr:
        """Each of the three parts sums the products of the other two, over the elements that meet."""
        output, image, kernel = op.shapes
        pixels = range(1, len(image))
        lengths = {"out": kernel[0], "in": kernel[1], **{f"y{k}": output[k] for k in pixels}}
        lengths |= {**{f"tap{k}": kernel[k + 1] for k in pixels}, **{f"u{k}": image[k] for k in pixels}}
        lengths["channel"] = image[0]
        names = [["out", *(f"y{k}" for k in pixels)], ["channel", *(f"u{k}" for k in pixels)]]
        names.append(["out", "in", *(f"tap{k}" for k in pixels)])
        inner = [name for name in lengths if name not in names[op.gives]]

        def term(*j: Expr) -> Expr:
            at = dict(zip([*names[op.gives], *inner], [*i, *j], strict=True))
            group = self._sum([op.groups], lambda g: self._in_group(g, at, op))
            meet = (
                KroneckerDelta(
                    at[f"u{k}"] + self._number(op.padding[k - 1][0]),
                    at[f"y{k}"] * self._number(op.stride[k - 1]) + at[f"tap{k}"] * self._number(op.dilation[k - 1]),
                )
                for k in pixels
            )
            factors = (self._x((at[name] for name in names[part]), k) for k, part in enumerate(op.operands))
            return group * math.prod(meet) * math.prod(factors)

        return self._sum([lengths[name] for name in inner], term)

    def _in_group(self, group: Expr, at: dict[str, Expr], op: ops.Convolution) -> Expr:
        outputs, inputs = map(self._length, op.shapes[ops.Part.KERNEL][:2])
        has_output = _in_run(at["out"] * self._length(op.groups), group, outputs)
        return has_output * KroneckerDelta(at["channel"], group * inputs + at["in"])


def _in_run(element: Expr, run: Expr, n: Expr) -> Expr:
    return HOLDS(element - run * n) * HOLDS(run * n + n - 1 - element)


def _dropped(i: Indices, axes: Sequence[int]) -> list[Expr]:
    return [own for axis, own in enumerate(i) if axis not in axes]


def _merged(i: Indices, axes: Sequence[int], j: Indices) -> list[Expr]:
    """The indices j on these axes, and i on the others."""
    others, chosen = iter(i), iter(j)
    return [next(chosen if axis in axes else others) for axis in range(len(i) + len(axes))]
