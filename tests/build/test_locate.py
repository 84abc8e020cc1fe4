"""Finding and reading a MODEL."""

import pytest

from rnngen import ModelError, limits
from rnngen.build.locate import package_name, read_model, shipped
from rnngen.syntax import parse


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
