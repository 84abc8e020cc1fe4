"""Which losses can be trained in chunks. It is the loss that decides, whatever the outputs do."""

from types import SimpleNamespace

import pytest

from rnngen.training import DataError
from rnngen.training.objective import objective_of


def spec(equations, loss=True):
    text = f"x[t]: input\na: param\nh[t] = a * h[t-1] + x[t]\n{equations}"
    return SimpleNamespace(name="model", text=text, settings={}, loss=loss or None)


@pytest.mark.parametrize("term", ["x[t+1]", "h[T]", "total(h[t])", "T"])
def test_a_loss_that_looks_ahead_names_its_equation(term):
    objective = objective_of(spec(f"loss[t] = h[t] * {term}\nreturn h"))
    assert objective.per_step
    assert objective.cannot_truncate.startswith("model:4:")
    assert f"cannot truncate: `loss[t] = h[t] * {term}` looks ahead" in objective.cannot_truncate


def test_outputs_that_look_ahead_do_not_matter():
    objective = objective_of(spec("last = h[T]\nloss = h[t]**2\nreturn last"))
    assert objective.per_step
    assert objective.cannot_truncate is None


def test_a_model_without_a_loss_is_refused():
    with pytest.raises(DataError, match="defines no loss"):
        objective_of(spec("return h", loss=False))
