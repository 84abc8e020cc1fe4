"""The arithmetic of an int8 product in NumPy, as docs/int8.md states it, and numbers that try its edges."""

import numpy as np

PIECE, FAINT = 4096, np.float32(2.0**-110)


@np.errstate(all="ignore")
def int8_product(weights, rows):
    """weights[n, k] times each of rows[..., k], in float32."""
    pieces = [slice(first, first + PIECE) for first in range(0, weights.shape[1], PIECE)]
    first, *others = (_piece(weights[:, piece], rows[..., piece]) for piece in pieces)
    return sum(others, first)


def _piece(weights, rows):
    largest = np.abs(weights).max(1)
    fraction, exponent = np.frexp(largest / np.float32(127))
    scale = np.ldexp(np.ceil(fraction * 256) / 256, exponent).astype(np.float32)  # up to 8 significant bits
    span = rows.max(-1, initial=0, keepdims=True) - rows.min(-1, initial=0, keepdims=True)
    levels = np.rint(weights / scale[:, None]), np.rint(rows * (np.float32(254) / span))
    w, a = (np.nan_to_num(each, posinf=0, neginf=0).astype(np.int64) for each in levels)
    return (a @ w.T).astype(np.float32) * _factor(scale, largest) * _factor(span * np.float32(1 / 254), span)


def _factor(usual, size):
    return np.where(np.isfinite(size), np.where(size < FAINT, 0, usual), np.nan).astype(np.float32)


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
