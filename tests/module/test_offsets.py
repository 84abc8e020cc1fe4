"""Arrays so large that offsets into them pass 2^31 and 2^32 elements.

They lie in sparse files and are nearly all padding, which no call reads, so they take neither memory nor time.
`python -m benchmarks.endurance offsets` does the same for an output, which has to be written in full.
"""

import os

import numpy as np
import pytest

from tests.module.support import compiled

WIDTH = 4096
MODEL = f"""
x[t]: input[{WIDTH}]
a: param[{WIDTH}] = 1
h[t] = h[t-1] + dot(a, x[t])
loss = h[T]
return h
"""


@pytest.mark.skipif(os.name == "nt", reason="needs sparse files")
@pytest.mark.parametrize(("batch", "steps"), [(1000, 600), (3, 2**19 + 1)], ids=["past 2^31", "past 2^32"])
def test_the_last_sequence_of_a_huge_input_is_the_one_read(tmp_path, batch, steps):
    module = compiled(MODEL)
    x = np.memmap(tmp_path / "x", np.float32, "w+", shape=(batch, steps, WIDTH))
    (tmp_path / "x").unlink()
    lengths = np.zeros(batch, int)
    lengths[[0, -1]] = 1, 2
    x[0, 0], x[-1, 0], x[-1, 1] = 1, 2, 4
    outputs, _, pullback = module.vjp(module.init(), x=x, lengths=lengths)
    assert (outputs["h"][[0, -1], :3] / WIDTH).tolist() == [[1, 0, 0], [2, 6, 0]]
    assert (pullback({"h": np.ones((batch, steps), np.float32)}).params["a"] == 1 + 2 + 6).all()
    loss, grads, _ = module.loss_and_grad(module.init(), x=x, lengths=lengths)
    assert loss == 7 * WIDTH and (grads["a"] == 7).all()
