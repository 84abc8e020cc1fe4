"""Frozen dataclasses that are quick to define.

`dataclass` compiles six methods for each class. The parser imports every operation, on a cache hit too, and that
would be much of its import time. These share one set of methods.
"""

from dataclasses import dataclass
from typing import Any, TypeVar, dataclass_transform

_Class = TypeVar("_Class", bound=type)


@dataclass_transform(frozen_default=True)
def record(cls: _Class) -> _Class:
    """As `@dataclass(frozen=True)`, for fields with plain defaults."""
    for name, method in {"__init__": _init, "__eq__": _equal, "__hash__": _hash, "__repr__": _repr}.items():
        setattr(cls, name, method)
    cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` would work one out from the signature
    dataclass(frozen=True, init=False, eq=False, repr=False)(cls)
    return cls


def _init(self: Any, /, *args: Any, **keywords: Any) -> None:
    names, values = self.__match_args__, self.__dict__
    values.update(zip(names, args, strict=False))
    try:
        for name in names[len(args) :]:
            values[name] = keywords.pop(name) if name in keywords else getattr(self, name)
    except AttributeError:
        raise TypeError(f"{type(self).__name__} is missing its {name}") from None
    if keywords or len(args) > len(names):
        raise TypeError(f"{type(self).__name__} takes {names}, each once")


def _values(self: Any) -> tuple:
    return tuple([getattr(self, name) for name in self.__match_args__])


def _equal(self: Any, other: Any) -> bool:
    return self is other or (_values(self) == _values(other) if type(self) is type(other) else NotImplemented)


def _hash(self: Any) -> int:
    return hash(_values(self))


def _repr(self: Any) -> str:
    return f"{type(self).__qualname__}({', '.join(f'{name}={getattr(self, name)!r}' for name in self.__match_args__)})"
