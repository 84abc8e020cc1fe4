"""Writes calls of the elementwise functions, each with arguments on which it is tame."""

import numpy as np

from rnngen.compiler.ir.ops import BUILT_INS, FUNCTIONS
from rnngen.compiler.reference.operations import OPERATIONS

SQUASHES = ("tanh({})", "tanh({})", "sigmoid({})", "sin({})", "clip({}, -0.9, 1.1)")
# How to bring any value into a range. The first is off centre, since a kink or a jump is likely at 0.
_RANGES = {"0.8 * tanh({}) + 0.03": (-0.77, 0.83), "1.6 + sin({}) / 2": (1.1, 2.1), "0.5 + sin({}) / 3": (0.16, 0.84)}


@np.errstate(all="ignore")
def _tame_call(name, count):
    """On the first range where the value and the slopes are moderate. Arguments are set apart, so that none tie."""
    for argument, ends in _RANGES.items():
        grid = np.meshgrid(*(np.linspace(*ends, 41) + place / 70 for place in range(count)))
        value, pulls = OPERATIONS[name].apply(*grid)
        slopes = [pull(np.ones(value.shape), value) for pull in pulls if pull]
        if np.abs([value, *slopes]).max() < 10:
            return f"{name}({', '.join(argument + f' + {place} / 70' * bool(place) for place in range(count))})"
    raise ValueError(f"{name} is tame on none of the ranges; add one for it")


def _from_the_compiler(count):
    """Its functions of so many arguments, so that a new one is drawn as soon as it is defined."""
    names = sorted(FUNCTIONS.keys() & BUILT_INS.keys())
    return [_tame_call(name, count) for name in names if len(BUILT_INS[name].arguments) == count]


UNARY = (
    *SQUASHES,
    *_from_the_compiler(1),
    *("cos({})", "relu({} + 0.01)", "abs({} - 0.02)", "softplus({})", "logsigmoid({})", "(-{})", "stop_grad({})"),
    *("expm1(min({}, 0.9))", "log1p({}**2)", "sqrt(0.5 + {}**2)"),
    # Beyond their tame ranges: several pieces of each function, and a stretch between two poles.
    *("lgamma(3 + 2.4 * sin({}))", "lgamma(sin({}) / 3 - 1.5)", "tan(2.8 + sin({}) / 2)", "floor(3 * sin({}) + 0.03)"),
    *("atan(3 * {})", "asinh(3 * {})", "sinh(2 * sin({}))", "gelu(3 * sin({}))", "silu(3 * sin({}))"),
    *("tanh({})**3", "(1.5 + cos({}))**-2", "(0.5 + sigmoid({}))**1.5", "2**tanh({})", "(1 - {})", "({} * 1 + 0)"),
    *("(1 / (1 + exp(-{})))", "log(1 + exp({}))", "log(sigmoid({}))", "log(1 - sigmoid(tanh({})))"),
    *("where({0} > 0.3, sqrt({0}), {0})", "where({0} <= 0.6, 0, log({0}))", "sqrt(max({}, 0.2))"),
)
BINARY = (
    *("({} + {})", "({} + {})", "({} - {})", "({} * {})", "({} * {})", "({} / (1 + {}**2))"),
    *("min({}, {} + 0.03)", "max({}, {} - 0.04)", "(1.5 + tanh({}))**sin({})"),
    "atan2(1.2 + sin({}), 2 * sin({}))",
    *_from_the_compiler(2),
)
