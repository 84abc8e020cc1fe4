"""One export, from a parsed model and its weights to installed files: plan, write, verify, install."""

import os
import tempfile
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from rnngen import limits, system
from rnngen.compiler.builder.cache import dtype_name
from rnngen.compiler.builder.install import staging
from rnngen.compiler.builder.locate import package_name, resolve_model
from rnngen.compiler.ir.types import count, describe
from rnngen.compiler.layout import write_files
from rnngen.compiler.native.toolchain import find_toolchain
from rnngen.compiler.syntax.tree import Source
from rnngen.compiler.templates.python import _precision
from rnngen.compiler.verification import report
from rnngen.errors import BuildError, ModelError, ModelWarning
from rnngen.standalone.constants import work_out_constants
from rnngen.standalone.footprint import Footprint, measure
from rnngen.standalone.interface import file_names, signature
from rnngen.standalone.live import Live, in_int8, plan_live
from rnngen.standalone.recording import record
from rnngen.standalone.selftest import affordable_steps
from rnngen.standalone.sources import SourceWriter
from rnngen.standalone.twin import run_in_int8
from rnngen.standalone.verify import running, verify
from rnngen.standalone.weights import Weights, flattened, read_weights
from rnngen.training.weights import FilePath

if TYPE_CHECKING:
    from rnngen.torch import Layer


@dataclass(frozen=True)
class Export:
    header: Path
    source: Path
    selftest: Path
    footprint: Footprint
    errors: dict[str, float]  # the largest difference of each output from the reference, relative to its size
    unverified: tuple[str, ...]  # the outputs that were not finite, or were drowned in rounding
    streams: bool = True  # or else its call takes a whole sequence
    loadable: bool = False
    int8_errors: dict[str, float] | None = None  # as a frozen model's `errors`; empty if no product is large enough
    steps: int = 0  # of the random sequence that the errors are from

    def __str__(self) -> str:
        size = self.footprint
        weights = f"{size.loaded[0]} bytes for loaded weights" if self.loadable else f"{size.weights} bytes of weights"
        memory = "state" if self.streams else f"workspace and {size.each_step[0]} more for each step"
        lines = [
            f"wrote {self.source}, {self.header} and {self.selftest}",
            *["the model needs the future, so its call takes a whole sequence"] * (not self.streams),
            f"without vectors: {weights}, {size.state[0]} of {memory}, at most {size.stack[0]} of stack",
            report.passed(
                {name: (error, "") for name, error in self.errors.items()},
                " in float32" * bool(self.int8_errors)
                + (" with the self-test's weights" if self.loadable else " with these weights"),
            ),
            *(f"  {name}  not verified: it was not finite, or was drowned in rounding" for name in self.unverified),
        ]
        if self.int8_errors:
            width = max(map(len, self.int8_errors))
            lines.append(f"int8 against float32, on {self.steps} steps of random inputs; largest relative errors:")
            lines += (f"  {name:{width}}  {error:.1e}" for name, error in self.int8_errors.items())
        elif self.int8_errors is not None:
            lines.append("no product is large enough for int8, so all is in float32")
        return "\n".join(lines)


def export(
    model: "FilePath | ModuleType | Layer",
    weights: Weights | None = None,
    directory: FilePath | None = None,
    *,
    name: str | None = None,
    dtype: Any = None,
    loadable: Any = None,
    precision: Any = None,
    **constants: object,
) -> Export:
    """Writes NAME.c, NAME.h and NAME_selftest.c into `directory`, once they are verified.

    `model` is a model file, a shipped model's name, a compiled module or a `rnngen.torch.Layer`, and `weights` a dict
    of arrays or tensors, or a file from `rnngen.save`. A layer has its own weights: `export(layer, directory)`.
    `name`, `dtype` and `constants` override the model's own.
    With `loadable=True` the C takes its weights at run time, and `weights` only serve to verify it: by default, those
    of `init()`. In a model with a constant named `loadable`, the keyword sets that constant.
    With `precision="int8"` its products are in integers, as in `freeze`. A number sets a constant of that name.
    Raises `ModelError`, `DataError`, `BuildError` or `VerificationError`, and then writes nothing.
    """
    found = resolve_model(model, constants)
    if precision not in (None, "int8", "float32", "float64") and "precision" in found.source.constants:
        constants, precision = constants | {"precision": precision}, None
        found = resolve_model(model, constants)
    if loadable is not None and "loadable" in found.source.constants:
        found, loadable = resolve_model(model, constants | {"loadable": loadable}), False
    if directory is None and isinstance(weights, str | os.PathLike) and (loadable or found.layer is not None):
        weights, directory = None, weights
    source, own_dtype = found.source, found.dtype or "float32"
    if found.layer is not None:
        own_dtype, own_weights = found.layer._contents()
        weights = own_weights if weights is None else weights
    if directory is None or (weights is None and not loadable):
        raise TypeError("export needs weights and a directory, as in export(model, params, 'dsp')")
    if isinstance(model, str | os.PathLike):  # any other has warned as it was compiled
        for warning in source.warnings:
            warnings.warn(warning, ModelWarning, stacklevel=2)
    name, dtype = package_name(name or found.name), dtype_name(dtype or own_dtype)
    written = write_export(source, name, weights, directory, dtype, bool(loadable), precision)
    if written.unverified:
        cause = report.unconfirmed([f"output {output}" for output in written.unverified])
        warnings.warn(f"{source.file}: {cause}", ModelWarning, stacklevel=2)
    return written


def write_export(
    source: Source,
    name: str,
    weights: Weights | None,
    directory: FilePath,
    dtype: str,
    loadable: bool = False,
    precision: str | None = None,
) -> Export:
    """As `export`, for a model that is already parsed."""
    wants_int8 = _precision.checked(precision, dtype) == "int8"
    plain, directory = plan_live(source, dtype, loadable), Path(directory)
    live = in_int8(plain) if wants_int8 else plain
    footprint = _within_limits(live, source)
    params = read_weights(live, weights)
    _check_destination(directory, name)
    toolchain = find_toolchain()
    writer, flat = SourceWriter(source, replace(plain, is_twin=bool(live.int8)), name), flattened(live, params)
    recordings = record(source, params, dtype, None if live.streams else affordable_steps(writer.arguments))
    int8_errors: dict[str, float] | None = {} if wants_int8 else None
    with tempfile.TemporaryDirectory(prefix="rnngen-export-") as scratch:
        folder = Path(scratch)
        constants = {} if loadable else work_out_constants(plain, params, toolchain, folder)
        files = writer.files(constants, flat, recordings)
        with running(writer, files, flat, toolchain, folder / dtype) as built:
            errors = verify(built, recordings)
            rounded = run_in_int8(built, recordings) if live.int8 else None
        if rounded:
            writer, int8_errors = SourceWriter(source, live, name), rounded.errors
            constants = dict(zip(live.constants, constants.values(), strict=False))
            files = writer.files(constants, flat, rounded.for_selftest)
            with running(writer, files, flat, toolchain, folder / "int8") as built:
                verify(built, rounded.to_verify)
    try:
        with staging(directory) as draft:
            write_files(files, draft)
            for file in files:
                system.replace(draft / file, directory / file)
    except OSError as error:
        raise BuildError(f"cannot write {directory}: {error.strerror or error}") from None
    header, code, selftest = (directory / file for file in file_names(name))
    unverified = tuple(output for output in source.outputs if output not in errors)
    steps = recordings["ordinary"].steps
    return Export(header, code, selftest, footprint, errors, unverified, live.streams, loadable, int8_errors, steps)


def _within_limits(live: Live, source: Source) -> Footprint:
    footprint = measure(live)
    constants = live.prepared if live.loadable else live.constants
    for what, size, limit, buffers in (
        ("constants", sum(count(buffer.shape) for buffer in constants), limits.EXPORT_CONSTANTS, constants),
        ("bytes of stack", footprint.stack[-1], limits.EXPORT_STACK_BYTES, live.held + live.working),
        ("bytes of state", footprint.state[-1], limits.EXPORT_STATE_BYTES, live.delays),
    ):
        if size > limit:
            message = f"{source.file} is too large to export: it needs {size:,} {what}; the limit is {limit:,}"
            for buffer in sorted(buffers, key=lambda buffer: count(buffer.shape))[-1:]:
                message += f". The largest part is {buffer.name}, {describe(buffer.shape)}"
            raise ModelError(message)
    return footprint


def _check_destination(directory: Path, name: str) -> None:
    hint = "move it, or choose another folder"
    if os.path.lexists(directory) and not directory.is_dir():
        raise BuildError(f"{directory} is not a folder; {hint}")
    for path in (directory / file for file in file_names(name)):
        if os.path.lexists(path) and not (path.is_file() and signature(name).encode() in path.read_bytes()):
            raise BuildError(f"{path} is not an earlier export of {name}, and would be replaced; {hint}")
