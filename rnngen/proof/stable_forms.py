"""Proves that the stable forms which the compiler puts into a model equal its equations as written."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rnngen.model import operations as ops
from rnngen.model.graph import Level, Model, Node, make, reachable, with_args
from rnngen.model.stabilise import is_test_for_steps
from rnngen.ordering import postorder
from rnngen.proof.identity import Identities
from rnngen.proof.meaning import DIFFERENTIATED_AS, KINKED
from rnngen.proof.polynomial import variable
from rnngen.proof.report import Unproved
from rnngen.proof.sizes import Sizes
from rnngen.proof.terms import count
from rnngen.proof.unfolding import Polynomials


class _SmoothPolynomials(Polynomials):
    """Leaves alone the functions whose gradient is a convention, so equal values have equal gradients too."""

    def elementwise(self, op: str, test: str | None, *args: Any) -> Any:
        if test == "gt" and np.all(args[0] == count("T")) and not np.any(args[1]):  # identities are for T >= 1
            return args[2]
        if op in (*KINKED, *DIFFERENTIATED_AS):
            return np.frompyfunc(lambda *own: variable("opaque", own, (op, test)), len(args), 1)(*args)
        return super().elementwise(op, test, *args)


def prove_stable_forms(written: Model, stable: Model, sizes: Sizes) -> int:
    """Prove each equation and boundary equal to what the compiler put for it. Returns how many differ."""
    if stable.values.keys() != written.values.keys() or stable.states != written.states:
        raise Unproved("the stable model has other names than the model as written")
    # Each equation is compared on top of the stable versions of the names that it reads.
    over_stable: dict[Node, Node] = {}
    ends = [node for feed in written.lines.values() for node in (feed.source, feed.boundary)]
    for node in reachable([*written.values.values(), *ends], written.lines):
        own = with_args(node, [over_stable[arg] for arg in node.args])
        over_stable[node] = stable.values[node.attr] if node.op == "define" else own
    pairs = [
        (with_args(node, [over_stable[arg] for arg in node.args]), stable.values[name], name)
        for name, node in written.values.items()
    ]
    for line, feed in written.lines.items():
        own_feed = stable.lines[line]
        pairs += [(over_stable[feed.source], own_feed.source, line.series)]
        pairs += [(over_stable[feed.boundary], own_feed.boundary, f"the boundary of {line.series}")]
    different = {pair: name for left, right, name in pairs for pair in _differing(left, right)}
    _prove(different, stable, sizes, "")
    # An empty sequence gives back its boundaries, and nothing else.
    pairs = [(feed.boundary, stable.lines[line].boundary, line.series) for line, feed in written.lines.items()]
    read = postorder((pair[0] for pair in pairs), lambda node: () if node.op == "total" else node.args)
    pairs = [(over_stable[left], right, f"the boundary of {name}") for left, right, name in pairs]
    pairs += [(with_args(n, [over_stable[n.args[0]]]), over_stable[n], n.attr) for n in read if n.op == "define"]
    empty = _without_steps([node for pair in pairs for node in pair[:2]])
    when_empty = {pair: name for left, right, name in pairs for pair in _differing(empty[left], empty[right])}
    _prove(when_empty, stable, sizes, " for an empty sequence")
    return len(different)


def _prove(pairs: dict[tuple[Node, Node], str], stable: Model, sizes: Sizes, when: str) -> None:
    identities = Identities([n for pair in pairs for n in pair], stable.lines, sizes, scalars=_SmoothPolynomials())
    for (left, right), name in pairs.items():
        if left.shape != right.shape or not identities.equal(left, right):
            raise Unproved(f"the stable form of {name} is not shown equal to it as written{when}")


def _without_steps(roots: Sequence[Node]) -> dict[Node, Node]:
    """Each node at T = 0. There `h[T]` and `h[1]` are boundaries or a state passed in, and so may be anything."""
    new: dict[Node, Node] = {}
    for node in postorder(roots, lambda node: () if node.op == "total" else node.args):
        end = node.args[0] if node.op == "onehot" else node
        if end.op == "leftover":
            new[node] = make("input", (), node.shape, str(end.attr), Level.SEQUENCE)
        elif node.op in ("total", "length"):
            new[node] = ops.zeros(node.shape)
        elif is_test_for_steps(node):
            new[node] = ops.broadcast(new[node.args[3]], node.shape)
        else:
            new[node] = with_args(node, [new[arg] for arg in node.args])
    return new


def _differing(left: Node, right: Node) -> Iterator[tuple[Node, Node]]:
    """The outermost parts in which two expressions differ."""

    def alike(a: Node, b: Node) -> bool:
        return (a.op, a.attr, a.shape, a.level, len(a.args)) == (b.op, b.attr, b.shape, b.level, len(b.args))

    def parts(pair: tuple[Node, Node]) -> list[tuple[Node, Node]]:
        a, b = pair
        return list(zip(a.args, b.args, strict=True)) if a is not b and alike(a, b) else []

    return (pair for pair in postorder([(left, right)], parts) if not alike(*pair))
