"""In an empty sequence `p[T]` is a boundary or a state, whatever stable form its logarithm has elsewhere."""

import numpy as np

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
