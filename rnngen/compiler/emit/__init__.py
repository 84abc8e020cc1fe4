"""Stage 5: `Plan` to the C and Python of a package."""

from rnngen.compiler.emit.package import emit_package

__all__ = ["emit_package"]
