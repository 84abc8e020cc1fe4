"""Finds where a proof at shrunken sizes may rest on how few elements there are.

A sum of three elements cannot reach what a sum of 64 can, so a comparison that reads it may have a branch that
only the declared sizes take. No sample is sure to find that branch. A proof carries over only if it still goes
through with such sums sealed: each is then an unknown function of its terms.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from rnngen.ir import ops
from rnngen.ir.delays import Delays, dependencies
from rnngen.ir.graph import Node
from rnngen.ordering import postorder
from rnngen.proof.meaning import Scalars
from rnngen.proof.operations import gathered, is_kink, normalised, runs
from rnngen.proof.report import Unsupported
from rnngen.proof.sizes import DECLARED, Sizes
from rnngen.proof.terms import long_sum


def counts_relied_on(
    used: Iterable[Node], is_unfolded: Callable[[Node], bool], delays: Delays | None, sizes: Sizes
) -> set[Node]:
    """The shortened sums that a proof compared, or that tally the outcomes of comparisons.

    It `used` the definitions of these nodes. What it did not unfold stayed unknown, and hides all below it.
    """

    def below(node: Node) -> Sequence[Node]:
        if not is_unfolded(node):
            return ()
        return node.args if delays is None else dependencies(node, delays)

    def is_tally(node: Node) -> bool:
        parts = postorder([node], lambda n: below(n)[1:] if isinstance(n.op, ops.Where) else below(n))
        return all(map(is_unfolded, parts)) and any(map(is_kink, parts))

    used = list(used)
    compared = postorder((arg for node in used if is_kink(node) for arg in compared_by(node)), below)
    counts = {node for node in compared if is_unfolded(node) and sizes.changes_count(node)}
    return counts | {node for node in used if sizes.changes_count(node) and is_tally(node)}


def compared_by(kink: Node) -> Sequence[Node]:
    return kink.args[:1] if isinstance(kink.op, ops.Where) else kink.args


def sealed_value(node: Node, args: Sequence[np.ndarray], scalars: Scalars, sizes: Sizes) -> Any:
    """The elements of a node whose count the sizes change, with a `long_sum` for each sum."""

    def add_up(terms: np.ndarray) -> np.ndarray:
        """Along the last axis."""
        sums = np.empty(terms.shape[:-1], object)
        for element in np.ndindex(sums.shape):
            sums[element] = long_sum(list(terms[element]), DECLARED.count(node))
        return sums

    match op := node.op:
        case ops.Number() | ops.Count():  # a length, and so a sum of ones
            return add_up(scalars.zeros([sizes.count(node)]) + 1)
        case ops.Sum(axes):
            return add_up(gathered(args[0], axes))
        case ops.Cumsum(axis, from_end):
            taken = np.tri(args[0].shape[axis], dtype=int).astype(object)
            terms = (taken.T if from_end else taken) * np.moveaxis(args[0], axis, -1)[..., None, :]
            return np.moveaxis(add_up(terms), -1, axis)
        case ops.SumRuns(axis):
            return add_up(runs(args[0], axis, sizes.shape(node)[axis]))
        case ops.MatMul():
            return add_up(args[0] * args[1] if args[1].ndim == 1 else args[0][:, None] * args[1].T)
        case ops.Contract(left, right, result):
            shared = "".join(label for label in left if label not in result)
            return add_up(np.einsum(f"{left},{right}->{result}{shared}", *args).reshape(*sizes.shape(node), -1))
        case ops.Normalising():
            return normalised(op, args[0], scalars, add_up)
    raise Unsupported(f"the prover cannot leave the sums of '{op.name}' unknown")
