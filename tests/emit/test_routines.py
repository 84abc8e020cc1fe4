"""Routines with repeats and strides, in a package and in an export. Both are verified against the reference."""

import numpy as np

import rnngen
from rnngen.compiler import pipeline
from rnngen.compiler.builder.package import build_package
from rnngen.compiler.schedule import Target
from rnngen.compiler.schedule.work import Kind, Routine
from rnngen.compiler.syntax import parse

MODEL = """
x[t]: input[3, 20, 18]
word[t]: onehot[6]
A: param[3, 70, 20]
B: param[3, 20, 17]
E: param[20, 6]
K: param[4, 3, 2, 3]
h[0] = zeros(3, 20)
u[t] = tanh(einsum("hij,hj->hi", A, h[t-1] + x[t][:, :, 0]))
S[t] = 0.5 * S[t-1] + tanh(transpose(x[t], (0, 2, 1)) @ (B * u[t][:, :20, None])) / 8
h[t] = tanh(u[t][:, 50:] + (E @ word[t])[None, :] + sum(S[t], axis=(1, 2))[:, None] / 100)
m[t] = cumsum(S[t][:, ::-1, ::2], axis=1)
g[t] = tanh(conv(x[t], K, padding=1))
return h, m, g
"""


def test_the_model_has_repeated_routines():
    plan = pipeline.program_of(pipeline.models_of(parse(MODEL))[1], "outputs", Target("float32")).plan
    repeated = {item.kind for item in plan.work if isinstance(item, Routine) and item.repeats}
    assert repeated >= {Kind.PACK, Kind.PRODUCT, Kind.MATMUL, Kind.OUTER_SUM, Kind.CUMSUM}


def test_in_a_package(tmp_path):
    report = build_package(parse(MODEL), "m", "float32", tmp_path / "m")
    assert not report.unconfirmed
    assert max(report.errors.values()) < 1e-4


def test_in_an_export(tmp_path):
    (tmp_path / "m.rnn").write_text(MODEL)
    rng = np.random.default_rng(0)
    params = (each for each in parse(MODEL).declarations.values() if each.kind == "param")
    weights = {each.name: rng.uniform(-0.2, 0.2, each.shape).astype("f4") for each in params}
    errors = rnngen.export(tmp_path / "m.rnn", weights, tmp_path / "out").errors
    assert errors.keys() == {"h", "m", "g"}
    assert max(errors.values()) < 1e-4
