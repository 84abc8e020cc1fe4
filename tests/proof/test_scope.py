"""A verdict says which sizes it is for, and holds at those."""

import pytest

from rnngen.compiler.syntax import parse
from rnngen.proof import prove

NAMED = """
H = 12
D = 12
E = 2 * H
N = 3
half = H // 2
v: param[H]
u: param[D]
z: param[E]
M: param[H, D]
k: param[N]
x[t]: input[H]
y[t]: onehot[H]
h[t] = tanh(M @ u + x[t] * y[t] + sum(z) + sum(k) + h[t-1])
return h
"""
TYPED = "v: param[64]\ny[t]: onehot[65]\nh[t] = v * y[t][0]\nreturn h\n"
ALL, DECLARED = "for all sizes", "at the declared sizes"


def verdict(model, claim, **sizes):
    return prove(parse(f"{model}assert {claim}", settings=sizes), 3000).claims[0]


@pytest.mark.parametrize(
    ("model", "claim", "scope"),
    [
        (NAMED, "mean(v) == sum(v) / H", ALL),
        (NAMED, "sum(v[:5]) + sum(v[5:]) == sum(v)", ALL),
        (NAMED, "repeat(v, 8)[3] == v[0]", ALL),
        (NAMED, "sum(repeat(v, N)) == N * sum(v)", ALL),
        (NAMED, "sum(reshape(M, -1)) == sum(M)", ALL),
        (NAMED, "sum(tril(M)) + sum(triu(M, 1)) == sum(M)", ALL),
        (NAMED, "v[-1] == v[H - 1]", ALL),
        (NAMED, "total(dot(y[t], v + 1)) == T + dot(total(y[t]), v)", ALL),
        (NAMED, "sum(v + u) == sum(v) + sum(u)", f"{ALL} with D = H"),
        (TYPED, "sum(2 * v) == 2 * sum(v)", ALL),
        (TYPED, "mean(v) == sum(v) / 64", DECLARED),
        (TYPED, "v[-1] == v[63]", DECLARED),
        (f"N = 64\nu: param[N]\n{TYPED}", "sum(u + v) == sum(u) + sum(v)", DECLARED),
        (TYPED, "y[t][0] * repeat(v, 8)[3] == y[t][0] * v[0]", DECLARED),
    ],
)
def test_a_verdict_names_its_sizes(model, claim, scope):
    assert verdict(model, claim).details == (scope,)


@pytest.mark.parametrize(
    "claim",
    [
        "mean(v) == sum(v) / 12",
        "H == 12",
        "E == 24",
        "half == 6",
        "H // 2 == 6",
        "H % 5 == 2",
        "v[-1] == v[11]",
        "sum(v[:12]) == sum(v)",
        "sum(v[:D]) == sum(v)",
        "sum(ones(H)) == sum(ones(D))",
        "sum(pad(u, 0, H - D) + 1) == sum(u) + D",
        "sum(reshape(M, D, H)[:, 0]) == sum(M[:, 0])",
        "sum(v[11::2]) == v[11]",
        "x[t-H] == x[t-12]",
        "where(t > H, v, 0) == where(t > 12, v, 0)",
        "sum(arange(1, H)) == 66",
    ],
)
def test_what_holds_only_at_the_declared_sizes_says_so(claim):
    assert verdict(NAMED, claim).details == (DECLARED,)
    assert verdict(NAMED, claim, H=14).status == "refuted"


POSITIONS = """
H = 6
D = 4
S = 1
zero = H - 6
back = 1 - H
odd = H % 2
v: param[H]
u: param[D]
one: param[S]
def parity(a, n):
    return a * (n % 2)
def both(a, b):
    return a, b
def count(n):
    return sum(ones(max(n, 3)))
h = sum(v) + sum(u) + one
return h
"""


@pytest.mark.parametrize(
    ("claim", "other"),
    [
        ("arange(H)[H - 3] == H - 3", {"H": 2}),
        ("sum(v[: D - H] * 0 + 1) == D", {"D": 7}),
        ("v[zero] == v[0]", {"H": 7}),
        ("sum(v[back:] * 0 + 1) == 5", {"H": 8}),
        ("v[odd] == v[0]", {"H": 7}),
        ("v[H % 2] == v[0]", {"H": 7}),
        ("v[H // 7] == v[0]", {"H": 7}),
        ("v[max(H - 7, 0)] == v[0]", {"H": 9}),
        ("tril(outer(v, v), zero) == tril(outer(v, v))", {"H": 8}),
        ("parity(v, H) == 0", {"H": 7}),
        ("sum(v[:: H - 5]) == sum(v)", {"H": 7}),
        ("sum(v[::S]) == sum(v)", {"S": 2}),
        ("sum(outer(v, v**2), axis=H - 6) == sum(v) * v**2", {"H": 7}),
        ("both(v, 2 * v)[D - 4] == v", {"D": 5}),
        ("both(1, 2)[D - 4] == 1", {"D": 5}),
        ("sum(split(v, D - 2)[-1]) == sum(split(v, D - 2)[1])", {"D": 5}),
        ("sum(v[6::-1]) == sum(v)", {"H": 8}),
        ("v[3::-1][1] == v[2]", {"H": 3}),
        ("sum(v + zeros(6)) == sum(v)", {"H": 1}),
        ("count(H) == count(D + 2)", {"H": 7}),
        ("arange(zero, 3)[0] == 0", {"H": 7}),
    ],
)
def test_a_constant_whose_value_chose_the_graphs_form_is_kept(claim, other):
    assert verdict(POSITIONS, claim).details == (DECLARED,)
    assert verdict(POSITIONS, claim, **other).status == "refuted"


@pytest.mark.parametrize(
    "claim", ["v[H - 1] == v[-1]", "sum(v[: H // 2]) + sum(v[H // 2 :]) == sum(v)", "sum(v[-D:]) == sum(v[::-1][:D])"]
)
def test_a_position_of_one_sign_is_for_all_sizes(claim):
    assert verdict(POSITIONS, claim).details == (ALL,)


def test_two_calls_of_a_function_have_sizes_of_their_own():
    assert verdict(POSITIONS, "count(H) == count(D)").status == "refuted"


def test_a_condition_that_only_the_loss_sets_is_named():
    model = "H = 6\nD = 6\nv: param[H]\nu: param[D]\nloss = sum(v + u)\n"
    assert verdict(model, "grad(v) == 1").details == (f"{ALL} with D = H",)


def test_a_length_of_one_is_not_taken_for_any():
    assert verdict(NAMED, "k[0] == sum(k)", N=1).details == (DECLARED,)


def test_a_pick_behind_a_rare_class_is_refuted():
    assert verdict(TYPED, "y[t][0] * repeat(v, 8)[3] == y[t][0] * v[1]").status == "refuted"


def test_a_small_counterexample_stands_only_if_the_declared_sizes_fail_too():
    assert "counterexample at H = 2" in str(verdict(NAMED, "sum(v) == v[0]"))
    assert verdict(NAMED, "relu(sum(where(v > 0, 1, 0)) - 20) * 0 + sum(ones(H)) == 12").status == "proved"


@pytest.mark.parametrize(
    ("right", "status"),
    [("W @ tanh(v)", "refuted"), ("(W.T @ tanh(v) + 1e30) - 1e30 + sum(ones(H)) - 2000", "proved")],
)
def test_rounding_decides_nothing_at_sizes_too_large_for_decimals(right, status):
    model = "H = 2000\nv: param[H]\nW: param[H, H]\nh = W @ v\nreturn h\n"
    assert verdict(model, f"W.T @ tanh(v) == {right}").status == status
