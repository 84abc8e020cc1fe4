"""Stage 3: `Model` to `Adjoint`, backpropagation through time written in the same graph."""

from rnngen.compiler.derivation.differentiate import Adjoint, Objective, differentiate

__all__ = ["Adjoint", "Objective", "differentiate"]
