"""docs/language.md says what the code does: its examples build, and its tables match their sources."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest

import rnngen
from rnngen import limits
from rnngen.compiler.ir.ops import bare
from rnngen.compiler.model import analyse
from rnngen.compiler.reference import Reference
from rnngen.compiler.stabilise import stabilise
from rnngen.compiler.syntax import parse
from rnngen.compiler.syntax.vocabulary import CALLABLE, IN_INITIALISERS, RESERVED

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/language.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"```rnn\n([^`]*)```(?:\n\n```text\n([^`]*)\n```)?", PAGE)  # each with the error shown after it
EXAMPLES = [text for text, _ in BLOCKS if text.startswith('"""')]
EXCERPTS = [text for text, error in BLOCKS if not error and text not in EXAMPLES]
MISTAKES = [(text, error) for text, error in BLOCKS if error]
RESULT = re.compile(r"^(\w+).*  # ([\d\[].*)", re.MULTILINE)  # a name, and the value in its comment
INPUTS = {"x": [[1.0, 2.0, 3.0]], "y": [[1.0, np.nan, 3.0]]}  # as the page gives them


def table(heading):
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in re.findall(r"^\| `.*", section, re.MULTILINE)]


@pytest.mark.filterwarnings("error::rnngen.ModelWarning")
@pytest.mark.parametrize("text", EXAMPLES, ids=lambda text: text[3:25])
def test_an_example_builds(text):
    model = rnngen.compile_text(text)  # raises unless it agrees with the reference
    declared = parse(text).declarations.values()
    assert set(model.init(seed=0)) == {d.name for d in declared if d.kind in ("param", "fixed")}


@pytest.mark.parametrize("text", EXCERPTS, ids=lambda text: text.splitlines()[-1][:25])
def test_an_excerpt_has_the_values_in_its_comments(text):
    shown = dict(RESULT.findall(text))
    source = parse(f"{text}unused = 0\nreturn {', '.join(shown) or 'unused'}")
    analyse(source)
    if shown:
        inputs = {name: INPUTS[name] for name in source.declarations}
        outputs = Reference(source).forward({}, **inputs, lengths=[3]).outputs
        for name, value in shown.items():
            assert np.shape(outputs[name][0]) == np.shape(ast.literal_eval(value)), name
            np.testing.assert_allclose(outputs[name][0], ast.literal_eval(value), err_msg=name)


@pytest.mark.parametrize(("text", "error"), MISTAKES, ids=[error[:25] for _, error in MISTAKES])
def test_a_mistake_gets_the_error_shown(text, error):
    with pytest.raises(rnngen.ModelError) as raised:
        analyse(parse(f"{text}return x", "my.rnn"))
    assert str(raised.value).splitlines()[0] == error


def test_the_examples_call_every_function():
    called = set(re.findall(r"(\w+)\(", "".join(EXAMPLES)))
    assert {*CALLABLE, *IN_INITIALISERS} - called == set()


def test_the_functions_that_a_name_may_hide_are_listed():
    listed = re.search(r"except for `([^`]*)`, which your own definition shadows", PAGE)
    assert set(listed[1].split()) == set(CALLABLE) - RESERVED


def test_each_listed_rewrite_happens():
    rows = table("Stable forms")
    assert rows
    for spellings, stable in rows:
        for written in re.findall("`(.*?)`", spellings):
            model = analyse(parse(f"a: input[3]\nb: input[3]\np = {written}\nq = {stable.strip('`')}\nreturn p, q"))
            assert bare(stabilise(model).values["p"]) is bare(model.values["q"]), written


def test_the_catalogue_is_listed_with_its_docstrings():
    shipped = {path.stem: parse(path.read_text(encoding="utf-8")).doc for path in ROOT.glob("rnngen/models/*.rnn")}
    listed = {name.strip("`"): purpose for name, purpose in table("The catalogue")}
    assert listed == {name: doc.splitlines()[0] for name, doc in shipped.items()}


def test_every_limit_is_listed_with_its_value():
    listed = {name.strip("`"): int(value.replace(",", "")) for name, value, _ in table("Limits")}
    assert listed == {name: value for name, value in vars(limits).items() if name.isupper()}
