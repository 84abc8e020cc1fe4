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

from rnngen.builder.binary import binaries, recorded_sources
from rnngen.builder.entry import is_sound
from rnngen.errors import BuildError

_STAGING = ".rnngen-staging-"
_LOADER = "_native.py"
_SIGNATURE = b"Written by rnngen"  # in the loader's first line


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
    if os.path.lexists(destination) and not destination.is_dir():
        raise BuildError(f"{destination} is not a folder; {hint}")
    loader = destination / _LOADER
    if not (loader.is_file() and _SIGNATURE in loader.read_bytes()):
        for name in names:
            if os.path.lexists(destination / name):
                raise BuildError(f"{destination / name} was not written by rnngen and would be replaced; {hint}")


def install(package: Path, destination: Path) -> None:
    """Moves the files of `package` to `destination`, and removes what only the build before had."""
    with _locked(destination.parent):
        names = [path.name for path in package.iterdir() if path.is_file()]
        check_destination(destination, names)
        if not destination.exists():
            package.rename(destination)
            return
        earlier = {name for binary in binaries(destination) for name in (binary.name, *recorded_sources(binary))}
        # The loader marks the folder as ours, and from then on refuses a mixture of two builds.
        for name in sorted(names, key=lambda name: name != _LOADER):
            os.replace(package / name, destination / name)
            # Python trusts bytecode whose source has the same size and was written in the same second.
            for bytecode in destination.glob(f"__pycache__/{glob.escape(Path(name).stem)}.*.pyc"):
                bytecode.unlink(missing_ok=True)
        for path in list(destination.iterdir()):
            if path.name in earlier and path.name not in names:
                path.unlink()


def install_entry(package: Path, destination: Path) -> None:
    """Replaces a damaged entry of the cache whole. A sound one stays, since another process may be loading it."""
    with _locked(destination.parent):
        if not is_sound(destination):
            with contextlib.suppress(FileNotFoundError):
                destination.rename(package.with_name("damaged"))  # and so it goes with the staging folder
            package.rename(destination)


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
