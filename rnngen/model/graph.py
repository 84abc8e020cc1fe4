"""The graph in which the forward pass, its adjoint and their lowered form are all written.

Nodes are immutable and interned, so equal expressions are one object and the graph has no cycle.
Time enters through delay lines. `delayed(line)` is a leaf that gives, at step t, what the line's source
was at step t + offset, or its boundary value outside the sequence. `leftover(line)` is what the line
still holds when the sequence ends, which is how `h[T]` and `h[1]` are read. The transpose of a delay
line is a delay line that runs the other way, and that is all that backpropagation through time adds.

========================================  =========  ====================================================
op                                        args       attr
========================================  =========  ====================================================
number                                               its `Fraction`
pi, eye, length (`T`)
param, fixed, input                                  the name
label (a one-hot input's integer)                    the name
given (1 if the caller passed the state)             the series
cotangent (arrives at an output)                     the output
delayed, leftover                                    the `Line`
define (its argument, named)              a          the name
onehot (zeros for the label -1)           label
argmax (the label of a largest element)   a
add, sub, mul, div, pow, min, max         a, b       these and the next four rows broadcast as in NumPy
neg, stop_grad, each of `UNARY`           a
where                                     a, b, p, q the test of a and b: lt, le, gt or ge
surrogate                                 v, like
times (g * d, but 0 where g is 0)         g, d
capped (e, kept moderate where f is 0)    e, f       so that f * exp(e) is 0 there, with finite gradients
broadcast, reshape (adds or drops 1s)     a
transpose, diag, diagonal                 a
slice                                     a          (axis, start); the node's shape gives the length
pad (a, with zeros around it)             a          (axis, start)
concat                                    parts      the axis
sum, largest (which has no gradient)      a          the axis, or None for all
cumsum                                    a          whether it runs from the end
repeat, pool (sums each run of n)         a          n
matmul (matrix by vector or by matrix)    a, b       which of the two is an adjoint, if either is; its
outer                                     a, b       zeros then give zero terms, as in `times`
softmax, log_softmax, logsumexp           a
total (over one sequence's steps)         a
batch_sum (over the sequences)            a
grad (in claims)                          a          a define, delayed, leftover or declared value
exists (in claims: 1 if step t + k does)             k
========================================  =========  ====================================================
"""

import math
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from rnngen.errors import Span
from rnngen.ordering import postorder
from rnngen.syntax.tree import UNARY, Claim, Source

Shape = tuple[int, ...]
ELEMENTWISE = frozenset((*UNARY, "add", "sub", "mul", "div", "pow", "min", "max", "neg", "where"))
ELEMENTWISE |= {"stop_grad", "surrogate", "times", "capped"}


class Level(IntEnum):
    """How often a value changes."""

    CONSTANT = 0
    CALL = 1  # depends on the parameters alone
    SEQUENCE = 2
    STEP = 3


@dataclass(frozen=True, eq=False)
class Node:
    op: str
    args: tuple["Node", ...]
    attr: Any
    shape: Shape
    level: Level

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        attr = "" if self.attr is None else f" {self.attr}"
        return f"<{self.op}{attr}({', '.join(arg.op for arg in self.args)}) {list(self.shape)} {self.level.name}>"


_interned: "WeakValueDictionary[tuple, Node]" = WeakValueDictionary()
_interning = threading.Lock()


def make(op: str, args: Sequence[Node], shape: Shape, attr: Any = None, level: Level | None = None) -> Node:
    """The one node with these parts. Unless `level` is given, it changes as often as its arguments."""
    if level is None:
        level = max((arg.level for arg in args), default=Level.CONSTANT)
    key = (op, tuple(map(id, args)), attr, shape, level)
    with _interning:
        return _interned.setdefault(key, Node(op, tuple(args), attr, shape, level))


def with_args(node: Node, args: Sequence[Node]) -> Node:
    """The same operation on other arguments of the same shapes."""
    own_level = not args or node.op in ("define", "total", "batch_sum")
    return make(node.op, args, node.shape, node.attr, node.level if own_level else None)


def bare(node: Node) -> Node:
    """The node behind any names."""
    while node.op == "define":
        node = node.args[0]
    return node


@dataclass(frozen=True)
class Line:
    series: str
    offset: int  # -1 for h[t-1]. Negative lines run from the first step, positive ones from the last.
    adjoint: bool = False
    probe: bool = False  # it holds zeros, and only adds the gradient by them to that by the series' state

    def transposed(self) -> "Line":
        return Line(self.series, -self.offset, not self.adjoint, self.probe)


@dataclass(frozen=True)
class Feed:
    """What goes into a line. Both have the line's shape; the source may change less often than each step."""

    source: Node
    boundary: Node


@dataclass(frozen=True)
class State:
    """An entry of `state`. When passed in, it is added to the boundary of each line that it `covers`."""

    line: Line  # the longest line of the series: what it holds at the end is the state passed out
    shape: Shape  # of one step
    classes: int | None  # for a one-hot input, whose state is its labels
    extends: str | None = None  # the entry whose range this one widens; the caller sees only that one

    @property
    def has_gradient(self) -> bool:
        return not self.classes and not self.extends

    def covers(self, line: Line) -> bool:
        forward = line.transposed() if line.adjoint else line
        return forward.series == self.line.series and forward.offset * self.line.offset > 0


def dependencies(node: Node, lines: Mapping[Line, Feed]) -> tuple[Node, ...]:
    """A node's arguments, or for the ends of a line what feeds it."""
    if node.op in ("delayed", "leftover"):
        return lines[node.attr].source, lines[node.attr].boundary
    return node.args


def reachable(roots: Iterable[Node], lines: Mapping[Line, Feed]) -> list[Node]:
    """All that the roots depend on, through lines too, with each node after its arguments."""
    return postorder(postorder(roots, lambda node: dependencies(node, lines)), lambda node: node.args)


def depending_on(chosen: Callable[[Node], bool], nodes: Sequence[Node], lines: Mapping[Line, Feed]) -> set[Node]:
    """Those of `nodes` that are chosen, or depend on one that is."""
    users: dict[Node, list[Node]] = {}
    for node in nodes:
        for needed in dependencies(node, lines):
            users.setdefault(needed, []).append(node)
    return set(postorder(filter(chosen, nodes), lambda node: users.get(node, ())))


@dataclass(frozen=True)
class Origin:
    """The equation that a node computes part of, or part of the gradient of."""

    text: str
    span: Span
    backward: bool = False


@dataclass
class Notes:
    """What people call the nodes, for messages and for the generated code. Nothing computed depends on it."""

    names: dict[Node, str] = field(default_factory=dict)
    origins: dict[Node, Origin] = field(default_factory=dict)

    def copy(self) -> "Notes":
        return Notes(dict(self.names), dict(self.origins))

    def attribute(self, root: Node, origin: Origin | None) -> None:
        """Give `origin` to the parts of `root` that have none."""
        if origin:
            for node in postorder([root], lambda n: () if n in self.origins else n.args):
                self.origins.setdefault(node, origin)

    def inherit(self, new: Node, old: Node) -> None:
        self.attribute(new, self.origins.get(old))
        if old in self.names:
            self.names.setdefault(new, self.names[old])


class Carried(NamedTuple):
    """How a stable form reads a value at another step as `factor * exp(exponent)`."""

    factor: Node
    exponent: Node
    inside: Node  # positive if there is such a step
    given: Node  # positive if the caller's state stands for the steps outside
    probe: Node  # a change to that state, where it is left to a boundary value that the scaled lines carry


@dataclass(frozen=True)
class Identity:
    """One step from the equations as written to their stable forms: two nodes with equal values and gradients."""

    left: Node
    right: Node
    operands: tuple[Node, ...]  # it holds whatever these are
    carried: Carried | None = None  # if `left` reads another step


@dataclass(frozen=True)
class Model:
    source: Source
    values: Mapping[str, Node]  # every name in the file: a `define`, or a declared value
    lines: Mapping[Line, Feed]
    states: Mapping[str, State]
    claims: tuple[tuple[Claim, Node, Node], ...]
    notes: Notes = field(repr=False)
    identities: tuple[Identity, ...] = field(default=(), repr=False)

    def nodes(self) -> list[Node]:
        """Those of the equations and the boundary values, each after its arguments."""
        ends = (node for feed in self.lines.values() for node in (feed.source, feed.boundary))
        return reachable([*self.values.values(), *ends], self.lines)

    @property
    def outputs(self) -> dict[str, Node]:
        return {name: self.values[name] for name in self.source.outputs}

    @property
    def loss(self) -> Node | None:
        """The loss of one sequence."""
        loss = self.values.get("loss")
        if loss is not None and loss.level == Level.STEP:
            return make("total", [loss], (), level=Level.SEQUENCE)
        return loss
