"""The benchmark's cells as a peer's expert would write them: gates merged, input products hoisted.

Each is written once, against the few operations in `xp` that every peer provides.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

SHAPES = [(1, 200, 16, 32), (16, 100, 32, 64), (32, 100, 64, 128), (64, 100, 128, 256), (64, 50, 512, 512)]
MOST_STATE = 128 * 128  # elements; a matrix state takes a smaller H at the last two shapes
CHECKED_STEPS = 6  # few, since a chaotic cell makes two right answers drift apart


@dataclass(frozen=True)
class Cell:
    weights: dict[str, list[str]]  # the peer's arrays, each made of these parameters side by side
    step: Callable[..., Any]  # (xp, weights, state, x @ U + b, H) -> state, whose first entry is h
    state: Callable[[int], list[tuple[int, ...]]]
    input_products: int  # in H * D multiply-adds a step
    recurrent_products: int  # in H * H

    def arrange(self, params: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """rnngen's parameters, or their gradients, as the peer's: matrices are inputs by outputs."""

        def part(key: str, name: str) -> np.ndarray:
            return np.atleast_2d(params[name]).T if key[0] in "UW" else np.atleast_1d(params[name])

        joined = {key: np.concatenate([part(key, name) for name in names], -1) for key, names in self.weights.items()}
        return {key: np.ascontiguousarray(value) for key, value in joined.items()}

    def flops(self, shape: tuple[int, int, int, int], work: str) -> int:
        """Only the products that the equations need."""
        batch, steps, inputs, hidden = shape
        on_input, on_state = {"forward": (1, 1), "train": (2, 3), "train+inputs": (3, 3)}[work]
        each = on_input * self.input_products * inputs + on_state * self.recurrent_products * hidden
        return 2 * batch * steps * hidden * each


def rnn(xp, w, state, pre, size):
    return [xp.tanh(pre + state[0] @ w["W"])]


def gru(xp, w, state, pre, size):
    (h,) = state
    (x_r, x_z, x_n), (h_r, h_z, h_n) = xp.split(pre, [size] * 3), xp.split(h @ w["W"], [size] * 3)
    r, z = xp.sigmoid(x_r + h_r), xp.sigmoid(x_z + h_z)
    n = xp.tanh(x_n + r * (h_n + w["b_hn"]))
    return [(1 - z) * n + z * h]


def lstm(xp, w, state, pre, size):
    h, c = state
    i, f, g, o = xp.split(pre + h @ w["W"], [size] * 4)
    c = xp.sigmoid(f) * c + xp.sigmoid(i) * xp.tanh(g)
    return [xp.sigmoid(o) * xp.tanh(c), c]


def lem(xp, w, state, pre, size):
    h, z = state
    gates, last = xp.split(pre, [3 * size, size])
    one, two, candidate = xp.split(gates + h @ w["W"], [size] * 3)
    d1, d2 = xp.sigmoid(one), xp.sigmoid(two)
    z = (1 - d2) * z + d2 * xp.tanh(candidate)
    return [(1 - d1) * h + d1 * xp.tanh(last + z @ w["W_y"]), z]


def norm(xp, v, gain, bias):
    centred = v - xp.mean(v)
    return gain * centred / xp.sqrt(xp.mean(centred * centred) + 1e-5) + bias


def layernorm_lstm(xp, w, state, pre, size):
    h, c = state
    i, f, g, o = xp.split(pre + norm(xp, h @ w["W"], w["gain_h"], w["b_h"]), [size] * 4)
    c = norm(xp, xp.sigmoid(f) * c + xp.sigmoid(i) * xp.tanh(g), w["gain_c"], w["b_c"])
    return [xp.sigmoid(o) * xp.tanh(c), c]


def indrnn(xp, w, state, pre, size):
    return [xp.relu(pre + w["u"] * state[0])]


def mingru(xp, w, state, pre, size):
    gate, v = xp.split(pre, [size] * 2)
    z = xp.sigmoid(gate)
    return [(1 - z) * state[0] + z * xp.where(v >= 0, v + 0.5, xp.sigmoid(v))]


def deltanet(xp, w, state, pre, size):
    q, k, v, beta = xp.split(pre, [size] * 3 + [1])
    k = k / xp.sqrt(xp.mean(k * k) * size + 1e-6)
    memory = state[1] + xp.outer(k, xp.sigmoid(beta) * (v - xp.read(state[1], k)))
    return [xp.read(memory, q) / size**0.5, memory]


def project(xp, w, x):
    """What depends on the input alone, for all steps at once."""
    pre = x @ w["U"]
    if "gain_x" in w:
        return norm(xp, pre, w["gain_x"], w["b_x"])
    return pre + w["b"] if "b" in w else pre


def _gates(*suffixes: str, kinds: str = "UWb") -> dict[str, list[str]]:
    return {kind: [f"{kind}_{suffix}" for suffix in suffixes] for kind in kinds}


def _each(*names: str) -> dict[str, list[str]]:
    return {name: [name] for name in names}


def _vectors(count: int) -> Callable[[int], list[tuple[int, ...]]]:
    return lambda size: [(size,)] * count


CELLS = {
    "rnn": Cell(_each("U", "W", "b"), rnn, _vectors(1), 1, 1),
    "gru": Cell(_gates(*"rzn") | _each("b_hn"), gru, _vectors(1), 3, 3),
    "lstm": Cell(_gates(*"ifgo"), lstm, _vectors(2), 4, 4),
    "lem": Cell(_gates(*"12zy") | _gates(*"12z", kinds="W") | _each("W_y"), lem, _vectors(2), 4, 4),
    "layernorm_lstm": Cell(
        _each("U", "W", "gain_x", "gain_h", "gain_c", "b_x", "b_h", "b_c"), layernorm_lstm, _vectors(2), 4, 4
    ),
    "indrnn": Cell(_each("U", "u", "b"), indrnn, _vectors(1), 1, 0),
    "mingru": Cell(_gates(*"zh", kinds="U"), mingru, _vectors(1), 2, 0),
    "deltanet": Cell(
        {"U": ["U_q", "U_k", "U_v", "w_beta"], "b": ["b_q", "b_k", "b_v", "b_beta"]},
        deltanet,
        lambda size: [(size,), (size, size)],
        3,
        3,
    ),
}


def shape_for(cell: str, number: int) -> tuple[int, int, int, int]:
    batch, steps, inputs, hidden = SHAPES[number - 1]
    while len(CELLS[cell].state(hidden)[-1]) == 2 and hidden * hidden > MOST_STATE:
        hidden //= 2
    return batch, steps, inputs, hidden
