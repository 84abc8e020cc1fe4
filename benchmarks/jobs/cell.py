"""A small gated cell, against JAX with the gates merged."""

from functools import partial

import jax
import jax.numpy as jnp
from contenders import Runner, build, jax_training, noise, our_training, recomputed, transposed


def scanned(p, x, y, hoisted):
    """`x` is [T, D, B], `y` is [T, B], and the state is [H, B]."""
    U, W, b = (jnp.concatenate([p[f"{kind}_z"], p[f"{kind}_n"]]) for kind in "UWb")

    def project(x):
        return U @ x + b[:, None]

    def step(h, given):
        z, n = jnp.split((given if hoisted else project(given)) + W @ h, 2)
        z = jax.nn.sigmoid(z)
        h = z * h + (1 - z) * jnp.tanh(n)
        return h, p["v"] @ h

    start = jnp.zeros((len(p["v"]), y.shape[1]))
    _, guess = jax.lax.scan(step, start, project(x)) if hoisted else jax.lax.scan(recomputed(step), start, x)
    return ((guess - y) ** 2).sum()


def contenders(size: int, batch: int, steps: int = 150) -> dict[str, Runner]:
    model, params = build("cell", H=size)
    x, y = noise(batch, steps, 2), noise(batch, steps, seed=1)
    batch_last = transposed(x, 1, 2, 0), transposed(y)
    return {
        "rnngen": our_training(model, params, x=x, y=y),
        "JAX, hoisted": jax_training(partial(scanned, hoisted=True), params, *batch_last),
        "JAX, recomputed": jax_training(partial(scanned, hoisted=False), params, *batch_last),
    }
