"""What goes into a package's binary: its C files, and a wrapper from cffi.

The binary is named by a hash of its sources and toolchain, so a process that has loaded an earlier build
never takes it for this one. It also holds the record of its sources that `runtime/_native.py` checks.

Object files are kept in the user's cache. The wrapper has blanks for the name and the record, which are filled in its
object file, so that one serves all models and an edited comment compiles nothing.
"""

import contextlib
import hashlib
import json
import re
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from rnngen.compiler.layout import RUNTIME, write_files
from rnngen.compiler.native import cpu
from rnngen.compiler.native.objects import Objects
from rnngen.compiler.native.toolchain import Toolchain, find_toolchain, require_python_headers
from rnngen.compiler.native.workers import Unit, Workers, building
from rnngen.errors import BuildError

_SLOWEST = f"{RUNTIME}/products.c"  # for its size; it starts first, and then the longest files
_API = f"{RUNTIME}/api.h"
_RECORD = "rnngen sources: "
_BLANK_NAME = f"_binary_{'x' * 20}"
_RECORD_BLOCK = 2**14  # the record is padded to a multiple of this


@contextlib.contextmanager
def head_start(runtime: Mapping[str, str]) -> Iterator[Workers]:
    """Workers for `compiling`. They start on what the cache lacks of the runtime, while the body makes the rest."""
    with contextlib.ExitStack() as stack:
        workers = Workers()
        with contextlib.suppress(BuildError, OSError):  # the build comes to it again, after the model's own mistakes
            require_python_headers()
            units = _units(runtime, Path(), find_toolchain())
            if missing := [unit for unit in units if not (unit.kept and unit.kept.exists())]:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
                stack.enter_context(workers)  # which so stop before their folder goes
                write_files(runtime, folder)
                for number, unit in enumerate(missing):
                    workers.start(unit._replace(source=folder / unit.source), folder / f"{number}.o")
        yield workers


@contextlib.contextmanager
def compiling(
    files: Mapping[str, str], package: Path, scratch: Path, toolchain: Toolchain, workers: Workers | None = None
) -> Iterator[None]:
    """Writes `files` to `package`, and compiles them while the body runs. On leaving, the binary is there."""
    require_python_headers()
    write_files(files, package)
    hashes = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in sorted(files.items())}
    module = f"_binary_{hashlib.sha256(repr((hashes, toolchain)).encode()).hexdigest()[:20]}"
    units = _units(files, package, toolchain)
    with building(units, toolchain.link(), package / f"{module}{_suffix()}", scratch, workers) as start:
        start(_wrapper(files, hashes, module, package, scratch / "wrapper.c", toolchain))
        yield


def _units(files: Mapping[str, str], folder: Path, toolchain: Toolchain) -> list[Unit]:
    names = sorted((name for name in files if name.endswith(".c")), key=lambda n: (n != _SLOWEST, -len(files[n])))
    command, objects = toolchain.compile_model(), Objects(files, toolchain)
    return [Unit(command, folder / name, objects.place_of(name, command)) for name in names]


def binaries(package: Path) -> list[Path]:
    return [path for path in package.glob("_binary_*.so") if re.match(r"_binary_[0-9a-f]{20}\.", path.name)]


def recorded_sources(binary: Path) -> list[str]:
    """The names of the files that were generated along with a binary."""
    record = re.search(rb"rnngen sources: (\{.*?\})\0", binary.read_bytes())
    return list(json.loads(record[1])) if record else []


def _wrapper(
    files: Mapping[str, str], hashes: Mapping[str, str], module: str, package: Path, path: Path, toolchain: Toolchain
) -> Unit:
    record = json.dumps(hashes)
    record = f"{_RECORD}{record[:-1]}{' ' * (-len(record) % _RECORD_BLOCK)}}}"
    blank, command = "x" * len(record), toolchain.compile_wrapper()
    text = _write_wrapper(path, files[_API], blank, toolchain)
    kept = Objects({**files, path.name: text}, toolchain).place_of(path.name, command)
    return Unit([*command, "-iquote", str(package)], path, kept, [(blank, record), (_BLANK_NAME, module)])


def _write_wrapper(path: Path, api: str, record: str, toolchain: Toolchain) -> str:
    """The C of the extension module, written by cffi in its API mode."""
    import cffi  # while the compiler runs

    declarations = [line for line in api.split("\n") if not line.startswith("#")]
    checks = cpu.check_source(toolchain.defined())
    builder = cffi.FFI()
    builder.cdef("\n".join([*declarations, cpu.DECLARATION, "static char *const rnngen_sources;"]))
    preamble = f'#include "{_API}"\n#define rnngen_sources "{record}"\n{checks}'
    # cffi hands the keyword on to its generator, which would otherwise print a line on the user's stdout.
    builder.set_source(_BLANK_NAME, preamble, compiler_verbose=False)
    builder.emit_c_code(str(path))
    return path.read_text()


def _suffix() -> str:
    """cffi keeps to Python's stable ABI where it can, and then one binary serves every version of Python."""
    return sysconfig.get_config_var("EXT_SUFFIX") if sys.abiflags else ".abi3.so"
