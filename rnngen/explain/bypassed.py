"""Finds the names whose adjoint in the stabilised model is not their gradient in the model as written.

`log(yhat)` with `yhat = softmax(o)` is compiled as `log_softmax(o)`, so that part of the gradient never
passes through `yhat`. The two models are walked side by side, and where they part, the names that only
one of them goes through are the ones affected.
"""

from collections.abc import Iterable

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.model.graph import Model
from rnngen.compiler.ordering import postorder

Mark = str | Node  # what is the same in both models: a name, or a leaf of the graph


def bypassed_names(written: Model, stable: Model) -> set[str]:
    def alike(old: Node, new: Node) -> bool:
        shapes = [[arg.shape for arg in node.args] for node in (old, new)]
        return old.op == new.op and shapes[0] == shapes[1]

    def below(pair: tuple[Node, Node]) -> Iterable[tuple[Node, Node]]:
        return zip(pair[0].args, pair[1].args, strict=True) if pair[0] is not pair[1] and alike(*pair) else ()

    roots = [(node, stable.values[name]) for name, node in written.values.items()]
    roots += [(feed.boundary, stable.delays[delay].boundary) for delay, feed in written.delays.items()]
    found: set[str] = set()
    for old, new in postorder(roots, below):
        if not alike(old, new):
            found |= _gone_round(old, written, new, stable)
    return found


def _gone_round(old: Node, written: Model, new: Node, stable: Model) -> set[str]:
    shared = _marks(new, stable, stop=set())
    passed = _marks(old, written, stop=shared)
    meeting = passed & shared
    # Where the stable form reaches one meeting point only through another, that other carries both gradients.
    hidden = meeting - _marks(new, stable, stop=meeting)
    overloaded = _marks(new, stable, stop=hidden) - hidden if hidden else set()
    return {mark for mark in (passed - meeting) | overloaded if isinstance(mark, str)}


def _marks(root: Node, model: Model, stop: set[Mark]) -> set[Mark]:
    """The names and leaves that a node is computed from within a step, down to those at which to stop."""

    def needs(node: Node) -> Iterable[Node]:
        if isinstance(node.op, ops.Define) and node.op.defined in stop:
            return ()
        return [model.delays[node.op.delay].source] if isinstance(node.op, ops.Final) else node.args

    varying = [node for node in postorder([root], needs) if node.level > Level.CONSTANT]
    names = {node.op.defined for node in varying if isinstance(node.op, ops.Define)}
    return {*names, *(node for node in varying if not isinstance(node.op, ops.Define) and not needs(node))}
