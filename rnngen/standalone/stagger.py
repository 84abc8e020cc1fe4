"""Cuts a step's fused loops into one loop for each costly function, to shorten the step.

A function such as tanh is a long chain of dependent instructions. In a batch, other rows fill the waits. With one
row, the chains of a fused loop queue up behind each other and fill the processor's window; apart, each loop has
independent vectors to overlap. The functions that others wait for go first. No value changes.
"""

from collections.abc import Iterator
from dataclasses import replace

from rnngen.model.graph import Node, Notes
from rnngen.ordering import postorder
from rnngen.schedule.plan import Access, Buffer, Loop, Need, Routine, Scope, Write
from rnngen.syntax.tree import UNARY

_COSTLY = frozenset((*UNARY, "pow")) - {"relu", "abs"}


def stagger(work: tuple[Loop | Routine, ...], notes: Notes) -> tuple[tuple[Loop | Routine, ...], tuple[Buffer, ...]]:
    """The new work, and the buffers that carry values from one of its loops to another."""
    staggered: list[Loop | Routine] = []
    carried: dict[Node, Buffer] = {}
    for item in work:
        if isinstance(item, Loop) and len(item.shape) == 1 and sum(node.op in _COSTLY for node in item.nodes) > 1:
            staggered += _cut(item, carried, notes)
        else:
            staggered.append(item)
    return tuple(staggered), tuple(carried.values())


def _pieces(nodes: list[Node]) -> list[list[Node]]:
    """Each costly function with what it still needs. The last piece takes all the rest."""
    waiting = dict.fromkeys(nodes, 0)  # costly functions on the longest path onward
    for node in reversed(nodes):
        for arg in (arg for arg in node.args if arg in waiting):
            waiting[arg] = max(waiting[arg], waiting[node] + (node.op in _COSTLY))
    left, pieces = dict.fromkeys(nodes), []
    for function in sorted((node for node in nodes if node.op in _COSTLY), key=lambda node: -waiting[node]):
        pieces.append(postorder([function], lambda node: [arg for arg in node.args if arg in left]))
        for node in pieces[-1]:
            del left[node]
    return [*pieces, list(left)]


def _cut(loop: Loop, carried: dict[Node, Buffer], notes: Notes) -> Iterator[Loop]:
    pieces = _pieces([node for node in loop.nodes if node not in loop.reads])
    home = {node: number for number, piece in enumerate(pieces) for node in piece}
    uses = [[arg for node in piece for arg in node.args] for piece in pieces]
    uses[-1] += [write.value for write in loop.writes]
    crossing = {
        arg: Buffer(notes.names.get(arg, arg.op), arg.shape, Scope.STEP)
        for number, used in enumerate(uses)
        for arg in used
        if home.get(arg, number) != number
    }
    carried |= crossing
    for number, piece in enumerate(pieces):
        reads = {**loop.reads, **{node: Access(buffer) for node, buffer in crossing.items() if home[node] < number}}
        # The compiler moves no load past a store that may be to the same place, so the stores come last.
        writes = list(loop.writes) if piece is pieces[-1] else []
        writes += [Write(node, Access(crossing[node]), Need.ALWAYS, exact=False) for node in piece if node in crossing]
        yield replace(loop, nodes=tuple(piece), reads=reads, writes=tuple(writes))
