"""Spells arrays as C initialisers, in the fewest digits that give back the same bits."""

import numpy as np

_PER_LINE = 8
_NOT_FINITE = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}


def literal(value: np.generic) -> str:
    text = str(value)
    return _NOT_FINITE.get(text) or text + "f" * (value.dtype == np.float32)


def listed(values: np.ndarray, indent: str = "    ") -> str:
    """All the values, several to a line."""
    words = [literal(value) for value in values.flat]
    return ",\n".join(indent + ", ".join(words[i : i + _PER_LINE]) for i in range(0, len(words), _PER_LINE))


def braced(values: np.ndarray | list[np.ndarray], indent: str = "    ") -> str:
    """An array, or a struct of them. Each row has its own braces, so that C fills its padding with zeros."""
    if isinstance(values, np.ndarray) and values.ndim < 2:
        return f"{indent}{{{listed(values, indent + ' ').lstrip()}}}"
    parts = ",\n".join(braced(part, indent + " ") for part in values)
    return f"{indent}{{{parts.lstrip()}}}"
