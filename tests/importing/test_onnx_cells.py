"""`RNN`, `GRU` and `LSTM` with every attribute: over time, as one step with state, and across an axis."""

import numpy as np
import pytest

import rnngen
from tests.importing.graphs import Result, assert_same, noise, saved

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
CELLS = [
    ("RNN", ""),
    ("RNN", 'activations = ["LeakyRelu"], activation_alpha = [0.3], clip = 0.5'),
    (
        "RNN",
        'direction = "bidirectional", activations = ["Affine", "Softsign"], '
        "activation_alpha = [0.5], activation_beta = [0.1]",
    ),
    ("GRU", ""),
    ("GRU", 'linear_before_reset = 1, direction = "reverse"'),
    (
        "GRU",
        'linear_before_reset = 1, clip = 0.4, activations = ["HardSigmoid", "Elu"], '
        "activation_alpha = [0.3, 0.9], activation_beta = [0.4]",
    ),
    ("LSTM", ""),
    ("LSTM", 'direction = "bidirectional", clip = 0.6'),
    (
        "LSTM",
        'input_forget = 1, activations = ["Sigmoid", "Relu", "ScaledTanh"], '
        "activation_alpha = [1.5], activation_beta = [0.7]",
    ),
]


def cell(folder, kind, attributes, steps, batch, lengths=""):
    ways, width = 1 + ("bidirectional" in attributes), 3 * GATES[kind]
    more = (", c0, P", ", c") if kind == "LSTM" else ("", "")
    inputs = f"float[{steps}, {batch}, 2] x{f', int32[{batch}] n' * bool(lengths)}"
    outputs = ", ".join(f"float[] {name}" for name in f"y, h{more[1]}".split(", "))
    node = f"{kind} <{', '.join(filter(None, ['hidden_size = 3', attributes]))}> (x, U, W, B, {lengths}, h0{more[0]})"
    weights = {"U": (ways, width, 2), "W": (ways, width, 3), "B": (ways, 2 * width), "h0": (ways, batch, 3)}
    weights |= {"c0": (ways, batch, 3), "P": (ways, 9)} if kind == "LSTM" else {}
    return saved(folder, f"net ({inputs}) => ({outputs}) {{ y, h{more[1]} = {node} }}", **weights)


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize(("kind", "attributes"), CELLS)
def test_a_cell_runs_over_time_and_across_an_axis(tmp_path, kind, attributes, batch):
    file, x = cell(tmp_path, kind, attributes, "T", batch), noise(7, batch, 2)
    over_time = Result(file)
    assert "time runs along axis 0" in over_time.notes
    assert_same(over_time.ours(x=x.squeeze()), over_time.theirs(x=x))

    over_time.imported.model.unlink(), over_time.imported.weights.unlink()
    across = Result(file, shape={"x": x.shape})
    assert "for k in range" in across.text
    assert_same(across.ours(x=x.squeeze()[None]), across.theirs(x=x))


@pytest.mark.parametrize("shape", [{}, {"x": (6, 3, 2)}])
@pytest.mark.parametrize("kind", GATES)
def test_sequences_end_at_their_lengths(tmp_path, kind, shape):
    result = Result(cell(tmp_path, kind, 'direction = "bidirectional"', "T", 3, "n"), shape=shape)
    x, n = noise(6, 3, 2), np.array([6, 1, 4], "int32")
    assert_same(result.ours(x=x[None], n=n[None]) if shape else result.ours(x=x, n=n), result.theirs(x=x, n=n))


def test_the_batch_may_come_first_and_the_weights_may_be_inputs(tmp_path):
    text = """net (float[1, T, 2] x, float[1, 9, 2] U, float[1, 9, 3] W, float[1, 18] B) => (float[] y) {
        y = GRU <hidden_size = 3, layout = 1> (x, U, W, B) }"""
    result = Result(saved(tmp_path, text))
    x, U, W, B = noise(5, 2), noise(9, 2), noise(9, 3), noise(18)
    saved(tmp_path, text.replace("layout = 1", "layout = 0").replace("1, T", "T, 1"))
    assert_same(result.ours(x=x, U=U, W=W, B=B), result.theirs(x=x[:, None], U=U[None], W=W[None], B=B[None]))


@pytest.mark.parametrize("steps", ["1", "T", "4"])
def test_a_stateful_cell_streams_trains_and_exports(tmp_path, steps):
    text = f"""net (float[{steps}, 1, 2] x, float[1, 1, 3] a, float[1, 1, 3] b) => (float[] y, float[] p, float[] q) {{
        y, q, p = LSTM <hidden_size = 3> (x, U, W, B, , a, b) }}"""
    result = Result(saved(tmp_path, text, U=(1, 12, 2), W=(1, 12, 3), B=(1, 24)))
    assert "'a' from 'q'" in result.notes and "'b' from 'p'" in result.notes
    x, expected, state = noise(8, 1, 2), [], dict.fromkeys("ba", np.zeros((1, 1, 3), "float32"))
    for block in np.split(x, 8 if steps == "1" else 2):
        y, state["b"], state["a"] = result.theirs(x=block, **state)
        expected.append(y)
    model = rnngen.compile(result.imported.model)
    assert_same([model.stream(result.params).run(x=x[:, 0])["y"]], [np.concatenate(expected)])
    if steps == "1":
        assert model.vjp(result.params, x=x.swapaxes(0, 1)).pullback({"y": np.ones((1, 8, 3))}).params["lstm1_W"].any()
        assert rnngen.export(model, result.params, tmp_path / "c").errors["y"] < 1e-5
