"""Gated linear attention with one head or several, against JAX: a step at a time, and a chunk at a time."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from contenders import Runner, build, jax_training, noise, our_training, recomputed


def project(p, x):
    """One head's queries, keys and values, and the logarithm of its gates."""
    q, k, v, a = (x @ p[f"W_{name}"].T for name in "qkva")
    return q, k, v, -jnp.log1p(jnp.exp(-a - p["b_a"]))


def scanned(p, x, y):
    """One head, with `x` as [T, B, D]."""

    def step(S, given):
        q, k, v, keep = given
        S = keep[..., None] * S + k[..., None] * v[:, None]
        return S, jnp.einsum("bk,bkv->bv", q, S)

    q, k, v, log_keep = project(p, x)
    _, out = jax.lax.scan(recomputed(step), jnp.zeros((*k.shape[1:], v.shape[-1])), (q, k, v, jnp.exp(log_keep)))
    return ((out - y) ** 2).sum()


def chunked(p, x, y):
    """One head, with `x` as [chunks, B, steps, D]. A chunk is masked attention, with the decays in `q` and `k`."""
    causal = jnp.tri(x.shape[2])

    def chunk(S, given):
        q, k, v, log_keep = project(p, given[0])
        log_decay = jnp.einsum("ts,bsk->btk", causal, log_keep)
        decay = jnp.exp(log_decay)
        q, k = q * decay, k * jnp.exp(-log_decay)
        out = q @ S + (jnp.einsum("btk,bsk->bts", q, k) * causal) @ v
        return decay[:, -1, :, None] * (S + jnp.einsum("btk,btv->bkv", k, v)), ((out - given[1]) ** 2).sum()

    return jax.lax.scan(chunk, jnp.zeros((x.shape[1], len(p["W_k"]), len(p["W_v"]))), (x, y))[1].sum()


def each_head(head, p, x, y):
    """`y` has the heads first."""
    return jax.lax.map(lambda given: head(given[0], x, given[1]), (p, y)).sum()


def contenders(name: str, batch: int, steps: int) -> dict[str, Runner]:
    model, params = build(name)
    x, y = (noise(batch, steps, *model.spec.inputs[key].shape, seed=seed) for seed, key in enumerate("xy"))

    def peer(head, *time_axes):
        x_by_time, y_by_time = (a.reshape(batch, *time_axes, *a.shape[2:]).swapaxes(0, 1) for a in (x, y))
        if y.ndim == 3:
            return jax_training(head, params, x_by_time, y_by_time)
        return jax_training(partial(each_head, head), params, x_by_time, np.moveaxis(y_by_time, -2, 0))

    return {
        "rnngen": our_training(model, params, x=x, y=y),
        "JAX, scanned": peer(scanned, steps),
        "JAX, chunked by 32": peer(chunked, -1, 32),
        "JAX, chunked by 64": peer(chunked, -1, 64),
    }
