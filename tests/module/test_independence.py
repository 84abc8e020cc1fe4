"""No call depends on another: not through memory, threads, a fork or the floating-point mode."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.module.support import (
    CAUSAL,
    LAYERED,
    assert_same_bits,
    compiled,
    cotangents_for,
    draw,
    everything,
    flat,
    ragged,
)

B, T = 64, 50  # enough work for several threads


@pytest.fixture(params=[None, "1"], ids=["saving", "recomputing"])
def either_budget(request, monkeypatch):
    if request.param:
        monkeypatch.setenv("RNNGEN_SAVED_BYTES", request.param)


def results(seed=0, threads=2, text=LAYERED):
    module = compiled(text)
    inputs = draw(module.spec.inputs, B, T, seed) | {"lengths": ragged(B, T, seed)}
    return everything(module, module.init(), cotangents_for(module, B, T), **inputs, threads=threads)


@pytest.mark.parametrize("name", ["W", "E", "b", "h0", "gain"])
def test_the_next_call_sees_a_changed_weight(name):
    module = compiled(CAUSAL)
    params, inputs = module.init(), draw(module.spec.inputs, 2, 5)
    before = module.loss_and_grad(params, **inputs)
    params[name][0] += 1
    after = module.loss_and_grad(params, **inputs)
    assert after.loss != before.loss
    assert_same_bits(after, module.loss_and_grad({key: value.copy() for key, value in params.items()}, **inputs))


def test_a_stream_keeps_its_own_weights():
    module = compiled(CAUSAL)
    params, inputs = module.init(), draw(module.spec.inputs, 1, 5)
    expected, stream = module.forward(params, **inputs).outputs["p"][0], module.stream(params)
    for value in params.values():
        value *= 2
    assert_same_bits(stream.run(x=inputs["x"][0], word=inputs["word"][0])["p"], expected)


@pytest.mark.parametrize("text", [CAUSAL, LAYERED], ids=["causal", "layered"])
def test_a_call_full_of_nan_leaves_no_trace(text, either_budget):
    module = compiled(text)
    first = results(text=text)
    copies = {path: value.copy() for path, value in first.items()}
    spoiled = {name: np.full_like(value, np.nan) for name, value in module.init().items()}
    nan = everything(module, spoiled, cotangents_for(module, B, T), **draw(module.spec.inputs, B, T))
    assert np.isnan(nan["loss loss"])
    assert_same_bits(results(text=text), copies)
    assert_same_bits(first, copies)


@pytest.mark.parametrize("text", [CAUSAL, LAYERED], ids=["causal", "layered"])
def test_a_pullback_holds_all_that_it_needs(text, either_budget):
    module = compiled(text)
    params, cotangents = module.init(), cotangents_for(module, B, T)
    arguments = draw(module.spec.inputs, B, T) | {"lengths": ragged(B, T), "state": draw(module.spec.state, B, T)}
    expected = module.vjp(params, **arguments).pullback(*cotangents, inputs=True)
    outputs, state, pullback = module.vjp(params, **arguments)
    for array in flat({"params": params, "arguments": arguments, "outputs": outputs, "state": state}).values():
        array[...] = np.nan if array.dtype.kind == "f" else 1
    results(seed=1, text=text)
    assert_same_bits(pullback(*cotangents, inputs=True), expected)
    assert_same_bits(pullback(*cotangents), expected._replace(inputs={}))
    with ThreadPoolExecutor(2) as pool:
        for found in pool.map(lambda _: pullback(*cotangents, inputs=True), range(2)):
            assert_same_bits(found, expected)


def test_four_python_threads_share_a_module():
    expected = [results(seed, threads=1) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        for found, alone in zip(pool.map(lambda seed: results(seed, 1 + seed % 3), range(8)), expected, strict=True):
            assert_same_bits(found, alone)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_fork_after_a_threaded_call():
    expected = results(threads=3)
    child = multiprocessing.get_context("fork").Process(target=lambda: assert_same_bits(results(threads=3), expected))
    child.start()
    child.join(timeout=120)
    status = child.exitcode
    child.kill()
    assert status == 0
    assert_same_bits(results(threads=3), expected)


DECAY = """
x[t]: input[64]
W: param[64, 64] = 0
a: param[64] = 1e-20
tiny = a * a
h[t] = 0.5 * h[t-1] + x[t] + W @ h[t-1]
return h, tiny
"""


@pytest.mark.parametrize("threads", [1, 2, 8])
def test_denormals_are_flushed_in_every_worker_and_the_callers_mode_is_restored(threads):
    module, smallest = compiled(DECAY), np.finfo(np.float32).tiny
    impulse = np.zeros((64, 400, 64), np.float32)
    impulse[:, 0] = 1
    outputs, _, pullback = module.vjp(module.init(), x=impulse, threads=threads)
    by_x = pullback({"h": impulse[:, ::-1]}, inputs=True).inputs["x"]
    halves = np.ldexp(1.0, -np.arange(400))
    flushed = np.broadcast_to(np.where(halves < smallest, 0, halves)[:, None], impulse.shape)
    assert (outputs["h"] == flushed).all() and (by_x[:, ::-1] == flushed).all()
    assert not outputs["tiny"].any()
    assert (smallest / np.float32(4)).view(np.int32) == 2**21
