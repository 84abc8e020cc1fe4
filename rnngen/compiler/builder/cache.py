"""`rnngen.compile` and `rnngen.compile_text`: builds kept in the user's cache folder.

A package is filed under a hash of all that decides its binary, and gets there only once it is verified.
A hit parses the model, for its settings and warnings, and imports neither SymPy nor Jinja2.
"""

import functools
import hashlib
import os
import sys
import textwrap
import threading
import warnings
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from rnngen.compiler.builder.entry import is_sound, warning_of
from rnngen.compiler.builder.load import load_package
from rnngen.compiler.builder.locate import ModelText, read_model
from rnngen.compiler.builder.pickling import make_picklable
from rnngen.compiler.native.toolchain import find_toolchain
from rnngen.compiler.syntax import parse
from rnngen.compiler.syntax.tree import Source
from rnngen.errors import BuildError, ModelError, ModelWarning
from rnngen.system import cache_folder

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_loaded: dict[Path, tuple[ModuleType, str]] = {}  # with the warning of each
_loading = threading.RLock()


def compile(model: str | os.PathLike[str], /, dtype: "DTypeLike" = "float32", **constants: object) -> ModuleType:
    """The compiled and verified module of a model file, or of a shipped model such as "lstm".

    `dtype` is float32 or float64, and `constants` override the file's, as in `compile("lstm", H=256)`.
    Raises `ModelError`, `BuildError` or `VerificationError`.
    """
    return _compile(read_model(model), dtype, constants)


def compile_text(text: str, /, dtype: "DTypeLike" = "float32", **constants: object) -> ModuleType:
    """Like `compile`, for the text of a model. It may be indented as a whole."""
    return _compile(ModelText("model", "<text>", textwrap.dedent(text)), dtype, constants)


def compile_source(source: Source, name: str, dtype: "DTypeLike") -> ModuleType:
    """The module of a model that is already parsed. The same model gives the same object within a process."""
    precision, file = dtype_name(dtype), Path(source.file).name
    recipe = (source.text, sorted(source.settings.items()), name, file, precision, _interface(source))
    tools = (_own_hash(), find_toolchain(), sys.implementation.cache_tag)
    folder = cache_folder() / f"{name}_{hashlib.sha256(repr((recipe, tools)).encode()).hexdigest()[:24]}"
    if folder not in _loaded and not is_sound(folder):  # not built yet, or damaged since
        from rnngen.compiler.builder.package import build_package

        build_package(source, name, precision, folder, cached=True)
    module, warning = _load(folder, file)
    if warning:
        warnings.warn(f"{source.file}: {warning}", ModelWarning, stacklevel=4)
    return module


def dtype_name(dtype: "DTypeLike") -> str:
    try:
        name = "" if dtype is None else np.dtype(dtype).name
    except (TypeError, ValueError):
        name = ""
    if name not in ("float32", "float64"):
        raise ModelError(f'dtype must be "float32" or "float64", not {dtype!r}')
    return name


def _interface(source: Source) -> object:
    """What tells apart the models that are derived from one text."""
    declared = [(name, each.kind) for name, each in source.declarations.items()]
    return (
        declared,
        source.outputs,
        source.loss,
        source.motion and (source.motion.of_state, _interface(source.motion.of)),
    )


def _compile(model: ModelText, dtype: "DTypeLike", constants: Mapping[str, object]) -> ModuleType:
    source = parse(model.text, model.file, constants)
    for warning in source.warnings:
        warnings.warn(warning, ModelWarning, stacklevel=3)
    return compile_source(source, model.name, dtype)


def _unpickle(text: str, file: str, settings: Mapping[str, str], name: str, dtype: str) -> ModuleType:
    """Pickles name this function."""
    return compile_source(parse(text, file, settings), name, dtype)


def _load(folder: Path, file: str) -> tuple[ModuleType, str]:
    with _loading:
        if folder not in _loaded:
            name = f"rnngen_{folder.name}"
            if name in sys.modules:  # from another cache folder
                name += f"_{len(_loaded)}"
            try:
                module, warning = load_package(folder, name), warning_of(folder)
            except (ImportError, OSError) as error:
                raise BuildError(f"cannot load {folder}: {error}") from None
            spec = module.spec
            make_picklable(module, (_unpickle, (spec.text, file, spec.settings, spec.name, spec.dtype)))
            _loaded[folder] = module, warning
        return _loaded[folder]


@functools.cache
def _own_hash() -> str:
    """Of rnngen's code and templates, so that no upgrade or edit is served an earlier build."""
    root = str(Path(__file__).parents[2])
    digest = hashlib.sha256()
    for folder, inner, names in os.walk(root):
        inner[:] = sorted(set(inner) - {"__pycache__", "models"})
        for path in (os.path.join(folder, name) for name in sorted(names) if not name.startswith(".")):
            with open(path, "rb", buffering=0) as file:
                digest.update(os.fsencode(path.removeprefix(root)) + hashlib.sha256(file.read()).digest())
    return digest.hexdigest()
