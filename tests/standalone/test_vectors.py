"""Exports on WebAssembly and 32-bit Arm: they do use vectors, and keep the promises of docs/realtime.md."""

import re
from pathlib import Path

import numpy as np
import pytest

from tests.emulators import ARM32_CLANG, ARM32_GCC, WASM

CONTRACT = Path(__file__).with_name("contract.c")

ROUTINES = """
N = 7
x[t]: input[N]
c[t]: onehot[5] | None
E: param[N, 5]
W: param[N, N]
V: param[5, N]
u[t] = x[t] + E @ c[t] + W @ h[t-1] + noise(N)
v[t] = tanh(u[t])
A[t] = 2 * eye(N) + outer(v[t], v[t])
B[t] = A[t][::-1] + W / 4
h[t] = dropout(solve(B[t], v[t]) + cholesky(A[t]) @ softmax(u[t]), 0.25)
y[t] = concat(h[t], logdet(B[t]), trace(inv(A[t])), max(v[t]), min(v[t]), mean(v[t]), logsumexp(v[t]), cumsum(v[t]))
label[t] = sample(V @ h[t])
return y, label
"""
# Each has a cheaper form that algebra allows and rounding does not.
TEMPTING = [
    *("(a + 1) * b", "(1 - a) * b", "(b - 1) * c", "a * c + b * c", "(a + 1000) - 1000", "a / 3", "a / b / c"),
    *("a / (b / c)", "sqrt(abs(a)) * sqrt(abs(a))", "where(a + 1 > 1, b, c)", "where(a - b > 0, b, c)"),
]
STEP = """#include <stdio.h>
#include "NAME.h"
int main(void) {
    static NAME_state state;
    static float x[NAME_x_SIZE], y[NAME_y_SIZE];
    NAME_reset(&state);
    while (fread(x, sizeof x, 1, stdin)) {
        if (NAME_step(&state, x, y) || !fwrite(y, sizeof y, 1, stdout)) return 1;
    }
    return 0;
}
"""
WEB = """#include "amp.h"
static amp_state state;
static float samples[128];
__attribute__((export_name("start"))) float *start(void) { amp_reset(&state); return samples; }
__attribute__((export_name("process"))) void process(void) { amp_run(&state, 128, samples, samples); }
"""
PAGE = """const amp = new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync("amp.wasm"))).exports;
const samples = new Float32Array(amp.memory.buffer, amp.start(), 128);
samples.fill(1);
amp.process();
console.log(samples.join(" "));
"""


@pytest.fixture(scope="module")
def routines(tmp_path_factory, export_text):
    folder = tmp_path_factory.mktemp("routines")
    for name, dtype in (("narrow", "float32"), ("wide", "float64")):
        assert not export_text(name, ROUTINES, folder, dtype=dtype).unverified
    (folder / "main.c").write_text(
        "int narrow_selftest(void), wide_selftest(void);\n"
        "int main(void) { return narrow_selftest() || wide_selftest(); }\n",
        "utf-8",
    )
    return folder


@pytest.mark.parametrize(
    "command",
    [
        f"{WASM} -xc++ -std=c++17 -O3 -msimd128",
        f"{WASM} -std=c11 -O1",
        f"{ARM32_GCC} -xc++ -std=c++17 -O2 -mfpu=neon-vfpv4",
        f"{ARM32_CLANG} -std=c11 -O2 -mfpu=neon",
    ],
)
def test_contract(compiler, exports, command):
    compiler(command)("-Wshadow", "-DRNNGEN_NO_MAIN", "-iquote", exports, CONTRACT, *sorted(exports.glob("*.c")))


@pytest.mark.parametrize(
    "command", [f"{WASM} -O2 -msimd128", f"{ARM32_GCC} -O0 -mfpu=neon", f"{ARM32_CLANG} -O2 -mfpu=neon-vfpv4"]
)
def test_linear_algebra_reductions_draws_and_labels(compiler, routines, command):
    compiler(command)("-DRNNGEN_NO_MAIN", *sorted(routines.glob("*.c")))


@pytest.mark.parametrize(
    ("command", "vector", "scalar"),
    [
        (f"{WASM} -msimd128", r"f32x4\.(add|sub|mul|div|pmax)", r"f32\.(sub|mul|div)"),
        (f"{ARM32_GCC} -mfpu=neon", r"v(add|sub|mul|mla|max)\.f32\s+q", r"v(sub|mul|mla)\.f32\s+s"),
        (f"{ARM32_CLANG} -mfpu=neon-vfpv4", r"v(add|sub|mul|fma|max)\.f32\s+q", r"v(sub|mul|fma)\.f32\s+s"),
    ],
)
def test_the_arithmetic_is_in_vectors(compiler, tool, exports, command, vector, scalar):
    compiler(command)
    # Without the compiler's own vectorisers, so that the vectors are ours.
    text = tool(
        *command.split(), "-O2", "-fno-tree-vectorize", "-fno-tree-slp-vectorize", "-S", "-o-", exports / "amp.c"
    )
    assert len(set(re.findall(vector, text))) == 5
    assert not re.search(scalar, text)


@pytest.mark.parametrize(
    ("command", "narrow", "wide"),
    [
        (WASM, 4, 2),
        (f"{WASM} -msimd128", 4, 2),
        (f"{ARM32_GCC} -march=armv6+fp -marm", 4, 1),
        (f"{ARM32_GCC} -mfpu=neon", 4, 1),
        (f"{ARM32_CLANG} -march=armv8-a", 4, 1),
        ("arm-none-eabi-gcc -mcpu=cortex-m0", 1, 1),
        ("arm-none-eabi-gcc -mcpu=cortex-m55 -mfloat-abi=hard", 1, 1),
    ],
)
def test_no_flag_changes_the_padding_of_the_state(tool, exports, tmp_path, command, narrow, wide):
    check = f'_Static_assert(amp_LANES == {narrow} && random_LANES == {wide}, "");'
    (tmp_path / "m.c").write_text(f'#include "amp.h"\n#include "random.h"\n{check}\n', "utf-8")
    tool(*command.split(), "-ffreestanding", "-fsyntax-only", "-iquote", exports, "m.c")


def test_a_module_for_the_browser_imports_nothing(compiler, tool, exports, tmp_path):
    compiler(WASM)
    (tmp_path / "web.c").write_text(WEB, "utf-8")
    flags = "-mexec-model=reactor", "-O3", "-msimd128", "-iquote", exports
    tool(*WASM.split(), *flags, exports / "amp.c", "web.c", "-o", "amp.wasm")
    played = np.array(tool("node", "-e", PAGE).split(), float)
    (tmp_path / "main.c").write_text(STEP.replace("NAME", "amp"), "utf-8")
    native = compiler("cc")("-iquote", exports, "main.c", exports / "amp.c", given=np.ones(128, "f4").tobytes())
    np.testing.assert_allclose(played, np.frombuffer(native, "f4"), atol=1e-6)


def test_the_option_that_gives_gcc_neon_changes_no_bit(compiler, export_text, tmp_path):
    run = compiler(f"{ARM32_GCC} -O2 -mfpu=neon")
    lines = [f"x[t]: input[{len(TEMPTING)}, 3, 4]"]
    parts = [re.sub(r"\b[abc]\b", lambda v, i=i: f"x[t][{i}, {'abc'.index(v[0])}]", e) for i, e in enumerate(TEMPTING)]
    export_text("m", "\n".join([*lines, f"y[t] = stack({', '.join(parts)})", "return y"]), tmp_path)
    (tmp_path / "main.c").write_text(STEP.replace("NAME", "m"), "utf-8")
    x = np.random.default_rng(0).choice([0.1, -0.7, 3.3, 1 - 1e-7, 1e-9, np.inf], (200, len(TEMPTING), 3, 4))
    vectors, scalars = (
        np.frombuffer(run("main.c", "m.c", *flags, given=x.astype("f4").tobytes()), "f4").reshape(200, -1, 4)
        for flags in ([], ["-DRNNGEN_SCALAR"])
    )
    same = (vectors == scalars) | (np.isnan(vectors) & np.isnan(scalars))
    assert [text for text, alike in zip(TEMPTING, same.all((0, 2)), strict=True) if not alike] == []
