"""What an `Adjoint` holds. Its values are checked by every build, and proved in tests/proof/."""

import pytest

from rnngen.compiler.derivation import differentiate
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import reachable
from rnngen.compiler.model import analyse
from rnngen.compiler.syntax import parse

HEAD = "x[t]: input[3]\ny[t]: input[3]\nw: param[3]\n"


def adjoint_of(equations, objective="loss"):
    return differentiate(analyse(parse(HEAD + equations)), objective)


@pytest.mark.parametrize("offset", [-1, -3, 1, 2])
def test_a_carry_runs_against_its_series(offset):
    adjoint = adjoint_of(f"h[t] = w * h[t{offset:+}] + x[t]\nloss[t] = dot(h[t], y[t])")
    assert [(delay.series, delay.offset) for delay in adjoint.delays if delay.adjoint] == [("h", -offset)]


def test_stop_grad_leaves_no_carry():
    adjoint = adjoint_of("h[t] = w * stop_grad(h[t-1]) + x[t]\nloss[t] = dot(h[t], y[t])")
    assert not [delay for delay in adjoint.delays if delay.adjoint]


def test_each_objective_needs_only_its_own_inputs_and_state():
    equations = "h[t] = w * h[t-1] + x[t]\nloss[t] = dot(h[t], y[t-1])\nreturn h"
    for_outputs, for_loss = adjoint_of(equations, "outputs"), adjoint_of(equations)
    assert (for_outputs.inputs, set(for_outputs.states)) == (("x",), {"h"})
    assert (for_loss.inputs, set(for_loss.states)) == (("x", "y"), {"h", "y"})


def test_no_adjoint_is_plainly_multiplied():
    adjoint = adjoint_of("h[t] = tanh(w * x[t] + h[t-1]) * y[t]\nreturn h", "outputs")
    forward = set(reachable(adjoint.results.values(), adjoint.delays))
    backward = [node for node in reachable(adjoint.adjoints.values(), adjoint.delays) if node not in forward]
    assert [node.op for node in backward if node.op in (ops.MUL, ops.MUL_NO_NAN)] == 5 * [ops.MUL_NO_NAN]
