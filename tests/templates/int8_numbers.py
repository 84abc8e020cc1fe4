"""Numbers that try the edges of an int8 product."""

import numpy as np


def trying_weights(rng, n, k):
    """Rows of very different sizes. The first few have every level at its end, or are zero."""
    weights = (rng.standard_normal((n, k)) * 10 ** rng.uniform(-4, 4, (n, 1))).astype(np.float32)
    for row, values in zip(weights, (127, -127, 0, 127 * rng.choice([-1, 1], k)), strict=False):
        row[:] = values
    return weights


def trying_rows(rng, count, k):
    """Likewise, and some have one sign, ties, or an element that is not finite."""
    rows = (rng.standard_normal((count, k)) * 10 ** rng.uniform(-4, 4, (count, 1))).astype(np.float32)
    ties = np.r_[-126.5, 127.5, rng.integers(-126, 127, k - 2) + 0.5]
    spoiled = [np.where(np.arange(k) == at, bad, 1) for at, bad in ((0, np.nan), (k - 1, np.inf), (k // 2, -np.inf))]
    special = [1, -1, 0, 1e-35, rng.uniform(0, 1, k), ties, *spoiled, np.where(np.arange(k) == 1, -np.nan, 0)]
    for row, values in zip(rows[1:], special, strict=False):
        row[:] = values
    return rows
