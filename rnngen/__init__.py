"""rnngen: a compiler for recurrent networks.

Each public name is imported on first use, so that `import rnngen` loads neither SymPy nor PyTorch.
"""

import importlib
from typing import Any

from rnngen.errors import BuildError, ModelError, ModelWarning, RnngenError, VerificationError

_HOMES = {
    "compile": "rnngen.build.cache",
    "compile_text": "rnngen.build.cache",
    "derive": "rnngen.explain",
    "check": "rnngen.proof",
    "fit": "rnngen.training",
    "save": "rnngen.training",
    "load": "rnngen.training",
    "export": "rnngen.standalone",
}
_SUBMODULES = ("plot", "torch")  # these need optional packages, so `import *` and `dir` leave them out

__all__ = ["BuildError", "ModelError", "ModelWarning", "RnngenError", "VerificationError"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
