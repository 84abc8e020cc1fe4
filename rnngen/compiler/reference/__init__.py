"""What a model file means, in plain NumPy and float64. Every build is compared with this.

It shares only the parser with the compiler. It finds shapes and the order of passes for itself, and
gets gradients by unrolling time onto a tape, with derivatives that are written out by hand.
"""

from rnngen.compiler.reference.calls import Reference
from rnngen.compiler.reference.rounding import Rounding

__all__ = ["Reference", "Rounding"]
