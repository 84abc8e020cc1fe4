"""The tolerances that packages and exports share."""

import numpy as np
import pytest

from rnngen.compiler.verification.tolerance import Expected, differing_bits

GROWING = np.array([1.0, 1e3, 1.0]).reshape(3, 1, 1, 1) * np.ones((2, 2, 2))


def off_at(step, amount):
    values = GROWING.copy()
    values[step, 1, 1, 1] += amount
    return values


def test_a_step_is_held_to_the_size_of_those_up_to_it():
    stepwise = Expected(GROWING, "float32", steps=3)
    assert [stepwise.admits(off_at(step, 1e-3)) for step in range(3)] == [False, True, True]
    assert Expected(GROWING, "float32").admits(off_at(0, 1e-3))


def test_rounding_excuses_a_difference_until_it_drowns_the_result():
    expected = Expected(GROWING, "float32", steps=3)
    expected.allow_for(off_at(0, 1e-4))
    assert expected.admits(off_at(0, 4e-4))
    assert not expected.admits(off_at(0, 5e-4))
    assert not expected.drowned.any()
    expected.allow_for(off_at(1, np.nan))
    assert list(expected.drowned) == [False, True, True]


def test_only_an_unknown_element_admits_a_nan():
    assert Expected(off_at(1, np.nan), "float32").admits(off_at(1, np.nan))
    assert not Expected(GROWING, "float32").admits(off_at(1, np.nan))
    assert Expected(GROWING, "float32").mismatch(off_at(1, np.nan)) == "off by inf in values up to 1.0e+03"


def test_a_result_that_is_zero_on_paper():
    zero, noise = np.zeros(2), np.full(2, 1e-32)
    assert not Expected(zero, "float32").admits(noise)
    assert Expected(zero, "float32", floor=1e-31).admits(noise)
    assert Expected(zero, "float32", usual=0.5).relative_error(noise) == pytest.approx(2e-32, abs=0)


def test_equal_bits_have_no_tolerance():
    first = {"a": off_at(0, np.nan), "b": GROWING}
    assert differing_bits(first, first | {"b": off_at(0, 1e-15)}) == ["b"]
