"""`solve`, `inv`, `logdet` and `cholesky`, by LAPACK. A matrix that it refuses gives NaN, and harms no other."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from rnngen.compiler.reference.contraction import Factor, gradient
from rnngen.compiler.reference.primitive import Accuracy, Array, Primitive, Result, Shape, covering, require
from rnngen.compiler.reference.tape import mul_no_nan


def _each(function: Callable[..., Array], *stacks: Array) -> Array:
    """For stacks of matrices with the same leading axes. The result has the shape of the last."""
    with suppress(np.linalg.LinAlgError):
        return function(*stacks)
    result = np.full(stacks[-1].shape, np.nan)
    for place in np.ndindex(result.shape[:-2]):
        with suppress(np.linalg.LinAlgError):
            result[place] = function(*(stack[place] for stack in stacks))
    return result


def _flipped(matrices: Array) -> Array:
    return matrices.swapaxes(-2, -1)


def _solution(a: Array, b: Array) -> Array:
    leading = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return _each(np.linalg.solve, *(np.broadcast_to(each, leading + each.shape[-2:]) for each in (a, b)))


def _solved_back(a: Array, g: Array) -> Array:
    """The transposed system, in which a column without a gradient stays zero."""
    return np.where((g == 0).all(-2, keepdims=True), 0.0, _solution(_flipped(a), g))


def _live_product(g: Array, b: Array) -> Array:
    """`g @ b`, in which a zero of the adjoint g gives zero terms. The leading axes of b broadcast to those of g."""
    leading = "abcdefgh"[: g.ndim - 2]
    result = Factor(np.empty(g.shape[:-1] + b.shape[-1:]), leading + "ik")
    return gradient(Factor(g, leading + "ij"), [Factor(b, leading + "jk")], result)


def _solve(a: Array, b: Array) -> Result:
    if b.ndim > 2:
        return _solution(a, b), [
            lambda g, x: -_live_product(_solved_back(a, g), _flipped(x)),
            lambda g, x: _solved_back(a, g),
        ]
    heads = tuple(range(1, a.ndim - 2))
    return _solution(a, np.expand_dims(b, (*heads, -1)))[..., 0], [
        lambda g, x: -mul_no_nan(_solved_back(a, g[..., None]), x[..., None, :]),
        lambda g, x: _solved_back(a, g[..., None]).sum((*heads, -1)),
    ]


def _inv(a: Array) -> Result:
    return _each(np.linalg.inv, a), [lambda g, y: -_live_product(_solved_back(a, g), _flipped(y))]


def _logdet(a: Array) -> Result:
    return np.linalg.slogdet(a)[1], [lambda g, y: mul_no_nan(g[..., None, None], _flipped(_each(np.linalg.inv, a)))]


def _cholesky(a: Array) -> Result:
    def pull(g: Array, factor: Array) -> Array:
        """From dA = dL L' + L dL': dL is L times the lower triangle of L^-1 dA L^-T, with its diagonal halved."""
        upper = np.triu(_live_product(_flipped(np.tril(g)), factor)) * (1 - np.eye(a.shape[-1]) / 2)
        term = _solved_back(factor, _flipped(_solved_back(factor, upper)))
        return (term + _flipped(term)) / 2

    factor = _each(np.linalg.cholesky, (a + _flipped(a)) / 2)
    return np.tril(np.where(np.isnan(factor).any((-2, -1), keepdims=True), np.nan, factor)), [pull]


def _square(a: Shape) -> Shape:
    require(len(a) >= 2)
    return *a[:-2], max(a[-2:]), max(a[-2:])


def _solve_shape(a: Shape, b: Shape) -> Shape:
    require(bool(b))
    rank = max(len(a), len(b), 2)
    a = _square(covering(a, (1,) * rank))
    if len(b) == 1:
        return *a[:-2], max(a[-1], *b)
    b = covering(b, (1,) * rank)
    return *covering(a[:-1], b[:-1]), b[-1]


LINEAR_ALGEBRA = {
    "solve": Primitive(_solve, _solve_shape, Accuracy.APPROXIMATED),
    "inv": Primitive(_inv, _square, Accuracy.APPROXIMATED),
    "logdet": Primitive(_logdet, lambda a: _square(a)[:-2], Accuracy.APPROXIMATED),
    "cholesky": Primitive(_cholesky, _square, Accuracy.APPROXIMATED),
}
