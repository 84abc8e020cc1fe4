"""The output that docs/proofs.md shows is what `rnngen check` prints."""

import re
from pathlib import Path

from rnngen.compiler.syntax import parse
from rnngen.proof import check, prove

ROOT = Path(__file__).parents[2]


def test_the_misprint_is_refuted_as_the_docs_show():
    report = check(ROOT / "examples" / "misprint.rnn")
    assert [claim.status for claim in report.claims] == ["refuted", "proved"]
    assert f"$ rnngen check examples/misprint.rnn\n{report}\n```" in (ROOT / "docs" / "proofs.md").read_text("utf-8")


def test_the_sensitivity_that_the_docs_show_is_proved():
    lines = re.search(r"```text\n(.*?)```", (ROOT / "docs" / "proofs.md").read_text("utf-8"), re.DOTALL)[1]
    assert prove(parse(f"r[t]: input\nw: param\na: param\nb: param\n{lines}")).ok
