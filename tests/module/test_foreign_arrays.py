"""Masked arrays are refused where they would be read, and the arrays of pandas and PyTorch are read."""

import re
from collections import deque

import numpy as np
import pytest

from tests.module.support import CAUSAL, assert_same_bits, compiled, cotangents_for, draw, everything

B, T = 3, 4
LENGTHS = np.array([4, 1, 3])
PADDING = np.arange(T) >= LENGTHS[:, None]
PER_SEQUENCE = (
    "x[t]: input\nm: input\nk: onehot[3]\nE: param[3]\nh[0] = m + dot(E, k + 0)\nh[t] = h[t-1] + x[t]\nreturn h"
)


@pytest.fixture
def module():
    return compiled(CAUSAL)


@pytest.fixture
def given(module):
    by_outputs, by_state = cotangents_for(module, B, T)
    inputs = draw(module.spec.inputs, B, T) | {"lengths": LENGTHS}
    state = draw(module.spec.state, B, T)
    return {"params": module.init(), "inputs": inputs, "state": state, "by_outputs": by_outputs, "by_state": by_state}


def results(module, params, inputs, state, by_outputs, by_state):
    return everything(module, params, (by_outputs, by_state), **inputs, state=state)


def first_masked(array):
    masked = np.ma.array(array, copy=True)
    masked[(0,) * array.ndim] = np.ma.masked
    return masked


def elements(array):
    return [elements(part) for part in array] if np.ndim(array) else array


def objects(parts):
    array = np.empty(len(parts), object)
    for index, part in enumerate(parts):
        array[index] = part
    return array


class Variable:
    """As in readers of netCDF files."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


FORMS = {"whole": lambda a: a, "list": list, "deque": deque, "elements": elements, "by __array__": Variable}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("params", "W"),
        ("inputs", "x"),
        ("inputs", "y"),
        ("inputs", "lengths"),
        ("state", "h"),
        ("state", "word"),
        ("by_outputs", "p"),
        ("by_state", "c"),
    ],
)
def test_a_masked_entry_is_refused(module, given, kind, name, form):
    place = ", ".join("0" * given[kind][name].ndim)
    given[kind][name] = FORMS[form](first_masked(given[kind][name]))
    with pytest.raises(ValueError, match=re.escape(f"{name} has masked entries: {name}[{place}]")):
        results(module, **given)


def test_a_stream_refuses_masked_entries():
    module = compiled(PER_SEQUENCE)
    stream = module.stream(module.init(), m=1, k=0)
    for call in (
        lambda: stream.step(x=np.ma.masked),
        lambda: stream.run(x=first_masked(np.ones(3, np.float32))),
        lambda: stream.reset(m=np.ma.masked),
        lambda: stream.reset(k=np.ma.array(1, mask=True)),
        lambda: module.stream({"E": first_masked(np.ones(3, np.float32))}),
    ):
        with pytest.raises(ValueError, match="masked entries"):
            call()


@pytest.mark.parametrize("form", FORMS)
def test_padding_may_be_masked(module, given, form):
    def masked(array):
        timed = array.shape[:2] == (B, T)
        mask = np.broadcast_to(PADDING.T, array.shape[::-1]).T if timed else False
        return FORMS[form](np.ma.array(np.where(mask, -9999, array).astype(array.dtype), mask=mask))

    odd = {kind: {name: masked(array) for name, array in arrays.items()} for kind, arrays in given.items()}
    assert_same_bits(results(module, **odd), results(module, **given))


def test_an_empty_sequence_reads_its_inputs_per_sequence():
    module = compiled(PER_SEQUENCE)
    params, x, lengths = {"E": np.ones(3, np.float32)}, np.ones((2, 1), np.float32), np.array([0, 1])
    with pytest.raises(ValueError, match=r"m has masked entries"):
        module.forward(params, x=x, m=first_masked(np.ones(2, np.float32)), k=[0, 0], lengths=lengths)
    for k in (np.array([-1, 0]), [-1, 0], first_masked(np.array([0, 0]))):  # no label, however it is spelled
        assert list(module.forward(params, x=x, m=np.ones(2, np.float32), k=k, lengths=lengths).state["h"]) == [1, 3]


def test_tensors_that_require_gradients_are_read(module, given):
    torch = pytest.importorskip("torch")
    for form in (lambda tensor: tensor, list):
        odd = {
            kind: {name: form(torch.tensor(a, requires_grad=a.dtype.kind == "f")) for name, a in arrays.items()}
            for kind, arrays in given.items()
        }
        assert_same_bits(results(module, **odd), results(module, **given))
    with pytest.raises(ValueError, match=r"input x .*BFloat16\)$"):
        module.forward(given["params"], **given["inputs"] | {"x": torch.ones(B, T, 5, dtype=torch.bfloat16)})


@pytest.mark.parametrize("form", ["arrays", "lists", "frames", "values"])
def test_a_series_of_sequences_is_read(module, given, form):
    pandas = pytest.importorskip("pandas")

    def series(array):
        if form == "frames":
            return [pandas.DataFrame(a).convert_dtypes() if a.ndim == 2 else pandas.Series(a) for a in array]
        made = pandas.Series(array.tolist() if form == "lists" else objects(array), index=[7, 8, 9])
        return made.to_numpy() if form == "values" else made

    odd = {name: series(array) if array.ndim > 1 else array for name, array in given["inputs"].items()}
    assert_same_bits(results(module, **given | {"inputs": odd}), results(module, **given))


@pytest.mark.parametrize("dtype", ["Float64", "Int64"])
def test_nullable_columns_are_read_and_their_gaps_are_masked(dtype):
    pandas = pytest.importorskip("pandas")
    module = compiled(PER_SEQUENCE)
    frame = pandas.DataFrame([[1, 2], [3, None]], dtype=dtype)
    rest = {"params": {"E": np.zeros(3)}, "m": frame[0], "k": [0, 0]}
    for x in (frame, [frame.iloc[0], frame.iloc[1]]):
        assert module.forward(x=x, **rest, lengths=[2, 1]).outputs["h"].tolist() == [[2, 4], [6, 0]]
        with pytest.raises(ValueError, match=r"x\[1, 1\] has no value"):
            module.forward(x=x, **rest)
    with pytest.raises(ValueError, match="pad sequences"):
        module.forward(x=pandas.Series([[1, 2], [3]]), **rest)
    assert np.isnan(module.forward(x=frame.astype(float), **rest).outputs["h"][1, 1])
