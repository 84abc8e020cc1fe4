"""The functions with poles, jumps, cuts and far tails: their compiled values and slopes, constants and spellings."""

import math

import mpmath
import numpy as np
import pytest
import sympy

import rnngen
from rnngen.compiler.derivation.rules import pull_back
from rnngen.compiler.ir import ops
from rnngen.compiler.reference.operations import OPERATIONS
from rnngen.compiler.syntax import parse
from rnngen.errors import ModelError
from rnngen.explain import explain

# Each function and its derivative.
EXACT = {
    "tan": (mpmath.tan, lambda a: mpmath.sec(a) ** 2),
    "atan": (mpmath.atan, lambda a: 1 / (1 + a * a)),
    "sinh": (mpmath.sinh, mpmath.cosh),
    "cosh": (mpmath.cosh, mpmath.sinh),
    "asinh": (mpmath.asinh, lambda a: 1 / mpmath.hypot(1, a)),
    "lgamma": (lambda a: mpmath.loggamma(a).real, mpmath.digamma),
    "silu": (lambda a: a * mpmath.sigmoid(a), lambda a: mpmath.sigmoid(a) * (1 + a * mpmath.sigmoid(-a))),
    "gelu": (lambda a: a * mpmath.ncdf(a), lambda a: mpmath.ncdf(a) + a * mpmath.npdf(a)),
    "sign": (mpmath.sign, lambda a: 0),
    "floor": (mpmath.floor, lambda a: 0),
}
SIZES = [1e-30, 0.3, 2.25, 5.5, 12.5, 30.5, 80.5, 100.5, 1e15, 1e30, 3e38]
POINTS = np.array([*SIZES, *np.negative(SIZES)], np.float32)


@pytest.fixture(scope="module", params=["float32", "float64"])
def run(request):
    """From an output's name and the inputs that are not 1, to its value and its slopes."""
    inputs = [*(f"x_{name}" for name in EXACT), "a", "b"]
    lines = [f"{name}[t]: input" for name in inputs] + [f"y_{name}[t] = {name}(x_{name}[t])" for name in EXACT]
    lines += ["angle[t] = atan2(a[t], b[t])", f"return angle, {', '.join(f'y_{name}' for name in EXACT)}"]
    module = rnngen.compile_text("\n".join(lines), dtype=request.param)

    def values_and_slopes(output, **given):
        ones = np.ones((1, len(next(iter(given.values())))), request.param)
        outputs, _, pullback = module.vjp(module.init(), **{name: ones * given.get(name, 1) for name in inputs})
        slopes = pullback({output: ones}, inputs=True).inputs
        return [outputs[output][0], *(slopes[name][0] for name in given)]

    return values_and_slopes


def assert_close(got, exact):
    """Relatively, down to where a factor may have been flushed to zero."""
    info = np.finfo(got.dtype)
    with np.errstate(over="ignore"):
        expected = np.array([float(each) for each in exact]).astype(got.dtype)
    np.testing.assert_allclose(got, expected, rtol=50 * info.eps, atol=100 * info.tiny, equal_nan=False)


@pytest.mark.parametrize("name", EXACT)
def test_values_and_slopes_are_relatively_accurate_far_out(run, name):
    x = POINTS[(POINTS > 0) | (POINTS % 1 != 0)] if name == "lgamma" else POINTS
    for got, exact in zip(run(f"y_{name}", **{f"x_{name}": x}), EXACT[name], strict=True):
        assert_close(got, [exact(mpmath.mpf(float(each))) for each in x])


def test_the_slopes_of_atan2_where_the_squares_leave_the_range(run):
    a, b = (each.ravel() for each in np.meshgrid(*[np.array([1e-30, -3e-30, 1, -2, 1e30, -3e30], np.float32)] * 2))
    wide_a, wide_b = a.astype(float), b.astype(float)
    squares = wide_a**2 + wide_b**2
    exact = np.arctan2(wide_a, wide_b), wide_b / squares, -wide_a / squares
    for got, expected in zip(run("angle", a=a, b=b), exact, strict=True):
        assert_close(got, expected)


def test_atan2_passes_no_gradient_at_the_origin(run):
    a, b = np.array([0.0, -0.0, 0.0, -0.0], np.float32), np.array([0.0, 0.0, -0.0, -0.0], np.float32)
    angle, *slopes = run("angle", a=a, b=b)
    assert_close(angle, [0, 0, math.pi, -math.pi])
    assert not np.any(slopes)


def test_floor_and_sign_give_sizes():
    source = parse("H = 7\nx[t]: input[floor(H / 2), sign(H) - floor(-H / 2)]\ny[t] = x[t]\nreturn y")
    assert source.declarations["x"].shape == (3, 5)


def test_constants_and_initial_values():
    calls = [f"{name}({a})" for name in EXACT for a in (-20.5, 0.7)] + ["atan2(0, -1)", "atan2(-1, 2)", "gelu(1e300)"]
    expected = [exact(mpmath.mpf(a)) for exact, _ in EXACT.values() for a in (-20.5, 0.7)]
    expected += [math.pi, math.atan2(-1, 2), 1e300]
    listed = f"[{', '.join(calls)}]"
    text = f"x[t]: input\nw: param[{len(calls)}] = {listed}\ny[t] = x[t] * stack(w, {listed})\nreturn y"
    module = rnngen.compile_text(text, dtype="float64")
    for row in module.forward(module.init(), x=np.ones((1, 1))).outputs["y"][0, 0]:
        np.testing.assert_allclose(row, [float(each) for each in expected], rtol=1e-12)


def test_a_constant_at_a_pole_is_refused():
    with pytest.raises(ModelError, match="lgamma of this constant is not a finite real number"):
        rnngen.compile_text("x[t]: input\ny[t] = x[t] * lgamma(-2)\nreturn y")


def test_the_third_derivative_of_lgamma_is_refused():
    a = ops.Pi()()
    slope = pull_back(ops.FUNCTIONS["lgamma"](a), 0, ops.ONE)
    bend = pull_back(slope, 0, ops.ONE)
    assert bend.op.name == "trigamma"
    with pytest.raises(ModelError, match="too high an order"):
        pull_back(bend, 0, ops.ONE)


@pytest.mark.parametrize("name", EXACT)
def test_the_expressions_of_derive_have_the_same_values(name):
    expressions = explain(parse(f"w: param\nx[t]: input\nloss = {name}(w) * w\nreturn loss")).expressions
    (w,) = expressions["grad(w)"].free_symbols
    value, slope = (exact(mpmath.mpf(-0.75)) for exact in EXACT[name])
    at = {w: sympy.Rational(-3, 4)}
    assert float(expressions["loss"].subs(at)) == pytest.approx(float(-0.75 * value))
    assert float(expressions["grad(w)"].subs(at)) == pytest.approx(float(value - 0.75 * slope))


@pytest.mark.parametrize("name", EXACT)
def test_the_reference_is_relatively_accurate_far_out(name):
    x = (POINTS[(POINTS > 0) | (POINTS % 1 != 0)] if name == "lgamma" else POINTS).astype(float)
    with np.errstate(all="ignore"):
        value, (pull,) = OPERATIONS[name].apply(x)
        slope = pull(np.ones_like(x), value) if pull else 0 * x
    for got, exact in zip((value, slope), EXACT[name], strict=True):
        np.testing.assert_allclose(got, [float(exact(mpmath.mpf(each))) for each in x], rtol=1e-12, equal_nan=False)
