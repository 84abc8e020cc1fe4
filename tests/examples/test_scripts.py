"""Runs each example as its user would, on small data in the real data's format, and checks that it learns."""

import io
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def figure(output, title):
    return float(re.search(rf"{title}: ([\d.]+)", output)[1])


def test_text_learns_a_file_and_continues_it(run, tmp_path):
    (tmp_path / "text").write_text("naïve café ☕\n" * 40, "utf-8")
    output = run("text.py", tmp_path / "text", "--batches", 40)
    assert figure(output, "validation loss") < 0.2
    assert output.count("naïve café ☕\n") > 20


def test_text_prints_what_it_can_in_a_narrow_encoding(run, tmp_path, monkeypatch):
    (tmp_path / "text").write_text("☕ naïve café\n" * 40, "utf-8")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
        run("text.py", tmp_path / "text", "--batches", 1)
    assert b"?" in pipe.buffer.getvalue()


def test_text_needs_no_file(run):
    assert figure(run("text.py", "--batches", 30), "validation loss") < 3


def test_speech(run, tmp_path):
    rng = np.random.default_rng(0)
    voices = rng.standard_normal((9, 12, 1))
    for part in ("TRAIN", "TEST"):
        lines = ["# made up", "@dimensions 12", "@data"]
        for speaker in [*range(9)] * 3:
            series = voices[speaker] + 0.3 * rng.standard_normal((12, rng.integers(3, 9)))
            lines.append(":".join([*(",".join(map(str, row)) for row in series), str(speaker + 1)]))
        (tmp_path / f"JapaneseVowels_{part}.ts").write_text("\n".join(lines), "utf-8")
    assert figure(run("speech.py", tmp_path), "test accuracy") > 90


def test_handwriting(run, tmp_path):
    rng = np.random.default_rng(0)
    for part in ("train", "test"):
        lines = ['.LEXICON "0" "1"', ""]
        for number in range(150):
            angle = number % 10 * np.pi / 5  # each digit is a stroke in its own direction
            stroke = np.outer(np.linspace(0, 150, rng.integers(4, 10)), [np.cos(angle), np.sin(angle)])
            points = (250 + stroke + rng.normal(0, 3, stroke.shape)).astype(int)
            lines += [f'.SEGMENT DIGIT {number} ? "{number % 10}"', ".COMMENT 8 12  224", ".PEN_DOWN"]
            lines += [*(f" {x:3}  {y:3}" for x, y in points), ".PEN_UP", ".DT 100", ""]
        (tmp_path / f"pendigits-{part}").write_text("\n".join(lines), "utf-8")
    assert figure(run("handwriting.py", tmp_path), "test accuracy") > 90


def test_tagging(run, tmp_path):
    rng = np.random.default_rng(0)
    phrases = [[("The", "DET"), ("saw", "NOUN")], [("we", "PRON"), ("saw", "VERB")], [("!", "PUNCT")]]
    for part in ("train", "test"):
        lines = []
        for _ in range(300):
            words = [word for phrase in rng.integers(3, size=rng.integers(1, 5)) for word in phrases[phrase]]
            lines += ["# text = made up", "1-2\twe've\t_\t_"]
            lines += [*(f"{number}\t{word}\t_\t{tag}" for number, (word, tag) in enumerate(words, 1)), ""]
        (tmp_path / f"en_ewt-ud-{part}.conllu").write_text("\n".join(lines), "utf-8")
    assert figure(run("tagging.py", tmp_path), "test accuracy") > 99


def test_translator(run):
    assert figure(run("translator.py"), "test accuracy") > 80


def test_the_gradient_vanishes_in_the_rnn_and_survives_in_the_lstm(run, tmp_path):
    pytest.importorskip("matplotlib").use("agg")
    rnn, lstm, remembering = map(float, re.findall(r"^\d\S+", run("vanishing.py", tmp_path / "v.png"), re.MULTILINE))
    assert rnn < 1e-6 * lstm
    assert remembering > 0.1
    assert (tmp_path / "v.png").read_bytes().startswith(b"\x89PNG")


def test_the_forecasts_band_holds_most_of_what_was_held_back(run, tmp_path):
    pytest.importorskip("matplotlib").use("agg")
    output = run("forecast.py", tmp_path / "f.png")
    period, error = map(float, re.search(r"^period +(\S+) +(\S+)", output, re.MULTILINE).groups())
    assert ": converged" in output and abs(period - 16) < 2 * error < 2
    assert 85 < figure(output, "in the band") < 100
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")


def test_the_lyapunov_exponents_and_fixed_points(run):
    output = run("dynamics.py")
    largest, smallest = map(float, re.search(r"map: (\S+) and (\S+)", output).groups())
    assert largest == pytest.approx(0.419, abs=0.002)  # rounding picks the orbit, and that moves the last digit
    assert largest + smallest == pytest.approx(np.log(0.3), abs=0.0015)  # each step shrinks areas by b
    resting, chaotic, driven = map(float, re.findall(r"largest exponent ([-+][\d.]+)", output))
    assert resting == pytest.approx(0.5 - 1, abs=0.1)  # the eigenvalues of J fill the unit disc
    assert driven < 0 < chaotic
    at_rest, in_chaos = re.findall(r"found: \[(.*)\]", output)
    assert at_rest == "0" and min(map(int, in_chaos.split(","))) > 0


@pytest.mark.parametrize("name", ["text.py", "speech.py", "handwriting.py", "tagging.py"])
def test_missing_data_gets_a_message(run, name, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        run(name, tmp_path / "absent")
    assert "cannot read" in capsys.readouterr().err
