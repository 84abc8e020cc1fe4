"""Stage 2: `Source` to `Model`, a graph of operations with known shapes."""

from rnngen.model.analyse import analyse

__all__ = ["analyse"]
