"""What `init` draws with, beyond NumPy's own functions. It needs no binary, so an export uses it too."""

import numpy as np


def orthogonal(rng: "np.random.Generator", shape: tuple[int, ...]) -> np.ndarray:
    """A matrix along the last two axes, for each position along any others."""
    *leading, rows, columns = shape
    q, r = np.linalg.qr(rng.standard_normal((*leading, max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diagonal(r, axis1=-2, axis2=-1))[..., None, :]  # makes the draw uniform
    return q if rows >= columns else q.swapaxes(-2, -1)
