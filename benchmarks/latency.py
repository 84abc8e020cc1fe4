"""Time for one step of a live sequence: exported C, with baked and with loaded weights, and `stream.step`.

    python benchmarks/latency.py [--only c|loadable|python] [--rounds N] [--sizes H...]

The models, in latency/, are an LSTM and a GRU with one input and a dense output. Each pair gets the same weights,
must agree on its outputs, and is timed in turns; a figure is the median over the rounds, in the thread's CPU time.
The first table needs a C++ compiler and Eigen (Debian's libeigen3-dev), the last onnx and onnxruntime.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import numpy as np

import rnngen

FILES = Path(__file__).resolve().with_suffix("")
FLAGS = ("-O3", "-march=native", "-DNDEBUG")
AGREEMENT = 1e-5
PYTHON_STEPS = 200

Params = dict[str, np.ndarray]


def time_c(cell: str, size: int, model: ModuleType, params: Params, options: argparse.Namespace) -> str:
    cc, cxx = os.environ.get("CC", "cc"), os.environ.get("CXX", "c++")
    with tempfile.TemporaryDirectory() as folder:
        rnngen.export(model, params, folder, name="model")
        for command in (
            [cc, *FLAGS, "-I.", "-c", "model.c", FILES / "timer.c"],
            [cxx, *FLAGS, "-isystem", options.eigen, f"-DH={size}", f"-D{cell.upper()}", "-c", FILES / "eigen.cpp"],
            [cxx, "model.o", "timer.o", "eigen.o", "-o", "timer"],
        ):
            subprocess.run(command, cwd=folder, check=True)
        step, eigen_step, block, eigen_block, silence = run_timer(folder, params, options)
    return (
        f"{step:.0f} | {eigen_step:.0f} | {eigen_step / step:.2f} | "
        f"{block:.0f} | {eigen_block:.0f} | {eigen_block / block:.2f} | {silence:.0f}"
    )


def time_loadable(cell: str, size: int, model: ModuleType, params: Params, options: argparse.Namespace) -> str:
    with tempfile.TemporaryDirectory() as folder:
        rnngen.export(model, params, folder, name="baked")
        rnngen.export(model, folder, name="loadable", loadable=True)
        files = "baked.c", "loadable.c", FILES / "loadable.c"
        subprocess.run(
            [os.environ.get("CC", "cc"), *FLAGS, "-I.", *files, "-lm", "-o", "timer"], cwd=folder, check=True
        )
        step, baked_step, block, baked_block = run_timer(folder, params, options)
    return (
        f"{step:.0f} | {baked_step:.0f} | {step / baked_step:.2f} | "
        f"{block:.0f} | {baked_block:.0f} | {block / baked_block:.2f}"
    )


def run_timer(folder: str, params: Params, options: argparse.Namespace) -> np.ndarray:
    """The median of each of its columns."""
    weights = b"".join(array.tobytes() for array in params.values())
    result = subprocess.run([f"{folder}/timer", str(options.rounds)], input=weights, capture_output=True, check=True)
    difference, *rounds = result.stdout.decode().splitlines()
    require_agreement(float(difference))
    return np.median(np.loadtxt(rounds, ndmin=2), axis=0)


def onnx_step(cell: str, size: int, params: Params) -> Callable[[np.ndarray], np.ndarray]:
    """ONNX Runtime's own LSTM or GRU operator and the dense output, on one thread, with the state fed back."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    order = (0, 2, 1, 3) if cell == "lstm" else (1, 0, 2)  # ONNX has the gates i, o, f, g and z, r, n

    def gates(name: str) -> np.ndarray:
        return np.concatenate([np.split(params[name], len(order))[index] for index in order])

    second_bias = np.zeros_like(params["b"])
    second_bias[-size:] = params.get("b_n", 0)
    constants = {
        "U": gates("U")[None, :, None],
        "W": gates("W")[None],
        "B": np.concatenate([gates("b"), second_bias])[None],
        "v": params["v"][:, None],
        "d": params["d"],
    }
    before = ["h", "c"] if cell == "lstm" else ["h"]
    after = [f"next_{name}" for name in before]
    form = {} if cell == "lstm" else {"linear_before_reset": 1}
    nodes = [
        helper.make_node(cell.upper(), ["x", "U", "W", "B", "", *before], ["", *after], hidden_size=size, **form),
        helper.make_node("MatMul", ["next_h", "v"], ["product"]),
        helper.make_node("Add", ["product", "d"], ["y"]),
    ]
    inputs, outputs = (
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, (1, 1, 1 if n in ("x", "y") else size)) for n in names]
        for names in (["x", *before], ["y", *after])
    )
    initializers = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, cell, inputs, outputs, initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings, providers=["CPUExecutionProvider"])
    feed = {name: np.zeros((1, 1, size), np.float32) for name in before}
    wanted = ["y", *after]

    def step(x: np.ndarray) -> np.ndarray:
        feed["x"] = x
        results = session.run(wanted, feed)
        feed["h"] = results[1]
        if cell == "lstm":
            feed["c"] = results[2]
        return results[0]

    return step


def time_python(cell: str, size: int, model: ModuleType, params: Params, options: argparse.Namespace) -> str:
    stream, signal = model.stream(params), np.sin(0.05 * np.arange(PYTHON_STEPS, dtype=np.float32))
    contenders = (
        (lambda x: stream.step(x=x)["y"], list(signal)),
        (onnx_step(cell, size, params), list(signal.reshape(-1, 1, 1, 1))),
    )
    require_agreement(np.abs(np.subtract(*(np.ravel([*map(step, xs)]) for step, xs in contenders))).max())

    def microseconds(step: Callable[[np.ndarray], np.ndarray], xs: list[np.ndarray]) -> float:
        start = time.thread_time()
        for x in xs:
            step(x)
        return (time.thread_time() - start) * 1e6 / len(xs)

    ours, theirs = np.median([[microseconds(*each) for each in contenders] for _ in range(options.rounds)], axis=0)
    return f"{ours:.1f} | {theirs:.1f} | {theirs / ours:.2f}"


def require_agreement(difference: float) -> None:
    if not difference <= AGREEMENT:
        raise SystemExit(f"the two implementations differ by {difference:.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", choices=("c", "loadable", "python"))
    parser.add_argument("--rounds", type=int, default=101)
    parser.add_argument("--sizes", type=int, nargs="+", default=[16, 32, 64], metavar="H")
    parser.add_argument("--eigen", default="/usr/include/eigen3", help="the folder that holds Eigen/")
    options = parser.parse_args()
    tables = {
        "c": (time_c, "Step, ns | Eigen | Ratio | In blocks of 64, ns | Eigen | Ratio | Step on silence, ns"),
        "loadable": (time_loadable, "Step, ns | Baked | Ratio | In blocks of 64, ns | Baked | Ratio"),
        "python": (time_python, "`stream.step`, µs | ONNX Runtime | Ratio"),
    }
    for measure, columns in [tables[options.only]] if options.only else tables.values():
        print(f"\n| Cell | H | {columns} |\n|---{'|--:' * (columns.count('|') + 2)}|")
        for cell in ("lstm", "gru"):
            for size in options.sizes:
                model = rnngen.compile(FILES / f"{cell}.rnn", H=size)
                print(f"| {cell.upper()} | {size} | {measure(cell, size, model, model.init(), options)} |", flush=True)


if __name__ == "__main__":
    main()
