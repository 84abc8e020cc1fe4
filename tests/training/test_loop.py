"""`fit` against plain loops over single sequences, and each way in which it can stop."""

from types import SimpleNamespace

import numpy as np
import pytest

import rnngen
from rnngen.training import DataError

PLAIN = {"optimizer": "sgd", "momentum": 0, "clip": None}


def fit(model, data, **options):
    return rnngen.fit(model, data, **{"progress": False, **options})


def one_by_one(model, params, data):
    """The summed loss and gradient, with no batching or padding."""
    rows = [{name: np.asarray(data[name][row])[None] for name in data} for row in range(len(data["x"]))]
    results = [model.loss_and_grad(params, **row) for row in rows]
    return sum(r.loss for r in results), {name: sum(r.grads[name] for r in results) for name in results[0].grads}


def assert_same(actual, expected, tolerance=0):
    assert list(actual) == list(expected)
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], rtol=tolerance, atol=tolerance, err_msg=name)


def watched(model, fail_at=None, failure=None):
    """The model, and a list that gets the parameters of each call of `loss_and_grad`."""
    seen = []

    def loss_and_grad(params, **call):
        seen.append({name: value.copy() for name, value in params.items()})
        result = model.loss_and_grad(params, **call)
        return failure(result) if len(seen) == fail_at else result

    return SimpleNamespace(spec=model.spec, init=model.init, loss=model.loss, loss_and_grad=loss_and_grad), seen


@pytest.mark.parametrize("lengths", [[5, 0, 1, 9], [3, 3000, 0, 2, 700, 1]], ids=["one call", "several calls"])
def test_an_update_follows_the_gradient_of_the_mean_loss(causal, sequences, lengths):
    data, start = sequences(lengths), causal.init(3)
    loss, grads = one_by_one(causal, start, data)
    params, history = fit(causal, data, epochs=1, lr=0.5, seed=3, **PLAIN)
    assert_same(params, {name: start[name] - 0.5 * grads.get(name, 0) / sum(lengths) for name in start}, 1e-10)
    assert history.loss == history.batch_loss == pytest.approx([loss / sum(lengths)])


@pytest.mark.parametrize("options", [{"batch_size": 1}, {"batch_size": 3}, {"batch_size": 99}, {"truncate": 1}])
def test_losses_are_means_whatever_the_batches(causal, sequences, options):
    data, validation = sequences([4, 7, 0, 1, 12, 2, 2]), sequences([3, 0, 8], seed=1)
    history = fit(causal, data, validation=validation, epochs=2, lr=0, **options).history
    assert history.loss == pytest.approx([one_by_one(causal, causal.init(), data)[0] / 28] * 2)
    assert history.validation_loss == pytest.approx([one_by_one(causal, causal.init(), validation)[0] / 11] * 2)


def test_a_loss_per_sequence_is_a_mean_over_those_that_have_steps(classifier):
    data = {"x": [[1, 2, 3], [], [-1]], "label": [0, 1, 1]}
    history = fit(classifier, data, epochs=1, lr=0).history
    assert history.per == "sequence"
    assert history.loss == pytest.approx([one_by_one(classifier, classifier.init(), data)[0] / 2])


def test_truncation_updates_after_each_chunk_and_carries_the_state(causal, sequences):
    data, expected, state = sequences([10]), causal.init(), None
    for start in (0, 4, 8):
        chunk = {name: data[name][0][None, start : start + 4] for name in "xy"}
        _, grads, state = causal.loss_and_grad(expected, **chunk, context=data["context"], state=state)
        expected = {name: value - 0.1 * grads.get(name, 0) / 4 for name, value in expected.items()}
    assert_same(fit(causal, data, epochs=1, lr=0.1, truncate=4, **PLAIN).params, expected, 1e-12)


def test_a_classifier_learns(classifier):
    rng = np.random.default_rng(0)
    x = [rng.standard_normal(length) for length in rng.integers(2, 9, 300)]
    labels = np.array([steps[1] > 0 for steps in x])
    params, history = fit(classifier, {"x": x[:200], "label": labels[:200]}, epochs=20, lr=0.02)
    guesses = [classifier.forward(params, x=steps[None]).outputs["p"].argmax() for steps in x[200:]]
    assert np.mean(guesses == labels[200:]) > 0.9
    assert history.stopped is None
    assert history.epoch_ends == list(range(7, 141, 7))
    assert all(value.dtype == np.float32 for value in params.values())


def test_a_model_without_steps_of_input_takes_lengths():
    model = rnngen.compile_text("a: param = 0\nh[t] = h[t-1] + a\nloss = (h[T] - 2 * T)**2\nreturn h")
    assert fit(model, {"lengths": [3, 1, 2]}, epochs=30, lr=0.05, **PLAIN).params["a"] == pytest.approx(2)
    with pytest.raises(DataError, match="needs 'lengths'"):
        fit(model, {})


def test_the_seed_decides_everything_and_given_parameters_are_left_alone(causal, sequences):
    data, start = sequences(range(20)), causal.init(5)
    first, again, other = (fit(causal, data, params=start, batch_size=4, epochs=2, seed=seed) for seed in (1, 1, 2))
    assert_same(first.params, again.params)
    assert first.history == again.history != other.history
    assert_same(start, causal.init(5))
    assert np.array_equal(first.params["A"], start["A"])
    assert_same(fit(causal, data, params=start, epochs=0).params, start)


def test_early_stopping_returns_the_best_epoch(causal, sequences):
    data, validation = sequences([6] * 4), sequences([6] * 30, seed=1)
    params, history = fit(causal, data, validation=validation, patience=3, epochs=500, lr=0.1)
    assert history.stopped == "patience"
    assert history.best_epoch > 0
    assert len(history.loss) == history.best_epoch + 4
    assert one_by_one(causal, params, validation)[0] / 180 == pytest.approx(min(history.validation_loss))


def interrupt(result):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("failure", "stopped", "message", "good_call"),
    [
        (interrupt, "interrupted", "interrupted", 3),
        (lambda result: result._replace(loss=np.nan), "diverged", "the loss is nan", 3),
        (lambda result: result._replace(grads=result.grads | {"gain": np.inf}), "diverged", "gradient is inf", 4),
    ],
)
def test_a_stop_keeps_the_last_good_parameters(causal, sequences, capsys, failure, stopped, message, good_call):
    model, seen = watched(causal, 5, failure)
    params, history = fit(model, sequences([4] * 6), batch_size=2)
    assert_same(params, seen[good_call])
    assert (history.stopped, len(history.loss), len(history.batch_loss)) == (stopped, 1, 4)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("epochs", [1, 5])
def test_an_update_that_ruins_the_loss_is_not_returned_even_if_it_is_the_last(epochs):
    model = rnngen.compile_text("x[t]: input\na: param = 1\nloss[t] = log(a) * x[t]\nreturn loss")
    params, history = fit(model, {"x": [[1.0]]}, epochs=epochs, lr=2, **PLAIN)
    assert (params["a"], history.stopped) == (1, "diverged")


def test_progress_goes_to_stderr_and_can_be_turned_off(causal, sequences, capsys):
    history = rnngen.fit(causal, sequences([4, 9]), epochs=2, truncate=3).history
    out, err = capsys.readouterr()
    assert not out
    assert "epoch 2/2: 100%" in err
    assert f"loss {history.loss[-1]:.4g}" in err
    fit(causal, sequences([4]))
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 1.5}, "epochs must be a whole number"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"truncate": 0}, "truncate must be"),
        ({"lr": float("nan")}, "lr must be"),
        ({"momentum": 1}, "momentum must be"),
        ({"weight_decay": -1}, "weight_decay must be"),
        ({"callback": 1}, "callback must be a function"),
        ({"clip": 0}, "clip=None"),
        ({"optimizer": "adamw"}, "'adam' or 'sgd'"),
        ({"patience": 2}, "needs validation"),
        ({"params": {}}, "params lacks 'U'"),
        ({"validation": {"x": [], "y": [], "context": []}}, "validation is empty"),
    ],
)
def test_bad_options_are_refused_before_training(causal, sequences, options, message):
    model, seen = watched(causal)
    with pytest.raises(DataError, match=message):
        fit(model, sequences([3]), **options)
    assert not seen


def test_a_loss_of_the_whole_sequence_refuses_truncation(classifier):
    with pytest.raises(DataError, match=r"cannot truncate.*\n.*loss = -sum"):
        fit(classifier, {"x": [[1.0]], "label": [0]}, truncate=5)


def test_a_schedule_is_asked_once_for_each_update_and_weights_decay(causal, sequences):
    data, start, asked = sequences([4]), causal.init(), []
    grads = one_by_one(causal, start, data)[1]

    def lr(updates):
        asked.append(updates)
        return 0.5 * (updates == 2)

    params = fit(causal, data, epochs=4, lr=lr, weight_decay=0.1, **PLAIN).params
    assert asked == [0, 1, 2, 3]
    assert_same(params, start | {name: 0.95 * start[name] - grads[name] / 8 for name in grads}, 1e-12)


def test_a_callback_keeps_each_epochs_parameters_and_may_stop(causal, sequences):
    data, kept = sequences([4] * 6), []

    def callback(epoch, params, history):
        assert len(history.loss) == len(history.validation_loss) == epoch + 1
        kept.append(params)
        return epoch == 2

    params, history = fit(causal, data, batch_size=2, validation=data, callback=callback)
    assert (history.stopped, len(kept)) == ("callback", 3)
    assert_same(params, kept[-1])
    assert_same(kept[0], fit(causal, data, batch_size=2, epochs=1).params)


def test_a_callbacks_error_is_not_taken_for_divergence(causal, sequences):
    def callback(*arguments):
        raise FloatingPointError("its own")

    with pytest.raises(FloatingPointError, match="its own"):
        fit(causal, sequences([4]), callback=callback)
