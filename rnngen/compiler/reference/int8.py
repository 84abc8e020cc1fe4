"""The arithmetic of an int8 product in NumPy. templates/c/int8.h gives the same bits."""

import numpy as np

PIECE_TERMS = 4096  # a longer product is a sum of pieces, each with scales of its own
_FAINT = np.float32(2.0**-110)


def pieces(terms: int) -> list[slice]:
    return [slice(first, first + PIECE_TERMS) for first in range(0, terms, PIECE_TERMS)]


@np.errstate(all="ignore")
def weight_levels(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of one piece of weights[n, k]: the levels, and each row's scale, rounded up to 8 significant bits."""
    largest = np.abs(weights).max(1, keepdims=True)
    fraction, exponent = np.frexp(largest / np.float32(127))
    scale = _unless_unusual(np.ldexp(np.ceil(fraction * 256) / 256, exponent), largest)
    return _nearest(weights / scale), scale[:, 0]


@np.errstate(all="ignore")
def int8_product(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """weights[n, k] times each of rows[..., k], in float32."""
    first, *others = (_piece(weights[:, piece], rows[..., piece]) for piece in pieces(weights.shape[1]))
    return sum(others, first)


def _piece(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    levels, scales = weight_levels(weights)
    span = rows.max(-1, initial=0, keepdims=True) - rows.min(-1, initial=0, keepdims=True)
    sums = _nearest(rows * (np.float32(254) / span)) @ levels.T
    return sums.astype(np.float32) * scales * _unless_unusual(span * np.float32(1 / 254), span)


def _nearest(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), np.rint(values), 0).astype(np.int64)


def _unless_unusual(scale: np.ndarray, size: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(size), np.where(size < _FAINT, 0, scale), np.nan).astype(np.float32)
