"""The Python examples of each page run in order, in a fresh process that has only what the page gives it."""

import doctest
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rnngen.cli import main

ROOT = Path(__file__).parent.parent
EXAMPLE = re.compile(r"^```(python|pycon)\n(.*?)^```", re.DOTALL | re.MULTILINE)
ESTIMATE = re.compile(r"^```text\n(model: converged.*?)^```", re.DOTALL | re.MULTILINE)  # as an example prints it
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if EXAMPLE.search(page.read_text("utf-8"))
]
OPTIONAL = {"torch": r"\b(import|from) torch|rnngen\.torch", "matplotlib": r"\bmatplotlib|rnngen\.plot"}
# What a page says in words about its examples' results.
OUTCOMES = {
    "README.md": "assert np.mean((guess - waves[:1, 1:]) ** 2) < 0.05",
    "timeseries.md": "assert result.converged and abs(exponent - 0.419) < 0.002 and (np.diff(band) > 0).all()",
    "training.md": "assert min(history.validation_loss) < 0.02",
}


def script_of(page):
    """The examples, each on the lines that it has in the page, so that a traceback points there."""
    text, script = page.read_text("utf-8"), ""
    for example in EXAMPLE.finditer(text):
        script += "\n" * (text.count("\n", 0, example.start(2)) - script.count("\n"))
        script += example[2] if example[1] == "python" else doctest.script_from_examples(example[2])
    return script + OUTCOMES.get(page.name, "")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    script = script_of(page)
    for package, use in OPTIONAL.items():
        if re.search(use, script) and not importlib.util.find_spec(package):
            pytest.skip(f"needs {package}")
    monkeypatch.chdir(tmp_path)
    if "from generated import" in script:
        assert main(["build"]) == 0
    Path(page.name).write_text(script, "utf-8")
    environment = os.environ | {"MPLBACKEND": "agg"}
    result = subprocess.run([sys.executable, page.name], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for shown in ESTIMATE.findall(page.read_text("utf-8")):
        assert shown in result.stdout
