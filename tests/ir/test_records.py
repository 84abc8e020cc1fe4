"""A `record` behaves as a frozen dataclass does."""

import dataclasses
import pickle

import pytest

from rnngen.compiler.ir.ops import Pad, Slice


def test_records_are_values():
    run = Slice(0, 1, length=2)
    assert run == Slice(0, 1, 2, 1) == pickle.loads(pickle.dumps(run))
    assert len({run, Slice(0, 1, 2), Pad(0, 1, 2), dataclasses.replace(run, step=2)}) == 3
    assert repr(run) == "Slice(axis=0, start=1, length=2, step=1)"
    with pytest.raises(dataclasses.FrozenInstanceError):
        run.axis = 1


@pytest.mark.parametrize(
    ("args", "keywords"), [((0, 1), {}), ((0, 1, 2, 3, 4), {}), ((0, 1, 2), {"axis": 0}), ((0, 1, 2), {"stride": 2})]
)
def test_wrong_arguments_are_refused(args, keywords):
    with pytest.raises(TypeError, match="Slice"):
        Slice(*args, **keywords)
