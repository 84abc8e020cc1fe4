"""What the scheduler does for small states, large tables, long filters and choices that hold for a whole call."""

import pytest

from rnngen.compiler.schedule.memory import Scope
from rnngen.compiler.schedule.plan import Layout, Part
from rnngen.compiler.schedule.work import Holding, Lanes
from tests.module.test_layouts import KALMAN
from tests.schedule.support import functions, loops, operations, plan_of, routines, work

GARCH = """
r[t]: input
w: param[3] = 0.1
s[0] = 1
s[t] = w[0] + w[1] * r[t-1]**2 + w[2] * s[t-1]
loss[t] = log(s[t]) + r[t]**2 / s[t]
"""
CELL = "x[t]: input[{0}]\nW: param[{0}, {0}]\nh[t] = tanh(W @ h[t-1] + x[t])\nreturn h"
ATTENTION = """
k[t]: input[32]
v[t]: input[32]
S[t] = sigmoid(k[t])[:, None] * {} + outer(k[t], v[t])
out[t] = k[t] @ S[t]
return out
"""
HMM = """
y[t]: input
A: param[5, 5]
mu: param[5]
alpha[t] = (softmax(A, axis=1).T @ alpha[t-1]) * exp(-(y[t] - mu)**2)
alpha[0] = 0.2
loss = -log(sum(alpha[T]))
"""


@pytest.mark.parametrize(("size", "has_bundles"), [(1, True), (3, True), (17, True), (64, False), (200, False)])
def test_only_small_states_have_bundles(size, has_bundles):
    assert bool(plan_of(CELL.format(size)).bundled) == has_bundles


def test_a_step_of_a_bundle_stores_only_what_is_read_later():
    bundled = plan_of(GARCH, "loss").bundled
    (forward,) = (phase for phase in bundled.forward if phase.direction)
    assert [stage.stepwise for stage in forward.stages] == [False, True, False]
    written = {result.store for item in forward.stages[1].work for result in item.results}
    assert [store.name for store in written if store.scope is Scope.CHUNK] == ["loss"]


def test_a_recurrence_of_scalars_has_nothing_on_its_loop_but_the_cycle():
    plan = plan_of(GARCH, "loss")
    (cycle,) = (loop for loop in loops(work(plan.forward)) if loop.lanes is Lanes.NONE)
    (backward,) = (loop for loop in loops(work(plan.backward)) if loop.lanes is Lanes.NONE)
    assert (functions(cycle), functions(backward)) == (["fma"], ["add", "mul_no_nan"])
    assert plan.layout is Layout.ONE_SEQUENCE
    assert len(routines(work(plan.forward), "shift")) == 1


def test_a_covariance_and_its_gradient_are_apart_from_the_sequences():
    plan = plan_of(KALMAN, "loss")
    own = [phase for phase in plan.forward + plan.backward if phase.part in (Part.FORWARD, Part.BACKWARD)]
    assert "matmul" in operations(plan.work)
    assert "matmul" not in operations(work(own))
    assert max(len(buffer.shape) for buffer in plan.handed_over) == 1


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("diag(q**2)", "diag(q**2) * (1 + x[t]**2)"), ("start * eye(N)", "start * T * eye(N)")],
    ids=["an input", "the length"],
)
def test_what_reads_its_sequence_is_not_common(right, wrong):
    plan = plan_of(KALMAN.replace(right, wrong), "loss")
    assert {phase.part for phase in plan.forward + plan.backward} == {Part.FORWARD, Part.BACKWARD}


def test_a_wide_value_is_not_handed_over_since_it_would_be_kept_for_every_step():
    clock = "x[t]: input\nW: param[64, 64]\nclock[t] = tanh(W @ clock[t-1] + 1)\nloss[t] = sum(clock[t] * x[t])"
    assert not plan_of(clock, "loss").handed_over
    assert plan_of(KALMAN.replace("N = 3", "N = 64"), "loss").handed_over


def test_the_gradient_by_each_sequences_own_start_is_not_summed():
    plan = plan_of(KALMAN, "outputs")
    assert plan.forward[0].part is Part.COMMON
    assert {phase.part for phase in plan.backward} == {Part.BACKWARD}


@pytest.mark.parametrize(
    ("read", "sparse"),
    [
        ("E @ word[t]", 1),
        ("E @ (word[t] + word[t-1])", 2),
        ("E @ word[t] + E[:, :8] @ h[t-1]", 1),
        ("tanh(E) @ word[t]", 0),
    ],
)
def test_a_large_tables_gradient_has_only_the_rows_in_use(read, sparse):
    plan = plan_of(f"word[t]: onehot[9000]\nE: param[8, 9000]\nh[t] = tanh({read} + h[t-1])\nreturn h")
    assert sum(buffer.layout == "sparse" for buffer in plan.buffers) == sparse
    assert len(routines(plan.finish, "set_rows") + routines(plan.finish, "add_rows")) == sparse


@pytest.mark.parametrize(("earlier", "in_place"), [("S[t-1]", True), ("S[t-1][::-1, :]", False), ("S[t-2]", False)])
def test_a_large_state_is_updated_in_place_where_nothing_is_lost(earlier, in_place):
    (ring,) = plan_of(ATTENTION.format(earlier)).forward[0].rings
    assert ring.buffer.in_place == in_place


def test_the_sums_of_a_matrix_loop_stay_in_registers():
    held = {each.holding for loop in loops(plan_of(ATTENTION.format("S[t-1]")).work) for each in loop.reductions}
    assert held == {Holding.IN_VECTORS, Holding.TOGETHER}


def test_no_loop_grows_with_the_number_of_delays():
    def longest(taps):
        terms = " + ".join(f"w[{k}] * y[t-{k + 1}]" for k in range(taps))
        plan = plan_of(f"x[t]: input[3]\nw: param[{taps}]\ny[t] = x[t] + {terms}\nreturn y")
        return max(len(loop.values) for loop in loops(plan.work))

    assert longest(200) == longest(100)


def test_with_moderate_weights_no_step_has_work_for_each_pair_of_states():
    plan = plan_of(HMM, "loss")
    for phases in (plan.forward, plan.backward):
        pairs = [loop for loop in loops(work(phases)) if len(loop.shape) == 2]
        assert pairs
        assert all(loop.branch and not loop.branch.positive for loop in pairs)


def test_with_moderate_weights_a_scaled_filter_reads_its_probabilities_as_they_are():
    head = HMM[: HMM.index("alpha[t]")]
    filtered = "u = (softmax(A, axis=1).T @ p[t-1]) * exp(-(y[t] - mu)**2)\np[t] = u / sum(u)\nloss[t] = -log(sum(u))"
    steps = loops(work(plan_of(head + filtered + "\np[0] = 0.2", "loss").forward, stepwise=True))
    assert "log" not in operations(loop for loop in steps if not loop.branch or loop.branch.positive)
    assert "log" in operations(steps)
