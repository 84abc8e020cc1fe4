"""Mistakes with layers, imports, loops, indices, gaps, draws and bounds.

In a case, § marks where the caret must point, | starts a new line and ¦ stands for |.
"""

import pytest

from rnngen.compiler.model import analyse
from rnngen.compiler.syntax import parse
from rnngen.errors import ModelError

HEAD = "import lstm\nH = 4\nx[t]: input[3]\ny[t]: input | None\nW: param[H, H]\nb: param[H]\n"
F = "@layer|def f(a):|    s[t] = a[t] + s[t-1]|    return s|"
CELL = "D = 2\nu[t]: input[D]\nc[t] = u[t] + c[t-1]\nreturn c\n"

IMPORTS = {
    "§import lsmt": "did you mean lstm?",
    "§import numpy as np": "only models can be imported",
    "§import torch.nn as nn": "'from . import cell' for cell.rnn beside this file",
    "§from torch import nn": "a model is imported whole",
    "§from . import *": "write 'import lstm'",
    "from . import my§-cell": "such as my_cell",
    "§from . import absent": "cannot read absent.rnn",
    "§from . import gru": "for the shipped model, write 'import gru'",
    "§lstm = lstm(x)": "already defined on line 1",
}
CALLS = {
    "h = tanh(§lstm(x))": "the whole right side",
    "h = §lstm(x)[0]": "the whole right side",
    "h = tanh(§chain(lstm, 2)(x))": "the whole right side",
    "def g(a): return §lstm(a)": "outside any def",
    "§lstm(x)": "name the result",
    "h, c = §lstm(x)": "lstm returns `h`, so the left side needs 1 name, not 2",
    "@layer|def f(a): return a, a|h = §f(x)": "needs 2 names, not 1",
    "h = §lstm(3, 4)": "as in lstm(x, D=",
    "h = §lstm(3, 4)(x)": "made and called at once",
    "h = §lstm.forward(x)": "made and called at once",
    "h = lstm(x, §hidden_size=4)": "H=64",
    "h = lstm(x, H=2, §H=3)": "H is given twice",
    "h = lstm(x, H=§b)": "H is a constant of lstm",
    "h = lstm(§x, D=5)": "this is a vector of 3, but lstm.rnn declares",
    "cell = §lstm(H=4)": "this call is missing x",
    F + "h = §f()": "f(a) is missing a",
    F + "h = f(§z=x)": "f has no argument z",
    F + "h = f(§f)": "f is a layer, which is no value",
    F + "h = f(§h)": "read an earlier one, as in h[t-1]",
    "h = lstm(x)|g = §h.c": "return it from the layer",
    "h = lstm(x)|g = §lstm.W_i": "a claim or the return reads h.W_i",
    "h = lstm(x)|§h.c[0] = 1": "a layer defines its own values",
    "h = lstm(x)|return §h.cc": "did you mean h.c?",
    "h = §reverse(lstm(x))": "as in h = reverse(f)(x)",
    "h = reverse(§tanh)(x)": "take a layer by its name",
    "h = §chain(lstm)(x)": "is missing n",
    "h = chain(lstm, §-1)(x)": "at least 0",
    "h = §chain(lstm, 0)()": "a chain of no layers returns its leading arguments",
    "@layer|def f(a): return a, a|h, g = §chain(f, 2)(x)": "too few arguments to be fed them",
}
BODIES = {
    "@layer|def f(a):|    r = §f(a)|    return r": "a layer cannot be recursive",
    "@layer|def f(a): return §f(a)": "a layer cannot be recursive",
    "@layer|def f(a):|    r = §g(a)|    return r|@layer|def g(a):|    r = f(a)|    return r": "itself, through g",
    "@layer|def f(a): return a + §x|h = f(b)": "pass it as an argument",
    "@layer|def f(a):|    §a = tanh(a)|    return a": "give each value a name of its own",
    "@layer|§def f(a):|    r = a": "needs a 'return'",
    "@layer|§def f(a): return ()": "needs a 'return'",
    "@layer|def f(a):|    §z: input|    return a": "no inputs of its own",
    "@layer|def f(a):|    §loss = a|    return a": "names the model's loss",
    "@layer|def f(a):|    §assert a == a|    return a": "a claim stands outside",
    "@layer|def f(self, a):|    §self.W = 1|    return a": "with no 'self.'",
    "@§layer()|def f(a): return a": "only @layer",
    "§class Cell(nn.Module): pass": "a def under @layer",
    "def f(a):|    §V: param[3]|    return a": "put @layer above it",
}
LOOPS = {
    "def f(a):|    for k in range(§a): a += 1|    return a|h = f(b)": "must be a constant whole number",
    "def f(a):|    for k in range(§T): a += 1|    return a|h = f(b)": "must be a constant whole number",
    "def f(a):|    for k in §range(0, 3, 0): a += 1|    return a|h = f(b)": "cannot be 0",
    "def f(a):|    §for k in a: a += k|    return a": "for k in range(n)",
    "def f(a):|    §while a: a -= 1|    return a": "for k in range(n)",
    "def f(a):|    §if a > 0: a = 1|    return a": "choose with where",
    "def f(a):|    for §t in range(3): a += 1|    return a": "'t' is the step",
    "def f(a):|    for k in range(3): §a[k] = 1|    return a": "assigns plain names",
    "def f(a):|    for k in range(5): a += §b[k]|    return a|h = f(b)": "outside a vector of 4",
    "h = §[b[k] for k in range(3)]": "no comprehensions",
    "h = §range(3)": "arange(n)",
}
INDICES = {
    "h = §x[t][argmax(b)]": "can reach 3, which is out of range for an axis of 3",
    "h = §one_hot(argmax(b), 3)": "out of range for 3 classes",
    "h = b[§argmax(b) + 1]": "with no arithmetic on it",
    "h = b[§b[0]]": "come from argmax or sample",
    "h = b[§b > 0]": "a test cannot pick elements",
    "mask = §not b|h = b[mask]": "a test cannot pick elements",
    "h = x[§argmax(b)]": "x is a series",
    "h = §b[t % 4]": "t is never an element's index",
    "h = one_hot(argmax(b), §num_classes=4)": "write K=",
    "h = §b.shape[1]": "has no axis 1",
}
GAPS_AND_DRAWS = {
    "h = §observed(x[t])": "input[N] | None",
    "h = §observed(2 * y[t])": "apply observed to the input",
    "z[t]: onehot[3]|h = §observed(z[t])": "onehot[K] | None",
    "h = §y[t] is None": "observed(y[t])",
    "h = §y[t] == None": "observed(y[t])",
    "z[t]: §Optional[input[3]]": "input[N] | None",
    "z[t]: §None ¦ input": "input[N] | None",
    "z[t]: input = §None": "ends in '| None'",
    "V: §param ¦ None": "only an input can have gaps",
    "h = dropout(b, §p=0.5)": "write rate=",
    "h = dropout(b, 0.5, §training=True)": "the call of the model",
    "h = §dropout(b, 50)": "from 0 to 1",
    "h = §sample(W)": "needs an axis",
    "V: param[2] = §noise(2)": "normal(std)",
    "h = noise(3)|§seed: input|return h": "give the input another name",
}
BOUNDS = {
    "§V: param(min=1, max=0)": "its min is above its max",
    "§V: param(min=1) = 0": "its initial value is outside them",
    "V: §param(0, 1)": "param[3](min=0, max=1)",
    "V: param(§low=0)": "bounds are min and max",
    "V: §param(min=0)[3]": "after its sizes",
    "V: param[3, §min=0]": "bounds follow the sizes",
    "V: param(min=§b)": "one constant number",
    "V: fixed(§min=0)": "only a param has bounds",
}
STEPS = {
    "s[t] = s[t-2]|s[§-2:0] = 1": "end with step 0",
    "s[t] = s[t-2]|s[§:1] = 1": "s[-3:1] for several",
    "s[t] = s[t+2]|s[§T+1:T+3] = 1": "only steps before the first",
    "s[t] = s[t-2] + b|s[-1:1] = §W": "it needs a row for each",
    "s[t] = s[t-4] + b|s[-3:1] = §b": "one number for each step, or the value of every step",
    "s[t] = s[t-2]|s[-1:1] = 1|§s[0] = 2": "already given on line 8",
    "s[t] = s[t+1]|s[T+1] = where(§t < T, 1, 0)": "a boundary value cannot change with t",
    "V: param[§t]": "a size must be a constant",
}
CASES = IMPORTS | CALLS | BODIES | LOOPS | INDICES | GAPS_AND_DRAWS | BOUNDS | STEPS


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def error_of(text):
    with pytest.raises(ModelError) as caught:
        analyse(parse(text, "m.rnn"))
    return caught.value


def importing(name):
    return f"from . import {name}\nx[t]: input[3]\nh = {name}(x)\nreturn h\n"


@pytest.mark.parametrize("case", CASES, ids=ascii)
def test_a_mistake_is_located_and_explained(case):
    text = HEAD + case.replace("|", "\n").replace("¦", "|") + ("\n" if "|return" in case else "\nreturn b\n")
    before = text[: text.index("§")].split("\n")
    error = error_of(text.replace("§", ""))
    assert CASES[case] in error.message
    assert str(error.span) == f"m.rnn:{len(before)}:{len(before[-1]) + 1}"


@pytest.mark.parametrize("rows", ["b[:, None]", "b[None] * ones(4, 1)"])
def test_both_ways_to_say_what_a_vector_of_steps_means_are_accepted(rows):
    assert list(analyse(parse(HEAD + f"s[t] = s[t-4] + b\ns[-3:1] = {rows}\nreturn s")).outputs) == ["s"]


def test_looking_for_gaps_as_for_nan_is_a_warning():
    (warning,) = parse("y[t]: input | None\nh = (y != y) + (y[t] != y[t-1])\nreturn h", "m.rnn").warnings
    assert warning.startswith("m.rnn:2:6: warning") and "observed(y[t])" in warning


@pytest.mark.parametrize(
    ("saved", "place", "message"),
    [
        (CELL.replace("u[t] +", "quux +").encode(), "cell.rnn:3:8", "unknown name 'quux'"),
        (CELL.replace("u[t] +", "eye(2) @ u[t] +").encode(), "cell.rnn:3:8", "the inner sizes 2 and 3 differ"),
        (CELL.replace("u[t] +", "(u[t] +").encode(), "cell.rnn:3:8", "never closed"),
        (CELL.replace("u[t] +", "quux +").replace("\n", "\r\n").encode("utf-8-sig"), "cell.rnn:3:8", "name 'quux'"),
        (CELL.encode("utf-16"), "cell.rnn:1:1", "save the file as UTF-8"),
        (b"\nimport absent\n", "cell.rnn:2:1", "no shipped model is named absent"),
        (b"", "m.rnn:3:5", "cell returns nothing"),
    ],
)
def test_a_mistake_in_an_imported_file_is_located_there(folder, saved, place, message):
    (folder / "cell.rnn").write_bytes(saved)
    error = error_of(importing("cell"))
    assert str(error.span) == place and message in error.message


def test_a_mistake_in_an_imported_file_names_the_call(folder):
    (folder / "cell.rnn").write_text(CELL.replace("u[t] +", "quux +"))
    assert str(error_of(importing("cell"))).endswith("m.rnn:3:5: in h, which is called here")


def test_a_circular_import_names_the_circle(folder):
    (folder / "first.rnn").write_text("from . import second\n" + CELL)
    (folder / "second.rnn").write_text("\nfrom . import first\n" + CELL)
    circle = "first.rnn imports second.rnn imports first.rnn"
    assert str(error_of(importing("first"))).startswith(f"second.rnn:2:1: this import is circular: {circle}\n")


def test_a_file_beside_the_model_is_not_taken_for_a_shipped_one(folder):
    (folder / "cell.rnn").write_text(CELL)
    assert "write 'from . import cell'" in error_of("import cell").message


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cell", "\ufeff" + CELL.replace("\n", "\r\n")),
        ("cell", CELL.replace("\n", "\r")),
        ("cell", CELL.rstrip()),
        ("cell", f'"""\n# ///\n"""\n{CELL}# a page\f and a line\u2028 break\n'),
        ("ячейка", CELL),
        ("\N{MICRO SIGN}_law", CELL),
        ("e\N{COMBINING ACUTE ACCENT}cho", CELL),
    ],
    ids=ascii,
)
def test_an_import_is_read_as_it_was_saved_and_then_needs_no_file(folder, name, text):
    (folder / f"{name}.rnn").write_bytes(text.encode())
    source = parse(importing(name), "m.rnn")
    (folder / f"{name}.rnn").unlink()
    again = parse(source.text, "m.rnn")
    assert list(source.equations) == list(again.equations) == ["h.u", "h.c", "h"]
    assert again.text == source.text
