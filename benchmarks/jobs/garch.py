"""GARCH(1, 1): the loss against a Numba loop, and training against JAX."""

import math
from functools import partial

from contenders import Runner, build, jax_training, noise, our_training, transposed


def loop(omega, alpha, beta, returns):
    loss, variance, square = 0.0, 1.0, 0.0
    for r in returns:
        variance = omega + alpha * square + beta * variance
        square = r * r
        loss += math.log(variance) + square / variance
    return (loss + len(returns) * math.log(2 * math.pi)) / 2


def scanned(p, r, unroll):
    """`r` is [T, B], or [T] for one series. Only the variance is on the loop."""
    import jax
    import jax.numpy as jnp

    def step(variance, r):
        return p["omega"] + p["alpha"] * r**2 + p["beta"] * variance, variance

    variance = jax.lax.scan(step, jnp.full(r.shape[1:], p["omega"] + p["beta"]), r, unroll=unroll)[1]
    return (jnp.log(2 * jnp.pi * variance) + r**2 / variance).sum() / 2


def contenders(batch: int, steps: int, dtype: str = "float32", train: bool = True) -> dict[str, Runner]:
    model, params = build("garch", dtype)
    r = noise(batch, steps, dtype=dtype)
    if train:
        series = transposed(r).squeeze()
        return {
            "rnngen": our_training(model, params, r=r),
            "JAX": jax_training(partial(scanned, unroll=1), params, series),
            "JAX, unrolled": jax_training(partial(scanned, unroll=8), params, series),
        }
    import numba

    compiled = numba.njit(loop, fastmath=True, error_model="numpy")
    arguments = *(float(params[name]) for name in ("omega", "alpha", "beta")), r[0]
    return {
        "rnngen": Runner(lambda: model.loss(params, r=r), lambda found: {"loss": found.loss}),
        "Numba": Runner(lambda: compiled(*arguments), lambda found: {"loss": found}),
    }
