"""Puts a finished package in its place, beside whatever else is there.

A build is made in a hidden folder next to its destination and moved in only when it has passed, so the
last good build outlives a failure. Builds keep out of each other's way by `flock`, which the system
releases when a process dies: nothing can go stale.
"""

import contextlib
import fcntl
import glob
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from rnngen.compiler.builder.entry import is_sound
from rnngen.compiler.layout import RUNTIME, in_runtime
from rnngen.compiler.native.binary import binaries, recorded_sources
from rnngen.errors import BuildError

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
    """An empty folder in `parent`, for as long as the body runs. Clears away those of killed builds."""
    parent.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        with _locked(parent):
            for other in parent.glob(f"{_STAGING}*"):
                with _locked(other, wait=False) as abandoned:
                    if abandoned:
                        shutil.rmtree(other, ignore_errors=True)
            folder = Path(tempfile.mkdtemp(prefix=_STAGING, dir=parent))
            stack.enter_context(_locked(folder))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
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
    """Moves the files of `package` to `destination`, and removes what only the build before had."""
    with _locked(destination.parent):
        names = _files_in(package)
        check_destination(destination, names)
        if not destination.exists():
            package.rename(destination)
            return
        dropped = _written_earlier(destination).intersection(_files_in(destination)).difference(names)
        (destination / RUNTIME).mkdir(exist_ok=True)
        # The loader marks the folder as ours, and from then on refuses a mixture of two builds.
        for name in sorted(names, key=lambda name: name != _LOADER):
            os.replace(package / name, destination / name)
            _remove_bytecode(destination / name)
        # What tells which files are ours goes last, so that the next build can finish for one that was killed.
        for name in sorted(dropped, key=lambda name: name == _FLAT_LOADER or name.endswith(".so")):
            (destination / name).unlink()
            _remove_bytecode(destination / name)


def install_entry(package: Path, destination: Path) -> None:
    """Replaces a damaged entry of the cache whole. A sound one stays, since another process may be loading it."""
    with _locked(destination.parent):
        if not is_sound(destination):
            with contextlib.suppress(FileNotFoundError):
                destination.rename(package.with_name("damaged"))  # and so it goes with the staging folder
            package.rename(destination)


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


@contextlib.contextmanager
def _locked(folder: Path, wait: bool = True) -> Iterator[bool]:
    """Gives whether the lock was had. Some network file systems have none, and a build goes on without."""
    with contextlib.ExitStack() as stack:
        try:
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a forked child shares the descriptor
            had = True
        except OSError:
            had = False
        yield had
