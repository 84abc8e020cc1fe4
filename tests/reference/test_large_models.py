"""What saves the reference memory changes none of its results."""

import numpy as np
import pytest

from rnngen.compiler.reference import Reference, Rounding, calls, products
from rnngen.compiler.syntax import parse
from rnngen.compiler.verification.draws import Batch, Drawer
from rnngen.compiler.verification.results import of_module, of_reference
from tests.module.support import CAUSAL, LAYERED

SPARSE = """
x[t]: onehot[400]
g[t]: input
E: param[3, 400]
F: param[400, 3]
h[t] = tanh(E @ (x[t] - g[t] * x[t-1]) + x[t] @ F + F.T @ x[t+1] + x[t] @ E.T + h[t-1])
loss[t] = logsumexp(E.T @ h[t])
return h
"""


@pytest.mark.parametrize("with_state", [False, True])
@pytest.mark.parametrize("text", [CAUSAL, LAYERED, SPARSE], ids=["causal", "layered", "sparse"])
def test_pieces_and_sparse_products_give_what_one_dense_tape_gives(text, with_state, monkeypatch):
    reference = Reference(parse(text))
    reference.spec = type("Spec", (), {"cannot_stream": "not here"})
    draw = Drawer(reference, "float64").draw(Batch((3, 0, 5, 1), with_state), {}, 1, seed=0)
    whole = of_module(reference, reference, draw)
    monkeypatch.setattr(calls, "_MOST_ON_TAPE", 1)
    monkeypatch.setattr(products, "_LEAST_SPARSE", 1)
    in_pieces = of_reference(reference, draw)
    for key, value in whole.items():
        assert in_pieces[key].shape == value.shape
        np.testing.assert_allclose(in_pieces[key], value, rtol=1e-10, atol=1e-12, err_msg=str(key))


def test_a_large_array_is_rounded_as_its_parts_are():
    rounding, data = Rounding("float32", 8, seed=1), np.random.default_rng(0).normal(size=(300, 300)).T
    np.testing.assert_array_equal(rounding(data), [rounding(np.array(row)) for row in data])
