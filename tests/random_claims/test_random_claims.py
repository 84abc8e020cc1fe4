"""A quick part of what run.py goes through."""

import pytest

from tests.random_claims import exact
from tests.random_claims.run import judged


@pytest.mark.thorough
@pytest.mark.parametrize("first", [0, 4])
def test_no_false_claim_is_proved_and_no_true_one_refuted(first):
    results = [result for seed in range(first, first + 4) for result in judged(seed, seconds=5)]
    assert [result for result in results if "WRONG" in result[1]] == []
    assert {outcome for _, outcome, _ in results} >= {"refuted", "proved for all sizes", "proved at the declared sizes"}


@pytest.mark.parametrize(("element", "is_false"), [(0, False), (1, True)])
def test_exact_evaluation_reaches_a_rare_class(element, is_false):
    assert exact.is_false(f"y[t][40] * repeat(v, 8)[3] == y[t][40] * v[{element}]", 64, 65) is is_false
