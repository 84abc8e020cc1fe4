"""Shows that long use leaks neither memory nor threads, that silence is not slow, and that large calls work.

    python -m benchmarks.endurance                  # everything; `offsets` needs 10 GB
    python -m benchmarks.endurance calls --count 1000

Each part runs in a process of its own, and the exit status is 1 if one misses its bound. Needs Linux's /proc.
"""

import argparse
import gc
import multiprocessing
import os
import re
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import NamedTuple
from unittest import mock

import numpy as np

import rnngen

CELL = """
H = 32
x[t]: input[H]
y[t]: onehot[H]
W: param[H, H]
h[t] = tanh(W @ h[t-1] + x[t])
loss[t] = -sum(y[t] * log_softmax(h[t]))
return h
"""
LANGUAGE_MODEL = """
H = 256
K = 65
x[t]: onehot[K]
y[t]: onehot[K]
U: param[4 * H, K]
W: param[4 * H, H]
V: param[K, H]
b: param[4 * H] = 0
i, f, g, o = split(U @ x[t] + W @ h[t-1] + b, 4)
c[t] = sigmoid(f) * c[t-1] + sigmoid(i) * tanh(g)
h[t] = sigmoid(o) * tanh(c[t])
loss[t] = -sum(y[t] * log_softmax(V @ h[t]))
return h
"""
WORKERS_LINGER = 1.2  # seconds; an idle worker ends after one


class Figure(NamedTuple):
    what: str
    value: float
    bound: float


def _status(field: str) -> int | None:
    path = Path("/proc/self/status")
    found = re.search(rf"{field}:\s*(\d+)", path.read_text()) if path.exists() else None
    return int(found[1]) if found else None


def thread_count() -> int | None:
    return _status("Threads")


def megabytes(field: str = "VmRSS") -> float:
    gc.collect()
    return _status(field) * 1024 / 1e6


def wait_for_threads() -> int:
    """The count of threads, once it has stopped falling."""
    before = None
    while (now := thread_count()) != before:
        before = now
        time.sleep(WORKERS_LINGER)
    return now


def _use(module: ModuleType, params: dict[str, np.ndarray], batch: int, steps: int, rounds: int) -> None:
    """Eight calls a round: clean, converted and refused ones."""
    size = module.spec.outputs["h"].shape
    x, y = np.ones((batch, steps, *size), np.float32), np.zeros((batch, steps), np.int64)
    lengths, stream = np.full(batch, steps), module.stream(params)
    for _ in range(rounds):
        state = module.forward(params, x=x, threads=3).state
        module.forward(params, x=x.astype(float), state=state, threads=3)
        module.loss(params, x=x, y=y, lengths=lengths, threads=3)
        module.loss_and_grad(params, x=x, y=y, threads=3)
        module.vjp(params, x=x, threads=3).pullback({"h": x}, inputs=True)
        stream.step(x=x[0, 0])
        try:
            module.loss(params, x=x, y=y - 1)
        except ValueError:
            continue
        raise AssertionError("a label of -1 was accepted")


def calls(count: int = 1_000_000) -> list[Figure]:
    module = rnngen.compile_text(CELL)
    params, threads = module.init(), wait_for_threads()
    _use(module, params, 64, 100, 2)
    _use(module, params, 1, 1, 200)
    before, blocks = megabytes(), sys.getallocatedblocks()
    for _ in range(10):
        _use(module, params, 1, 1, count // 80)
        _use(module, params, 64, 100, 1)  # large enough for workers
    return [
        Figure(f"MB gained over {count:,} small calls", megabytes() - before, 5),
        Figure("Python objects gained", sys.getallocatedblocks() - blocks, 1000),
        Figure("threads left", wait_for_threads() - threads, 0),
    ]


def models(count: int = 200) -> list[Figure]:
    """A module stays loaded, as any Python extension does, so each costs a little."""

    def compile_and_use(size: int) -> None:
        module = rnngen.compile_text(CELL, H=size)
        _use(module, module.init(), 64, 100, 1)

    with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, RNNGEN_CACHE=cache):
        threads = wait_for_threads()
        compile_and_use(32 + count)  # the largest comes first, so that the shared working memory is in place
        before, files = megabytes(), len(os.listdir("/proc/self/fd"))
        for size in range(32, 32 + count):
            compile_and_use(size)
        return [
            Figure(f"MB gained for each of {count} models", (megabytes() - before) / count, 1),
            Figure("open files gained", len(os.listdir("/proc/self/fd")) - files, 0),
            Figure("threads left", wait_for_threads() - threads, 0),
        ]


def silence(count: int = 15) -> list[Figure]:
    """An impulse and a loss on the last of 400 steps, whose values decay to nothing, against noise throughout."""
    module = rnngen.compile("rnn", D=64, H=64)
    params = {name: value * 0.7 * (value.ndim == 2) for name, value in module.init().items()}
    noise = np.random.default_rng(0).standard_normal((32, 400, 64), np.float32)
    impulse = noise * (np.arange(400) == 0)[:, None]
    last = impulse[:, ::-1].copy()

    def seconds(x: np.ndarray, cotangent: np.ndarray) -> float:
        start = time.process_time()
        module.vjp(params, x=x, threads=2).pullback({"h": cotangent})
        return time.process_time() - start

    quiet, busy = np.median([(seconds(impulse, last), seconds(noise, noise)) for _ in range(count)], axis=0)
    return [Figure("CPU time in silence over that in noise", quiet / busy, 1.2)]


def long(count: int = 100_000) -> list[Figure]:
    module = rnngen.compile_text(LANGUAGE_MODEL)
    text = np.random.default_rng(0).integers(65, size=(32, count + 1))
    loss, grads, _ = module.loss_and_grad(module.init(), x=text[:, :-1], y=text[:, 1:])
    assert np.isfinite(loss) and all(np.isfinite(grad).all() and grad.any() for grad in grads.values())
    return [Figure(f"peak MB of the process, for an LSTM at B = 32, T = {count:,}, H = 256", megabytes("VmHWM"), 1000)]


def offsets(count: int = 2100) -> list[Figure]:
    """The last sequence of an output, and of its cotangent, starts past element 2^31."""
    module = rnngen.compile_text("x[t]: input\na: param[1024] = uniform(0, 1)\nh[t] = a * h[t-1] + x[t]\nreturn h")
    params, x = module.init(), np.random.default_rng(0).standard_normal((count, 1000), np.float32)
    rows = [0, count // 2, count - 1]
    outputs, _, pullback = module.vjp(params, x=x)
    found = outputs["h"][rows], pullback(outputs, inputs=True).inputs["x"][rows]
    alone, _, pullback = module.vjp(params, x=x[rows])
    expected = alone["h"], pullback(alone, inputs=True).inputs["x"]
    wrong = sum(np.count_nonzero(a != b) for a, b in zip(found, expected, strict=True))
    return [Figure(f"wrong values in three rows of an output of {outputs['h'].size:,} elements", wrong, 0)]


PARTS = {part.__name__: part for part in (calls, models, silence, long, offsets)}


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--count", type=int, help="of calls, models, repeats, steps or sequences, respectively")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is named {unknown.pop()}")
    missed = False
    for name in options.parts or PARTS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            figures = process.submit(PARTS[name], *[options.count] * bool(options.count)).result()
        for what, value, bound in figures:
            print(
                f"{name:8} {value:10.2f}  {'ok' if value <= bound else 'MISSED':6} (at most {bound})  {what}",
                flush=True,
            )
            missed |= bool(value > bound)
    return missed


if __name__ == "__main__":
    sys.exit(main())
