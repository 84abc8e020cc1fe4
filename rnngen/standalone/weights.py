"""The weights that an export is verified with: the user's or the initial ones, by name or as one flat array."""

import math
import os
from collections.abc import Mapping
from itertools import accumulate
from types import SimpleNamespace
from typing import Any

import numpy as np

from rnngen.compiler.emit.initialisers import initial_values
from rnngen.compiler.model.graph import Model
from rnngen.compiler.reference.initial import bounds_of
from rnngen.compiler.schedule.memory import Port
from rnngen.compiler.templates.python import _initial
from rnngen.standalone.live import Live
from rnngen.training.checks import checked_params
from rnngen.training.weights import FilePath, load

Weights = FilePath | Mapping[str, Any]


def read_weights(live: Live, weights: Weights | None) -> dict[str, np.ndarray]:
    """With None, those of `init()`. Raises `DataError`."""
    shapes = {port.name: port.shape for port in live.params}
    if weights is None:
        return checked_params("init()", _initial_params(live.model), shapes, live.dtype)
    if isinstance(weights, str | os.PathLike):
        return checked_params(str(weights), load(weights), shapes, live.dtype)
    return checked_params("weights", weights, shapes, live.dtype)


def offsets(live: Live) -> tuple[dict[Port, int], int]:
    """Where each parameter starts in the flat array, and that array's length."""
    *starts, count = accumulate((math.prod(map(int, port.shape)) for port in live.params), initial=0)
    return dict(zip(live.params, starts, strict=True)), count


def flattened(live: Live, params: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, live.dtype), *(params[port.name].ravel() for port in live.params)])


@np.errstate(all="ignore")
def _initial_params(model: Model) -> dict[str, np.ndarray]:
    """Runs the body of the package's `init`, which spares building the package."""
    declared = model.source.declarations
    statements, values = initial_values(model)
    spec = SimpleNamespace(bounds={name: bounds_of(model.source, declared[name]) for name in values})
    scope = {"np": np, "rng": np.random.default_rng(0), "_model": _initial, "spec": spec}
    exec("\n".join(statements), scope)
    return {
        name: np.broadcast_to(np.clip(eval(value, scope), *spec.bounds[name]), declared[name].shape)
        for name, value in values.items()
    }
