"""The headings and remarks of a derivation, shared by its text and its LaTeX."""

from rnngen.explain.outline import Outline, Part
from rnngen.explain.terms import parts

HEADINGS: dict[Part, str] = {
    "forward": "Forward",
    "backward": "Backward",
    "parameters": "Gradients of the parameters",
    "inputs": "Gradients of the inputs",
}
_OPERATIONS = {
    ("pool", None): "sum_runs(v, n) sums each run of n elements.",
    ("cumsum", True): "cumsum_from_end(v) sums each element and those after it.",
}


def remarks(outline: Outline) -> list[str]:
    """What a reader of the backward pass needs to know about this model."""
    found = []
    if outline.has_state and not outline.has_loss:
        found.append("A gradient that arrives at the final state adds to that of the step which the state holds.")
    if not outline.stabilised:
        found.append("These follow the equations as written. The C computes the same gradients by stable forms.")
    used = {(t.op, t.attr) for t in parts(*(f.right for f in outline.formulas)) if t.op in ("pool", "cumsum")}
    return found + [remark for operation, remark in _OPERATIONS.items() if operation in used]


def printable(text: str) -> str:
    """One line of a user's text, without anything that a terminal would act on."""
    return "".join(character if character.isprintable() else " " for character in text).rstrip()
