"""The files of a generated package."""

import os
import subprocess
import sys

from rnngen import pipeline
from rnngen.syntax import parse
from tests.module.support import CAUSAL, LAYERED


def test_the_c_shows_each_equation_above_its_code():
    code = pipeline.generate(parse(CAUSAL), "model", "float32")["model_loss.c"].partition("#include")[2]
    for equation in ("h[t] = gain * tanh(c[t])", "p[t] = softmax(V @ h[t])"):
        assert f"/* {equation} */" in code
    assert "/* backward through h[t] = gain * tanh(c[t]) */" in code


def test_the_sources_are_the_same_in_every_process():
    script = """if True:
        import sys
        from rnngen import pipeline, syntax
        print(ascii(pipeline.generate(syntax.parse(sys.argv[1]), "model", "float32")))
    """
    found = subprocess.check_output([sys.executable, "-c", script, LAYERED], env=os.environ | {"PYTHONHASHSEED": "1"})
    assert found.decode().strip() == ascii(pipeline.generate(parse(LAYERED), "model", "float32"))
