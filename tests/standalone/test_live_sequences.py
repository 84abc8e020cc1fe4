"""With draws, gaps, indices and `t`, an export and a stream give what one call of the module does."""

import numpy as np
import pytest

import rnngen

TEXT = """
import gru
y[t]: input[2] | None
c[t]: onehot[5] | None
E: param[5, 2]
V: param[5, 4]
offset = noise(2)
memory = gru(E[text[t-1]] + y[t] + observed(y[t-1]) * sin(t / 3) + offset, H=4)
h[t] = dropout(memory, 0.25) + noise(4) / t + lag[t-3]
lag[t] = h[t] / 2
lag[-2:1] = [1, 2, 3]
text[t] = where(observed(c[t]), argmax(c[t]), sample(V @ h[t]))
return h, text
"""
STEPS, SEED = 40, 2**63 + 11
MAIN = """#include <stdio.h>
#include "m.h"
enum { STEPS = 40 };
int main(void) {
    static float y[STEPS][2], h[STEPS][4];
    static int32_t c[STEPS], text[STEPS];
    const int32_t bad = 5;
    m_state state;
    if (!fread(y, sizeof y, 1, stdin) || !fread(c, sizeof c, 1, stdin)) return 1;
    m_reset(&state);
    m_seed(&state, (1ull << 63) + 11, TRAINING);
    for (int t = 0; t < STEPS; t += BLOCK) {
        if (m_step(&state, y[t], &bad, h[t], text + t) != m_BAD_INDEX) return 2;
        if (m_run(&state, BLOCK, y[t], c + t, h[t], text + t)) return 3;
    }
    return !fwrite(h, sizeof h, 1, stdout) || !fwrite(text, sizeof text, 1, stdout);
}
"""
RANDOM = np.random.default_rng(0)
Y = np.where(RANDOM.random((STEPS, 2)) < 0.3, np.nan, RANDOM.standard_normal((STEPS, 2))).astype("f4")
C = np.where(RANDOM.random(STEPS) < 0.6, -100, RANDOM.integers(5, size=STEPS)).astype("i4")


@pytest.fixture(scope="module")
def model():
    return rnngen.compile_text(TEXT)


@pytest.fixture(scope="module")
def export(model, export_text, tmp_path_factory):
    export = export_text("m", TEXT, tmp_path_factory.mktemp("live"), model.init())
    assert not export.unverified
    return export


def whole(model, training, **inputs):
    batch = {name: value[None] for name, value in inputs.items()}
    outputs = model.forward(model.init(), **batch, lengths=[STEPS], seed=SEED, training=training).outputs
    return {name: value[0] for name, value in outputs.items()}


@pytest.mark.parametrize(
    ("command", "block", "training"),
    [
        ("gcc -O2 -march=native", 1, True),
        ("gcc -O1 -DRNNGEN_SCALAR -fsanitize=address,undefined", 8, False),
        ("g++ -Ofast", STEPS, True),
        ("clang -O2 -ffast-math", 5, True),
        ("clang -O2 -fno-honor-nans -DRNNGEN_SCALAR", 5, False),
        ("aarch64-linux-gnu-gcc -O2", 4, True),
    ],
)
def test_an_export(model, export, compiler, tmp_path, command, block, training):
    (tmp_path / "main.c").write_text(MAIN, "utf-8")
    flags = f"-DBLOCK={block}", f"-DTRAINING={training:d}", f"-I{export.header.parent}"
    written = compiler(command)(*flags, "main.c", export.source, given=Y.tobytes() + C.tobytes())
    expected = whole(model, training, y=Y, c=C)
    np.testing.assert_allclose(np.frombuffer(written, "f4", 4 * STEPS), expected["h"].ravel(), atol=1e-5)
    np.testing.assert_array_equal(np.frombuffer(written, "i4")[4 * STEPS :], expected["text"])
    assert b"passed" in compiler(command)(export.source, export.selftest)


@pytest.mark.parametrize("training", [False, True])
def test_a_stream(model, training):
    stream, expected = model.stream(model.init(), seed=SEED, training=training), whole(model, training, y=Y, c=C)
    steps = [stream.step(y=Y[t], c=None if C[t] < 0 else int(C[t])) for t in range(9)]
    with pytest.raises(ValueError, match="input c"):
        stream.step(y=Y[9], c=5)
    assert stream.state["t"] == 9 and stream.state["text"] == expected["text"][8]
    rest = stream.run(y=Y[9:], c=C[9:])
    for name, value in expected.items():
        np.testing.assert_array_equal([*(step[name] for step in steps), *rest[name]], value, strict=True)
    stream.reset(seed=SEED)
    np.testing.assert_equal(stream.run(STEPS), whole(model, training))
