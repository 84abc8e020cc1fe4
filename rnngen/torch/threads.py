"""Runs kernels on PyTorch's own OpenMP threads.

Those spin for milliseconds after each of PyTorch's parallel operations, so threads of ours would have to fight them
for the cores.
"""

import torch

from rnngen import system

_ENTRY_POINTS = ("GOMP_parallel", "omp_get_thread_num", "omp_get_num_threads")  # struct openmp, in threads.h


def _find_openmp() -> bytes:
    """The addresses of the entry points, or nothing if this PyTorch has no such runtime."""
    if torch.backends.openmp.is_available():
        # In the order that the loader bound PyTorch's own calls: what the whole process sees, such as a preloaded
        # libiomp5, and only then the libraries that PyTorch depends on.
        for scope in system.symbol_scopes(torch._C.__file__):
            if all(hasattr(scope, name) for name in _ENTRY_POINTS):
                return b"".join(bytes(getattr(scope, name)) for name in _ENTRY_POINTS)
    return b""


class Threads(int):
    """A module's `threads=`, which also tells the binding whose threads to use."""

    openmp = _find_openmp()


# The runtime's threads are gone in the child of a fork, and it would wait for them for ever.
system.after_fork(lambda: setattr(Threads, "openmp", b""))
