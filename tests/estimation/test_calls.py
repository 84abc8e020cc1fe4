"""What `estimate` refuses, and how its result shows and travels."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import rnngen
from rnngen.training import DataError


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x[t]: input[40]\nW: param[40, 40]\nloss[t] = sum(W @ x[t])", r"1,600 parameters.*rnngen\.fit"),
        ("x[t]: input\na: param\nh = a * x[t]\nreturn h", "defines no loss"),
        ("x[t]: input\na: fixed\nloss[t] = a * x[t]", "no 'param'"),
    ],
)
def test_a_model_that_does_not_suit_is_refused_before_any_build(text, message, tmp_path, monkeypatch):
    monkeypatch.setenv("RNNGEN_CACHE", str(tmp_path / "cache"))
    (tmp_path / "model.rnn").write_text(text, "utf-8")
    with pytest.raises(DataError, match=message):
        rnngen.estimate(tmp_path / "model.rnn", {"x": [[1.0]]})
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"params": {"sigma": 1}}, "unknown 'sigma'"),
        ({"params": {"r": -1}}, "r is -1.0, but must be from 0"),
        ({"params": {"r": np.nan}}, "must be finite"),
        ({"params": [1, 1]}, "must be a dict"),
        ({"data": {"y": np.ones(5)}}, "a list of one"),
        ({"data": {"y": [[1, np.nan]]}}, r"data\['y'\]\[0, 1\] is nan"),
        ({"data": {"y": []}}, "empty"),
        ({"data": {"y": [[1, 2], [1, 2, 1e200]]}}, r"(?s)not finite at the start.*sequence 1 of data, at step 3.*loss"),
        ({"robust": "HC0"}, "True or False"),
        ({"rounds": 0}, "rounds"),
    ],
)
def test_bad_arguments_are_named(level, arguments, message):
    with pytest.raises(DataError, match=message):
        rnngen.estimate(level, **{"data": {"y": [[1, 3, 2]]}} | arguments)


def test_data_that_is_all_gaps_is_refused(regression, points):
    with pytest.raises(DataError, match="all of its steps are missing"):
        rnngen.estimate(regression, {"x": [points[0]], "y": [np.full(200, np.nan)]})


@pytest.fixture
def result(regression, points):
    return rnngen.estimate(regression, {"x": [points[0]], "y": [points[1]]})


def test_pandas_is_read(regression, points, result):
    pandas = pytest.importorskip("pandas")
    data = {"x": [pandas.DataFrame(points[0])], "y": [pandas.Series(points[1], dtype="Float64")]}
    assert rnngen.estimate(regression, data).loss == result.loss


def test_the_table_has_a_row_for_each_trained_number(result):
    rows = [line.split() for line in str(result).splitlines()[3:]]
    assert [row[0] for row in rows] == ["w[0]", "w[1]", "variance"]
    shown = np.array([row[1:] for row in rows], float)
    np.testing.assert_allclose(shown[:2].T, [result.params["w"], result.stderr["w"]], 1e-3)


def test_the_notebooks_table_is_escaped(result):
    page = replace(result, model="<b>", notes=("a < b",), remarks={"w[0]": "<i>"})._repr_html_()
    assert page.count("<tr>") == 4 and "<td>w[1]</td>" in page
    assert "&lt;b&gt;" in page and "a &lt; b" in page and "<i>" not in page


def test_a_result_pickles(result):
    assert str(pickle.loads(pickle.dumps(result))) == str(result)
