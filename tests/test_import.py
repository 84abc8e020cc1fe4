"""`import rnngen` is light, and is all that the docs' dotted names need."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import rnngen

ROOT = Path(__file__).parents[1]


def in_a_fresh_process(code):
    subprocess.run([sys.executable, "-c", f"import sys, rnngen\n{code}"], check=True)


def test_importing_loads_nothing_heavy():
    in_a_fresh_process("assert not {'numpy', 'scipy', 'sympy', 'torch', 'jinja2'} & set(sys.modules)")


@pytest.mark.parametrize("name", ["training.Adam", "proof.prove", "limits.FILE_BYTES"])
def test_a_submodule_needs_no_import_of_its_own(name):
    in_a_fresh_process(f"rnngen.{name}")


def test_every_dotted_name_in_the_docs_exists_without_torch_being_loaded():
    text = "".join(page.read_text("utf-8") for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")))
    names = set(re.findall(r"(?<![\w/])rnngen\.(?!torch)\w+(?:\.\w+)*", text))
    in_a_fresh_process("\n".join([*sorted(names), "assert 'torch' not in sys.modules"]))


@pytest.mark.parametrize("name", ["nothing", "__main__", "training.nothing"])
def test_other_names_are_missing(name):
    assert not hasattr(rnngen, name)
