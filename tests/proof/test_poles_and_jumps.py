"""Proofs and counterexamples with the functions that have poles, jumps or a cut."""

import decimal
import re
from decimal import Decimal

import numpy as np
import pytest

from rnngen.compiler.derivation import formulas
from rnngen.compiler.ir import ops
from rnngen.compiler.syntax import parse
from rnngen.proof import prove
from rnngen.proof.samples.arithmetic import Interval, Intervals
from rnngen.proof.samples.rounding import Bounds, _Bounded

UNARY = ["tan", "atan", "sinh", "cosh", "asinh", "lgamma", "sign", "floor", "silu", "gelu"]
HEAD = "N = 3\nx[t]: input[N]\nw: param[N]\nc: param\na[t] = w * x[t]\nb[t] = x[t] + c\n"


def report(formula, *claims):
    lines = [f"r[t] = {formula}", "loss[t] = sum(r[t])", "return r", *(f"assert {claim}" for claim in claims)]
    return prove(parse(HEAD + re.sub(r"\b[ab]\b", r"\g<0>[t]", "\n".join(lines))))


@pytest.mark.parametrize(
    "formula",
    [
        *(f"{name}(a + r[t-1]) * w + {name}(-a) * {name}(c * ones(N)) + {name}(0.7)" for name in UNARY),
        *(f"atan2({args})" for args in ("a, b", "a, a", "a, -a", "-a, c", "c, -a", "a, 1", "a, -1", "0, a", "a, 0")),
        "atan2(w[None], a[:, None])",
        "atan2(concat(a, 0), concat(0, b))",
    ],
)
def test_the_derivation_is_proved(formula):
    verdict = report(formula).derivation
    assert verdict.status == "proved" and verdict.details[0].startswith("for all sizes"), verdict


@pytest.mark.parametrize(
    ("name", "slope"),
    [
        ("floor", ("product", 1, 1, ())),
        ("lgamma", ("product", 1, 1, (("trigamma", ("symbol", "a")),))),
        # These are right wherever they are defined, but have poles that the true slope has not.
        ("sinh", ("product", 1, 1, (("cosh", ("symbol", "a")), ("div", *[("cos", ("symbol", "a"))] * 2)))),
        ("sin", ("product", 1, 1, (("add", ("cos", ("symbol", "a")), ("sub", *[("tan", ("symbol", "a"))] * 2)),))),
        ("exp", ("product", 1, 1, (("add", ("symbol", "y"), ("sub", *[("digamma", ("symbol", "a"))] * 2)),))),
    ],
)
def test_a_wrong_slope_fails(monkeypatch, name, slope):
    monkeypatch.setitem(formulas.KNOWN, formulas._by_argument(ops.FUNCTIONS[name], 0), slope)
    assert report(f"{name}(a)").derivation.status == "failed"


@pytest.mark.parametrize(
    "claim",
    [
        *("tan(a) * cos(a) == sin(a)", "tan(a + pi) == tan(a)", "atan(-a) == -atan(a)", "atan2(a, 2) == atan(a / 2)"),
        *("cosh(a)**2 - sinh(a)**2 == 1", "sinh(asinh(a)) == a", "silu(a) == a * sigmoid(a)"),
        *("gelu(a) - gelu(-a) == a", "gelu(a) == a * (1 + erf(a / sqrt(2))) / 2", "sign(a) * a == abs(a)"),
        *("floor(a - 1) == floor(a) - 1", "floor(floor(a)) == floor(a)", "floor(-7 / 2) * a == -4 * a"),
        *("lgamma(a + 1) == lgamma(a) + log(a)", "lgamma(4 + 0 * a) == log(6)", "lgamma(2 + 0 * a) == 0"),
    ],
)
def test_a_true_claim_is_proved(claim):
    assert report("a", claim).claims[0].status == "proved"


@pytest.mark.parametrize(
    "claim",
    [
        *("atan(tan(4 * a)) == 4 * a", "sinh(a) == cosh(a)", "asinh(a) == a", "gelu(a) == a * sigmoid(1.702 * a)"),
        *("sign(a)**2 == 1", "floor(-a) == -floor(a)", "floor(a + 0.5) == floor(a)", "atan(a / 3) == atan(-a / 3)"),
        *("floor(floor(a) / 2) == floor(a) / 2", "lgamma(a / 3 + 1) == lgamma(a / 3)", "lgamma(3 + 0 * a) == 0"),
        *("atan2(a, b) == atan(a / b)", "atan2(a, -2) == atan(-a / 2)", "atan2(-a, b) == -atan2(a, b)"),
        "grad(a) == log(abs(a) / 3) / 3",
    ],
)
def test_a_false_claim_is_refuted(claim):
    assert report("lgamma(a / 3)", claim).claims[0].status == "refuted"


def bounds_of(name, *ranges):
    """In decimals, and in doubles."""
    with decimal.localcontext(decimal.Context(prec=20, traps=[])), np.errstate(all="ignore"):
        scalars = Intervals()
        args = (scalars.array(Interval(*map(Decimal, ends))) for ends in ranges)
        precise = scalars.array(scalars.elementwise(name, *args)).item()
        rough = _Bounded().elementwise(name, *(Bounds(*map(np.float64, ends)) for ends in ranges))
    return [(float(each.low), float(each.high)) for each in (precise, rough)]


@pytest.mark.parametrize(
    ("name", "ranges"),
    [
        ("tan", [(1.57, 1.58)]),
        *((name, [ends]) for name in ("lgamma", "digamma", "trigamma") for ends in ((-2.01, -1.99), (-0.01, 0.01))),
        ("atan2", [(-0.01, 0.01), (-1, -1)]),
    ],
)
def test_nothing_is_known_across_a_pole_or_the_cut(name, ranges):
    assert np.isnan(bounds_of(name, *ranges)).all()


@pytest.mark.parametrize(
    ("name", "ranges", "reached"),
    [
        ("floor", [(0.999, 1.001)], (0, 1)),
        ("sign", [(-0.001, 0.001)], (-1, 1)),
        ("lgamma", [(1, 2)], (-0.1214, 0)),
        ("trigamma", [(-0.6, -0.4)], (8.94, 9.88)),
        ("atan2", [(1, 2), (-1, 1)], (0.786, 2.356)),
    ],
)
def test_bounds_hold_all_the_values_across_a_jump_or_a_turn(name, ranges, reached):
    assert all(low <= reached[0] and reached[1] <= high for low, high in bounds_of(name, *ranges))
