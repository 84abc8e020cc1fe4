"""Each operation of the language on batches of arrays, with what it passes back to each argument.

An operand of the wrong shape raises `ValueError` or `IndexError`, which finding shapes relies on.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rnngen.reference.tape import Outer, Pull, Scatter, multiply, product, times, with_rank

Array = np.ndarray
Result = tuple[Array, Sequence[Pull | None]]


def _softplus(a: Array) -> Array:
    return np.logaddexp(0, a)


def _sigmoid(a: Array) -> Array:
    return np.exp(-_softplus(-a))


# Each function, and its derivative from the argument a and the result y.
_SMOOTH: dict[str, tuple[Callable[[Array], Array], Callable[[Array, Array], Array]]] = {
    "tanh": (np.tanh, lambda a, y: 1 - y * y),
    "sigmoid": (_sigmoid, lambda a, y: y * (1 - y)),
    "softplus": (_softplus, lambda a, y: _sigmoid(a)),
    "logsigmoid": (lambda a: -_softplus(-a), lambda a, y: _sigmoid(-a)),
    "exp": (np.exp, lambda a, y: y),
    "expm1": (np.expm1, lambda a, y: np.exp(a)),
    "log": (np.log, lambda a, y: 1 / a),
    "log1p": (np.log1p, lambda a, y: 1 / (1 + a)),
    "sqrt": (np.sqrt, lambda a, y: 0.5 / y),
    "sin": (np.sin, lambda a, y: np.cos(a)),
    "cos": (np.cos, lambda a, y: -np.sin(a)),
}
_TESTS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}

ELEMENTWISE = {*_SMOOTH, "add", "sub", "mul", "div", "pow", "min", "max", "where", "surrogate"}
ELEMENTWISE |= {"neg", "relu", "abs", "stop_grad", "local"}
APPROXIMATED = {*_SMOOTH, "softmax", "log_softmax", "logsumexp"}  # may be off even where the result is whole
ROUNDED = {*APPROXIMATED, "add", "sub", "mul", "div", "pow", "matmul", "dot", "outer", "sum", "mean", "cumsum"}


def apply(op: str, attr: Any, args: Sequence[Array]) -> Result:
    if op in ELEMENTWISE:
        rank = max(arg.ndim for arg in args)
        _require(all(arg.ndim in (1, rank) for arg in args))
        return _elementwise(op, attr, *(with_rank(arg, rank) for arg in args))
    match op:
        case "matmul" | "dot":
            return _matmul(*args)
        case "outer":
            return _outer(*args)
        case "concat":
            return _concat(args)
        case "sum" | "mean":
            return _sum(args[0], attr, op == "mean")
        case "softmax" | "log_softmax" | "logsumexp" | "cumsum":
            return _over_vector(op, *args)
    return _rearrange(op, attr, *args)


def _require(fits: bool) -> None:
    if not fits:
        raise ValueError("the operands' shapes do not fit")


def _same(g: Array, y: Array) -> Array:
    return g


def _elementwise(op: str, test: str, a: Array, *others: Array) -> Result:
    if op in _SMOOTH:
        function, derivative = _SMOOTH[op]
        return function(a), [lambda g, y: times(g, derivative(a, y))]
    match op:
        case "local":
            return a, [_same]
        case "stop_grad":
            return a, [None]
        case "neg":
            return -a, [lambda g, y: -g]
        case "relu":
            return np.maximum(a, 0), [lambda g, y: np.where(a > 0, g, 0)]
        case "abs":
            return np.abs(a), [lambda g, y: np.where(a > 0, g, np.where(a < 0, -g, 0))]
        case "where":
            holds = _TESTS[test](a, others[0])
            pulls = [None, None, lambda g, y: np.where(holds, g, 0), lambda g, y: np.where(holds, 0, g)]
            return np.where(holds, *others[1:]), pulls
    return _binary(op, a, *others)


def _binary(op: str, a: Array, b: Array) -> Result:
    match op:
        case "add":
            return a + b, [_same, _same]
        case "sub":
            return a - b, [_same, lambda g, y: -g]
        case "mul":
            return a * b, [lambda g, y: times(g, b), lambda g, y: times(g, a)]
        case "div":
            return a / b, [lambda g, y: times(g, 1 / b), lambda g, y: times(g, -y / b)]
        case "pow":
            return a**b, [lambda g, y: times(g, times(b, a ** (b - 1))), lambda g, y: times(g, times(y, np.log(a)))]
        case "surrogate":
            return np.broadcast_arrays(a, b)[0], [None, _same]
    share = np.where(a > b, 1.0, np.where(a < b, 0.0, 0.5))  # a's, in the maximum
    value, share = (np.maximum(a, b), share) if op == "max" else (np.minimum(a, b), 1 - share)
    return value, [lambda g, y: times(share, g), lambda g, y: times(1 - share, g)]


def _matmul(a: Array, b: Array) -> Result:
    _require(a.ndim > 1 and b.ndim > 1 and a.shape[-1] == b.shape[1])
    if (a.ndim, b.ndim, len(a)) == (3, 2, 1):
        return multiply(b, a[0].T), [lambda g, y: Outer(g, b, False), lambda g, y: product(g, a[0])]
    if (a.ndim, b.ndim, len(b)) == (2, 3, 1):
        return multiply(a, b[0]), [lambda g, y: product(g, b[0].T), lambda g, y: Outer(g, a, True)]
    left = a if a.ndim == 3 else a[:, None, :]
    right = b if b.ndim == 3 else b[:, :, None]
    full = multiply(left, right)

    def to_left(g: Array, y: Array) -> Array:
        return product(g.reshape(full.shape), right.swapaxes(1, 2)).reshape(len(g), *a.shape[1:])

    def to_right(g: Array, y: Array) -> Array:
        return product(g.reshape(full.shape).swapaxes(1, 2), left).swapaxes(1, 2).reshape(len(g), *b.shape[1:])

    return full.reshape(len(full), *a.shape[1:-1], *b.shape[2:]), [to_left, to_right]


def _outer(a: Array, b: Array) -> Result:
    _require(a.ndim == b.ndim == 2)
    column, row = a[:, :, None], b[:, None, :]
    return column * row, [lambda g, y: times(g, row).sum(2), lambda g, y: times(g, column).sum(1)]


def _concat(args: Sequence[Array]) -> Result:
    (batch,) = np.broadcast_shapes(*(arg.shape[:1] for arg in args))
    parts = [np.broadcast_to(part, (batch, *part.shape[1:])) for part in (with_rank(arg, 2) for arg in args)]
    stops = np.cumsum([part.shape[1] for part in parts])

    def pull(start: int, stop: int) -> Pull:
        return lambda g, y: g[:, start:stop]

    return np.concatenate(parts, 1), list(map(pull, [0, *stops], stops))


def _sum(a: Array, axis: int | None, mean: bool) -> Result:
    _require(axis is None or 1 - a.ndim <= axis < a.ndim - 1)
    axes = tuple(range(1, a.ndim)) if axis is None else (1 + axis % (a.ndim - 1),)
    count = math.prod(a.shape[each] for each in axes) if mean else 1
    return a.sum(axes) / count, [lambda g, y: np.broadcast_to(np.expand_dims(g / count, axes), a.shape)]


def _over_vector(op: str, a: Array) -> Result:
    _require(a.ndim == 2)
    if op == "cumsum":
        return a.cumsum(1), [lambda g, y: g[:, ::-1].cumsum(1)[:, ::-1]]
    top = a.max(1, keepdims=True)
    top = np.where(np.isfinite(top), top, 0)
    powers = np.exp(a - top)
    norm = powers.sum(1, keepdims=True)
    if op == "softmax":
        return powers / norm, [lambda g, y: times(g - times(g, y).sum(1, keepdims=True), y)]
    if op == "log_softmax":
        return a - top - np.log(norm), [lambda g, y: g - times(g.sum(1, keepdims=True), np.exp(y))]
    return (top + np.log(norm))[:, 0], [lambda g, y: times(g[:, None], np.exp(a - y[:, None]))]


def _rearrange(op: str, attr: Any, a: Array) -> Result:
    match op:
        case "transpose":
            return (a.swapaxes(1, 2), [lambda g, y: g.swapaxes(1, 2)]) if a.ndim == 3 else (a, [_same])
        case "index":
            return _index(a, attr)
        case "part":
            which, count = attr
            size, rest = divmod(a.shape[1], count)
            _require(rest == 0)
            return _index(a, (slice(which * size, (which + 1) * size),))
        case "repeat":
            _require(a.ndim <= 2)
            vector = with_rank(a, 2)
            return vector.repeat(attr, 1), [lambda g, y: g.reshape(*vector.shape, attr).sum(2)]
        case "diag" if a.ndim == 2:
            matrix, places = np.zeros((*a.shape, a.shape[1])), np.arange(a.shape[1])
            matrix[:, places, places] = a
            return matrix, [lambda g, y: g[:, places, places]]
        case "diag":
            _require(a.ndim == 3 and a.shape[1] == a.shape[2])
            places = np.arange(a.shape[1])
            return _index(a, (places, places))
    raise AssertionError(f"no primitive for {op}")


def _index(a: Array, items: tuple) -> Result:
    for item, length in zip((item for item in items if item is not None), a.shape[1:], strict=False):
        if isinstance(item, slice):  # NumPy would cut it short
            _require(all(abs(end or 0) <= length for end in (item.start, item.stop)) and len(range(length)[item]) > 0)
    index = (slice(None), *items)
    return a[index], [lambda g, y: Scatter(index, g)]
