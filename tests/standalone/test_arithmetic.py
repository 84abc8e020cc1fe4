"""Exports give IEEE results under flags and processors that do not promise them, and their self-tests would tell."""

import subprocess

import numpy as np
import pytest

import rnngen
from rnngen.compiler.builder.locate import read_model
from rnngen.compiler.ir import ops
from rnngen.compiler.reference import Reference
from rnngen.compiler.syntax import parse
from rnngen.compiler.syntax.vocabulary import CALLABLE
from tests.emulators import ARM32_CLANG, ARM32_GCC, WASM

FUNCTIONS = [name for name, each in ops.FUNCTIONS.items() if name in CALLABLE and len(each.parameters) == 1]
PARTS = [
    *(f"{name}(x[t])" for name in FUNCTIONS),
    *("abs(x[t])**1.5", "1 / x[t]", "min(x[t], 1)", "max(1, x[t])", "x[t] - x[t]"),
    *("atan2(x[t], x[t][::-1])", "atan2(mask, x[t])", "where(x[t] == x[t], 2, 3)", "where(x[t] != 1, 2, 3)"),
    *("where(x[t] < 1, 2, 3)", "where(x[t] >= 1, 2, 3)", "where(x[t] - x[t] <= 0, 2, 3)"),
    *("exp(x[t] + log(mask))", "softmax(x[t] + log(mask))", "logsumexp(log(relu(x[t])))", "sigmoid(x[t][1])"),
]
EVERY = f"x[t]: input[3]\nmask: fixed[3]\ny[t] = concat({', '.join(PARTS)})\nreturn y\n"
MASK = {"mask": np.array([1, 0, 0.5])}
SAMPLES = np.array([0.5, 1000, 0.5, -1000, 0.5, 3e30, -3e30, 0.5])
ROWS = [[0.5, -0.073, 2], [1000, -1000, 60], [-1000, 1000, 0], [0, -1, -3], [1e20, -1e20, 1e-20], [np.nan] * 3]
ROWS = np.array([*ROWS, [-np.inf, -np.inf, 1], [-1, np.inf, 1]], np.float32)

MAIN = """#include <stdio.h>
#include "{name}.h"
#ifdef __cplusplus
extern "C"
#endif
int {name}_selftest(void);
static int run_{name}(void) {{
    static {name}_state state;
    static {real} x[8 * {name}_x_SIZE], y[8 * {name}_{output}_SIZE];
    {name}_reset(&state);
    return !fread(x, sizeof x, 1, stdin) || {name}_run(&state, 8, x, y) || !fwrite(y, sizeof y, 1, stdout)
        || {name}_selftest();
}}
"""
ARM = "--target=aarch64-linux-gnu"
COMMANDS = [
    "clang -O2 -ffast-math",
    "clang++ -xc++ -std=c++17 -Ofast -march=native",
    "clang -O2 -ffast-math -DRNNGEN_SCALAR",
    "clang -O2 -fno-honor-nans",
    f"clang {ARM} -O2 -ffast-math",
    f"clang {ARM} -O1 -fno-honor-nans -DRNNGEN_SCALAR",
    f"clang {ARM} -O2 -ffast-math -fhonor-nans -DRNNGEN_SCALAR",
    "gcc -Ofast -flto -march=native",
    "g++ -O1 -ffinite-math-only -funsafe-math-optimizations -DRNNGEN_SCALAR",
    "gcc -m32 -O2",
    "g++ -m32 -std=c++17 -O1",
    "gcc -std=gnu11 -O2 -mfpmath=387 -DRNNGEN_SCALAR",
    f"{WASM} -O2 -ffast-math -msimd128",
    f"{ARM32_GCC} -Ofast -mfpu=neon",
    f"{ARM32_CLANG} -O2 -ffast-math -mfpu=neon-vfpv4",
]


@pytest.fixture(scope="module")
def loud(tmp_path_factory, export_text):
    """A folder with an LSTM, every function in both precisions, and a program for all. Then its input and output."""
    folder = tmp_path_factory.mktemp("loud")
    lstm = Reference(parse(read_model("lstm").text, "lstm.rnn", {"D": 1, "H": 8}))
    shapes = {d.name: d.shape for d in lstm.source.declarations.values() if d.kind == "param"}
    random = np.random.default_rng(0)
    params = {name: random.uniform(-1, 1, shape).astype("f4") for name, shape in shapes.items()}
    rnngen.export("lstm", params, folder, D=1, H=8)
    export_text("every", EVERY, folder, MASK)
    export_text("wide", EVERY, folder, MASK, dtype="float64")
    runs = [("lstm", "float", "h"), ("every", "float", "y"), ("wide", "double", "y")]
    main = "".join(MAIN.format(name=name, real=real, output=output) for name, real, output in runs)
    (folder / "main.c").write_text(
        main + "int main(void) { return run_lstm() || run_every() || run_wide(); }\n", "utf-8"
    )
    with np.errstate(all="ignore"):
        h = lstm.forward(params, x=SAMPLES[None, :, None]).outputs["h"][0]
        y = Reference(parse(EVERY)).forward(MASK, x=ROWS[None]).outputs["y"][0]
        expected = [h.astype("f4"), y.astype("f4"), y]
    return folder, SAMPLES.astype("f4").tobytes() + ROWS.tobytes() + ROWS.astype("f8").tobytes(), expected


@pytest.mark.thorough
@pytest.mark.parametrize("command", COMMANDS)
def test_loud_infinite_and_undefined_values_come_out_right(compiler, loud, command):
    folder, given, expected = loud
    written = compiler(command)("-DRNNGEN_NO_MAIN", *sorted(folder.glob("*.c")), given=given)
    for right, tolerance in zip(expected, (1e-5, 3e-6, 1e-14), strict=True):
        actual, written = np.frombuffer(written, right.dtype, right.size), written[right.nbytes :]
        np.testing.assert_allclose(actual.reshape(right.shape), right, rtol=tolerance, atol=tolerance / 10)


@pytest.mark.parametrize(
    ("dtype", "right", "wrong"),
    [
        ("float32", "DIVIDE(e + r,", "DIVIDE(e + r + vec_splat(0) * vec_power_of_two(vec_to_bits(rounded)),"),
        ("float64", "x = vec_clamp(x, vec_splat(-20), vec_splat(20));", ""),
    ],
)
def test_the_selftest_notices_a_function_that_fails_where_it_saturates(
    export_text, tool, tmp_path, dtype, right, wrong
):
    text = "x[t]: input\nw: param[2]\nh[t] = sigmoid(w * x[t]) * tanh(w * x[t] + h[t-1])\nreturn h"
    export = export_text("m", text, tmp_path, dtype=dtype)
    export.source.write_text(export.source.read_text("utf-8").replace(right, wrong), "utf-8")
    tool("cc", export.source, export.selftest, "-lm", "-o", "test.exe")
    assert b"FAILED" in subprocess.run(tmp_path / "test.exe", capture_output=True).stdout


def test_float64_refuses_to_compile_with_float32_constants(tool, exports):
    command = ["gcc", "-fsingle-precision-constant", "-fsyntax-only"]
    tool(*command, exports / "amp.c")
    assert b"needs_64_bit_constants" in subprocess.run([*command, exports / "random.c"], capture_output=True).stderr


@pytest.mark.parametrize("options", [{"legacy": "1.13"}, {"legacy": "1.13", "precision": 2, "floatmode": "fixed"}])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_print_options_change_no_digit(export_text, tmp_path, options, dtype):
    text, weights = "x[t]: input[2]\nw: param[2]\ny[t] = w * x[t]\nreturn y", {"w": np.array([1 / 3, 1e-5 / 7])}
    export_text("m", text, tmp_path / "usual", weights, dtype=dtype)
    with np.printoptions(**options):
        export = export_text("m", text, tmp_path / "legacy", weights, dtype=dtype)
    assert ("0.33333334f" if dtype == "float32" else "0.3333333333333333,") in export.source.read_text("utf-8")
    for file in (tmp_path / "usual").iterdir():
        assert (tmp_path / "legacy" / file.name).read_text("utf-8") == file.read_text("utf-8")
