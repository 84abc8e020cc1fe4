"""Loads this package's binary. Written by rnngen, which replaces this file at each build.

A binary records the hash of each file that it was built and verified with, and its entry point is
compiled for the oldest CPU of its kind. So one that is stale, or needs a newer CPU, is refused here
before any of the model's code runs.
"""

import hashlib
import importlib.machinery
import importlib.util
import json
import re
import struct
import sys
from pathlib import Path
from types import ModuleType

import _cffi_backend  # noqa: F401  The binary needs it; without cffi, this line gives the plainest message.

_FOLDER = Path(__file__).parent.parent


def _refusal(cause: str) -> ImportError:
    package = __name__.rsplit(".", 2)[0]
    return ImportError(f"{_FOLDER}: {cause}; rebuild it on this machine with `rnngen build`", name=package)


def _is_cut_short(content: bytes) -> bool:
    """Loading such a file would end the process. An ELF file's header says where its last table ends."""
    if len(content) < 64 or not content.startswith(b"\x7fELF\x02"):
        return False
    start, size, count = struct.unpack_from("=Q10xHH", content, 40)
    return start + size * count > len(content)


def _changed_sources(binary: Path) -> list[str]:
    content = binary.read_bytes()
    record = re.search(rb"rnngen sources: (\{.*?\})\0", content)
    if not record or _is_cut_short(content):
        return [binary.name]
    return [
        name
        for name, digest in json.loads(record[1]).items()
        if (_FOLDER / name).exists()  # the C need not be deployed
        and hashlib.sha256((_FOLDER / name).read_bytes()).hexdigest() != digest
    ]


def _find() -> Path:
    cause = "the package has no binary for this Python"
    for binary in sorted(_FOLDER.glob("_binary_*")):
        if "".join(binary.suffixes) in importlib.machinery.EXTENSION_SUFFIXES:
            changed = _changed_sources(binary)
            if not changed:
                return binary
            cause = f"the binary is stale, since {', '.join(changed)} changed after it was built"
    raise _refusal(cause)


def _load(binary: Path) -> ModuleType:
    # The name is a hash of all that went into the binary, and cffi enters it in sys.modules.
    name = binary.name.partition(".")[0]
    spec = importlib.util.spec_from_file_location(name, binary)
    assert spec
    try:
        module = sys.modules.get(name) or importlib.util.module_from_spec(spec)
    except ImportError as error:
        raise _refusal(f"the binary cannot be loaded ({error})") from None
    if feature := module.ffi.string(module.lib.rnngen_cpu_lacks()).decode():
        raise _refusal(f"the binary needs {feature}, which this CPU lacks")
    return module


_binary = _load(_find())
ffi, lib = _binary.ffi, _binary.lib
