"""Second derivatives of the loss. Its tangent along a vector is another loss, whose gradient is the Hessian product."""

import math
import secrets
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from rnngen import limits
from rnngen.compiler.builder.cache import compile_source
from rnngen.compiler.builder.locate import Resolved
from rnngen.compiler.syntax.directions import with_directions
from rnngen.compiler.templates.python import _checks as checks
from rnngen.compiler.templates.python._records import Arrays
from rnngen.sensitivity.arguments import check_keywords, precision, resolved


class Curvature:
    """The compiled tangent of a model's loss by its trained parameters. `arguments` are those of `loss_and_grad`."""

    def __init__(self, model: Resolved, dtype: str) -> None:
        source = model.source
        if not source.loss:
            raise ValueError(f"{model.name} defines no loss: add 'loss[t] = ...' or 'loss = ...' to the model")
        self.source, self.dtype = source, np.dtype(dtype)
        self.shapes, self.trained = source.shapes_of("param", "fixed"), source.shapes_of("param")
        self.size = sum(map(math.prod, self.trained.values()))
        moved = with_directions(source, self.trained)
        assert moved.motion
        self._directions, self._loss = moved.motion.directions, moved.loss
        self._module = compile_source(replace(moved, outputs=(moved.loss,)), f"{model.name}_hessian", dtype)

    def check_names(self, call: str, params: Any, arguments: Mapping[str, Any]) -> None:
        check_keywords(call, self.source, arguments, self._module.spec.loss.inputs)
        checks.names("params", params, self.shapes, self.shapes)

    def converted(self, what: str, given: Mapping[str, Any]) -> Arrays:
        return {n: checks.reals(f"{what} {n}", value, self.shapes[n], self.dtype) for n, value in given.items()}

    def product(self, params: Arrays, vector: Arrays, arguments: Mapping[str, Any]) -> Arrays:
        return self._module.loss_and_grad(self._along(params, vector), **arguments).grads

    def slopes(self, params: Arrays, vector: Arrays, arguments: Mapping[str, Any]) -> np.ndarray:
        """The derivative along `vector` of each term of the loss: [B, T] for `loss[t]`, and else [B]."""
        return self._module.forward(self._along(params, vector), **arguments).outputs[self._loss]

    def matrix(self, params: Arrays, arguments: Mapping[str, Any]) -> np.ndarray:
        matrix, unit = np.empty((self.size, self.size), self.dtype), np.zeros(self.size, self.dtype)
        moved = self._along(params, self.unflattened(unit))  # which are views of `unit`
        for place, row in enumerate(matrix):
            unit[place] = 1
            row[:] = self.flattened(self._module.loss_and_grad(moved, **arguments).grads)
            unit[place] = 0
        return matrix / 2 + matrix.T / 2  # the halves differ by rounding

    def flattened(self, arrays: Arrays) -> np.ndarray:
        return np.concatenate([np.empty(0, self.dtype), *(arrays[name].ravel() for name in self.trained)])

    def unflattened(self, vector: np.ndarray) -> Arrays:
        arrays, start = {}, 0
        for name, shape in self.trained.items():
            arrays[name] = vector[start : (start := start + math.prod(shape))].reshape(shape)
        return arrays

    def _along(self, params: Arrays, vector: Arrays) -> Arrays:
        return params | {own: vector[name] for name, own in self._directions.items()}


curvature_of = lru_cache(maxsize=64)(Curvature)


def hvp(model: Any, params: Mapping[str, Any], vector: Mapping[str, Any], /, **arguments: Any) -> Arrays:
    """The Hessian of the loss times a vector. Both that and the result are dicts like the gradients.

    `model` is a shipped name, a path or a compiled module, and the other arguments are as for its `loss_and_grad`.
    What `vector` leaves out is zero.
    """
    found = resolved(model)
    curvature = curvature_of(found, precision(found, params))
    curvature.check_names("hvp", params, arguments)
    checks.names("vector", vector, curvature.shapes)
    zeros = {name: np.zeros(shape, curvature.dtype) for name, shape in curvature.trained.items() if name not in vector}
    try:
        return curvature.product(dict(params), {**vector, **zeros}, arguments)
    except (TypeError, ValueError) as error:
        refusal = error
    curvature.converted("vector", vector)  # words a fault there in the caller's terms, but is too slow for every call
    raise refusal


def hessian(model: Any, params: Mapping[str, Any], /, **arguments: Any) -> np.ndarray:
    """The second derivatives of the loss by the trained parameters, flattened in declared order.

    The arguments are as for `hvp`, and it takes one such product for each parameter.
    """
    found = resolved(model)
    if (size := sum(map(math.prod, found.source.shapes_of("param").values()))) > limits.HESSIAN_PARAMETERS:
        raise ValueError(
            f"{found.name} has {size:,} parameters, and the limit for a Hessian is {limits.HESSIAN_PARAMETERS:,}; "
            "rnngen.hvp gives its products without the matrix"
        )
    curvature = curvature_of(found, precision(found, params))
    if found.source.draws and arguments.get("seed") is None:  # all columns need the same draws
        arguments["seed"] = secrets.randbits(63)
    curvature.check_names("hessian", params, arguments)
    return curvature.matrix(curvature.converted("parameter", params), arguments)
