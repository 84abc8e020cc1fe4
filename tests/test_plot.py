"""The measured gradient against closed forms, and what the two pictures draw."""

import numpy as np
import pytest

import rnngen
from rnngen.training import History

# No real input, a series defined by `split`, a name like the probe's, a boundary value, and a backward series.
AWKWARD = """
x[t]: onehot[2]
E: param[2, 2]
a: param = 0.5
σ, probe1 = split(E @ x[t] + a * repeat(σ[t-1], 2), 2)
σ[0] = 1
g[t] = g[t+1] / 4 + sum(σ[t] + probe1[t])
first = g[1]
return first
"""


@pytest.fixture
def pyplot():
    matplotlib = pytest.importorskip("matplotlib")
    matplotlib.use("agg")
    from matplotlib import pyplot

    yield pyplot
    pyplot.close("all")


@pytest.fixture(scope="module")
def decay():
    return rnngen.compile_text("H = 2\nx[t]: input[H]\na: param = 0.5\nh[t] = a * h[t-1] + x[t]\nreturn h", H=3)


def test_a_linear_decay_is_followed_past_the_range_of_float32(decay):
    np.testing.assert_allclose(rnngen.plot.gradient_sizes(decay, steps=700), 0.5 ** np.arange(700))


def test_steps_are_counted_from_each_sequences_own_end(decay):
    data = {"x": [np.ones((length, 3)) for length in (2, 0, 6)]}
    np.testing.assert_allclose(rnngen.plot.gradient_sizes(decay, {"a": 2}, data), 2 ** np.arange(6))
    assert len(rnngen.plot.gradient_sizes(decay, data=data, steps=4)) == 4


def test_every_series_of_the_state_counts():
    by_g = 0.25 ** np.arange(5)[::-1]  # from the last step back
    by_sigma = [by_g[0]]
    for step in range(1, 5):
        by_sigma.append(by_g[step] + 0.5 * (by_sigma[-1] + by_g[step - 1]))
    sizes = rnngen.plot.gradient_sizes(rnngen.compile_text(AWKWARD, dtype="float64"), steps=5)
    np.testing.assert_allclose(sizes, np.hypot(by_g, by_sigma))


@pytest.mark.parametrize(
    ("ending", "ratio"),
    [
        ("loss[t] = g[t]**2\nreturn h", 0.5),  # g is in the state, but the outputs do not read it
        ("loss = 3 * h[T]", 0.5),  # nothing is returned
        ("loss[t] = g[t]**2\ny[t] = x[t] + x[t-1] / 4 + x[t-2] / 16\nreturn y", 0.25),  # they read no series
    ],
)
def test_only_what_is_measured_decides_which_series_count(ending, ratio):
    start = "x[t]: input\na: param = 0.5\nh[t] = a * h[t-1] + x[t]\ng[t] = g[t-1] + h[t]\n"
    sizes = rnngen.plot.gradient_sizes(rnngen.compile_text(start + ending), steps=3)
    np.testing.assert_allclose(sizes / sizes[0], ratio ** np.arange(3))


LEAK = "@layer\ndef leak(v, a):\n    h[t] = a * h[t-1] + v\n    return h\n"


@pytest.mark.parametrize(
    ("equations", "expected"),
    [
        (f"{LEAK}y = leak(x, 0.5)\nreturn y", [1, 0.5, 0.25]),
        (f"{LEAK}y = chain(leak, 2)(x, 0.5)\nreturn y", np.hypot([1, 0.5, 0.25], [1, 1, 0.75])),
        (f"{LEAK}y = reverse(leak)(x, 0.5)\nfirst = y[1]\nreturn first", [0.25, 0.5, 1]),
        ("h[t] = h[t-1] / t + x[t]\nreturn h", [1, 1 / 3, 1 / 6]),
        ("h[t] = h[t-2] / 2 + x[t]\nh[-1:1] = [1, 2]\nreturn h", [0, 0.5, 0.5]),  # the state holds two steps
        ("y[t]: input | None\nh[t] = observed(y[t]) * h[t-1] / 2 + y[t-1] + x[t]\nreturn h", [1, 0.5, 0.25]),
        ("i[t] = argmax([x, h[t-1]])\nh[t] = h[t-1] / 2 + [1, 2][i[t-1]]\nreturn i, h", [1, 0.5, 0.25]),
        ("h[t] = h[t-1] / 2 + x[t]\ni = argmax([x, h])\nloss = 3 * h[T]\nreturn i", [3, 1.5, 0.75]),
        ("probe0[t] = probe0[t-1] / 2 + x[t] + noise()\nreturn probe0", [1, 0.5, 0.25]),
    ],
)
def test_layers_steps_gaps_indices_and_draws_are_measured(equations, expected):
    model = rnngen.compile_text(f"x[t]: input\n{equations}")
    np.testing.assert_allclose(rnngen.plot.gradient_sizes(model, steps=3), expected)


def test_an_imported_cell_is_measured_as_it_is_alone():
    alone = rnngen.compile("gru", D=2, H=3)
    within = rnngen.compile_text("import gru\nx[t]: input[2]\nh = gru(x, H=3)\nreturn h")
    params = {f"h.{name}": value for name, value in alone.init(0).items()}
    sizes = rnngen.plot.gradient_sizes(within, params, steps=5)
    np.testing.assert_allclose(sizes, rnngen.plot.gradient_sizes(alone, steps=5))


def test_dropout_follows_the_seed():
    model = rnngen.compile_text("h[t] = dropout(h[t-1], 0.5) + 1\nreturn h")
    first, again, other = (rnngen.plot.gradient_sizes(model, steps=5, seed=seed).tolist() for seed in (0, 0, 1))
    assert first == again != other


def test_indices_alone_have_no_gradient():
    with pytest.raises(rnngen.training.DataError, match="returns only indices and has no loss"):
        rnngen.plot.gradient_sizes(rnngen.compile_text("x[t]: input[2]\ni = argmax(x)\nreturn i"))


def test_gradient_flow_draws_each_model_and_says_where_it_is_zero(decay, pyplot, tmp_path):
    ax = rnngen.plot.gradient_flow(decay, steps=4, label="half")
    rnngen.plot.gradient_flow(decay, tmp_path / "flow.png", params={"a": 0}, steps=4, ax=ax)
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], [[1, 0.5, 0.25, 0.125], [1] + [np.nan] * 3])
    assert [text.get_text() for text in ax.get_legend().texts] == ["half", "model (zero where not drawn)"]
    assert pyplot.imread(tmp_path / "flow.png").std() > 0


def test_the_learning_curve_places_losses_by_epoch(pyplot):
    history = History("step", [3.5, 1.5], [3.0, 3.2], [4, 3, 2, 1, -1], [2, 4], "interrupted")
    ax = rnngen.plot.learning_curve(history)
    lines = {line.get_label(): line.get_xydata().tolist() for line in ax.lines}
    assert lines["each batch"] == [[0, 4], [0.5, 3], [1, 2], [1.5, 1], [2, -1]]
    assert lines["validation"] == [[1, 3.0], [2, 3.2]]
    assert "best: 3, after epoch 1" in lines
    assert ax.get_yscale() == "linear"  # a loss may be negative


def test_a_history_cut_short_in_its_first_epoch_is_drawn_by_update(pyplot):
    ax = rnngen.plot.learning_curve(History("sequence", batch_loss=[100, 1]))
    assert (ax.get_xlabel(), ax.get_yscale()) == ("update", "log")
    with pytest.raises(ValueError, match="no updates"):
        rnngen.plot.learning_curve(History("step"))
