"""All that rnngen's Python does differently on Linux, macOS and Windows. For the C, that is runtime/system.c."""

import contextlib
import ctypes
import errno
import io
import os
import shlex
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

_WINDOWS, _MACOS = sys.platform == "win32", sys.platform == "darwin"

LIBRARY_SUFFIX = ".dll" if _WINDOWS else ".so"
PROGRAM_SUFFIX = ".exe" if _WINDOWS else ""
POINTER_BYTES = ctypes.sizeof(ctypes.c_void_p)

# ---- The C compiler ----

# What is on a Windows PATH is often an old MinGW, whose linker cannot open a path that is not ASCII.
PREFERS_ZIG = _WINDOWS
COMPILE_FLAGS = () if _WINDOWS else ("-fPIC", "-pthread")
EXPORTED = "__declspec(dllexport)" if _WINDOWS else '__attribute__((visibility("default")))'
LINK_FLAGS = ("-shared", "-undefined", "dynamic_lookup") if _MACOS else ("-shared",)
LIBRARIES = () if _WINDOWS else ("-lm",)
# Elsewhere a library finds Python's functions in the process that loads it.
PYTHON_LIBRARIES = (os.path.join(sys.base_prefix, "libs", "python3.lib"),) if _WINDOWS else ()
# MinGW's GCC spills wide vectors as if the stack were aligned for them, which it is not on Windows. And its own
# libraries are not where Python looks for them.
GCC_FLAGS = ("-Wa,-muse-unaligned-vector-move", "-static") if _WINDOWS else ()
SYSTEM_COMPILER = (
    "the MinGW-w64 GCC or Clang of MSYS2"
    if _WINDOWS
    else "`xcode-select --install`"
    if _MACOS
    else "`apt install gcc` on Debian and Ubuntu or `dnf install gcc` on Fedora"
)


def split_words(command: str) -> list[str]:
    """As the system's shell would. Raises `ValueError`."""
    return shlex.split(command.replace("\\", "\\\\") if _WINDOWS else command)


# ---- Files ----

_LOCK_FILE = ".rnngen-lock"
_PATIENCE, _PAUSE = 2.0, 0.01  # seconds


def cache_folder() -> Path:
    if chosen := os.environ.get("RNNGEN_CACHE"):
        return Path(chosen).expanduser().absolute()
    usual = "~/Library/Caches" if _MACOS else "~/.cache"
    if _WINDOWS:
        usual = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    return Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or usual), "rnngen").absolute()


def can_write(path: Path) -> bool:
    """To it, or to the nearest folder above it that exists."""
    return os.access(next(filter(os.path.exists, (path, *path.parents))), os.W_OK)


def replace(source: Path, target: Path) -> None:
    """`os.replace`. Windows refuses that while either file is open, as it briefly is in a virus scanner or a reader."""
    deadline = time.monotonic() + (_PATIENCE if _WINDOWS else 0)
    while True:
        try:
            return os.replace(source, target)
        except PermissionError:
            if time.monotonic() >= deadline:
                raise
        time.sleep(_PAUSE)


@contextlib.contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[bool]:
    """Gives whether the lock was had. The system releases it when a process dies, so none can go stale.

    Some network file systems have no locks, and the caller then goes on without.
    """
    with contextlib.ExitStack() as stack:
        try:
            _lock(folder, wait, stack)
            had = True
        except OSError:
            had = False
        yield had


if sys.platform == "win32":
    _WRITE, _OPEN_ALWAYS, _DELETE_ON_CLOSE, _SHARING_VIOLATION = 0x40000000, 4, 0x04000000, 32

    def _lock(folder: Path, wait: bool, release: contextlib.ExitStack) -> None:
        """A folder cannot be locked. So this opens a file in it, for nobody to share, which goes when it is closed."""
        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel.CreateFileW.restype = ctypes.c_ssize_t
        path, last_seen = str(folder / _LOCK_FILE), time.monotonic()
        while (handle := kernel.CreateFileW(path, _WRITE, 0, None, _OPEN_ALWAYS, _DELETE_ON_CLOSE, None)) == -1:
            error = ctypes.get_last_error()
            if error == _SHARING_VIOLATION:
                last_seen = time.monotonic()
            if not wait or time.monotonic() > last_seen + _PATIENCE:  # it is also refused while it is being deleted
                raise ctypes.WinError(error)
            time.sleep(_PAUSE)
        release.callback(kernel.CloseHandle, ctypes.c_void_p(handle))

else:
    import fcntl

    def _lock(folder: Path, wait: bool, release: contextlib.ExitStack) -> None:
        descriptor = os.open(folder, os.O_RDONLY)
        release.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        release.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a forked child shares the descriptor


# ---- The process ----


def print_any_character() -> None:
    """A model's names may be beyond the terminal. On Windows, redirected output would be in an old code page."""
    in_code_page = _WINDOWS and not os.environ.get("PYTHONIOENCODING")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8" if in_code_page else None, errors="backslashreplace")


def is_closed_pipe(error: OSError) -> bool:
    """Windows calls a write to one an invalid argument."""
    return isinstance(error, BrokenPipeError) or (_WINDOWS and error.errno == errno.EINVAL and not error.filename)


def symbol_scopes(*libraries: str) -> list[ctypes.CDLL]:
    """What the whole process sees, and then what each of these loaded libraries does. Windows has no such scopes."""
    return [] if _WINDOWS else [ctypes.CDLL(library) for library in (None, *libraries)]


def return_freed_memory() -> None:
    """glibc holds on to freed blocks of up to 32 MB, and yet takes new memory for larger ones."""
    for scope in symbol_scopes():
        if trim := getattr(scope, "malloc_trim", None):
            trim(0)


def with_deep_stack(function: Callable[..., int], *arguments: object) -> int:
    """Calls C that may need the 8 MB of stack that a main thread has everywhere but on Windows."""
    if not _WINDOWS:
        return function(*arguments)
    results: list[int] = []
    thread, before = threading.Thread(target=lambda: results.append(function(*arguments))), threading.stack_size(2**23)
    try:
        thread.start()
    finally:
        threading.stack_size(before)
    thread.join()
    return results[0]


def after_fork(in_child: Callable[[], object]) -> None:
    if not _WINDOWS:
        os.register_at_fork(after_in_child=in_child)
