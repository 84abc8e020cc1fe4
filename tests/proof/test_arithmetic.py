"""An interval holds the exact value, however few digits it has."""

import decimal
import itertools
from fractions import Fraction

import pytest
import sympy

from rnngen.proof.arithmetic import Intervals
from rnngen.proof.meaning import ARGUMENTS, DEFINITIONS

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
