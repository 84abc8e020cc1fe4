"""Lets a module from the cache be pickled. No other process can import it by name, so it goes as its recipe."""

import functools
import inspect
from types import ModuleType
from typing import Any


class _Function(functools.partial):
    """A plain function can only be pickled by its module's name."""

    module: ModuleType
    __name__: str

    def __reduce__(self) -> Any:
        return getattr, (self.module, self.__name__)

    def __get__(self, instance: object, owner: type | None = None) -> Any:  # by this, `help` knows a function
        return self

    def __repr__(self) -> str:
        return repr(self.func)


def make_picklable(module: ModuleType, recipe: tuple[Any, tuple[Any, ...]]) -> None:
    """`recipe` is a function that gives the module in any process, and its arguments."""
    names = vars(module)
    names["_recipe"] = recipe  # see Module, in runtime/_model.py
    for name, function in list(names.items()):
        if inspect.isfunction(function) and function.__module__ == module.__name__:
            names[name] = picklable = _Function(function)
            functools.update_wrapper(picklable, function)
            picklable.module = module
