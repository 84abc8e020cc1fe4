"""Spells arrays as C initialisers."""

import numpy as np

from rnngen.compiler.emit.text import literal

_PER_LINE = 8


def listed(values: np.ndarray, indent: str = "    ") -> str:
    """All the values, several to a line."""
    words = [literal(value) if values.dtype.kind == "f" else str(int(value)) for value in values.flat]
    return ",\n".join(indent + ", ".join(words[i : i + _PER_LINE]) for i in range(0, len(words), _PER_LINE))


def braced(values: np.ndarray | list, indent: str = "    ") -> str:
    """An array, or a list of such values. Each row has its own braces, so that C fills its padding with zeros."""
    if isinstance(values, np.ndarray) and values.ndim < 2:
        return f"{indent}{{{listed(values, indent + ' ').lstrip()}}}"
    parts = ",\n".join(braced(part, indent + " ") for part in values)
    return f"{indent}{{{parts.lstrip()}}}"
