"""How rnngen's cost follows padding, size and threads, and what small calls, memory and builds cost.

python benchmarks/speed/scaling.py [padding growth small threads memory builds depth]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import peers
from measure import interleaved
from peers import Case

from rnngen.compiler.builder.locate import shipped

ROUNDS = 9
MIDDLE = (32, 100, 64, 128)


def medians(**calls) -> dict[str, float]:
    return {name: statistics.median(samples) for name, samples in interleaved(calls, ROUNDS).items()}


def call_of(case: Case, lengths=None):
    def call():
        arguments = {"x": case.x, "lengths": lengths, "threads": case.threads}
        if case.work == "forward":
            return case.model.forward(case.params, **arguments)
        return case.model.vjp(case.params, **arguments).pullback({"h": case.cotangent})

    return call


def padding() -> None:
    """Time with lengths evenly spaced from 1 to T and shuffled, over that of the full batch."""
    for cell, shape in (("lstm", MIDDLE), ("gru", (64, 100, 128, 256)), ("indrnn", MIDDLE)):
        lengths = np.random.default_rng(0).permutation(np.linspace(1, shape[1], shape[0]).round().astype(np.int64))
        for work in ("forward", "train"):
            cases = [Case.make(cell, shape, work, threads) for threads in (1, 2)]
            times = [medians(ragged=call_of(case, lengths), full=call_of(case)) for case in cases]
            print(cell, shape, work, "on 1 and 2 threads:", *(f"{t['ragged'] / t['full']:.0%}" for t in times))


def growth() -> None:
    """Time for ten times T, and for ten times B."""
    for work in ("forward", "train"):
        sizes = {"base": (32, 100), "T": (32, 1000), "B": (320, 100)}
        times = medians(**{key: call_of(Case.make("lstm", (*size, 64, 128), work, 1)) for key, size in sizes.items()})
        print("lstm", MIDDLE, work, *(f"{key}: {times[key] / times['base']:.1f}x" for key in "TB"))


def small() -> None:
    """Microseconds for a forward call at B = 1, T = 1, D = 16, H = 32."""
    from onnx_peer import onnx_runtime

    for cell in ("rnn", "gru", "lstm"):
        case = Case.make(cell, (1, 1, 16, 32), "forward", 1)
        times = medians(rnngen=peers.ours(case).call, onnx=onnx_runtime(case).call)
        print(cell, *(f"{name} {seconds * 1e6:.1f}" for name, seconds in times.items()))


def threads() -> None:
    """Time on one thread over time on two."""
    shapes = [(1, 200, 16, 32), (16, 10, 32, 64), (4, 100, 64, 128), (1, 100, 128, 256), (8, 100, 128, 256)]
    for shape in (*shapes, (1, 50, 512, 512)):
        times = {
            work: medians(**{str(count): call_of(Case.make("lstm", shape, work, count)) for count in (1, 2)})
            for work in ("forward", "train")
        }
        print("lstm", shape, *(f"{work} {t['1'] / t['2']:.2f}" for work, t in times.items()))


_PEAK = """
import peers, torch
def resident(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(field)) / 1024
peers.{peer}(peers.Case.make("{cell}", (1, 1, *{shape}[2:]), "train", 1)).call()
call = peers.{peer}(case := peers.Case.make("{cell}", {shape}, "train", 1)).call
open("/proc/self/clear_refs", "w").write("5")
before = resident("VmRSS")
call()
print(round(resident("VmHWM") - before))
"""


def memory() -> None:
    """MiB that one training call adds to the resident peak (Linux only)."""
    for cell, shape in (("lstm", MIDDLE), ("lstm", (32, 1000, 64, 128)), ("lstm", (320, 100, 64, 128)),
                        ("gru", MIDDLE), ("rnn", MIDDLE)):  # fmt: skip
        run = partial(subprocess.check_output, cwd=Path(__file__).parent, text=True)
        found = [run([sys.executable, "-c", _PEAK.format(peer=p, cell=cell, shape=shape)]) for p in ("ours", "pytorch")]
        print(cell, shape, "rnngen", found[0].strip(), "pytorch", found[1].strip())


def cold(*arguments: str) -> float:
    """Seconds for a command of rnngen's, in an empty folder and with an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        start, environment = time.perf_counter(), os.environ | {"RNNGEN_CACHE": f"{folder}/cache"}
        command = [sys.executable, "-m", "rnngen", *arguments]
        subprocess.run(command, env=environment, cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - start


def builds() -> None:
    """Seconds for `rnngen build` with an empty cache, and for `rnngen.compile` to find a model in it."""
    print(*(f"lstm at H = {size}: {cold('build', 'lstm', '--set', f'H={size}'):.1f};" for size in (64, 512)))
    print("slowest of the catalogue: {1}, {0:.1f}".format(*max((cold("build", name), name) for name in shipped())))
    script = "import numpy, time; t = time.time(); import rnngen; rnngen.compile('lstm'); print(time.time() - t)"
    hits = [float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(6)]
    print(f"cached, in a new process and with `import rnngen`: {statistics.median(hits):.3f}")


_LAYER = """
W{n}: param[4 * H, 2 * H]
i{n}, f{n}, g{n}, o{n} = split(W{n} @ concat(h{below}[t], h{n}[t-1]), 4)
c{n}[t] = sigmoid(f{n}) * c{n}[t-1] + sigmoid(i{n}) * tanh(g{n})
h{n}[t] = sigmoid(o{n}) * tanh(c{n}[t])
"""


def depth() -> None:
    """Seconds to build and to check a stack of LSTM layers at H = 64."""
    for count in (2, 5, 10, 20):
        layers = "".join(_LAYER.format(n=n, below=n - 1) for n in range(1, count + 1))
        with tempfile.TemporaryDirectory() as folder:
            model = Path(folder, "stack.rnn")
            model.write_text(f"H = 64\nh0[t]: input[H]\n{layers}return h{count}\n")
            print(count, "layers:", *(f"{command} {cold(command, str(model)):.1f}" for command in ("build", "check")))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (padding, growth, small, threads, memory, builds, depth)}
    for name in sys.argv[1:] or parts:
        print(f"\n{parts[name].__doc__}")
        parts[name]()
