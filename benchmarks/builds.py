"""Times the same models, built in different ways, in turn on one core.

    pip install ".[compiler]"
    python benchmarks/builds.py [--cases lstm garch] [--ways zig portable]

An entry is that build's time over that of GCC's for this CPU, for the forward pass / for training.
"""

import argparse
import math
import os
import statistics
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

from rnngen.compiler.builder.load import load_package
from rnngen.compiler.builder.locate import resolve_model
from rnngen.compiler.builder.package import build_package

sys.path.append(str(Path(__file__).with_name("speed")))
from measure import interleaved

JOBS = Path(__file__).with_name("jobs")
# The environment of each, and whether it is portable.
WAYS = {
    "gcc": ({"CC": "gcc"}, False),
    "zig": ({"CC": "zig cc"}, False),
    "portable": ({"CC": "gcc"}, True),
    "zig, portable": ({"CC": "zig cc"}, True),
}
# The model, its constants, B and T.
CASES = {
    "lstm, H = 32": ("lstm", {"D": 16, "H": 32}, 1, 200),
    "lstm, H = 128": ("lstm", {"D": 64, "H": 128}, 32, 100),
    "lstm, H = 512": ("lstm", {"D": 512, "H": 512}, 64, 50),
    "gru, H = 64": ("gru", {"D": 32, "H": 64}, 16, 100),
    "layernorm_lstm, H = 64": ("layernorm_lstm", {"D": 32, "H": 64}, 16, 100),
    "indrnn, H = 128": ("indrnn", {"D": 64, "H": 128}, 32, 100),
    "deltanet, H = 64": ("deltanet", {"D": 32, "H": 64}, 16, 100),
    "garch, one series": (JOBS / "garch.rnn", {}, 1, 20_000),
    "garch, a batch": (JOBS / "garch.rnn", {}, 1000, 250),
    "hmm": (JOBS / "hmm.rnn", {"K": 5}, 256, 200),
    "kalman": (JOBS / "kalman.rnn", {}, 256, 200),
    "cell, H = 3": (JOBS / "cell.rnn", {"H": 3}, 512, 150),
    "attention": (JOBS / "attention.rnn", {}, 16, 512),
    "selective": (JOBS / "selective.rnn", {}, 16, 256),
}


def built(model: str | Path, constants: dict, way: str, folder: Path):
    found, (environment, portable) = resolve_model(model, constants), WAYS[way]
    package = Path(tempfile.mkdtemp(dir=folder), found.name)
    with mock.patch.dict(os.environ, environment):
        build_package(found.source, found.name, "float32", package, portable=portable)
    return load_package(package, package.parent.name)


def calls_of(module, batch: int, steps: int) -> dict:
    rng, params, spec = np.random.default_rng(0), module.init(), module.spec
    given = {
        name: rng.standard_normal(array.full_shape(batch, steps), "float32") for name, array in spec.inputs.items()
    }
    given["threads"] = 1
    if spec.loss:
        return {
            "forward": lambda: module.loss(params, **given),
            "training": lambda: module.loss_and_grad(params, **given),
        }
    cotangents = module.forward(params, **given).outputs
    return {
        "forward": lambda: module.forward(params, **given),
        "training": lambda: module.vjp(params, **given).pullback(cotangents),
    }


def ratios(calls: dict) -> dict[str, float]:
    """The median over the rounds, of each way's time over GCC's in that round."""
    samples = interleaved(calls, rounds=9)
    return {way: statistics.median(np.divide(taken, samples["gcc"])) for way, taken in samples.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", nargs="+", default=[""], help="the starts of their names")
    parser.add_argument("--ways", nargs="+", choices=list(WAYS)[1:], default=list(WAYS)[1:])
    options = parser.parse_args()
    print("| Model | B, T |", " | ".join(options.ways), "|\n|---|---|" + "--:|" * len(options.ways))
    found = {way: [] for way in options.ways}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for title in (title for title in CASES if title.startswith(tuple(options.cases))):
            model, constants, batch, steps = CASES[title]
            calls = {way: calls_of(built(model, constants, way, Path(folder)), batch, steps) for way in ("gcc", *found)}
            works = [ratios({way: each[work] for way, each in calls.items()}) for work in ("forward", "training")]
            for way in found:
                found[way].append([work[way] for work in works])
            print(
                f"| {title} | {batch}, {steps} |",
                *(f"{a:.2f} / {b:.2f} |" for *_, (a, b) in found.values()),
                flush=True,
            )
    means = ([math.prod(column) ** (1 / len(column)) for column in zip(*rows, strict=True)] for rows in found.values())
    print("| Geometric mean | |", *(f"{a:.2f} / {b:.2f} |" for a, b in means))


if __name__ == "__main__":
    main()
