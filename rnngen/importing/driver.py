"""One import, from the user's file to NAME.rnn and NAME.safetensors."""

import importlib.util
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.numpy

from rnngen import limits
from rnngen.compiler.model import analyse
from rnngen.compiler.syntax import parse
from rnngen.errors import ModelError
from rnngen.importing import nam, rtneural
from rnngen.importing.network import Network, NetworkError
from rnngen.training.checks import checked_params
from rnngen.training.weights import FilePath

_JSON_READERS = {".nam": nam.read, ".json": rtneural.read}


@dataclass(frozen=True)
class Imported:
    model: Path
    weights: Path
    notes: tuple[str, ...]  # how the file was read

    def __str__(self) -> str:
        return "\n".join([f"wrote {self.model} and {self.weights}", *self.notes])


def import_network(
    file: FilePath,
    directory: FilePath,
    *,
    state: Mapping[str, str] | None = None,
    fix: Mapping[str, Any] | None = None,
    shape: Mapping[str, Sequence[int]] | None = None,
) -> Imported:
    """Writes NAME.rnn and NAME.safetensors into `directory`, from NAME.onnx, NAME.nam or RTNeural's NAME.json.

    For ONNX, and by the names of the graph's inputs:
    state  the output that is this input at the next step, or "" for an input that is no state
    fix    a value that makes it a constant
    shape  its sizes, where the graph leaves some open

    Raises `NetworkError` or `VerificationError`, and then writes nothing. It never replaces a file.
    """
    file, directory = Path(file), Path(directory)
    if os.path.lexists(directory) and not directory.is_dir():
        raise NetworkError(f"{directory} is not a folder")
    try:
        network = _read(file, dict(state or {}), dict(fix or {}), dict(shape or {}))
        source = parse(network.text, f"{file.stem}.rnn")
        analyse(source)
    except NetworkError as error:
        raise NetworkError(f"{file}: {error}") from None
    except ModelError as error:
        raise NetworkError(f"{file}: its model file would be refused: {error}") from None
    shapes = source.shapes_of("param", "fixed")
    dtype = "float64" if any(value.dtype == "float64" for value in network.params.values()) else "float32"
    params = checked_params(str(file), network.params, shapes, dtype)
    model, weights = directory / f"{file.stem}.rnn", directory / f"{file.stem}.safetensors"
    _write_new({model: network.text.encode(), weights: safetensors.numpy.save(params)})
    return Imported(model, weights, network.notes)


def _read(file: Path, state: dict[str, str], fix: dict[str, Any], shape: dict[str, Sequence[int]]) -> Network:
    kind = file.suffix.lower()
    if kind not in (".onnx", *_JSON_READERS):
        raise NetworkError("rnngen imports .onnx, .nam and RTNeural's .json, and this is none of them")
    if not file.is_file():
        raise NetworkError("no such file")
    if file.stat().st_size > limits.IMPORT_BYTES:
        raise NetworkError(f"it is larger than the limit of {limits.IMPORT_BYTES:,} bytes")
    if kind == ".onnx":
        if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
            raise NetworkError(
                'reading ONNX needs an extra: in a clone of rnngen, run pip install ".[onnx]". '
                "The rnngen on PyPI is an unrelated package"
            )
        from rnngen.importing.onnx import read

        return read(file, state, fix, shape)
    if state or fix or shape:
        raise NetworkError("--state, --fix and --shape are only for ONNX files")
    try:
        contents = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise NetworkError(f"it is cut short, or is not JSON: {error}") from None
    return _JSON_READERS[kind](contents)


def _write_new(files: Mapping[Path, bytes]) -> None:
    """All of them or none. One that already has these contents stays."""
    new = {path: data for path, data in files.items() if not (path.is_file() and path.read_bytes() == data)}
    for path in filter(os.path.lexists, new):
        raise NetworkError(f"{path} exists, and would be replaced; move it, or choose another folder")
    made: list[Path] = []
    try:
        for path, data in new.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(path, "xb") as opened:
                made.append(path)
                opened.write(data)
    except BaseException:
        for path in made:
            path.unlink()
        raise
