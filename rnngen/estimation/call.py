"""`estimate`: checks what it is given, runs the search, and puts the result together."""

import math
import warnings
from collections.abc import Mapping
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np

from rnngen import limits
from rnngen.compiler.builder.cache import compile_source
from rnngen.compiler.builder.locate import Resolved
from rnngen.compiler.syntax.tree import Source
from rnngen.compiler.templates.python import _clock as clock
from rnngen.estimation.agreement import gradient_controls, has_true_derivatives
from rnngen.estimation.likelihood import Likelihood, Point
from rnngen.estimation.restarts import best_search
from rnngen.estimation.result import Estimate
from rnngen.estimation.uncertainty import uncertainty_of
from rnngen.sensitivity.arguments import resolved
from rnngen.sensitivity.hessians import curvature_of
from rnngen.training.attempts import Failure
from rnngen.training.bounds import limits_of
from rnngen.training.checks import DataError, check_count, check_names, checked_params
from rnngen.training.dataset import Dataset
from rnngen.training.diagnosis import diagnose
from rnngen.training.objective import objective_of
from rnngen.training.optimizers import Arrays


def estimate(
    model: Any,
    data: Mapping[str, Any],
    params: Mapping[str, Any] | None = None,
    robust: bool = False,
    *,
    rounds: int = 200,
    restarts: int = 6,
    seed: int = 0,
    threads: int | None = None,
) -> Estimate:
    """Maximum likelihood, with standard errors, for a model whose summed loss is a negative log-likelihood.

    model     a shipped name, a path or a compiled module. It runs in float64, whatever its dtype.
    data      as for `fit`
    params    where to start, and the fixed values. What it leaves out comes from `model.init(seed)`.
    robust    sandwich standard errors, which hold even if the assumed distribution is wrong
    rounds    the most Hessians that one search may take
    restarts  the most further searches, which are made only after one that fails, or ends on or near a bound
    seed      of the initial values, and of the model's draws, which stay the same throughout

    The result prints as a table, and says what is amiss. It warns if the search has not converged. Raises `DataError`.
    """
    found = resolved(model)
    size = _checked_size(found)
    check_count("rounds", rounds)
    check_count("restarts", restarts, least=0)
    check_count("seed", seed, least=0)
    if not isinstance(robust, bool | np.bool_):
        raise DataError(f"robust must be True or False, not {robust!r}")
    module = _in_float64(found)
    start = _start(module, params, seed)
    sequences = Dataset("data", data, module.spec, module.spec.loss.inputs)
    if module.spec.draws:
        sequences.draw_with(clock.keys(seed, sequences.given))
    if robust and not found.source.is_series("loss") and len(sequences) <= size:
        raise DataError(
            f"robust standard errors need more terms than the {size} parameters, and 'loss = ...' has one for each of "
            f"the {len(sequences)} sequences; write it as 'loss[t] = ...'"
        )
    likelihood = Likelihood(module, curvature_of(found, "float64"), start, sequences, threads)

    with np.errstate(all="ignore"):  # trial points may overflow
        first = _first_point(likelihood, module, found.source)
        _check_derivatives(found, likelihood, first)
        outcome = best_search(likelihood, first, rounds, restarts)
        if outcome.ending in ("converged", "stalled", "out of rounds"):  # a start of 0 can hide the fault
            _check_derivatives(found, likelihood, outcome.point)
        covariance, remarks, notes = uncertainty_of(likelihood, outcome, robust)
        errors = likelihood.as_params(np.sqrt(covariance.diagonal()))
    values, converged = outcome.point.values, outcome.ending == "converged"
    if not (steps := likelihood.observed_steps(values)):
        raise DataError("data is empty: all of its steps are missing")
    if not converged:
        warnings.warn(f"{found.name}: {notes[0]}", RuntimeWarning, stacklevel=2)
    return Estimate(
        model=found.name,
        params=likelihood.as_params(values),
        stderr=errors | {name: np.zeros_like(start[name]) for name in module.spec.fixed},
        loss=outcome.point.loss,
        converged=converged,
        names=tuple(likelihood.names),
        covariance=covariance,
        steps=steps,
        robust=bool(robust),
        remarks=remarks,
        notes=tuple(notes),
    )


def _checked_size(model: Resolved) -> int:
    """The number of trained values. This needs no build."""
    if not model.source.loss:
        raise DataError(
            f"{model.name} defines no loss: add its negative log-likelihood as 'loss[t] = ...' or 'loss = ...'"
        )
    size = sum(map(math.prod, model.source.shapes_of("param").values()))
    if not size:
        raise DataError(f"{model.name} has no 'param' to estimate")
    if size > limits.ESTIMATED_PARAMETERS:
        raise DataError(
            f"{model.name} has {size:,} parameters, too many for the Hessians that estimate takes: its limit is "
            f"{limits.ESTIMATED_PARAMETERS:,}. Train it with rnngen.fit"
        )
    return size


def _check_derivatives(model: Resolved, likelihood: Likelihood, point: Point) -> None:
    if (controls := _controls_of(model)) and not has_true_derivatives(likelihood, point):
        raise DataError(
            f"{model.name} has {controls} between a parameter and the loss, so its derivatives are not those of the "
            "loss, and neither the estimates nor their errors would be right. Take that out, or use rnngen.fit"
        )


@lru_cache(maxsize=64)
def _controls_of(model: Resolved) -> str:
    return " or ".join(gradient_controls(model.source))


@lru_cache(maxsize=64)
def _in_float64(model: Resolved) -> ModuleType:
    return compile_source(model.source, model.name, "float64")


def _start(module: ModuleType, params: Mapping[str, Any] | None, seed: int) -> Arrays:
    spec, given = module.spec, {} if params is None else params
    check_names("params", given, (), spec.params)
    given = checked_params("params", given, {name: spec.params[name] for name in given}, "float64")
    bounds = {name: spec.bounds[name] for name in given if name in spec.bounds}
    limits_of(bounds, given, np.dtype("float64"))  # which refuses a start outside them
    return module.init(seed) | given


def _first_point(likelihood: Likelihood, module: ModuleType, source: Source) -> Point:
    """The start, or a little inside the bounds if it lies on one where the loss is not finite, as a variance of 0."""
    start, low, high = likelihood.start, likelihood.low, likelihood.high
    margin = 0.01 * np.minimum(high - low, np.maximum(np.abs(start), 1))
    for values in (start, start + margin * (start <= low) - margin * (start >= high)):
        if (point := likelihood.at(values)).loss < math.inf:
            return point
    in_gradient = likelihood.loss(start) < math.inf
    failure = Failure("data", likelihood.attempts(start), in_gradient)
    origin = diagnose(source, failure, not objective_of(module.spec).cannot_truncate, seconds=0)
    what = "the gradient of the loss" if in_gradient else "the loss"
    raise DataError(f"{what} is not finite at the start; pass other starting values as params=. {origin}".rstrip())
