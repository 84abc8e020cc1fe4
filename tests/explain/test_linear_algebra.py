"""What `derive` says of `solve`, `inv`, `logdet` and `cholesky` is true, in each of its forms."""

import numpy as np
import pytest
import sympy

from rnngen.compiler.syntax import parse
from rnngen.explain import explain
from rnngen.explain.symbolic import i, j
from rnngen.proof import prove

MODELS = {
    "matrices": """
N = 2
x[t]: input[N]
W: param[N, N]
S = W + outer(x[t], h[t-1]) / 4 + 3 * eye(N)
h[t] = solve(S, x[t])
L = cholesky(S)
G = solve(L, W)
V = inv(S)
loss[t] = logdet(S) + dot(h, h) + sum(G * V)
""",
    "heads": """
N = 2
x[t]: input[N]
W: param[3, N, N]
S = W * x[t][0] + 3 * eye(N)[None]
h = solve(S, x[t])
L = cholesky(S)
G = solve(S[:1], L)
loss[t] = sum(logdet(S)**2) + sum(h**2) + sum(G * inv(S))
""",
}


@pytest.mark.parametrize("name", MODELS)
def test_the_printed_lines_hold(kit, name):
    derivation = explain(parse(MODELS[name]))
    assert any(claim.startswith("grad(W)") for claim in derivation.claims())
    assert kit.false_claims(MODELS[name], derivation.claims(), {"N": 3}, lengths=(1, 3)) == []
    assert r"\operatorname{solve}" in derivation.latex()


def test_the_printed_lines_are_proved(kit):
    text = MODELS["matrices"]
    report = prove(kit.pasted(text, explain(parse(text)).claims()))
    assert report.ok, report


@pytest.mark.parametrize(
    ("call", "function"),
    [
        ("solve(W, W.T)", lambda W: np.linalg.solve(W, W.T)),
        ("inv(concat(W[1:], W[:1]))", lambda W: np.linalg.inv(W[::-1])),
        ("logdet(W[::-1]) * W", lambda W: np.linalg.slogdet(W)[1] * W),
        ("cholesky(stack(eye(2), W))[1]", lambda W: np.linalg.cholesky((W + W.T) / 2)),
    ],
)
def test_an_expression_can_be_written_out(call, function):
    expression = explain(parse(f"W: param[2, 2]\nr = {call}\nloss = sum(r)")).expressions["r"]
    assert not any(each.name.startswith("k_") for each in expression.free_symbols)
    W, named = np.array([[2, 1], [-3, 5]]), sympy.IndexedBase("W", real=True)
    values = {named[place]: int(W[place]) for place in np.ndindex(2, 2)}
    found = [[float(expression.subs({i: a, j: b}).doit().subs(values)) for b in range(2)] for a in range(2)]
    np.testing.assert_allclose(found, function(W))
