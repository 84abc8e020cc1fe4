"""The command line: its output, its exit statuses, and that it shows no traceback."""

import os
import subprocess
import sys

import pytest

from rnngen.cli import main
from rnngen.compiler import pipeline
from rnngen.compiler.builder.locate import read_model, shipped
from rnngen.compiler.syntax import parse

MODEL = "G = 2\nx[t]: input\nσ: param\nh[t] = σ * h[t-1] + G * x[t]\nloss[t] = h[t]\nreturn h\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.rnn").write_text(MODEL, encoding="utf-8")
    return tmp_path


def command(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "rnngen", *arguments], stderr=subprocess.PIPE, **options)


def test_build_reports_errors_and_odd_stems_import(folder, capsys):
    for stem in ("2-layer", "random", "class"):
        (folder / f"{stem}.rnn").write_text(MODEL, encoding="utf-8")
    assert main(["build", "2-layer.rnn", "--set", "G=5", "random.rnn", "class.rnn", "--dtype", "float64"]) == 0
    assert capsys.readouterr().out.count("gradient by parameter") == 3
    script = (
        "from generated import _2_layer, random, class_\n"
        "for m in _2_layer, random, class_: h = m.forward({'σ': 1}, x=[[1]]).outputs['h']; print(h, h.dtype)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[[5.]] float64\n" * 3


def test_failed_verification_exits_1_and_installs_nothing(folder, capsys, monkeypatch):
    generate = pipeline.generate
    monkeypatch.setattr(pipeline, "generate", lambda source, *args: generate(parse(MODEL, settings={"G": 3}), *args))
    assert main(["build", "m.rnn"]) == 1
    assert "verification failed" in capsys.readouterr().err
    assert not list(folder.glob("generated/[!.]*" if sys.platform == "win32" else "generated/*"))  # it is still loaded


def test_two_models_with_one_stem(folder, capsys):
    (folder / "other").mkdir()
    (folder / "other" / "m.rnn").write_text(MODEL.replace("2", "3"), encoding="utf-8")
    assert main(["build", "m.rnn", "other/m.rnn"]) == 2
    assert "rename one" in capsys.readouterr().err
    assert not (folder / "generated").exists()


def test_a_mistake_is_shown_in_its_place(folder, capsys):
    (folder / "m.rnn").write_text("x[t]: input\nh[t] = sigmod(x[t])\nreturn h")
    assert main(["build", "m.rnn"]) == 2
    place, line, caret = capsys.readouterr().err.splitlines()
    assert place.startswith("m.rnn:2:8: unknown function")
    assert line[caret.index("^") :] == "sigmod(x[t])"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "COMMAND"),
        (["build", "absent.rnn"], "no such file"),
        (["build", "--set", "H"], "NAME=VALUE"),
        (["derive", "m.rnn", "--set", "Q=1"], "cannot set Q"),
        (["build", "--dtype", "float16"], "float32"),
        (["build", "m.rnn", "-o", "m.rnn/inside"], "cannot write"),
        (["check", "m.rnn", "--timeout", "nan"], "positive number"),
        (["export", "m.rnn", "-o", "c"], "--weights FILE, or --loadable"),
        (["models", "lsmt"], "did you mean lstm"),
    ],
)
def test_bad_input_exits_2(capsys, arguments, message):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


def test_only_build_needs_a_compiler(capsys, monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc")
    assert main(["build", "m.rnn"]) == 2
    assert "install" in capsys.readouterr().err
    assert main(["derive", "m.rnn"]) == 0
    assert "grad(σ)" in capsys.readouterr().out
    assert main(["derive", "m.rnn", "--latex"]) == 0
    assert "\\sigma" in capsys.readouterr().out


@pytest.mark.parametrize(("claim", "status"), [("total(grad(h[t]) * h[t-1])", 0), ("total(h[t-1])", 1)])
def test_check_exits_by_its_claims(folder, claim, status):
    (folder / "m.rnn").write_text(f"{MODEL}assert grad(σ) == {claim}\n", encoding="utf-8")
    assert main(["check", "m.rnn", "--timeout", "60"]) == status


def test_models_lists_and_prints(capsys):
    assert main(["models"]) == 0
    rows = [line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines()]
    assert [name for name, _ in rows] == shipped()
    assert dict(rows)["elman"].startswith("Elman network")
    assert main(["models", "gru"]) == 0
    assert capsys.readouterr().out == read_model("gru").text


def test_a_terminal_that_lacks_the_models_letters():
    result = command("derive", "m.rnn", stdout=subprocess.PIPE, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (result.returncode, result.stderr) == (0, b"")
    assert rb"\u03c3" in result.stdout


def test_a_closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    result = command("models", stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


def test_an_internal_error_shows_its_traceback_only_on_request(capsys, monkeypatch):
    monkeypatch.setattr(pipeline, "generate", lambda *args: 1 / 0)
    monkeypatch.delenv("RNNGEN_DEBUG", raising=False)
    assert main(["build"]) == 1
    assert "internal error (ZeroDivisionError" in capsys.readouterr().err
    monkeypatch.setenv("RNNGEN_DEBUG", "1")
    with pytest.raises(ZeroDivisionError):
        main(["build"])


def test_build_sees_an_edit_to_an_imported_file(folder):
    (folder / "top.rnn").write_text("from . import m\nx[t]: input\ny = m(x)\nreturn y")
    script = "from generated import top; print(top.forward({'y.σ': 1}, x=[[1]]).outputs['y'].item())"
    for gain in (2, 3):
        (folder / "m.rnn").write_text(MODEL.replace("2", str(gain)), encoding="utf-8")
        assert main(["build", "top.rnn"]) == 0
        assert float(subprocess.check_output([sys.executable, "-c", script])) == gain
