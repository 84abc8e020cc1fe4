"""Puts the graph of a proved adjoint in place of each `grad(...)` in a claim.

The adjoint is that of the model as written, so a name that a stable form bypasses has its gradient too.
Past the last step a gradient is zero. Before the first it is the gradient by the initial value that the
equations read at that step, which is what makes `grad(h[t-1])` obey its recurrence at t = 1.
"""

from rnngen.derivation import Adjoint
from rnngen.model import operations as ops
from rnngen.model.graph import Feed, Level, Line, Model, Node, reachable, with_args
from rnngen.ordering import postorder


class Unsupported(Exception):
    """A gradient that the adjoint does not hold."""


class Gradients:
    def __init__(self, model: Model, adjoint: Adjoint | None) -> None:
        self.model, self.adjoint = model, adjoint
        self.lines = dict(adjoint.lines if adjoint else model.lines)
        roots = [*model.values.values(), *(adjoint.adjoints.values() if adjoint else ())]
        self.nodes = set(reachable(roots, self.lines))  # of the model and its adjoint, without the claims

    def resolve(self, root: Node) -> Node:
        new: dict[Node, Node] = {}
        for node in postorder([root], lambda n: () if n.op in ("grad", "define") else n.args):
            if node.op == "grad":
                new[node] = self._gradient(node.args[0])
            else:
                new[node] = node if node.op == "define" else with_args(node, [new[arg] for arg in node.args])
        return new[root]

    def _gradient(self, read: Node) -> Node:
        assert self.adjoint is not None
        name = name_of(read)
        value, adjoints = self.model.values[name], self.adjoint.adjoints
        if value.level == Level.CONSTANT:
            raise Unsupported(f"{name} is a constant, and no gradient is derived for it")
        if value.op == "onehot" and any(n.op == "onehot" and n is not value and name_of(n) == name for n in adjoints):
            raise Unsupported(f"no gradient is derived for {name}, a one-hot input that is read at other steps")
        gradient = self.adjoint.gradient(name)
        if read is value:
            return gradient
        end = read.args[0] if read.op == "onehot" else read
        offset = end.attr.offset
        if end.op == "leftover":
            return ops.leftover(self._line(f"grad({name})", offset, gradient), gradient.shape)
        result = self._shifted(f"grad({name})", offset, gradient)
        if offset < 0:
            before_start = ops.elementwise("sub", ops.number(1), self._shifted("(1)", offset, ops.number(1)))
            for line in self.model.lines:
                if line.series == name and line.offset < 0 and (own := adjoints.get(ops.delayed(line, value.shape))):
                    initial = self._shifted(f"grad({name}[t{line.offset}])", offset - line.offset, own)
                    result = ops.elementwise("add", result, ops.elementwise("times", before_start, initial))
        return result

    def _shifted(self, title: str, offset: int, source: Node) -> Node:
        return ops.delayed(self._line(title, offset, source), source.shape) if offset else source

    def _line(self, title: str, offset: int, source: Node) -> Line:
        line = Line(title, offset)
        self.lines[line] = Feed(source, ops.zeros(source.shape))
        return line


def name_of(read: Node) -> str:
    """The name that a value or a read of a series has in the file."""
    node = read.args[0] if read.op == "onehot" else read
    return node.attr.series if node.op in ("delayed", "leftover") else node.attr
