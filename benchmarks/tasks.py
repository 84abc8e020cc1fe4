"""Trains the examples' tasks on real data with `rnngen.fit` and with PyTorch, and compares quality and time.

    pip install . torch pytorch-crf
    python benchmarks/tasks.py FOLDER [--tasks text speech handwriting tagging] [--seeds N] [--threads N]

FOLDER holds tinyshakespeare/input.txt, japanese_vowels/, pendigits/ and UD_English-EWT/; the examples name their
sources. Both sides get the same data, initial weights, recipe and threads, one straight after the other. The time runs
from lists of sequences in memory to trained weights, so it includes batching, and leaves out compiling and testing.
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
from torchcrf import CRF

import rnngen

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from examples import handwriting, speech, tagging, text

BATCHES_OF_TEXT = 1000


class Result(NamedTuple):
    quality: float
    seconds: float


def set_weights(cell, suffix, params, layer):
    """Gives one direction of one of PyTorch's layers the weights of a shipped cell."""
    gates = {nn.LSTM: "ifgo", nn.GRU: "rzn"}[type(cell)]
    U, W, b = (np.concatenate([params[f"{layer}.{name}_{gate}"] for gate in gates]) for name in "UWb")
    inner = params.get(f"{layer}.b_hn", [])  # a GRU has a second bias inside its last gate
    values = {"weight_ih": U, "weight_hh": W, "bias_ih": b, "bias_hh": np.pad(inner, (len(b) - len(inner), 0))}
    for name, value in values.items():
        getattr(cell, f"{name}_{suffix}").data.copy_(torch.as_tensor(value))


def linear(params):
    layer = nn.Linear(*params["V"].shape[::-1])
    layer.load_state_dict({"weight": torch.tensor(params["V"]), "bias": torch.tensor(params["d"])})
    return layer


class LanguageModel(nn.Module):
    def __init__(self, params):
        super().__init__()
        self.cell = nn.LSTM(*params["V"].shape, batch_first=True)
        set_weights(self.cell, "l0", params, "h")
        self.read_out = linear(params)

    def loss(self, x, y):
        pad = nn.utils.rnn.pad_sequence
        inputs = nn.functional.one_hot(pad(x, batch_first=True), self.cell.input_size).float()
        logits = self.read_out(self.cell(inputs)[0])
        targets = pad(y, batch_first=True, padding_value=-1)
        return nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=-1)


class Classifier(nn.Module):
    """A bidirectional cell on packed sequences, which is PyTorch's way to start the reverse pass at each one's end."""

    def __init__(self, params, kind, inputs):
        super().__init__()
        self.cell = kind(inputs, params["V"].shape[1] // 2, bidirectional=True)
        set_weights(self.cell, "l0", params, "right")
        set_weights(self.cell, "l0_reverse", params, "left")
        self.read_out = linear(params)

    def forward(self, x):
        state = self.cell(nn.utils.rnn.pack_sequence(x, enforce_sorted=False))[1]
        last = state[0] if isinstance(state, tuple) else state
        return self.read_out(torch.cat([last[0], last[1]], 1))

    def loss(self, x, labels):
        return nn.functional.cross_entropy(self(x), torch.stack(labels))


class Tagger(nn.Module):
    def __init__(self, params):
        super().__init__()
        (tags, width), size = params["V"].shape, params["E"].shape[1]
        self.table = nn.Embedding.from_pretrained(torch.tensor(params["E"]), freeze=False)
        self.cell = nn.LSTM(size, width // 2, num_layers=2, bidirectional=True, dropout=tagging.SIZES["RATE"])
        for layer in range(2):
            set_weights(self.cell, f"l{layer}", params, f"h.{layer}.right")
            set_weights(self.cell, f"l{layer}_reverse", params, f"h.{layer}.left")
        self.dropout = nn.Dropout(self.cell.dropout)
        self.read_out = linear({"V": params["V"], "d": params["b"]})
        self.field = CRF(tags)
        names = {"start_transitions": "first", "transitions": "A", "end_transitions": "last"}
        self.field.load_state_dict({theirs: torch.tensor(params[ours]) for theirs, ours in names.items()})

    def scores(self, words):
        """Of each tag at each step, and which steps are real."""
        packed = nn.utils.rnn.pack_sequence(words, enforce_sorted=False)
        states = self.cell(packed._replace(data=self.table(packed.data)))[0]
        scores, lengths = nn.utils.rnn.pad_packed_sequence(
            states._replace(data=self.read_out(self.dropout(states.data)))
        )
        return scores, torch.arange(len(scores))[:, None] < lengths

    def loss(self, words, tags):
        scores, is_real = self.scores(words)
        return -self.field(scores, nn.utils.rnn.pad_sequence(tags), is_real, reduction="mean")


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
    ours = Result(100 * np.mean(rnngen.predict(model, params, test)["guess"] == labels), seconds)

    network = Classifier(model.init(seed), kind, *model.spec.inputs["x"].shape)
    seconds = fit_with_torch(network, training, seed, **example.RECIPE)
    with torch.no_grad():
        return ours, Result(100 * np.mean(network(tensors(test)[0]).argmax(1).numpy() == labels), seconds)


def tag(folder, seed):
    """Quality is the share of the test set's words that get the right tag, in percent."""
    sizes, training, test = tagging.prepare(*(tagging.read(folder / name) for name in tagging.FILES))
    model = rnngen.compile(tagging.MODEL, **sizes)
    params, seconds = fit_with_rnngen(model, training, seed, tagging.RECIPE)
    ours = Result(100 * tagging.accuracy(rnngen.predict(model, params, test)["path"], test["tag"]), seconds)

    torch.manual_seed(seed)
    network = Tagger(model.init(seed))
    seconds = fit_with_torch(network, training, seed, **tagging.RECIPE)
    with torch.no_grad():
        paths = network.field.decode(*network.eval().scores(tensors(test)[0]))
    return ours, Result(100 * tagging.accuracy(paths, test["tag"]), seconds)


TASKS = {  # how to run it, the form of its quality, and the default number of seeds
    "text": (model_text, "{:.3f} nats", 1),
    "speech": (lambda folder, seed: classify(speech, nn.LSTM, folder / "japanese_vowels", seed), "{:.1f}%", 3),
    "handwriting": (lambda folder, seed: classify(handwriting, nn.GRU, folder / "pendigits", seed), "{:.1f}%", 1),
    "tagging": (lambda folder, seed: tag(folder / "UD_English-EWT", seed), "{:.1f}%", 3),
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
    parser.add_argument("--seeds", type=int, help="by default 3 for speech and tagging, which vary most, and else 1")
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
