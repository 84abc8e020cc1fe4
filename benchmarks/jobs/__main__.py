"""Times everyday jobs beside their peers on one core, after checking that all compute the same thing.

    pip install . torch jax numba scipy onnx onnxruntime
    python benchmarks/jobs [garch hmm ...]
    python benchmarks/jobs --sweep [cell hmm kalman] [--sizes 3 4 5] [--batches 1 256]

A name picks that job, and `garch` also picks every `garch-...`. A ratio is the fastest peer's time over ours.
Training is the loss and all gradients. The exit status is 1 if a job fails or misses its target.
"""

import argparse
import importlib
import os
import statistics
import sys
import traceback
from pathlib import Path
from typing import NamedTuple

sys.path.append(str(Path(__file__).parents[1] / "speed"))


class Job(NamedTuple):
    title: str
    target: float
    module: str  # whose `contenders` takes the settings
    settings: dict


LONG_SERIES = {"batch": 1, "steps": 20_000, "dtype": "float64"}
FIVE_STATES = {"size": 5, "batch": 256}
ONE_FILTER = {"size": 4, "batch": 1, "steps": 2000}
ONE_HEAD = {"name": "attention", "batch": 16, "steps": 512}
HEADS = {"name": "attention_heads", "batch": 16, "steps": 256}
TAGGER = {"words": 50_000, "labels": 17, "batch": 16, "steps": 20, "update": True}
LANGUAGE = {"words": 10_000, "labels": 10_000, "batch": 20, "steps": 35, "update": False}
JOBS = {
    "garch-loss": Job("GARCH, 1 by 20,000, float64, the loss", 1, "garch", LONG_SERIES | {"train": False}),
    "garch-train": Job("GARCH, 1 by 20,000, float64, training", 3, "garch", LONG_SERIES),
    "garch-batch": Job("GARCH, 1,000 by 250, training", 3, "garch", {"batch": 1000, "steps": 250}),
    "hmm-scaled": Job("HMM of 5 states, 256 by 200, training", 3, "hmm", FIVE_STATES),
    "hmm-unscaled": Job("The same, written with no scaling", 3, "hmm", FIVE_STATES | {"name": "hmm_unscaled"}),
    "kalman-batch": Job("Kalman filter of 4 states, 256 by 200, training", 2, "kalman", {"size": 4, "batch": 256}),
    "cell": Job("Gated cell, H = 3, 512 by 150, training", 3, "cell", {"size": 3, "batch": 512}),
    "biquad-mono": Job("Biquad, 48,000 samples", 1, "biquad", {"channels": 1}),
    "biquad-batch": Job("Biquad, 32 sequences of a scalar", 3, "biquad", {"channels": 32}),
    "biquad-vector": Job("Biquad, one sequence of a 32-vector", 3, "biquad", {"channels": 32, "vector": True}),
    "tagger": Job("LSTM(200) tagger, 50,000 words, 16 by 20, with Adam", 1.3, "tagger", TAGGER),
    "attention-single": Job("Gated linear attention, 64 by 64, 16 by 512, training", 2.5, "attention", ONE_HEAD),
    "packed": Job("Converted LSTM, lengths 2,000 and 255 times 5, inference", 1.3, "packed", {}),
    "attention-heads": Job("8 heads of 32 by 32, 16 by 256, training", 3, "attention", HEADS),
    "kalman-single": Job("Kalman filter of 4 states, 1 by 2,000, training", 20, "kalman", ONE_FILTER),
    "selective": Job("Selective scan, 64 by 16, 16 by 256, training", 8, "selective", {"batch": 16, "steps": 256}),
    "language": Job("LSTM(200) language model, 10,000 words, 20 by 35, training", 2.3, "tagger", LANGUAGE),
    **{f"frozen-{H}": Job(f"Frozen LSTM({H}), 1 by 100", 1, "frozen", {"size": H}) for H in (128, 256, 512)},
}
SWEPT = ["cell", "hmm", "kalman"]


class Timing(NamedTuple):
    ours: float
    peer: str
    theirs: float

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def run(module: str, settings: dict, options: argparse.Namespace) -> Timing | None:
    """None if the job fails. The reason goes to standard error, and the other jobs go on."""
    from contenders import check_agreement
    from measure import interleaved

    try:
        runners = importlib.import_module(module).contenders(**settings)
        check_agreement(runners)
        calls = {name: runner.call for name, runner in runners.items()}
        samples = interleaved(calls, options.rounds, droppable=calls.keys() - {"rnngen"})
    except Exception:
        print(f"{module} {settings}: {traceback.format_exc(None if options.verbose else 0)}", end="", file=sys.stderr)
        return None
    medians = {name: statistics.median(taken) for name, taken in samples.items()}
    if options.verbose:
        print(*(f"    {name}: {duration(median)}" for name, median in medians.items()), sep="\n", file=sys.stderr)
    ours, peer = medians.pop("rnngen"), min(medians, key=medians.__getitem__)
    return Timing(ours, peer, medians[peer])


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3f} ms" if seconds < 0.01 else f"{seconds * 1e3:.1f} ms"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(names: list[str], options: argparse.Namespace) -> bool:
    row("Job", "Fastest peer", "Ours", "Peer's", "Ratio", "Target", "Met")
    row("---", "---", "--:", "--:", "--:", "--:", "---")
    all_met = True
    for name in names:
        job = JOBS[name]
        timing = run(job.module, job.settings, options)
        met = timing is not None and timing.ratio >= job.target
        if timing:
            figures = duration(timing.ours), duration(timing.theirs), f"{timing.ratio:.2f}"
            row(job.title, timing.peer, *figures, job.target, "yes" if met else "no")
        else:
            row(job.title, "", "", "", "", job.target, "failed")
        all_met &= met
    return all_met


def sweep(modules: list[str], options: argparse.Namespace) -> bool:
    print("Training: our time, and in brackets JAX's over ours.\n")
    columns = [(module, batch) for module in modules for batch in options.batches]
    row("Size", *(f"{module}, B = {batch}" for module, batch in columns))
    row(*["--:"] * (1 + len(columns)))
    all_ran = True
    for size in options.sizes:
        timings = [run(module, {"size": size, "batch": batch}, options) for module, batch in columns]
        row(size, *(f"{duration(timing.ours)} ({timing.ratio:.2f})" if timing else "failed" for timing in timings))
        all_ran &= all(timings)
    return all_ran


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(JOBS)}; all by default")
    parser.add_argument("--sweep", action="store_true", help=f"train {', '.join(SWEPT)} at each size and batch")
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 2, 3, 4, 5, 6, 8, 9, 12, 16, 17, 24, 32])
    parser.add_argument("--batches", nargs="+", type=int, default=[256])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--verbose", action="store_true", help="also print every contender's time, and tracebacks")
    options = parser.parse_args()
    known, names = SWEPT if options.sweep else list(JOBS), []
    for wanted in options.names or known:
        found = [name for name in known if wanted in (name, name.partition("-")[0])]
        if not found:
            parser.error(f"{wanted} is not one of {', '.join(known)}")
        names += found
    if hasattr(os, "sched_setaffinity"):  # before any contender is imported and sizes its thread pool
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    os.environ["RNNGEN_THREADS"] = "1"
    sys.exit(0 if (sweep if options.sweep else table)(names, options) else 1)


if __name__ == "__main__":
    main()
