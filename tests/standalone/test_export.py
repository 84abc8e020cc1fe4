"""What export accepts, what it refuses, and that its checks can fail."""

import subprocess

import numpy as np
import pytest

import rnngen
from rnngen.cli import main
from rnngen.standalone import driver

LEAK = "x[t]: input[2]\nW: param[2, 2]\nh[t] = tanh(W @ h[t-1] + x[t])\nreturn h\n"
W = np.array([[0.5, -0.25], [0.125, 0.75]], np.float32)


def test_the_command_writes_a_selftest_that_notices_a_wrong_weight(tmp_path, tool, capsys):
    (tmp_path / "my leak.rnn").write_text(LEAK, "utf-8")
    rnngen.save(tmp_path / "w.safetensors", {"W": W})
    command = ["export", f"{tmp_path}/my leak.rnn", "--weights", f"{tmp_path}/w.safetensors", "-o", f"{tmp_path}/c"]
    assert main(command) == main(command) == 0  # the second replaces the first
    assert "verified against the NumPy reference" in capsys.readouterr().out
    files = sorted((tmp_path / "c").iterdir())
    assert [file.name for file in files] == ["my_leak.c", "my_leak.h", "my_leak_selftest.c"]
    tool("cc", files[0], files[2], "-lm", "-o", "test.exe")
    assert "passed" in tool(tmp_path / "test.exe")
    for wrong in ("0.751f", "NAN"):
        (tmp_path / "c/wrong.c").write_text(files[0].read_text("utf-8").replace("0.75f", wrong), "utf-8")
        tool("cc", "c/wrong.c", files[2], "-lm", "-o", "test.exe")
        assert subprocess.run(tmp_path / "test.exe", capture_output=True).returncode == 1


@pytest.mark.parametrize(
    "text",
    [
        "n[0] = 2\nn[t] = n[t-1] + 1\nreturn n",  # no weights and no inputs
        "x[t]: input[3]\ny[t] = 2 * x[t]\nreturn y",  # no state
        "a: param[3]\nb = exp(a)\nreturn b",  # no steps
        "x[t]: input\na: param\ny[t] = x[t] + a * y[t-300]\nreturn y",
        "x[t]: input\ngap[t]: input\ny[t] = 0.5 * y[t-1] + log(gap[t]) + sqrt(-x[t])\nreturn y",  # narrow domains
        "x[t]: input\nr[0] = 0.3\nr[t] = (3.9 + 0.01 * tanh(x[t])) * r[t-1] * (1 - r[t-1])\nreturn r",  # chaos
        "x[t]: input[7]\nU: param[150, 7]\nW: param[150, 150]\nh[t] = tanh(U @ x[t] + W @ h[t-1])\nreturn h",
    ],
)
def test_unusual_models_are_verified(export_text, tmp_path, text):
    export = export_text("m", text, tmp_path)
    assert not export.unverified and max(export.errors.values()) < 1e-3


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({}, "lacks 'W'"),
        ({"W": W, "V": W}, "unknown 'V'"),
        ({"W": W[:1]}, r"W must have shape \(2, 2\), not \(1, 2\)"),
        ({"W": W * [1, np.nan]}, r"W\[0, 1\] is nan"),
        ({"W": W * np.array([1e60, 1])}, "must be finite in float32"),
    ],
)
def test_bad_weights_write_nothing(export_text, tmp_path, weights, message):
    with pytest.raises(rnngen.RnngenError, match=message):
        export_text("m", LEAK, tmp_path / "c", weights)
    assert not (tmp_path / "c").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x[t]: input\nloss[t] = x[t]**2", "returns nothing"),
        ("x[t]: input[4096]\nW: param[4096, 4096]\ny[t] = W @ x[t]\nreturn y", "too large to export"),
        ("x[t]: input\ny[t] = log(-1 - x[t]**2)\nreturn y", "could not verify"),
    ],
)
def test_unfit_models_write_nothing(export_text, tmp_path, text, message):
    with pytest.raises(rnngen.RnngenError, match=message):
        export_text("m", text, tmp_path / "c", {})
    assert not (tmp_path / "c").exists()


def test_an_output_that_cannot_be_verified_is_named(export_text, tmp_path):
    with pytest.warns(rnngen.ModelWarning, match="could not verify output g:"):
        export = export_text("m", "x[t]: input\nh[t] = 2 * x[t]\ng[t] = log(-1 - x[t]**2)\nreturn h, g", tmp_path)
    assert list(export.errors) == ["h"]


def test_the_users_own_file_is_kept(export_text, tmp_path):
    (tmp_path / "m.h").write_text("mine", "utf-8")
    with pytest.raises(rnngen.BuildError, match=r"m\.h is not an earlier export"):
        export_text("m", LEAK, tmp_path)
    assert [(file.name, file.read_text("utf-8")) for file in tmp_path.iterdir()] == [("m.h", "mine")]


def test_wrong_code_fails_verification_and_the_last_export_stays(export_text, tmp_path, monkeypatch):
    code = export_text("m", LEAK, tmp_path).source
    before, right = code.read_text("utf-8"), driver.work_out_constants
    monkeypatch.setattr(driver, "work_out_constants", lambda *a: {k: v * 1.001 for k, v in right(*a).items()})
    with pytest.raises(rnngen.VerificationError, match="output h: off by"):
        export_text("m", LEAK, tmp_path)
    assert code.read_text("utf-8") == before
