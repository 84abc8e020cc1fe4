"""Shapes are inferred, through recurrences too, and agree with NumPy's."""

import itertools
import math

import numpy as np
import pytest

from rnngen.compiler.ir.sizes import spell
from rnngen.compiler.model import analyse
from rnngen.compiler.model.shapes import infer_shapes
from rnngen.compiler.reference.shapes import find_shapes
from rnngen.compiler.syntax import parse

DECLARED = {"s": (), "u": (3,), "v": (4,), "one": (1,), "A": (4, 3), "B": (3, 5), "W": (4, 4), "G": (4, 7)}
DECLARED |= {"R": (2, 4, 4), "K": (4, 4, 3, 3), "Kx": (4, 3, 3, 3), "Kxh": (4, 7, 3, 3), "gates": (12, 7, 3, 3)}
HEAD = "x[t]: input[3]\ngap[t]: input\nframe[t]: input[3, 5, 6]\n" + "".join(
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
    "h[t] = concat(gap[t], h[t-1][:-1])|h[0] = zeros(7)": (7,),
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
    "h[t] = concat(x[t][:, None], h[t-1][:, :4], axis=-1)": (3, 5),
    "h[t] = stack(x[t], h[t-1][0], h[t-1][1])": (3, 3),
    "h[t] = concat(tanh(u[None] + h[t-1])[:1], h[t-1][:4])": (5, 3),
    # The smallest shape that fits
    "p, q = split(h[t-1], 2)|h[t] = concat(p + q, q - gap[t])": (2,),
    "h[t] = W @ h[t-1] + v[:, None]": (4, 1),
    "h[t] = outer(v, sum(h[t-1], axis=0))": (4, 1),
    "h[t] = R @ h[t-1] + R[:, 0][..., None]": (2, 4, 1),
    # A scalar stays one, whatever a guess makes of what reads it
    "h[t] = h[t-1] + sum(R @ S[t-1])|S[t] = h[t-1] * R": (),
    "h[t] = h[t-1] / 2 + mean(c[t])|c[t] = conv(concat(frame[t], c[t-1]), Kxh, padding=1) * h[t-1]": (),
    # Heads
    'h[t] = einsum("hij,hj->hi", R, h[t-1]) + gap[t]': (2, 4),
    'h[t] = reshape(einsum("hij,hj->hi", R, reshape(h[t-1], 2, -1)), -1) + gap[t]': (8,),
    "h[t] = (R @ h[t-1][..., None])[..., 0]": (2, 4),
    "h[t] = R @ transpose(h[t-1], 0, 2, 1) @ R": (2, 4, 4),
    "h[t] = R @ h[t-1]|h[0] = zeros(2, 4, 5)": (2, 4, 5),
    'S[t] = einsum("hk,hv->hkv", h[t-1], h[t-1])|h[t] = einsum("hkv,hk,hvw->hw", S[t-1], h[t-1], R)': (2, 4),
    "h[t] = R * max(h[t-1], axis=2, keepdims=True)": (2, 4, 4),
    'h[t] = einsum("hi,hj->hij", sum(h[t-1], axis=1), R[:, 0])': (2, 4, 4),
    "h[t] = softmax(R @ h[t-1] @ R, axis=-1)": (2, 4, 4),
    # Images
    "h[t] = conv(h[t-1], K, padding=1) + reshape(G, 4, 7, 1)": (4, 7, 1),
    "h[t] = concat((A + conv(B[:1], h[t-1][:, None]))[:1], h[t-1][:3])": (4, 3),
    "h[t] = conv(frame[t], Kx, padding=1) + conv(h[t-1], K, padding=1)": (4, 5, 6),
    "h[t] = conv(concat(frame[t], h[t-1]), Kxh, padding=2, dilation=2) + v[:, None, None]": (4, 5, 6),
    "h[t] = conv(pad(pad(concat(h[t-1], frame[t]), 1, 1, axis=1), 1, 1, axis=2), Kxh)": (4, 5, 6),
    "h[t] = reshape(conv(concat(frame[t], reshape(h[t-1], 4, 5, 6)), Kxh, padding=1), -1)": (120,),
    "h[t] = conv(h[t-1], K, padding=1) + gap[t]|h[0] = zeros(4, 7, 2)": (4, 7, 2),
    'i, f, o = split(conv(concat(frame, h[t-1]), gates, padding="same"), 3)|c[t] = f * c[t-1] + i|h = o * c': (4, 5, 6),
}


@pytest.mark.parametrize("case", RECURRENCES)
def test_a_recurrence_finds_its_shape_in_any_order(case):
    assert {shape_of_h(lines) for lines in itertools.permutations(case.split("|"))} == {RECURRENCES[case]}


@pytest.mark.parametrize("case", RECURRENCES)
def test_the_reference_finds_the_same_shapes(case):
    source = parse(HEAD + case.replace("|", "\n") + "\nreturn h")
    ours, its = infer_shapes(source).of_names, find_shapes(source)
    assert ours == {name: its[name] for name in ours}


@pytest.mark.parametrize(
    "text",
    [
        "x[t]: input[2, N, N]\nK: param[2, 2, 3, 3]\nh[t] = x[t] + conv(h[t-1], K, padding=1)",
        "x[t]: input[2, 1, 1]\nK: param[2, 2, 3, 3]\nh[t] = x[t] + conv(h[t-1], K, padding=1)",
        "R: param[N, 2, 2]\nh[t] = R @ h[t-1] @ R",
        "x[t]: input[2, N]\nh[t] = reshape(x[t] + reshape(h[t-1], 2, -1), -1)",
    ],
)
def test_a_declared_length_of_1_settles_an_axis_like_any_other(text):
    assert math.prod(infer_shapes(parse(f"N = 1\n{text}\nreturn h")).of_names["h"]) in (2, 4)


@pytest.mark.parametrize(
    ("equations", "lengths"),
    [
        ('h[t] = reshape(einsum("hij,hj->hi", R, reshape(h[t-1], N, -1)), -1)', ["H * N"]),
        ("h[t] = R @ h[t-1] @ R", ["N", "H", "H"]),
        ("h[t] = h[t-1] / 2\nh[0] = zeros(2 * H, 3)", ["2 * H", "3"]),
        ("p, q = split(h[t-1], 2)\nh[t] = concat(q + R[0, 0], p)", ["8"]),  # and not how it grew to that
    ],
)
def test_the_lengths_of_a_recurrence_keep_their_expressions(equations, lengths):
    shape = infer_shapes(parse(f"N = 2\nH = 4\nR: param[N, H, H]\n{equations}\nreturn h")).of_names["h"]
    assert list(map(spell, shape)) == lengths


def test_a_size_travels_around_a_long_cycle():
    chain = [f"a{n}[t] = a{n + 1}[t-1]" for n in range(300)]
    assert shape_of_h(["h[t] = a0[t-1]", *chain, "a300[t] = W @ h[t-1]"]) == (4,)
