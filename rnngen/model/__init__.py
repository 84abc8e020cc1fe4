"""Stage 2: `Source` to `Model`, a graph of operations with known shapes."""

from rnngen.model.analyse import analyse
from rnngen.model.stabilise import stabilise

__all__ = ["analyse", "stabilise"]
