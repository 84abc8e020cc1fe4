"""The committed package is what the compiler writes today, and the links in the docs hold."""

import re
from pathlib import Path

from rnngen.compiler import pipeline
from rnngen.compiler.builder.locate import read_model
from rnngen.compiler.syntax import parse

ROOT = Path(__file__).parent.parent


def test_the_committed_sources_are_current():
    model = read_model("elman")
    files = pipeline.generate(parse(model.text, model.file), model.name, "float32")
    package = ROOT / "generated" / "elman"
    paths = (path for path in package.rglob("*") if path.suffix in (".c", ".h", ".py"))
    committed = {path.relative_to(package).as_posix(): path.read_text("utf-8") for path in paths}
    assert committed == files, "run `rnngen build` and commit"


def test_links_in_the_docs_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    prose = {page: re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL) for page in pages}
    links = [(page, link) for page, text in prose.items() for link in re.findall(r"\]\((?!http|#)([^)#\s]+)", text)]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
