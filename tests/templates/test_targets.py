"""Generated C under sanitizers and on other instruction sets. targets.py does the same for many more models."""

import re

import pytest

from rnngen import VerificationError
from rnngen.compiler import pipeline
from rnngen.compiler.layout import write_files
from rnngen.compiler.syntax import parse
from rnngen.compiler.verification.verifier import Verifier
from tests.module.test_layouts import MODELS
from tests.templates.targets import DRIVER, FLAGS, TARGETS, Driven, TargetError, build, check, obstacle, run

# One of each kind of loop, routine and delay, at sizes that fill no vector exactly.
MODEL = """
x[t]: input[5]
word[t]: onehot[700]
m: input[17]
U: param[34, 5]
W: param[34, 17]
E: param[17, 700]
h0: param[17]
a: param = 0.5
z, n = split(U @ x[t] + W @ h[t-1], 2)
h[0] = h0
h[t] = sigmoid(z) * h[t-2] + m * tanh(n + E @ word[t-1])
S[t] = a * S[t-1] + outer(x[t][:3], softmax(h[t]))
g[t] = a * g[t+1] + mean(cumsum(S[t] @ h[t]))
pooled = total(g[t] * h[t][1:4]) + h[T][:3]
return g, pooled
"""
# Repeated routines, strides of every kind, and reductions along each axis.
HEADS = """
x[t]: input[2, 5, 7]
A: param[2, 9, 35]
B: param[3, 2, 2, 3]
C: param[2, 5, 18]
q[t] = einsum("hij,hj->hi", A, stack(reshape(x[t][0], -1), reshape(x[t][1], -1)))
S[t] = 0.5 * S[t-1] + tanh(transpose(x[t], (0, 2, 1)) @ C)
m[t] = cumsum(S[t][:, ::-1, ::2], axis=1) * q[t][:, None, :]
g[t] = tanh(conv(x[t], B, padding=1))
pooled = total(logsumexp(m[t], axis=(0, 2))) + S[T][1, :, 3]
return m, g, pooled
"""
CHANCE = """
import gru
x[t]: input[3]
y[t]: input | None
h = gru(x, H=5)
level[t] = 0.5 * level[t-1] + sum(dropout(h[t], 0.25)) / t + where(observed(y[t]), y[t], 0)
return level
"""
USUAL = ("gcc-address", "gcc-thread", "sse2", "aarch64")
SMALL = "x[t]: input[3]\nW: param[3, 3]\nh[t] = tanh(W @ h[t-1] + x[t])\nreturn h\n"


def target_named(name):
    if reason := obstacle(TARGETS[name]):
        pytest.skip(reason)
    return TARGETS[name]


@pytest.mark.parametrize(
    "name", [name if name in USUAL else pytest.param(name, marks=pytest.mark.thorough) for name in TARGETS]
)
def test_every_way_of_sharing_gives_the_reference_result(name, tmp_path):
    assert check(MODEL, "float32", target_named(name), tmp_path) >= {"groups", "steps", "chunks", "recomputing"}


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["gcc-address", "gcc-thread", "aarch64"])
def test_values_of_higher_rank_are_shared_safely(name, tmp_path):
    assert check(HEADS, "float32", target_named(name), tmp_path) == {"groups", "steps", "chunks", "recomputing"}


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("model", "name", "dtype"),
    [
        ("scalars", "clang-address", "float32"),
        ("scalars", "aarch64", "float64"),
        ("vectors", "gcc-address", "float32"),
        ("vectors", "64-byte", "float32"),
        ("kalman", "gcc-address", "float64"),
        ("kalman", "gcc-thread", "float32"),
    ],
)
def test_small_models_are_right_in_both_layouts(model, name, dtype, tmp_path):
    assert check(MODELS[model], dtype, target_named(name), tmp_path) >= {"groups", "bundles", "recomputing"}


@pytest.mark.thorough
def test_layers_gaps_draws_and_the_step(tmp_path):
    assert "groups" in check(CHANCE, "float32", target_named("gcc-address"), tmp_path)


@pytest.mark.parametrize("name", ["avx2", "64-byte"])  # tiles for 16 registers, and for 32
def test_products_of_every_small_shape(name, tmp_path):
    write_files(pipeline.generate(parse(SMALL), "model", "float32"), tmp_path)
    sources = [DRIVER.with_name("products_harness.c"), "runtime/products.c", "runtime/threads.c", "runtime/system.c"]
    run([*target_named(name).compiler, *FLAGS, "-O0", "-Iruntime", *sources, "-lm", "-o", "products"], cwd=tmp_path)
    assert int(run([tmp_path / "products"])) == 20 * 18


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("name", "file", "right", "wrong", "report"),
    [
        ("gcc-address", "model_outputs.c", r"vec_load_first\((x_[^,]*),[^)]*\)", r"vec_load(\1)", "overflow"),
        ("zig-address", "model_outputs.c", r"vec_load_first\((x_[^,]*),[^)]*\)", r"vec_load(\1)", "overflow"),
        ("gcc-thread", "runtime/rows.h", r"(?m)^    team_wait\(&at->team\);", "", "data race"),
        ("clang-thread", "runtime/rows.h", r"(?m)^    team_wait\(&at->team\);", "", "data race"),
        ("zig-thread", "runtime/rows.h", r"(?m)^    team_wait\(&at->team\);", "", "data race"),
    ],
)
def test_a_planted_fault_is_found(name, file, right, wrong, report, tmp_path):
    source = parse(SMALL)
    files = pipeline.generate(source, "model", "float32")
    files[file], planted = re.subn(right, wrong, files[file])
    assert planted
    module = Driven(build(files, target_named(name), tmp_path), source, "float32", "plain")
    with pytest.raises((TargetError, VerificationError), match=report):
        Verifier(source, "float32").check(module)
