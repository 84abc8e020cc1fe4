"""The reference keeps its own tables, so it must be taught each operation that the compiler learns."""

import random

import mpmath
import numpy as np
import pytest

from rnngen.compiler.ir.ops import BUILT_INS, FUNCTIONS
from rnngen.compiler.reference import Reference, elementwise, special
from rnngen.compiler.reference.operations import OPERATIONS
from rnngen.compiler.syntax import parse
from rnngen.compiler.verification.draws import Batch, Drawer
from rnngen.compiler.verification.results import LOSS, OUTPUT, of_reference

NOT_WITHIN_A_STEP = {"total", "grad"}


def test_it_has_every_built_in():
    assert set(BUILT_INS) - NOT_WITHIN_A_STEP - set(OPERATIONS) == set()


def test_it_has_every_elementwise_function_that_a_model_can_call():
    assert (FUNCTIONS.keys() & BUILT_INS.keys()) - set(elementwise.ELEMENTWISE) == set()


@pytest.mark.parametrize("name", elementwise.FUNCTIONS)
def test_the_derivatives_of_each_function(name):
    args = [np.array([0.3, 0.45, 1.7]) + 0.2 * place for place in range(len(BUILT_INS[name].arguments))]
    apply = OPERATIONS[name].apply
    with np.errstate(invalid="ignore"):  # a point may be outside its domain
        value, pulls = apply(*args)
        for place, pull in enumerate(pulls):
            above, below = (apply(*args[:place], args[place] + step, *args[place + 1 :])[0] for step in (1e-6, -1e-6))
            slope, defined = pull(np.ones(3), value) if pull else np.zeros(3), np.isfinite(value)
            assert defined.any()
            np.testing.assert_allclose(slope[defined], ((above - below) / 2e-6)[defined], rtol=1e-6, atol=1e-8)


def test_digamma_on_both_sides_of_zero():
    x = np.array([-1e6 - 0.3, -7.9, -1.5, -1e-9, 1e-9, 0.5, 1.46, 30, 1e200])
    np.testing.assert_allclose(special.digamma(x), [float(mpmath.digamma(each)) for each in x], rtol=1e-14, atol=2e-15)


@pytest.mark.parametrize("number", range(20))
def test_it_finds_the_shapes_of_a_random_model_and_runs_it(number):
    from tests.random_models.generator import random_model  # which cannot be imported while a table lacks a function

    model = random_model(random.Random(number))
    reference = Reference(parse(model.text))
    assert {name: reference.shapes[name] for name in model.shapes} == model.shapes
    results = of_reference(reference, Drawer(reference, "float64").draw(Batch((3, 1), False), {}, 1, seed=0))
    assert all(np.isfinite(value).all() for key, value in results.items() if key.kind in (OUTPUT, LOSS))
