"""Imports an ONNX network that runs step by step, and holds its stream and its exported C to ONNX Runtime.

    pip install ".[onnx]"
    python benchmarks/imported.py silero_vad.onnx --fix sr=16000 --shape input=1,576

It prints one row of a table. All three run on one thread and take turns. ONNX Runtime and the stream are called from
Python for each step, with the state carried, and the C is built with -O3 -march=native. The build starts from an empty
cache, and its time includes the import.
"""

import argparse
import ctypes
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime

import rnngen
from rnngen.importing.onnx.interface import interface_of
from rnngen.importing.onnx.original import Original

sys.path.append(str(Path(__file__).with_name("speed")))

from measure import interleaved

STEPS = 200


def measure(file: Path, fix: dict, shape: dict, folder: Path) -> list[str]:
    os.environ["RNNGEN_CACHE"] = str(folder / "cache")
    started = time.perf_counter()
    imported = rnngen.import_network(file, folder, fix=fix, shape=shape)
    model = rnngen.compile(imported.model)
    seconds = time.perf_counter() - started
    params = rnngen.load(imported.weights, model)
    source = rnngen.export(model, params, folder, name="network").source
    subprocess.run(["cc", "-O3", "-march=native", "-shared", "-fPIC", source, "-o", folder / "c.so", "-lm"], check=True)
    library, stream = ctypes.CDLL(str(folder / "c.so")), model.stream(params, threads=1)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session, interface = onnxruntime.InferenceSession(file, options), interface_of(Original(file).graph, {}, fix, shape)
    names, rng = [output.name for output in session.get_outputs()], np.random.default_rng(0)
    data = {port.name: rng.uniform(0, 0.5, (STEPS, *port.shape({}))).astype(port.dtype) for port in interface.data}
    ours = {
        name: x.reshape(STEPS, *model.spec.inputs[name].shape)
        for name, x in zip(model.spec.inputs, data.values(), strict=True)
    }
    their_steps, our_steps = ([{name: x[t] for name, x in each.items()} for t in range(STEPS)] for each in (data, ours))
    written = [np.empty((STEPS, *output.shape), "float32") for output in model.spec.outputs.values()]
    memory = ctypes.create_string_buffer(rnngen.limits.EXPORT_STATE_BYTES // 64)

    def original() -> list:
        state = {p.name: np.zeros(p.shape({}), p.dtype) for p in interface.inputs if p.name in interface.states}
        places, results = {name: names.index(output) for name, output in interface.states.items()}, []
        for inputs in their_steps:
            results.append(outputs := session.run(names, inputs | state | interface.fixed))
            state = {name: outputs[place] for name, place in places.items()}
        return [[step[place] for step in results] for place in range(len(names)) if place not in places.values()]

    def streamed() -> list:
        stream.reset()
        results = [stream.step(**inputs) for inputs in our_steps]
        return [[step[name] for step in results] for name in model.spec.outputs]

    def exported() -> list:
        library.network_reset(memory)
        arrays = (ctypes.c_void_p(array.ctypes.data) for array in (*ours.values(), *written))
        library.network_run(memory, ctypes.c_size_t(STEPS), *arrays)
        return written

    pairs = [pair for run in (streamed, exported) for pair in zip(run(), original(), strict=True)]
    error = max(np.abs(np.ravel(found) - np.ravel(wanted)).max() / np.ptp(wanted) for found, wanted in pairs)
    samples = interleaved({run.__name__: run for run in (original, streamed, exported)}, rounds=9)
    theirs, *times = (statistics.median(taken) / STEPS * 1e6 for taken in samples.values())
    return [f"{seconds:.0f} s", f"{error:.0e}", f"{theirs:.1f}", *(f"{own:.1f} ({theirs / own:.2f})" for own in times)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    for flag in ("--fix", "--shape"):
        parser.add_argument(flag, type=lambda text: text.split("="), action="append", default=[])
    options = parser.parse_args()
    shape = {name: list(map(int, sizes.split(","))) for name, sizes in options.shape}
    with tempfile.TemporaryDirectory() as folder:
        print("|", " | ".join([options.file.name, *measure(options.file, dict(options.fix), shape, Path(folder))]), "|")


if __name__ == "__main__":
    main()
