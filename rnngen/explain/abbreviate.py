"""Gives names to the repeated parts of long formulas, which keeps a derivation linear in its model."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from rnngen.explain.terms import Ref, Term, named, parts, with_args

_SHORT = 40  # a formula of up to this bulk is left whole
_LONG = 150  # a larger one is abbreviated even if it repeats only the parts of other formulas
_WORTH_A_NAME = 12  # the bulk that a name must save, over all its uses
_DEEPEST = 24
_TRIVIAL = ("shift", "spread", "within")


def abbreviate(
    formulas: Sequence[Term], hints: Mapping[Term, str], taken: Collection[str]
) -> tuple[list[Term], dict[Term, Term]]:
    """The formulas, shortened, and what each new name stands for."""
    long = [formula for formula in formulas if _is_unwieldy(formula)]
    order = parts(*long)
    uses = Counter([*long, *(arg for term in order for arg in term.args)])
    counts: Counter[str] = Counter()
    new: dict[Term, Term] = {}
    meanings: dict[Term, Term] = {}
    for term in order:
        new[term] = short = with_args(term, [new[arg] for arg in term.args])
        saved = (uses[term] - 1) * (short.bulk - 1) * (3 if term in hints else 1)
        if term.op not in _TRIVIAL and ((saved >= _WORTH_A_NAME and short.bulk > 4) or short.depth > _DEEPEST):
            stem = hints.get(term, "d" if term.backward else "a")
            counts[stem] += 1
            while f"{stem}_{counts[stem]}" in taken:
                counts[stem] += 1
            new[term] = named("short", Ref(f"{stem}_{counts[stem]}", "t" if term.timed else None), term.shape)
            meanings[new[term]] = short
    return [new[formula] if formula.bulk > _SHORT and formula in new else formula for formula in formulas], meanings


def _is_unwieldy(formula: Term) -> bool:
    if formula.bulk <= _SHORT:
        return False
    written_once = 1 + sum(len(term.args) for term in parts(formula))
    return formula.bulk > min(_LONG, 1.5 * written_once) or formula.depth > _DEEPEST
