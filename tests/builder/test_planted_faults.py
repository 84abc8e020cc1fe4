"""Faults planted in the derivation and in the templates. Verification has to catch each one."""

import re

import pytest
import sympy

from rnngen import VerificationError
from rnngen.compiler import pipeline
from rnngen.compiler.builder.package import build_package
from rnngen.compiler.derivation import calculus, rules
from rnngen.compiler.syntax import parse
from tests.module.test_layouts import MODELS

MODEL = """
H = 20
x[t]: input[3]
y[t]: onehot[H]
U: param[H, 3]
W: param[H, H]
b: param[H] = 0
gain: param[H] = 1
h[t] = tanh(gain * (U @ x[t]) + W @ h[t-1] + b)
loss[t] = -sum(y[t] * log_softmax(relu(h[t] + b)))
return h
"""


def build(folder):
    return build_package(parse(MODEL), "m", "float32", folder / "m")


def test_the_model_passes_without_a_fault(tmp_path):
    report = build(tmp_path)
    assert not report.unconfirmed
    assert 0 < max(report.errors.values()) < 1e-5
    calls = {"forward", "vjp", "pullback", "pullback with inputs=True", "loss", "loss_and_grad", "stream"}
    assert {key.call for key in report.errors} == calls


@pytest.mark.parametrize(
    ("op", "position", "change"),
    [
        pytest.param("tanh", 0, lambda d: d * sympy.Rational(1001, 1000), id="slope off by a thousandth"),
        pytest.param("relu", 0, lambda d: sympy.Integer(1), id="gradient through a dead unit"),
        pytest.param("mul", 1, lambda d: sympy.Integer(1), id="a gain that starts at 1 is left out"),
    ],
)
def test_a_wrong_derivative(tmp_path, monkeypatch, op, position, change):
    partial = calculus.partial

    def faulty(function, place):
        derivative = partial(function, place)
        return change(derivative) if (function.name, place) == (op, position) else derivative

    monkeypatch.setattr(calculus, "partial", faulty)
    with pytest.raises(VerificationError, match="gradient by parameter"):
        build(tmp_path)


def test_a_missing_transpose(tmp_path, monkeypatch):
    adjoint = calculus.product_adjoint
    untransposed = sympy.MatMul(sympy.MatrixSymbol("A", *calculus.LEFT.T.shape), calculus.INCOMING)
    product = rules._product

    def faulty(node, position, *others):
        square = node.args[0].shape == (20, 20) and position == 1
        monkeypatch.setattr(calculus, "product_adjoint", (lambda _: untransposed) if square else adjoint)
        return product(node, position, *others)

    monkeypatch.setattr(rules, "_product", faulty)
    with pytest.raises(VerificationError, match="gradient by"):
        build(tmp_path)


# Each: the file, what to replace there and with what, and the result that must be named.
TEMPLATE_FAULTS = {
    "tanh off by 3e-4": ("m_outputs.c", r"vec_tanh\(", "vec_splat(1.0003f) * vec_tanh(", "output h"),
    "the zero bias is doubled": ("m_loss.c", r"vec_load\(b \+ i\)", r"\g<0> * vec_splat(2)", "loss"),
    "a padding lane in a sum": ("m_loss.c", r"vec_first\(H - i\)", "vec_first(H + 1 - i)", "loss"),
    "one tile height": (
        "runtime/products.c",
        r"(sums\[i\]\[j\] = vec_splat\()0",
        r"\1height == 5 ? 0.01f : 0",
        "output h",
    ),
    "the state is ignored": (
        "runtime/delays.h",
        r"\*passed = optional\(state,",
        "*passed = optional(delay->adjoint ? state : 0,",
        "output h",
    ),
    "the state's cotangent is ignored": (
        "runtime/delays.h",
        r"\*passed = optional\(state,",
        "*passed = optional(delay->adjoint ? 0 : state,",
        "gradient by state h",
    ),
    "checkpoints share one place": (
        "runtime/passes.c",
        r"checkpoints \+ segment \*",
        "checkpoints + (segment > 0) *",
        "gradient by parameter W",
    ),
    "the loss is a mean": ("runtime/_model.py", r"(return sum\(.*, 0.0\))", r"\1 / len(losses)", "loss"),
    "a stream forgets": ("runtime/_stream.py", "1 - turn", "turn", "output h from stream"),
}


@pytest.mark.parametrize(("file", "old", "new", "named"), TEMPLATE_FAULTS.values(), ids=TEMPLATE_FAULTS)
def test_a_wrong_template(tmp_path, monkeypatch, file, old, new, named):
    files = pipeline.generate(parse(MODEL), "m", "float32")
    files[file], count = re.subn(old, new, files[file])
    assert count, "the template has changed; plant this fault anew"
    monkeypatch.setattr(pipeline, "generate", lambda *args: files)
    monkeypatch.setattr("rnngen.compiler.verification.report._MOST_SHOWN", 100)
    with pytest.raises(VerificationError, match=f"\n  {named} ?.*(off by|differs when recomputed)"):
        build(tmp_path)
    assert not (tmp_path / "m").exists()


# Code that only a large batch runs, or only a lone sequence.
BATCH_FAULTS = {
    "a bundle's last bit": (
        "vectors",
        "m_outputs_bundles.c",
        r"vec_tanh\(",
        "vec_splat(1.0000002f) * vec_tanh(",
        "differs between a sequence alone and in a large batch",
    ),
    "an idle lane in a sum": (
        "vectors",
        "runtime/bundle_sums.c",
        r"vec_first\(at->live\)",
        "vec_first(LANES)",
        "off by",
    ),
    "a lone sequence's shift": (
        "scalars",
        "runtime/carried.c",
        r"\+ entering\) % slots",
        "+ entering + 1) % slots",
        "off by",
    ),
    "a common gradient": (
        "large kalman",
        "runtime/common.c",
        r"\*sums\+\+ \+= \(double\)sum",
        "*sums++ += 0.9 * sum",
        "off by",
    ),
}


@pytest.mark.parametrize(("model", "file", "old", "new", "report"), BATCH_FAULTS.values(), ids=BATCH_FAULTS)
def test_a_fault_that_depends_on_the_batch(tmp_path, monkeypatch, model, file, old, new, report):
    source = parse(MODELS[model])
    files = pipeline.generate(source, "m", "float32")
    files[file], count = re.subn(old, new, files[file])
    assert count, "the template has changed; plant this fault anew"
    monkeypatch.setattr(pipeline, "generate", lambda *args: files)
    with pytest.raises(VerificationError, match=report):
        build_package(source, "m", "float32", tmp_path / "m")
