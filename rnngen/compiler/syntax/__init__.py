"""Stage 1: text to `Source`. This is all that the compiler and the NumPy reference share."""

from rnngen.compiler.syntax.parse import parse

__all__ = ["parse"]
