"""Both sides of each step agree numerically at higher ranks, where `rnngen check` may leave one undecided."""

import numpy as np
import pytest

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.types import Element
from rnngen.compiler.model import analyse
from rnngen.compiler.ordering import postorder
from rnngen.compiler.stabilise import products, stabilise
from rnngen.compiler.syntax import parse

HEAD = """
S: input[2, 3, 4]
R: input[2, 4, 3]
C: input[3, 3, 3]
v: input[4]
image: input[4, 7, 6]
K: input[6, 2, 3, 2]
y: onehot[4]
E = exp(S)
F = exp(R) * R**2
m = where(S > -1, 1, 0) + tril(ones(2, 3, 4))
"""
PRODUCTS = [
    "log(E @ F)",
    "log(abs((m * E) @ R))",
    "log((m * S**2) @ F)",
    "E @ transpose(S, 0, 2, 1) / sum(E, axis=-1, keepdims=True)",
    "log(E[0] @ F[1])",
    "log(F[0].T @ E[1].T)",
    "log(E[:1] @ F)",
    'log(einsum("hij,gjk->kgih", E, F))',
    'log(einsum("hij,hji->h", E, F))',
    'log(einsum("hij,hjk,klm->mhl", E, F, exp(C)))',
    'log(einsum("hij,k->jkhi", E, exp(v)))',
    'log(einsum("hij,jab->bha", transpose(F, 0, 2, 1), transpose(E, 2, 0, 1)))',
    "log(conv(exp(image), K**2, groups=2, padding=1))",
    "log(conv(exp(image), exp(K), groups=2, stride=(2, 3), dilation=(3, 5)))",
    'log(conv(image[:2]**2, exp(K), padding="same", dilation=2))',
    "log(conv(exp(image[:, 0]), exp(K[:, :, :1, 0]), groups=2, stride=2, dilation=9))",
]
OTHERS = [
    "log(mean(E, axis=(0, 2)))",
    "log(sum(m * E, axis=(1, 2), keepdims=True))",
    "log(sum(E, axis=1)[:, None])",
    "E / sum(E, axis=(0, 2), keepdims=True)",
    "exp(C) / sum(exp(C), axis=0)[:, None]",
    "log(1 - softmax(S, axis=1))",
    "log1p(-transpose(softmax(S, axis=-1))[::-2])",
    "log(1 - E / sum(E, axis=(0, 2), keepdims=True))",
    "log(1 - E / sum(E))",
    "log(1 - softmax(S, axis=1) @ y)",
    'log(einsum("j,hij->ih", y, E))',
    "log(max(E, axis=(0, 1))) + log(min(E, axis=(0, 1)))",
    "1 / max(S * E, axis=0) + 1 / min(S * E, axis=0)",
    "log(max(m * E))",
    "log(cumsum(E, axis=1)) + log(cumsum(m * E, axis=2))",
    "log(repeat(E[:, ::2, ::-3], 2, axis=1))",
    "log(sum(pad(E, 1, 2, axis=1), axis=1))",
    "tril(E) / sum(tril(E), axis=-1, keepdims=True)",
    "log(sum(triu(E, 1), axis=2))",
    'log(einsum("iji->ji", exp(C))) + log(trace(exp(C)))[None]',
    "log(sum(diag(exp(v)), axis=0))",
    "log(concat(E, transpose(F, 0, 2, 1), S**2, axis=2))",
    "log(reshape(stack(E, 2 * E, axis=1), 6, -1))",
    "log(where(S[:1] > 0, E, E[:, :1]))",
    "log(sum(softplus(S), axis=1)) + log(-logsigmoid(S[:, 0]))",
]


def evaluated(root, values, rng):
    """Adds to `values`, with random ones for the inputs."""
    for node in postorder([root], lambda node: () if node in values else node.args):
        if node in values:
            continue
        if isinstance(node.op, ops.Input):
            values[node] = rng.integers(4) if node.type.element is Element.INDEX else rng.normal(0, 2, node.shape)
        elif code := node.op.numpy(node, *(f"args[{place}]" for place in range(len(node.args)))):
            with np.errstate(all="ignore"):  # in a branch that is not taken
                values[node] = eval(code, {"np": np, "args": [values[arg] for arg in node.args]})
        else:
            values[node] = evaluated(node.op.expand(node), values, rng)
        assert np.shape(values[node]) == node.shape, node
    return values[root]


def assert_each_step_holds(expression):
    written = analyse(parse(f"{HEAD}r = {expression}\nreturn r"))
    stable = stabilise(written)
    assert stable.values["r"] is not written.values["r"]
    steps = [(identity.left, identity.right) for identity in stable.identities]
    for seed in range(3):
        values, rng = {}, np.random.default_rng(seed)
        for left, right in [*steps, (written.values["r"], stable.values["r"])]:
            assert left.shape == right.shape
            sides = evaluated(right, values, rng), evaluated(left, values, rng)
            np.testing.assert_allclose(*sides, rtol=1e-8, atol=1e-12, equal_nan=False, err_msg=f"{left} = {right}")


@pytest.mark.parametrize("expression", PRODUCTS + OTHERS)
def test_each_step_holds(expression):
    assert_each_step_holds(expression)


@pytest.mark.parametrize("expression", PRODUCTS)
def test_each_step_holds_for_a_product_of_many_terms(expression, monkeypatch):
    monkeypatch.setattr(products, "MOST_TERMS", 0)
    assert_each_step_holds(expression)
