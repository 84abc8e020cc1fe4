"""The SymPy expressions have the values that their left sides have.

They are made from the formulas as they are shown, so this also covers abbreviations and ranges of steps.
"""

import re

import numpy as np
import pytest
import sympy

import rnngen
from rnngen.compiler.syntax import parse
from rnngen.explain import explain
from rnngen.explain.summation import Maximum, Minimum
from rnngen.explain.symbolic import INDICES, T, i, t

LEFT = re.compile(r"(grad\()?(\w+)(?:\[(.*)\])?\)?")
OVER_RANGES = {sympy.Sum: sum, Maximum: max, Minimum: min}


class Evaluator:
    def __init__(self, oracle, expressions):
        self.oracle, self.expressions, self.known = oracle, expressions, {}

    def element(self, label, index):
        name = label.removeprefix("grad(").removesuffix(")")
        if name not in self.oracle.shapes:
            key = name if name in self.expressions else f"{name}[t]"
            return self.number(self.expressions[key], dict(zip((t, *INDICES)[key == name :], index, strict=False)))
        step, index = (index[0], index[1:]) if self.oracle.source.is_series(name) else (None, index)
        return (self.oracle.value if name == label else self.oracle.grad)(name, step)[index].real

    def number(self, expr, bound):
        if expr in bound or expr == T:
            return bound.get(expr, self.oracle.length)
        if expr.is_Indexed or expr.is_Symbol:
            key = str(getattr(expr, "base", expr)), tuple(int(self.number(k, bound)) for k in expr.args[1:])
            if key not in self.known:
                self.known[key] = self.element(*key)
            return self.known[key]
        if join := next((join for kind, join in OVER_RANGES.items() if isinstance(expr, kind)), None):
            return self.over(join, expr.function, expr.limits, bound)
        if expr.is_Mul and not all(self.number(f, bound) for f in expr.args if isinstance(f, sympy.KroneckerDelta)):
            return 0
        if expr.is_Piecewise:
            return next(self.number(value, bound) for value, test in expr.args if self.number(test, bound))
        return expr.func(*(self.number(arg, bound) for arg in expr.args)) if expr.args else expr

    def over(self, join, body, limits, bound):
        if not limits:
            return self.number(body, bound)
        *inner, (k, low, high) = limits
        ends = int(self.number(low, bound)), int(self.number(high, bound)) + 1
        return join(self.over(join, body, inner, bound | {k: value}) for value in range(*ends))


def check_values(kit, source):
    expressions = explain(source).expressions
    evaluator = Evaluator(kit.Oracle(source, 3), expressions)
    checked = 0
    for left, right in expressions.items():
        is_gradient, name, step = LEFT.fullmatch(left).groups()
        if name not in evaluator.oracle.shapes:
            continue
        steps = {None: [None], "0": [0], "1": [1], "T": [3], "T+1": [4], "t": [1, 2, 3]}[step]
        for at in steps:
            wanted = (evaluator.oracle.grad if is_gradient else evaluator.oracle.value)(name, at)
            for index in np.ndindex(wanted.shape):
                found = evaluator.number(right, {t: at} | dict(zip(INDICES, index, strict=False)))
                assert float(found) == pytest.approx(wanted[index].real, rel=1e-8, abs=1e-10), left
                checked += 1
    assert checked > len(source.declarations)


def test_awkward_models(kit, awkward):
    check_values(kit, parse(awkward))


def test_convolutions(kit, convolved):
    check_values(kit, parse(convolved))


def test_an_index_stays_inside_its_sum(kit):
    joined = "W @ concat(x, x**2)"
    source = parse(f"x[t]: input[1]\nW: param[2, 2]\nloss[t] = sum(where({joined} > 0, tanh({joined}), 0))")
    assert not any(k.name.startswith("k_") for e in explain(source).expressions.values() for k in e.free_symbols)
    check_values(kit, source)


def test_a_maximum_can_be_written_out():
    v = sympy.IndexedBase("v", real=True)
    assert explain(parse("v: param[2]\nloss = max(v)")).expressions["loss"].doit() == sympy.Max(v[0], v[1])


@pytest.mark.parametrize("name", ["elman", "deltanet"])
def test_cells(kit, name):
    text = kit.cell_with_loss(name)
    check_values(kit, parse(text, settings=kit.small_sizes(text)))


def test_abbreviations(kit):
    text = "x[t]: input[3]\nw: param[3]\ndef unit(v):\n    c = v - mean(v)\n    return c / sqrt(mean(c**2) + 1)\n"
    source = parse(text + "h[t] = unit(w * unit(w * h[t-1] + x))\nloss[t] = dot(h, x)")
    assert "c_1[t]" in explain(source).expressions
    check_values(kit, source)


def test_they_are_ordinary_expressions():
    y, yhat = (sympy.IndexedBase(name, real=True) for name in ("y", "yhat"))
    assert rnngen.derive("elman").expressions["grad(o[t])"] == yhat[t, i] - y[t, i]
