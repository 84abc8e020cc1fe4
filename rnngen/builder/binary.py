"""What goes into a package's binary: its C files, and a wrapper from cffi.

The binary is named by a hash of its sources and toolchain, so a process that has loaded an earlier build
never takes it for this one. It also holds the record of its sources that `runtime/_native.py` checks.

The runtime is over half of the work, so its object files are kept in the user's cache.
"""

import contextlib
import hashlib
import json
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path

import cffi

from rnngen.builder import cpu
from rnngen.builder.compiler import Unit, building
from rnngen.builder.locate import cache_folder
from rnngen.builder.toolchain import Toolchain, require_python_headers
from rnngen.layout import CONFIG, RUNTIME, in_runtime, write_files

_SLOWEST = f"{RUNTIME}/products.c"  # for its size; it starts first, and then the longest files
_API = f"{RUNTIME}/api.h"


@contextlib.contextmanager
def compiling(files: Mapping[str, str], package: Path, scratch: Path, toolchain: Toolchain) -> Iterator[None]:
    """Writes `files` to `package`, and compiles them while the body runs. On leaving, the binary is there."""
    require_python_headers()
    write_files(files, package)
    hashes = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in sorted(files.items())}
    module = f"_binary_{hashlib.sha256(repr((hashes, toolchain)).encode()).hexdigest()[:20]}"
    _write_wrapper(scratch / "wrapper.c", module, files[_API], hashes, toolchain)

    names = sorted((name for name in files if name.endswith(".c")), key=lambda n: (n != _SLOWEST, -len(files[n])))
    units = [Unit(toolchain.compile_model(), package / name, _kept_object(name, hashes, toolchain)) for name in names]
    wrapper = Unit([*toolchain.compile_wrapper(), "-iquote", str(package)], scratch / "wrapper.c")
    with building([*units, wrapper], toolchain.link(), package / f"{module}{_suffix()}", scratch):
        yield


def binaries(package: Path) -> list[Path]:
    return [path for path in package.glob("_binary_*.so") if re.match(r"_binary_[0-9a-f]{20}\.", path.name)]


def recorded_sources(binary: Path) -> list[str]:
    """The names of the files that were generated along with a binary."""
    record = re.search(rb"rnngen sources: (\{.*?\})\0", binary.read_bytes())
    return list(json.loads(record[1])) if record else []


def _write_wrapper(path: Path, module: str, api: str, hashes: Mapping[str, str], toolchain: Toolchain) -> None:
    """The C of the extension module, written by cffi in its API mode."""
    declarations = [line for line in api.split("\n") if not line.startswith("#")]
    record = json.dumps(f"rnngen sources: {json.dumps(hashes)}")  # JSON's escapes of ASCII text are also C's
    checks = cpu.check_source(toolchain.defined())
    builder = cffi.FFI()
    builder.cdef("\n".join([*declarations, cpu.DECLARATION, "static char *const rnngen_sources;"]))
    preamble = f'#include "{_API}"\n#define rnngen_sources {record}\n{checks}'
    # cffi hands the keyword on to its generator, which would otherwise print a line on the user's stdout.
    builder.set_source(module, preamble, compiler_verbose=False)
    builder.emit_c_code(str(path))


def _suffix() -> str:
    """cffi keeps to Python's stable ABI where it can, and then one binary serves every version of Python."""
    return sysconfig.get_config_var("EXT_SUFFIX") if sys.abiflags else ".abi3.so"


def _kept_object(unit: str, hashes: Mapping[str, str], toolchain: Toolchain) -> Path | None:
    """Where the cache has, or would have, the object file of a unit that is the same in many packages."""
    if not in_runtime(unit):
        return None
    headers = [name for name in hashes if in_runtime(name) and name.endswith(".h")]
    read = {name: hashes[name] for name in (unit, CONFIG, *headers)}
    key = hashlib.sha256(repr((read, toolchain, sys.version)).encode()).hexdigest()[:24]
    return cache_folder() / "objects" / f"{key}.o"
