"""Times `rnngen.hvp` against a gradient and against JAX, on one core, after checking that the products agree.

    pip install . jax
    python benchmarks/hessian_products.py [--cells lstm gru ...] [--shapes 1 2 ...]

The loss is the squared error of a cell's output. JAX takes forward mode over reverse and reverse over forward, each
with the steps saved and recomputed, and the fastest counts.
"""

import argparse
import os
import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

sys.path.append(str(Path(__file__).with_name("speed")))
if hasattr(os, "sched_setaffinity"):  # before any contender is imported and sizes its thread pool
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

import jax
import jax.numpy as jnp
import numpy as np
from cells import CELLS, CHECKED_STEPS, SHAPES, Cell, project, shape_for
from measure import interleaved
from peers import jax_operations

import rnngen

MODEL = "import {0}\nx[t]: input[{1}]\ny[t]: input[{2}]\nh = {0}(x[t], H={2})\nloss[t] = sum((h[t] - y[t])**2)"


def jax_products(cell: Cell, xp: SimpleNamespace, hidden: int) -> Iterator[tuple[str, Callable[..., Any]]]:
    for way, wrap in {"saved": lambda step: step, "recomputed": lambda s: jax.checkpoint(s, prevent_cse=False)}.items():

        def loss(w, x, y, wrap=wrap):
            def step(state, pre):
                state = cell.step(xp, w, state, pre, hidden)
                return state, state[0]

            start = [jnp.zeros((x.shape[1], *shape)) for shape in cell.state(hidden)]
            return ((jax.lax.scan(wrap(step), start, project(xp, w, x))[1] - y) ** 2).sum()

        def over_reverse(w, v, x, y, loss=loss):
            return jax.jvp(lambda w: jax.grad(loss)(w, x, y), (w,), (v,))[1]

        def over_forward(w, v, x, y, loss=loss):
            return jax.grad(lambda w: jax.jvp(lambda w: loss(w, x, y), (w,), (v,))[1])(w)

        yield f"forward over reverse, {way}", jax.jit(over_reverse)
        yield f"reverse over forward, {way}", jax.jit(over_forward)


def measure(name: str, shape: tuple[int, int, int, int], rounds: int) -> list[str]:
    batch, steps, inputs, hidden = shape
    cell, model = CELLS[name], rnngen.compile_text(MODEL.format(name, inputs, hidden))
    params, vector, rng = model.init(seed=0), model.init(seed=1), np.random.default_rng(0)
    x, y = (rng.standard_normal((batch, steps, size), np.float32) for size in (inputs, hidden))

    def arranged(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return cell.arrange({key.removeprefix("h."): value for key, value in arrays.items()})

    given = jax.device_put((arranged(params), arranged(vector), x.swapaxes(0, 1).copy(), y.swapaxes(0, 1).copy()))
    expected = arranged(rnngen.hvp(model, params, vector, x=x[:, :CHECKED_STEPS], y=y[:, :CHECKED_STEPS]))
    peers = {}
    for way, product in jax_products(cell, jax_operations(), hidden):
        for key, value in product(*given[:2], *(series[:CHECKED_STEPS] for series in given[2:])).items():
            np.testing.assert_allclose(value, expected[key], rtol=0, atol=1e-3 * np.abs(expected[key]).max())
        peers[way] = lambda product=product: jax.block_until_ready(product(*given))
    ours = {
        "product": lambda: rnngen.hvp(model, params, vector, x=x, y=y),
        "gradient": lambda: model.loss_and_grad(params, x=x, y=y),
    }
    times = {way: statistics.median(taken) for way, taken in interleaved(ours | peers, rounds, peers).items()}
    taken = times["product"]
    return [f"{taken * 1e3:.2f} ms", f"{taken / times['gradient']:.2f}", f"{taken / min(map(times.get, peers)):.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cells", nargs="+", choices=CELLS, default=["lstm"])
    parser.add_argument("--shapes", nargs="+", type=int, choices=range(1, len(SHAPES) + 1), default=[1, 2, 3, 4, 5])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    print("| Cell | B, T, D, H | A product | In gradients | Over JAX's time |\n|---|---|--:|--:|--:|")
    for name in options.cells:
        for number in options.shapes:
            shape = shape_for(name, number)
            print("|", " | ".join([name, ", ".join(map(str, shape)), *measure(name, shape, options.rounds)]), "|")


if __name__ == "__main__":
    main()
