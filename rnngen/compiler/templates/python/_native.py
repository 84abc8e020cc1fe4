"""Loads this package's binary. Written by rnngen, which replaces this file at each build.

A binary records the hash of each file that it was built and verified with, and its entry points are
compiled for the oldest CPU of its kind. So one that is stale, or needs a newer CPU, is refused here
before any of the model's code runs.
"""

import ctypes
import hashlib
import itertools
import json
import os
import re
import struct
import sys
from pathlib import Path
from typing import Any

from ._api import ffi

_FOLDER = Path(__file__).parent.parent
_PACKAGE = __name__.rsplit(".", 2)[0]


def _refusal(cause: str) -> ImportError:
    return ImportError(f"{_FOLDER}: {cause}; rebuild it on this machine with `rnngen build`", name=_PACKAGE)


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
        and hashlib.sha256((_FOLDER / name).read_bytes().replace(b"\r\n", b"\n")).hexdigest() != digest
    ]


def _load() -> Any:
    if sys.implementation.name != "cpython" or "free-threading" in sys.version:  # the binding counts references
        raise ImportError(f"{_PACKAGE} needs the usual CPython, with its GIL, which its calls release", name=_PACKAGE)
    cause = "the package has no binary for this Python"
    for binary in sorted(_FOLDER.glob("_binary_*")):
        if changed := _changed_sources(binary):
            cause = f"the binary is stale, since {', '.join(changed)} changed after it was built"
            continue
        try:
            library = ffi.dlopen(str(binary.absolute()))
        except OSError as error:
            cause = f"the binary cannot be loaded ({error})"
            continue
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))  # cffi would unload it while its threads still run
        return library
    raise _refusal(cause)


def _text(pointer: Any) -> str:
    return os.fsdecode(ffi.string(pointer)) if pointer else ""


def _choose(variants: list[str]) -> int:
    """The fastest that this CPU runs, from the one in RNNGEN_SIMD on. A build asks for each in turn, to verify it."""
    asked, widest = getattr(sys.modules.get(_PACKAGE), "_variant", None), os.environ.get("RNNGEN_SIMD")
    candidates = [asked] if asked else variants
    if widest and len(candidates) > 1:
        if widest not in variants:
            raise ImportError(f"RNNGEN_SIMD must be one of {', '.join(variants)}, not {widest!r}", name=_PACKAGE)
        candidates = variants[variants.index(widest) :]
    for number in map(variants.index, candidates):
        if not (feature := _text(_library.rnngen_cpu_lacks(number))):
            return number
    refusal = _refusal(f"the binary needs {feature}, which this CPU lacks")
    vars(refusal)["lacking"] = feature  # by which a build tells this cause from the others
    raise refusal


def bind(link: tuple[Any, ...]) -> Any:
    """`run` in binding.c, for the program that `link` describes."""
    both = [link]
    _library.rnngen_bind(_number, id(both))
    return both[1]


_library = _load()
_variants = list(itertools.takewhile(bool, (_text(_library.rnngen_variant(n)) for n in itertools.count())))
_number = _choose(_variants)
simd = _variants[_number]
