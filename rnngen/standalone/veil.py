"""Hides from the C compiler that `a - a` and `a / a` have one operand twice, and that `0 * a` has a zero.

Each is NaN for an infinite a, which is how a stable form tells one. Under -ffast-math, a compiler that ignores the
export's pragmas would put a constant in its place.
"""

from dataclasses import replace

from rnngen.model.graph import Node, Notes, make
from rnngen.model.operations import number
from rnngen.schedule.plan import Loop


def veil(loop: Loop, notes: Notes) -> Loop:
    new: dict[Node, Node] = {}
    nodes: dict[Node, None] = {}
    for node in loop.nodes:
        if node not in loop.reads:
            args = [new.get(arg, arg) for arg in node.args]
            if (index := _telltale(node)) is not None:
                args[index] = make("opaque", [args[index]], args[index].shape, None, args[index].level)
                nodes[args[index]] = None
            new[node] = make(node.op, args, node.shape, node.attr, node.level)
            notes.inherit(new[node], node)
        nodes[new.get(node, node)] = None
    writes = tuple(replace(write, value=new.get(write.value, write.value)) for write in loop.writes)
    return replace(loop, nodes=tuple(nodes), writes=writes)


def _telltale(node: Node) -> int | None:
    """Which operand would give the result away."""
    if node.op in ("sub", "div") and node.args[0] is node.args[1]:
        return 1
    return node.args.index(number(0)) if node.op in ("mul", "div") and number(0) in node.args else None
