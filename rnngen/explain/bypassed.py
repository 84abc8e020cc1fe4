"""Finds the names whose adjoint in the stabilised model is not their gradient in the model as written.

`log(yhat)` with `yhat = softmax(o)` is compiled as `log_softmax(o)`, so that part of the gradient never
passes through `yhat`. The two models are walked side by side, and where they part, the names that only
one of them goes through are the ones affected.
"""

from collections.abc import Callable, Iterable

from rnngen.model.graph import Model, Node
from rnngen.ordering import postorder


def bypassed_names(written: Model, stable: Model) -> set[str]:
    def alike(old: Node, new: Node) -> bool:
        shapes = [[arg.shape for arg in node.args] for node in (old, new)]
        return (old.op, old.attr) == (new.op, new.attr) and shapes[0] == shapes[1]

    def below(pair: tuple[Node, Node]) -> Iterable[tuple[Node, Node]]:
        return zip(pair[0].args, pair[1].args, strict=True) if pair[0] is not pair[1] and alike(*pair) else ()

    roots = [(node, stable.values[name]) for name, node in written.values.items()]
    roots += [(feed.boundary, stable.lines[line].boundary) for line, feed in written.lines.items()]
    found: set[str] = set()
    for old, new in postorder(roots, below):
        if not alike(old, new):
            found |= _gone_round(old, written, new, stable)
    return found


def _gone_round(old: Node, written: Model, new: Node, stable: Model) -> set[str]:
    shared = _names(new, stable, lambda name: False)
    passed = _names(old, written, shared.__contains__)
    meeting = passed & shared
    # A meeting point that the stable form reaches only through another takes that one's gradient with it.
    direct = _names(new, stable, meeting.__contains__)
    return (passed | direct) - meeting if meeting <= direct else (passed | shared) - (meeting - direct)


def _names(root: Node, model: Model, stop: Callable[[str], bool]) -> set[str]:
    """The names that a node is computed from within a step, down to those at which to stop."""

    def needs(node: Node) -> Iterable[Node]:
        if node.op == "define" and stop(node.attr):
            return ()
        return [model.lines[node.attr].source] if node.op == "leftover" else node.args

    return {node.attr for node in postorder([root], needs) if node.op == "define"}
