"""Finds where zero times infinity could spoil a gradient.

An adjoint is zero in a branch that is not taken, behind a saturated function, at an output whose cotangent is
left out, and in an empty sequence. The forward value there may be infinite or NaN and yet harm no result, so
the backward pass must select, not multiply. Models with no such value pay nothing for it.
"""

from collections.abc import Mapping, Sequence

from rnngen.derivation.rules import Hazards
from rnngen.model.graph import Feed, Level, Line, Node, depending_on, reachable

_SELECTIONS = ("where", "min", "max", "relu")
_UNBOUNDED = ("div", "pow", "sqrt", "log", "log1p", "exp", "expm1")


class DeadValues:
    def __init__(self, nodes: Sequence[Node], lines: Mapping[Line, Feed]) -> None:
        """`nodes` come after their arguments."""
        selections = [node for node in nodes if node.op in _SELECTIONS and node.args[0].op != "given"]
        self.selected = set(reachable(selections, lines))
        self.unbounded = depending_on(_may_leave_the_reals, nodes, lines)
        self.maybe_missing = depending_on(_masked_inputs(nodes, lines).__contains__, nodes, lines)

    def hazards(self, node: Node) -> Hazards:
        selected = node in self.selected

        def factor(value: Node) -> bool:
            return value in self.unbounded or (selected and value in self.maybe_missing)

        return Hazards(factor, lambda value: factor(value) and (selected or node.level == Level.SEQUENCE))


def _may_leave_the_reals(node: Node) -> bool:
    """Whether finite arguments can give an infinity or a NaN."""
    if node.op not in _UNBOUNDED or node.level == Level.CONSTANT:
        return False
    if node.op == "pow" and node.args[1].op == "number":
        return node.args[1].attr.denominator != 1 or node.args[1].attr < 0
    return not (node.op == "div" and node.args[1].level == Level.CONSTANT)


def _masked_inputs(nodes: Sequence[Node], lines: Mapping[Line, Feed]) -> set[Node]:
    """The inputs that only one branch of a `where` reads. That is how missing values, often NaN, are skipped."""
    read: dict[Node, frozenset[Node]] = {}
    masked: set[Node] = set()
    for node in nodes:
        source = lines[node.attr].source if node.op in ("delayed", "leftover") else node
        read[node] = frozenset([node] if source.op == "input" else ()).union(*(read[arg] for arg in node.args))
        if node.op == "where":
            masked |= read[node.args[2]] ^ read[node.args[3]]
    return masked
