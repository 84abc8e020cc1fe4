"""Where the scheduler puts work and values. Speed rests on this, and results alone would not show its loss."""

import math

import numpy as np
import pytest

import rnngen
from rnngen.compiler.ir.graph import Level
from rnngen.compiler.schedule.memory import Scope
from rnngen.compiler.schedule.work import Loop, Need
from tests.schedule.support import functions, loops, operations, plan_of, routines, work

D, H = 16, 32
HEAD = f"D = {D}\nH = {H}\nx[t]: input[D]\n"
CELL = "c[t] = sigmoid(f) * c[t-1] + sigmoid(i) * tanh(g)\nh[t] = sigmoid(o) * tanh(c[t])\nreturn h\n"


def each_gate(line):
    return "".join(line.replace("?", gate) + "\n" for gate in "ifgo")


APART = each_gate("U_?: param[H, D]\nW_?: param[H, H]")
JOINED = "U: param[4 * H, D]\nW: param[4 * H, H]\n"
GATES = {
    "apart": APART + each_gate("? = U_? @ x[t] + W_? @ h[t-1]"),
    "named products": APART + each_gate("u_? = U_? @ x[t]\nw_? = W_? @ h[t-1]\n? = w_? + u_?"),
    "by a function": APART
    + "def gate(U, W, v, s):\n    return U @ v + W @ s\n"
    + each_gate("? = gate(U_?, W_?, x[t], h[t-1])"),
    "row vectors": each_gate("U_?: param[D, H]\nW_?: param[H, H]\n? = x[t] @ U_? + h[t-1] @ W_?"),
    "transposed": each_gate("U_?: param[D, H]\nW_?: param[H, H]\n? = U_?.T @ x[t] + W_?.T @ h[t-1]"),
    "split": JOINED + "i, f, g, o = split(U @ x[t] + W @ h[t-1], 4)\n",
    "sliced weights": JOINED
    + "".join(f"{g} = U[{n}*H:{n + 1}*H] @ x[t] + W[{n}*H:{n + 1}*H] @ h[t-1]\n" for n, g in enumerate("ifgo")),
    "concatenated operands": each_gate("W_?: param[H, D + H]\n? = W_? @ concat(x[t], h[t-1])"),
    "one matrix": "W: param[4 * H, D + H]\ni, f, g, o = split(W @ concat(x[t], h[t-1]), 4)\n",
}
LSTM = HEAD + GATES["apart"] + CELL
every_spelling = pytest.mark.parametrize("spelling", GATES)


def products(items):
    """The (inputs, outputs) of each."""
    return sorted(item.operands[0].shape[-2:] for item in routines(items, "product"))


@every_spelling
def test_a_step_has_one_product_each_way_and_the_input_product_is_outside(spelling):
    plan = plan_of(HEAD + GATES[spelling] + CELL)
    assert products(work(plan.forward, stepwise=True)) == [(H, 4 * H)]
    assert products(work(plan.forward, stepwise=False)) == [(D, 4 * H)]
    assert products(work(plan.backward, stepwise=True)) == [(4 * H, H)]
    assert [item.need for item in routines(work(plan.backward, stepwise=False), "product")] == [Need.INPUT_GRADIENTS]


@every_spelling
def test_weight_gradients_are_merged_and_outside_the_steps(spelling):
    plan = plan_of(HEAD + GATES[spelling] + CELL)
    assert not operations(work(plan.backward, stepwise=True)) & {"outer_sum", "row_sum"}
    sums = routines(work(plan.backward), "outer_sum")
    assert len(sums) <= 2 and sum(math.prod(item.result.shape) for item in sums) == 4 * H * (D + H)


def test_a_steps_elementwise_work_is_cut_only_between_chained_functions():
    plan = plan_of(LSTM)
    forward, backward = (
        [item for item in work(phases, stepwise=True) if isinstance(item, Loop)]
        for phases in (plan.forward, plan.backward)
    )
    assert [sum(name in ("sigmoid", "tanh") for name in functions(loop)) for loop in forward] == [4, 1]
    assert len(backward) == 1


def test_the_read_out_and_the_loss_are_outside_the_steps():
    plan = plan_of(LSTM + "y[t]: onehot[7]\nV: param[7, H]\nloss[t] = -sum(y[t] * log(softmax(V @ h[t])))", "loss")
    assert products(work(plan.forward, stepwise=True)) == [(H, 4 * H)]
    assert not operations(work(plan.forward, stepwise=True)) & {"log", "exp"}


def test_a_product_with_a_one_hot_input_is_a_look_up():
    plan = plan_of("x[t]: onehot[5000]\nU: param[8, 5000]\nh[t] = tanh(U @ x[t] + h[t-1])\nreturn h")
    found = operations(work(plan.forward + plan.backward))
    assert {"lookup", "scatter_sum"} <= found and not found & {"product", "outer_sum"}
    assert all(5000 not in buffer.shape for buffer in plan.buffers if buffer.scope not in (Scope.CALL, Scope.GRADIENT))


@pytest.mark.parametrize(
    "equations",
    [
        "A = W - W.T\nrate = exp(-softplus(a))\nh[t] = rate * (A @ h[t-1]) + x[t]",
        "h[t] = exp(-softplus(a)) * ((W - W.T) @ h[t-1]) + x[t]",
    ],
)
def test_values_of_the_parameters_alone_are_computed_once(equations):
    plan = plan_of(f"x[t]: input[8]\nW: param[8, 8]\na: param[8]\n{equations}\nreturn h")
    assert {"exp", "softplus", "transpose"} <= operations(plan.prepare)
    assert not operations(work(plan.forward + plan.backward)) & {"exp", "softplus", "sigmoid", "transpose"}


def test_values_of_a_sequence_are_computed_outside_its_pass():
    plan = plan_of("x[t]: input[8]\nm: input[4]\nC: param[8, 4]\nh[t] = h[t-1] * tanh(C @ m) + x[t]\nreturn h")
    (product,) = routines(work(plan.forward), "product")
    assert product.level == Level.SEQUENCE
    assert not operations(work(phase for phase in plan.forward if phase.direction)) & {"product", "tanh"}


def test_a_stack_that_only_looks_back_is_one_pass_and_keeps_nothing_whole():
    plan = plan_of(LSTM.replace("return h", "V: param[H, H]\ntop[t] = tanh(V @ (top[t-2] + h[t]))\nreturn top"))
    assert [phase.direction for phase in plan.forward if phase.direction] == [1]
    assert not [buffer.name for buffer in plan.buffers if buffer.scope in (Scope.WHOLE, Scope.SAVED)]
    saving = [
        w for loop in work(plan.forward) if isinstance(loop, Loop) for w in loop.writes if w.need == Need.GRADIENTS
    ]
    assert saving and all(write.to.store.scope == Scope.RECOMPUTABLE for write in saving)


def test_only_what_a_later_pass_reads_is_kept_whole():
    plan = plan_of(LSTM.replace("return h", "back[t] = 0.5 * back[t+1] + h[t]\nreturn back"))
    assert [phase.direction for phase in plan.forward if phase.direction] == [1, -1]
    assert [b.shape for b in plan.buffers if b.scope == Scope.WHOLE and not b.backward] == [(H,)]


def test_fixed_weights_get_no_gradient_sum():
    plan = plan_of("x[t]: input[8]\nA: fixed[8, 8]\nb: param[8]\nh[t] = tanh(A @ h[t-1] + x[t] + b)\nreturn h")
    assert [buffer.shape for buffer in plan.buffers if buffer.scope == Scope.GRADIENT] == [(8,)]


def test_gradient_sums_over_steps_and_over_sequences_stay_apart():
    text = """
        x[t]: input[3]; m: input[3]
        A: param[16, 3]; B: param[16, 3]; C: param[5, 6]
        h[t] = tanh(C @ concat(x[t], m))
        s = tanh(total(A @ x[t]) + B @ m)
        return s, h
    """
    model = rnngen.compile_text(text)
    params = model.init() | {"A": np.zeros((16, 3)), "B": np.zeros((16, 3))}
    pulled = model.vjp(params, x=np.ones((1, 4, 3)), m=np.ones((1, 3))).pullback({"s": np.ones((1, 16))})
    assert (pulled.params["A"] == 4).all() and (pulled.params["B"] == 1).all()


def test_the_next_token_as_the_target_keeps_only_labels_whole():
    text = "x[t]: onehot[50]\nE: param[50, 50]\nW: param[50, 50]\nh[t] = tanh(E @ x[t] + W @ h[t-1])\n"
    plan = plan_of(text + "loss[t] = -sum(x[t+1] * log_softmax(h[t]))", "loss")
    assert [buffer.shape for buffer in plan.buffers if buffer.scope in (Scope.WHOLE, Scope.SAVED)] == [(), ()]


def test_a_slice_that_turns_out_to_be_one_repeated_scalar_can_be_multiplied():
    text = (
        "x[t]: input[5]\ns[t]: input\nW: param[3, 4]\nh[t] = W @ (concat(repeat(s[t], 4), x[t]) + s[t])[:4]\nreturn h"
    )
    model = rnngen.compile_text(text)
    outputs = model.forward({"W": np.ones((3, 4))}, x=np.zeros((1, 1, 5)), s=[[2]]).outputs
    assert outputs["h"].tolist() == [[[16, 16, 16]]]


def test_a_one_hot_target_picks_its_score_without_a_loop_over_the_classes():
    plan = plan_of(
        "x[t]: input[50]\ny[t]: onehot[50]\nb: param[50]\nloss[t] = -dot(y[t], log_softmax(x[t] + b))", "loss"
    )
    assert len(routines(work(plan.forward), "gather")) == 1
    assert [loop.shape for loop in loops(work(plan.forward)) if loop.shape] == [(50,), (50,)]  # the largest, the sum


def heads(count):
    return f"""
NH = {count}
x[t]: input[NH * 24]
R: param[NH, 24, 24]
q = tanh(reshape(x[t], NH, -1) + einsum("hij,hj->hi", R, o[t-1]))
S[t] = 0.9 * S[t-1] + einsum("hk,hv->hkv", q, q)
o[t] = einsum("hkv,hk->hv", S[t], softmax(q, axis=-1))
o[0] = zeros(NH, 24)
return o
"""


def test_the_work_is_the_same_list_for_any_number_of_heads():
    few, many = ([operations([item]) for item in plan_of(heads(count)).work] for count in (2, 64))
    assert few == many


def test_weights_for_each_head_are_packed_and_their_gradient_is_a_product():
    plan = plan_of(heads(8))
    (product,) = routines(work(plan.forward), "product")
    (gradient,) = routines(work(plan.backward, stepwise=False), "outer_sum")
    assert product.repeats == gradient.repeats == (8,) and product.operands[0].store.layout == "packed"


def test_a_state_of_heads_is_updated_and_read_in_one_loop():
    (loop,) = (loop for loop in loops(work(plan_of(heads(8)).forward)) if len(loop.shape) == 3)
    assert [reduction.axes for reduction in loop.reductions] == [(1,)]


@pytest.mark.parametrize(("pixels", "forward"), [("12, 12", "matmul"), ("3, 3", "product")])
def test_a_convolution_and_both_its_adjoints_run_on_the_tuned_product(pixels, forward):
    plan = plan_of(f"x[t]: input[16, {pixels}]\nK: param[16, 16, 3, 3]\nh[t] = conv(x[t], K, padding=1)\nreturn h")
    assert len(routines(work(plan.forward), forward)) == len(routines(work(plan.backward), forward)) == 1
    assert len(routines(work(plan.backward), "outer_sum")) == 1
    assert not operations(work(plan.forward + plan.backward)) & {"mul", "mul_no_nan", "fma", "fma_no_nan"}


def test_the_windows_of_a_convolution_are_not_saved_for_the_backward_pass():
    plan = plan_of("x[t]: input[4, 16, 16]\nK: param[8, 4, 3, 3]\nh[t] = conv(x[t], K)\nreturn h")
    assert [buffer.shape for buffer in plan.buffers if buffer.scope is Scope.RECOMPUTABLE] == [(4, 16, 16)]
