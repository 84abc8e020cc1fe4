"""Finds the values that are built from exponentials, and the logarithms and quotients that read them.

A value's size can be followed from each exponential through products, sums, picks and delays. To follow all of them
would put whole networks in scaled arithmetic, since every gate is an exponential. So the trail ends where the size is
no longer an exponential's doing: `_kind` has those rules.
"""

from collections.abc import Collection, Sequence
from enum import Flag, auto
from functools import reduce
from operator import or_

from rnngen.model.graph import Level, Model, Node, bare, depending_on
from rnngen.model.stabilise.functions import argument, beside_one, is_one
from rnngen.model.stabilise.scaled import constant
from rnngen.ordering import components, postorder

READS = ("delayed", "leftover")
MOVES = ("define", "slice", "reshape", "transpose", "broadcast", "repeat", "diagonal")
_PRODUCTS = ("mul", "matmul", "outer")
_FOLLOWED = {*MOVES, *_PRODUCTS, "div", "add", "sub", "sum", "cumsum", "total", "concat", "diag"}
_FOLLOWED |= {"neg", "abs", "relu", "min", "max", "sqrt", "stop_grad"}


class Kind(Flag):
    PLAIN = 0
    EXPONENTIAL = auto()  # it may be too small for its type
    HUGE = auto()  # or too large
    OF_DATA = auto()  # one of its exponentials reads more than parameters
    CARRIED = auto()  # it is in proportion to such a value at another step
    SIGNAL = auto()  # its exponentials only weigh an activation, as gates and attention do
    RECIPROCAL = auto()  # to multiply by it is to divide


class Exponentials:
    def __init__(self, model: Model, quotients: Collection[Node], for_reading: bool) -> None:
        """`quotients` are the sigmoids that were written as such. `for_reading` follows only picks of probabilities."""
        self.lines, self.quotients, self.for_reading = model.lines, quotients, for_reading
        nodes = model.nodes()
        of_params = depending_on(lambda node: node.op == "param", nodes, self.lines)
        self.activations = {node for node in of_params if node.level > Level.CALL and not _is_magnitude(bare(node))}
        self.sigmoids: set[Node] = set()  # and what is picked from them
        for node in postorder(nodes, self.picked_from):
            if node.level > Level.CONSTANT and (
                node.op == "sigmoid" or not self.sigmoids.isdisjoint(self.picked_from(node))
            ):
                self.sigmoids.add(node)
        rank = {node: place for place, node in enumerate(nodes)}
        self.groups = [sorted(group, key=rank.__getitem__) for group in components(nodes, self.operands)]
        self.fed_back = set(postorder((n for group in self.groups if len(group) > 1 for n in group), self.operands))
        self.kinds = self._kinds(set(nodes))
        # The gates behind an activation have no bearing on a quotient that it is only the top of.
        self.kinds = self._kinds(set(postorder((read for node in nodes for read in self._reads(node)), self._bearing)))

    def __contains__(self, node: Node | None) -> bool:
        return node is not None and bool(self.kinds.get(node))

    def is_logarithm(self, node: Node) -> bool:
        """Whether this is the `log` or `log1p` of a value that is built from exponentials, and needs to know it."""
        if node.op == "log1p":
            return Kind.HUGE in self.kinds[node.args[0]] or self.negated_sigmoid(node.args[0]) is not None
        return node.op == "log" and node.args[0] in self

    def is_quotient(self, node: Node) -> bool:
        """Whether this divides by a value that is built from exponentials, in any spelling."""
        if node.op in _PRODUCTS and all(arg in self for arg in node.args):
            return Kind.RECIPROCAL | Kind.HUGE in self.kinds[node.args[0]] | self.kinds[node.args[1]]
        return not self.for_reading and _divisor(node) in self

    def complemented(self, node: Node) -> Node | None:
        """The sigmoid p of 1 - p."""
        if node.op == "sub":
            return node.args[1] if is_one(node.args[0]) and node.args[1] in self.sigmoids else None
        added = beside_one(node) if node.op == "add" else None
        return added and self.negated_sigmoid(added)

    def negated_sigmoid(self, node: Node) -> Node | None:
        """The sigmoid p of -p."""
        taken = argument(node, "neg")
        return taken if taken in self.sigmoids else None

    def one_hot_pick(self, node: Node) -> tuple[Node, Node] | None:
        """The y and the v of dot(y, v)."""
        factors = bare(node.args[0]).args if node.op == "sum" and bare(node.args[0]).op == "mul" else ()
        for hot, other in (factors, factors[::-1]) if factors else ():
            if bare(hot).op == "onehot" and hot.shape == other.shape:
                return hot, other
        return None

    def has_a_class(self, hot: Node) -> bool:
        """Whether a value is one-hot for certain. At t-k, or at the end of no steps, it may be all zeros."""
        label = argument(hot, "onehot")
        return label is not None and label.op in (("label", "leftover") if self.for_reading else ("label",))

    def picked_from(self, node: Node) -> Sequence[Node]:
        """The one value whose elements these are, if there is one."""
        if node.op in READS:
            return () if self.for_reading and node.op == "delayed" else (self.lines[node.attr].source,)
        if (pick := self.one_hot_pick(node)) and (self.has_a_class(pick[0]) or not self.for_reading):
            return pick[1:]
        return node.args if node.op in (MOVES[:3] if self.for_reading else MOVES) else ()

    def operands(self, node: Node) -> Sequence[Node]:
        """The values whose size passes into this one's."""
        if self.for_reading or node.op in READS:
            return self.picked_from(node)
        return [node.args[place] for place in scaled_arguments(node)]

    def _reads(self, node: Node) -> list[Node]:
        """What this takes the logarithm of or divides by, with the exponentials that it divides."""
        if node.op in ("log", "log1p"):
            return [node.args[0]]
        if not self.is_quotient(node):
            return []
        divisors = [arg for arg in node.args if arg is _divisor(node) or Kind.RECIPROCAL in self.kinds[arg]]

        def weighed(value: Node) -> Sequence[Node]:
            return self._bearing(value) if Kind.SIGNAL in self.kinds[value] and value.op not in READS else ()

        tops = postorder(node.args, weighed)
        weights = (top for top in tops if Kind.SIGNAL not in self.kinds[top])
        return [*divisors, *(top for top in weights if top in node.args or Kind.HUGE in self.kinds[top])]

    def _bearing(self, node: Node) -> Sequence[Node]:
        return self.operands(node) if node in self else ()

    def _kinds(self, counted: Collection[Node]) -> dict[Node, Kind]:
        """With the exponentials that are not `counted` taken for plain values."""
        kinds: dict[Node, Kind] = {}
        for group in self.groups:
            kinds |= dict.fromkeys(group, Kind.PLAIN)
            # A recurrence is all that may reach it, and then loses what its rules stop on the way round.
            for hopeful in (True, False)[len(group) == 1 :]:
                before = None
                while before != (before := [kinds[node] for node in group]):
                    for node in group:
                        kind = self._source(node) if node in counted else None
                        kind = kind or self._kind(node, [kinds[arg] for arg in self.operands(node)], hopeful)
                        if node.op in READS and len(group) > 1:
                            kind = kind | kinds[node] if hopeful else kind & kinds[node]
                        kinds[node] = kind if Kind.EXPONENTIAL in kind else Kind.PLAIN
        return kinds

    def _source(self, node: Node) -> Kind | None:
        """Of an exponential itself."""
        kind = Kind.EXPONENTIAL | Kind.OF_DATA if node.level > Level.CALL else Kind.EXPONENTIAL
        if node.level == Level.CONSTANT:
            return None
        if node.op in ("sigmoid", "softmax") or self.complemented(node):
            return kind | Kind.RECIPROCAL if node in self.quotients and not self.for_reading else kind
        if self.for_reading or not (node.op in ("exp", "expm1") or has_a_constant_base(node)):
            return None
        # In exp(a - max(a, b)) the author has chosen a scale already.
        exponent = bare(node.args[-1])
        taken = exponent.args[-1] if exponent.op in ("sub", "neg") else None
        is_scaled = taken and bare(argument(taken, "stop_grad") or taken).op == "max"
        return Kind.EXPONENTIAL if is_scaled else kind | Kind.HUGE

    def _kind(self, node: Node, operands: Sequence[Kind], hopeful: bool) -> Kind:
        kind = reduce(or_, operands, Kind.PLAIN)
        if not kind:
            return kind
        if node.op in READS:
            return kind | Kind.CARRIED
        if _divisor(node) and operands[-1]:
            top = operands[0] & ~Kind.RECIPROCAL if node.op == "div" else Kind.PLAIN
            return (top or Kind.RECIPROCAL) | (operands[-1] & Kind.OF_DATA) | Kind.EXPONENTIAL | Kind.HUGE
        if node.op in _PRODUCTS and all(operands):
            kind &= ~Kind.RECIPROCAL
        elif node.op in (*_PRODUCTS, "div") and node.args[bool(operands[0])] in self.activations:
            kind |= Kind.SIGNAL
        if hopeful:
            return kind
        if Kind.SIGNAL in kind and _is_square(node):  # a norm of activations
            return Kind.PLAIN
        if node.op == "min" and not all(operands):
            return kind & ~Kind.HUGE
        return Kind.PLAIN if node.op in ("add", "sub", "max") and self._is_kept_in_range(node, operands) else kind

    def _is_kept_in_range(self, node: Node, terms: Sequence[Kind]) -> bool:
        """Whether a sum or a maximum has an ordinary term to keep it from vanishing, and none that may overflow.

        In a recurrence, the exponential of a parameter is ordinary too: that is how a variance is kept positive.
        """
        special, huge = Kind.EXPONENTIAL, Kind.HUGE
        if node in self.fed_back and node.level > Level.CALL:
            special, huge = Kind.OF_DATA | Kind.CARRIED, Kind.HUGE | Kind.OF_DATA
        may_overflow = any(huge in term and Kind.SIGNAL not in term for term in terms)
        return not may_overflow and not all(term & special for term in terms)


def scaled_arguments(node: Node) -> Sequence[int]:
    """The places of the arguments whose size passes into the result."""
    return range(len(node.args)) if node.op in _FOLLOWED else {"pow": (0,), "where": (2, 3)}.get(node.op, ())


def has_a_constant_base(node: Node) -> bool:
    """Whether this is an exponential such as 2**a."""
    if node.op != "pow" or node.args[0].level > Level.CONSTANT:
        return False
    return (constant(node.args[0]) or 0) > 0 or bare(node.args[0]).op in ("exp", "pi")


def _divisor(node: Node) -> Node | None:
    if node.op == "pow" and (constant(node.args[1]) or 0) < 0:
        return node.args[0]
    return node.args[1] if node.op == "div" else None


def _is_square(node: Node) -> bool:
    if node.op == "pow":
        return constant(node.args[1]) == 2
    return node.op == "mul" and bare(node.args[0]) is bare(node.args[1])


def _is_magnitude(node: Node) -> bool:
    return node.op in ("softplus", "relu", "abs", "sqrt") or _is_square(node)
