"""The output that docs/proofs.md shows is what `rnngen check` prints."""

import re
from pathlib import Path

import pytest

from rnngen.compiler.syntax import parse
from rnngen.proof import check, prove

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "proofs.md").read_text("utf-8")


def test_the_misprint_is_refuted_as_the_docs_show():
    report = check(ROOT / "examples" / "misprint.rnn")
    assert [claim.status for claim in report.claims] == ["refuted", "proved"]
    assert f"$ rnngen check examples/misprint.rnn\n{report}\n```" in PAGE


@pytest.mark.parametrize("text", re.findall(r"```rnn\n(.*?)```", PAGE, re.DOTALL), ids=lambda text: text.split("\n")[0])
def test_each_claim_gets_the_verdict_in_its_comment(text):
    shown = re.findall(r"^assert .*  # (.*)", text, re.MULTILINE)
    claims = prove(parse(text)).claims
    assert shown == [f"proved {claim.details[0]}" if claim.status == "proved" else claim.status for claim in claims]
