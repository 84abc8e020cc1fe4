"""A call copies only those rows of a look-up table that its labels pick, so the others hold what was there before."""

import numpy as np
import pytest

from benchmarks.endurance import thread_count, wait_for_threads
from tests.module.support import assert_close, compiled, cotangents_for, draw, everything, ragged, reference_of

MODEL = """
word[t]: onehot[30000]
speaker: onehot[500]
E: param[9, 30000]
F: param[30000, 9]
S: param[9, 500]
h[0] = S @ speaker
h[t] = tanh(E @ word[t] + word[t-2] @ F + h[t-1])
loss[t] = sum(h[t] * (E @ word[t+1]))
return h
"""


@pytest.mark.parametrize(("batch", "steps", "entries"), [(1, 1, []), (4, 6, ["word"]), (20, 15, ["word", "h"])])
def test_every_label_that_is_read_has_its_row(batch, steps, entries):
    model = compiled(MODEL)
    cotangents = cotangents_for(model, batch, steps)
    for seed in range(2):  # other weights and labels, in the same working memory
        state = draw({name: model.spec.state[name] for name in entries}, batch, steps, seed=10 + seed)
        arguments = draw(model.spec.inputs, batch, steps, seed) | {"lengths": ragged(batch, steps), "state": state}
        params = model.init(seed=seed)
        expected = everything(reference_of(model), params, cotangents, **arguments)
        assert_close(everything(model, params, cotangents, **arguments), expected)


def test_a_stream_has_all_rows():
    model = compiled(MODEL.replace("word[t+1]", "word[t]"))
    params, words = model.init(seed=3), np.array([2999, 0, 1500, 7])
    expected = model.forward(params, word=words[None], speaker=[499]).outputs["h"][0]
    assert (model.stream(params, speaker=499).run(word=words)["h"] == expected).all()


@pytest.mark.skipif(thread_count() is None, reason="this system does not count a process's threads")
def test_a_small_call_on_large_tables_starts_no_worker():
    model = compiled(MODEL)
    params, idle = model.init(), wait_for_threads()
    model.forward(params, word=[[5]], speaker=[1], threads=8)
    assert thread_count() == idle
