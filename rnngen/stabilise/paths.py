"""The paths along which a value's size passes to other values."""

from collections.abc import Sequence

from rnngen.model.graph import Level, Model, Node, bare
from rnngen.stabilise.functions import argument, beside_one, is_one
from rnngen.stabilise.scaled import constant
from rnngen.ordering import postorder

READS = ("delayed", "leftover")
_PICKS = ("define", "slice", "reshape")
MOVES = (*_PICKS, "transpose", "broadcast", "repeat", "diagonal")
PRODUCTS = ("mul", "matmul", "outer")
SUMS = ("add", "sub", "sum", "cumsum", "total", "matmul")
_FOLLOWED = {*MOVES, *PRODUCTS, *SUMS, "div", "concat", "diag", "neg", "abs", "relu", "min", "max", "sqrt", "stop_grad"}


class Paths:
    def __init__(self, model: Model, for_reading: bool) -> None:
        """`for_reading` keeps to picks within a sequence that has steps."""
        self.lines, self.for_reading = model.lines, for_reading
        sources = ("sigmoid",) if for_reading else ("sigmoid", "softmax")
        self.probabilities: set[Node] = set()  # those for which 1 - p has a form of its own
        for node in postorder(model.nodes(), self.picked_from):
            is_picked = not self.probabilities.isdisjoint(self.picked_from(node))
            if node.level > Level.CONSTANT and (node.op in sources or is_picked):
                self.probabilities.add(node)

    def operands(self, node: Node) -> Sequence[Node]:
        """The values whose size passes into this one's. For a read of another step, the boundary value comes last."""
        if self.for_reading:
            return self.picked_from(node)
        if node.op in READS:
            return self.lines[node.attr].source, self.boundary(node)
        return [node.args[place] for place in scaled_arguments(node)]

    def boundary(self, read: Node) -> Node:
        """Where no state is passed in its place."""
        value = self.lines[read.attr].boundary
        return value.args[3] if value.op == "where" and value.args[0].op == "given" else value

    def picked_from(self, node: Node) -> Sequence[Node]:
        """The one value whose elements these are, if there is one."""
        if node.op in READS:
            return () if self.for_reading and node.op == "delayed" else (self.lines[node.attr].source,)
        if (pick := one_hot_pick(node)) and (self.has_a_class(pick[0]) or not self.for_reading):
            return pick[1:]
        return node.args if node.op in (_PICKS if self.for_reading else MOVES) else ()

    def has_a_class(self, hot: Node) -> bool:
        """Whether a value is one-hot for certain. At t-k, or at the end of no steps, it may be all zeros."""
        label = argument(hot, "onehot")
        return label is not None and label.op in (("label", "leftover") if self.for_reading else ("label",))

    def complemented(self, node: Node) -> Node | None:
        """The probability p of 1 - p."""
        if node.op == "sub":
            return node.args[1] if is_one(node.args[0]) and node.args[1] in self.probabilities else None
        added = beside_one(node) if node.op == "add" else None
        return added and self.negated_probability(added)

    def negated_probability(self, node: Node) -> Node | None:
        """The probability p of -p."""
        taken = argument(node, "neg")
        return taken if taken in self.probabilities else None


def scaled_arguments(node: Node) -> Sequence[int]:
    """The places of the arguments whose size passes into the result."""
    return range(len(node.args)) if node.op in _FOLLOWED else {"pow": (0,), "where": (2, 3)}.get(node.op, ())


def one_hot_pick(node: Node) -> tuple[Node, Node] | None:
    """The y and the v of dot(y, v)."""
    factors = bare(node.args[0]).args if node.op == "sum" and bare(node.args[0]).op == "mul" else ()
    for hot, other in (factors, factors[::-1]) if factors else ():
        if bare(hot).op == "onehot" and hot.shape == other.shape:
            return hot, other
    return None


def divisor(node: Node) -> Node | None:
    if node.op == "pow" and (constant(node.args[1]) or 0) < 0:
        return node.args[0]
    return node.args[1] if node.op == "div" else None


def has_a_constant_base(node: Node) -> bool:
    """Whether this is an exponential such as 2**a."""
    if node.op != "pow" or node.args[0].level > Level.CONSTANT:
        return False
    return (constant(node.args[0]) or 0) > 0 or bare(node.args[0]).op in ("exp", "pi")
