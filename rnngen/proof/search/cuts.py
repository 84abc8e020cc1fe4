"""The unknowns of a goal, and the order in which they are computed."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delays
from rnngen.compiler.ir.graph import Node
from rnngen.proof.kernel.algebra.polynomial import Atom, Poly, all_atoms
from rnngen.proof.kernel.notation import STEP
from rnngen.proof.kernel.operations import inverse_read_by, plainest
from rnngen.proof.samples.numeric import passes


class Cut(NamedTuple):
    """A node at the step `anchor + offset`. The anchor is t, T, s for the step of a total, or 0."""

    node: Node
    anchor: str
    offset: int

    @staticmethod
    def of(value: Atom) -> "Cut":
        step = value.args[1]
        anchors = sorted("t" if v is STEP else "T" if v.op == "size" else "s" for v in step.atoms)
        return Cut(value.attr.node, "".join(anchors) or "0", int(step.offset))

    def has(self, value: Atom) -> bool:
        return Cut.of(value) == self


def cuts_in(u: Poly) -> list[Cut]:
    return list(dict.fromkeys(Cut.of(v) for v in all_atoms(u, bound=True) if v.op == "value"))


class Position(NamedTuple):
    rank: int  # of the node's pass
    direction: int  # of that pass in time
    place: int  # within a step of it
    recurs: bool


Order = Mapping[Node, Position]


def positions(roots: Sequence[Node], delays: Delays) -> Order:
    """What an earlier root needs comes before what only a later one does."""
    order = {
        node: Position(rank, direction, place, len(group) > 1)
        for rank, (direction, group) in enumerate(passes(roots, delays))
        for place, node in enumerate(group)
    }
    # The kernel writes a function of a matrix in unknowns that the graph need not have.
    for node in [node for node in order if isinstance(node.op, ops.MatrixFunction)]:
        unknown = inverse_read_by(node) if isinstance(node.op, ops.Solve) else node
        order.setdefault(plainest(unknown)[0], order[node])
    return order


def latest_first(cuts: Iterable[Cut], order: Order, first: Collection[Node] = ()) -> list[Cut]:
    """Each before all that it is computed from."""

    def lateness(cut: Cut) -> tuple[bool, int, int, int]:
        rank, direction, place, _ = order[cut.node]
        offset = cut.offset - (cut.anchor == "0") if cut.offset or cut.anchor != "0" else 0
        return cut.node in first, rank, direction * offset, place

    return sorted(cuts, key=lateness, reverse=True)
