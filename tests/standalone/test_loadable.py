"""An export that takes its weights at run time."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import rnngen
from rnngen.cli import main
from rnngen.compiler.syntax import parse
from rnngen.standalone import sources
from rnngen.standalone.live import plan_live
from rnngen.standalone.weights import read_weights

# Whole panels and a ragged one, a table, what only leads to other constants, and a parameter that no output reads.
TEXT = """
x[t]: input
k[t]: onehot[3]
U: param[70]
W: param[70, 70] = orthogonal()
unread: param[2](min=1, max=2)
mask: fixed[70, 70] = 0.5
E: param[70, 3]
h0: param[70] = normal(0.1)
gain: param
h[0] = h0
h[t] = tanh(U * x[t] + (W * mask).T @ h[t-1] + E @ k[t])
y[t] = exp(gain) * mean(h[t])
loss[t] = y[t] * sum(unread)
return y
"""
PROGRAM = Path(__file__).with_name("loading.c")
X, K = np.sin(np.arange(20, dtype="f4")), np.arange(20) % 3  # as in loading.c


@pytest.fixture(scope="module")
def model():
    return rnngen.compile_text(TEXT)


@pytest.fixture(scope="module")
def export(model, tmp_path_factory):
    return rnngen.export(model, tmp_path_factory.mktemp("loadable"), name="m", loadable=True)


@pytest.mark.parametrize(
    "command",
    [
        "gcc -std=c11 -O1 -fsanitize=address,undefined -fno-sanitize-recover",
        "g++ -std=c++17 -Ofast -march=native -Wshadow",
        "clang -O1 -ffast-math -DRNNGEN_SCALAR",
        "aarch64-linux-gnu-gcc -O1",
    ],
)
def test_weights_that_the_export_never_saw(model, export, compiler, command):
    sets = [model.init(seed) for seed in (1, 2)]
    flat = np.concatenate([np.ravel(params[name]) for params in sets for name in model.spec.params])
    written = compiler(command)(f"-I{export.header.parent}", PROGRAM, export.source, given=flat.tobytes())
    expected = [model.stream(params).run(x=X, k=K)["y"] for params in sets]
    np.testing.assert_allclose(np.frombuffer(written, "f4").reshape(2, -1), expected, atol=1e-6)


def test_the_header_lists_the_parameters(export):
    listed = re.findall(r"#define m_(\w+)_OFFSET (\d+) /\* (.*) \*/", export.header.read_text("utf-8"))
    assert listed[:3] == [("U", "0", "U[70]"), ("W", "70", "W[70][70]"), ("unread", "4970", "unread[2]")]
    assert listed[-1] == ("gain", "10152", "gain")


def test_it_keeps_nothing_and_calls_nothing(export, tool):
    tool("gcc", "-O1", "-c", export.source)
    symbols = [line.split()[-2:] for line in tool("nm", "m.o").splitlines()]
    assert not [symbol for kind, symbol in symbols if kind in "bBdDC"]
    assert all(re.fullmatch(r"mem(set|cpy)|_.*", symbol) for kind, symbol in symbols if kind == "U")


def test_without_weights_it_is_verified_on_those_of_init(model):
    np.testing.assert_equal(read_weights(plan_live(parse(TEXT), "float32"), None), dict(model.init()))


def test_the_command_keeps_the_weights_out_of_the_code(tmp_path, tool, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.rnn").write_text("x[t]: input\na: param\ny[t] = a * y[t-1] + x[t]\nreturn y", "utf-8")
    rnngen.save("w.safetensors", {"a": np.float32(0.4321)})
    assert main(["export", "m.rnn", "--loadable", "-o", "bare"]) == 0
    assert main(["export", "m.rnn", "--loadable", "--weights", "w.safetensors", "-o", "c"]) == 0
    assert Path("c/m.c").read_text("utf-8") == Path("bare/m.c").read_text("utf-8")
    for weight, status in (("0.4321f", 0), ("0.44f", 1)):
        Path("c/test.c").write_text(Path("c/m_selftest.c").read_text("utf-8").replace("0.4321f", weight), "utf-8")
        tool("cc", "c/m.c", "c/test.c", "-lm", "-o", "test.exe")
        assert subprocess.run(tmp_path / "test.exe", capture_output=True).returncode == status


def test_a_wrong_order_fails_verification(tmp_path, monkeypatch):
    (tmp_path / "m.rnn").write_text("x[t]: input\na: param\nb: param\ny[t] = a * x[t] + b\nreturn y", "utf-8")
    monkeypatch.setattr(sources, "offsets", lambda live: (dict(zip(live.params, (1, 0), strict=True)), 2))
    with pytest.raises(rnngen.VerificationError, match="output y: off by"):
        rnngen.export(tmp_path / "m.rnn", tmp_path / "c", loadable=True)
    assert not (tmp_path / "c").exists()


def test_a_model_with_no_parameters(export_text, compiler, tmp_path):
    export = export_text("m", "x[t]: input\ny[t] = 2 * x[t]\nreturn y", tmp_path, loadable=True)
    assert b"passed" in compiler("gcc -std=c11")(export.source, export.selftest)


def test_a_constant_named_loadable_is_still_set(export_text, tmp_path):
    export = export_text("m", "loadable = 2\nx[t]: input[loadable]\ny[t] = 2 * x[t]\nreturn y", tmp_path, loadable=3)
    assert not export.loadable and "#define m_x_SIZE 3" in export.header.read_text("utf-8")


def test_faint_weights_give_no_denormals(export_text, compiler, tmp_path):
    """So small a model flushes them only where it expects some, and here its inputs are no sign of that."""
    text = "x[t]: input[32]\nV: param[32, 32]\nW: param[32, 32]\ny[t] = W @ tanh(V @ x[t])\nreturn y"
    export = export_text("m", text, tmp_path, loadable=True)
    assert "reads_faint_values" in export.source.read_text("utf-8")
    (tmp_path / "main.c").write_text(
        """#include "m.h"
int main(void) {
    static float flat[m_WEIGHT_COUNT], x[32] = {1}, y[32];
    static m_weights weights;
    static m_state state;
    for (int i = 0; i < m_WEIGHT_COUNT; i++) flat[i] = 1e-21f;
    return m_load(&weights, flat, m_WEIGHT_COUNT) || m_step(&weights, &state, x, y) || y[0] != 0;
}
""",
        "utf-8",
    )
    compiler("gcc")("main.c", export.source)
