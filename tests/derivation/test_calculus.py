"""SymPy's derivatives, against differences of the same definitions, and their conventions at kinks."""

import ast

import pytest
import sympy
from sympy.core.function import AppliedUndef

from rnngen.compiler.derivation import calculus, formulas
from rnngen.compiler.derivation.calculus import a, b, formula, partial
from rnngen.compiler.ir.ops import FUNCTIONS, GradientOverride

ORDINARY = [name for name, function in FUNCTIONS.items() if not isinstance(function, GradientOverride)]


def slope(name, position, point):
    values = {
        calculus.RESULT: formula(FUNCTIONS[name].definition),
        calculus.SIGMOID: 1 / (1 + sympy.exp(-a)),
        calculus.SIGMOID_OF_MINUS: 1 / (1 + sympy.exp(a)),
    }
    derivative = partial(FUNCTIONS[name], position)
    for call in derivative.atoms(AppliedUndef):
        values[call] = formula(FUNCTIONS[call.name].definition).xreplace(dict(zip((a, b), call.args, strict=False)))
    return derivative.subs(values).subs(point)


@pytest.mark.parametrize("name", ORDINARY)
def test_a_restated_derivative_is_still_the_derivative(name):
    definition, step = formula(FUNCTIONS[name].definition), sympy.Rational(1, 10**12)
    point = {a: sympy.Rational(7, 10), b: sympy.Rational(13, 10)}
    for position, by in enumerate((a, b)):
        above, below = (definition.subs(point | {by: point[by] + shift}) for shift in (step, -step))
        assert float(slope(name, position, point)) == pytest.approx(float(((above - below) / (2 * step)).evalf(30)))
        assert not partial(FUNCTIONS[name], position).atoms(sympy.Float)
        assert all(symbol.is_real for symbol in partial(FUNCTIONS[name], position).free_symbols)


@pytest.mark.parametrize(
    ("name", "expected"), [("relu", [0, 0]), ("abs", [0, 0]), ("min", [0.5, 0.5]), ("max", [0.5, 0.5])]
)
def test_kinks(name, expected):
    assert [float(slope(name, position, {a: 0, b: 0})) for position in (0, 1)] == expected


@pytest.mark.parametrize("name", ["tanh", "sigmoid", "exp", "sqrt", "relu"])
def test_the_derivative_needs_only_the_saved_result(name):
    assert partial(FUNCTIONS[name], 0).free_symbols == {calculus.RESULT}


def test_the_adjoints_of_a_product():
    left, right, incoming = calculus.LEFT, calculus.RIGHT, calculus.INCOMING
    assert [calculus.product_adjoint(position) for position in (0, 1)] == [incoming * right.T, left.T * incoming]


def test_every_derivative_can_be_written_down_and_read_back():
    answers = {question: formulas.answer(question) for question in formulas.questions()}
    assert ast.literal_eval(repr(answers)) == answers
    assert formulas.partial(FUNCTIONS["stop_grad"], 0) == formulas.ZERO
