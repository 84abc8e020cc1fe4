"""Draws a parameter's initial value, as its declaration spells it."""

import math

import numpy as np

from rnngen.compiler.ordering import postorder
from rnngen.compiler.reference.operations import OPERATIONS, options_of
from rnngen.compiler.reference.tape import with_rank
from rnngen.compiler.reference.unroll import as_float
from rnngen.compiler.syntax.tree import RANDOM, Declaration, Expr, Source


def initial_value(source: Source, declared: Declaration, random: np.random.Generator) -> np.ndarray:
    """For a declaration that has an initialiser."""
    assert declared.initialiser
    return _value(source, declared.initialiser, (1, *declared.shape), random)


def bounds_of(source: Source, declared: Declaration) -> tuple[float, float]:
    def value(bound: Expr | None, otherwise: float) -> float:
        return float(_value(source, bound, (1,), np.random.default_rng(0))) if bound else otherwise

    return value(declared.bounds[0], -math.inf), value(declared.bounds[1], math.inf)


@np.errstate(all="ignore")
def _value(source: Source, root: Expr, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    def parts(expr: Expr) -> tuple[Expr, ...]:
        return (source.equations[expr.attr].value,) if expr.op == "name" else expr.args

    values: dict[Expr, np.ndarray] = {}
    for expr in postorder([root], parts):
        args = [values[part] for part in parts(expr)]
        drawn = (1,) if expr.op in RANDOM and expr.attr["scalar"] else shape
        if expr.exact is not None or expr.op == "pi":
            value = np.array([math.pi if expr.exact is None else as_float(expr.exact)])
        elif expr.op == "name":
            value = args[0]
        elif expr.op == "uniform":
            low, high = (with_rank(arg, len(drawn)) for arg in args)
            value = _scaled(random.random(drawn), high - low)
            value += low
        elif expr.op == "normal":
            value = _scaled(random.standard_normal(drawn), with_rank(args[0], len(drawn)))
        elif expr.op == "orthogonal":
            tall = np.linalg.qr(random.standard_normal((*shape[:-2], *sorted(shape[-2:], reverse=True))))[0]
            value = tall if tall.shape == shape else tall.swapaxes(-2, -1)
        else:
            value = OPERATIONS[expr.op].apply(*args, **options_of(expr))[0]
        values[expr] = value
    return np.broadcast_to(with_rank(values[root], len(shape)), shape)[0, ...]


def _scaled(draws: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """In place where it can be, since a table may be large."""
    return np.multiply(draws, scale, out=draws if scale.size == 1 else None)
