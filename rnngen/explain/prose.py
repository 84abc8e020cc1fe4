"""The headings and remarks of a derivation, shared by its text and its LaTeX."""

from rnngen.explain.outline import Outline, Part
from rnngen.explain.terms import parts

HEADINGS: dict[Part, str] = {
    "forward": "Forward",
    "backward": "Backward",
    "parameters": "Gradients of the parameters",
    "inputs": "Gradients of the inputs",
}
_DRAWS = {
    "noise": "Each numbered noise is a standard normal draw.",
    "uniform": "Each numbered uniform is a draw between 0 and 1.",
    "training": "training is 1 while dropout is on, and else 0.",
}


def remarks(outline: Outline) -> list[str]:
    """What a reader of the backward pass needs to know about this model."""
    found = []
    if outline.has_state and not outline.has_loss:
        found.append("A gradient that arrives at the final state adds to that of the step which the state holds.")
    if not outline.stabilised:
        found.append("These follow the equations as written. The C computes the same gradients by stable forms.")
    terms = parts(*(formula.right for formula in outline.formulas))
    unnamed = {
        term.attr.name.partition("_")[0]
        for term in terms
        if term.op == "value" and term.attr.name not in outline.names.defined
    }
    found += [meaning for name, meaning in _DRAWS.items() if name in unnamed]
    meanings = {term.call.meaning for term in terms}
    return found + sorted(meanings - {""}, reverse=True)


def printable(text: str) -> str:
    """One line of a user's text, without anything that a terminal would act on."""
    return "".join(character if character.isprintable() else " " for character in text).rstrip()
