"""`rnngen derive`: prints the `Adjoint` that the C is generated from, as a textbook would.

Adjoint -reading-> terms -outline-> formulas -text, latex, symbolic-> `Derivation`
"""

import os

from rnngen.build.locate import read_model
from rnngen.explain.derivation import Derivation
from rnngen.explain.outline import outline_of
from rnngen.explain.sizes import name_sizes
from rnngen.syntax import parse
from rnngen.syntax.tree import Source

__all__ = ["Derivation", "derive", "explain"]


def explain(source: Source) -> Derivation:
    """Raises `ModelError`."""
    return Derivation(name_sizes(outline_of(source)))


def derive(model: str | os.PathLike[str], /, **constants: object) -> Derivation:
    """The derivation of a model file, or of a shipped model by its name. Keywords override its constants."""
    found = read_model(model)
    return explain(parse(found.text, found.file, constants))
