"""A selective scan, against JAX with the input products hoisted."""

import jax
import jax.numpy as jnp
from contenders import Runner, build, jax_training, noise, our_training, recomputed, transposed


def scanned(p, x, y):
    """`x` and `y` are [T, B, E], and the state is [B, N, E]."""
    A, d = -jnp.exp(p["A_log"].T), jax.nn.softplus(x @ p["W_d"].T + p["b_d"])

    def step(S, given):
        d, dx, B, C = given
        S = jnp.exp(d[:, None] * A) * S + B[..., None] * dx[:, None]
        return S, jnp.einsum("bn,bne->be", C, S)

    hoisted = d, d * x, x @ p["W_B"].T, x @ p["W_C"].T
    _, out = jax.lax.scan(recomputed(step), jnp.zeros((x.shape[1], *A.shape)), hoisted)
    return ((out - y) ** 2).sum()


def contenders(batch: int, steps: int) -> dict[str, Runner]:
    model, params = build("selective")
    x, y = (noise(batch, steps, len(params["b_d"]), seed=seed) for seed in (0, 1))
    return {
        "rnngen": our_training(model, params, x=x, y=y),
        "JAX": jax_training(scanned, params, transposed(x, 1, 0, 2), transposed(y, 1, 0, 2)),
    }
