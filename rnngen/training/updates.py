"""The arithmetic of an optimiser's update: in NumPy, and for large parameters in C.

NumPy takes a dozen passes, and even in blocks that stay in the cache it is three times as slow as one pass in C.
But it needs no compiler, which a machine that trains a built package may lack.
"""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from rnngen.errors import BuildError
from rnngen.system import cache_folder

_WORTH_COMPILING = 2**16  # elements
_FAR_BYTES = 4 << 20  # of parameters: with more, what an update writes has left the cache before the next reads it
_PAGE_BYTES = 4096
_DECLARATIONS = """
struct rule { double factor, momentum, decay, epsilon, rate, penalty, shrink, negligible; };
struct moments { void *params, *velocity, *squares; };
double sum_of_squares(void *, int64_t);
bool update(struct rule *, struct moments *, struct moments *, int64_t, void *, int64_t, bool, double *);
"""

Moments = list[np.ndarray]  # flat vectors: the parameters, the velocity and, for Adam, the squares


class Rule(NamedTuple):
    """velocity = momentum * velocity + slope, and params = shrink * params - rate * velocity.

    The slope is factor * gradient + penalty * params.
    With squares = decay * squares + slope**2, the change is divided by sqrt(squares) + epsilon.
    Afterwards, a velocity or square below `negligible` is set to zero.
    """

    factor: float
    momentum: float
    decay: float
    epsilon: float
    rate: float
    penalty: float
    shrink: float
    negligible: float


class Updater(Protocol):
    """A gradient comes in parts, which are flat, aligned arrays of the parameters' dtype."""

    def squares(self, gradient: Sequence[np.ndarray]) -> float:
        """Their sum, which is infinite if the dtype cannot hold it."""

    def update(self, rule: Rule, old: Moments, new: Moments, gradient: Sequence[np.ndarray]) -> tuple[float, bool]:
        """Writes `new`. Returns `squares` but for rounding, and whether the new parameters are finite."""


def updater_for(params: np.ndarray) -> Updater:
    if params.size >= _WORTH_COMPILING and params.dtype in (np.float32, np.float64) and _kernel(params.itemsize):
        return Compiled(params)
    return Numpy(params)


def new_vector(like: np.ndarray) -> np.ndarray:
    """An empty one that starts at a page, as update.c wants."""
    block = np.empty(like.nbytes + _PAGE_BYTES, np.uint8)
    return block[-block.ctypes.data % _PAGE_BYTES :][: like.nbytes].view(like.dtype)


class Numpy:
    def __init__(self, params: np.ndarray) -> None:
        self._gradient, self._change = np.empty_like(params), np.empty_like(params)

    def squares(self, gradient: Sequence[np.ndarray]) -> float:
        # Not np.dot, whose BLAS threads would compete with the kernels', and whose result depends on their number.
        return float(np.square(np.concatenate(gradient, out=self._gradient), out=self._change).sum())

    def update(self, rule: Rule, old: Moments, new: Moments, gradient: Sequence[np.ndarray]) -> tuple[float, bool]:
        total, scaled, change = self.squares(gradient), self._gradient, self._change
        scaled *= rule.factor
        if rule.penalty:
            scaled += np.multiply(old[0], rule.penalty, out=change)
        direction = np.multiply(old[1], rule.momentum, out=new[1])
        direction += scaled
        if len(new) > 2:
            squares = np.multiply(old[2], rule.decay, out=new[2])
            squares += np.square(scaled, out=change)
            np.sqrt(squares, out=change)
            change += rule.epsilon
            direction = np.divide(direction, change, out=change)
        shrunk = old[0] if rule.shrink == 1 else np.multiply(old[0], rule.shrink, out=new[0])
        np.subtract(shrunk, np.multiply(direction, rule.rate, out=change), out=new[0])
        for history in new[1:] if rule.negligible else ():
            history[np.abs(history) < rule.negligible] = 0
        return total, bool(np.isfinite(new[0]).all())


class Compiled:
    def __init__(self, params: np.ndarray) -> None:
        self._itemsize, self._far = params.itemsize, params.nbytes > _FAR_BYTES

    def squares(self, gradient: Sequence[np.ndarray]) -> float:
        ffi, lib = _kernel(self._itemsize)
        return sum(lib.sum_of_squares(ffi.from_buffer(part), part.size) for part in gradient)

    def update(self, rule: Rule, old: Moments, new: Moments, gradient: Sequence[np.ndarray]) -> tuple[float, bool]:
        ffi, lib = _kernel(self._itemsize)
        moments = [ffi.new("struct moments *", [ffi.from_buffer(vector) for vector in each]) for each in (old, new)]
        given, total, first, finite = ffi.new("struct rule *", rule), ffi.new("double *"), 0, True
        for part in gradient:
            finite &= lib.update(given, *moments, first, ffi.from_buffer(part), part.size, self._far, total)
            first += part.size
        return total[0], finite


@functools.cache
def _kernel(itemsize: int) -> Any:
    """cffi's interface and update.c's functions, or None where they cannot be built."""
    from rnngen.compiler.builder.install import staging
    from rnngen.compiler.native.library import load_library
    from rnngen.compiler.native.toolchain import find_toolchain
    from rnngen.compiler.native.workers import Unit

    source = Path(__file__).with_name("update.c")
    headers = source.parents[1] / "compiler" / "templates" / "c"
    try:
        toolchain = find_toolchain()
        unit = Unit([*toolchain.compile_model(), f"-DREAL_BITS={8 * itemsize}", f"-I{headers}"], source)
        with staging(cache_folder()) as folder:  # it stays loaded, so on Windows a later build removes it
            return load_library(toolchain, [unit], folder, _DECLARATIONS)
    except (BuildError, OSError):
        return None
