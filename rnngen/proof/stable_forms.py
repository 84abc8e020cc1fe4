"""Proves that the stable forms which the compiler puts into a model equal its equations as written."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rnngen.model.graph import Model, Node, reachable, with_args
from rnngen.ordering import postorder
from rnngen.proof.identity import Identities
from rnngen.proof.meaning import DIFFERENTIATED_AS, KINKED
from rnngen.proof.polynomial import variable
from rnngen.proof.report import Unproved
from rnngen.proof.sizes import Sizes
from rnngen.proof.unfolding import Polynomials


class _SmoothPolynomials(Polynomials):
    """Leaves alone the functions whose gradient is a convention, so equal values have equal gradients too."""

    def elementwise(self, op: str, test: str | None, *args: Any) -> Any:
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
    if different:
        identities = Identities(
            [n for pair in different for n in pair], stable.lines, sizes, scalars=_SmoothPolynomials()
        )
        for (left, right), name in different.items():
            if left.shape != right.shape or not identities.equal(left, right):
                raise Unproved(f"the stable form of {name} is not shown equal to it as written")
    return len(different)


def _differing(left: Node, right: Node) -> Iterator[tuple[Node, Node]]:
    """The outermost parts in which two expressions differ."""

    def alike(a: Node, b: Node) -> bool:
        return (a.op, a.attr, a.shape, a.level, len(a.args)) == (b.op, b.attr, b.shape, b.level, len(b.args))

    def parts(pair: tuple[Node, Node]) -> list[tuple[Node, Node]]:
        a, b = pair
        return list(zip(a.args, b.args, strict=True)) if a is not b and alike(a, b) else []

    return (pair for pair in postorder([(left, right)], parts) if not alike(*pair))
