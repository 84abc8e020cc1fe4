"""Each pass over the plan's loops, alone."""

from fractions import Fraction

import pytest

import rnngen
from rnngen.compiler import schedule
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Level
from rnngen.compiler.ir.ops.views import View
from rnngen.compiler.schedule.lanes import choose_lanes, with_lanes
from rnngen.compiler.schedule.memory import NEXT, Buffer, Distance, Port, Role, Scope, access
from rnngen.compiler.schedule.multiply_adds import fuse_multiply_adds
from rnngen.compiler.schedule.plan import Plan
from rnngen.compiler.schedule.stagger import stagger
from rnngen.compiler.schedule.target import live_target
from rnngen.compiler.schedule.veil import veil
from rnngen.compiler.schedule.work import Apply, Constant, Lanes, Loop, Need, Read, Reduction, Running, Write
from tests.schedule.support import BATCH, functions

LIVE = live_target("float32")


def buffer(*shape):
    return access(Buffer("b", shape, Scope.STEP), shape)


def apply(function, *args):
    return Apply(function, args=args)


def loop_of(*values, shape):
    return Loop(
        shape, Level.STEP, tuple(Write(value, buffer(*shape), Need.ALWAYS) for value in values), (), Need.ALWAYS
    )


def summing(shape, axes):
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    result = Buffer("sum", tuple(shape[axis] for axis in kept), Scope.STEP)
    steps = tuple(tuple(int(axis == each) for each in kept) for axis in range(len(shape)))
    to, running = access(result, result.shape, View(shape, (0,) * len(kept), steps)), Running()
    reduction = Reduction(running, apply(ops.ADD, running, Read(buffer(*shape))), True, axes, to)
    return Loop(shape, Level.STEP, (), (reduction,), Need.ALWAYS)


def test_a_buffer_has_a_pitch_and_a_port_has_none():
    assert buffer(2, 3, 5).strides == (Distance(3, 0), Distance(1, 0), NEXT)
    port = Port(Role.INPUT, "x", (2, 3, 5), Level.STEP)
    assert access(port, port.shape).strides == (Distance(0, 15), Distance(0, 5), NEXT)


@pytest.mark.parametrize(("shape", "innermost"), [((64, 16), 16), ((64, 2), 64), ((3, 2), 2)])
def test_the_lanes_leave_the_last_axis_where_costly_functions_would_waste_them(shape, innermost):
    value = Read(buffer(*shape))
    for _ in range(4):
        value = apply(ops.TANH, value)
    chosen = choose_lanes(loop_of(value, shape=shape), BATCH)
    assert chosen.shape[-1] == innermost and all(source.shape == chosen.shape for source in chosen.sources)
    assert chosen.writes[0].exact == (innermost != shape[-1])  # only the last axis ends in padding


def test_scalars_fill_their_vectors_from_the_rows():
    assert choose_lanes(loop_of(Read(buffer()), shape=()), BATCH).lanes is Lanes.ROWS


@pytest.mark.parametrize(
    ("shape", "axes", "carry"),
    [((2048,), (0,), None), ((5000,), (0,), (0, 2048)), ((100, 64), (0, 1), (0, 32)), ((100, 64), (1,), None)],
)
def test_a_long_sum_in_a_register_has_two_levels(shape, axes, carry):
    assert with_lanes(summing(shape, axes), len(shape) - 1, BATCH).reductions[0].carry == carry


@pytest.mark.parametrize(
    ("shape", "target", "fused"), [((8,), BATCH, False), ((8, 8), BATCH, True), ((8,), LIVE, True)]
)
def test_a_product_joins_its_sum_in_matrices_and_in_single_steps(shape, target, fused):
    a, b = Read(buffer(*shape)), Read(buffer(*shape))
    loop = loop_of(apply(ops.ADD, apply(ops.MUL, a, b), a), shape=shape)
    assert functions(fuse_multiply_adds(loop, target)) == (["fma"] if fused else ["mul", "add"])


def test_a_product_with_another_use_stays():
    a = Read(buffer(8))
    square = apply(ops.MUL, a, a)
    assert functions(fuse_multiply_adds(loop_of(apply(ops.ADD, square, a), square, shape=(8,)), LIVE)) == ["mul", "add"]


def test_only_operands_that_give_a_result_away_are_veiled():
    a, b = Read(buffer(8)), Read(buffer(8))
    values = apply(ops.SUB, a, a), apply(ops.MUL, Constant(Fraction(0)), a), apply(ops.SUB, a, b)
    assert functions(veil(loop_of(*values, shape=(8,)))) == ["opaque", "sub", "opaque", "mul", "sub"]


def test_a_single_step_gets_a_loop_for_each_costly_function_with_the_awaited_first():
    a, b = Read(buffer(8)), Read(buffer(8))
    loop = loop_of(apply(ops.MUL, apply(ops.SIGMOID, a), apply(ops.TANH, apply(ops.EXP, b))), shape=(8,))
    plan = stagger(Plan(LIVE, (), (), (loop,), (), (), ()))
    assert [functions(piece) for piece in plan.prepare] == [["exp"], ["sigmoid"], ["tanh"], ["mul"]]
    assert len(plan.buffers) == 3 and plan.prepare[-1].writes[0].to == loop.writes[0].to


EVERY_KIND_OF_LOOP = """
x[t]: input[3, 5, 9]
y[t]: onehot[9]
a: param[3, 1, 9]
S[t] = tanh(a * S[t-1] + x[t][:, ::-1]) * arange(5)[None, :, None]
m[t] = max(S[t], axis=1) + sum(S[t], axis=(0, 2))[:3, None] + reshape(tril(S[t]), -1)[4:85:9][None]
loss[t] = sum(softmax(m[t], axis=0) * y[t][None]) + mean(S[t]**2)
return m
"""


@pytest.mark.parametrize("choice", [0, 1, None])
def test_results_are_right_whatever_the_lanes_run_along(choice, monkeypatch):
    chosen = set()

    def forced(loop, target):
        chosen.add(len(loop.shape))
        axis = None if choice is None or not loop.shape else min(choice, len(loop.shape) - 1)
        return with_lanes(loop, axis, target)

    monkeypatch.setattr(schedule, "choose_lanes", forced)
    if choice is None:  # bundles take the terms of a sum in the order of lanes along an axis
        monkeypatch.setattr(schedule, "in_bundles", lambda plan: None)
    rnngen.compile_text(f"{EVERY_KIND_OF_LOOP}# lanes along {choice}\n")  # a build is verified against the reference
    assert chosen == {0, 1, 2, 3}
