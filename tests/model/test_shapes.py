"""Shapes are inferred, through recurrences too, and agree with NumPy's."""

import itertools

import numpy as np
import pytest

from rnngen.model import analyse
from rnngen.syntax import parse

DECLARED = {"s": (), "u": (3,), "v": (4,), "one": (1,), "A": (4, 3), "B": (3, 5), "W": (4, 4), "G": (4, 7)}
HEAD = "x[t]: input[3]\ngap[t]: input\n" + "".join(
    f"{name}: param{list(shape) or ''}\n" for name, shape in DECLARED.items()
)
NUMPY = {name: np.ones(shape) for name, shape in DECLARED.items()} | {
    name: getattr(np, name) for name in ("sum", "mean", "dot", "outer", "diag", "eye", "repeat", "cumsum", "where")
}


def shape_of_h(lines):
    return analyse(parse(HEAD + "\n".join(lines) + "\nreturn h")).values["h"].shape


@pytest.mark.parametrize(
    "expression",
    (
        *("A @ u", "v @ A", "u @ u", "A @ B", "A.T", "u.T", "s * A", "one + u", "v[:, None] * u[None, :]"),
        *("A + v[:, None]", "where(s > u, one, s)", "v[1:]", "v[-3:-1]", "v[-1]", "A[1:3]", "A[0]", "A[:, 1]"),
        *("A[1, 2]", "A[:, 1:]", "u[None]", "sum(A)", "sum(A, axis=0)", "mean(A, axis=-1)", "sum(u, axis=0)"),
        *("dot(u, u)", "outer(u, v)", "diag(u)", "diag(W)", "eye(2)", "repeat(u, 2)", "repeat(s, 2)", "cumsum(u)"),
    ),
)
def test_an_operation_has_numpys_shape(expression):
    assert shape_of_h([f"h = {expression}"]) == np.shape(eval(expression, dict(NUMPY)))


@pytest.mark.parametrize(
    ("case", "shape"),
    {
        "h = u.T @ u + v.T @ W @ v + dot(u, u.T) + u @ u.T.T + v @ (v.T @ W).T + u.T @ u.T": (),
        "h = u @ A.T + A @ u.T + v @ W.T[0]": (4,),
        "h = s**T * gap[t]**-T * v": (4,),
        "n = T|def power(a, k): return a**k|h = W**n + power(W, T) + W**(T - 1)": (4, 4),
        "o = 2 * gap[t]|h = o[1]": (),
        "o[t] = 2 * x[t]|h = o[1] + x[1]": (3,),
        "o = 2 * x[t]|def second(a): return a[1]|h = o[T] * o[t][1] * second(o) * o[1:][0]": (3,),
        "h = u * x[t]|loss = sum(h[T])|assert grad(h[1]) == 0 * h[1]": (3,),
    }.items(),
)
def test_notation_that_leaves_no_doubt_is_read(case, shape):
    assert shape_of_h(case.split("|")) == shape


RECURRENCES = {
    "h[t] = h[t-1] + 1": (),
    "h[t] = h[t-1] + x[t]": (3,),
    "h[t] = tanh(W @ h[t-1])": (4,),
    "h[t] = tanh(h[t+1] @ W)": (4,),
    "h[t] = tanh(G @ concat(x[t], h[t-1]))": (4,),
    "h[t] = h[t-1] / 2|h[0] = v": (4,),
    "h[t] = h[t+1] / 2|h[T+1] = A": (4, 3),
    "h[t] = h[t-1] + x[t]|h[0] = 1": (3,),
    "h[t] = softmax(h[t-1] + gap[t] * v)": (4,),
    "h[t] = c[t-1]|c[t] = g[t-2]|g[t] = h[t-1] + u": (3,),
    "p, q = split(W @ concat(h[t-1], h[t-2]), 2)|h[t] = p * q": (2,),
    "p, q = split(h[t-1], 2)|h[t] = concat(q + v, p)": (8,),
    # Shift registers
    "h[t] = concat(gap[t], h[t-1][:4])": (5,),
    "h[t] = concat(h[t-1][-6:], x[t])": (9,),
    "h[t] = concat(x[t], h[t-1])[:8]": (8,),
    "h[t] = concat(gap[t], h[t-1][:-1])|h[0] = repeat(0, 7)": (7,),
    "h[t] = v * concat(h[t-1][1:], gap[t])": (4,),
    "h[t] = concat(x[t][None, :], h[t-1][:4])": (5, 3),
    # Matrix states
    "h[t] = h[t-1] + outer(x[t], v - h[t-1].T @ x[t])": (3, 4),
    "h[t] = W @ h[t-1] @ W.T + eye(4)": (4, 4),
    "h[t] = W @ h[t-1] @ W.T|h[0] = eye(4)": (4, 4),
    "h[t] = exp(-v[:, None]) * h[t-1] + x[t][None, :]": (4, 3),
    "h[t] = A + concat(A.T @ h[t-1] @ eye(3), x[t][None, :])": (4, 3),
    "h[t] = h[t-1] + diag(W @ S[t-1])|S[t] = outer(v, h[t-1])": (4,),
    "h[t] = W @ (S[t-1] @ h[t-1])|S[t] = outer(h[t-1], h[t-1])": (4,),
    "h[t] = one + h[t-1] + mean(h[t-3][:, None] * u[None, :], axis=1)": (1,),
}


@pytest.mark.parametrize("case", RECURRENCES)
def test_a_recurrence_finds_its_shape_in_any_order(case):
    assert {shape_of_h(lines) for lines in itertools.permutations(case.split("|"))} == {RECURRENCES[case]}


def test_a_size_travels_around_a_long_cycle():
    chain = [f"a{n}[t] = a{n + 1}[t-1]" for n in range(300)]
    assert shape_of_h(["h[t] = a0[t-1]", *chain, "a300[t] = W @ h[t-1]"]) == (4,)
