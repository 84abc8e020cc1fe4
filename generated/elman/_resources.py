"""The memory and the threads that calls use."""

import contextlib
import functools
import math
import operator
import os
import sys
import time
import types
from pathlib import Path
from typing import Any

import numpy as np

_SPARE_BYTES = 512 * 2**20  # of each kind of block
_SPARE_BLOCKS = 8
_MOST_THREADS = 1024

# Fresh pages cost as much as the work done on them, so blocks are kept for the next call. All models in
# the process share them, or each would hold on to its own. A list's pop and append need no lock.
_shared: Any = types.ModuleType("_rnngen_spare_blocks")
_shared.scratch, _shared.tapes = [], []
_shared = sys.modules.setdefault(_shared.__name__, _shared)


def _take(spare: list[np.ndarray], slack: float, size: int) -> np.ndarray:
    """A block of at least `size` bytes: a spare one up to `slack` times as large, or a new one."""
    for _ in range(len(spare)):
        try:
            block = spare.pop()
        except IndexError:  # another thread took it
            break
        if size <= block.size <= slack * size:
            return block
        if block.size > size or block.size < size // 2:  # one that is only just outgrown has had its day
            spare.insert(0, block)
    try:
        return np.empty(size + size // 16, np.uint8)  # the next batch may be a little larger
    except MemoryError:
        raise MemoryError(f"this call needs {size / 2**30:.1f} GiB of working memory") from None


def _give_back(spare: list[np.ndarray], block: np.ndarray) -> None:
    if block.size <= _SPARE_BYTES:
        spare.append(block)
    if len(spare) > _SPARE_BLOCKS or block.size > _SPARE_BYTES // _SPARE_BLOCKS // 8:
        while len(spare) > _SPARE_BLOCKS or sum(map(len, spare)) > _SPARE_BYTES:
            del spare[:1]


take_scratch = functools.partial(_take, _shared.scratch, math.inf)
take_tape = functools.partial(_take, _shared.tapes, 2)  # a pullback may hold it for long
return_scratch = functools.partial(_give_back, _shared.scratch)
return_tape = functools.partial(_give_back, _shared.tapes)


def saved_bytes() -> int:
    """The binding has the default, and asks only if the variable is set."""
    return _count("RNNGEN_SAVED_BYTES", os.environ.get("RNNGEN_SAVED_BYTES"), 0, 2**62)


def thread_count(threads: Any) -> int:
    if threads is not None:
        return _count("threads", threads, 1, _MOST_THREADS)
    setting = os.environ.get("RNNGEN_THREADS")
    return _count("RNNGEN_THREADS", setting, 1, _MOST_THREADS) if setting else _cores(int(time.monotonic()))


def _count(what: str, value: Any, least: int, most: int) -> int:
    try:
        count = int(value) if what.isupper() else operator.index(value)
    except (TypeError, ValueError):
        count = least - 1
    if count < least:
        raise ValueError(f"{what} must be a whole number of at least {least}, not {value!r}")
    return min(count, most)


@functools.lru_cache(maxsize=1)
def _cores(_second: int) -> int:
    """The cores that this process may use. That can change, but asking takes longer than a small call."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):  # a container may have a quota
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores
