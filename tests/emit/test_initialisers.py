"""Initial values above two axes, from the NumPy code that `init` runs."""

import numpy as np
import pytest

import rnngen
from rnngen.compiler.emit.initialisers import initial_values
from rnngen.compiler.model import analyse
from rnngen.compiler.syntax import parse


def initial(text, name):
    statements, values = initial_values(analyse(parse(text)))
    scope = {"np": np, "rng": np.random.default_rng(0)}
    exec("\n".join(statements), scope)
    return eval(values[name], scope)


@pytest.mark.parametrize(
    ("shape", "use", "terms"),
    [
        ("8, 16, 3, 3", "conv(x[t], K)", 144),
        ("8, 16, 3, 3", "conv(x[t], tril(K)[..., ::-1] / 2)", 144),
        ("2, 8, 16, 3, 3", "conv(x[t], K[0])", 144),
        ("4, 16, 5, 5", "reshape(K, 4, -1) @ reshape(x[t], -1)", 400),
        ("1, 200, 3", 'einsum("hdk,hd->hk", K, reshape(x[t], 2, -1))', 200),
        ("16, 5, 5", "K * x[t]", 5),
    ],
)
def test_the_default_spread_follows_the_terms_of_the_product_that_reads_a_parameter(shape, use, terms):
    values = initial(f"x[t]: input[16, 5, 5]\nK: param[{shape}]\nh[t] = {use}\nreturn h", "K")
    assert np.abs(values).max() == pytest.approx(terms**-0.5, rel=0.03)


def test_each_head_gets_an_orthogonal_matrix_of_its_own():
    values = rnngen.compile_text("R: param[3, 4, 6] = orthogonal()\nreturn R", dtype="float64").init()["R"]
    np.testing.assert_allclose(values @ values.swapaxes(1, 2), np.broadcast_to(np.eye(4), (3, 4, 4)), atol=1e-12)
    assert not np.allclose(values[0], values[1])


def test_a_draw_in_a_list_is_one_number():
    values = initial("P: param[2, 2] = [[1, uniform(2, 3)], [uniform(2, 3), 0]]\nreturn P", "P")
    assert np.diag(values).tolist() == [1, 0] and 2 < values[0, 1] != values[1, 0] < 3
