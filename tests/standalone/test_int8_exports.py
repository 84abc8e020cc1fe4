"""Exports with precision="int8"."""

import re
from pathlib import Path

import numpy as np
import pytest

import rnngen
from rnngen.cli import main
from rnngen.compiler.reference.int8 import int8_product
from rnngen.standalone import int8_weights, library
from tests.standalone.conftest import MODELS, draw_weights
from tests.standalone.test_targets import CORTEX_M4, NATIVE, STRICT, stated
from tests.templates.int8_numbers import trying_rows, trying_weights

# Whole panels and a rest, merged products, heads with ragged quads, more than one piece, and a product too small.
PRODUCTS = """
x[t]: input[4101]
A: param[70, 37]
B: param[69, 37]
C: param[2, 21, 15]
L: param[3, 4101]
S: param[5, 7]
heads = einsum("hij,hj->hi", C, reshape(x[t][3:33], 2, 15))
y[t] = concat(A @ x[t][:37], B @ x[t][:37], reshape(heads, -1), L @ x[t])
z[t] = S @ x[t][:7]
return y, z
"""
DRIVER = """#include <stdio.h>
#include "m.h"
int m_selftest(void);
int main(void) {
    static m_state state;
    static float x[m_x_SIZE], y[m_y_SIZE];
#ifdef m_WEIGHT_COUNT
    static m_weights loaded;
    static float flat[m_WEIGHT_COUNT];
    if (!fread(flat, sizeof flat, 1, stdin) || m_load(&loaded, flat, m_WEIGHT_COUNT)) return 1;
#define m_step(...) m_step(&loaded, __VA_ARGS__)
#endif
    while (fread(x, sizeof x, 1, stdin)) m_step(&state, x, y, NULL), fwrite(y, sizeof y, 1, stdout);
    return m_selftest();
}
"""
BOTH_WAYS = """
x[t]: input[12]
A: param[24, 36]
B: param[24, 36]
V: param[11, 48]
right[t] = tanh(A @ concat(x[t], right[t-1]))
left[t] = tanh(B @ concat(x[t], left[t+1]))
k[t] = argmax(V @ concat(right[t], left[t]))
pooled = V @ concat(right[T], left[1])
return k, pooled
"""


@pytest.fixture(scope="module")
def products(tmp_path_factory, export_text):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("int8")
    weights = draw_weights(PRODUCTS) | {"A": trying_weights(rng, 70, 37), "L": trying_weights(rng, 3, 4101)}
    export_text("m", PRODUCTS, folder / "baked", weights, precision="int8")
    export_text("m", PRODUCTS, folder / "loadable", precision="int8", loadable=True)
    return folder, weights


@pytest.mark.parametrize(
    ("kind", "command"),
    [
        ("baked", "gcc -O1 -DRNNGEN_SCALAR -fsanitize=address,undefined -fno-sanitize-recover=all"),
        ("baked", "g++ -std=c++17 -O1"),
        ("baked", f"clang -O2 -ffast-math {NATIVE}"),
        ("baked", "aarch64-linux-gnu-gcc -O1"),
        ("loadable", f"gcc -O1 {NATIVE} -fsanitize=address"),
        ("loadable", "clang -O2 -ffast-math -DRNNGEN_SCALAR"),
        ("loadable", "aarch64-linux-gnu-gcc -O1 -march=armv8.2-a+dotprod"),
    ],
)
def test_products_have_the_bits_of_the_statement(products, compiler, tmp_path, kind, command):
    (folder, weights), x = products, trying_rows(np.random.default_rng(1), 13, 4101)
    x[-1, 5] = np.inf  # where every product reads it
    (tmp_path / "main.c").write_text(
        DRIVER.replace("int m_selftest", 'extern "C" ' * ("++" in command) + "int m_selftest"), "utf-8"
    )
    given = b"".join(array.tobytes() for array in [*weights.values()] * (kind == "loadable") + [x])
    files = "main.c", *(folder / kind).glob("*.c")
    found = compiler(command)("-Wshadow", "-DRNNGEN_NO_MAIN", "-iquote", folder / kind, *files, given=given)
    parts = [(weights["A"], x[:, :37]), (weights["B"], x[:, :37])]
    parts += [(weights["C"][0], x[:, 3:18]), (weights["C"][1], x[:, 18:33]), (weights["L"], x)]
    wanted = np.hstack([int8_product(*part) for part in parts])
    np.testing.assert_array_equal(np.frombuffer(found, np.float32).reshape(wanted.shape), wanted)


def test_weights_on_a_cortex_m4_take_what_the_report_says(tool, tmp_path):
    model = rnngen.compile("lstm")
    written = rnngen.export(model, model.init(), tmp_path, precision="int8")
    tool(*CORTEX_M4, *STRICT, "-Wdouble-promotion", "-fstack-usage", "-c", "lstm.c")
    size = int(
        re.search(r"^\S+ (\d+) r rnngen_lstm_weights$", tool("arm-none-eabi-nm", "-S", "-td", "lstm.o"), re.M)[1]
    )
    assert size == written.footprint.weights < 0.3 * sum(array.nbytes for array in model.init().values())
    stack = sum(int(line.split("\t")[1]) for line in Path(tmp_path, "lstm.su").read_text("utf-8").splitlines())
    assert stack <= stated(tmp_path, "lstm", "STACK_BYTES")[0]


def test_a_whole_sequence_passes_its_selftest_elsewhere(export_text, compiler, tmp_path):
    written = export_text("m", BOTH_WAYS, tmp_path, precision="int8")
    assert not written.streams and 0 < written.int8_errors["pooled"] < 0.05
    assert b"passed" in compiler("gcc -O1 -DRNNGEN_SCALAR")("m.c", "m_selftest.c")


def test_the_command_reports_the_error_and_the_selftest_can_fail(tmp_path, capsys, compiler):
    (tmp_path / "amp.rnn").write_text(MODELS["amp"], "utf-8")
    rnngen.save(tmp_path / "w.safetensors", draw_weights(MODELS["amp"]))
    paths = [str(tmp_path / "amp.rnn"), "--weights", str(tmp_path / "w.safetensors"), "-o", str(tmp_path)]
    assert main(["export", *paths, "--precision", "int8"]) == 0
    error = re.search(r"int8 against float32.*\n  y  (\S+)", capsys.readouterr().out)
    assert 1e-5 < float(error[1]) < 0.03
    code = tmp_path / "amp.c"
    code.write_text(code.read_text("utf-8").replace("1.0f / 254", "1.0f / 200"), "utf-8")
    (tmp_path / "main.c").write_text("int amp_selftest(void);\nint main(void) { return !amp_selftest(); }\n", "utf-8")
    compiler("gcc")("-DRNNGEN_NO_MAIN", "main.c", "amp.c", "amp_selftest.c")


@pytest.mark.parametrize("place", ["weights", "product"])
def test_a_planted_fault_is_found_and_nothing_is_written(export_text, tmp_path, monkeypatch, place):
    if place == "weights":
        right = int8_weights.weight_levels
        monkeypatch.setattr(int8_weights, "weight_levels", lambda w: (np.minimum(right(w)[0], 126), right(w)[1]))
    else:
        pasted = library._pasted
        monkeypatch.setattr(library, "_pasted", lambda name: pasted(name).replace("vec_splat(254)", "vec_splat(253)"))
    with pytest.raises(rnngen.VerificationError, match="output y"):
        export_text("amp", MODELS["amp"], tmp_path / "out", precision="int8")
    assert not (tmp_path / "out").exists()


def test_a_constant_named_precision_and_what_is_refused(export_text, tmp_path):
    text = "precision = 2\nx[t]: input[precision]\ny[t] = 2 * x[t]\nreturn y"
    assert "m_x_SIZE 5" in export_text("m", text, tmp_path, precision=5).header.read_text("utf-8")
    assert "no product is large enough" in str(export_text("m", text, tmp_path, precision="int8"))
    for dtype in ("float32", "float64"):
        assert "m_x_SIZE 2" in export_text("m", text, tmp_path, dtype=dtype, precision=dtype).header.read_text("utf-8")
    with pytest.raises(ValueError, match="not 'int4'"):
        export_text("amp", MODELS["amp"], tmp_path, precision="int4")
    with pytest.raises(ValueError, match="needs a model in float32"):
        export_text("amp", MODELS["amp"], tmp_path, precision="int8", dtype="float64")
