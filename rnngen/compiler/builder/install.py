"""Puts a finished package in its place, beside whatever else is there.

A build is made in a hidden folder next to its destination and moved in only when it has passed, so the
last good build outlives a failure. It is moved file by file, and what it replaces is moved out rather than deleted:
Windows lets a binary that a process has loaded be moved, but not its folder, and will not delete it.
"""

import contextlib
import glob
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from rnngen.compiler.builder.entry import CHECKSUMS, is_sound
from rnngen.compiler.layout import RUNTIME, in_runtime
from rnngen.compiler.native.binary import binaries, recorded_sources
from rnngen.errors import BuildError
from rnngen.system import locked, replace

_STAGING = ".rnngen-staging-"
_LOADER = f"{RUNTIME}/_native.py"
_SIGNATURE = b"Written by rnngen"  # in the loader's first line
# Version 0.1.0 put the runtime at the top. A checkout of such a package has no binary to list these files.
_FLAT_LOADER = "_native.py"
_FLAT_RUNTIME = (
    *("_checks.py", "_model.py", "_program.py", "_resources.py", "_stream.py", _FLAT_LOADER),
    *("binding.c", "engine.c", "job.c", "pack.c", "passes.c", "products.c", "threads.c"),
    *("ahead.h", "api.h", "group.h", "job.h", "lines.h", "maths.h", "products.h", "program.h", "routines.h"),
    *("rows.h", "simd.h", "sums.h", "threads.h"),
)


@contextlib.contextmanager
def staging(parent: Path) -> Iterator[Path]:
    """A new folder in `parent`, for as long as the body runs. Clears away what earlier builds could not."""
    parent.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        with locked(parent):
            for other in filter(_is_abandoned, list(parent.glob(f"{_STAGING}*"))):
                shutil.rmtree(other, ignore_errors=True)
            folder = parent / f"{_STAGING}{os.urandom(4).hex()}"
            folder.mkdir()  # on Windows, files from `mkdtemp` would stay private to this user wherever they went
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            stack.enter_context(locked(folder))
        yield folder


def check_destination(destination: Path, names: Iterable[str]) -> None:
    """Refuses a destination where writing these files would replace something of the user's."""
    hint = "move it, or choose another folder with -o"
    for folder in (destination, destination / RUNTIME):
        if os.path.lexists(folder) and not folder.is_dir():
            raise BuildError(f"{folder} is not a folder; {hint}")
    if _is_signed(destination / _LOADER):
        return
    flat = _is_signed(destination / _FLAT_LOADER)
    for name in names:
        if os.path.lexists(destination / name) and (in_runtime(name) or not flat):
            raise BuildError(f"{destination / name} was not written by rnngen and would be replaced; {hint}")


def install(package: Path, destination: Path) -> None:
    """Moves the files of `package`, which is in staging, to `destination`. Removes what only the build before had."""
    with locked(destination.parent):
        names = _files_in(package)
        check_destination(destination, names)
        dropped = _written_earlier(destination).intersection(_files_in(destination)).difference(names)
        # The loader marks the folder as ours, and from then on refuses a mixture of two builds.
        for name in sorted(names, key=lambda name: name != _LOADER):
            _move_in(package, name, destination)
            _remove_bytecode(destination / name)
        # What tells which files are ours goes last, so that the next build can finish for one that was killed.
        for name in sorted(dropped, key=lambda name: name == _FLAT_LOADER or name.startswith("_binary_")):
            _move_out(destination / name, package)
            _remove_bytecode(destination / name)


def install_entry(package: Path, destination: Path) -> None:
    """Replaces a damaged entry of the cache whole. A sound one stays, since another process may be loading it."""
    with locked(destination.parent):
        if is_sound(destination):
            return
        for path in binaries(destination) if destination.is_dir() else filter(os.path.lexists, [destination]):
            _move_out(path, package)
        shutil.rmtree(destination, ignore_errors=True)
        names = [path.relative_to(package).as_posix() for path in package.rglob("*") if path.is_file()]
        for name in sorted(names, key=lambda name: name == CHECKSUMS):  # without which nobody reads the rest
            _move_in(package, name, destination)


def _move_in(package: Path, name: str, destination: Path) -> None:
    target = destination / name
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.replace(package / name, target)
    except PermissionError:
        if target.is_file():
            _move_out(target, package)
        replace(package / name, target)


def _move_out(path: Path, package: Path) -> None:
    """It goes with the staging folder, now or at a later build."""
    replace(path, package.with_name(f"replaced-{path.name}"))


def _is_abandoned(folder: Path) -> bool:
    with locked(folder, wait=False) as had:
        return had


def _is_signed(loader: Path) -> bool:
    return loader.is_file() and _SIGNATURE in loader.read_bytes()


def _files_in(package: Path) -> list[str]:
    paths = (*package.glob("*"), *package.glob(f"{RUNTIME}/*"))
    return [path.relative_to(package).as_posix() for path in paths if path.is_file()]


def _written_earlier(package: Path) -> set[str]:
    recorded = {name for binary in binaries(package) for name in (binary.name, *recorded_sources(binary))}
    return recorded.union(_FLAT_RUNTIME if _is_signed(package / _FLAT_LOADER) else ())


def _remove_bytecode(source: Path) -> None:
    """Python trusts bytecode whose source has the same size and was written in the same second."""
    if source.suffix == ".py":
        for bytecode in source.parent.glob(f"__pycache__/{glob.escape(source.stem)}.*.pyc"):
            bytecode.unlink(missing_ok=True)
