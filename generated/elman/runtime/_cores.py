"""The cores that this process may use: those that it may run on, within the CPU quota of its control groups."""

import contextlib
import ctypes
import functools
import math
import os
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")
_BINDING = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
_CORE_BYTES = 128  # as in threads.h


def count() -> int:
    return _count(threading.get_ident(), int(time.monotonic()))


def for_workers() -> bytes:
    """A bit for each core, or nothing if workers may keep the cores of the thread that starts them."""
    return _for_workers(threading.get_ident(), int(time.monotonic()))


# The answers differ among threads and can change, but asking takes longer than a small call.
@functools.lru_cache(maxsize=64)
def _count(_thread: int, _second: int) -> int:
    cores = len(_unpinned() or os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *_quotas()])


@functools.lru_cache(maxsize=64)
def _for_workers(_thread: int, _second: int) -> bytes:
    cores = _unpinned() if hasattr(os, "sched_getaffinity") else None
    return sum(1 << core for core in cores if core < 8 * _CORE_BYTES).to_bytes(_CORE_BYTES, "little") if cores else b""


def _forget() -> None:
    _count.cache_clear()
    _for_workers.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget)  # a pool's worker is often given cores of its own


def _unpinned() -> frozenset[int] | None:
    """The process's cores, if OpenMP has pinned this thread to some of them, as it may when PyTorch is imported."""
    return _openmp_cores(frozenset(os.sched_getaffinity(0))) if any(map(os.environ.get, _BINDING)) else None


@functools.cache
def _openmp_cores(pinned: frozenset[int]) -> frozenset[int] | None:
    """Only the runtime remembers them, as its places."""
    for path in dict.fromkeys(re.findall(r" (/.*/lib[gi]?omp[^/\n]*\.so[.\d]*)$", _text(_PROCESS / "maps"), re.M)):
        with contextlib.suppress(OSError, AttributeError):  # a file that has gone, or a runtime without places
            runtime, places = ctypes.CDLL(path, os.RTLD_NOLOAD), []
            for place in range(runtime.omp_get_num_places()):
                cores = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
                runtime.omp_get_place_proc_ids(place, cores)
                places.append(frozenset(cores))
            if pinned in places:
                return pinned.union(*places)
    return None


def _quotas() -> Iterator[int]:
    """In cores, rounded up. A group is also bound by the quota of each group above it."""
    for controllers, group in re.findall(r"^\d+:([^:\n]*):(.*)$", _text(_PROCESS / "cgroup"), re.M):
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        for folder in _folders(_PROCESS, "cgroup" if controllers else "cgroup2", group):
            words = " ".join(_text(folder / name) for name in files).split()
            if len(words) == 2 and all(map(str.isdigit, words)):  # no quota is "max", or -1
                yield math.ceil(int(words[0]) / int(words[1]))


@functools.cache
def _folders(process: Path, file_system: str, group: str) -> list[Path]:
    """Those of the group and of the groups above it. A container mounts only its own part of the tree."""
    folders = []
    mounts = rf"^\S+ \S+ \S+ (\S+) (\S+) .* - {file_system} \S+ (\S+)$"
    for *paths, options in re.findall(mounts, _text(process / "mountinfo"), re.M):
        if file_system == "cgroup2" or "cpu" in options.split(","):
            root, point = (re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), path) for path in paths)
            own = PurePosixPath(group)
            below = own.relative_to(root) if own.is_relative_to(root) and ".." not in own.parts else PurePosixPath()
            folders += [Path(point, part) for part in (below, *below.parents)]
    return folders


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
