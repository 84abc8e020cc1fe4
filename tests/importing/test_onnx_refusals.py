"""What cannot be imported is named, and nothing is written or replaced."""

import onnx
import pytest

import rnngen
from rnngen.cli import main
from rnngen.importing import NetworkError
from rnngen.importing.onnx.operators import elementwise
from tests.importing.graphs import Result, assert_same, noise, saved

PLAIN = "net (float[2] x) => (float[] y) { a = Mul (x, W)\ny = Tanh (a) }"
TWO_STATES = """net (float[2] x, float[3] a, float[3] b) => (float[2] y, float[3] p, float[3] q) {
    y = Relu (x)
    u = MatMul (x, W)
    p = Sum (a, b, u)
    q = Sub (a, b) }"""


def refused(file, match, **options):
    with pytest.raises(NetworkError, match=match):
        Result(file, **options)
    assert not (file.parent / "out").exists()


def test_all_unsupported_operators_are_named_with_their_nodes(tmp_path):
    text = "net (float[2, 2] x) => (float[] y) { a = Hardmax (x)\nb = Tanh (a)\nc = Det (b)\ny = acme.Magic (c) }"
    lines = "Hardmax, in the node 'a'.*\n  Det, in the node 'c'.*\n  acme.Magic, in the node 'y'"
    refused(saved(tmp_path, text), lines)


def test_a_result_that_differs_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setitem(elementwise.FORMULAS, "Tanh", ("1.01 * tanh({0})", {}))
    with pytest.raises(rnngen.VerificationError, match="'y' differs"):
        Result(saved(tmp_path, PLAIN, W=(2,)))
    assert not (tmp_path / "out").exists()


def test_a_cut_or_foreign_file(tmp_path):
    file = saved(tmp_path, PLAIN, W=(2,))
    whole = file.read_bytes()
    for contents in (*(whole[:length] for length in range(0, len(whole), 7)), b"PK\x03\x04 a zip", b'{"a": 1}'):
        file.write_bytes(contents)
        refused(file, "cut short, or is not an ONNX model")


def test_a_damaged_file(tmp_path):
    model = onnx.load(file := saved(tmp_path, PLAIN, W=(2,)))
    file.write_bytes(model.SerializeToString().replace(b"Tanh", b"Ta\xffh"))
    refused(file, "a name in it is not text")
    model.graph.initializer[0].dims[0] = 3
    onnx.save(model, file)
    refused(file, "'W' does not hold its stated type and shape")


@pytest.mark.parametrize("place", ["weights.bin", "../weights.bin", "absolute", "link", "missing"])
def test_external_data_must_lie_in_the_files_folder(tmp_path, place):
    (folder := tmp_path / "inner").mkdir()
    model = onnx.load(file := saved(folder, PLAIN, W=(2,)))
    weights = model.graph.initializer[0]
    for each in (folder, tmp_path):
        (each / "weights.bin").write_bytes(weights.raw_data)
    if place == "link":
        try:
            (folder / "link").symlink_to(tmp_path / "weights.bin")
        except OSError:
            pytest.skip("this user may not make links")
    onnx.external_data_helper.set_external_data(
        weights, str(tmp_path / "weights.bin") if place == "absolute" else place
    )
    weights.ClearField("raw_data")
    file.write_bytes(model.SerializeToString())
    if place == "weights.bin":
        assert Result(file).params["mul1_c"].tobytes() == (folder / place).read_bytes()
    else:
        refused(file, "external data")


def test_names_from_the_file_stay_text(tmp_path):
    model = onnx.load(file := saved(tmp_path, PLAIN, W=(2,)))
    model.graph.input[0].name = model.graph.node[0].input[0] = "loss"
    model.graph.initializer[0].name = model.graph.node[0].input[1] = 'w\nreturn x\u2028"""{0}\\'
    model.graph.output[0].name = model.graph.node[1].output[0] = "1 + tanh(é)"
    onnx.save(model, file)
    result = Result(file)
    assert (
        result.text.isascii() and result.text.endswith("\nreturn v1_tanh\n") and "'loss' is now loss_" in result.notes
    )
    assert_same(result.ours(loss_=noise(1, 2)), result.theirs(loss=noise(2)))


def test_state_that_is_in_doubt_must_be_named(tmp_path):
    file = saved(tmp_path, TWO_STATES, W=(2, 3))
    refused(file, "'a' may be state")
    assert "'b' from 'q'" in Result(file, state={"a": "p", "b": "q"}).notes


@pytest.mark.parametrize(("name", "size", "output"), [("right_in", 2, "right_out"), ("speaker", 3, "logits")])
def test_another_signal_is_not_taken_for_state(tmp_path, name, size, output):
    text = f"""net (float[2] left_in, float[{size}] {name}, float[1] h)
        => (float[2] left_out, float[{size}] {output}, float[1] hn) {{
        left_out = Add (left_in, h)
        hn = ReduceMax (left_out)
        {output} = Mul ({name}, h) }}"""
    refused(saved(tmp_path, text), f"'{name}' may be state")


@pytest.mark.parametrize(
    "nodes",
    [
        "a = Slice (h, back, end, zero)\ny = ReduceMean <axes = [0]> (a)",
        "a = Slice (h, zero, far, zero)\ny = ReduceMean <axes = [0]> (a)",
        "a = Slice (h, zero, stand_in, zero)\ny = ReduceMean <axes = [0]> (a)",
        "n = Size (x)\nf = Cast <to = 1> (n)\ny = Div (h, f)",
    ],
)
def test_what_agrees_only_on_short_sequences_is_refused(tmp_path, nodes):
    text = f"net (float[T, 1, 2] x) => (float[] y) {{ h = RNN <hidden_size = 2> (x, W, W)\n{nodes} }}"
    bounds = {"zero": [0], "back": [-50], "far": [100], "stand_in": [31], "end": [2**62]}
    refused(saved(tmp_path, text, W=(1, 2, 2), **bounds), "cannot be time")


def test_an_input_may_be_declared_no_state(tmp_path):
    assert "return y, p, q" in Result(saved(tmp_path, TWO_STATES, W=(2, 3)), state={"a": "", "b": ""}).text


def test_an_open_size_is_never_taken_for_1_where_that_changes_the_result(tmp_path):
    text = "net (float[T, 2] x) => (float[] y) { k = Transpose (x)\na = MatMul (x, k)\ny = MatMul (a, x) }"
    refused(file := saved(tmp_path, text), "pairs each step with every other\n(?s:.*)Settle the sizes with --shape")
    assert "x[t]: input[5, 2]" in Result(file, shape={"x": [5, 2]}).text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fix": {"z": "1"}}, "no input 'z'; its inputs are 'x'"),
        ({"fix": {"x": "much"}}, "float32 of shape"),
        ({"fix": {"x": "1"}}, "one at least"),
        ({"shape": {"x": [3]}}, r"has the shape \[2\]"),
        ({"state": {"x": "z"}}, "no output 'z'"),
    ],
)
def test_options_that_do_not_fit(tmp_path, options, message):
    refused(saved(tmp_path, PLAIN, W=(2,)), message, **options)


def test_a_huge_constant_is_refused_before_it_is_made(tmp_path):
    text = "net (float[1] x) => (float[] y) { a = ConstantOfShape (n)\ny = Add (x, a) }"
    refused(saved(tmp_path, text, n=[10**6, 10**6]), "more elements than the limit")


def test_a_huge_step_is_refused(tmp_path):
    text = "net (float[9000, 1] x) => (float[] y) { k = Transpose (x)\ny = Mul (x, k) }"
    refused(saved(tmp_path, text), "computes more than the limit")


def test_the_command_replaces_nothing(tmp_path, capsys):
    command = ["import", str(saved(tmp_path, PLAIN, W=(2,))), "-o", str(tmp_path / "out"), "--shape", "x=2"]
    assert main(command) == main(command) == 0
    (tmp_path / "out/net.rnn").write_text("my edits", "utf-8")
    (tmp_path / "out/net.safetensors").unlink()
    assert main(command) == 2 and "would be replaced" in capsys.readouterr().err
    assert [path.read_text("utf-8") for path in (tmp_path / "out").iterdir()] == ["my edits"]
