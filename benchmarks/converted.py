"""Times PyTorch's recurrent layers against the same layers after `rnngen.torch.convert`.

A training step is the forward pass, and the backward pass from a dense cotangent to all the weights. The two
layers take turns in one process, so that both meet the same noise, and the medians are reported.

    python benchmarks/converted.py [--cells GRU LSTM RNN] [--size B T D H] [--threads 1 2] [--rounds N]
"""

import argparse
import copy
import itertools
import statistics
import time
from collections.abc import Callable

import torch
from torch import nn

import rnngen.torch

WARM_UP = 3
STEPS_A_TURN = 5  # the first of a turn may meet the other layer's threads, still spinning


def training_step(layer: nn.Module, x: torch.Tensor, cotangent: torch.Tensor) -> Callable[[], None]:
    def step() -> None:
        layer.zero_grad()
        layer(x)[0].backward(cotangent)

    return step


def inference_step(layer: nn.Module, x: torch.Tensor, cotangent: torch.Tensor) -> Callable[[], None]:
    return torch.no_grad()(lambda: layer(x))


def median_seconds(steps: list[Callable[[], None]], rounds: int) -> list[float]:
    for step in steps * WARM_UP:
        step()
    times: list[list[float]] = [[] for _ in steps]
    for _ in range(rounds):
        for step, taken in zip(steps, times, strict=True):
            for _ in range(STEPS_A_TURN):
                start = time.perf_counter()
                step()
                taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def measure(cell: str, size: list[int], batch_first: bool, rounds: int) -> list[str]:
    batch, steps, features, hidden = size
    torch.manual_seed(0)
    original = getattr(nn, cell)(features, hidden, batch_first=batch_first)
    converted = rnngen.torch.convert(copy.deepcopy(original))
    axes = (batch, steps) if batch_first else (steps, batch)
    x, cotangent = torch.randn(*axes, features), torch.randn(*axes, hidden)
    columns = []
    for task in (training_step, inference_step):
        before, after = median_seconds([task(layer, x, cotangent) for layer in (original, converted)], rounds)
        columns += [f"{before * 1e3:.2f}", f"{after * 1e3:.2f}", f"{before / after:.2f}"]
    for theirs, ours in zip(original.parameters(), converted.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, rtol=0, atol=1e-4 * float(theirs.grad.abs().max()))
    return columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cells", nargs="+", choices=["GRU", "LSTM", "RNN"], default=["GRU", "LSTM", "RNN"])
    parser.add_argument("--size", nargs=4, type=int, default=[32, 100, 64, 128], metavar=("B", "T", "D", "H"))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=8)
    options = parser.parse_args()
    print(f"PyTorch {torch.__version__}, float32, B, T, D, H = {', '.join(map(str, options.size))}; times in ms\n")
    print("| Layer | `batch_first` | Threads | Train | Converted | Speed-up | Infer | Converted | Speed-up |")
    print("|---" * 9 + "|")
    for cell, batch_first, threads in itertools.product(options.cells, (True, False), options.threads):
        torch.set_num_threads(threads)
        columns = [cell, str(batch_first), str(threads), *measure(cell, options.size, batch_first, options.rounds)]
        print(f"| {' | '.join(columns)} |", flush=True)


if __name__ == "__main__":
    main()
