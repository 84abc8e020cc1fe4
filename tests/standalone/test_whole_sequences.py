"""A model that needs the future exports with one call for the whole sequence."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import rnngen

TEXT = """
import gru
x[t]: input[2] | None
c[t]: onehot[5] | None
m: input[3]
E: param[5, 2]
V: param[5, 6]
right = gru(x[t] + E[c[t+1]] + noise(2) / T, H=3)
left = reverse(gru)(dropout(right, 0.25) + sin(t), H=3)
score[t] = exp(dot(m, left[t]))
pooled = total(score[t] * right[t]) / total(score[t]) + right[T] + left[1]
late[T+1] = pooled
late[t] = tanh(late[t+3] + left[t-2])
h[t] = concat(late[t], left[t] - pooled)
tag[t] = argmax(V @ h[t])
best = argmax(pooled)
return h, tag, pooled, best
"""
PROGRAM = Path(__file__).with_name("whole.c")
LENGTHS, SEED = [40, 0, 1, 2, 7], 2**63 + 11  # as in whole.c
RANDOM = np.random.default_rng(0)
X = np.where(RANDOM.random((40, 2)) < 0.3, np.nan, RANDOM.standard_normal((40, 2))).astype("f4")
C, M = RANDOM.integers(-2, 5, size=40, dtype="i4"), np.array([1, -2, 0.5], "f4")


@pytest.fixture(scope="module")
def model():
    return rnngen.compile_text(TEXT)


@pytest.fixture(scope="module")
def exported(model, tmp_path_factory):
    """With baked weights, and loadable."""
    return [
        rnngen.export(model, model.init(), tmp_path_factory.mktemp("whole"), name="m", loadable=loadable)
        for loadable in (False, True)
    ]


@pytest.mark.parametrize(
    ("command", "loadable"),
    [
        ("gcc -std=c11 -O0 -fsanitize=address,undefined -fno-sanitize-recover", True),
        ("g++ -std=c++17 -Ofast -march=native -Wshadow", False),
        ("clang -O1 -ffast-math -DRNNGEN_SCALAR", True),
        ("aarch64-linux-gnu-gcc -O1", False),
    ],
)
def test_it_gives_what_the_module_does(model, exported, compiler, command, loadable):
    export, params = exported[loadable], model.init(seed=int(loadable))
    assert not export.streams and not export.unverified
    given = b"".join(array.tobytes() for array in (X, C, M, *(params.values() if loadable else ())))
    files = PROGRAM, export.source, export.selftest
    written = compiler(command)("-DRNNGEN_NO_MAIN", f"-I{export.header.parent}", *files, given=given)
    for steps in LENGTHS:
        call = {"x": X[None], "c": C[None], "m": M[None], "lengths": [steps], "seed": SEED, "training": True}
        for name, (expected,) in model.forward(params, **call).outputs.items():
            expected = expected[:steps] if name in ("h", "tag") else expected
            actual = np.frombuffer(written, f"{expected.dtype.kind}4", expected.size)
            np.testing.assert_allclose(actual, expected.ravel(), atol=1e-5, err_msg=f"{name} of {steps} steps")
            written = written[actual.nbytes :]
    assert not written


@pytest.mark.parametrize(
    ("text", "dtype"),
    [
        ("x[t]: input\ng[t] = x[t] + g[t+300] / 2\nreturn g", "float32"),  # keeps nothing for each step
        ("a: param\nn[t] = n[t-1] + a * (T - t)\ns = n[T]\nreturn s", "float32"),  # no inputs
        ("x[t]: input[3]\nS[t] = S[t+1].T / 2 + outer(x, x)\ny[t] = (total(S) + S[1]) @ x[t]\nreturn y", "float64"),
    ],
)
def test_unusual_models_are_verified(export_text, compiler, tmp_path, text, dtype):
    export = export_text("m", text, tmp_path, dtype=dtype)
    assert not export.unverified and max(export.errors.values()) < 1e-5
    assert b"passed" in compiler("gcc -std=c11")(export.source, export.selftest)


def test_a_total_keeps_its_small_terms(export_text, compiler, tmp_path):
    export = export_text("m", "x[t]: input\ns = total(x[t])\nreturn s", tmp_path)
    (tmp_path / "main.c").write_text(
        """#include "m.h"
int main(void) {
    static float x[1 << 20], s;
    static char workspace[m_WORKSPACE_BYTES(1 << 20)];
    for (int t = 0; t < 1 << 20; t++) x[t] = t ? 1 : 0x1p24f;
    return m_run(workspace, sizeof workspace, (1 << 20) - 1, x, &s) || s != 0x1p24f + (1 << 20) - 2;
}
""",
        "utf-8",
    )
    compiler("gcc")("main.c", export.source)


def test_the_selftest_notices_a_pass_in_the_wrong_direction(export_text, tool, tmp_path):
    export = export_text("m", "x[t]: input\ng[t] = x[t] + g[t+1] / 2\nreturn g", tmp_path)
    export.source.write_text(
        export.source.read_text("utf-8").replace("i = steps; i-- > 0;", "i = 0; i < steps; i++"), "utf-8"
    )
    tool("cc", export.source, export.selftest, "-lm", "-o", "test.exe")
    assert subprocess.run(tmp_path / "test.exe", capture_output=True).returncode == 1


def test_two_share_a_translation_unit(export_text, compiler, tmp_path):
    text = "x[t]: input[2]\nW: param[2, 2]\ng[t] = tanh(W @ g[t+1] + x[t])\ny[t] = g[t] + total(g) + g[1]\nreturn y"
    exports = [export_text(name, text, tmp_path, loadable=True) for name in "ab"]
    includes = "".join(f'#include "{export.source}"\n#include "{export.selftest}"\n' for export in exports)
    (tmp_path / "all.c").write_text(includes + "int main(void) { return a_selftest() + b_selftest(); }\n", "utf-8")
    compiler("gcc -std=c11")("-DRNNGEN_NO_MAIN", "all.c")
