"""One export, from a parsed model and its weights to installed files: plan, write, verify, install."""

import os
import tempfile
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from rnngen import limits
from rnngen.builder import report
from rnngen.builder.cache import dtype_name
from rnngen.builder.install import staging
from rnngen.builder.locate import package_name, resolve_model
from rnngen.builder.toolchain import find_toolchain
from rnngen.errors import BuildError, ModelError, ModelWarning
from rnngen.ir.types import count, describe
from rnngen.layout import write_files
from rnngen.standalone.constants import work_out_constants
from rnngen.standalone.footprint import Footprint, measure
from rnngen.standalone.live import Live, plan_live
from rnngen.standalone.recording import record
from rnngen.standalone.sources import SourceWriter, file_names, signature
from rnngen.standalone.verify import verify
from rnngen.syntax.tree import Source
from rnngen.training.checks import checked_params
from rnngen.training.weights import load

if TYPE_CHECKING:
    from rnngen.torch import Layer

FilePath = str | os.PathLike[str]
Weights = FilePath | Mapping[str, Any]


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
            report.passed({name: (error, "") for name, error in self.errors.items()}, " with these weights"),
            *(f"  {name}  not verified: it was not finite, or was drowned in rounding" for name in self.unverified),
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
    found = resolve_model(model, constants)
    source, own_dtype = found.source, found.dtype or "float32"
    if found.layer is not None:
        own_dtype, own_weights = found.layer._contents()
        if directory is None and isinstance(weights, str | os.PathLike):
            weights, directory = None, weights
        weights = own_weights if weights is None else weights
    if weights is None or directory is None:
        raise TypeError("export needs weights and a directory, as in export(model, params, 'dsp')")
    if isinstance(model, str | os.PathLike):  # any other has warned as it was compiled
        for warning in source.warnings:
            warnings.warn(warning, ModelWarning, stacklevel=2)
    name, dtype = package_name(name or found.name), dtype_name(dtype or own_dtype)
    written = write_export(source, name, weights, directory, dtype)
    if written.unverified:
        cause = report.unconfirmed([f"output {output}" for output in written.unverified])
        warnings.warn(f"{source.file}: {cause}", ModelWarning, stacklevel=2)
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
        write_files(files, folder)
        errors = verify(name, writer.arguments, recordings, dtype, toolchain, folder, source.draws)
    try:
        with staging(directory) as draft:
            write_files(files, draft)
            for file in files:
                os.replace(draft / file, directory / file)
    except OSError as error:
        raise BuildError(f"cannot write {directory}: {error.strerror or error}") from None
    header, code, selftest = (directory / file for file in file_names(name))
    return Export(header, code, selftest, footprint, errors, tuple(o for o in source.outputs if o not in errors))


def _within_limits(live: Live, source: Source) -> Footprint:
    footprint = measure(live)
    constants, rings = sum(count(buffer.shape) for buffer in live.constants), [ring.buffer for ring in live.rings]
    for what, size, limit, buffers in (
        ("constants", constants, limits.EXPORT_CONSTANTS, live.constants),
        ("bytes of stack", footprint.stack[-1], limits.EXPORT_STACK_BYTES, live.held + live.working),
        ("bytes of state", footprint.state[-1], limits.EXPORT_STATE_BYTES, rings),
    ):
        if size > limit:
            message = f"{source.file} is too large to export: it needs {size:,} {what}; the limit is {limit:,}"
            for buffer in sorted(buffers, key=lambda buffer: count(buffer.shape))[-1:]:
                message += f". The largest part is {buffer.name}, {describe(buffer.shape)}"
            raise ModelError(message)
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
