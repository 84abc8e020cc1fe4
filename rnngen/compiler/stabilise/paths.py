"""The paths along which a value's size passes to other values."""

from collections.abc import Sequence

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delay
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.ops import bare, constant
from rnngen.compiler.ir.types import Element
from rnngen.compiler.model.graph import Model
from rnngen.compiler.ordering import postorder
from rnngen.compiler.stabilise.functions import argument, beside_one, is_one

_PICKS = (ops.Define, ops.Slice, ops.Reshape)
# Each of these has a form in `scaled`. Any other function is computed as written, from plain values.
_FOLLOWED = (ops.DIV, ops.NEG, ops.ABS, ops.RELU, ops.MIN, ops.MAX, ops.SQRT, ops.STOP_GRAD)


class Paths:
    def __init__(self, model: Model, for_reading: bool) -> None:
        """`for_reading` keeps to picks within a sequence that has steps."""
        self.delays, self.for_reading = model.delays, for_reading
        self.probabilities: set[Node] = set()  # those for which 1 - p has a form of its own
        for node in postorder(model.nodes(), self.picked_from):
            is_picked = not self.probabilities.isdisjoint(self.picked_from(node))
            is_source = node.op is ops.SIGMOID if for_reading else is_probability(node)
            if node.level > Level.CONSTANT and (is_source or is_picked):
                self.probabilities.add(node)

    def operands(self, node: Node) -> Sequence[Node]:
        """The values whose size passes into this one's. For a read of another step, the boundary value comes last."""
        if self.for_reading:
            return self.picked_from(node)
        if isinstance(node.op, ops.DelayRead):
            return self.delays[node.op.delay].source, self.boundary(node)
        return [node.args[place] for place in scaled_arguments(node)]

    def boundary(self, read: Node) -> Node:
        """Where no state is passed in its place."""
        value = self.delays[delay_read(read)].boundary
        is_replaced = isinstance(value.op, ops.Where) and isinstance(value.args[0].args[0].op, ops.StatePassed)
        return value.args[2] if is_replaced else value

    def picked_from(self, node: Node) -> Sequence[Node]:
        """The one value whose elements these are, if there is one."""
        if isinstance(node.op, ops.DelayRead):
            return () if self.for_reading and isinstance(node.op, ops.Delayed) else (self.delays[node.op.delay].source,)
        if (pick := one_hot_pick(node)) and (self.has_a_class(pick[0]) or not self.for_reading):
            return pick[1:]
        return node.args if (isinstance(node.op, _PICKS) if self.for_reading else is_move(node)) else ()

    def has_a_class(self, hot: Node) -> bool:
        """Whether a value is one-hot for certain. At t-k, or at the end of no steps, it may be all zeros."""
        label = bare(hot).args[0] if isinstance(bare(hot).op, ops.OneHot) else None
        if label and self.for_reading and isinstance(label.op, ops.Final):
            label = self.delays[label.op.delay].source
        return label is not None and isinstance(label.op, ops.Input) and not label.op.has_gaps

    def complemented(self, node: Node) -> Node | None:
        """The probability p of 1 - p."""
        if node.op is ops.SUB:
            return node.args[1] if is_one(node.args[0]) and node.args[1] in self.probabilities else None
        added = beside_one(node) if node.op is ops.ADD else None
        return added and self.negated_probability(added)

    def negated_probability(self, node: Node) -> Node | None:
        """The probability p of -p."""
        taken = argument(node, ops.NEG)
        return taken if taken in self.probabilities else None


def delay_read(read: Node) -> Delay:
    assert isinstance(read.op, ops.DelayRead)
    return read.op.delay


def is_probability(node: Node) -> bool:
    return node.op is ops.SIGMOID or isinstance(node.op, ops.Softmax)


def has_a_tail(node: Node) -> bool:
    """Whether it fades as an exponential does on one side, like softplus."""
    return isinstance(node.op, ops.Function) and bool(node.op.tail)


def is_move(node: Node) -> bool:
    """Whether each element is one of its only argument's."""
    return node.op.moves_elements and len(node.args) == 1


def is_product(node: Node) -> bool:
    """Of two values, with or without a sum over shared axes."""
    if isinstance(node.op, ops.Convolution):
        return node.op.gives == ops.Part.OUTPUT
    return node.op is ops.MUL or isinstance(node.op, ops.MatrixProduct | ops.Contract)


def is_sum(node: Node) -> bool:
    if isinstance(node.op, ops.Contract):
        return not set(node.op.left) <= set(node.op.result)
    if is_product(node):
        return isinstance(node.op, ops.MatMul | ops.Convolution)
    return node.op in (ops.ADD, ops.SUB) or isinstance(node.op, ops.Sum | ops.Cumsum | ops.SumRuns | ops.Total)


def picks_elements(node: Node) -> bool:
    """Whether each element is zero or one of a real argument's, and their values play no part in the choice."""
    return node.op.moves_elements or node.op.pads_with_zeros or isinstance(node.op, ops.Where)


def scaled_arguments(node: Node) -> Sequence[int]:
    """The places of the arguments whose size passes into the result."""
    is_arithmetic = is_product(node) or is_sum(node) or node.op in _FOLLOWED or isinstance(node.op, ops.Extreme)
    if is_arithmetic or picks_elements(node):
        return [place for place, arg in enumerate(node.args) if arg.type.element is Element.REAL]
    return (0,) if node.op is ops.POW else ()


def one_hot_pick(node: Node) -> tuple[Node, Node] | None:
    """The y and the v of dot(y, v), or of an einsum that sums v along y."""
    if isinstance(node.op, ops.Contract):
        pairs = [node.args[::turn] for turn in (1, -1) if node.op.operands[::turn][0] not in node.op.result]
    elif isinstance(node.op, ops.Sum) and (terms := bare(node.args[0])).op is ops.MUL:
        pairs = [terms.args, terms.args[::-1]] if terms.args[0].shape == terms.args[1].shape else []
    else:
        return None
    return next(((hot, other) for hot, other in pairs if isinstance(bare(hot).op, ops.OneHot) and hot.rank == 1), None)


def picked_like(pick: Node, hot: Node, value: Node) -> Node:
    """What `pick` takes by its operand `hot`, but from another value."""
    if isinstance(pick.op, ops.Sum):
        return ops.dot(hot, value)
    return pick.op(hot, value) if bare(pick.args[0]) is bare(hot) else pick.op(value, hot)


def divisor(node: Node) -> Node | None:
    if node.op is ops.POW and (constant(node.args[1]) or 0) < 0:
        return node.args[0]
    return node.args[1] if node.op is ops.DIV else None


def has_a_constant_base(node: Node) -> bool:
    """Whether this is an exponential such as 2**a."""
    if node.op is not ops.POW or node.args[0].level > Level.CONSTANT:
        return False
    return (constant(node.args[0]) or 0) > 0 or bare(node.args[0]).op in (ops.EXP, ops.Pi())
