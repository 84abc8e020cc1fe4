"""A run that blows up returns the best that it saw, and no other run is touched."""

from types import SimpleNamespace

import numpy as np
import pytest

import rnngen

PLAIN = {"optimizer": "sgd", "momentum": 0, "clip": None, "progress": False}


@pytest.fixture(scope="module")
def line():
    return rnngen.compile_text("x[t]: input[2]\ny[t]: input\nw: param[2]\nloss[t] = (dot(w, x[t]) - y[t])**2")


def valley(copies=1, noise=0.0):
    """The loss is (w0^2 + 4 w1^2) / 2. At a rate past 0.5, w0 settles while w1 slowly swings out."""
    x = np.tile([[1.0, 0], [0, 2]], (copies, 1, 1))
    return {"x": x, "y": noise * np.random.default_rng(0).standard_normal((copies, 2))}


START = {"w": np.array([10, 1e-4])}


def mean_loss(model, params, data):
    return model.loss(params, **data).loss / data["y"].size


@pytest.mark.parametrize(
    ("epochs", "cause"), [(100, "the loss blew up, from 50 to"), (260, "the loss blew up"), (2000, "the norm of")]
)
def test_slow_divergence_returns_the_lowest_point(line, capsys, epochs, cause):
    params, history = rnngen.fit(line, valley(), params=START, lr=0.55, epochs=epochs, **PLAIN)
    assert history.stopped == "diverged"
    assert mean_loss(line, params, valley()) == min(history.batch_loss) < 1e-5
    message = capsys.readouterr().err
    assert cause in message
    assert f"the best parameters that it saw, from after {np.argmin(history.batch_loss)} updates" in message


@pytest.mark.parametrize(
    "options",
    [{}, {"truncate": 2}, {"validation": valley(9, 0.1)}, {"validation": valley(9, 0.1), "patience": 1, "epochs": 2}],
)
def test_divergence_within_the_first_epoch_on_noisy_batches(line, options):
    data = valley(240, noise=0.1)
    data["x"][::7] = data["y"][::7] = 0  # a batch of these has no loss, whatever the parameters
    params, history = rnngen.fit(line, data, params=START, lr=0.53, batch_size=1, **{"epochs": 1} | options | PLAIN)
    assert history.stopped == "diverged"
    assert max(history.batch_loss) > 1e9
    assert mean_loss(line, params, data) < 2  # it started at 43


def test_a_run_that_only_gets_worse_returns_its_start(line):
    params, history = rnngen.fit(line, valley(), params={"w": np.ones(2)}, lr=3, epochs=1, **PLAIN)
    assert (params["w"].tolist(), history.stopped) == ([1, 1], "diverged")


def test_an_interrupt_after_the_blow_up_returns_the_best(line, capsys):
    def loss_and_grad(params, **call):
        if abs(params["w"][1]) > 1e9:
            raise KeyboardInterrupt
        return line.loss_and_grad(params, **call)

    model = SimpleNamespace(spec=line.spec, loss=line.loss, loss_and_grad=loss_and_grad)
    params, history = rnngen.fit(model, valley(), params=START, lr=0.55, epochs=999, **PLAIN)
    assert (history.stopped, mean_loss(line, params, valley())) == ("interrupted", min(history.batch_loss))
    assert "interrupted, and the loss blew up" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("start", "options"),
    [
        ([10, 1], {"lr": 0.1, "epochs": 3}),
        ([0, 0], {"lr": 0.02, "epochs": 3}),  # at the best already, and so ending a little worse
        ([10, 0], {"lr": 0.001, "epochs": 3, "momentum": 0.99}),  # through the minimum, and far up the other side
    ],
)
def test_other_runs_return_their_last_parameters(line, capsys, start, options):
    data, seen = valley(40, noise=1), []
    data["y"][::5] *= 10

    def loss(params, **call):
        seen.append(params["w"].copy())
        return line.loss(params, **call)

    model = SimpleNamespace(spec=line.spec, loss=loss, loss_and_grad=line.loss_and_grad)
    params, history = rnngen.fit(model, data, params={"w": start}, batch_size=1, **PLAIN | options)
    assert np.array_equal(params["w"], seen[0])  # what the last update made
    assert history.stopped is None
    assert not capsys.readouterr().err
