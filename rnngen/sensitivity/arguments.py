"""Reads the model and the arguments of a call, so that no message speaks of what forward mode adds to them."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from types import ModuleType
from typing import Any

from rnngen.compiler.builder.locate import Resolved, resolve_model
from rnngen.compiler.syntax.tree import Source

_OPTIONS = ("lengths", "state", "threads")
_CHANCE = ("seed", "training")


def resolved(model: Any) -> Resolved:
    """A compiled module is parsed only once."""
    return _resolved_module(model) if isinstance(model, ModuleType) else resolve_model(model, {})


@lru_cache(maxsize=64)
def _resolved_module(module: ModuleType) -> Resolved:
    return resolve_model(module, {})


def precision(model: Resolved, params: Any) -> str:
    """That of a compiled module. A model that is not compiled yet has float32 only if its parameters do."""
    if model.dtype:
        return model.dtype
    values = params.values() if isinstance(params, Mapping) else ()
    is_single = bool(values) and all("float32" in str(getattr(value, "dtype", "")) for value in values)
    return "float32" if is_single else "float64"


def check_keywords(call: str, source: Source, given: Mapping[str, Any], needed: Collection[str]) -> None:
    inputs = [name for name, each in source.declarations.items() if each.is_input]
    for name in given.keys() - {*inputs, *_OPTIONS, *_CHANCE * source.draws}:
        raise TypeError(f"{call} got the unknown input {name!r}; the model has: {', '.join(inputs) or 'none'}")
    for name in needed:
        if name in inputs and given.get(name) is None and not source.declarations[name].has_gaps:
            raise TypeError(f"{call} needs the input {name!r}")
