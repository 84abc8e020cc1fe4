"""Python's signal handlers run during a long call, and one that raises ends it."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from tests.module.support import assert_same_bits, compiled, flat

# Its steps take no inputs and little memory, so a call can be made to last for many minutes.
ENDLESS = """
H = 512
W: param[H, H]
b: param[H] = uniform(-1, 1)
h[t] = tanh(W @ h[t-1] + b)
y[t] = sum(h[t])
loss[t] = y[t]
return y
"""
SERIES = "x[t]: input\nH = 512\nW: param[H, H]\nh[t] = tanh(W @ h[t-1] + x[t])\ny[t] = sum(h[t])\nreturn y"
SCRIPT = """
import signal, sys, threading
import numpy as np, rnngen

model = rnngen.compile_text(sys.argv[1])
params, many = model.init(), 5 * 10**7
stream = model.stream(params, threads=2)
{setup}

def results():
    small = model.loss_and_grad(params, **sample, threads=3)
    return small.loss, small.grads["W"].tobytes()

sample = dict(lengths=[60, 40])
before = results()
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.15, signal.raise_signal, [signal.SIGINT]).start()
try:
    {call}
except KeyboardInterrupt:
    assert results() == before and float("1e-300") / 1e10 > 0
    print("interrupted")
"""
LENT = "import torch; from rnngen.torch.threads import Threads; torch.set_num_threads(2)"
CALLS = {
    "one thread": ("", "model.forward(params, lengths=[many], threads=1)"),
    "a team": ("", "model.loss(params, lengths=[many], threads=3)"),
    "default threads": ("", "model.loss_and_grad(params, lengths=[many])"),
    "many groups": ("", "model.loss_and_grad(params, lengths=np.full(10**6, 200), threads=4)"),
    "one long group": ("", "model.loss(params, lengths=[many] + [0] * 99, threads=4)"),
    "recording": ("", "model.vjp(params, lengths=[many] * 2, threads=2)"),
    "a stream": ("", "stream.run(many)"),
    "threads of PyTorch": (LENT, "model.loss(params, lengths=[many] * 64, threads=Threads(2))"),
}


@pytest.mark.parametrize("name", CALLS)
def test_ctrl_c_ends_a_call_that_would_take_minutes(name):
    setup, call = CALLS[name]
    if setup:
        pytest.importorskip("torch")
    compiled(ENDLESS)
    command = [sys.executable, "-c", SCRIPT.format(setup=setup, call=call), ENDLESS]
    assert subprocess.check_output(command, text=True, timeout=60) == "interrupted\n"


class AlarmError(Exception):
    pass


@contextmanager
def alarms(handler):
    """Calls `handler` at the third alarm and later ones. Alarms that a call holds back would come as one."""
    if not hasattr(signal, "setitimer"):
        pytest.skip("needs SIGALRM")
    count = 0

    def on_alarm(*_):
        nonlocal count
        count += 1
        if count >= 3:
            signal.setitimer(signal.ITIMER_REAL, 0)
            handler()

    before = signal.signal(signal.SIGALRM, on_alarm)
    signal.setitimer(signal.ITIMER_REAL, 0.04, 0.04)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def ever_longer():
    """Inputs for the caller to try until a call lasts long enough for its alarms."""
    for steps in 2000 * 2 ** np.arange(6):
        yield np.random.default_rng(0).normal(size=steps).astype(np.float32)
    pytest.fail("no handler ran during a call")


def ring():
    raise AlarmError


def test_a_batch_so_large_that_sorting_it_checks_in():
    module = compiled("n[t] = n[t-1] + 1\nlast = n[T]\nreturn last")
    lengths = np.random.default_rng(0).choice([0, 1, 2, 3, 255, 256, 258], 70_000)
    np.testing.assert_array_equal(module.forward({}, lengths=lengths).outputs["last"], lengths)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_handler_that_returns_changes_nothing(threads):
    module, seen = compiled(SERIES), []
    params, tiny = module.init(), 1e-300

    def handler():
        seen.append((tiny / 1e10, module.forward(params, x=[[1, 2]])))

    for x in ever_longer():
        with alarms(handler):
            found = module.forward(params, x=x[None], threads=threads)
        if seen:
            break
    assert_same_bits(found, module.forward(params, x=x[None], threads=1))
    assert seen[0][0] > 0, "the handler ran with denormals flushed"
    assert_same_bits(seen[0][1], module.forward(params, x=[[1, 2]]))


@pytest.mark.parametrize("budget", [0, 2**30], ids=["recomputing", "saved"])
def test_an_interrupted_pullback_can_be_called_again(budget, monkeypatch):
    monkeypatch.setenv("RNNGEN_SAVED_BYTES", str(budget))
    module = compiled(SERIES)
    for x in ever_longer():
        pullback = module.vjp(module.init(), x=x[None], threads=1).pullback
        expected = flat(pullback({"y": x[None]}))
        try:
            with alarms(ring):
                pullback({"y": x[None]})
        except AlarmError:
            break
    assert_same_bits(pullback({"y": x[None]}), expected)


@pytest.mark.parametrize(
    ("handler", "error"), [("raises", AlarmError), ("steps", RuntimeError), ("resets", RuntimeError)]
)
def test_an_interrupted_stream_is_as_it_was(handler, error):
    module = compiled(SERIES)
    expected = module.forward(module.init(), x=[[1, 2]]).outputs["y"][0, 1]
    stream = module.stream(module.init())
    for x in ever_longer():
        stream.reset()
        stream.step(x=1)
        try:
            with alarms({"raises": ring, "steps": lambda: stream.step(x=0), "resets": stream.reset}[handler]):
                stream.run(x=x)
        except error:
            break
    assert stream.step(x=2)["y"] == expected
