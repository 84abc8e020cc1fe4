"""The committed package is what the compiler writes today, and the links in the docs hold."""

import re
from pathlib import Path

from rnngen.compiler import pipeline
from rnngen.compiler.builder.locate import read_model
from rnngen.compiler.syntax import parse
from rnngen.explain import explain

ROOT = Path(__file__).resolve().parent.parent


def test_the_committed_sources_are_current():
    model = read_model("elman")
    files = pipeline.generate(parse(model.text, model.file), model.name, "float32")
    package = ROOT / "generated" / "elman"
    paths = (path for path in package.rglob("*") if path.suffix in (".c", ".h", ".py"))
    committed = {path.relative_to(package).as_posix(): path.read_text("utf-8") for path in paths}
    assert committed == files, "run `rnngen build` and commit"


def test_the_readmes_backward_line_is_derived_from_its_equations():
    model, line = re.search(
        r"```rnn\n(.*?)```.*?```text\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S
    ).groups()
    assert line in explain(parse(model)).text()


def test_links_in_the_docs_lead_somewhere():
    pages = [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")]
    prose = {page: re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL) for page in pages}
    anchors = {
        page: {
            "",
            *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", text)),
        }
        for page, text in ((page, page.read_text("utf-8")) for page in pages)
    }
    links = [
        (page, *link) for page, text in prose.items() for link in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)]*)", text)
    ]
    assert links
    for page, path, anchor in links:
        target = (page.parent / path).resolve() if path else page
        assert target.exists() and anchor in anchors.get(target, {""}), (page.name, path, anchor)
