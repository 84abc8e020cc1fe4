"""The memory and the threads that calls use."""

import operator
import os
import sys
import types
from typing import Any

import numpy as np

from . import _cores as cores

_POOL_BYTES = 512 * 2**20
_POOL_BLOCKS = 8
_MOST_THREADS = 1024

# Fresh pages cost as much as the work done on them, so blocks stay in a pool, where the binding finds those that
# nothing else refers to. All models in the process share the pools, or each would hold on to its own.
_shared: Any = types.ModuleType("_rnngen_pools")
_shared.tapes, _shared.scratch = [], []
_shared = sys.modules.setdefault(_shared.__name__, _shared)
tapes: list[np.ndarray] = _shared.tapes
scratch: list[np.ndarray] = _shared.scratch


def new_block(pool: list[np.ndarray], size: int) -> np.ndarray:
    """A block of at least `size` bytes, for which the oldest ones and those only just outgrown leave the pool."""
    room = size + size // 16  # the next batch may be a little larger
    pool[:] = [block for block in pool[1 - _POOL_BLOCKS :] if not size // 2 <= len(block) < size]
    while room <= _POOL_BYTES < room + sum(map(len, pool)):
        del pool[:1]
    try:
        block = np.empty(room, np.uint8)
    except MemoryError:
        raise MemoryError(f"this call needs {size / 2**30:.1f} GiB of working memory") from None
    if room <= _POOL_BYTES:
        pool.append(block)
    return block


def new_weights(size: int) -> np.ndarray:
    """A block for prepared weights, outside the pools. It is aligned and cleared, so that two can be compared."""
    block = np.zeros(size + 64, np.uint8)
    return block[-block.ctypes.data % 64 :][:size]


def saved_bytes() -> int:
    """The binding has the default, and asks only if the variable is set."""
    return _count("RNNGEN_SAVED_BYTES", os.environ.get("RNNGEN_SAVED_BYTES"), 0, 2**62)


def thread_count(threads: Any) -> int:
    if threads is not None:
        return _count("threads", threads, 1, _MOST_THREADS)
    setting = os.environ.get("RNNGEN_THREADS")
    return _count("RNNGEN_THREADS", setting, 1, _MOST_THREADS) if setting else cores.count()


def _count(what: str, value: Any, least: int, most: int) -> int:
    try:
        count = int(value) if what.isupper() else operator.index(value)
    except (TypeError, ValueError):
        count = least - 1
    if count < least:
        raise ValueError(f"{what} must be a whole number of at least {least}, not {value!r}")
    return min(count, most)
