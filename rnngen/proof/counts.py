"""Finds where a proof at shrunken sizes may rest on how few elements there are.

A sum of three elements cannot reach what a sum of 64 can, so a comparison that reads it may have a branch that
only the declared sizes take. No sample is sure to find that branch. A proof carries over only if it still goes
through with such sums sealed: each is then an unknown function of its terms.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from rnngen.model.graph import Feed, Line, Node, dependencies
from rnngen.ordering import postorder
from rnngen.proof.meaning import Scalars, is_kink
from rnngen.proof.sizes import DECLARED, Sizes
from rnngen.proof.terms import long_sum


def counts_relied_on(
    used: Iterable[Node], is_unfolded: Callable[[Node], bool], lines: Mapping[Line, Feed] | None, sizes: Sizes
) -> set[Node]:
    """The shortened sums that a proof compared, or that tally the outcomes of comparisons.

    It `used` the definitions of these nodes. What it did not unfold stayed unknown, and hides all below it.
    """

    def below(node: Node) -> Sequence[Node]:
        if not is_unfolded(node):
            return ()
        return node.args if lines is None else dependencies(node, lines)

    def is_tally(node: Node) -> bool:
        parts = postorder([node], lambda n: below(n)[2:] if n.op == "where" else below(n))
        return all(map(is_unfolded, parts)) and any(map(is_kink, parts))

    used = list(used)
    compared = postorder((arg for node in used if is_kink(node) for arg in node.args[:2]), below)
    counts = {node for node in compared if is_unfolded(node) and sizes.changes_count(node)}
    return counts | {node for node in used if sizes.changes_count(node) and is_tally(node)}


def sealed_value(node: Node, args: Sequence[np.ndarray], scalars: Scalars, sizes: Sizes) -> Any:
    """The elements of a node whose count the sizes change, with a `long_sum` for each sum."""

    def add_up(terms: np.ndarray) -> np.ndarray:
        """Along the last axis."""
        sums = np.empty(terms.shape[:-1], object)
        for element in np.ndindex(sums.shape):
            sums[element] = long_sum(list(terms[element]), DECLARED.count(node))
        return sums

    match node.op:
        case "number":  # a length, and so a sum of ones
            return add_up(scalars.zeros([sizes.count(node)]) + 1)
        case "sum":
            return add_up(args[0].ravel() if node.attr is None else np.moveaxis(args[0], node.attr, -1))
        case "cumsum":
            taken = np.tri(args[0].size, dtype=int).astype(object)
            return add_up((taken.T if node.attr else taken) * args[0])
        case "pool":
            return add_up(args[0].reshape(sizes.shape(node)[0], -1))
        case "matmul":
            return add_up(args[0] * args[1] if args[1].ndim == 1 else args[0][:, None] * args[1].T)
    exponentials = scalars.elementwise("exp", None, args[0])
    if node.op == "softmax":
        return scalars.elementwise("div", None, exponentials, add_up(exponentials))
    normaliser = scalars.array(scalars.elementwise("log", None, add_up(exponentials)))
    return normaliser if node.op == "logsumexp" else args[0] - normaliser
