"""Imports a built package from a folder that is not on `sys.path`."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from rnngen.compiler.layout import RUNTIME
from rnngen.compiler.templates.python import _records


def load_package(folder: Path, name: str, variant: str | None = None) -> ModuleType:
    """The package, entered in `sys.modules` as `name`. It runs the given variant of its binary, or its own choice.

    Its results are of rnngen's own copy of their classes, which any process can import in order to unpickle them.
    """
    spec = importlib.util.spec_from_file_location(name, folder / "__init__.py")
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    vars(module)["_variant"] = variant  # for runtime/_native.py
    sys.modules[f"{name}.{RUNTIME}._records"] = _records
    for searched in (folder, folder / RUNTIME):
        sys.path_importer_cache.pop(str(searched), None)  # it may remember the folder as missing
    try:
        spec.loader.exec_module(module)
    except BaseException:
        forget_package(name)
        raise
    return module


def forget_package(name: str) -> None:
    for loaded in list(sys.modules):
        if loaded.partition(".")[0] == name:
            del sys.modules[loaded]
