"""Weights files, in the safetensors format."""

import os
import secrets
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from rnngen import system
from rnngen.training.checks import DataError, as_numbers, checked_params, spec_of

FilePath = str | os.PathLike[str]

_DTYPES = {"BOOL": "?", **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "IU" for size in (1, 2, 4, 8)}}
_DTYPES |= {"F16": "<f2", "F32": "<f4", "F64": "<f8"}


def save(path: FilePath, params: Mapping[str, Any]) -> None:
    """Writes a dict of arrays. Whatever happens, `path` holds either its old contents or all of the new."""
    if not isinstance(params, Mapping):
        raise DataError(f"params must be a dict of arrays, as in save(path, params), not {type(params).__name__}")
    arrays = {}
    for name, value in params.items():
        if not isinstance(name, str) or name == "__metadata__":
            raise DataError(f"{name!r} cannot name an array in a safetensors file")
        arrays[name] = np.asarray(as_numbers(name, value), order="C")  # safetensors ignores strides
    try:
        contents = safetensors.numpy.save(arrays)
    except safetensors.SafetensorError as error:
        raise DataError(f"cannot save {path}: {error}") from None
    target = Path(path).resolve()  # a link keeps pointing at the weights
    if target.exists() and not target.is_file():  # a device or a pipe would be replaced, not written to
        raise DataError(f"cannot save {path}: it is not a regular file")
    draft = target.with_name(f".rnngen-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        system.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            draft.chmod(0o600)  # it has the target's mode, and Windows deletes no read-only file
        with suppress(OSError):
            draft.unlink()


def load(path: FilePath, model: ModuleType | None = None) -> dict[str, np.ndarray]:
    """Reads a dict of arrays. bfloat16, which NumPy lacks, becomes float32.

    Given a compiled `model`, this refuses a file unless it has exactly that model's names and shapes, and finite
    values, and returns them in the model's dtype.
    """
    try:
        tensors = safetensors.deserialize(Path(path).read_bytes())
    except safetensors.SafetensorError as error:
        raise DataError(
            f"{path} is cut short, or is not a safetensors file ({error}); "
            "from PyTorch, write one with safetensors.torch.save_file"
        ) from None
    arrays = {name: _array(f"{path}: {name}", tensor) for name, tensor in sorted(tensors)}
    if model is None:
        return arrays
    spec = spec_of(model)
    return checked_params(str(path), arrays, spec.params, spec.dtype)


def _array(what: str, tensor: Mapping[str, Any]) -> np.ndarray:
    kind, data = tensor["dtype"], tensor["data"]
    if kind == "BF16":  # the upper half of a float32
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32).reshape(tensor["shape"])
    if kind not in _DTYPES:
        raise DataError(f"{what} has the type {kind}, which rnngen does not read; save it as float32")
    return np.frombuffer(data, _DTYPES[kind]).reshape(tensor["shape"]).copy()
