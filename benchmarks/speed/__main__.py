"""Times rnngen beside its peers, and checks that they all compute the same thing.

    pip install . torch jax onnx onnxruntime matplotlib
    python benchmarks/speed [--cells lstm gru] [--cores 1] [--save results.json] [--chart speed.png]

A peer that is not installed is left out. Each core count runs in a process of its own, held to that many cores.
"""

import argparse
import functools
import importlib
import importlib.util
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import report
from cells import CELLS, CHECKED_STEPS, shape_for

TOLERANCE = 1e-3  # relative to an array's norm

# The package that each needs, its module and function here, and that function's options.
PEERS = {
    "pytorch": ("torch", "peers", "pytorch", {}),
    "jax": ("jax", "peers", "jax_scan", {}),
    "onnx": ("onnxruntime", "onnx_peer", "onnx_runtime", {}),
    "onnx-scan": ("onnxruntime", "onnx_peer", "onnx_runtime", {"scan": True}),
    "pytorch-loop": ("torch", "peers", "pytorch_loop", {}),
    "torch-compile": ("torch", "peers", "pytorch_loop", {"compiled": True}),
    "pytensor": ("pytensor", "rare_peers", "pytensor_scan", {}),
    "casadi": ("casadi", "rare_peers", "casadi_map", {}),
}
USUAL_PEERS = ["pytorch", "jax", "onnx", "onnx-scan", "pytorch-loop"]


def run_on(cores: int, options: argparse.Namespace) -> list[dict]:
    if hasattr(os, "sched_setaffinity"):  # before any peer is imported and sizes its thread pool
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    import measure
    import peers

    contenders = {"rnngen": peers.ours}
    for name in options.peers:
        package, module, function, settings = PEERS[name]
        if importlib.util.find_spec(package):
            contenders[name] = functools.partial(getattr(importlib.import_module(module), function), **settings)
    peak, rows = 0.0, []
    for cell in options.cells:
        peak = max(peak, measure.peak_flops(cores))  # a busy moment can only lower it
        for number in options.shapes:
            batch, steps, inputs, hidden = shape_for(cell, number)
            for work in options.work:
                shape = (batch, steps, inputs, hidden)
                short, case = (
                    peers.Case.make(cell, (batch, n, inputs, hidden), work, cores) for n in (CHECKED_STEPS, steps)
                )
                check_agreement({name: runner for name, make in contenders.items() if (runner := make(short))})
                runners = {name: runner for name, make in contenders.items() if (runner := make(case))}
                calls = {name: runner.call for name, runner in runners.items()}
                samples = measure.interleaved(calls, options.rounds, droppable=options.peers)
                flops = CELLS[cell].flops(shape, work)
                row = {"cell": cell, "number": number, "shape": shape, "work": work, "cores": cores, "samples": samples}
                rows.append(row | {"peak": peak, "flops": flops})
                print(report.line(rows[-1]), flush=True)
    return [row | {"peak": peak} for row in rows]


def check_agreement(runners: dict) -> None:
    import numpy as np

    results = {name: runner.results(runner.call()) for name, runner in runners.items()}
    for name, found in results.items():
        for key, value in found.items():
            wanted = results["rnngen"][key]
            error = np.linalg.norm(np.asarray(value) - wanted) / np.linalg.norm(wanted)
            if not error <= TOLERANCE:
                sys.exit(f"{name} and rnngen disagree on {key}, by {error:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cells", nargs="+", choices=CELLS, default=list(CELLS))
    parser.add_argument("--shapes", nargs="+", type=int, choices=range(1, 6), default=[1, 2, 3, 4, 5])
    parser.add_argument("--work", nargs="+", choices=report.WORK, default=list(report.WORK))
    parser.add_argument("--cores", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=USUAL_PEERS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--save", type=Path, help="write every sample to this JSON file")
    parser.add_argument("--load", type=Path, help="report on a saved run instead of measuring")
    parser.add_argument("--chart", type=Path, help="draw the ratios to this image")
    options = parser.parse_args()
    rows = json.loads(options.load.read_text()) if options.load else []
    for cores in [] if options.load else options.cores:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            rows += process.submit(run_on, cores, options).result()
    if options.save:
        options.save.write_text(json.dumps(rows))
    print(report.summary(rows))
    if options.chart:
        report.chart(rows, options.chart)


if __name__ == "__main__":
    main()
