"""The operations that are scheduled. Apart from views, no value here has an axis of length 1. All are reals, which
hold an index exactly.

*Free* operations are no work, and are evaluated wherever they are read: `Number`, `Arange`, `View`, and `Saved`,
`Summed` and `Array` below. *Loop* operations fuse with others over the same shape: each `Function`, `Sum`, `Largest`,
and `Select`, `Copy`, `Regroup`, `Load` and `Put` below. Their operands have that shape or are scalars. A `Call`, an
`AddRows` or a `Final` is a routine of its own. `Concat` and `Join` only mark where parts are complete, and `Delayed`
where a delay is read.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import reduce

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delay
from rnngen.compiler.ir.graph import Level, Node, Op
from rnngen.compiler.ir.ops.views import View, whole
from rnngen.compiler.ir.types import Shape, Type, common_shape, count
from rnngen.compiler.schedule.memory import Port
from rnngen.compiler.schedule.work import ELIMINATIONS, PRODUCTS, Kind


class _Same(Op):
    def type_of(self, *args: Node) -> Type:
        return args[0].type


@dataclass(frozen=True)
class Saved(_Same):
    """A forward value, as the backward pass sees it. What is computed from this is computed there."""

    name = "saved"


@dataclass(frozen=True)
class Summed(_Same):
    """A gradient sum once all sequences are in it."""

    name = "summed"
    moves_elements = True

    def level_of(self, *args: Node) -> Level:
        return Level.CALL


@dataclass(frozen=True)
class _OfPort(Op):
    port: Port
    shape: Shape  # any of the port's size, since that has no gaps

    def type_of(self, *args: Node) -> Type:
        return Type(self.shape)

    def level_of(self, *args: Node) -> Level:
        return self.port.level


class Array(_OfPort):
    """The caller's own memory."""

    name = "array"


class Load(_OfPort):
    name = "load"


@dataclass(frozen=True)
class Slot:
    """A part's place in a `Join`."""

    join: int  # tells apart the joins that share a part
    place: View


@dataclass(frozen=True)
class Put(_Same):
    name = "put"
    to: Port | Delay | Slot
    level: Level

    def level_of(self, *args: Node) -> Level:
        return self.level


@dataclass(frozen=True)
class Join(Op):
    """A `Concat` whose arguments put its parts in their places."""

    name = "join"
    shape: Shape

    def type_of(self, *args: Node) -> Type:
        return Type(self.shape)


@dataclass(frozen=True)
class Select(ops.Elementwise):
    """`p` where the `test` holds of `a` and `b`, and else `q`. So a test is never stored."""

    name = "select"
    test: ops.Compare

    def type_of(self, *args: Node) -> Type:
        return Type(reduce(common_shape, (arg.shape for arg in args)))


@dataclass(frozen=True)
class Copy(_Same):
    """Its argument in memory, with a row for each step or sequence of `level` at least."""

    name = "copy"
    level: Level = Level.CONSTANT
    for_later: bool = False  # of what a delay gives, which is gone by the next step
    summed: bool = False  # whether the engine may add up those of all sequences

    def level_of(self, *args: Node) -> Level:
        return max(self.level, args[0].level)


@dataclass(frozen=True)
class Regroup(Op):
    """A copy in which runs of axes are joined. Its loop is over the argument's shape."""

    name = "regroup"
    shape: Shape

    def type_of(self, *args: Node) -> Type:
        return Type(self.shape)


@dataclass(frozen=True)
class Call(Op):
    """A routine. `Kind` gives its operands; here an OUTER_SUM has no axis for a k of 1."""

    kind: Kind
    shape: Shape
    level: Level = Level.CONSTANT  # at least
    adjoint: int | None = None
    corners: tuple[tuple[int, int], ...] = ()
    axis: int = 0  # of a CUMSUM
    from_end: bool = False
    matrices: tuple[Shape, ...] = ()  # for an elimination: the own axes of its result and operands, even of length 1
    transposed: bool = False
    port: Port | None = None  # for a LABEL or a STATE_PASSED
    stream: int = 0  # of a DRAW
    in_training: bool = False

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.kind.name.lower()

    def type_of(self, *args: Node) -> Type:
        return Type(self.shape)

    def level_of(self, *args: Node) -> Level:
        return Level.SEQUENCE if self.kind is Kind.TOTAL else max(self.level, super().level_of(*args))


@dataclass(frozen=True)
class AddRows(Op):
    """Adds a `Summed` table, of which only the rows in use are held, to a port.

    A second argument is what has written the port before. Without one, the port is cleared first.
    """

    name = "add_rows"
    port: Port
    shape: Shape  # any of the port's size
    place: View

    def type_of(self, *args: Node) -> Type:
        return Type(self.shape)


FREE = (ops.Number, ops.Arange, View, Saved, Summed, Array)
ENDS_OF_LOOPS = (ops.Sum, ops.Largest, Regroup)  # their results are complete only once the loop is
IN_LOOPS = (ops.Function, Select, Copy, Load, Put, *ENDS_OF_LOOPS)
_ADDITIVE = (ops.Sum, ops.Concat, ops.Final, Copy, Regroup, Put, Join, *FREE)
_ADDITIVE_KINDS = (Kind.ROW_SUM, Kind.TRANSPOSE, Kind.CUMSUM)
_SERIES_WORK = 8  # of a function such as exp, in additions


def kind_of(node: Node) -> Kind | None:
    return node.op.kind if isinstance(node.op, Call) else None


def located(node: Node) -> tuple[Node, View]:
    """What holds a value, or is a number, and the view of it that the value is."""
    seen = whole(node.shape)
    while isinstance(node.op, FREE) and node.args:
        seen, node = seen.after(node.op) if isinstance(node.op, View) else seen, node.args[0]
    return node, seen


def behind_views(node: Node) -> Node:
    while isinstance(node.op, FREE) and node.args:
        node = node.args[0]
    return node


def has_address(node: Node) -> bool:
    return not isinstance(behind_views(node).op, ops.Number | ops.Arange)


def linear_places(node: Node, gradients: Container[Node]) -> Sequence[int]:
    """The places of the arguments that it is linear in, all together. Of two factors, that is one of `gradients`."""
    if isinstance(node.op, _ADDITIVE) or node.op in (ops.ADD, ops.SUB, ops.NEG) or kind_of(node) in _ADDITIVE_KINDS:
        return range(len(node.args))
    if node.op.multiplies or kind_of(node) in PRODUCTS:
        return [0 if node.args[0] in gradients else 1]
    if kind_of(node) is Kind.SOLVE:
        return [1]
    return [0] if node.op is ops.DIV else [2, 3] if isinstance(node.op, Select) else []


def work_of(node: Node) -> int:
    """Roughly, in additions."""
    if kind_of(node) in PRODUCTS:
        depth = node.args[1].shape[-1:] if kind_of(node) is Kind.PRODUCT else node.args[1].shape[node.rank - 2 : -1]
        return node.size * count(depth)
    if isinstance(node.op, Call) and node.op.kind in ELIMINATIONS:
        return node.size * int(node.op.matrices[1][-1])
    if isinstance(node.op, ops.Function) and node.op.cost is ops.Cost.SERIES:
        return node.size * _SERIES_WORK
    if isinstance(node.op, (*FREE, Put, Join, ops.Concat)):
        return 0
    return (node.args[0] if isinstance(node.op, ops.Reduction) else node).size
