"""The operations that work element by element, with derivatives that are written out by hand."""

from collections.abc import Callable

import numpy as np

from rnngen.compiler.reference import special
from rnngen.compiler.reference.primitive import Accuracy, Array, Primitive, Result, covering
from rnngen.compiler.reference.tape import Pull, mul_no_nan, with_rank

Formula = Callable[..., Array]


def _operation(function: Formula, *terms: Formula | None, accuracy: Accuracy = Accuracy.EXACT) -> Primitive:
    """Each argument has a term: its gradient from the adjoint g, the arguments and the result y. None passes none."""

    def apply(*operands: Array) -> Result:
        rank = max(operand.ndim for operand in operands)
        args = [with_rank(operand, rank) for operand in operands]

        def pull(term: Formula) -> Pull:
            return lambda g, y: term(g, *args, y)

        return function(*args), [pull(term) if term else None for term in terms]

    return Primitive(apply, covering, accuracy)


def _smooth(function: Formula, *slopes: Formula, accuracy: Accuracy = Accuracy.APPROXIMATED) -> Primitive:
    """Each argument has a slope: the derivative by it, from the arguments and the result y."""

    def term(slope: Formula) -> Formula:
        return lambda g, *values: mul_no_nan(g, slope(*values))

    return _operation(function, *map(term, slopes), accuracy=accuracy)


def _test(holds: Formula) -> Primitive:
    return _operation(lambda a, b: holds(a, b).astype(float), None, None)


def _same(g: Array, *values: Array) -> Array:
    return g


def _negated(g: Array, *values: Array) -> Array:
    return -g


def _if_larger(g: Array, a: Array, b: Array) -> Array:
    """A tie gets half."""
    return np.where(a > b, g, np.where(a < b, 0.0, g / 2))


def _softplus(a: Array) -> Array:
    return np.logaddexp(0, a)


def _sigmoid(a: Array) -> Array:
    return np.exp(-_softplus(-a))


def _over_squared_radius(side: Array, a: Array, b: Array) -> Array:
    """It is 0 at the origin."""
    radius = np.hypot(a, b)
    return np.where(side == 0, 0.0, side / radius / radius)


def _gated(a: Array, gate: Array) -> Array:
    """It is 0 at minus infinity."""
    return mul_no_nan(gate, a)


# Those that a model calls by name. A new one is one line here.
FUNCTIONS = {
    "tanh": _smooth(np.tanh, lambda a, y: 1 - y * y),
    "sigmoid": _smooth(_sigmoid, lambda a, y: y * (1 - y)),
    "softplus": _smooth(_softplus, lambda a, y: _sigmoid(a)),
    "logsigmoid": _smooth(lambda a: -_softplus(-a), lambda a, y: _sigmoid(-a)),
    "exp": _smooth(np.exp, lambda a, y: y),
    "expm1": _smooth(np.expm1, lambda a, y: np.exp(a)),
    "log": _smooth(np.log, lambda a, y: 1 / a),
    "log1p": _smooth(np.log1p, lambda a, y: 1 / (1 + a)),
    "sqrt": _smooth(np.sqrt, lambda a, y: 0.5 / y),
    "sin": _smooth(np.sin, lambda a, y: np.cos(a)),
    "cos": _smooth(np.cos, lambda a, y: -np.sin(a)),
    "tan": _smooth(np.tan, lambda a, y: 1 / np.cos(a) ** 2),
    "atan": _smooth(np.arctan, lambda a, y: 1 / (1 + a * a)),
    "atan2": _smooth(
        np.arctan2, lambda a, b, y: _over_squared_radius(b, a, b), lambda a, b, y: _over_squared_radius(-a, a, b)
    ),
    "sinh": _smooth(np.sinh, lambda a, y: np.cosh(a)),
    "cosh": _smooth(np.cosh, lambda a, y: np.sinh(a)),
    "asinh": _smooth(np.arcsinh, lambda a, y: 1 / np.hypot(a, 1)),
    "erf": _smooth(special.erf, lambda a, y: 2 / np.sqrt(np.pi) * np.exp(-a * a)),
    "lgamma": _smooth(special.lgamma, lambda a, y: special.digamma(a)),
    "silu": _smooth(lambda a: _gated(a, _sigmoid(a)), lambda a, y: _sigmoid(a) + y * _sigmoid(-a)),
    "gelu": _smooth(
        lambda a: _gated(a, special.normal_cdf(a)), lambda a, y: special.normal_cdf(a) + a * special.normal_density(a)
    ),
    "sign": _operation(np.sign, None),
    "floor": _operation(np.floor, None),
    "relu": _operation(lambda a: np.maximum(a, 0), lambda g, a, y: np.where(a > 0, g, 0)),
    "abs": _operation(np.abs, lambda g, a, y: np.where(a > 0, g, np.where(a < 0, -g, 0))),
    "max": _operation(np.maximum, lambda g, a, b, y: _if_larger(g, a, b), lambda g, a, b, y: _if_larger(g, b, a)),
    "min": _operation(np.minimum, lambda g, a, b, y: _if_larger(g, b, a), lambda g, a, b, y: _if_larger(g, a, b)),
}

ELEMENTWISE = FUNCTIONS | {
    "neg": _operation(np.negative, _negated),
    "add": _operation(np.add, _same, _same, accuracy=Accuracy.ROUNDED),
    "sub": _operation(np.subtract, _same, _negated, accuracy=Accuracy.ROUNDED),
    "mul": _smooth(np.multiply, lambda a, b, y: b, lambda a, b, y: a, accuracy=Accuracy.ROUNDED),
    "div": _smooth(np.divide, lambda a, b, y: 1 / b, lambda a, b, y: -y / b, accuracy=Accuracy.ROUNDED),
    "pow": _smooth(
        np.power,
        lambda a, b, y: mul_no_nan(b, a ** (b - 1)),
        lambda a, b, y: mul_no_nan(y, np.log(a)),
        accuracy=Accuracy.ROUNDED,
    ),
    "lt": _test(np.less),
    "le": _test(np.less_equal),
    "gt": _test(np.greater),
    "ge": _test(np.greater_equal),
    "eq": _test(np.equal),
    "where": _operation(
        np.where, None, lambda g, test, *_: np.where(test, g, 0), lambda g, test, *_: np.where(test, 0, g)
    ),
    # Only tangents have these four.
    "mul_or_zero": _smooth(
        lambda a, b: np.where(b == 0, 0.0, mul_no_nan(a, b)),
        lambda a, b, y: b,
        lambda a, b, y: a,
        accuracy=Accuracy.ROUNDED,
    ),
    "spread": _operation(lambda a, like: np.broadcast_arrays(a, like)[0], _same, None),
    "normal_cdf": _smooth(special.normal_cdf, lambda a, y: special.normal_density(a)),
    "digamma": _smooth(special.digamma, lambda a, y: special.trigamma(a)),
    "local": _operation(lambda a: a, _same),
    "stop_grad": _operation(lambda a: a, None),
    "surrogate": _operation(lambda a, like: np.broadcast_arrays(a, like)[0], None, _same),
}
