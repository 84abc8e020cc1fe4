"""A hidden Markov model, against the scaled forward algorithm in JAX, which is faster than one in logarithms."""

from functools import partial

import jax
import jax.numpy as jnp
from contenders import Runner, build, jax_training, noise, our_training, recomputed, transposed


def scanned(p, y, hoisted):
    """`y` is [T, B], and a step's values are [K, B]: with the batch first, JAX takes three times as long."""
    P, mu, sigma = jax.nn.softmax(p["A"], axis=1), p["mu"][:, None], jnp.exp(p["log_sigma"])[:, None]

    def emit(y):
        return jnp.exp(-(((y[..., None, :] - mu) / sigma) ** 2) / 2) / (jnp.sqrt(2 * jnp.pi) * sigma)

    def step(alpha, given):
        alpha = (P.T @ alpha) * (given if hoisted else emit(given))
        scale = alpha.sum(0)
        return alpha / scale, scale

    start = jnp.full((len(P), y.shape[1]), 1 / len(P))
    _, scales = jax.lax.scan(step, start, emit(y)) if hoisted else jax.lax.scan(recomputed(step), start, y)
    return -jnp.log(scales).sum()


def contenders(size: int, batch: int, steps: int = 200, name: str = "hmm") -> dict[str, Runner]:
    model, params = build(name, K=size)
    y = noise(batch, steps)
    return {
        "rnngen": our_training(model, params, y=y),
        "JAX, hoisted": jax_training(partial(scanned, hoisted=True), params, transposed(y)),
        "JAX, recomputed": jax_training(partial(scanned, hoisted=False), params, transposed(y)),
    }
