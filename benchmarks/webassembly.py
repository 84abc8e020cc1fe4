"""Times exported C as WebAssembly under Node, with SIMD128 and without: python benchmarks/webassembly.py [CLANG]

It needs Node, Clang, lld and wasi-libc."""

import subprocess
import sys
import tempfile
from pathlib import Path

import rnngen

FOLDER = Path(__file__).with_name("latency")
BUILDS = {"vectors": ["-msimd128"], "scalars": [], "left to Clang": ["-msimd128", "-DRNNGEN_SCALAR"]}
ENTRY = """#include "m.h"
static m_state state;
static float x[128], y[128];
__attribute__((export_name("run"))) void run(int blocks) {
    for (int i = 0; i < 128; i++) x[i] = (float)(i * 7 % 11 - 5) / 8;
    while (blocks--) m_run(&state, 128, x, y);
}
"""
# Prints each module's median nanoseconds of CPU time a step, over rounds in which they take turns.
TIMER = """
const [blocks, ...files] = process.argv.slice(1);
const load = (file) => new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync(file))).exports.run;
const runs = files.map(load), times = files.map(() => []);
for (let round = 0; round < 21; round++) {
    runs.forEach((run, i) => {
        const before = process.cpuUsage();
        run(blocks);
        const { user, system } = process.cpuUsage(before);
        times[i].push(((user + system) * 1000) / (128 * blocks));
    });
}
console.log(times.map((each) => each.sort((a, b) => a - b)[10]).join(" "));
"""


def measure(clang: str, cell: str, size: int, folder: Path) -> list[float]:
    model = rnngen.compile(FOLDER / f"{cell}.rnn", H=size)
    rnngen.export(model, model.init(seed=0), folder, name="m")
    (folder / "entry.c").write_text(ENTRY)
    files = [f"{number}.wasm" for number in range(len(BUILDS))]
    for file, flags in zip(files, BUILDS.values(), strict=True):
        command = [clang, "--target=wasm32-wasi", "-mexec-model=reactor", "-O3", *flags, "m.c", "entry.c", "-o", file]
        subprocess.run(command, cwd=folder, check=True)
    # Without Liftoff, Node optimises at once, and not on another thread while the clock runs.
    command = ["node", "--no-liftoff", "-e", TIMER, str(max(2, 2**15 // size**2)), *files]
    return [*map(float, subprocess.check_output(command, cwd=folder).split())]


def main() -> None:
    clang = sys.argv[1] if len(sys.argv) > 1 else "clang"
    print(f"| Cell | H | {' | '.join(f'{name}, ns' for name in BUILDS)} | Ratio |")
    for cell in ("lstm", "gru"):
        for size in (16, 32, 64, 128):
            with tempfile.TemporaryDirectory() as folder:
                times = measure(clang, cell, size, Path(folder))
            cells = " | ".join(f"{time:.0f}" for time in times)
            print(f"| {cell.upper()} | {size} | {cells} | {times[1] / times[0]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
