"""The functions that NumPy lacks."""

import math

import numpy as np

from rnngen.compiler.reference.primitive import Array

erf = np.vectorize(math.erf, otypes=[float])
_erfc = np.vectorize(math.erfc, otypes=[float])

_STEPS = 16  # from here on, the terms of digamma's series that are left out are below rounding
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730}


def normal_cdf(a: Array) -> Array:
    return _erfc(-a / math.sqrt(2)) / 2


def normal_density(a: Array) -> Array:
    return np.exp(-a * a / 2) / math.sqrt(2 * math.pi)


def _lgamma(a: float) -> float:
    try:
        return math.lgamma(a)
    except (ValueError, OverflowError):  # at a pole, or beyond the range
        return math.inf


lgamma = np.vectorize(_lgamma, otypes=[float])


@np.errstate(all="ignore")
def digamma(a: Array) -> Array:
    """By reflection, by steps of 1 and by the asymptotic series. It is NaN at the poles below 0."""
    z, past = np.where(a < 0, 1 - a, a), a - np.rint(a)
    far = z + _STEPS
    value = np.log(far) - 0.5 / far - sum(b / n / far**n for n, b in _BERNOULLI.items())
    value = value - sum(1 / (z + k) for k in range(1, _STEPS)) - 1 / z
    return np.where(a < 0, np.where(past == 0, np.nan, value - np.pi / np.tan(np.pi * past)), value)


@np.errstate(all="ignore")
def trigamma(a: Array) -> Array:
    """The derivative of each part of `digamma`."""
    z = np.where(a < 0, 1 - a, a)
    far = z + _STEPS
    value = 1 / far + 0.5 / far**2 + sum(b / far ** (n + 1) for n, b in _BERNOULLI.items())
    value = value + sum(1 / (z + k) ** 2 for k in range(_STEPS))
    return np.where(a < 0, (np.pi / np.sin(np.pi * (a - np.rint(a)))) ** 2 - value, value)
