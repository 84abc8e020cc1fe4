"""A Kalman filter, against JAX. The covariance reads no input, so JAX computes it once for the whole batch."""

import jax
import jax.numpy as jnp
from contenders import Runner, build, jax_training, noise, our_training, transposed


def one_filter(p, y):
    """`y` is [T], or [T, B] with the mean as [N, B]."""
    A, c, Q, R = p["A"], p["c"], jnp.diag(jnp.exp(p["log_q"])), jnp.exp(p["log_r"])

    def step(state, y):
        m, P = A @ state[0], A @ state[1] @ A.T + Q
        innovation, Pc = y - c @ m, P @ c
        S = c @ Pc + R
        gain = Pc / S
        return (m + jnp.tensordot(gain, innovation, 0), P - jnp.outer(gain, Pc)), (innovation, S)

    innovation, S = jax.lax.scan(step, (jnp.zeros((len(c), *y.shape[1:])), jnp.eye(len(c))), y)[1]
    return (jnp.log(2 * jnp.pi * S) + innovation.T**2 / S).sum() / 2


def mapped(p, y):
    return jax.vmap(one_filter, (None, 1))(p, y).sum()


def contenders(size: int, batch: int, steps: int = 200) -> dict[str, Runner]:
    model, params = build("kalman", N=size)
    y = noise(batch, steps)
    if batch == 1:
        return {"rnngen": our_training(model, params, y=y), "JAX": jax_training(one_filter, params, y[0])}
    return {
        "rnngen": our_training(model, params, y=y),
        "JAX, vmap": jax_training(mapped, params, transposed(y)),
        "JAX, batch last": jax_training(one_filter, params, transposed(y)),
    }
