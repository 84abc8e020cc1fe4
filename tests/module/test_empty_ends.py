"""An empty sequence ends in its boundary values. There `p[T]` is a boundary too, whatever form its logarithm has."""

import numpy as np
import pytest

from tests.module.support import assert_close, compiled, cotangents_for, draw, everything, reference_of

MODEL = """
x[t]: input[4]
y: onehot[4]
v: param[4] = uniform(0.5, 1)
p[0] = 0.25
p[t] = softmax(v * x[t] + p[t-1])
q[T+1] = sigmoid(v)
q[t] = sigmoid(v * x[t] + q[t+1])
h[0] = log(p[T]) + log(1 - q[1]) + log(dot(y, p[T]))
h[t] = 0.5 * h[t-1]
loss[t] = sum(h[t])
return h
"""


def test_a_boundary_made_from_an_end_matches_the_reference():
    module = compiled(MODEL)
    arguments = draw(module.spec.inputs, 3, 2) | {"lengths": [0, 2, 1]}
    passed = {name: 0.2 + np.abs(value) / 2 for name, value in draw(module.spec.state, 3, 2).items()}
    params, cotangents = module.init(), cotangents_for(module, 3, 2)
    for state in (None, {"p": passed["p"], "q": passed["q"]}, passed):
        assert_close(
            *(everything(m, params, cotangents, state=state, **arguments) for m in (module, reference_of(module)))
        )


def test_the_form_as_written_spoils_no_sequence_that_has_steps():
    module = compiled(MODEL)
    x = np.tile(np.float32([500, -500, 0, 1]), (2, 2, 1))  # p and 1 - q round to zero
    results = everything(module, module.init(), cotangents_for(module, 2, 2), x=x, y=np.array([1, 1]), lengths=[0, 2])
    assert [path for path, value in results.items() if not np.isfinite(value).all()] == []


@pytest.mark.parametrize(
    ("equations", "by_start"),
    [
        ("h[t] = h[t-1] + x[t]\nh[0] = h0", 2),
        ("h[t] = h[t+1] + x[t]\nh[T+1] = 3 * h0", 6),
        ("h[t] = h[t-2] + x[t]\nh[0] = h0", 4),
        ("h[t] = h[t-1] + x[t]\nh[0] = g[T]\ng[t] = g[t-1] * x[t]\ng[0] = h0", 2),
    ],
)
def test_the_cotangent_of_an_empty_sequences_state_reaches_its_boundary(equations, by_start):
    module = compiled(f"x[t]: input\nh0: param\n{equations}\nreturn h")
    _, state, pullback = module.vjp(module.init(), x=np.ones((2, 3)), lengths=[3, 0])
    assert pullback({}, state={"h": np.ones_like(state["h"])}).params["h0"] == by_start


def test_it_reaches_inputs_and_matrices_too_but_an_empty_sequence_has_no_loss():
    text = "x[t]: input[2]\nc: input[2]\nW: param[2, 2] = 1\nh[t] = h[t-1] + x[t]\nh[0] = W @ c\n"
    module = compiled(text + "loss = sum(h[T]) + sum(W)\nreturn h")
    arguments = {"x": np.ones((2, 3, 2)), "c": [[1, 2], [10, 20]], "lengths": [3, 0]}
    g = module.vjp(module.init(), **arguments).pullback({}, state={"h": np.ones((2, 2))}, inputs=True)
    assert g.params["W"].tolist() == [[11, 22]] * 2 and g.inputs["c"].tolist() == [[2, 2]] * 2
    assert module.loss_and_grad(module.init(), **arguments).grads["W"].tolist() == [[2, 3]] * 2


def test_it_reaches_the_boundary_where_all_outputs_are_indices():
    text = "x[t]: input[2]\nstart: param[2]\nh[0] = start\nh[t] = h[t-1] + x[t]\nk[t] = argmax(h[t])\nreturn k"
    model = compiled(text)
    pullback = model.vjp(model.init(), x=np.ones((2, 3, 2)), lengths=[3, 0]).pullback
    assert pullback({}, state={"h": np.ones((2, 2))}).params["start"].tolist() == [2, 2]
