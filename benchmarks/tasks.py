"""Trains the examples' tasks on real data with `rnngen.fit` and with PyTorch, and compares quality and time.

    python benchmarks/tasks.py FOLDER [--tasks text speech handwriting] [--seeds N] [--threads N]

FOLDER holds tinyshakespeare/input.txt, japanese_vowels/ and pendigits/; the examples name their sources. Both sides
get the same data, initial weights, recipe and threads, one straight after the other. The time runs from lists of
sequences in memory to trained weights, so it includes batching, and leaves out compiling and testing.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

import rnngen

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from examples import handwriting, speech, text

BATCHES_OF_TEXT = 1000


class Result(NamedTuple):
    quality: float
    seconds: float


def set_weights(cell, suffix, U, W, input_bias, state_bias=0.0):
    for name, value in {"weight_ih": U, "weight_hh": W, "bias_ih": input_bias, "bias_hh": state_bias}.items():
        getattr(cell, f"{name}_l0{suffix}").data.copy_(torch.as_tensor(value))


def linear(params):
    layer = nn.Linear(*params["V"].shape[::-1])
    layer.load_state_dict({"weight": torch.tensor(params["V"]), "bias": torch.tensor(params["d"])})
    return layer


class LanguageModel(nn.Module):
    def __init__(self, params):
        super().__init__()
        self.cell = nn.LSTM(*params["V"].shape, batch_first=True)
        set_weights(self.cell, "", params["U"], params["W"], params["b"])
        self.read_out = linear(params)

    def loss(self, x, y):
        pad = nn.utils.rnn.pad_sequence
        inputs = nn.functional.one_hot(pad(x, batch_first=True), self.cell.input_size).float()
        logits = self.read_out(self.cell(inputs)[0])
        targets = pad(y, batch_first=True, padding_value=-1)
        return nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=-1)


class Classifier(nn.Module):
    """A bidirectional cell on packed sequences, which is PyTorch's way to start the reverse pass at each one's end."""

    def __init__(self, params, kind):
        super().__init__()
        (gates, inputs), size = params["U_right"].shape, params["W_right"].shape[1]
        self.cell = kind(inputs, size, bidirectional=True)
        for side, suffix in (("right", ""), ("left", "_reverse")):
            bias, inner_bias = np.split(params[f"b_{side}"], [gates])  # a GRU has a second bias inside its last gate
            inner_bias = np.pad(inner_bias, (gates - len(inner_bias), 0))
            set_weights(self.cell, suffix, params[f"U_{side}"], params[f"W_{side}"], bias, inner_bias)
        self.read_out = linear(params)

    def forward(self, x):
        state = self.cell(nn.utils.rnn.pack_sequence(x, enforce_sorted=False))[1]
        last = state[0] if isinstance(state, tuple) else state
        return self.read_out(torch.cat([last[0], last[1]], 1))

    def loss(self, x, labels):
        return nn.functional.cross_entropy(self(x), torch.stack(labels))


def tensors(data):
    return [[torch.as_tensor(entry) for entry in entries] for entries in data.values()]


def fit_with_torch(network, data, seed, epochs, batch_size, lr, clip):
    """Returns the seconds taken. The batches are those that `fit` draws from this seed."""
    optimizer = torch.optim.Adam(network.parameters(), lr, fused=True)  # its first use imports much, so is not timed
    start = time.perf_counter()
    columns, rng = tensors(data), np.random.default_rng([seed, 1])
    for _ in range(epochs):
        order = rng.permutation(len(columns[0])).tolist()
        for first in range(0, len(order), batch_size):
            optimizer.zero_grad()
            network.loss(*([column[row] for row in order[first : first + batch_size]] for column in columns)).backward()
            if clip:
                nn.utils.clip_grad_norm_(network.parameters(), clip)
            optimizer.step()
    return time.perf_counter() - start


def fit_with_rnngen(model, data, seed, recipe):
    start = time.perf_counter()
    params, _ = rnngen.fit(model, data, seed=seed, threads=torch.get_num_threads(), progress=False, **recipe)
    return params, time.perf_counter() - start


def model_text(folder, seed):
    """Quality is the validation loss, in nats a character."""
    corpus = (folder / "tinyshakespeare" / "input.txt").read_text("utf-8")
    alphabet, training, validation = text.prepare(corpus, BATCHES_OF_TEXT, seed)
    model = rnngen.compile_text(text.MODEL, K=len(alphabet))
    params, seconds = fit_with_rnngen(model, training, seed, text.RECIPE)
    losses = [model.loss(params, x=x[None], y=y[None]).loss for x, y in zip(*validation.values(), strict=True)]
    ours = Result(sum(losses) / sum(map(len, validation["y"])), seconds)

    network = LanguageModel(model.init(seed))
    seconds = fit_with_torch(network, training, seed, **text.RECIPE)
    with torch.no_grad():
        return ours, Result(network.loss(*tensors(validation)).item(), seconds)


def classify(example: ModuleType, kind, folder, seed):
    """Quality is the test accuracy, in percent."""
    training, test = (example.read(folder / name) for name in example.FILES)
    _, labels = test.values()
    model = rnngen.compile_text(example.MODEL)
    params, seconds = fit_with_rnngen(model, training, seed, example.RECIPE)
    ours = Result(100 * np.mean(example.predict(model, params, test["x"]) == labels), seconds)

    network = Classifier(model.init(seed), kind)
    seconds = fit_with_torch(network, training, seed, **example.RECIPE)
    with torch.no_grad():
        return ours, Result(100 * np.mean(network(tensors(test)[0]).argmax(1).numpy() == labels), seconds)


TASKS = {  # how to run it, the form of its quality, and the default number of seeds
    "text": (model_text, "{:.3f} nats", 1),
    "speech": (lambda folder, seed: classify(speech, nn.LSTM, folder / "japanese_vowels", seed), "{:.1f}%", 3),
    "handwriting": (lambda folder, seed: classify(handwriting, nn.GRU, folder / "pendigits", seed), "{:.1f}%", 1),
}


def show(task, seed, form, ours, theirs):
    qualities = " | ".join(form.format(result.quality) for result in (ours, theirs))
    times = f"{ours.seconds:.1f} s | {theirs.seconds:.1f} s | {ours.seconds / theirs.seconds:.2f}"
    print(f"| {task} | {seed} | {qualities} | {times} |", flush=True)


def median(results):
    return Result(*map(statistics.median, zip(*results, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", type=int, help="by default 3 for speech, whose test set is small, and else 1")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    args = parser.parse_args()
    torch.set_num_threads(args.threads)

    print(f"PyTorch {torch.__version__}, threads: {args.threads}\n")
    print("| Task | Seed | rnngen | PyTorch | rnngen's time | PyTorch's time | Ratio |\n" + "|---" * 7 + "|")
    for task in args.tasks:
        run, form, seeds = TASKS[task]
        results = []
        for seed in range(args.seeds or seeds):
            results.append(run(args.folder, seed))
            show(task, seed, form, *results[-1])
        if len(results) > 1:
            show(task, "median", form, *map(median, zip(*results, strict=True)))


if __name__ == "__main__":
    main()
