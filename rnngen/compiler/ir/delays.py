"""How time enters the graph.

`Delayed(delay)` is a leaf that gives, at step t, what the delay's source was at step t + offset, or its boundary value
outside the sequence. `Final(delay)` is what the delay still holds when the sequence ends, which is how `h[T]` and
`h[1]` are read. The transpose of a delay is a delay that runs the other way, and that is all that backpropagation
through time adds.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from rnngen.compiler.ir.graph import Level, Node, Op
from rnngen.compiler.ir.records import record
from rnngen.compiler.ir.types import Type
from rnngen.compiler.ordering import downstream, postorder


@dataclass(frozen=True)
class Delay:
    series: str
    offset: int  # -1 for h[t-1]. Negative delays run from the first step, positive ones from the last.
    type: Type = field(compare=False)
    probe: bool = False  # it holds zeros, and only adds the gradient by them to that by the series' state
    sweeps: tuple[int, ...] = ()  # the reverse sweeps that have transposed it, so that no two give the same delay

    @property
    def adjoint(self) -> bool:
        return bool(self.sweeps)

    @property
    def primal(self) -> "Delay":
        """The delay of the model that this one was transposed from."""
        return replace(self, offset=self.offset * (-1) ** len(self.sweeps), sweeps=())

    def transposed(self, sweep: int = 1) -> "Delay":
        return replace(self, offset=-self.offset, sweeps=(*self.sweeps, sweep))

    def __str__(self) -> str:
        return f"{'d' * len(self.sweeps)}{self.series}[t{self.offset:+}]{' probe' * self.probe}"


@record
class Feed:
    """What goes into a delay. Both have its type; the source may change less often than each step."""

    source: Node
    boundary: Node


Delays = Mapping[Delay, Feed]


@record
class DelayRead(Op):
    delay: Delay

    def type_of(self, *args: Node) -> Type:
        return self.delay.type

    @cached_property
    def key(self) -> object:
        return type(self), self.delay, str(self.delay.type), self.delay.type


class Delayed(DelayRead):
    name = "delayed"

    def level_of(self, *args: Node) -> Level:
        return Level.STEP


class Final(DelayRead):
    """Of a delay of several steps, the sum of what it holds."""

    name = "final"

    def level_of(self, *args: Node) -> Level:
        return Level.SEQUENCE


def delayed(delay: Delay) -> Node:
    return Delayed(delay)()


def final(delay: Delay) -> Node:
    return Final(delay)()


def delay_of(node: Node) -> Delay | None:
    """The delay that a node reads, at a step or at the end."""
    return node.op.delay if isinstance(node.op, DelayRead) else None


def ends_of(delays: Delays) -> list[Node]:
    """The source and the boundary of each."""
    return [end for feed in delays.values() for end in (feed.source, feed.boundary)]


def dependencies(node: Node, delays: Delays) -> tuple[Node, ...]:
    """A node's arguments, or for a read of a delay what feeds it."""
    if delay := delay_of(node):
        return delays[delay].source, delays[delay].boundary
    return node.args


def reachable(roots: Iterable[Node], delays: Delays) -> list[Node]:
    """All that the roots depend on, through delays too, with each node after its arguments."""
    return postorder(postorder(roots, lambda node: dependencies(node, delays)), lambda node: node.args)


def depending_on(chosen: Callable[[Node], bool], nodes: Sequence[Node], delays: Delays) -> set[Node]:
    """Those of `nodes` that are chosen, or depend on one that is."""
    return downstream(filter(chosen, nodes), nodes, lambda node: dependencies(node, delays))
