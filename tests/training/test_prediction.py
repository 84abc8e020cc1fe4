"""`predict` against calls on single sequences."""

from types import SimpleNamespace

import numpy as np
import pytest

import rnngen
from rnngen.training import DataError


@pytest.mark.parametrize("lengths", [[3, 3000, 0, 2, 700, 1, 0], [*range(9)] * 70, [0, 0], []], ids=len)
def test_a_series_is_a_list_in_the_callers_order(causal, sequences, lengths):
    data, params = sequences(lengths), causal.init()
    outputs = rnngen.predict(causal, params, data, threads=1)
    assert isinstance(outputs["p"], list)
    assert len(outputs["p"]) == len(lengths)
    for row, actual in enumerate(outputs["p"]):
        alone = causal.forward(params, **{name: data[name][row][None] for name in data}).outputs["p"][0]
        np.testing.assert_array_equal(actual, alone, strict=True)


@pytest.mark.parametrize("labels", [{}, {"label": [-1, 9, 0]}, {"label": None}])
def test_padded_data_and_outputs_per_sequence(classifier, labels):
    data = {"x": np.array([[1, 2, np.nan], [np.nan] * 3, [3, 2, 1]]), "lengths": [2, 0, 3]}
    expected = classifier.forward(classifier.init(), **data).outputs["p"]
    actual = rnngen.predict(classifier, classifier.init(), data | labels)["p"]
    np.testing.assert_array_equal(actual, expected, strict=True)


def test_the_work_follows_the_real_steps_and_dtypes_are_kept(causal, sequences):
    frozen, sizes = [], []

    def forward(**call):
        sizes.append(call["y"].size)
        return SimpleNamespace(outputs={"p": frozen[0].forward(**call).outputs["p"].argmax(-1)})

    def freeze(params):
        frozen.append(causal.freeze(params))
        return SimpleNamespace(forward=forward)

    lengths = [0, 20_000, *[5] * 600]
    model = SimpleNamespace(spec=causal.spec, freeze=freeze)
    outputs = rnngen.predict(model, causal.init(), sequences(lengths))["p"]
    assert [(each.shape, each.dtype) for each in outputs] == [((length,), np.intp) for length in lengths]
    assert len(frozen) == 1
    assert sum(sizes) < 1.5 * sum(lengths)


def test_a_model_may_be_a_path(tmp_path):
    (path := tmp_path / "count.rnn").write_text(
        "a: param = 0\nn[t] = n[t-1] + a\nloss = (n[T] - T)**2\nreturn n", "utf-8"
    )
    params = rnngen.fit(str(path), {"lengths": [1, 2]}, lr=0.1, epochs=200, progress=False).params
    first, second = rnngen.predict(path, params, {"lengths": [3, 0]})["n"]
    assert (first.tolist(), second.shape) == (pytest.approx([1, 2, 3], rel=1e-2), (0,))


def test_bad_arguments_are_refused(classifier):
    with pytest.raises(DataError, match="data lacks 'x'"):
        rnngen.predict(classifier, classifier.init(), {"label": [0]})
    with pytest.raises(DataError, match="params lacks"):
        rnngen.predict(classifier, {}, {"x": [[1]]})
    with pytest.raises(ValueError, match="threads must be"):
        rnngen.predict(classifier, classifier.init(), {"x": [[1]]}, threads=0)
    with pytest.raises(TypeError, match="a shipped name, a path or a compiled module, not int"):
        rnngen.predict(3, {}, {})
