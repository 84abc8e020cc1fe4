"""Operations that go by an element's position: diagonals, triangles, one-hot vectors."""

import string

from rnngen.compiler.ir.graph import Call, Node, Op, require
from rnngen.compiler.ir.ops import views
from rnngen.compiler.ir.ops.elementwise import ADD, EQ, GE, LE, where
from rnngen.compiler.ir.ops.leaves import ONE, ZERO, arange, number
from rnngen.compiler.ir.ops.shaping import add_up, reshape
from rnngen.compiler.ir.ops.signature import Length, Shift, built_in
from rnngen.compiler.ir.records import record
from rnngen.compiler.ir.types import Element, Shape, ShapeError, Type, describe, inserted, resized, without


def letters(count: int) -> str:
    """Labels for an einsum that no file has typed."""
    return (string.ascii_lowercase[8:] + string.ascii_uppercase)[:count]


def positions(shape: Shape, axis: int) -> Node:
    """Each element's position along an axis, in a shape that broadcasts to `shape`."""
    return reshape(arange(shape[axis]), resized((1,) * len(shape), axis, shape[axis]))


@record
class Eye(Op):
    name = "eye"
    n: int

    def type_of(self, *args: Node) -> Type:
        return Type((self.n, self.n))

    def expand(self, node: Node) -> Node:
        return where(EQ(positions(node.shape, 0), positions(node.shape, 1)), ONE, ZERO)

    def numpy(self, node: Node, *args: str) -> str:
        return f"np.eye({self.n})"

    def as_call(self, *shapes: Shape) -> Call:
        return Call(self.name, (self.n,))


@built_in("eye")
def eye(n: Length) -> Node:
    return Eye(n)()


@record
class Diagonal(Op):
    """The elements whose positions along two axes are equal. The result lacks the second of them."""

    name = "diagonal"
    multilinear = True
    moves_elements = True
    first: int = 0
    second: int = 1

    def type_of(self, *args: Node) -> Type:
        return Type(without(args[0].shape, [self.second]))

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        return Diag(self.first, self.second)(g)

    def expand(self, node: Node) -> Node:
        (value,) = node.args
        steps = [views.along(value.rank, axis) for axis in range(value.rank) if axis != self.second]
        steps[self.first] = resized(steps[self.first], self.second, 1)
        return views.view(value, node.shape, views.along(value.rank, None), steps)

    def as_call(self, *shapes: Shape) -> Call:
        if len(shapes[0]) == 2:
            return Call("diag")
        kept = letters(len(shapes[0]) - 1)
        return Call("einsum", subscripts=f"{kept[: self.second]}{kept[self.first]}{kept[self.second :]}->{kept}")


@record
class Diag(Op):
    """The transpose of `Diagonal`: a vector as the diagonal of a matrix of zeros."""

    name = "diag"
    pads_with_zeros = True
    multilinear = True
    first: int = 0
    second: int = 1

    def type_of(self, *args: Node) -> Type:
        return Type(inserted(args[0].shape, self.second, args[0].shape[self.first]))

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        return Diagonal(self.first, self.second)(g)

    def expand(self, node: Node) -> Node:
        on_diagonal = EQ(positions(node.shape, self.first), positions(node.shape, self.second))
        # Repeated along the first axis, so that the elements of a vector lie along the lanes.
        moved = [None if axis == self.first else axis - (axis > self.second) for axis in range(node.rank)]
        moved[self.second] = self.first
        return where(on_diagonal, views.arranged(node.args[0], node.shape, moved), ZERO)


@built_in("diag")
def diag(v: Node) -> Node:
    if v.rank == 1:
        return Diag()(v)
    if v.rank != 2 or v.shape[0] != v.shape[1]:
        raise ShapeError(f"diag needs a vector or a square matrix, not {describe(v.shape)}")
    return Diagonal()(v)


@built_in("trace")
def trace(M: Node) -> Node:
    """Over the first two axes, as in NumPy."""
    if M.rank < 2 or M.shape[0] != M.shape[1]:
        raise ShapeError(f"trace needs a square matrix, or two equal first axes, not {describe(M.shape)}")
    return add_up(Diagonal()(M), 0)


@record
class Triangle(Op):
    """Zeros above the `k`th diagonal of the last two axes, or below it."""

    multilinear = True
    pads_with_zeros = True
    lower: bool
    k: int

    @property
    def name(self) -> str:  # type: ignore[override]
        return "tril" if self.lower else "triu"

    def type_of(self, *args: Node) -> Type:
        if args[0].rank < 2:
            raise ShapeError(f"{self.name} needs a matrix, not {describe(args[0].shape)}")
        return args[0].type

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        return self(g)

    def expand(self, node: Node) -> Node:
        row, column = (positions(node.shape, node.rank - back) for back in (2, 1))
        is_kept = (LE if self.lower else GE)(column, ADD(row, number(self.k)) if self.k else row)
        return where(is_kept, node.args[0], ZERO)

    def as_call(self, *shapes: Shape) -> Call:
        return Call(self.name, (self.k,) if self.k else ())


@built_in("tril")
def tril(M: Node, k: Shift = 0) -> Node:
    return Triangle(True, k)(M)


@built_in("triu")
def triu(M: Node, k: Shift = 0) -> Node:
    return Triangle(False, k)(M)


@record
class OneHot(Op):
    """A new axis, with 1 at the index and 0 elsewhere. The index -1 gives only zeros."""

    name = "one_hot"
    classes: int
    axis: int = 0

    def type_of(self, *args: Node) -> Type:
        require(Element.INDEX, *args)
        return Type(inserted(args[0].shape, self.axis, self.classes))

    def test(self, node: Node) -> Node:
        """Where it is 1."""
        label = Convert(Element.REAL)(node.args[0])
        return EQ(reshape(label, resized(node.shape, self.axis, 1)), positions(node.shape, self.axis))

    def numpy(self, node: Node, *args: str) -> str:
        return f"np.moveaxis(np.equal.outer({args[0]}, np.arange({self.classes})), -1, {self.axis}).astype(float)"

    def as_call(self, *shapes: Shape) -> Call:
        return Call(self.name, (self.classes,))


@record
class Convert(Op):
    """An index as a real number, or a whole real number as an index."""

    name = "convert"
    element: Element

    def type_of(self, *args: Node) -> Type:
        return Type(args[0].shape, self.element)

    def numpy(self, node: Node, *args: str) -> str:
        return args[0]
