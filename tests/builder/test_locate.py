"""Finding and reading a MODEL."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

import rnngen
from rnngen import ModelError, limits
from rnngen.compiler.builder.locate import package_name, parse_model, read_model, shipped
from rnngen.compiler.syntax import parse


@pytest.mark.parametrize(
    ("stem", "name"),
    [
        ("2-layer", "_2_layer"),
        ("class", "class_"),
        ("random", "random"),
        ("my model.v2", "my_model_v2"),
        ("mode\u0300le", "modèle"),
        ("__init__", "__init___"),
        ("", "_"),
    ],
)
def test_a_stem_becomes_a_name_that_import_accepts(stem, name):
    assert package_name(stem) == name


def test_a_shipped_name_is_not_shadowed_by_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lstm").write_text("mine")
    assert {"elman", "gru", "lstm", "rnn"} <= set(shipped())
    assert "return h" in read_model("lstm").text
    assert read_model("./lstm").text == "mine"


@pytest.mark.parametrize(("model", "message"), [("lsmt", "did you mean lstm"), ("my", "my.rnn"), (".", "directory")])
def test_a_model_that_cannot_be_read(tmp_path, monkeypatch, model, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my.rnn").touch()
    with pytest.raises(ModelError, match=message):
        read_model(model)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"H = 1\n# caf\xe9\n", r"m.rnn:2:6: .*UTF-8"), (b"#" * (2 * limits.FILE_BYTES), "larger than the limit")],
    ids=["latin-1", "huge"],
)
def test_bad_bytes_get_a_located_message(tmp_path, content, message):
    (tmp_path / "m.rnn").write_bytes(content)
    model = read_model(tmp_path / "m.rnn")
    with pytest.raises(ModelError, match=message):
        parse(model.text, model.file)


FOREIGN = {
    "m.onnx": lambda n: b"\x08\x09\x12\x07pytorch" + b"\x3a\x7f" * n,
    "m.safetensors": lambda n: safetensors.numpy.save({"W": np.ones(n)}),
    "m.pkl": lambda n: pickle.dumps([0.5] * n),
    "text.pkl": lambda n: pickle.dumps([0.5] * n, protocol=0),
    "m.json": lambda n: json.dumps({"weights": [0.5] * n}).encode(),
    "m.csv": lambda n: b"x,y\n" + b"1,2\n" * n,
    "m.yaml": lambda n: b"layers: lstm\n" + b"# none\n" * n,
    "picture": lambda n: b"\x89PNG\r\n\x1a\n" + bytes(n),
    "renamed.rnn": lambda n: safetensors.numpy.save({"W": np.ones(n)}),
}


@pytest.mark.parametrize("size", [1, limits.FILE_BYTES])
@pytest.mark.parametrize("file", FOREIGN)
def test_another_kind_of_file_is_told_what_is_wanted(tmp_path, file, size):
    (tmp_path / file).write_bytes(FOREIGN[file](size))
    with pytest.raises(ModelError, match=r"a model is a \.rnn file") as caught:
        rnngen.compile(tmp_path / file)
    assert "limit" not in caught.value.message


def test_a_model_may_have_any_suffix(tmp_path):
    (tmp_path / "m.json").write_text("[a, b] = 1, 2\nreturn a")
    assert parse_model(tmp_path / "m.json", {}).outputs == ("a",)


SCALED = "G = 2\nK = 1\nx[t]: input\nspec: param\nloss[t] = G * K * spec * x[t]\nassert grad(spec) == 1.5 * total(x[t])"


@pytest.mark.parametrize("kind", ["text", "file", "layer"])
def test_check_and_derive_take_a_compiled_model_with_its_constants(tmp_path, kind):
    (tmp_path / "m.rnn").write_text(SCALED)
    model = rnngen.compile(tmp_path / "m.rnn", G=1.5) if kind == "file" else rnngen.compile_text(SCALED, G=1.5)
    if kind == "layer":
        pytest.importorskip("torch")
        model = rnngen.torch.Layer(model)
    assert rnngen.check(model).ok
    assert not rnngen.check(model, K=2).ok
    assert rnngen.check(model, G=0.5, K=3).ok
    assert rnngen.derive(model, K=2).text() == rnngen.derive(tmp_path / "m.rnn", G=1.5, K=2).text()


def test_what_is_no_model_is_refused_without_importing_torch():
    script = (
        "import rnngen, sys\ntry: rnngen.derive(sys)\nexcept TypeError as error: print(error, 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.endswith("a compiled module or a rnngen.torch.Layer, not module False\n")
