"""rnngen: a compiler for recurrent networks.

Each public name and each submodule is imported on first use, so that `import rnngen` loads neither SymPy nor PyTorch.
"""

import importlib
import importlib.util
from typing import Any

from rnngen.errors import BuildError, ModelError, ModelWarning, RnngenError, VerificationError

_MODULES = {
    "compile": "rnngen.compiler.builder.cache",
    "compile_text": "rnngen.compiler.builder.cache",
    "derive": "rnngen.explain",
    "check": "rnngen.proof",
    "fit": "rnngen.training",
    "predict": "rnngen.training",
    "estimate": "rnngen.estimation",
    "trace": "rnngen.tracing",
    "hvp": "rnngen.sensitivity",
    "hessian": "rnngen.sensitivity",
    "jacobian": "rnngen.sensitivity",
    "save": "rnngen.training",
    "load": "rnngen.training",
    "import_network": "rnngen.importing",
    "export": "rnngen.standalone",
}

__all__ = ["BuildError", "ModelError", "ModelWarning", "RnngenError", "VerificationError"]
__all__ += _MODULES


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(_MODULES[name]), name)
    # Some submodules need optional packages, so `import *` and `dir` leave them out.
    if name.isidentifier() and not name.startswith("_") and importlib.util.find_spec(f"{__name__}.{name}"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
