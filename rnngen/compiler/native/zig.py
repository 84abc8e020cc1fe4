"""Zig's C compiler, which is a whole Clang with a linker and C libraries. The extra `compiler` installs it."""

import contextlib
import functools
import importlib.util
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from rnngen import system

# Unlike Clang it adds these three by default.
FLAGS = ("-g0", "-fomit-frame-pointer", "-fno-sanitize=undefined")
OLDEST_CPU = "-mcpu=baseline"

_NOTICE = "rnngen: preparing the runtime with Zig's C compiler; this can take a minute, and later builds reuse it"


def installed() -> tuple[str, ...] | None:
    """The command, if the `ziglang` package is there."""
    package = importlib.util.find_spec("ziglang")
    if not (package and package.origin):
        return None
    return str(Path(package.origin).with_name(f"zig{system.PROGRAM_SUFFIX}")), "cc"


def from_package(words: Sequence[str]) -> tuple[tuple[str, ...], Sequence[str]] | None:
    """The command and the flags, if these words mean the package: `python -m ziglang cc`, or `zig cc` with no `zig`."""
    if not (command := installed()):
        return None
    if list(words[1:4]) == ["-m", "ziglang", "cc"]:
        return command, words[4:]
    return (command, words[2:]) if list(words[:2]) == ["zig", "cc"] and not shutil.which("zig") else None


def runs(command: Sequence[str]) -> bool:
    return any(Path(word).stem.lower() in ("zig", "python-zig") for word in command[:2])  # as in `ccache zig cc`


def environment(scratch: Path) -> dict[str, str]:
    """Zig keeps the C libraries that it builds in our cache, and its copy of each object file only in `scratch`."""
    libraries = _libraries()
    if not system.can_write(libraries):
        libraries = scratch / "zig-libraries"
    return {**os.environ, "ZIG_GLOBAL_CACHE_DIR": str(libraries), "ZIG_LOCAL_CACHE_DIR": str(scratch / "zig")}


def announce_first_use() -> None:
    """Its first link builds those libraries, in silence."""
    _announce(_libraries() / "rnngen-announced")


@functools.cache  # for where the marker cannot be written
def _announce(marker: Path) -> None:
    if not marker.exists():
        print(_NOTICE, file=sys.stderr, flush=True)
        with contextlib.suppress(OSError):
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()


def _libraries() -> Path:
    return Path(os.environ.get("ZIG_GLOBAL_CACHE_DIR") or system.cache_folder() / "zig")
