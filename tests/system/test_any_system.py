"""What depends on the operating system: threads, signals, files, locks and text. These run on each, with no skips."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rnngen
from rnngen import system
from rnngen.compiler.builder.package import build_package
from rnngen.compiler.reference import Reference
from rnngen.compiler.syntax import parse
from rnngen.training import updates

WIDE = """
H = 256
b: param[H] = uniform(-1, 1)
W: param[H, H]
h[t] = tanh(W @ h[t-1] + b)
y[t] = sum(h[t])
loss[t] = y[t]**2
return y
"""
GREEK = "G = 2\r\nx[t]: input\r\nα: param = 0.5\r\nh[t] = α * h[t-1] + G * x[t]\r\nloss[t] = h[t]**2\r\nreturn h\r\n"
USE = "import m; print(m.forward(m.init(), x=[[1, 2]]).outputs['h'][0, 1], flush=True)"


def python(*arguments, cwd=None):
    return subprocess.run([sys.executable, *arguments], cwd=cwd, stdout=subprocess.PIPE, check=True).stdout.decode()


def holding(script, cwd=None):
    """A process that has run the script, which prints a line, and now waits to be killed."""
    process = subprocess.Popen([sys.executable, "-c", f"{script}\nimport time; time.sleep(600)"], cwd=cwd, stdout=-1)
    assert process.stdout.readline()
    return process


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "mes modèles 模型").mkdir()
    (folder / "m.rnn").write_bytes(GREEK.encode())
    return folder


def test_threads_give_the_reference_result_whoever_calls_and_after_a_rest():
    model, lengths = rnngen.compile_text(WIDE), np.arange(40)
    params = model.init()
    expected = Reference(parse(WIDE)).loss_and_grad(params, lengths=lengths)[1]["W"]

    def gradient(threads):
        return model.loss_and_grad(params, lengths=lengths, threads=threads).grads["W"]

    alone = gradient(1)
    np.testing.assert_allclose(alone, expected, atol=1e-4 * np.abs(expected).max())
    for rest in (0, 0.05, 1.2):  # workers are spinning, asleep, and gone
        time.sleep(rest)
        with ThreadPoolExecutor(3) as callers:
            assert all(np.array_equal(each, alone) for each in callers.map(gradient, [None, 2, 3, 4, 9]))
    whole = model.forward(params, lengths=[30], threads=1).outputs["y"][0]
    stream = model.stream(params, threads=3)
    assert np.array_equal(np.concatenate([stream.run(10)["y"] for _ in range(3)]), whole)


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_ends_a_call_that_would_take_minutes(threads):
    model = rnngen.compile_text(WIDE)
    params = model.init()
    before, handler = model.loss(params, lengths=[9]).loss, signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.15, signal.raise_signal, [signal.SIGINT]).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.loss(params, lengths=[10**9], threads=threads)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert model.loss(params, lengths=[9], threads=threads).loss == before
    assert float("1e-300") / 1e10 > 0


def test_the_c_sees_a_variable_that_python_sets(monkeypatch):
    model = rnngen.compile_text(WIDE)
    monkeypatch.setenv("RNNGEN_THREADS", "none")
    with pytest.raises(ValueError, match="RNNGEN_THREADS"):
        model.loss(model.init(), lengths=[1])


def test_a_package_is_replaced_while_another_process_has_it_loaded(folder):
    python("-m", "rnngen", "build", "m.rnn", "-o", "out", cwd=folder)
    assert os.listdir(folder / "out") == ["m"]
    with holding(USE, cwd=folder / "out") as user:
        try:
            for gain in (2, 4):  # a binary of the same name, and then of another
                build_package(parse(GREEK, "m.rnn", {"G": gain} if gain > 2 else {}), "m", "float32", folder / "out/m")
            assert python("-c", USE, cwd=folder / "out").strip() == "10.0"
            assert len(list(folder.glob("out/m/_binary_*"))) == 1
        finally:
            user.kill()


def test_builds_at_once_leave_one_package(folder):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: python("-m", "rnngen", "build", "m.rnn", "-o", "out", cwd=folder), range(3)))
    assert python("-c", USE, cwd=folder / "out").strip() == "5.0"
    python("-m", "rnngen", "build", "m.rnn", "-o", "out", cwd=folder)  # Windows kept what was loaded until now
    assert os.listdir(folder / "out") == ["m"]


def test_a_portable_package(folder):
    assert "verified" in python("-m", "rnngen", "build", "m.rnn", "--portable", "-o", ".", cwd=folder)
    assert python("-c", f"{USE}; print(m.simd != 'native')", cwd=folder).split() == ["5.0", "True"]


def test_a_lock_is_held_until_its_process_dies(tmp_path):
    script = f"from rnngen.system import *; lock = locked(Path({str(tmp_path)!r})); print(lock.__enter__(), flush=True)"
    with holding(script) as holder:
        with system.locked(tmp_path, wait=False) as had:
            threading.Timer(0.2, holder.kill).start()
            assert not had
        with system.locked(tmp_path) as had:
            assert had and holder.wait(10)
    assert not os.listdir(tmp_path)


def test_derive_and_check_write_utf_8_to_a_pipe(folder, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")  # which means nothing to Windows
    assert "grad(α)" in python("-m", "rnngen", "derive", "m.rnn", cwd=folder)
    assert "proved" in python("-m", "rnngen", "check", "m.rnn", cwd=folder)


def test_weights_are_trained_saved_over_an_open_file_and_exported(folder):
    model = rnngen.compile(folder / "m.rnn")
    params, history = rnngen.fit(model, {"x": np.ones((8, 5))}, epochs=5)
    assert history.loss[-1] < history.loss[0]
    rnngen.save(folder / "w.safetensors", model.init())
    threading.Timer(0.2, (folder / "w.safetensors").open("rb").close).start()
    rnngen.save(folder / "w.safetensors", params)
    assert rnngen.load(folder / "w.safetensors", model) == params
    for _ in range(2):
        export = rnngen.export(model, folder / "w.safetensors", folder / "c")
    assert export.errors["h"] < 1e-5
    assert sorted(os.listdir(folder / "c")) == ["m.c", "m.h", "m_selftest.c"]


def test_a_large_update_runs_in_c():
    updater = updates.updater_for(np.zeros(2**16, np.float32))
    assert isinstance(updater, updates.Compiled)
    assert updater.squares([np.full(100, 2, np.float32)]) == 400
