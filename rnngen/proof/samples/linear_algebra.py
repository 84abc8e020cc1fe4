"""Elimination in any kind of scalar, so that intervals bound its results too."""

from fractions import Fraction
from typing import Any

import numpy as np

from rnngen.compiler.budget import check_time
from rnngen.compiler.ir import ops
from rnngen.proof.samples.arithmetic import Doubles, Interval


def matrix_function(op: ops.MatrixFunction, args: list[np.ndarray], shape: tuple[int, ...], scalars: Doubles) -> Any:
    result = scalars.zeros(shape)
    for head in np.ndindex(args[0].shape[:-2]):
        result[head] = _of_one(op, scalars, *(arg[head] for arg in args))
    return result


def _of_one(op: ops.MatrixFunction, scalars: Doubles, matrix: np.ndarray, *right_side: np.ndarray) -> Any:
    if isinstance(op, ops.Cholesky):
        return _cholesky(matrix, scalars)
    b = right_side[0] if right_side else scalars.whole(np.eye(len(matrix)))
    solution, pivots = _eliminated(matrix, b.reshape(len(b), -1), scalars)
    if isinstance(op, ops.LogDet):
        return scalars.elementwise("log", scalars.elementwise("abs", pivots)).sum()
    return solution.reshape(b.shape)


def _eliminated(matrix: np.ndarray, b: np.ndarray, scalars: Doubles) -> tuple[np.ndarray, np.ndarray]:
    """The solution and the pivots, by Gauss and Jordan. Any choice of pivots that are not zero is right."""
    n, rows, pivots = len(matrix), np.concatenate([matrix, b], 1), scalars.zeros([len(matrix)])
    for j in range(n):
        check_time()
        best = j + int(np.argmax([abs(float(x.low if isinstance(x, Interval) else x)) for x in rows[j:, j]]))
        rows[[j, best]] = rows[[best, j]]
        pivots[j] = rows[j, j]
        row = scalars.elementwise("div", rows[j], pivots[j : j + 1])
        rows = rows - np.outer(rows[:, j], row)
        rows[j] = row
    return rows[:, n:], pivots


def _cholesky(matrix: np.ndarray, scalars: Doubles) -> np.ndarray:
    rest, factor = (matrix + matrix.T) * scalars.array([scalars.number(Fraction(1, 2))]), scalars.zeros(matrix.shape)
    for j in range(len(matrix)):
        check_time()
        factor[j:, j] = scalars.elementwise("div", rest[:, 0], scalars.elementwise("sqrt", rest[:1, 0]))
        rest = (rest - np.outer(factor[j:, j], factor[j:, j]))[1:, 1:]
    # A failure reaches the last element, and leaves all the others undefined too.
    return factor + scalars.zeros([1]) * factor[-1, -1:]
