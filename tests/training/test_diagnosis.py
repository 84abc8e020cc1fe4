"""When a loss or a gradient is not finite, `fit` says in which sequence, step and equation that began."""

import numpy as np
import pytest

import rnngen
from rnngen.compiler import budget
from rnngen.training import diagnosis

# Each column of x has its own way to go wrong. Ones do no harm.
CAUSAL = """x[t]: input[6]
m: input
a: param = 1
dead[t] = where(x[t][0] > 0, log(a * x[t][0]), 0) + sqrt(relu(a * x[t][0])) + sqrt(abs(x[t][0] + 1))
tamed[t] = tanh(1 / (x[t][0] + 1))
logged[t] = log(a * x[t][1])
large[t] = exp(a * x[t][2])
root[t] = sqrt(a * x[t][3])
late[t] = 0.5 * late[t-1] + a / x[t][4]
h[0] = sqrt(a * m)
h[t] = 0.5 * h[t-1] + dead[t] + tamed[t] + logged[t] + large[t] + root[t]
loss[t] = h[t] + late[t-50] + a * x[t][5]
"""
BACKWARD = """x[t]: input
a: param = 1
g[t] = 0.5 * g[t+1] + sqrt(a * x[t])
loss = g[1]
"""
LAST = """x[t]: input
a: param = 1
h[t] = 0.5 * h[t-1] + sqrt(a * x[t])
score = log(h[T])
loss = score**2
"""
STABLE = """x[t]: input[3]
a: param = 1
like[t] = exp(-a * x[t][0])
alpha[0] = 1
alpha[t] = alpha[t-1] * like[t]
large[t] = exp(a * x[t][0])
soft[t] = log(1 + large[t]) - log(p[t][0])
p[t] = softmax(a * x[t][0] * [-1, 1])
root[t] = sqrt(a * x[t][1])
power[t] = (a * x[t][2])**4
loss[t] = -log(alpha[t]) + soft[t] + root[t] + power[t]
"""
GROWING = """x[t]: input
W: param[2, 2] = 8 * eye(2)
h[t] = W @ h[t-1] + x[t]
loss[t] = sum(h[t])
"""
LENGTHS = [7, 0, 120, 90, 3, 200]


def ones(*shape, lengths=LENGTHS):
    return [np.ones((length, *shape)) for length in lengths]


@pytest.fixture
def said(capsys):
    """What follows the first line of the message."""

    def fit(model, data, **options):
        model = rnngen.compile_text(model) if isinstance(model, str) else model
        history = rnngen.fit(model, data, **{"epochs": 1, "lr": 1e-5, "progress": False} | options).history
        assert history.stopped == "diverged"
        return capsys.readouterr().err.partition("\n")[2]

    return fit


def causal_data(column=None, value=None, lengths=LENGTHS, step=37):
    x = ones(6, lengths=lengths)
    for each in x:
        each[:, 0] = -1  # makes the branch that is not taken NaN, and derivatives that reach no parameter infinite
    if column:
        x[3][step - 1, column] = value
    return {"x": x, "m": np.ones(len(x))}


def quoted(text, line):
    return f":\n    model.rnn:{line}: {text.splitlines()[line - 1]}\n"


@pytest.mark.parametrize("options", [{}, {"truncate": 8}, {"batch_size": 1}], ids=str)
@pytest.mark.parametrize(
    ("column", "value", "event", "line"),
    [
        (1, -1, "`log` in logged gives nan", 6),
        (1, 0, "`log` in logged gives -inf", 6),
        (2, 100, "`exp` in large gives inf", 7),  # but not in float64
        (3, 0, "the derivative of `sqrt` in root is not finite", 8),
        (4, 0, "`/` in late gives inf", 9),  # which the loss reads 50 steps later
    ],
)
def test_the_origin_is_named(said, column, value, event, line, options):
    expected = f"It began in sequence 3 of data, at step 37, where {event} in float32{quoted(CAUSAL, line)}"
    assert said(CAUSAL, causal_data(column, value), **options) == expected


def test_in_validation_data(said):
    message = said(CAUSAL, causal_data(), validation=causal_data(1, -1), batch_size=2)
    assert "sequence 3 of validation, at step 37, where `log` in logged" in message


@pytest.mark.parametrize(("m", "event"), [(-1, "where `sqrt`"), (0, "where the derivative of `sqrt`")])
def test_in_a_boundary_value(said, m, event):
    data = causal_data()
    data["m"][4] = m
    message = said(CAUSAL, data)
    assert f"sequence 4 of data, {event} in the boundary of h" in message
    assert message.endswith(quoted(CAUSAL, 10))


def test_in_a_sum_of_finite_terms(said):
    data = causal_data(5, 3e38)
    data["x"][3][40, 5] = 3e38
    assert "sequence 3 of data, at step 41, where the sum of loss over the steps overflows" in said(CAUSAL, data)


@pytest.mark.parametrize(("text", "name", "step"), [(BACKWARD, "g", 60), (LAST, "h", 20)])
def test_the_first_step_is_that_of_the_recurrence(said, text, name, step):
    x = ones()
    x[2][[19, 59]] = -1
    assert f"sequence 2 of data, at step {step}, where `sqrt` in {name} gives nan" in said(text, {"x": x})


@pytest.mark.parametrize("text", [BACKWARD, LAST])
def test_a_derivative_far_from_the_loss(said, text):
    x = ones()
    x[2][59] = 0
    assert "sequence 2 of data, at step 60, where the derivative of `sqrt`" in said(text, {"x": x})


def test_in_a_value_of_the_whole_sequence(said):
    x = ones()
    x[4][:] = 0
    assert "sequence 4 of data, where `log` in score gives -inf" in said(LAST, {"x": x})


@pytest.mark.parametrize("size", [100, 1000], ids=["beyond float32", "beyond float64"])
@pytest.mark.parametrize(
    ("column", "value", "event"),
    [(1, -1, "`sqrt` in root gives nan"), (2, 1e10, "`**` in power gives inf"), (1, 0, "the derivative of `sqrt`")],
)
def test_what_stable_forms_keep_finite_is_not_blamed(said, size, column, value, event):
    x = [each * [size, 1, 1] for each in ones(3)]
    x[3][49, column] = value
    assert f"It began in sequence 3 of data, at step 50, where {event}" in said(STABLE, {"x": x})


def test_an_overflow_on_the_way_into_a_stable_form_is_blamed(said):
    x = [each * [1000, 1, 1] for each in ones(3)]
    x[3][49, 0] = 2e38
    text = STABLE.replace("[-1, 1]", "[2, -2]")
    assert "It began in sequence 3 of data, at step 50, where `*` in p gives inf" in said(text, {"x": x})


def test_a_gradient_that_grows_until_it_overflows(said, monkeypatch):
    """It is 8**k at k steps from the end, and float32 holds 8**42."""
    monkeypatch.setattr(diagnosis, "_LEAST_SECONDS", 30)  # so that a busy machine changes nothing
    message = said(GROWING, {"x": [np.r_[1e-30, np.zeros(59)]]})
    assert "sequence 0 of data, at step 18, where the gradient through `@` in h overflows" in message


@pytest.mark.parametrize(("column", "value"), [(3, 0), (4, 0)])
def test_the_reference_runs_only_a_few_steps_of_a_long_sequence(said, monkeypatch, column, value):
    steps, journal = [], diagnosis.Journal

    def counted(reference, params, arguments, *rest):
        steps.extend(arguments["lengths"])
        return journal(reference, params, arguments, *rest)

    monkeypatch.setattr(diagnosis, "Journal", counted)
    assert "at step 77777, " in said(CAUSAL, causal_data(column, value, [5, 5, 5, 100_000], step=77777))
    assert sum(steps) < 200


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt, budget.OutOfTime])
def test_a_search_that_fails_says_what_it_had_found(said, monkeypatch, error):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(diagnosis, "Journal", fail)
    assert said(CAUSAL, causal_data(1, -1)) == "It began in sequence 3 of data, by step 37.\n"


def test_a_path_is_named_as_it_was_given(said, tmp_path):
    (path := tmp_path / "back.rnn").write_text(BACKWARD, "utf-8")
    assert f"{path}:3: g[t] = " in said(path, {"x": [[1, -1]]})
