"""The whole of `rnngen check`: the derivation first, then each claim, all against one clock."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from rnngen import limits
from rnngen.compiler.adjoints import adjoints as adjoints_of
from rnngen.compiler.adjoints import objectives, whole_forward_mode
from rnngen.compiler.budget import OutOfTime, within
from rnngen.compiler.builder.locate import parse_model
from rnngen.compiler.model import analyse
from rnngen.compiler.syntax.tree import Source
from rnngen.proof.claims import Judge, subject
from rnngen.proof.derivation import prove_derivation, title
from rnngen.proof.report import Report, Verdict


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
    first_to_fail = None
    with suppress(OutOfTime), within(allowed - spent):
        written = analyse(source)
        derivation = replace(derivation, subject=title(objectives(written)))
        adjoints = adjoints_of(written)
        derivation = prove_derivation(written, adjoints, whole_forward_mode(adjoints["outputs"].model), allowed)
        if claims:
            judge = Judge(written)
            for place in range(len(claims)):
                claims[place] = judge.verdict(place, seconds or limits.CLAIM_SECONDS)
            claims, first_to_fail = _with_advice(source, claims, judge.grads)
    return Report(derivation, tuple(claims), first_to_fail)


def _with_advice(
    source: Source, verdicts: list[Verdict], grads: Sequence[Sequence[str]]
) -> tuple[list[Verdict], int | None]:
    """The mistake and the derived formulas, for the claims about gradients that are not proved."""
    open_ = [place for place, verdict in enumerate(verdicts) if verdict.status != "proved" and grads[place]]
    if not open_:
        return verdicts, None
    # Most proofs print no formula, and need not load the printer.
    from rnngen.explain import explain
    from rnngen.proof.mistakes import find_mistake

    derivation, refuted = explain(source), [place for place in open_ if verdicts[place].status == "refuted"]
    mistake = find_mistake(source, refuted, derivation.claims()) if refuted else None
    advised = list(verdicts)
    for place in open_:
        details = [*verdicts[place].details, *(mistake.details.get(place, ()) if mistake else ())]
        if derived := derivation.formula(grads[place][0]):
            details += ["derived:", *(f"  {line}" for line in derived.split("\n"))]
        advised[place] = replace(verdicts[place], details=tuple(details))
    return advised, mistake.first if mistake and len(refuted) > 1 else None
