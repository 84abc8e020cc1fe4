"""What must hold of any graph. A node's type and level are right by construction; this checks what lies between."""

from collections.abc import Callable, Iterable

from rnngen.compiler.ir.delays import Delay, Delays, delay_of, ends_of, reachable
from rnngen.compiler.ir.graph import Level, Node, Op
from rnngen.compiler.ordering import postorder


class InvalidStage(Exception):
    """A fault in the compiler: a stage has handed on what the next may not take."""


def check(holds: object, fault: str) -> None:
    if not holds:
        raise InvalidStage(fault)


def check_graph(roots: Iterable[Node], delays: Delays, admits: Callable[[Op], bool]) -> list[Node]:
    """Returns the nodes. `admits` is the stage's vocabulary."""
    roots = list(roots)
    reads: dict[tuple[type, Delay], Node] = {}
    for node in postorder([*roots, *ends_of(delays)], lambda node: node.args):
        if delay := delay_of(node):
            check(delay in delays, f"nothing feeds {delay}")
            # Adjoints are looked up by node, so a second spelling of one read would lose its gradient.
            check(reads.setdefault((type(node.op), delay), node) is node, f"{delay} is read with two types")
            for end in (delays[delay].source, delays[delay].boundary):
                check(end.shape == node.shape, f"{end} feeds {delay}, which is {node.type}")
            check(delays[delay].boundary.level < Level.STEP, f"the boundary of {delay} changes with the step")
    nodes = reachable(roots, delays)
    for node in nodes:
        if not admits(node.op):
            raise InvalidStage(f"{node} does not belong in this stage")
    return nodes
