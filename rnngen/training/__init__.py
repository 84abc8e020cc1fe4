"""Training in NumPy alone, and weights files. This uses compiled modules, and nothing of the compiler."""

from rnngen.training.checks import DataError, checked_params
from rnngen.training.weights import load, save

__all__ = ["DataError", "checked_params", "load", "save"]
