"""The verdict on a model's adjoints and forward mode: for all sizes if they allow it, and else at the declared ones."""

from collections.abc import Collection, Iterable, Mapping

from rnngen.compiler.budget import OutOfTime, TooLarge, within
from rnngen.compiler.derivation import Adjoint, Objective
from rnngen.compiler.derivation.tangents import ForwardMode
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import reachable
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.model.graph import Model
from rnngen.compiler.ordering import postorder
from rnngen.proof.kernel.chain_rule import Obligation, obligations
from rnngen.proof.kernel.forward_mode import tangent_obligations
from rnngen.proof.kernel.meaning import DIFFERENTIATED_AS, KINKED
from rnngen.proof.kernel.notation import Notation
from rnngen.proof.kernel.scope import AT_THE_DECLARED, Scope, nodes_of, wording
from rnngen.proof.kernel.sizes import Sizes
from rnngen.proof.kernel.stable_forms import prove_stable_forms
from rnngen.proof.report import Unproved, Unsupported, Verdict
from rnngen.proof.search.local import discharge


def title(of: Iterable[Objective]) -> str:
    return f"the derivation: gradients of the {' and of the '.join(of)}, by parameters, inputs and state"


def prove_derivation(
    written: Model, adjoints: Mapping[Objective, Adjoint], mode: ForwardMode, seconds: float
) -> Verdict:
    """The verdict on adjoints and a forward mode that are said to be those of `written`."""
    subject, nodes = title(adjoints), reachable(written.values.values(), written.delays)
    models = {id(model): model for model in (*(adjoint.model for adjoint in adjoints.values()), mode.primal)}.values()

    def counts(sizes: Sizes) -> tuple[int, int, int]:
        forms = sum(prove_stable_forms(written, model, sizes) for model in models)
        return prove_adjoints(adjoints.values(), sizes), prove_forward_mode(mode, sizes), forms

    try:
        with within(seconds):
            try:
                sizes = Scope(written).of_derivation(written.nodes(), adjoints.values(), mode)
                (identities, tangents, forms), scope = counts(sizes), wording(sizes, strict=False)
            except (Unproved, TooLarge):
                (identities, tangents, forms), scope = counts(Sizes()), AT_THE_DECLARED
    except Unproved as reason:
        return Verdict(
            "failed", subject, (str(reason), "this is a fault in rnngen: do not trust this model's gradients")
        )
    except Unsupported as reason:
        return Verdict("undecided", subject, (str(reason),))
    except OutOfTime:
        return Verdict("undecided", subject, (f"not finished within {seconds:.3g} s",))
    except TooLarge:
        return Verdict("undecided", subject, ("too large to write out; try smaller sizes with --set",))
    details = [
        f"{scope}: {identities} identities compose the operations' adjoints, which SymPy derives at symbolic sizes,",
        "for all values at which the derivatives exist, and by induction for every length T >= 1",
        f"{tangents} more compose the forward mode, whose adjoint gives the second derivatives",
    ]
    if forms:
        details.append(f"{forms} stable form(s) equal the equations as written")
    kinks = {
        f"{node.op.called}(v)" if isinstance(node.op, ops.Extreme) else node.op.name for node in nodes if _is_kink(node)
    }
    if kinked := [name for name in KINKED if name in kinks] + sorted(kinks.difference(KINKED)):
        details.append(f"{', '.join(kinked)}: branch by branch, and at the kinks against the language's conventions")
    if controls := [name for name in DIFFERENTIATED_AS if any(node.op.name == name for node in nodes)]:
        details.append(f"{', '.join(controls)}: against the gradient that the language defines")
    if of_matrices := sorted({node.op.name for node in nodes if isinstance(node.op, ops.MatrixFunction)}):
        details.append(f"{', '.join(of_matrices)}: against the differentials that the kernel states")
    return Verdict("proved", subject, tuple(details))


def prove_adjoints(adjoints: Collection[Adjoint], sizes: Sizes) -> int:
    """Returns the count of identities. Raises `Unproved`, `OutOfTime` or `TooLarge`."""
    notation = Notation(sizes, None)
    return sum(_discharged(obligations(adjoint, notation), nodes_of(adjoint)) for adjoint in adjoints)


def prove_forward_mode(mode: ForwardMode, sizes: Sizes) -> int:
    """As `prove_adjoints`."""
    nodes = postorder([*mode.model.nodes(), *mode.tangents.values()], lambda node: node.args)
    return _discharged(tangent_obligations(mode, Notation(sizes, None)), nodes)


def _discharged(wanted: Iterable[Obligation], nodes: Iterable[Node]) -> int:
    rank, count = {node: place for place, node in enumerate(nodes)}, 0
    for obligation in wanted:
        theorem = discharge(obligation, rank)
        if not theorem or not theorem.proves(obligation.statement) or theorem.defined:
            raise Unproved(obligation.failure)
        count += 1
    return count


def _is_kink(node: Node) -> bool:
    """Whether the node compares values. The choice between a state passed in and the boundary value does not."""
    if isinstance(node.op, ops.Where):
        return not any(isinstance(side.op, ops.StatePassed) for side in node.args[0].args)
    return isinstance(node.op, ops.Extreme) or node.op.name in KINKED
