"""Each printed gradient line is a claim, and true at every step of every length."""

import re

import numpy as np
import pytest

from rnngen.compiler.reference import Reference
from rnngen.compiler.syntax import parse
from rnngen.compiler.syntax.vocabulary import CALLABLE, RESERVED
from rnngen.explain import explain
from tests.explain.operations import OPERATIONS


def check_all_lines(kit, text, settings=None):
    derivation = explain(parse(text))
    claims = derivation.claims()
    assert sorted(claims) == sorted(line for line in derivation.text().splitlines() if line.startswith("grad("))
    parameters = [d.name for d in parse(text).declarations.values() if d.kind == "param"]
    assert {f"grad({name})" for name in parameters} <= {claim.split(" == ")[0] for claim in claims}
    assert "not given as a claim" not in derivation.text()
    assert kit.false_claims(text, claims, settings, lengths=(1, 3) if settings else (1, 2, 5)) == []


@pytest.mark.thorough
def test_the_lines_of_each_cell_hold_at_other_sizes_too(kit, cell):
    text = kit.cell_with_loss(cell)
    check_all_lines(kit, text, kit.small_sizes(text))


@pytest.mark.parametrize("name", ["gru", "narx", "deltanet", "rglru"])
def test_the_lines_hold_for_a_loss_on_the_last_step(kit, name):
    text = kit.cell_with_loss(name, "last")
    check_all_lines(kit, text, kit.small_sizes(text))


def test_the_lines_of_a_power_with_a_trained_exponent_hold(kit):
    check_all_lines(
        kit, "x[t]: input\nK: param\nn: param\nh[t] = tanh(h[t-1]) + (1 + (x[t] * K)**2)**n\nloss[t] = h[t]**2"
    )


def test_the_lines_of_awkward_models_hold(kit, awkward):
    check_all_lines(kit, awkward)


@pytest.mark.parametrize("name", ["lstm", "narx", "deltanet", "indrnn"])
def test_the_lines_without_a_loss_hold_for_a_loss_that_sends_those_gradients(kit, name):
    text = kit.read_model(name).text
    lines = [line for line in explain(parse(text)).text().splitlines() if line.startswith("grad(")]
    assert any(line.startswith("grad(x[t])") for line in lines)
    weighted = text + "dh[t]: input[H]\nloss[t] = dot(dh, h)"
    assert kit.false_claims(weighted, lines, kit.small_sizes(text), lengths=(1, 3)) == []


@pytest.mark.parametrize(("name", "settings"), [("heads", {"NH": 3, "K": 4, "D": 2}), ("strides", {"N": 7, "M": 4})])
def test_the_lines_for_more_axes_hold_at_other_sizes_too(kit, name, settings):
    check_all_lines(kit, kit.AWKWARD[name], settings)


def test_a_file_that_hides_the_newer_built_ins_still_gets_every_claim(kit):
    hiding = "".join(f"{name} = 1\n" for name in sorted(CALLABLE.keys() - RESERVED))
    check_all_lines(kit, f"{kit.AWKWARD['shapes']}\n{hiding}")


@pytest.mark.parametrize("hiding", ["einsum = 2", "def einsum(v):\n    return v"])
def test_a_line_that_needs_a_hidden_built_in_is_no_claim(kit, hiding):
    text = f"{hiding}\nA: param[2, 2, 3]\nB: param[2, 3, 2]\nloss = sum(sin(A @ B))"
    derivation = explain(parse(text))
    assert derivation.claims() == []
    assert "this file's own einsum hides" in derivation.formula("A")


def test_six_axes(kit):
    text = "A: param[2, 1, 2, 2, 1, 2]\nB = repeat(A, 2, axis=3)[..., ::2, :, :]\nloss = sum(sin(cumsum(B, axis=5).T))"
    check_all_lines(kit, text)


def test_a_line_with_a_part_past_the_limits_is_no_claim():
    formula = explain(parse("v: param[100000]\nloss = sum(v[::2]**2)")).formula("v")
    assert formula.startswith("# grad(v) = 2 * scatter(v[::2], 0, 2, 100000)\n#   (not given as a claim: a part")


def test_the_claims_of_a_convolutional_model_hold(kit, convolved):
    claims = explain(parse(convolved)).claims()
    assert claims
    assert kit.false_claims(convolved, claims, lengths=(1, 2)) == []


def test_the_adjoints_of_a_convolution_mean_what_the_prose_says(kit):
    """Both sides are run as Python, with each adjoint as the gradient that the legend describes."""
    source = parse(kit.CONVOLVED["filters"])
    oracle = kit.Oracle(source, 1)
    words = {name: oracle.value(name, None) for name in oracle.shapes} | OPERATIONS
    conv = OPERATIONS["conv"]
    lines = re.findall(r"# grad\((\w+)\) = (.*conv_.*)", explain(source).text())
    assert len(lines) == 6

    def by(shape, product):
        units = np.eye(np.prod(shape)).reshape(-1, *shape)
        return np.reshape([np.sum(product(unit)) for unit in units], shape)

    for name, right in lines:
        shape = oracle.shapes[name]
        adjoints = {
            "grad": lambda name: oracle.grad(name, None),
            "conv_transpose": lambda g, K, shape=shape, **options: by(shape, lambda v: g * conv(v, K, **options)),
            "conv_kernel_grad": lambda g, v, shape=shape, **options: by(shape, lambda K: g * conv(v, K, **options)),
        }
        found = eval(re.sub(r"\bgrad\((\w+)\)", r"grad('\1')", right), words | adjoints)
        np.testing.assert_allclose(found, oracle.grad(name, None), atol=1e-10)


@pytest.mark.parametrize("name", ["heads", "axes", "strides", "literals", "convlstm", "filters"])
def test_the_oracle_agrees_with_the_reference(kit, name):
    source = parse((kit.AWKWARD | kit.CONVOLVED)[name])
    oracle = kit.Oracle(source, 2)
    params = {name: value for (name, t), value in oracle.given.items() if t is None}
    inputs = {name: [[oracle.given[name, 1], oracle.given[name, 2]]] for name, t in oracle.given if t}
    gradients = Reference(source).loss_and_grad(params, **inputs, lengths=[2]).grads
    assert gradients.keys() == params.keys()
    for parameter, gradient in gradients.items():
        np.testing.assert_allclose(oracle.grad(parameter, None), gradient, atol=1e-10)


def test_the_oracle_refutes_wrong_lines(kit):
    wrong = ["grad(h[t]) == W.T @ ((1 - h[t+1]**2) * grad(h[t+1]))", "grad(V) == outer(p - y, h[1])"]
    assert len(kit.false_claims(kit.AWKWARD["classifier"], wrong)) == 2
