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


@pytest.mark.parametrize("budget", ["1000000000", "1"], ids=["saving", "recomputing"])
def test_a_table_that_is_read_in_several_ways_gets_all_of_its_gradient(budget, monkeypatch):
    monkeypatch.setenv("RNNGEN_SAVED_BYTES", budget)
    model = compiled("""
        word[t]: onehot[9000]
        E: param[4, 9000]
        F: param[4, 9004]
        G: param[9000, 4]
        h[t] = tanh(E @ (word[t] + word[t-1]) + F @ concat(h[t-1], word[t]) + word[t] @ G)
        loss[t] = sum(h[t] * (h[t-1] @ G[:4]))
        return h
    """)
    params, arguments = model.init(), draw(model.spec.inputs, 40, 6) | {"lengths": ragged(40, 6)}
    arguments["word"][:, 0] = [0, 8999] * 20
    cotangents = cotangents_for(model, 40, 6)
    expected = everything(reference_of(model), params, cotangents, **arguments)
    assert_close(everything(model, params, cotangents, **arguments), expected)


def test_a_dead_nan_stays_out_of_a_table_that_is_the_only_parameter():
    model = compiled("""
        word[t]: onehot[9000]
        x[t]: input[4]
        E: param[4, 9000]
        loss[t] = sum(where(x[t] > 0, (E @ word[t]) * x[t], 0))
    """)
    gradient = model.loss_and_grad(model.init(), word=[[7]], x=[[[1, np.nan, 2, -1]]]).grads["E"]
    assert gradient[:, 7].tolist() == [1, 0, 2, 0]
    assert np.count_nonzero(gradient) == 2
