"""Work that a model repeats is compiled once, and work that only looks alike is not taken for it."""

import random
import re
from importlib import resources

import numpy as np
import pytest

from rnngen.compiler import pipeline
from rnngen.compiler.builder.load import load_package
from rnngen.compiler.builder.locate import read_model
from rnngen.compiler.builder.package import build_package
from rnngen.compiler.emit import kernels
from rnngen.compiler.emit.forms import form_of
from rnngen.compiler.schedule import Target
from rnngen.compiler.syntax import parse
from tests.random_models.generator import random_model
from tests.random_models.run import UNOPTIMISED

LAYER = """
U{n}: param[2, 9, H]
R{n}: param[2, 9, 9]
V{n}: param[H, 18]
b{n}: param[2, 9]
g{n}: param[H] = 1
s{n}[t] = tanh(U{n} @ norm(h{below}[t], g{n}) + einsum("hij,hj->hi", R{n}, s{n}[t-2]) + b{n})
h{n}[t] = h{below}[t] + V{n} @ reshape(cumsum(s{n}[t], axis=1), -1) / 9
"""


def stack(layers):
    head = "H = 20\nh0[t]: input[H]\ny[t]: input[H]\ndef norm(v, g):\n    return g * v / sqrt(mean(v**2) + 0.1)\n"
    body = "".join(LAYER.format(n=n + 1, below=n) for n in range(layers))
    return parse(f"{head}{body}loss[t] = sum((h{layers}[t] - y[t])**2)\nreturn h{layers}")


def kernel_count(source):
    header = pipeline.generate(source, "m", "float32").get("m_kernels.h", "")
    return len(re.findall(r"^work_on_given \w+;", header, re.MULTILINE))


def test_more_layers_need_no_more_kernels():
    few, many = kernel_count(stack(12)), kernel_count(stack(24))
    assert 0 < many <= few + 4  # the loops that copy all the vectors of weights do grow


@pytest.mark.parametrize("name", ["elman", "lstm", "rwkv7"])
def test_a_small_model_has_none(name):
    assert kernel_count(parse(read_model(name).text)) == 0


def test_kernels_change_no_bit(tmp_path, monkeypatch):
    x, y = np.random.default_rng(0).standard_normal((2, 40, 7, 20))
    monkeypatch.setattr(kernels, "_FILE_ACCESSES", 60)
    results = []
    for name, least in (("plain", 10**9), ("with_kernels", 0)):
        monkeypatch.setattr(kernels, "LEAST_SAVING", least)
        assert not build_package(stack(3), name, "float32", tmp_path / name).unconfirmed
        module = load_package(tmp_path / name, f"test_{name}")
        result = module.loss_and_grad(module.init(seed=0), h0=x, y=y, lengths=np.arange(40) % 8, threads=2)
        results.append((result.loss, result.grads, dict(result.state)))
    assert not list(tmp_path.glob("plain/*kernels*"))
    assert len(list(tmp_path.glob("with_kernels/*kernels*.c"))) > 1
    np.testing.assert_equal(*results)


@pytest.mark.parametrize("number", [0, 2, 4, 5])
def test_a_random_model_is_verified_with_kernels(number, tmp_path, monkeypatch):
    monkeypatch.setattr(kernels, "LEAST_SAVING", 0)
    monkeypatch.setenv("CFLAGS", UNOPTIMISED)
    model = random_model(random.Random(number))
    build_package(parse(model.text), "m", model.dtype, tmp_path / "m")
    assert (tmp_path / "m" / "m_kernels.h").exists()


def keys(equation, names="abh"):
    a, b, h = names
    text = f"{a}[t]: input[4, 16]\n{b}[t]: input[4, 16]\n{h}[t] = {equation.format(a=a, b=b, h=h)}\nreturn {h}"
    plan = pipeline.program_of(pipeline.models_of(parse(text))[1], "outputs", Target("float32")).plan
    return [form_of(item).key for phase in plan.forward for item in phase.work]


BASE = "2 * {h}[t-1] - {a}[t][:, :8] * {b}[t][:, :8] * {a}[t][:, 8:]"


def test_names_are_no_part_of_a_form():
    assert keys(BASE) == keys(BASE, names="pqr")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2 *", "3 *"),
        (" - ", " + "),
        ("t-1", "t-2"),
        ("[:, 8:]", "[:, 7:15]"),
        ("[:, 8:]", "[:, ::2]"),
        ("{a}[t][:, 8:]", "{b}[t][:, 8:]"),
    ],
)
def test_all_else_is(old, new):
    assert keys(BASE) != keys(BASE.replace(old, new))


def test_kernels_have_the_headers_of_a_program():
    templates = resources.files("rnngen.compiler") / "templates"
    texts = [(templates / name).read_text("utf-8") for name in ("memory.h.j2", "kernels.c.j2")]
    of_program, of_kernels = (re.findall(r"for header in \[.*?\]", text, re.DOTALL) for text in texts)
    assert of_program == of_kernels != []
