"""Data from pandas and PyTorch trains as the same numbers in lists do."""

import re

import numpy as np
import pytest

import rnngen
from rnngen.training import DataError
from rnngen.training.checks import as_numbers


def losses(model, data):
    return rnngen.fit(model, data, epochs=2, progress=False).history.loss


def test_pandas(causal, sequences):
    pd = pytest.importorskip("pandas")
    data, index = sequences([3, 2, 4]), [7, 0, 1]  # as after a shuffle: the order counts, and not the labels
    padded = pd.DataFrame([pd.Series(labels) for labels in data["y"]], dtype="Int64")
    mixed = [pd.DataFrame(x).astype({0: "Float64"}) for x in data["x"]]
    for form in (
        data | {name: pd.Series(list(data[name]), index) for name in data},
        pd.DataFrame({name: list(values) for name, values in data.items()}, index),
        data | {"x": mixed, "context": pd.DataFrame(data["context"], dtype="Float64")},
        data | {"y": [pd.Series(labels, dtype="Int64") for labels in data["y"]]},
        data | {"y": padded, "lengths": pd.Series([3, 2, 4], index, dtype="Int64")},
    ):
        assert losses(causal, form) == losses(causal, data)


def test_what_pandas_holds_wrongly_is_named(causal, sequences):
    pd = pytest.importorskip("pandas")
    data = sequences([2, 2])
    gap, text = (pd.DataFrame(data["context"], dtype="Float64") for _ in range(2))
    gap.iloc[1, 2], text[3] = pd.NA, pd.Timestamp(0)
    for change, message in (
        ({"context": gap}, "data['context'][1, 2] is nan"),
        ({"context": text}, "data['context'] must hold real numbers, not Timestamp"),
        ({"x": pd.Series([data["x"][0], None])}, "data['x'][1] must hold real numbers, not NoneType"),
        ({"x": pd.DataFrame({"a": [[1, 2], [3, 4]], "b": [[5, 6], [7, 8]]})}, "data['x'] has sequences in its cells"),
    ):
        with pytest.raises(DataError, match=re.escape(message)):
            losses(causal, data | change)


def test_tensors_that_require_gradients(causal, sequences):
    torch = pytest.importorskip("torch")
    data = sequences([3, 3])
    data["context"] = data["context"].round()
    x, context = torch.tensor(np.array(data["x"]), requires_grad=True), torch.tensor(data["context"]).bfloat16()
    for form in (x, list(2 * x / 2), [list(steps) for steps in x]):
        assert losses(causal, data | {"x": form, "context": context}) == losses(causal, data)


def test_a_mask_inside_a_list_is_not_dropped(causal, sequences):
    steps = [np.ones(2), np.ma.masked_equal([1.0, -9999], -9999)]
    with pytest.raises(DataError, match=re.escape("data['x'][0][1] has masked entries")):
        losses(causal, sequences([2]) | {"x": [steps]})


@pytest.mark.parametrize("gap", [np.ma.masked_equal([1.0, -9999], -9999), [1.0, np.ma.masked]])
def test_a_mask_is_kept_at_any_depth(gap):
    steps = [np.ones((1, 2)), (gap,)]
    np.testing.assert_equal(as_numbers("x", steps, has_gaps=True), [[[1, 1]], [[1, np.nan]]])
    with pytest.raises(DataError, match=r"x\[1\]\[0\].* has masked entries"):
        as_numbers("x", steps)


def test_tensors_are_read_at_any_depth():
    torch = pytest.importorskip("torch")
    rows = [torch.ones(2, requires_grad=True), torch.zeros(2, dtype=torch.bfloat16)]
    np.testing.assert_equal(as_numbers("x", [rows]), [[[1, 1], [0, 0]]])
