"""What the jobs share. A job's `contenders` returns a `Runner` for "rnngen", and one for each way to write its peer."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from peers import Runner

import rnngen

TOLERANCE = {"float32": 1e-3, "float64": 1e-9}  # relative to an array's norm
FLOOR = 1e-4  # of the largest norm, for a gradient that is zero but for rounding


def build(name: str, dtype: str = "float32", **constants: int) -> tuple[Any, dict[str, np.ndarray]]:
    """The model in this folder, and its initial parameters."""
    model = rnngen.compile(Path(__file__).with_name(f"{name}.rnn"), dtype, **constants)
    return model, model.init(seed=0)


def noise(*shape: int, seed: int = 0, dtype: str = "float32") -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, dtype)


def transposed(array: np.ndarray, *axes: int) -> np.ndarray:
    return np.ascontiguousarray(array.transpose(*axes))


def our_training(model: Any, params: dict, **inputs: np.ndarray) -> Runner:
    return Runner(lambda: model.loss_and_grad(params, **inputs), lambda found: {"loss": found.loss, **found.grads})


def jax_training(loss: Callable[..., Any], params: dict, *data: np.ndarray) -> Runner:
    """`loss(params, *data)` and its gradients, compiled ahead, on arrays that JAX already holds."""
    import jax

    jax.config.update("jax_enable_x64", data[0].dtype == np.float64)
    arguments = jax.device_put((params, *data))
    work = jax.jit(jax.value_and_grad(loss)).lower(*arguments).compile()
    return Runner(lambda: jax.block_until_ready(work(*arguments)), lambda found: {"loss": found[0], **found[1]})


def recomputed(step: Callable[..., Any]) -> Callable[..., Any]:
    """A step for JAX's `scan` that saves only its state for the backward pass, which is often the faster way."""
    import jax

    return jax.checkpoint(step, prevent_cse=False)


def check_agreement(runners: dict[str, Runner]) -> None:
    results = {name: runner.results(runner.call()) for name, runner in runners.items()}
    ours = results.pop("rnngen")
    floor = FLOOR * max(np.linalg.norm(value) for value in ours.values())
    for name, found in results.items():
        for key, wanted in ours.items():
            value, wanted = np.asarray(found[key]), np.asarray(wanted)
            error = np.linalg.norm(value - wanted) / max(np.linalg.norm(wanted), floor)
            if not error <= TOLERANCE[value.dtype.name]:
                raise ValueError(f"{name} and rnngen disagree on {key}, by {error:.1e}")
