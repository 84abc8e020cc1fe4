"""A use of each operation, as a graph and as NumPy or PyTorch computes it."""

import inspect
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
import sympy

from rnngen.compiler.derivation import calculus
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.model import analyse
from rnngen.compiler.syntax import parse
from tests.ir.interpreter import SEQUENCES, STEPS, uniform

SHAPES = {
    "s": (),
    "u": (3,),
    "v": (4,),
    "A": (4, 3),
    "B": (3, 2),
    "W": (3, 3),
    "c": (4, 1),
    "S": (2, 4, 3),
    "R": (2, 3, 3),
    "Q": (1, 3, 2),
    "X": (3, 3, 2, 2),
    "sound": (4, 9),
    "taps": (6, 2, 3),
    "image": (2, 5, 6),
    "kernel": (3, 2, 2, 3),
    "depthwise": (4, 1, 3, 3),
}


class Case(NamedTuple):
    node: Node  # it changes at most once a call
    delays: dict
    expected: Callable  # its value, from the arrays by name
    differentiated: Callable | None = None  # the function whose derivatives it passes, if that is another


def draw(seed):
    """Arrays for `SHAPES`, of both signs and away from zero, and the inputs of `RECURRENCES`."""
    rng = np.random.default_rng(seed)
    given = {name: rng.uniform(0.3, 1.3, shape) * rng.choice([-1, 1], shape) for name, shape in SHAPES.items()}
    x, y = rng.normal(size=(SEQUENCES, STEPS, 3)), rng.integers(3, size=(SEQUENCES, STEPS))
    return given | {"x": x, "y": y, "z": np.where(x > 0, np.nan, x)}


def parameter(name):
    return ops.Parameter(name, SHAPES[name])()


def model_of(text):
    declared = "".join(f"{name}: param{list(shape) or ''}\n" for name, shape in SHAPES.items())
    inputs = "x[t]: input[3]\ny[t]: onehot[3]\nz[t]: input[3] | None\n"
    return analyse(parse(f"N = 3\n{inputs}{declared}{text}\nreturn result"))


# ---- Expressions that mean the same to the language and to Python ----


def _conv(image, kernel, **options):
    torch = pytest.importorskip("torch")
    return getattr(torch, f"conv{image.ndim - 1}d")(torch.tensor(image), torch.tensor(kernel), **options).numpy()


def _logsumexp(v, axis=None, keepdims=False):
    return np.log(np.sum(np.exp(v), axis, keepdims=keepdims))


NUMPY = {
    **{name: getattr(np, name) for name in ("sum", "mean", "cumsum", "einsum", "trace", "tril", "triu", "arange")},
    **{name: getattr(np, name) for name in ("dot", "outer", "diag", "eye", "where", "pi", "max", "min", "clip")},
    "N": 3,
    "argmax": np.argmax,
    "one_hot": lambda i, K: np.eye(K)[i],
    "conv": _conv,
    "solve": lambda a, b: (
        np.linalg.solve(a, b[(None,) * (a.ndim - 2)][..., None])[..., 0] if b.ndim == 1 else np.linalg.solve(a, b)
    ),
    "inv": np.linalg.inv,
    "logdet": lambda A: np.linalg.slogdet(A)[1],
    "cholesky": lambda A: np.linalg.cholesky((A + A.swapaxes(-2, -1)) / 2),
    "logsumexp": _logsumexp,
    "log_softmax": lambda v, axis=0: v - _logsumexp(v, axis, True),
    "softmax": lambda v, axis=0: np.exp(v - _logsumexp(v, axis, True)),
    "reshape": lambda v, *shape: np.reshape(v, shape),
    "transpose": lambda v, *axes: np.transpose(v, axes or None),
    "zeros": lambda *shape: np.zeros(shape),
    "ones": lambda *shape: np.ones(shape),
    "stack": lambda *parts, axis=0: np.stack(parts, axis),
    "concat": lambda *parts, axis=0: np.concatenate(list(map(np.atleast_1d, parts)), axis),
    "split": lambda v, n, axis=0: np.split(v, n, axis),
    "repeat": lambda v, n, axis=0: np.repeat(v, n, axis if np.ndim(v) else None),
    "pad": lambda v, *ends, axis=0: np.pad(v, [ends if each == axis % v.ndim else (0, 0) for each in range(v.ndim)]),
}
EXPRESSIONS = r"""
    A + c; s * S; S / A[None]; c - u[None]; -S * pi; where(A > c, s, A); where(u <= s, u, 0); clip(A, -0.7, s * s)
    u**2; A**-3; u**0 + u**1; (u * u)**0.5; (u * u)**-0.5; (u * u)**20; (A * A)**c; 2**u
    A @ u; v @ A; u @ u; A @ B; W @ W; W.T @ W.T; dot(u, u); outer(u, v); outer(u, u).T
    S @ u; v @ S; S @ R; S @ Q; X @ X; A[None] @ R
    einsum("hkv,hk->hv", S, S[..., 0]); einsum("ij,jk", A, B); einsum("i,j->ji", u, v); einsum("ij,ij->", A, c)
    einsum("hii->hi", R); einsum("iij->ji", X[..., 0]); einsum("iijj", X); einsum("hij->j", S); einsum(",i", s, u)
    einsum("ij,jk,kl,l->i", A, W, B, B[0]); einsum("...ij,...jk", S, Q); einsum("...i,i->...", S, u)
    einsum("hij,k->h", S, u); einsum("iji->ij", transpose(R, 1, 0, 2))
    trace(W); trace(X); diag(u); diag(W); eye(N) * s; tril(A); triu(S, 1); tril(R, -1)
    reshape(S, 6, -1); reshape(S.T, -1); reshape(s, 1, 1); transpose(S, 1, -1, 0); S.T; transpose(A)
    S[1]; S[:, -1, 1:]; S[..., None, ::2]; S[::-1, 3:0:-2]; v[-1]; v[2::-1]; v[:2] * v[1:3] + v[2:]; v[::3] * v[1::2]
    A[:2, :2] * A[2:, 1:]; pad(u, 2, 1); pad(S, 0, 2, axis=-2); split(S, 2, axis=1)[1]
    concat(u, s, v); concat(A, c, A, axis=1); stack(u, W[0]); stack(A, S[0], axis=-1); [[1, s], [s * s, u[0]]]
    repeat(s, 3); repeat(u, 2); repeat(S, 3, axis=1); zeros(2, 1) + s; ones(4, N) * c
    arange(N) * u; arange(1, 7, 2) * u; arange(N, -1, -1) * v
    sum(S); sum(S, axis=(0, 2)); sum(S, axis=-2, keepdims=True); mean(A, axis=0); mean(ones(N, N) * W, axis=1)
    max(v); max(S, axis=1); min(S, axis=(0, -1), keepdims=True); min(A); max(stack(u, u), axis=0)
    cumsum(v); cumsum(S, axis=1); softmax(v); softmax(S, axis=0); log_softmax(v); log_softmax(S, axis=-2)
    logsumexp(S); logsumexp(S, axis=(0, 2)); logsumexp(A, axis=1, keepdims=True)
    argmax(v) * s; argmax(S) * s; argmax(S, axis=1) * B.T; argmax(A, axis=-1, keepdims=True) * c
    one_hot(argmax(u), 4) * v; one_hot(argmax(A, axis=1), N) * A; v[argmax(u)]; A[argmax(v)]; A[:, argmax(u)]
    S[:, argmax(v)]; W[argmax(S, axis=2)]; where(A == max(A), s, A); where(u != u[0], u, s); (u == u[1]) * u
    solve(W, u); solve(W.T, B); solve(R, u); solve(R, Q); solve(W[None], R); solve([[s]], c[:1].T); inv(W); inv(R)
    logdet(W); logdet(R); cholesky(W + 4 * eye(N)); cholesky(X + 3 * eye(2)[None, None])
    conv(sound, taps, groups=2); conv(sound, taps, stride=3, padding=4, dilation=2, groups=2)
    conv(image, kernel); conv(image, kernel, stride=(3, 2), padding=(0, 2)); conv(image, kernel, padding="same")
    conv(image, kernel, dilation=(3, 2), padding="valid"); conv(image, depthwise, stride=2, padding=1, groups=2)
"""


def _of_expression(text):
    node = model_of(f"result = {text}").values["result"]
    return Case(node, {}, lambda given: np.asarray(eval(text, NUMPY | given), float))


# ---- Each elementwise function, against its definition ----


def _of_function(function):
    """On positive numbers below 1, or on numbers of both signs if it has a kink."""
    has_kink = "Piecewise" in function.definition
    names = ("A", "c")[: len(function.parameters)]
    node = function(
        *(parameter(name) if has_kink else ops.DIV(ops.ABS(parameter(name)), ops.number(2)) for name in names)
    )
    defined = sympy.lambdify(calculus.ARGUMENTS[: len(names)], calculus.formula(function.definition), "mpmath")

    def evaluated(formula):
        formula = np.vectorize(formula, otypes=[float])
        return lambda given: formula(*(given[name] if has_kink else abs(given[name]) / 2 for name in names))

    if isinstance(function, ops.GradientOverride):
        return Case(node, {}, evaluated(lambda first, *others: first), evaluated(defined))
    return Case(node, {}, evaluated(defined))


# ---- What only the stable forms add ----


def _largest():
    node = ops.Largest((0, 2))(parameter("S"))
    return Case(node, {}, lambda given: given["S"].max((0, 2)), lambda given: np.zeros(4))


def _one_hot_of_argmax():
    node = ops.MUL(ops.OneHot(4, axis=1)(ops.Argmax(1)(parameter("S"))), parameter("S"))
    return Case(node, {}, lambda given: given["S"] * (given["S"] == given["S"].max(1, keepdims=True)))


# ---- Time ----


def _forward(x, y, W, u, s):
    """h[t] = tanh(W @ h[t-1] + s * h[t-3] * x[t] + W @ y[t-1])|h[0] = u * u|result = total(h * h) / T + h[T]"""
    h = [u * u] * 3
    for t in range(STEPS):
        h.append(np.tanh(W @ h[-1] + s * h[-3] * x[t] + (W[:, y[t - 1]] if t else 0)))
    return np.mean(np.square(h[3:]), 0) + h[-1]


def _both_ways(x, W, u, s):
    """g[t] = sin(W @ g[t+2] + x[t])|g[T+1] = s|h[t] = u * h[t-1] * g[t]|h[0] = g[1]|result = h[T] + total(u)"""
    g = [np.full(3, s)] * 2
    for t in reversed(range(STEPS)):
        g.insert(0, np.sin(W @ g[1] + x[t]))
    return g[0] * np.prod(u * g[:STEPS], 0) + STEPS * u


def _heads(x, R, u):
    """M[t] = tanh(R @ M[t-1] + outer(x[t], u)[None])|result = softmax(M[T], axis=1)"""
    M = np.zeros((2, 3, 3))
    for t in range(STEPS):
        M = np.tanh(R @ M + np.outer(x[t], u))
    return NUMPY["softmax"](M, 1)


def _gaps_and_steps(z, W, u):
    """h[t] = tanh(W @ h[t-1] + z[t] * u + observed(z[t]) * u / t)|result = h[T]"""
    h = np.zeros(3)
    for t in range(STEPS):
        h = np.tanh(W @ h + np.where(np.isnan(z[t]), 0, z[t] + 1 / (t + 1)) * u)
    return h


def _draws(W, u, s):
    """e = noise(3)|h[t] = tanh(dropout(W @ h[t-1], s * s / 4) + u * e + W[sample(h[t-1])])|result = h[T]"""
    e = np.sqrt(-2 * np.log(uniform(3, 0))) * np.cos(2 * np.pi * uniform(3, 0, second=True))
    h, rate = np.zeros(3), s * s / 4
    for t in range(STEPS):
        drawn = np.argmax(h - np.log(-np.log(uniform(3, 2, t))))
        h = np.tanh((uniform(3, 1, t) >= rate) * (W @ h) / (1 - rate) + u * e + W[drawn])
    return h


def _of_recurrence(twin):
    """The docstring of `twin` is the model, with | between its lines. It takes the inputs of one sequence."""
    model, names = model_of(twin.__doc__.replace("|", "\n")), inspect.signature(twin).parameters

    def expected(given):
        rows = ({name: given[name] if name in SHAPES else given[name][k] for name in names} for k in range(SEQUENCES))
        return sum(twin(**row) for row in rows)

    return Case(ops.batch_sum(model.values["result"]), dict(model.delays), expected)


RECURRENCES = {twin.__doc__: _of_recurrence(twin) for twin in (_forward, _both_ways, _heads, _gaps_and_steps, _draws)}
CASES = {
    **{text.strip(): _of_expression(text.strip()) for text in re.split("[;\n]", EXPRESSIONS.strip())},
    **{name: _of_function(function) for name, function in ops.FUNCTIONS.items() if name != "trigamma"},
    "largest": _largest(),
    "one_hot of argmax": _one_hot_of_argmax(),
    **RECURRENCES,
}
