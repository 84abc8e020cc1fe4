"""Evaluates a drawn claim as Python, in whole numbers and fractions. It shares nothing with rnngen."""

import ast
import itertools
import re
from fractions import Fraction

import numpy as np

_LENGTHS = (1, 2, 3, 8, 9)
_RANGES = ((-999, 999), (-99, 99), (100, 999), (-2, 3), (-999, -100))


def _whole(function):
    return lambda *shape: function(*shape).astype(int).astype(object)


def _pad(v, before, after):
    return np.concatenate([np.zeros(before, object), v, np.zeros(after, object)])


FUNCTIONS = {
    "repeat": np.repeat,
    "concat": lambda *parts: np.concatenate(parts),
    "stack": lambda *parts, axis: np.stack(parts, axis),
    "reshape": lambda v, *shape: v.reshape(shape),
    "pad": _pad,
    "ones": _whole(lambda *shape: np.ones(shape)),
    "eye": _whole(np.eye),
    "arange": _whole(np.arange),
    "relu": lambda v: np.maximum(np.array(v, object), 0),
    "mean": lambda v: Fraction(1, len(v)) * v.sum(),
    "where": lambda test, a, b: np.where(test, np.array(a, object), np.array(b, object)),
    "divide": lambda a, b: a * (1 / Fraction(b)),
    **{name: getattr(np, name) for name in ("sum", "cumsum", "tril", "diag", "dot", "outer", "abs")},
}


class _Exact(ast.NodeTransformer):
    def visit_BinOp(self, node):
        self.generic_visit(node)
        return (
            ast.Call(ast.Name("divide", ast.Load()), [node.left, node.right], [])
            if isinstance(node.op, ast.Div)
            else node
        )

    def visit_Call(self, node):
        self.generic_visit(node)
        if node.func.id == "total":
            node.args = [ast.Lambda(ast.parse("lambda t: 0").body[0].value.args, node.args[0])]
        return node


class _Series:
    def __init__(self, steps):
        self.steps = steps

    def __getitem__(self, t):
        return self.steps[t - 1] if 1 <= t <= len(self.steps) else 0 * self.steps[0]


def _samples(claim, K, effort):
    """The classes of each sequence, and the range of its values. Every class comes, also beside those picked."""
    rng = np.random.default_rng(0)
    for _, T, values in itertools.product(range(effort), _LENGTHS, _RANGES):
        yield rng.choice(rng.integers(K, size=3), T), values
    picked = {int(c) for c in re.findall(r"y\[t[-+0-9]*\]\[(\d+)\]", claim) if int(c) < K}
    for c, _ in itertools.product(range(K if "y[" in claim else 0), range(-(-effort // 8))):
        yield [c] * 8, _RANGES[0]
        yield from ((rng.choice([c, other], 9), _RANGES[0]) for other in picked)


def is_false(claim, H, K, effort=1):
    """Whether the sides differ in some sample."""
    difference = _Exact().visit(ast.parse("({}) - ({})".format(*claim.split(" == ")), mode="eval"))
    code, rng = compile(ast.fix_missing_locations(difference), "<claim>", "eval"), np.random.default_rng(1)
    for labels, (low, high) in _samples(claim, K, effort):
        T = len(labels)
        v, w, x, E = (rng.integers(low, high, shape).astype(object) for shape in (H, H, (T, H), (H, K)))
        w[0] = abs(w[0]) + 1
        names = {"v": v, "w": w, "E": E, "H": H, "K": K, "T": T, "x": _Series(x), "s": _Series(x.cumsum(0))}
        names |= {"y": _Series(FUNCTIONS["eye"](K)[labels]), "total": lambda term, T=T: sum(map(term, range(1, T + 1)))}
        if any(np.any(eval(code, {**FUNCTIONS, **names, "t": t}) != 0) for t in range(1, T + 1)):
            return True
    return False
