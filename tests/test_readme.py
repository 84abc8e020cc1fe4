"""The README's code runs, and the committed package is what the compiler writes today."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from rnngen import pipeline
from rnngen.build.locate import read_model
from rnngen.cli import main
from rnngen.syntax import parse

ROOT = Path(__file__).parent.parent
FIRST_CALLS, OWN_EQUATIONS = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)


def test_the_built_package_is_called_as_shown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["build"]) == 0
    script = f"{FIRST_CALLS}\nprint(outputs['yhat'].shape, grads['W'].shape)"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout.strip() == "(8, 20, 65) (128, 128)"


def test_own_equations_are_trained():
    names = {}
    exec(OWN_EQUATIONS, names)
    assert np.mean((names["guess"] - names["waves"][:1, 1:]) ** 2) < 0.05


def test_the_committed_sources_are_current():
    model = read_model("elman")
    files = pipeline.generate(parse(model.text, model.file), model.name, "float32")
    committed = (path for path in (ROOT / "generated" / "elman").iterdir() if path.suffix in (".c", ".h", ".py"))
    assert {path.name: path.read_text("utf-8") for path in committed} == files, "run `rnngen build` and commit"


def test_links_in_the_docs_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    prose = {page: re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL) for page in pages}
    links = [(page, link) for page, text in prose.items() for link in re.findall(r"\]\((?!http|#)([^)#\s]+)", text)]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
