"""Products cost what their best order costs, and give what they give as written."""

import math
import random

import numpy as np
import pytest

from rnngen.compiler.model import analyse
from rnngen.compiler.model.check import check_model
from rnngen.compiler.schedule.memory import Scope
from rnngen.compiler.stabilise.association import associate
from rnngen.compiler.syntax import parse
from tests.ir.interpreter import SEQUENCES, STEPS, Interpreter
from tests.module.support import assert_close, compiled, cotangents_for, draw, everything, reference_of
from tests.schedule.support import loops, plan_of, routines, work

V, H = 300, 24
HEAD = f"""
V = {V}
H = {H}
x[t]: onehot[V]
g[t]: input
u[t]: input[H]
v[t]: input[H]
m: input[H]
S[t]: input[H, H]
p: param[H]
E: param[H, V]
F: param[V, H]
C1: param[H, 1 + V]
C3: param[H, 3 + V]
C: param[H, H + 2 * V]
W: param[H, H]
A: param[H, 4]
B: param[4, H]
"""
LOOK_UPS = {
    "E @ (x[t] + x[t-1])": 2,
    "E @ (0.5 * x[t] - g[t] * x[t-2])": 2,
    "(x[t] + x[t-1]) @ F": 2,
    "E @ -((x[t-1] + x[t] + x[t+1]) / 3)": 3,
    "C1 @ concat(g[t], x[t])": 1,
    "C3 @ concat(x[t], y[t-1][:3])": 1,
    "C @ concat(x[t], u[t], g[t] * x[t-1])": 2,
    "E @ bag[t] + bag[t] @ F\nbag[t] = x[t] + x[t-1]": 2,
    "E @ where(g[t] > 0, x[t], 0)": 1,
    "E @ (total(x[t]) / T) + u[t]": 1,
    "E @ (0.9 * x[t] + 0.1 / V)": 1,
    "sum(tanh(stack(x[t], x[t-1]) @ F), axis=0)": 2,
    'einsum("hv,v->h", E, x[t] - x[t-1])': 2,
}
WITHOUT_MATRICES = [
    "W @ diag(u) @ v",
    "diag(u) @ v",
    "A @ diag(u[t][:4]) @ B @ v",
    "(W * u[None, :]) @ v",
    "(W / (2 + m[:, None]**2)) @ v",
    "(g * W) @ v",
    "outer(u, m) @ v",
    "(diag(p) + outer(u, m) - g * eye(H)) @ v",
    "(W + outer(u, u)) @ v",
    "M @ v + M.T @ m\nM = W @ diag(u)",
    "sum(W * v[None, :], axis=1)",
    "u * trace(outer(u, v) @ W)",
    "W @ diag(u) @ " * 9 + "v",
]


def model_of(equation):
    return f"{HEAD}y[t] = {equation}\nloss[t] = sum(y[t]**2)\nreturn y"


def largest_in_a_step(plan):
    """The most elements of a loop over rows, or of a buffer that has rows."""
    buffers = [buffer for buffer in plan.buffers if buffer.scope not in (Scope.CALL, Scope.GRADIENT)]
    return max(math.prod(each.shape) for each in (*buffers, *loops(work(plan.forward + plan.backward))))


@pytest.mark.parametrize("objective", ["outputs", "loss"])
@pytest.mark.parametrize(("equation", "count"), LOOK_UPS.items())
def test_look_ups_distribute(equation, count, objective):
    plan = plan_of(model_of(equation), objective)
    assert routines(work(plan.forward), "lookup")
    assert len(routines(work(plan.backward), "scatter_sum")) == count
    assert largest_in_a_step(plan) < V


def test_a_look_up_copies_no_table_for_the_column_beside_it():
    plan = plan_of(model_of("C1 @ concat(g[t], x[t])"))
    assert max(math.prod(loop.shape) for loop in loops(plan.prepare)) == H


@pytest.mark.parametrize("equation", WITHOUT_MATRICES)
def test_no_matrix_is_formed_in_a_step(equation):
    assert largest_in_a_step(plan_of(model_of(equation))) < H * H / 2


@pytest.mark.parametrize("equation", ["diag(u) @ S", "S @ diag(p)", "S @ S @ S @ v", "(eye(H) - outer(u, u)) @ S"])
def test_no_two_matrices_are_multiplied(equation):
    plan = plan_of(model_of(equation))
    assert not routines(work(plan.forward + plan.backward), "matmul")


def test_how_often_a_factor_changes_decides():
    def products(equation):
        return len(routines(work(plan_of(model_of(equation)).forward), "product"))

    assert products("W @ diag(p) @ W @ v") == 1  # the weights are multiplied once a call
    assert products("W @ diag(m) @ W @ v") == 2


def test_factors_of_low_rank_stay_apart():
    plan = plan_of("x[t]: input[256]\nA: param[256, 4]\nB: param[4, 256]\ny = A @ B @ x\nreturn y")
    assert max(math.prod(buffer.shape) for buffer in plan.buffers) == 4 * 256


@pytest.mark.parametrize(
    "equation",
    [
        *("W @ (W @ v)", "W @ W @ v", "W @ (E @ x[t])", "W @ (u * v)", "(W - W.T) @ v", "(S + outer(u, v)) * g"),
        *("W @ S @ W.T", "u * sum(v / 1e30)", "u * (p @ S @ p)", "(exp(S) / sum(exp(S), axis=1, keepdims=True)) @ v"),
    ],
)
def test_what_is_well_written_is_left_alone(equation):
    written = analyse(parse(model_of(equation)))
    assert associate(written) is written


def test_the_compiled_results_are_those_of_the_equations_as_written():
    equations = [*LOOK_UPS, *WITHOUT_MATRICES[:-1]]
    lines = "".join(f"y{n}[t] = {text.replace('y[t-1]', f'y{n}[t-1]')}\n" for n, text in enumerate(equations))
    names = [f"y{n}" for n in range(len(equations))]
    model = compiled(f"{HEAD}{lines}loss[t] = sum(tanh({' + '.join(names)}) * S[t][0])\nreturn {', '.join(names)}")
    arguments = draw(model.spec.inputs, 5, 6)
    arguments["state"] = draw({"x": model.spec.state["x"]}, 5, 6, seed=3)
    calls = (
        everything(m, model.init(), cotangents_for(model, 5, 6), **arguments) for m in (model, reference_of(model))
    )
    assert_close(*calls, tolerance=1e-4)


@pytest.mark.filterwarnings("ignore::rnngen.ModelWarning")
@pytest.mark.parametrize("product", ["W @ diag(u) @ v", "(W + outer(u, v)) @ v", "E @ (x[t] + u[t][0] * x[t-1])"])
def test_a_dead_product_may_hold_anything(product):
    model = compiled(f"{HEAD}loss[t] = sum(where(g > 0, tanh({product}), p))")
    inputs = draw({name: model.spec.inputs[name] for name in model.spec.loss.inputs}, 3, 7)
    clean = model.loss_and_grad(model.init(), **inputs).grads
    inputs["u"][inputs["g"] <= 0] = [np.nan, np.inf, -np.inf] * (H // 3)
    assert_close(model.loss_and_grad(model.init(), **inputs).grads, clean)


def test_exponentials_that_cancel_stay_in_range():
    text = "a[t]: input[8, 8]\nv[t]: input[8]\nP = exp(a) * (1 / sum(exp(a), axis=1))[:, None]\ny = P @ v\nreturn y"
    a = np.full((1, 1, 8, 8), 500.0)
    np.testing.assert_allclose(compiled(text).forward({}, a=a, v=np.ones((1, 1, 8))).outputs["y"], 1, rtol=1e-3)


class Writer:
    """Random products, sums and layouts, of lengths that make other orders cheaper."""

    LENGTHS = (1, 2, 5, 9)

    def __init__(self, seed):
        self.rng, self.lines, self.made = random.Random(seed), [], {}

    def value(self, shape, depth):
        rng = self.rng
        if self.made.get(shape) and rng.random() < 0.15:
            return rng.choice(self.made[shape])
        if depth <= 0:
            return self.declared(shape)
        form, *operands = rng.choice(self.forms(shape, rng.choice(self.LENGTHS)))
        text = form.format(*(self.value(each, depth - rng.choice((1, 1, 2))) for each in operands))
        return self.named(f" = {text}", shape) if rng.random() < 0.3 else f"({text})"

    def forms(self, shape, k):
        forms = [("{} + {}", shape, shape), ("{} - {}", shape, shape), ("{} * {}", (), shape), ("-{}", shape)]
        forms += [("{} / (2 + tanh({}))", shape, ()), ("where({} > 0, {}, {})", (), shape, shape), ("{} + 1", shape)]
        forms += [("total({})", shape), ("{} * {}", shape, shape)]
        if not shape:
            return forms + [("{} @ {}", (k,), (k,)), ("trace({})", (k, k)), ("sum({})", (k, 5))] * 3
        m, n = shape[0], shape[-1]
        if m > 1:
            cut = self.rng.randrange(1, m)
            forms += [("concat({}, {})", (cut, *shape[1:]), (m - cut, *shape[1:]))] * 2
            forms += [(f"pad({{}}, {cut}, 0)", (m - cut, *shape[1:]))]
        if len(shape) == 1:
            products = [("{} @ {}", (m, k), (k,)), ("{} @ {}", (k,), (k, m))] * 4
            return forms + products + [("diag({})", (m, m)), ("sum({}, axis=0)", (k, m))]
        forms += [("{} @ {}", (m, k), (k, n))] * 6 + [("outer({}, {})", (m,), (n,)), ("{}.T", (n, m))] * 2
        forms += [("{} * {}[None, :]", shape, (n,)), ("{} / (2 + tanh({}))[:, None]", shape, (m,))]
        forms += [('einsum("ik,k,jk->ij", {}, {}, {})', (m, k), (k,), (n, k))]
        return forms + [("diag({})", (m,)), ("diag({})", (m,)), (f"eye({m})",)] * (3 * (m == n))

    def declared(self, shape):
        kind = self.rng.choice(
            [": param", ": param", ": input", "[t]: input"] + ["[t]: onehot"] * 3 * (len(shape) == 1)
        )
        return self.named(kind + f"{list(shape)}" * bool(shape), shape)

    def named(self, rest, shape):
        self.lines.append(f"a{len(self.lines)}{rest}")
        self.made.setdefault(shape, []).append(name := f"a{len(self.lines) - 1}")
        return name

    def text(self):
        shape = self.rng.choice([(), (9,), (9,), (5, 5), (9, 9), (2, 9)])
        result = self.value(shape, 4)
        return "\n".join([*self.lines, f"y = {result}", "return y"])


def random_values(source, rng):
    def drawn(declared):
        front = () if declared.kind == "param" else (SEQUENCES, STEPS) if declared.per_step else (SEQUENCES,)
        is_label = declared.kind == "onehot"
        return rng.integers(declared.shape[0], size=front) if is_label else rng.normal(size=front + declared.shape)

    return {name: drawn(declared) for name, declared in source.declarations.items()}


def test_random_products_keep_their_values(seeds=range(150)):
    changed = 0
    for seed in seeds:
        written = analyse(source := parse(text := Writer(seed).text()))
        check_model(regrouped := associate(written))
        before, after = written.values["y"], regrouped.values["y"]
        assert (after.type, after.level) == (before.type, before.level), text
        interpreter = Interpreter(random_values(source, np.random.default_rng(seed)), {})
        values = (interpreter.value(node, 1, 2) for node in (after, before))
        np.testing.assert_allclose(*values, rtol=1e-9, atol=1e-9, err_msg=text)
        changed += after is not before
    assert changed > len(seeds) / 4
