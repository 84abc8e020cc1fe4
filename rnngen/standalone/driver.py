"""One export, from a parsed model and its weights to installed files: plan, write, verify, install."""

import math
import os
import sys
import tempfile
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from rnngen import limits
from rnngen.builder.cache import dtype_name
from rnngen.builder.install import staging
from rnngen.builder.locate import package_name, read_model
from rnngen.builder.toolchain import find_toolchain
from rnngen.errors import BuildError, ModelError, ModelWarning
from rnngen.standalone.constants import work_out_constants
from rnngen.standalone.footprint import Footprint, measure
from rnngen.standalone.live import Live, plan_live
from rnngen.standalone.recording import record
from rnngen.standalone.sources import SourceWriter, file_names, signature
from rnngen.standalone.verify import verify
from rnngen.syntax import parse
from rnngen.syntax.tree import Source
from rnngen.training.checks import checked_params, spec_of
from rnngen.training.weights import load

if TYPE_CHECKING:
    from rnngen.torch import Layer

FilePath = str | os.PathLike[str]
Weights = FilePath | Mapping[str, Any]

_UNVERIFIED = "it was not finite, or was drowned in rounding"


@dataclass(frozen=True)
class Export:
    header: Path
    source: Path
    selftest: Path
    footprint: Footprint
    errors: dict[str, float]  # the largest difference of each output from the reference, relative to its size
    unverified: tuple[str, ...]  # the outputs that were not finite, or were drowned in rounding

    def __str__(self) -> str:
        size = self.footprint
        lines = [
            f"wrote {self.source}, {self.header} and {self.selftest}",
            f"without vectors: {size.weights} bytes of weights, {size.state[0]} of state, "
            f"at most {size.stack[0]} of stack",
            "verified against the NumPy reference with these weights; largest relative errors:",
            *(f"  {name}  {error:.1e}" for name, error in self.errors.items()),
            *(f"  {name}  not verified: {_UNVERIFIED}" for name in self.unverified),
        ]
        return "\n".join(lines)


def export(
    model: "FilePath | ModuleType | Layer",
    weights: Weights | None = None,
    directory: FilePath | None = None,
    *,
    name: str | None = None,
    dtype: Any = None,
    **constants: object,
) -> Export:
    """Writes NAME.c, NAME.h and NAME_selftest.c into `directory`, once they are verified.

    `model` is a model file, a shipped model's name, a compiled module or a `rnngen.torch.Layer`, and `weights` a dict
    of arrays or tensors, or a file from `rnngen.save`. A layer has its own weights: `export(layer, directory)`.
    `name`, `dtype` and `constants` override the model's own.
    Raises `ModelError`, `DataError`, `BuildError` or `VerificationError`, and then writes nothing.
    """
    if not isinstance(model, str | os.PathLike | ModuleType):
        model, own = _contents(model)
        if directory is None and isinstance(weights, str | os.PathLike):
            weights, directory = None, weights
        weights = own if weights is None else weights
    if weights is None or directory is None:
        raise TypeError("export needs weights and a directory, as in export(model, params, 'dsp')")
    if isinstance(model, ModuleType):
        spec = spec_of(model)
        source = parse(spec.text, f"{spec.name}.rnn", {**spec.settings, **constants})
        name, dtype = name or spec.name, dtype or spec.dtype
    else:
        found = read_model(model)
        source, name = parse(found.text, found.file, constants), name or found.name
        for warning in source.warnings:
            warnings.warn(warning, ModelWarning, stacklevel=2)
    written = write_export(source, package_name(name), weights, directory, dtype_name(dtype or "float32"))
    if written.unverified:
        cause = f"could not verify output {', '.join(written.unverified)}: {_UNVERIFIED}"
        warnings.warn(f"{source.file}: warning: {cause}", ModelWarning, stacklevel=2)
    return written


def write_export(source: Source, name: str, weights: Weights, directory: FilePath, dtype: str) -> Export:
    """As `export`, for a model that is already parsed."""
    live, directory = plan_live(source, dtype), Path(directory)
    footprint = _within_limits(live, source)
    params = _checked(weights, source, dtype)
    _check_destination(directory, name)
    toolchain = find_toolchain()
    writer, recordings = SourceWriter(source, live, name), record(source, params, dtype)
    with tempfile.TemporaryDirectory(prefix="rnngen-export-") as scratch:
        folder = Path(scratch)
        files = writer.files(work_out_constants(live, params, toolchain, folder), recordings)
        _write(files, folder)
        errors = verify(name, writer.arguments, recordings, dtype, toolchain, folder)
    try:
        with staging(directory) as draft:
            _write(files, draft)
            for file in files:
                os.replace(draft / file, directory / file)
    except OSError as error:
        raise BuildError(f"cannot write {directory}: {error.strerror or error}") from None
    header, code, selftest = (directory / file for file in file_names(name))
    return Export(header, code, selftest, footprint, errors, tuple(o for o in source.outputs if o not in errors))


def _contents(layer: Any) -> tuple[ModuleType, dict[str, Any]]:
    """A layer's compiled module and its weights. Whoever has a layer has imported `rnngen.torch`."""
    layers = sys.modules.get("rnngen.torch")
    if not (layers and isinstance(layer, layers.Layer)):
        raise TypeError(
            "export takes a model's name, its path, its compiled module or a rnngen.torch.Layer, "
            f"not {type(layer).__name__}"
        )
    values = layer._values()
    module = layers.kernel.compiled(layer._kernel.key, layer._dtype(values, {}))
    return module, dict(zip(layer._kernel.params, values, strict=True))


def _within_limits(live: Live, source: Source) -> Footprint:
    footprint = measure(live)
    for what, size, limit in (
        ("constants", sum(math.prod(buffer.shape) for buffer in live.constants), limits.EXPORT_CONSTANTS),
        ("bytes of stack", footprint.stack[-1], limits.EXPORT_STACK_BYTES),
        ("bytes of state", footprint.state[-1], limits.EXPORT_STATE_BYTES),
    ):
        if size > limit:
            raise ModelError(f"{source.file} is too large to export: it needs {size:,} {what}; the limit is {limit:,}")
    return footprint


def _checked(weights: Weights, source: Source, dtype: str) -> dict[str, np.ndarray]:
    shapes = {d.name: d.shape for d in source.declarations.values() if d.kind in ("param", "fixed")}
    if isinstance(weights, str | os.PathLike):
        return checked_params(str(weights), load(weights), shapes, dtype)
    return checked_params("weights", weights, shapes, dtype)


def _check_destination(directory: Path, name: str) -> None:
    hint = "move it, or choose another folder"
    if os.path.lexists(directory) and not directory.is_dir():
        raise BuildError(f"{directory} is not a folder; {hint}")
    for path in (directory / file for file in file_names(name)):
        if os.path.lexists(path) and not (path.is_file() and signature(name).encode() in path.read_bytes()):
            raise BuildError(f"{path} is not an earlier export of {name}, and would be replaced; {hint}")


def _write(files: Mapping[str, str], folder: Path) -> None:
    for file, text in files.items():
        (folder / file).write_text(text, "utf-8")
