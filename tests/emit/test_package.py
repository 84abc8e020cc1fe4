"""The files of a generated package."""

import os
import re
import subprocess
import sys

import pytest

from rnngen.compiler import pipeline
from rnngen.compiler.builder.locate import read_model
from rnngen.compiler.syntax import parse
from tests.module.support import CAUSAL, LAYERED


def test_the_c_shows_each_equation_above_its_code():
    code = pipeline.generate(parse(CAUSAL), "model", "float32")["model_loss.c"].partition("#include")[2]
    assert "/* h[t] = gain * tanh(c[t]) */\nstatic void h_forward(" in code
    assert "/* backward through p[t] = softmax(V @ h[t]) */\nstatic void p_backward(" in code
    assert "/* backward through h[t] = gain * tanh(c[t]) */" in code


@pytest.fixture(scope="module")
def elman():
    return pipeline.generate(parse(read_model("elman").text), "elman", "float32")["elman_loss.c"].partition("#include")[
        2
    ]


def test_each_equation_has_its_backward_pass_beside_it(elman):
    functions = re.findall(r"^static void (\w+)", elman, re.MULTILINE)
    for name in ("h", "o"):
        assert functions[functions.index(f"{name}_forward") + 1] == f"{name}_backward"
    assert functions.index("h_backward") < functions.index("o_forward") < functions.index("loss_forward")
    assert not [name for name in functions if re.search(r"\d", name)]


def test_the_computation_shows_sizes_by_name_and_no_bookkeeping(elman):
    code = re.sub(r"/\*.*?\*/", "", elman, flags=re.DOTALL)
    assert set(re.findall(r"\b\d+\b", code)) <= {"0", "1"}
    assert "i < H" in code
    assert set(re.findall(r"at->(\w+)", code)) == {"gradients"}
    assert not re.search(r"team_wait|\(void\)|STRIDE", code)


def test_a_size_from_constants_too_large_for_c_is_a_number():
    text = "N = 10**12\nM = 10**11\nx[t]: input[N // M]\nh[t] = h[t-1] + x[t]\nreturn h"
    files = pipeline.generate(parse(text), "model", "float32")
    assert "i < 10;" in files["model_outputs.c"]
    assert str(10**11) not in files["model_outputs_memory.h"]


def test_the_c_does_not_grow_with_the_heads():
    text = """
    x[t]: input[NH, 16]
    W: param[NH, 16, 16]
    h[t] = tanh(einsum("hij,hj->hi", W, h[t-1]) + x[t])
    h[0] = zeros(NH, 16)
    return h
    """.replace("\n    ", "\n")
    few, many = (pipeline.generate(parse(f"NH = {n}{text}"), "m", "float32")["m_outputs.c"] for n in (2, 32))
    assert few.partition("#include")[2] == many.partition("#include")[2]
    assert "INDEPENDENTLY" in many


@pytest.mark.parametrize("folder", ["some/where/", "some//where//", "./", os.path.join("some", "")])
def test_the_sources_are_the_same_in_every_folder(folder):
    """The message that it cannot stream names the imported file. Windows takes either separator."""
    cell = "# /// ./cell.rnn\n#| x[t]: input\n#| y[t] = x[t+1]\n#| return y\n# ///\n"
    text = f"{cell}from . import cell\nx[t]: input\ny = cell(x)\nreturn y"
    here, there = (pipeline.generate(parse(text, f"{each}m.rnn"), "m", "float32") for each in ("", folder))
    assert "cell.rnn:2:" in here["__init__.py"] and here == there


def test_the_sources_are_the_same_in_every_process():
    script = """if True:
        import sys
        from rnngen.compiler import pipeline, syntax
        print(ascii(pipeline.generate(syntax.parse(sys.argv[1]), "model", "float32")))
    """
    found = subprocess.check_output([sys.executable, "-c", script, LAYERED], env=os.environ | {"PYTHONHASHSEED": "1"})
    assert found.decode().strip() == ascii(pipeline.generate(parse(LAYERED), "model", "float32"))
