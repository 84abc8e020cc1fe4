"""A loop in a `def` makes a graph as deep as it is long, so no pass may follow a graph on Python's stack."""

import inspect
import sys

import pytest

from rnngen.compiler import pipeline
from rnngen.compiler.syntax import parse

DEPTH = 130  # with as few frames to spare, since some of these take long to compile at Python's own limit
VECTORS = "x[t]: input[4]\na: param[4]\n"
CHAINS = {
    "terms of a gradient, beside a large table": (
        "v * u",
        "k[t]: onehot[1024]\nE: param[32, 1024]\na: param[32]\nloss[t] = sum(f(E @ k[t], a))",
    ),
    "concats": ("concat(v, u)", VECTORS + "loss[t] = sum(f(a, x))"),
    "concats under a product": (
        "concat(v, u)",
        VECTORS + "W: param[4, 4 * N + 4]\nloss[t] = sum(W @ f(a * x, x))",
    ),
    "concats under a slice": ("concat(v, u)", VECTORS + "loss[t] = sum(f(a * x, x)[:2])"),
    "signs": ("-v", VECTORS + "loss[t] = sum(a * f(x, 0))"),
    "shuffles": ("reshape(v.T, 2, 3)", "x[t]: input[2, 3]\na: param[2, 3]\nloss[t] = sum(x * f(a + x, 0))"),
}


@pytest.mark.parametrize("chain", CHAINS)
def test_a_chain_needs_no_deeper_stack_than_one_link(chain):
    def generate(links):
        link, model = CHAINS[chain]
        text = f"N = {links}\ndef f(v, u):\n for k in range(N):\n  v = {link}\n return v\n{model}"
        return pipeline.generate(parse(text), "m", "float32")

    files = generate(1)  # which also imports SymPy, and that takes many frames
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + DEPTH)
    try:
        assert generate(DEPTH)["m_loss.c"] != files["m_loss.c"]
    finally:
        sys.setrecursionlimit(limit)
