"""A frozen LSTM in int8 against ONNX Runtime's dynamic int8, on one thread. Prints a Markdown table.

    python benchmarks/int8.py [--rounds 15] [B,T,D,H ...]

An error is the root mean square, or the largest, of the differences from float32 over the whole output.
"""

import argparse
import logging
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper, save
from onnxruntime.quantization import quantize_dynamic

import rnngen

SHAPES = [(1, 100, size, size) for size in (128, 256, 512)]
SHAPES += [(32, 100, 64, 128), (64, 100, 128, 256), (64, 50, 512, 512)]
_TURN = 0.01  # seconds of calls in one sample


def onnx_int8(params: Mapping[str, np.ndarray], shape: tuple[int, ...], per_channel: bool) -> Any:
    """A session of one DynamicQuantizeLSTM, with a scale for each matrix as by default, or for each of its rows."""
    batch, steps, inputs, hidden = shape
    arrays = {kind: np.concatenate([params[f"{kind}_{gate}"] for gate in "iofg"])[None] for kind in "UWb"}
    arrays["b"] = np.concatenate([arrays["b"], np.zeros_like(arrays["b"])], 1)
    graph = helper.make_graph(
        [helper.make_node("LSTM", ["x", *arrays], ["h"], hidden_size=hidden)],
        "lstm",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, (steps, batch, inputs))],
        [helper.make_tensor_value_info("h", TensorProto.FLOAT, (steps, 1, batch, hidden))],
        [numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    with tempfile.TemporaryDirectory() as folder:
        plain, narrow = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), plain)
        quantize_dynamic(plain, narrow, per_channel=per_channel)
        if b"DynamicQuantizeLSTM" not in narrow.read_bytes():
            sys.exit("ONNX Runtime has left the LSTM in float32")
        return onnxruntime.InferenceSession(narrow, options)


def best_times(calls: Mapping[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """In seconds of this thread's CPU time. The calls take turns."""

    def sample(call: Callable[[], Any], repeats: int) -> float:
        call()  # brings its memory back into the caches
        start = time.thread_time()
        for _ in range(repeats):
            call()
        return (time.thread_time() - start) / repeats

    repeats = {name: max(1, round(_TURN / sample(call, 1))) for name, call in calls.items()}
    samples = [{name: sample(call, repeats[name]) for name, call in calls.items()} for _ in range(rounds)]
    return {name: min(each[name] for each in samples) for name in calls}


def row(shape: tuple[int, ...], rounds: int) -> list[str]:
    batch, steps, inputs, hidden = shape
    model = rnngen.compile("lstm", D=inputs, H=hidden)
    params, x = model.init(seed=0), np.random.default_rng(0).standard_normal((batch, steps, inputs), np.float32)
    plain, narrow = model.freeze(params), model.freeze(params, precision="int8")
    by_matrix, by_row = (onnx_int8(params, shape, per_channel) for per_channel in (False, True))
    feed = {"x": np.ascontiguousarray(x.swapaxes(0, 1))}
    calls = {
        "float32": lambda: plain.forward(x=x, threads=1).outputs["h"],
        "int8": lambda: narrow.forward(x=x, threads=1).outputs["h"],
        "by matrix": lambda: by_matrix.run(None, feed)[0][:, 0].swapaxes(0, 1),
        "by row": lambda: by_row.run(None, feed)[0][:, 0].swapaxes(0, 1),
    }
    exact, times = calls["float32"](), best_times(calls, rounds)
    differences = [calls[name]() - exact for name in ("int8", "by matrix", "by row")]
    peer = min(times["by matrix"], times["by row"])
    cells = [", ".join(map(str, shape)), *(f"{1e3 * each:.3g}" for each in (times["float32"], times["int8"], peer))]
    cells.append(f"{peer / times['int8']:.2f}")
    for measure in (lambda d: np.sqrt(np.mean(d**2)), lambda d: np.abs(d).max()):
        ours, *theirs = map(measure, differences)
        cells += [f"{ours:.2g}", f"{min(theirs):.2g}"]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shapes", nargs="*", type=lambda text: tuple(map(int, text.split(","))), metavar="B,T,D,H")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    logging.disable(logging.WARNING)  # the quantiser's advice on preprocessing
    peer = "ONNX Runtime"
    print(f"| B, T, D, H | float32, ms | int8, ms | {peer} | Ratio | RMS error | {peer} | Largest error | {peer} |")
    print("|---" + "|--:" * 8 + "|")
    for shape in options.shapes or SHAPES:
        print(f"| {' | '.join(row(shape, options.rounds))} |", flush=True)


if __name__ == "__main__":
    main()
