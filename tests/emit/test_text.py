"""The user's names and words, as they reach generated C and Python."""

import ast
import itertools
import keyword
import re
import subprocess

import numpy as np
import pytest

import rnngen
from rnngen.compiler import pipeline
from rnngen.compiler.emit.text import Namer, comment, docstring
from rnngen.compiler.layout import write_files
from rnngen.compiler.syntax import parse

NAMES = [
    *("E", "I", "N", "S", "gamma", "beta", "y0", "j1", "int", "int_", "linux", "α", "alpha", "ŷ", "yhat", "_", "_X"),
    *("h", "dh", "h0", "h_prev", "h_delay", "h_output", "h_final", "h_now", "h_i", "h_2", "h_forward", "VIEW_h"),
    *("long" * 20 + "a", "long" * 20 + "b", "i", "open", "delays", "row_of", "each", "rows_from", "memory", "ports"),
    *("at", "row", "ROW", "vec", "real", "chunk", "step", "forward", "multiply", "PAD", "LANES", "NAN"),
    *("np", "rng", "values", "seed", "spec", "init", "_model", "_compiled", "Stream", "self", "inputs", "steps"),
]
PROSE = [
    "*/ oops /*",
    '""" oops',
    "{{ 7 * 6 }} {% if %} {#",
    "ends in \\",
    "ends in ??/",
    "*\\\n/",
    "\\N{x} \\u12",
    "\x0c\u2028",
]


def test_c_names_are_distinct_identifiers():
    namer = Namer()
    given = [namer(name) for name in NAMES * 2]
    assert len(set(given)) == len(given)
    assert all(re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) for name in given)


def test_no_c_name_is_a_macro_of_the_headers(tmp_path):
    write_files(pipeline.generate(parse("x[t]: input\nh = x[t]\nreturn h"), "model", "float32"), tmp_path)
    defined = subprocess.check_output(["cc", "-dM", "-E", "model_outputs.c"], cwd=tmp_path, text=True)
    macros = set(re.findall(r"^#define (\w+)(?![\w(])", defined, re.MULTILINE))
    assert "LANES" in macros
    assert sorted(name for name in macros if Namer()(name) in macros) == []


@pytest.mark.thorough
@pytest.mark.parametrize("turn", range(3))
def test_any_name_works_in_any_role(turn, monkeypatch):
    """Building compares every output and gradient with the reference, so two names that met would show."""
    monkeypatch.setenv("CFLAGS", "-O0")
    turned = NAMES[turn:] + NAMES[:turn]
    triples = list(zip(turned[::3], turned[1::3], turned[2::3], strict=False))
    lines = [f"{x}[t]: input[2]\n{w}: param[2, 2]\n{h}[t] = tanh({w} @ {h}[t-1] + {x}[t])" for x, w, h in triples]
    module = rnngen.compile_text("\n".join([*lines, f"return {', '.join(h for *_, h in triples)}"]))
    inputs = {x: np.full(2, number / 100) for number, (x, *_) in enumerate(triples)}
    outputs = module.stream(module.init(seed=1)).step(**inputs)
    for x, _, h in triples:
        np.testing.assert_allclose(outputs[h], np.tanh(inputs[x]), rtol=1e-6)


def test_any_name_works_for_a_size(monkeypatch):
    monkeypatch.setenv("CFLAGS", "-O0")
    names = [*NAMES, "j", "n", "STEP", "index", "sweep", "signgam", "prepare"]
    lines = [f"{name} = 2\nw{number}: param[{name}]" for number, name in enumerate(names)]
    terms = " + ".join(f"sum(w{number})" for number in range(len(names)))
    text = "\n".join([*lines, "x[t]: input[STEP, n]", f"s[t] = tanh(s[t-1] + x[t] * ({terms}))", "return s"])
    module = rnngen.compile_text(text)
    params = module.init(seed=1)
    expected = np.tanh(np.full((2, 2), 0.01) * sum(values.sum() for values in params.values()))
    np.testing.assert_allclose(module.stream(params).step(x=np.full((2, 2), 0.01))["s"], expected, atol=1e-6)


def test_python_names_stay_python():
    names = [name for name in NAMES if not keyword.iskeyword(name)]
    text = "\n".join([*(f"{name}[t]: input" for name in names), f"loss[t] = {' + '.join(names)}"])
    module = ast.parse(pipeline.generate(parse(text), "model", "float32")["__init__.py"])
    (loss,) = (node for node in module.body if getattr(node, "name", None) == "loss")
    assert [argument.arg for argument in loss.args.kwonlyargs] == [*names, "lengths", "state", "threads"]


@pytest.mark.parametrize("prose", PROSE)
def test_prose_stays_text(prose):
    def generated(doc, remark):
        text = f"{doc!r}\nx[t]: input  # {remark}\nh[t] = (h[t-1]  # {remark}\n + x[t])  # {remark}\nreturn h\n"
        files = pipeline.generate(parse(text), "model", "float32")
        code = re.sub(r"^#.*", "", files["model_outputs.c"], flags=re.MULTILINE)
        command = ["cc", "-E", "-P", "-trigraphs", "-Wall", "-Werror", "-xc", "-"]
        return text, ast.parse(files["__init__.py"]), subprocess.check_output(command, input=code.encode()).split()

    text, python, tokens = generated(prose, prose.replace("\n", " "))
    assert tokens == generated("plain", "plain")[2]
    assert ast.get_docstring(python, clean=False).startswith(prose.strip())
    assert text in [node.value for node in ast.walk(python) if isinstance(node, ast.Constant)]


def test_every_short_run_of_special_characters_is_escaped():
    for text in map("".join, itertools.product('*/\\"?\r\n', repeat=4)):
        assert ast.literal_eval(f'"""{docstring(text)}"""') == text
        assert not re.search(r"\*/|/\*|\?\?|[\r\n]|\\$", comment(text)), text
