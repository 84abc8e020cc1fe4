"""Keeps the allocators from holding more than a large model's calls use, while it is verified."""

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from rnngen.system import return_freed_memory


@contextlib.contextmanager
def sparing(module: Any) -> Iterator[None]:
    """For a few calls of a module. It then empties the pools, since other calls need blocks of other sizes.

    A call touches few rows of its copy of a table, but with huge pages each would bring in two megabytes.
    """
    core = importlib.import_module("numpy._core.multiarray" if np.__version__ >= "2" else "numpy.core.multiarray")
    advise_huge_pages = getattr(core, "_set_madvise_hugepage", bool)
    return_freed_memory()
    before = advise_huge_pages(False)
    try:
        yield
    finally:
        advise_huge_pages(before)
        if runtime := getattr(module, "runtime", None):
            runtime._resources.tapes.clear()
            runtime._resources.scratch.clear()
        return_freed_memory()
