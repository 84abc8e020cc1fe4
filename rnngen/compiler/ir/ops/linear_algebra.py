"""Functions of the square matrices in a value's last two axes. Lowering makes them routines, which share factors.

A singular matrix has NaN for its whole inverse and solution, and -inf for its `logdet`. One that is not positive
definite has NaN for the whole lower triangle of its Cholesky factor.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction

from rnngen.compiler.ir.graph import Node, Op, require
from rnngen.compiler.ir.ops.elementwise import ADD, MUL, MUL_NO_NAN, MUL_OR_ZERO, NEG, SUB
from rnngen.compiler.ir.ops.leaves import number
from rnngen.compiler.ir.ops.positions import eye, tril
from rnngen.compiler.ir.ops.products import Contract, MatMul, Outer, matmul
from rnngen.compiler.ir.ops.shaping import add_up, broadcast, reshape, transpose
from rnngen.compiler.ir.ops.signature import built_in
from rnngen.compiler.ir.records import record
from rnngen.compiler.ir.types import Element, ShapeError, Type, common_shape, describe


def flipped(matrices: Node) -> Node:
    """Each matrix transposed."""
    return transpose(matrices, *range(matrices.rank - 2), -1, -2)


def _times(a: Node, b: Node, adjoint: int) -> Node:
    product = matmul(a, b)
    assert isinstance(product.op, MatMul | Contract)
    return replace(product.op, adjoint=adjoint)(*product.args)


def _require_square(function: str, A: Node) -> None:
    require(Element.REAL, A)
    if A.rank < 2 or A.shape[-2] != A.shape[-1]:
        wanted = "square matrices in the last two axes" if A.rank > 2 else "a square matrix"
        hint = {0: "; [[a]] makes one", 1: "; diag(v) makes one"}.get(A.rank, "")
        raise ShapeError(f"{function} needs {wanted}, not {describe(A.shape)}{hint}")


@record
class MatrixFunction(Op):
    """Each element of its result depends on the whole of a matrix in its first argument."""

    def type_of(self, *args: Node) -> Type:
        _require_square(self.name, args[0])
        return args[0].type


@record
class Solve(MatrixFunction):
    """Of a matrix and a vector, or of two values with the same leading axes.

    In the backward pass `adjoint` is 1, for the right side. A column of zeros there gives zeros, whatever the matrix.
    """

    name = "solve"
    adjoint: int | None = None

    def type_of(self, *args: Node) -> Type:
        A, b = args
        require(Element.REAL, b)
        if super().type_of(A).shape[:-1] != (b.shape[:-1] or b.shape):
            raise TypeError(f"{args} do not fit {self}")
        return Type(common_shape(A.shape[:-1], b.shape[: A.rank - 1]) + b.shape[A.rank - 1 :])

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        by_right_side = Solve(adjoint=1)(flipped(node.args[0]), g)
        if position == 1:
            return by_right_side
        if node.rank == 1:
            return Outer(adjoint=0)(NEG(by_right_side), node)
        return _times(NEG(by_right_side), flipped(node), adjoint=0)

    def push_forward(self, node: Node, tangents: Sequence[Node | None]) -> Iterable[Node]:
        by_matrix, by_right_side = tangents
        change = by_right_side
        if by_matrix:
            change = SUB(change, matmul(by_matrix, node)) if change else NEG(matmul(by_matrix, node))
        assert change
        yield self(node.args[0], change)

    def numpy(self, node: Node, *args: str) -> str:
        return f"np.linalg.solve({args[0]}, {args[1]})"


@built_in("solve")
def solve(A: Node, b: Node) -> Node:
    _require_square("solve", A)
    cannot = f"solve cannot take {describe(A.shape)} with {describe(b.shape)}"
    if not b.shape:
        raise ShapeError(f"{cannot}: the right side is a vector or a matrix; write b * inv(A) to scale the inverse")
    if b.rank not in (1, A.rank):
        hint = "add axes with None, as in A[None], or in b[..., None] for a vector in each head"
        raise ShapeError(f"{cannot}: above two axes, the right side has as many or is a vector; {hint}")
    if (rows := b.shape[-2:][0]) != A.shape[-1]:
        wanted = f"the right side needs {A.shape[-1]} {'rows' if b.rank > 1 else 'elements'}, not {rows}"
        raise ShapeError(f"{cannot}: {wanted}{'; is a .T missing?' * (b.shape[1:] == A.shape[1:] and b.rank == 2)}")
    if any(m != n and 1 not in (m, n) for m, n in zip(A.shape[:-2], b.shape[:-2], strict=False)):
        raise ShapeError(f"{cannot}: the sizes before the last two must agree")
    if b.rank < A.rank > 2:
        return reshape(solve(A, reshape(b, (1,) * (A.rank - 2) + (rows, 1))), A.shape[:-1])
    heads = common_shape(A.shape[:-2], b.shape[:-2])
    return Solve()(*(broadcast(value, heads + value.shape[-2:]) for value in (A, b)))


class Inverse(MatrixFunction):
    name = "inv"

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        return NEG(_times(_times(flipped(node), g, adjoint=1), flipped(node), adjoint=0))

    def push_forward(self, node: Node, tangents: Sequence[Node | None]) -> Iterable[Node]:
        return (NEG(matmul(matmul(node, t), node)) for t in tangents if t)

    def expand(self, node: Node) -> Node:
        return solve(node.args[0], reshape(eye(node.shape[-1]), (1,) * (node.rank - 2) + node.shape[-2:]))

    def numpy(self, node: Node, *args: str) -> str:
        return f"np.linalg.inv({args[0]})"


@built_in("inv")
def inv(A: Node) -> Node:
    return Inverse()(A)


class LogDet(MatrixFunction):
    """Of the absolute determinant."""

    name = "logdet"

    def type_of(self, *args: Node) -> Type:
        return Type(super().type_of(*args).shape[:-2])

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        return MUL_NO_NAN(reshape(g, (*g.shape, 1, 1)) if g.shape else g, flipped(inv(*node.args)))

    def push_forward(self, node: Node, tangents: Sequence[Node | None]) -> Iterable[Node]:
        return (add_up(MUL_OR_ZERO(t, flipped(inv(*node.args))), (-2, -1)) for t in tangents if t)

    def numpy(self, node: Node, *args: str) -> str:
        return f"np.linalg.slogdet({args[0]})[1]"


@built_in("logdet")
def logdet(A: Node) -> Node:
    return LogDet()(A)


class Cholesky(MatrixFunction):
    """The lower factor of the symmetric part."""

    name = "cholesky"

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        inner = _times(flipped(node), tril(g), adjoint=1)
        lower = ADD(tril(inner), tril(inner, -1))  # the diagonal counts half
        half_way = _times(flipped(inv(node)), ADD(lower, flipped(lower)), adjoint=1)
        return MUL(number(Fraction(1, 4)), _times(half_way, inv(node), adjoint=0))

    def push_forward(self, node: Node, tangents: Sequence[Node | None]) -> Iterable[Node]:
        for t in filter(None, tangents):
            inner = matmul(matmul(inv(node), ADD(t, flipped(t))), flipped(inv(node)))
            yield MUL(number(Fraction(1, 4)), tril(matmul(node, ADD(tril(inner), tril(inner, -1)))))

    def numpy(self, node: Node, *args: str) -> str:
        return f"(lambda A: np.linalg.cholesky((A + np.swapaxes(A, -2, -1)) / 2))({args[0]})"


@built_in("cholesky")
def cholesky(A: Node) -> Node:
    return Cholesky()(A)
