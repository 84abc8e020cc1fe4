"""Every operation has the value that NumPy or PyTorch gives, and the right first and second derivatives."""

import re

import numpy as np
import pytest

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import reachable
from rnngen.compiler.ir.graph import Op
from rnngen.compiler.model.check import is_differentiable
from tests.ir.cases import CASES, RECURRENCES, SHAPES, draw, parameter
from tests.ir.interpreter import Interpreter, along, gradients, slope

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")
PARAMETERS = {name: parameter(name) for name in SHAPES}
GIVEN = draw(0)
DIRECTION, OTHER = ({name: draw(seed)[name] for name in SHAPES} for seed in (1, 2))
both_forms = pytest.mark.parametrize("expanding", [False, True], ids=["whole", "expanded"])


def weights_of(node):
    return np.random.default_rng(3).normal(size=node.shape)


def scalar_of(node, curved):
    """If `curved`, the adjoint that the node is given depends on the parameters, so its transpose is differentiated."""
    return along({"result": ops.SIN(node) if curved else node}, "weights")


def run(node, case, delays, given=GIVEN, expanding=False):
    more = {f"direction_{name}": change for name, change in DIRECTION.items()}
    return Interpreter(given | more | {"weights_result": weights_of(case.node)}, delays, expanding).value(node)


@both_forms
@pytest.mark.parametrize("name", CASES)
def test_the_value(name, expanding):
    case = CASES[name]
    value = run(case.node, case, case.delays, expanding=expanding)
    np.testing.assert_allclose(value, case.expected(GIVEN), rtol=1e-11, atol=1e-13)
    assert value.shape == case.expected(GIVEN).shape


@both_forms
@pytest.mark.parametrize("name", CASES)
def test_the_gradient_agrees_with_differences(name, expanding):
    case = CASES[name]
    first, delays = gradients(scalar_of(case.node, curved=False), PARAMETERS, case.delays)
    assert {name: node.shape for name, node in first.items()} == SHAPES
    function = case.differentiated or case.expected
    expected = slope(lambda given: np.sum(weights_of(case.node) * function(given)), GIVEN, DIRECTION)
    assert run(along(first, "direction"), case, delays, expanding=expanding) == pytest.approx(expected, 1e-6, 1e-8)


# The second derivative of digamma is the third of lgamma, which is refused.
@pytest.mark.parametrize("name", [n for n, case in CASES.items() if not case.differentiated and n != "digamma"])
def test_the_gradient_can_be_differentiated_again(name):
    case = CASES[name]
    first, delays = gradients(scalar_of(case.node, curved=True), PARAMETERS, case.delays)
    directional = along(first, "direction")
    second, delays = gradients(directional, PARAMETERS, delays)
    assert all(is_differentiable(node.op) for node in reachable(second.values(), delays))
    product = sum(np.sum(run(node, case, delays) * OTHER[name]) for name, node in second.items())
    assert product == pytest.approx(
        slope(lambda given: run(directional, case, delays, given), GIVEN, OTHER), 1e-5, 1e-7
    )


@pytest.mark.parametrize("name", RECURRENCES)
def test_a_second_sweep_has_delays_of_its_own_and_gives_the_hessian_times_a_vector(name):
    case = RECURRENCES[name]
    first, once = gradients(scalar_of(case.node, curved=True), PARAMETERS, case.delays)
    second, twice = gradients(along(first, "direction"), PARAMETERS, once)
    assert {delay.sweeps for delay in twice} == {(), (1,), (2,), (1, 2)}
    assert {delay.primal for delay in twice} == set(case.delays)
    for each, gradient in first.items():
        expected = slope(lambda given, node=gradient: run(node, case, once, given), GIVEN, DIRECTION)
        np.testing.assert_allclose(run(second[each], case, twice), expected, rtol=1e-5, atol=1e-7)


def test_ties_split_the_gradient_evenly():
    case = CASES["max(S, axis=1)"]
    first, _ = gradients(ops.add_up(case.node), PARAMETERS, {})
    tied = np.zeros(SHAPES["S"])
    tied[0, 1:3] = 1
    expected = np.stack([tied[0] / 2, np.full((4, 3), 1 / 4)])
    np.testing.assert_array_equal(run(first["S"], case, {}, GIVEN | {"S": tied}), expected)


def subclasses(base):
    return {each for child in base.__subclasses__() for each in (child, *subclasses(child))}


def test_every_operation_has_a_case():
    seen = set()
    for case in CASES.values():
        first, delays = gradients(scalar_of(case.node, curved=True), PARAMETERS, case.delays)
        nodes = reachable([case.node, *first.values()], delays)
        expansions = filter(None, (node.op.expand(node) for node in nodes))
        seen |= {type(node.op) for node in reachable([*nodes, *expansions], delays)}
    defined = {each for each in subclasses(Op) if each.__module__.startswith("rnngen.compiler.ir.")}
    bases = {base for each in defined for base in each.__bases__} - seen
    # Claims are never run. A cotangent is passed in, as an input is.
    assert defined - bases - seen == {ops.Grad, ops.Cotangent}


def test_every_built_in_has_a_case():
    called = {*re.findall(r"(\w+)\(", " ".join(CASES)), *CASES}
    assert {name for name, each in ops.BUILT_INS.items() if each.public} - called == {"grad"}
