"""Operations on a whole sequence, or on all sequences. Delays are in `rnngen.compiler.ir.delays`."""

from collections.abc import Iterable, Sequence

from rnngen.compiler.ir.graph import Level, Node, Op, require
from rnngen.compiler.ir.ops.signature import built_in
from rnngen.compiler.ir.records import record
from rnngen.compiler.ir.types import Element, Type


@record
class SequenceLength(Op):
    name = "length"

    def type_of(self, *args: Node) -> Type:
        return Type(())

    def level_of(self, *args: Node) -> Level:
        return Level.SEQUENCE


LENGTH = SequenceLength()()  # T


@record
class SumOverRows(Op):
    """Each of its terms gets the whole of its adjoint, so they arise at the level `over`."""

    over = Level.STEP

    def type_of(self, *args: Node) -> Type:
        require(Element.REAL, *args)
        return args[0].type

    def level_of(self, *args: Node) -> Level:
        return Level(self.over - 1)

    def pull_back(self, node: Node, position: int, g: Node) -> Node:
        return g

    def push_forward(self, node: Node, tangents: Sequence[Node | None]) -> Iterable[Node]:
        return map(self, filter(None, tangents))


class Total(SumOverRows):
    """The sum over one sequence's steps."""

    name = "total"


class BatchSum(SumOverRows):
    """The sum over the sequences."""

    name = "batch_sum"
    over = Level.SEQUENCE


@built_in("total")
def total(e: Node) -> Node:
    return Total()(e)


def batch_sum(value: Node) -> Node:
    return BatchSum()(value)


# ---- Only in claims ----


@record
class Grad(Op):
    """The gradient of the loss by a named value, which may be read at another step."""

    name = "grad"

    def type_of(self, *args: Node) -> Type:
        return args[0].type

    def level_of(self, *args: Node) -> Level:
        return max(args[0].level, Level.SEQUENCE)


@built_in("grad")
def grad(v: Node) -> Node:
    return Grad()(v)
