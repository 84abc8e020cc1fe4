"""Sums of 2^20 equal terms, of which a plain float32 sum loses 1%, however the terms are laid out."""

import numpy as np
import pytest

from tests.module.support import compiled

MODEL = """
K = 3
x[t]: input[2]
word[t]: onehot[K]
m: input
a: param = 1
b: param[2] = 0
W: param[2, 2] = 0
E: param[2, K] = 0
start: param = 0
h[0] = start
h[t] = h[t-1]
o[t] = dot(x[t], b + W @ x[t] + E @ word[t]) + x[t][0] * (a * m + h[t])
summed = total(x[t])
loss[t] = o[t]
return o, summed
"""
TERMS = 2**20


# With many classes the gradients are large, and are moved to doubles less often.
@pytest.mark.parametrize(("batch", "classes"), [(1, 3), (32, 3), (1024, 3), (TERMS, 3), (32, 50_000)])
def test_over_steps_and_sequences(batch, classes):
    module, steps = compiled(MODEL, K=classes), TERMS // batch
    for term in map(float, np.float32([0.1, 1.9])):
        inputs = {"x": np.full((batch, steps, 2), term, np.float32), "word": np.ones((batch, steps), int)}
        inputs |= {"m": np.ones(batch), "threads": 1}
        loss, grads, _ = module.loss_and_grad(module.init(), **inputs)
        outputs, _, pullback = module.vjp(module.init(), **inputs)
        pulled = pullback({"o": np.ones((batch, steps), np.float32)}, inputs=True)
        sums = {"loss": loss, "total": outputs["summed"] * batch, "m": pulled.inputs["m"] * batch}
        for name, found in (("grads", grads), ("pullback", pulled.params)):
            sums |= {f"{name} a": found["a"], f"{name} b": found["b"], f"{name} W": found["W"] / term}
            sums[f"{name} E"] = found["E"][:, 1]
        errors = {name: float(np.abs(found / (TERMS * term) - 1).max()) for name, found in sums.items()}
        assert {name: error for name, error in errors.items() if not error <= 1e-5} == {}, term


def test_over_the_elements_of_one_value():
    module = compiled("""
        x[t]: input[2**15]
        b: param = 0
        W: param[1, 2**15] = 1
        summed[t] = sum(x[t])
        averaged[t] = mean(x[t])
        product[t] = W @ x[t]
        running[t] = cumsum(x[t])[2**15 - 1]
        scaled[t] = sum(b * x[t])
        return summed, averaged, product, running, scaled
    """)
    x = np.full((1, 1, 2**15), 0.1, np.float32)
    outputs, _, pullback = module.vjp(module.init(), x=x)
    sums = {name: outputs[name] for name in ("summed", "product", "running")}
    sums |= {"averaged": outputs["averaged"] * 2**15, "b": pullback({"scaled": [[1]]}).params["b"]}
    errors = {name: abs(found.item() / x.sum(dtype=float) - 1) for name, found in sums.items()}
    assert {name: error for name, error in errors.items() if not error <= 1e-5} == {}
