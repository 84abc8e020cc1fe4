"""A model as a graph of typed operations (see `rnngen.compiler.ir`), with its delays and its state."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delay, Delays, Feed, ends_of, reachable
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.notes import Notes
from rnngen.compiler.ir.types import Shape
from rnngen.compiler.syntax.tree import Claim, Source


@dataclass(frozen=True)
class State:
    """An entry of `state`. When passed in, it is added to the boundary of each delay that it `covers`."""

    delay: Delay  # the longest of the series: what it holds at the end is the state passed out
    classes: int | None = None  # for indices, and for a one-hot input, whose state is its labels
    extends: str | None = None  # the entry whose range this one widens; the caller sees only that one

    @property
    def shape(self) -> Shape:
        """Of one step."""
        return self.delay.type.shape

    @property
    def has_gradient(self) -> bool:
        return not self.classes and not self.extends

    def covers(self, delay: Delay) -> bool:
        return delay.series == self.delay.series and delay.primal.offset * self.delay.offset > 0


class Carried(NamedTuple):
    """How a stable form reads a value at another step as `factor * exp(exponent)`."""

    factor: Node
    exponent: Node
    inside: Node  # positive if there is such a step
    state_passed: Node  # positive if the caller's state stands for the steps outside
    probe: Node  # a change to that state, where it is left to a boundary value that the scaled delays carry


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
    values: Mapping[str, Node]  # every name in the file: a `Define`, or a declared value
    delays: Delays
    states: Mapping[str, State]
    claims: tuple[tuple[Claim, Node, Node], ...]
    notes: Notes = field(repr=False)
    identities: tuple[Identity, ...] = field(default=(), repr=False)
    workings: Mapping[str, Node] = field(default_factory=dict, repr=False)  # the names that serve only the claims
    working_delays: Delays = field(default_factory=dict, repr=False)
    classes: Mapping[str, int] = field(default_factory=dict, repr=False)  # what each of the source's indices lies below

    def nodes(self) -> list[Node]:
        """Those of the equations and the boundary values, each after its arguments."""
        return reachable([*self.values.values(), *ends_of(self.delays)], self.delays)

    def rewritten(self, new: Mapping[Node, Node], notes: Notes) -> "Model":
        """With each of its `nodes` replaced. The claims are left out, since they are about the old ones."""
        values = {name: new[node] for name, node in self.values.items()}
        delays = {delay: Feed(new[feed.source], new[feed.boundary]) for delay, feed in self.delays.items()}
        return replace(self, values=values, delays=delays, claims=(), notes=notes)

    @property
    def delays_with_workings(self) -> Delays:
        return {**self.delays, **self.working_delays}

    @property
    def outputs(self) -> dict[str, Node]:
        return {name: self.values[name] for name in self.source.outputs}

    @property
    def loss(self) -> Node | None:
        """The loss of one sequence."""
        loss = self.values.get(self.source.loss)
        return ops.total(loss) if loss is not None and loss.level == Level.STEP else loss
