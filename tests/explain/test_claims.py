"""Each printed gradient line is a claim, and true at every step of every length."""

import pytest

from rnngen.explain import explain
from rnngen.syntax import parse


def check_all_lines(kit, text, settings=None):
    derivation = explain(parse(text))
    claims = derivation.claims()
    assert sorted(claims) == sorted(line for line in derivation.text().splitlines() if line.startswith("grad("))
    parameters = [d.name for d in parse(text).declarations.values() if d.kind == "param"]
    assert {f"grad({name})" for name in parameters} <= {claim.split(" == ")[0] for claim in claims}
    assert "not given as a claim" not in derivation.text()
    assert kit.false_claims(text, claims, settings, lengths=(1, 3) if settings else (1, 2, 5)) == []


def test_the_lines_of_each_cell_hold_at_other_sizes_too(kit, cell):
    text = kit.cell_with_loss(cell)
    check_all_lines(kit, text, kit.small_sizes(text))


@pytest.mark.parametrize("name", ["gru", "narx", "deltanet", "rglru"])
def test_the_lines_hold_for_a_loss_on_the_last_step(kit, name):
    text = kit.cell_with_loss(name, "last")
    check_all_lines(kit, text, kit.small_sizes(text))


def test_the_lines_of_awkward_models_hold(kit, awkward):
    check_all_lines(kit, awkward)


@pytest.mark.parametrize("name", ["lstm", "narx", "deltanet", "indrnn"])
def test_the_lines_without_a_loss_hold_for_a_loss_that_sends_those_gradients(kit, name):
    text = kit.read_model(name).text
    lines = [line for line in explain(parse(text)).text().splitlines() if line.startswith("grad(")]
    assert any(line.startswith("grad(x[t])") for line in lines)
    weighted = text + "dh[t]: input[H]\nloss[t] = dot(dh, h)"
    assert kit.false_claims(weighted, lines, kit.small_sizes(text), lengths=(1, 3)) == []


def test_the_oracle_refutes_wrong_lines(kit):
    wrong = ["grad(h[t]) == W.T @ ((1 - h[t+1]**2) * grad(h[t+1]))", "grad(V) == outer(p - y, h[1])"]
    assert len(kit.false_claims(kit.AWKWARD["classifier"], wrong)) == 2
