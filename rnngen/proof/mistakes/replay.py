"""Runs each line of a hand-written pass on the true gradients, in place of the deltas that stand for them.

One slip spoils all that is computed from it. Only a line that fails even on the true gradients is at fault.
"""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from rnngen import limits
from rnngen.compiler.derivation import differentiate
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delays, Feed, reachable
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.model import analyse
from rnngen.compiler.ordering import postorder
from rnngen.compiler.syntax.tree import Claim, Expr, Source
from rnngen.proof.kernel.gradients import Gradients
from rnngen.proof.report import Unsupported
from rnngen.proof.samples.counterexample import ORDINARY, work_of
from rnngen.proof.samples.instance import DECLARED
from rnngen.proof.samples.numeric import Run, offsets_read
from rnngen.proof.search.cuts import positions

_FARTHEST = 20  # delay that the sample is made long enough for


def gradient_and_formula(claim: Claim) -> tuple[str, Expr] | None:
    """If one side is `grad(W)` or `grad(h[t])`: that name, and the other side."""
    for side, other in ((claim.left, claim.right), (claim.right, claim.left)):
        if side.op == "grad" and (side.args[0].op == "name" or is_present(side.args[0])):
            return side.args[0].reads or "", other
    return None


def is_present(expr: Expr) -> bool:
    return expr.op == "step" and expr.attr[1] == 0


def agree(a: np.ndarray, b: np.ndarray) -> bool:
    with np.errstate(all="ignore"):
        return not (np.abs(a - b) > 1e-9 * (np.abs(a) + np.abs(b) + 1e-3)).any()


def by_step(values: Sequence[np.ndarray]) -> np.ndarray:
    """With the step as the last axis, so that a scalar meets any shape."""
    return np.moveaxis(np.array(values), 0, -1)


class Replay:
    """For the claims at some places of a file. Raises `Unsupported`."""

    def __init__(self, source: Source, places: Iterable[int]) -> None:
        model = analyse(source)
        self.source, self.equations = source, source.with_workings().equations
        self.adjoint = differentiate(model, "loss")
        gradients = Gradients(model, self.adjoint)
        self.sides = {place: [gradients.resolve(side) for side in model.claims[place][1:]] for place in places}
        self.delays, roots = gradients.delays, [*self.adjoint.results.values(), *self.adjoint.adjoints.values()]
        self.derived = reachable(roots, self.delays)
        nodes = reachable([side for sides in self.sides.values() for side in sides], self.delays)
        self.order = positions([*roots, *nodes], self.delays)
        if sum(work_of(node, DECLARED) for node in self.order) > limits.PROOF_DOUBLE_WORK // 2:
            raise Unsupported("too large to run")
        own = sorted(set(nodes).difference(self.derived), key=self.order.__getitem__)
        # The names of the hand-written pass, in the order in which they are computed.
        self.own = {n.op.defined: n for n in own if isinstance(n.op, ops.Define) and n.level > Level.CONSTANT}
        self.reach = min(max(map(abs, offsets_read(nodes)), default=1), _FARTHEST)
        length = 3 + 4 * self.reach
        runs = [Run(self.delays, DECLARED, replace(each, length=length)) for each in (ORDINARY[0], ORDINARY[-1])]
        self.as_typed = next((run for run in runs if np.isfinite(run.steps(roots[0])).all()), runs[-1])
        self.truths = dict(self._claimed_deltas())
        self.guessed = self._unclaimed_deltas()
        self.truths |= {node: self.adjoint.gradient(name) for node, name in self.guessed.items()}
        self._run = self.run_on_truths(self.delays)

    def _claimed_deltas(self) -> Iterable[tuple[Node, Node]]:
        for place, (left, right) in self.sides.items():
            found = gradient_and_formula(self.source.claims[place])
            if found and is_present(found[1]) and (delta := self.own.get(found[1].reads or "")):
                yield delta, right if left is delta else left

    def _unclaimed_deltas(self) -> dict[Node, str]:
        """For each gradient that no claim names, a series of a pass that starts out as it: the last that adds terms."""
        values = self.adjoint.model.values
        named = {g: name for name, value in values.items() if (g := self.adjoint.adjoints.get(value))}
        found = {}
        series = (node for node in self.own.values() if self.order[node].recurs and node not in self.truths)
        for node in sorted(series, key=lambda node: node.args[0].op in (ops.ADD, ops.SUB)):
            start = 0 if self.order[node].direction > 0 else -1
            first = self.as_typed.steps(node)[start]
            for g, name in named.items():
                is_free = g.shape == node.shape and self.order[g].recurs and g not in self.truths.values()
                if is_free and first.any() and agree(first, self.as_typed.steps(g)[start]):
                    found[g] = node, name
        return dict(found.values())

    def supposing(self, delta: Node, name: str) -> "Replay":
        """With one more delta, for the gradient of a name."""
        other = copy(self)
        other.truths = {**self.truths, delta: self.adjoint.gradient(name)}
        other._run = other.run_on_truths(self.delays)
        return other

    def on_truths(self, root: Node) -> Node:
        new = dict(self.truths)
        for node in postorder([root], lambda node: () if node in self.truths else node.args):
            if node not in new:
                new[node] = node.op(*(new[arg] for arg in node.args))
        return new[root]

    def run_on_truths(self, delays: Delays) -> Run:
        fed = {
            delay: Feed(self.on_truths(feed.source), self.on_truths(feed.boundary)) for delay, feed in delays.items()
        }
        return Run(fed, DECLARED, self.as_typed.sample)

    def line(self, node: Node) -> np.ndarray:
        """Its values by its own equation."""
        return by_step(self._run.steps(self.on_truths(node.args[0] if node in self.truths else node)))

    def differ(self, left: Node, right: Node) -> bool:
        return not agree(self.line(left), self.line(right))

    def differ_only_at_the_ends(self, left: Node, right: Node) -> bool:
        return agree(*(self.line(node)[..., self.reach : -self.reach] for node in (left, right)))
