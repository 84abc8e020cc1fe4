"""The output that docs/proofs.md shows is what `rnngen check` prints."""

from pathlib import Path

from rnngen.proof import check

ROOT = Path(__file__).parents[2]


def test_the_misprint_is_refuted_as_the_docs_show():
    report = check(ROOT / "examples" / "misprint.rnn")
    assert [claim.status for claim in report.claims] == ["refuted", "proved"]
    assert f"$ rnngen check examples/misprint.rnn\n{report}\n```" in (ROOT / "docs" / "proofs.md").read_text("utf-8")
