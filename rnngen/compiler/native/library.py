"""Plain C as a library in this process: an export that is to be verified, or a routine of rnngen's own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cffi

from rnngen import system
from rnngen.compiler.native.toolchain import Toolchain
from rnngen.compiler.native.workers import Unit, building
from rnngen.errors import BuildError


def load_library(toolchain: Toolchain, units: Sequence[Unit], folder: Path, declarations: str) -> tuple[cffi.FFI, Any]:
    """Builds it in `folder`, which Windows cannot remove before `ffi.dlclose`. Raises `BuildError`.

    What is declared must be defined with RNNGEN_EXPORTED.
    """
    path, ffi = folder / f"library{system.LIBRARY_SUFFIX}", cffi.FFI()
    with building(units, toolchain.link(), path):
        ffi.cdef(declarations)
    try:
        return ffi, ffi.dlopen(str(path))
    except OSError as error:
        raise BuildError(f"cannot run what was compiled; CC and CFLAGS must suit this machine: {error}") from None
