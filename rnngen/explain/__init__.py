"""`rnngen derive`: prints the `Adjoint` that the C is generated from, as a textbook would.

Adjoint -reading-> terms -outline-> formulas -text, latex, symbolic-> `Derivation`
"""

from rnngen.compiler.builder.locate import parse_model
from rnngen.compiler.syntax.tree import Source
from rnngen.explain.derivation import Derivation
from rnngen.explain.outline import outline_of

__all__ = ["Derivation", "derive", "explain"]


def explain(source: Source) -> Derivation:
    """Raises `ModelError`."""
    return Derivation(outline_of(source))


def derive(model: object, /, **constants: object) -> Derivation:
    """The derivation of a shipped model's name, a path, a compiled module or a `Layer`. Keywords set constants."""
    return explain(parse_model(model, constants))
