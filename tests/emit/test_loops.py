"""Loops are right whatever their lanes run along, also where the scheduler would choose otherwise."""

import pytest

from rnngen.compiler import schedule
from rnngen.compiler.builder.package import build_package
from rnngen.compiler.schedule.lanes import with_lanes
from rnngen.compiler.syntax import parse

# Strides of 0, 1, 2 and -1; sums and maxima along inner, outer and split axes; a sum long enough for two levels.
MODEL = """
x[t]: input[3, 5, 7]
y[t]: onehot[7]
w: param[3, 1, 7]
wide: param[3, 2100]
S[t] = 0.5 * S[t-1][:, ::-1, :] + tanh(w * x[t]) + y[t][None, None, :]
a[t] = sum(S[t], axis=(0, 2)) + logsumexp(S[t][:, :, ::2], axis=(0, 2))
b[t] = softmax(S[t], axis=1)
g[t] = mean(tanh(wide * a[t][0])) + mean(tanh(wide[:, :700] + a[t][1])) + sum(b[t] * x[t], axis=0)
return a, b, g
"""
CHOICES = {
    "rows": lambda loop: None,
    "first axis": lambda loop: 0 if loop.shape else None,
    "last axis": lambda loop: len(loop.shape) - 1 if loop.shape else None,
}


@pytest.mark.parametrize("choice", CHOICES.values(), ids=CHOICES)
def test_any_choice_of_lanes_gives_the_reference_result(choice, monkeypatch, tmp_path):
    monkeypatch.setenv("CFLAGS", "-O1 -Wall -Wextra -Werror")
    monkeypatch.setattr(schedule, "choose_lanes", lambda loop, target: with_lanes(loop, choice(loop), target))
    report = build_package(parse(MODEL), "m", "float32", tmp_path / "m")
    assert not report.unconfirmed
    assert max(report.errors.values()) < 1e-5
