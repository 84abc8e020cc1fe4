"""The proof of forward mode holds for right tangents, and fails for each kind of wrong one."""

import random
from dataclasses import replace

import pytest

from rnngen import limits
from rnngen.compiler.adjoints import adjoints, objectives, whole_forward_mode
from rnngen.compiler.builder.locate import read_model, shipped
from rnngen.compiler.derivation import differentiate, rules, tangents
from rnngen.compiler.ir import ops
from rnngen.compiler.model import analyse
from rnngen.compiler.stabilise import stabilise
from rnngen.compiler.syntax import parse
from rnngen.proof import prove
from rnngen.proof.derivation import prove_adjoints, prove_derivation
from rnngen.proof.kernel.sizes import Sizes
from tests.proof.test_derivation import AUTOENCODER

MODELS = {"lstm": read_model("lstm").text, "autoencoder": AUTOENCODER}

# Each gives a wrong tangent of a node from the right one and those of its arguments, or None where it cannot.
FAULTS = {
    "a sign": lambda node, right, given: ops.NEG(right),
    "a factor": lambda node, right, given: ops.ADD(right, right),
    "no tangent": lambda node, right, given: ops.zeros(node.shape),
    "a lost term": lambda node, right, given: (
        rules.push_forward(node, [None, *given[1:]]) if len(given) == 2 and all(given) else None
    ),
    "no slope": lambda node, right, given: given[0] if node.op in (ops.TANH, ops.SIGMOID) else None,
    "a division that cancels": lambda node, right, given: ops.DIV(ops.MUL(right, right), right),
}


def status(written, mode):
    return prove_derivation(written, adjoints(written), mode, limits.PROOF_SECONDS).status


def derived(text):
    written = analyse(parse(text))
    return written, whole_forward_mode(stabilise(written))


@pytest.mark.thorough
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("model", MODELS)
def test_a_wrong_rule_fails(model, fault, monkeypatch):
    sites, target = [], None

    def push_forward(node, given):
        right = rules.push_forward(node, given)
        if wrong := FAULTS[fault](node, right, given):
            sites.append(node)
        return wrong if node is target else right

    monkeypatch.setattr(tangents, "push_forward", push_forward)
    assert status(*derived(MODELS[model])) == "proved"
    for target in random.Random(fault).sample(sites, 2):
        assert status(*derived(MODELS[model])) == "failed", target


@pytest.mark.parametrize("part", ["source", "boundary"])
def test_a_tangent_that_is_not_carried_fails(part):
    written, mode = derived(AUTOENCODER)
    delay = next(delay for delay in mode.model.delays if (delay.series, delay.offset) == ("g_dot", 1))
    delays = {**mode.model.delays, delay: replace(mode.model.delays[delay], **{part: ops.zeros((20,))})}
    assert status(written, replace(mode, model=replace(mode.model, delays=delays))) == "failed"


def test_a_tangent_under_the_wrong_name_fails():
    written, mode = derived(AUTOENCODER)
    values = {**mode.model.values, "d_dot": mode.model.values["f_dot"]}
    assert status(written, replace(mode, model=replace(mode.model, values=values))) == "failed"


def test_a_state_without_a_tangent_fails():
    written, mode = derived(MODELS["lstm"])
    states = {name: state for name, state in mode.model.states.items() if name != "c_dot"}
    assert status(written, replace(mode, model=replace(mode.model, states=states))) == "failed"


def test_the_report_counts_the_identities():
    report = prove(parse("x[t]: input\nw: param\nh[t] = tanh(w * h[t-1] + x[t])\nreturn h"))
    assert "more compose the forward mode" in str(report)


@pytest.mark.thorough
@pytest.mark.parametrize("name", shipped())
def test_the_second_derivatives_of_the_catalogue_are_proved(name):
    _, mode = derived(read_model(name).text)
    assert prove_adjoints([differentiate(mode.model, objective) for objective in objectives(mode.model)], Sizes())
