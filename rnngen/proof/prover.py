"""The whole of `rnngen check`: the derivation first, then each claim, all against one clock."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache

from rnngen import limits
from rnngen.adjoints import adjoints as adjoints_of
from rnngen.adjoints import objectives
from rnngen.budget import OutOfTime, TooLarge, within
from rnngen.builder.locate import parse_model
from rnngen.derivation import Adjoint, Objective, differentiate
from rnngen.ir.delays import reachable
from rnngen.ir.graph import Node
from rnngen.model import analyse
from rnngen.model.graph import Model
from rnngen.ordering import postorder
from rnngen.proof.chain_rule import prove_adjoints
from rnngen.proof.claims import Judge, grads_in, subject
from rnngen.proof.gradients import Gradients
from rnngen.proof.meaning import DIFFERENTIATED_AS, KINKED
from rnngen.proof.operations import is_kink
from rnngen.proof.report import Report, Unproved, Unsupported, Verdict
from rnngen.proof.sizes import name_in_a_file, positional_names, shrink
from rnngen.proof.stable_forms import prove_stable_forms
from rnngen.syntax.tree import Source


def check(model: object, /, **constants: object) -> Report:
    """Prove the derivation of a model, and judge its claims. Raises `ModelError`.

    `model` is a shipped model's name, a path, a compiled module or a `Layer`. Keywords override its constants.
    """
    return prove(parse_model(model, constants))


def prove(source: Source, seconds: float | None = None, spent: float = 0) -> Report:
    """What is not settled within `seconds`, by default `limits.PROOF_SECONDS`, is undecided. Some may be `spent`."""
    if seconds is not None and not seconds > 0:
        raise ValueError(f"seconds must be positive, not {seconds}")
    allowed = seconds or limits.PROOF_SECONDS
    derivation = Verdict("undecided", "the derivation", (f"not finished within {allowed:.3g} s",))
    claims = [Verdict("undecided", subject(claim), (f"not reached within {allowed:.3g} s",)) for claim in source.claims]
    with suppress(OutOfTime), within(allowed - spent):
        written = analyse(source)
        derivation = replace(derivation, subject=_title(objectives(written)))
        derivation = prove_derivation(written, adjoints_of(written), allowed)
        for place, verdict in enumerate(_judge_claims(written, seconds or limits.CLAIM_SECONDS)):
            claims[place] = verdict
    return Report(derivation, tuple(claims))


def _title(of: Iterable[Objective]) -> str:
    return f"the derivation: gradients of the {' and of the '.join(of)}, by parameters, inputs and state"


def prove_derivation(written: Model, adjoints: Mapping[Objective, Adjoint], seconds: float) -> Verdict:
    """The verdict on adjoints that are said to be those of `written`."""
    title, nodes = _title(adjoints), reachable(written.values.values(), written.delays)
    try:
        with within(seconds):
            sizes = shrink(node for adjoint in adjoints.values() for node in _nodes(written, adjoint))
            models = {id(adjoint.model): adjoint.model for adjoint in adjoints.values()}
            forms = sum(prove_stable_forms(written, model, sizes) for model in models.values())
            identities, sizes = prove_adjoints(adjoints.values(), sizes)
    except Unproved as reason:
        return Verdict("failed", title, (str(reason), "this is a fault in rnngen: do not trust this model's gradients"))
    except Unsupported as reason:
        return Verdict("undecided", title, (str(reason),))
    except (OutOfTime, TooLarge) as limit:
        is_late = isinstance(limit, OutOfTime)
        details = [f"not finished within {seconds:.3g} s" if is_late else f"too large to spell out at {sizes}"]
        if names := positional_names(nodes):
            details.append(f"with {names} the sizes may not shrink far; try small ones with --set")
        return Verdict("undecided", title, tuple(details))
    details = [
        f"{identities} exact identities against sympy.diff, at {sizes},",
        "for all values at which the derivatives exist, and by induction for every length T >= 1",
    ]
    if forms:
        details.append(f"{forms} stable form(s) equal the equations as written")
    kinks = {name_in_a_file(node) for node in nodes if is_kink(node)}
    if kinked := [name for name in KINKED if name in kinks] + sorted(kinks.difference(KINKED)):
        details.append(f"{', '.join(kinked)}: branch by branch, and at the kinks against the language's conventions")
    if controls := [name for name in DIFFERENTIATED_AS if any(node.op.name == name for node in nodes)]:
        details.append(f"{', '.join(controls)}: against the gradient that the language defines")
    return Verdict("proved", title, tuple(details))


def _nodes(written: Model, adjoint: Adjoint) -> list[Node]:
    roots = [*written.values.values(), *adjoint.model.values.values(), *adjoint.adjoints.values()]
    roots += [side for identity in adjoint.model.identities for side in (identity.left, identity.right)]
    ends = [node for feed in adjoint.delays.values() for node in (feed.source, feed.boundary)]
    return postorder([*roots, *ends], lambda node: node.args)


def _judge_claims(written: Model, each: float) -> Iterator[Verdict]:
    adjoint, obstacle = None, None
    if any(grads_in(left, right) for _, left, right in written.claims):
        adjoint = differentiate(written, "loss")
        try:
            prove_adjoints([adjoint], shrink(_nodes(written, adjoint)))
        except (Unproved, Unsupported) as reason:
            obstacle = f"the gradients that it is about are not proved: {reason}"
        except TooLarge:
            names = positional_names(written.nodes())
            obstacle = "the gradients that it is about are too large to spell out" + f", with {names}" * bool(names)
    judge = Judge(Gradients(written, adjoint), _formulas(written.source))
    return (
        Verdict("undecided", subject(claim), (obstacle,))
        if obstacle and grads_in(left, right)
        else judge.verdict(claim, left, right, each)
        for claim, left, right in written.claims
    )


def _formulas(source: Source) -> Callable[[str], str | None]:
    """The derived formula for a name's gradient, worked out only if a claim needs it."""

    @cache
    def formula() -> Callable[[str], str | None]:
        from rnngen.explain import explain  # most proofs print no formula, and need not load the printer

        return explain(source).formula

    return lambda name: formula()(name)
