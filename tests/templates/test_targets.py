"""Generated C under sanitizers and on other instruction sets. targets.py does the same for many more models."""

import pytest

from rnngen import VerificationError, pipeline
from rnngen.build.verify import Verifier
from rnngen.syntax import parse
from tests.templates.targets import TARGETS, Driven, TargetError, build, check, obstacle

# One of each kind of loop, routine and line, at sizes that fill no vector exactly.
MODEL = """
x[t]: input[5]
word[t]: onehot[7]
m: input[17]
U: param[34, 5]
W: param[34, 17]
E: param[17, 7]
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


def target_named(name):
    if reason := obstacle(TARGETS[name]):
        pytest.skip(reason)
    return TARGETS[name]


@pytest.mark.parametrize("name", TARGETS)
def test_every_way_of_sharing_gives_the_reference_result(name, tmp_path):
    assert check(MODEL, "float32", target_named(name), tmp_path) == {"groups", "steps", "chunks", "recomputing"}


@pytest.mark.parametrize(
    ("name", "right", "wrong", "report"),
    [
        ("gcc-address", "vec_store_first(h_out_row + col, h, 3 - col)", "vec_store(h_out_row + col, h)", "overflow"),
        ("gcc-thread", "team_wait(&at->team);", "", "data race"),
    ],
)
def test_a_planted_fault_is_found(name, right, wrong, report, tmp_path):
    source = parse("x[t]: input[3]\nW: param[3, 3]\nh[t] = tanh(W @ h[t-1] + x[t])\nreturn h\n")
    files = pipeline.generate(source, "model", "float32")
    assert right in files["model_outputs.c"]
    files["model_outputs.c"] = files["model_outputs.c"].replace(right, wrong)
    module = Driven(build(files, target_named(name), tmp_path), source, "float32")
    with pytest.raises((TargetError, VerificationError), match=report):
        Verifier(source, "float32").check(module)
