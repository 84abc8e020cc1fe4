"""Puts the graph of a proved adjoint in place of each `grad(...)` in a claim.

The adjoint is that of the model as written, so a name that a stable form bypasses has its gradient too.
Past the last step a gradient is zero. Before the first it is the gradient by the initial value that the
equations read at that step, which is what makes `grad(h[t-1])` obey its recurrence at t = 1.
"""

from rnngen.compiler.derivation import Adjoint
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delay, Feed, delay_of, reachable
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.model.graph import Model
from rnngen.compiler.ordering import postorder
from rnngen.proof.report import Unsupported


class Gradients:
    def __init__(self, model: Model, adjoint: Adjoint | None) -> None:
        self.model, self.adjoint = model, adjoint
        self.delays = dict(adjoint.delays if adjoint else model.delays)
        roots = [*model.values.values(), *(adjoint.adjoints.values() if adjoint else ())]
        self.nodes = dict.fromkeys(reachable(roots, self.delays))  # of the model and its adjoint, without the claims

    def resolve(self, root: Node) -> Node:
        """Raises `Unsupported`."""
        for delay in map(delay_of, reachable([root], self.model.delays_with_workings)):
            if delay and (feed := self.model.working_delays.get(delay)):
                self.delays[delay] = Feed(self._replaced(feed.source), self._replaced(feed.boundary))
        return self._replaced(root)

    def _replaced(self, root: Node) -> Node:
        new: dict[Node, Node] = {}
        for node in postorder([root], lambda n: () if isinstance(n.op, ops.Grad) or n in self.nodes else n.args):
            if isinstance(node.op, ops.Grad):
                new[node] = self._gradient(node.args[0])
            else:
                new[node] = node if node in self.nodes else node.op(*(new[arg] for arg in node.args))
        return new[root]

    def _gradient(self, read: Node) -> Node:
        assert self.adjoint is not None
        if isinstance(read.op, ops.Convert):
            raise Unsupported(f"{name_of(read.args[0])} holds indices, which have no gradient")
        name = name_of(read)
        if name in self.model.workings:  # the loss cannot read it
            return ops.zeros(read.shape)
        value, adjoints = self.model.values[name], self.adjoint.adjoints
        if value.level == Level.CONSTANT:
            raise Unsupported(f"{name} is a constant, and no gradient is derived for it")
        if any(
            isinstance(n.op, ops.OneHot) and (past := delay_of(n.args[0])) and past.series == name for n in adjoints
        ):
            raise Unsupported(f"no gradient is derived for {name}, a one-hot input that is read at other steps")
        gradient = self.adjoint.gradient(name)
        if read is value:
            return gradient
        end = behind_one_hot(read).op
        assert isinstance(end, ops.DelayRead)
        offset = end.delay.offset
        if isinstance(end, ops.Final):
            return ops.final(self._delay(f"grad({name})", offset, gradient))
        result = self._shifted(f"grad({name})", offset, gradient)
        if offset < 0:
            before_start = ops.SUB(ops.ONE, self._shifted("(1)", offset, ops.ONE))
            for delay in self.model.delays:
                if delay.series == name and delay.offset < 0 and (own := adjoints.get(ops.delayed(delay))):
                    initial = self._shifted(f"grad({name}[t{delay.offset}])", offset - delay.offset, own)
                    result = ops.ADD(result, ops.MUL_NO_NAN(before_start, initial))
        return result

    def _shifted(self, title: str, offset: int, source: Node) -> Node:
        return ops.delayed(self._delay(title, offset, source)) if offset else source

    def _delay(self, title: str, offset: int, source: Node) -> Delay:
        delay = Delay(title, offset, source.type)
        self.delays[delay] = Feed(source, ops.zeros(source.shape))
        return delay


def behind_one_hot(node: Node) -> Node:
    """The label of a one-hot value, and any other value itself."""
    return node.args[0] if isinstance(node.op, ops.OneHot) else node


def name_of(read: Node) -> str:
    """The name that a value or a read of a series has in the file."""
    match behind_one_hot(read).op:
        case ops.DelayRead(delay):
            return delay.series
        case ops.Define(name) | ops.Parameter(name) | ops.Input(name):
            return name
        case ops.Where():  # an input with gaps
            return name_of(read.args[1])
    raise TypeError(f"{read} has no name")
