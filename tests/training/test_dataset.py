"""The forms that data may take, the padding of its batches, and the errors that bad data gets."""

import re

import numpy as np
import pytest

from rnngen.training import DataError
from rnngen.training.dataset import Dataset


def dataset(model, data):
    return Dataset("data", data, model.spec, model.spec.loss.inputs)


def calls(data, size=99):
    return [call for rows in data.batches(np.arange(len(data)), size) for call in data.groups(rows)]


def test_padded_arrays_equal_lists_whatever_the_padding_holds(causal, sequences):
    lengths = [2, 0, 5]
    lists = sequences(lengths)
    x, y = np.full((3, 7, 2), np.nan, ">f8", order="F"), np.full((3, 7), -1.0)
    for row, length in enumerate(lengths):
        x[row, :length], y[row, :length] = lists["x"][row], lists["y"][row]
    plain = {"x": np.array([steps.tolist() for steps in lists["x"]], object), "y": tuple(map(list, lists["y"]))}
    (expected,) = calls(dataset(causal, lists))
    assert expected["lengths"].tolist() == [5, 2]
    assert np.array_equal(expected["x"][1, :2], lists["x"][0])
    assert np.array_equal(expected["context"], lists["context"][[2, 0]])
    for form in ({"x": x, "y": y, "lengths": lengths}, plain):
        (call,) = calls(dataset(causal, lists | form))
        for name, value in call.items():
            assert np.array_equal(value, expected[name])
            assert value.flags.c_contiguous
            assert value.dtype == (np.int64 if name in ("y", "lengths") else np.float64)


def test_a_long_sequence_does_not_pad_the_short_ones(causal, sequences):
    lengths = [5] * 40 + [20_000] + [7] * 40
    made = calls(dataset(causal, sequences(lengths)))
    assert sorted(np.concatenate([call["lengths"] for call in made])) == sorted(lengths)
    assert sum(call["y"].size for call in made) < 1.1 * sum(lengths)


GOOD = {"x": [np.zeros((2, 2)), np.zeros((0, 2)), np.zeros((3, 2))], "y": [[0, 1], [], [2, 1, 0]]}
GOOD["context"] = np.zeros((3, 4))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [[0, 1], [], [2, 1]]}, "data['y'][2] has 2 steps, but data['x'][2] has 3"),
        ({"y": [[0, 1], []]}, "data['y'] has 2 sequences, but data['x'] has 3"),
        ({"context": np.zeros((4, 4))}, "data['context'] has 4 sequences"),
        ({"y": [[0, 1], [], [3, 1, 0]]}, "data['y'][2, 0] is 3, but must be a whole number from 0 to 2"),
        ({"y": [[0, -1], [], [2, 1, 0]]}, "data['y'][0, 1] is -1"),
        ({"y": [[0, 1], [], [2, 1.5, 0]]}, "data['y'][2, 1] is 1.5"),
        ({"y": [[0, 1], [], [2, 1, 2**32]]}, "data['y'][2, 2] is 4294967296"),
        ({"y": [np.eye(3)[:2], [], np.eye(3)]}, "data['y'][0] must have shape (steps), not (2, 3); a one-hot"),
        ({"y": ["ab", "", "abc"]}, "data['y'][0] must hold real numbers"),
        ({"y": [[0, 1], [], np.ma.masked_equal([2, 1, 0], 0)]}, "data['y'][2] has masked entries"),
        ({"context": np.ma.masked_equal(np.eye(3, 4), 1)}, "data['context'] has masked entries"),
        ({"y": None}, "data['y'] is None"),
        ({"x": [np.zeros((2, 2)), [], [[0, 0], [0, np.nan], [0, 0]]]}, "data['x'][2, 1, 1] is nan"),
        ({"x": [np.zeros((2, 2)), [], np.zeros((3, 5))]}, "data['x'][2] must have shape (steps, 2), not (3, 5)"),
        ({"x": [[[0, 0], [0]], [], np.zeros((3, 2))]}, "data['x'][0] is not an array of numbers"),
        ({"x": np.zeros((3, 2))}, "must have shape (sequences, steps, 2), not (3, 2); pass a single sequence"),
        ({"context": [[0] * 4, [0] * 4, [0, 0, np.inf, 0]]}, "data['context'][2, 2] is inf"),
        ({"lengths": [2, 1, 3]}, "data['x'][1] has 0 steps, but data['lengths'][1] is 1"),
        ({"lengths": [2, 0, -1]}, "data['lengths'][2] is -1"),
        ({"lengths": [0, 0, 0]}, "data is empty"),
        ({"x": [], "y": [], "context": []}, "data is empty"),
        ({"z": []}, "data has the unknown 'z'"),
    ],
)
def test_bad_data_is_refused_with_its_name_and_position(causal, change, message):
    with pytest.raises(DataError, match=re.escape(message)):
        dataset(causal, GOOD | change)


def test_a_value_past_the_range_of_the_models_dtype_is_refused(classifier):
    with pytest.raises(DataError, match=re.escape("data['x'][0, 1] is 1e+50, but must be finite in float32")):
        dataset(classifier, {"x": [[0, 1e50]], "label": [0]})
