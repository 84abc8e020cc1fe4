"""Products that sum over shared axes. All of them expand to a `Contract` of two operands.

In the backward pass, `adjoint` says which operand is the adjoint. Its zeros give zero terms, as in `mul_no_nan`.
"""

import string

from rnngen.compiler.ir.graph import Call, Node, Op, require
from rnngen.compiler.ir.ops.elementwise import MUL
from rnngen.compiler.ir.ops.shaping import add_up, reshape, transpose
from rnngen.compiler.ir.ops.signature import built_in
from rnngen.compiler.ir.records import record
from rnngen.compiler.ir.types import Element, Shape, ShapeError, Type, describe, longest


@record
class Contract(Op):
    """An einsum of two operands. No label is repeated in one of the three, and each is in at least two."""

    name = "contract"
    multilinear = True
    left: str
    right: str
    result: str
    adjoint: int | None = None

    def type_of(self, *args: Node) -> Type:
        require(Element.REAL, *args)
        lengths = self.lengths(*args)
        if any(tuple(map(lengths.get, own)) != arg.shape for own, arg in zip(self.operands, args, strict=True)):
            raise TypeError(f"{args} do not fit {self}")
        return Type(tuple(lengths[label] for label in self.result))

    @property
    def operands(self) -> tuple[str, str]:
        return self.left, self.right

    def lengths(self, *args: Node) -> dict[str, int]:
        left, right = (dict(zip(own, arg.shape, strict=True)) for own, arg in zip(self.operands, args, strict=True))
        return {label: longest((left.get(label, 0), right.get(label, 0))) for label in right | left}

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        if position == 0:
            return Contract(self.result, self.right, self.left, adjoint=0)(g, node.args[1])
        return Contract(self.left, self.result, self.right, adjoint=1)(node.args[0], g)

    def numpy(self, node: Node, *args: str) -> str:
        return f'np.einsum("{self.left},{self.right}->{self.result}", {args[0]}, {args[1]})'

    def as_call(self, *shapes: Shape) -> Call:
        return Call("einsum", subscripts=f"{self.left},{self.right}->{self.result}")


def contract(a: Node, left: str, b: Node, right: str, result: str) -> Node:
    """As `Contract`, but an axis of length 1 may meet a longer one, and a label in one operand alone is summed."""
    lengths = {label: max(n for own, n in zip(left + right, a.shape + b.shape, strict=True) if own == label)
               for label in left + right}  # fmt: skip

    def fitted(value: Node, labels: str) -> tuple[Node, str]:
        kept = [(label, n) for label, n in zip(labels, value.shape, strict=True) if n == lengths[label]]
        return reshape(value, tuple(n for _, n in kept)), "".join(label for label, _ in kept)

    (a, left), (b, right) = fitted(a, left), fitted(b, right)
    (a, left), (b, right) = summed_to(a, left, right + result), summed_to(b, right, left + result)
    return Contract(left, right, result)(a, b)


def summed_to(value: Node, labels: str, wanted: str) -> tuple[Node, str]:
    """Summed over the labels that are not wanted."""
    axes = tuple(axis for axis, label in enumerate(labels) if label not in wanted)
    return add_up(value, axes), "".join(label for label in labels if label in wanted)


@record
class MatrixProduct(Op):
    """A product of vectors and matrices, whose adjoints SymPy takes from the trace form of A * B."""

    multilinear = True
    adjoint: int | None = None


class MatMul(MatrixProduct):
    """A matrix times a vector or a matrix."""

    name = "matmul"

    def type_of(self, *args: Node) -> Type:
        return self._contraction(args[1]).type_of(*args)

    def expand(self, node: Node) -> Node:
        return self._contraction(node.args[1])(*node.args)

    def numpy(self, node: Node, *args: str) -> str:
        return f"np.matmul({args[0]}, {args[1]})"

    def _contraction(self, right: Node) -> Contract:
        return Contract("ij", "jk"[: right.rank], "ik"[: right.rank], self.adjoint)


class Outer(MatrixProduct):
    name = "outer"

    def type_of(self, *args: Node) -> Type:
        return Contract("i", "j", "ij").type_of(*args)

    def expand(self, node: Node) -> Node:
        return Contract("i", "j", "ij", self.adjoint)(*node.args)

    def numpy(self, node: Node, *args: str) -> str:
        return f"np.outer({args[0]}, {args[1]})"


def matmul(a: Node, b: Node) -> Node:
    cannot = f"'@' cannot multiply {describe(a.shape)} by {describe(b.shape)}"
    if not a.shape or not b.shape:
        raise ShapeError(f"{cannot}; scale with '*'")
    if a.rank != b.rank and min(a.rank, b.rank) > 1:
        hint = "add leading axes with None, as in W[None], or name the axes with einsum"
        raise ShapeError(f"{cannot}: above two axes, the other side has as many or is a vector; {hint}")
    inner = b.shape[-2:][0]
    if a.shape[-1] != inner:
        fits = inner in a.shape[-2:-1] or (b.rank > 1 and a.shape[-1] == b.shape[-1])
        hint = "; is a matrix the wrong way round, or a .T missing?" if max(a.rank, b.rank) == 2 and fits else ""
        if a.rank == b.rank + 1 == 3 or (a.rank > 2 and fits):
            hint = "; name the axes with einsum"
        raise ShapeError(f"{cannot}: the inner sizes {a.shape[-1]} and {inner} differ{hint}")
    if any(m != n and 1 not in (m, n) for m, n in zip(a.shape[:-2], b.shape[:-2], strict=False)):
        raise ShapeError(f"{cannot}: the sizes before the last two must agree")
    if max(a.rank, b.rank) > 2:
        batch = string.ascii_lowercase[: max(a.rank, b.rank) - 2]
        left, right = f"{batch}ij" if a.rank > 1 else "j", f"{batch}jk" if b.rank > 1 else "j"
        return contract(a, left, b, right, batch + "i" * (a.rank > 1) + "k" * (b.rank > 1))
    if a.rank == 1:
        return add_up(MUL(a, b)) if b.rank == 1 else MatMul()(transpose(b), a)
    return MatMul()(a, b)


@built_in("dot")
def dot(a: Node, b: Node) -> Node:
    for value in (a, b):
        if value.rank != 1:
            hint = "write '@' for a matrix product" if value.shape else "scale with '*'"
            raise ShapeError(f"dot needs a vector, not {describe(value.shape)}; {hint}")
    if a.shape != b.shape:
        raise ShapeError(f"dot needs equal sizes, not {a.size} and {b.size}")
    return matmul(a, b)


@built_in("outer")
def outer(a: Node, b: Node) -> Node:
    for value in (a, b):
        if value.rank != 1:
            hint = 'for one of each head write einsum("hi,hj->hij", a, b)' if value.shape else "concat(a) makes one"
            raise ShapeError(f"outer needs a vector, not {describe(value.shape)}; {hint}")
    return Outer()(a, b)
