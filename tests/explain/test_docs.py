"""docs/bptt.md shows what the product gives today."""

import doctest
import re
from pathlib import Path

import pytest

from rnngen import cli
from rnngen.compiler import pipeline
from rnngen.compiler.builder.locate import read_model
from rnngen.compiler.syntax import parse
from rnngen.explain import explain
from rnngen.proof import prove

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "bptt.md"


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("block", blocks("console"), ids=lambda block: block.split()[2])
def test_commands_print_what_is_shown(block, capsys, monkeypatch):
    command, shown = block.split("\n", 1)
    monkeypatch.chdir(ROOT)
    cli.main(command.split()[2:])
    printed = capsys.readouterr().out
    for excerpt in re.split(r"^\.\.\.\n", shown, flags=re.MULTILINE):
        assert excerpt in printed, f"run `{command[2:]}` and copy the new lines into docs/bptt.md"


def test_the_quoted_c_is_generated():
    generated = pipeline.generate(parse(read_model("elman").text, "elman.rnn"), "elman", "float32")["elman_loss.c"]
    quoted = "".join(blocks("c")).splitlines()
    assert quoted
    assert set(quoted) <= {line.strip() for line in generated.splitlines()}, (
        "run `rnngen build`, find `dh_pre` in generated/elman/elman_loss.c, and copy the new lines into docs/bptt.md"
    )


def test_the_hand_written_pass_and_its_slip_are_as_shown():
    (equations,), (shown,) = blocks("rnn"), blocks("report")
    text = (ROOT / "examples" / "backward.rnn").read_text(encoding="utf-8")
    report = prove(parse(text.replace("Whh.T", "Whh")))
    assert equations in text and shown in str(report) and "4 refuted" in str(report)


def test_the_lines_for_heads_are_derived(kit):
    (block,) = blocks("text")
    assert set(block.splitlines()) <= set(explain(parse(kit.AWKWARD["heads"])).claims())


def test_the_python_session():
    failed, tried = doctest.testfile(str(PAGE), module_relative=False, encoding="utf-8")
    assert tried and not failed
