"""The graph that the passes hand on: all that one program computes, connected to the caller's arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delay, Delays, Feed, delay_of, ends_of, reachable
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ir.notes import Notes
from rnngen.compiler.ir.ops import views
from rnngen.compiler.schedule.lowering.operations import Call, Load
from rnngen.compiler.schedule.memory import Port


class Flow(NamedTuple):
    """The state that enters a delay, and that which leaves it."""

    entering: Port | None
    leaving: Port | None


@dataclass(frozen=True)
class Graph:
    ports: tuple[Port, ...]
    puts: Mapping[Port, Node]  # the `Put` of everything that is written to a port
    delays: Delays
    flows: Mapping[Delay, Flow]
    notes: Notes

    def roots(self, backward: bool) -> list[Node]:
        leaving = (delay for delay in self.delays if self.flows[delay].leaving and delay.adjoint == backward)
        return [*(put for port, put in self.puts.items() if port.role.backward == backward), *map(ops.delayed, leaving)]

    @cached_property
    def nodes(self) -> list[Node]:
        return reachable([*self.roots(False), *self.roots(True)], self.delays)

    @cached_property
    def forward_nodes(self) -> list[Node]:
        """What the results need, and what only the backward pass needs but cannot get by itself."""

        def is_early(node: Node) -> bool:
            if isinstance(node.op, Load | Call) and node.op.port:
                return not node.op.port.role.backward
            return isinstance(node.op, ops.DelayRead) and not node.op.delay.adjoint

        return reachable([*self.roots(False), *filter(is_early, self.nodes)], self.delays)

    @cached_property
    def users(self) -> dict[Node, list[Node | None]]:
        """None stands for a delay."""
        users: dict[Node, list[Node | None]] = {node: [] for node in self.nodes}
        for node in self.nodes:
            for arg in node.args:
                users[arg].append(node)
        for end in ends_of(self.delays):
            users.setdefault(end, []).append(None)
        return users

    def rewrite(self, change: Callable[[Node, list[Node]], Node | None]) -> "Graph":
        """`change` gets each node with its rewritten arguments, and gives its replacement if it has one."""
        new: dict[Node, Node] = {}
        for node in self.nodes:
            args = [new[arg] for arg in node.args]
            new[node] = change(node, args) or rebuilt(node, args)
        if all(new[node] is node for node in self.nodes):
            return self
        notes = Notes()
        for node in self.nodes:
            hand_down(self.notes, node, notes, new[node])
        read = set(map(delay_of, self.nodes))
        delays = {d: Feed(new[feed.source], new[feed.boundary]) for d, feed in self.delays.items() if d in read}
        puts = {port: new[put] for port, put in self.puts.items()}
        return replace(self, puts=puts, delays=delays, notes=notes).pruned()

    def pruned(self) -> "Graph":
        """Without the delays that nothing reads."""
        read = set(map(delay_of, self.nodes))
        if read.issuperset(self.delays):
            return self
        return replace(self, delays={delay: feed for delay, feed in self.delays.items() if delay in read})


def rebuilt(node: Node, args: Sequence[Node]) -> Node:
    if tuple(args) == node.args:
        return node
    if isinstance(node.op, ops.View):
        return views.view(args[0], node.shape, node.op.start, node.op.steps)
    return node.op(*args)


def hand_down(old: Notes, node: Node, notes: Notes, new: Node) -> None:
    """What is noted of a node holds for what replaces it, and its name for any value that this only rearranges."""
    notes.attribute(new, old.origins.get(node))
    if name := old.names.get(node):
        notes.names.setdefault(new, name)
        while new.op.moves_elements and len(new.args) == 1 and new.args[0].size == new.size:
            steps = list(filter(any, new.op.steps)) if isinstance(new.op, ops.View) else []
            if steps != sorted(steps, reverse=True):
                name = f"{name}_T"
            new = new.args[0]
            notes.names.setdefault(new, name)
