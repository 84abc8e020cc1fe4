"""The values that a claim is about: those at which all that it reads is defined.

A lemma holds only where its own values are defined, so a proof may use one only if that follows. Else
`sqrt(a)**2 == a`, once proved, would give `abs(a) == a`.
"""

from collections.abc import Sequence

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import reachable
from rnngen.compiler.ir.graph import Node
from rnngen.proof.kernel.gradients import Gradients
from rnngen.proof.kernel.meaning import PARTIAL
from rnngen.proof.kernel.rules import Statement, Theorem
from rnngen.proof.kernel.sizes import Sizes


class Domain:
    """A claim that reads a gradient is about the values at which the loss has all its gradients."""

    def __init__(self, gradients: Gradients, sides: Sequence[Node], reads_gradients: bool) -> None:
        self.sides, self.delays = sides, gradients.delays
        adjoints = gradients.adjoint.adjoints.values() if gradients.adjoint and reads_gradients else ()
        self.read = set(reachable([*sides, *adjoints], self.delays))

    def is_defined(self, node: Node) -> bool:
        return node in self.read or all(n in self.read or not is_partial(n) for n in reachable([node], self.delays))

    def accepts(self, theorem: Theorem, sizes: Sizes) -> bool:
        """Whether it proves the claim at these sizes."""
        own = theorem.statement
        wanted = Statement.equality(own.notation, *self.sides)
        is_the_claim = own.difference == wanted.difference and own.facts is wanted.facts
        is_of_the_model = own.notation.delays is self.delays and own.notation.sizes.key == sizes.key
        return (
            is_the_claim and is_of_the_model and not theorem.hypotheses and all(map(self.is_defined, theorem.defined))
        )


def is_partial(node: Node) -> bool:
    """Whether it may be undefined though its arguments are not."""
    if not isinstance(node.op, ops.Function) or node.op.name not in PARTIAL:
        return False
    last = ops.constant(node.args[-1])
    if node.op is ops.DIV:
        return not last and node.args[1] is not ops.LENGTH
    return not (node.op is ops.POW and last is not None and last >= 0 and last.denominator == 1)
