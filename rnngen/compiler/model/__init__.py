"""Stage 2: `Source` to `Model`, a graph of operations with known shapes."""

from rnngen.compiler.model.analyse import analyse

__all__ = ["analyse"]
