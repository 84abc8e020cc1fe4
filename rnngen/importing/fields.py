"""Checked reading of what `json.loads` gave. Every refusal says where in the file it is."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from rnngen import limits
from rnngen.importing.network import NetworkError

MOST_LAYERS = limits.OPERATIONS // 20  # which is what a call of one counts for
_REQUIRED: Any = object()
_LARGEST = float(np.finfo(np.float32).max)


def quoted(value: Any) -> str:
    """One short line of ASCII, which is safe in a comment and on a terminal."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = ascii(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def listed(names: Collection[str]) -> str:
    return ", ".join(map(quoted, list(names)[:8])) + (", ..." if len(names) > 8 else "")


class Field:
    """A value and its place. An object remembers which keys were read, so that none is passed over in silence."""

    def __init__(self, value: Any, place: str = "") -> None:
        self.value, self.place = value, place
        self._read: set[str] = set()

    def error(self, cause: str) -> NetworkError:
        return NetworkError(f"{self.place or 'it'} {cause}")

    def _must_be(self, what: str) -> NetworkError:
        return self.error(f"must be {what}, not {quoted(self.value)}")

    def members(self) -> dict[str, Any]:
        if not isinstance(self.value, dict):
            raise self._must_be("an object")
        return self.value

    def get(self, key: str, default: Any = _REQUIRED) -> "Field":
        """A null counts as left out."""
        value = self.members().get(key)
        if value is None and default is _REQUIRED:
            raise self.error(f"has no {quoted(key)}")
        self._read.add(key)
        shown = key if key.isascii() and key.replace(".", "").isidentifier() and len(key) < 60 else quoted(key)
        return Field(default if value is None else value, f"{self.place}.{shown}" if self.place else shown)

    def has(self, key: str) -> bool:
        return self.get(key, None).value is not None

    def unread(self) -> list[str]:
        return [key for key, value in self.members().items() if key not in self._read and value is not None]

    def finish(self, *harmless: str) -> None:
        if unknown := [key for key in self.unread() if key not in harmless]:
            raise self.error(f"has {listed(unknown)}, which rnngen does not support")

    def items(self, least: int = 1, most: int = MOST_LAYERS) -> list["Field"]:
        """By default, no more than there can be layers in a model file."""
        if not isinstance(self.value, list):
            raise self._must_be("a list")
        if not least <= len(self.value) <= most:
            wanted = f"{least}" if least == most else f"{least} to {most:,}"
            raise self.error(f"has {len(self.value):,} entries, but must have {wanted}")
        return [Field(value, f"{self.place}[{k}]") for k, value in enumerate(self.value)]

    def each(self, count: int) -> list["Field"]:
        """A list of `count` values, or one value for all."""
        return self.items(count, count) if isinstance(self.value, list) else [self] * count

    def size(self, least: int = 1, most: int = limits.AXIS) -> int:
        if type(self.value) is not int or not least <= self.value <= most:
            raise self._must_be(f"a whole number from {least} to {most:,}")
        return self.value

    def number(self) -> float:
        if type(self.value) not in (int, float) or not abs(self.value) <= _LARGEST:
            raise self._must_be("a finite number")
        return float(self.value)

    def flag(self) -> bool:
        if self.value not in (True, False):
            raise self._must_be("true or false")
        return bool(self.value)

    def choice(self, known: Collection[str]) -> str:
        if not isinstance(self.value, str) or self.value not in known:
            raise self.error(f"is {quoted(self.value)}, but rnngen supports only {', '.join(map(repr, known))}")
        return self.value

    def array(self, *shape: int | None) -> np.ndarray:
        """In float32. None stands for any size, and no sizes at all for any shape."""
        level = [self.value]
        found: list[int] = []
        while (kinds := set(map(type, level))) == {list} and len(found) < limits.RANK:
            if len(set(map(len, level))) > 1:
                raise self.error("has rows of unequal length")
            found.append(len(level[0]))
            level = [value for row in level for value in row]
        if not level:
            raise self.error("is empty")
        if not kinds <= {int, float}:
            raise self.error("must be an array of numbers")
        if shape and (len(shape) != len(found) or any(a not in (None, b) for a, b in zip(shape, found, strict=True))):
            raise self.error(f"has the shape {_shown(found)}, but must have {_shown(shape)}")
        if not all(abs(value) <= _LARGEST for value in level):
            raise self.error("holds a number that is not finite in float32")
        return np.array(level, np.float32).reshape(found)


def _shown(shape: Sequence[int | None]) -> str:
    return f"[{', '.join('any' if size is None else str(size) for size in shape)}]"


class FlatWeights:
    """One list of numbers, handed out in order."""

    def __init__(self, field: Field) -> None:
        self._field, self._values, self._used = field, field.array(None), 0

    def take(self, *shape: int) -> np.ndarray:
        start, self._used = self._used, self._used + math.prod(shape)
        if self._used > len(self._values):
            raise self._field.error(f"has {len(self._values):,} numbers, too few for the configuration")
        return self._values[start : self._used].reshape(shape)

    def finish(self) -> None:
        if self._used < len(self._values):
            raise self._field.error(f"has {len(self._values):,} numbers, but the configuration takes {self._used:,}")
