"""An interval holds the exact value, however few digits it has."""

import decimal
import itertools
import re
from decimal import Decimal
from fractions import Fraction

import pytest
import sympy

from rnngen.compiler.model import analyse
from rnngen.proof.kernel.meaning import ARGUMENTS, DEFINITIONS
from rnngen.proof.samples.arithmetic import Intervals
from rnngen.proof.samples.counterexample import ORDINARY
from rnngen.proof.samples.instance import DECLARED
from rnngen.proof.samples.numeric import Run
from rnngen.proof.samples.rounding import BoundedRun
from tests.proof.test_operations import FORMULAS, model

VALUES = [Fraction(n) for n in ("-22/7", "-1", "0", "1/3", "1/2", "2", "1e-9")]


@pytest.mark.parametrize("op", DEFINITIONS)
def test_an_interval_holds_the_exact_value(op):
    scalars, bounded = Intervals(), 0
    arity = 2 if DEFINITIONS[op].has(ARGUMENTS[1]) else 1
    for args in itertools.product(VALUES, repeat=arity):
        with decimal.localcontext(decimal.Context(prec=6, traps=[])):
            found = scalars.array(scalars.elementwise(op, *(scalars.array(scalars.number(a)) for a in args))).item()
        if found.low.is_finite():
            exact = DEFINITIONS[op].subs(dict(zip(ARGUMENTS, map(sympy.sympify, args), strict=False)))
            exact = exact if exact.is_Rational else exact.evalf(40)
            assert sympy.Rational(str(found.low)) <= exact <= sympy.Rational(str(found.high)), args
            bounded += found.high - found.low < 0.01
    assert bounded >= 4


@pytest.mark.parametrize(
    "formula", [*FORMULAS, "erf(a) * sin(a) + cos(a)**3 + sqrt(exp(a)) + tanh(a / 3) * 1e-200 * 1e-200"]
)
def test_bounds_in_doubles_hold_the_exact_values(formula):
    for name, identity in {"M": "eye(K)", "S": "eye(K)[None]"}.items():  # a sample is not positive definite
        formula = formula.replace(f"cholesky({name})", f"cholesky({name} + 9 * {identity})")
    # Its short decimals tie, and bounds cannot tell the first of a tie.
    formula = re.sub(r"argmax\((\w(?:\[[^]]*\])?)", r"argmax(\1 + cumsum(0 * \1 + 1, axis=-1) / 999", formula)
    written = analyse(model(formula))
    node, sample = written.values["r"], ORDINARY[1]
    low, high = BoundedRun(written.delays, DECLARED, sample).steps(node)[-1]
    exact = Run(written.delays, DECLARED, sample, 60).steps(node)[-1]
    assert all(Decimal(a) <= x <= Decimal(b) for a, x, b in zip(low.flat, exact.flat, high.flat, strict=True))
    assert (high - low < 1e-9 * (1 + abs(high))).all()
