"""Random models over the whole language. run.py goes through many more."""

import random

import pytest
from hypothesis import HealthCheck, Phase, given, settings

import rnngen
from rnngen import pipeline
from rnngen.model import analyse
from rnngen.syntax import parse
from rnngen.syntax.tree import BUILT_IN
from tests.random_models import harsh
from tests.random_models.generator import models, random_model
from tests.random_models.reduce import reduce

SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))


@settings(SEEDED, max_examples=100)
@given(models())
def test_shapes_are_inferred_and_c_is_generated(model):
    source = parse(model.text)
    values = analyse(source).values
    assert {name: values[name].shape for name in model.shapes} == model.shapes
    pipeline.generate(source, "model", model.dtype)


@pytest.mark.filterwarnings("ignore::rnngen.ModelWarning")
@settings(SEEDED, max_examples=12, phases=[Phase.generate])
@given(models(shrinkable=False))
def test_c_agrees_with_the_reference(model):
    module = rnngen.compile_text(model.text, dtype=model.dtype)  # raises unless values and gradients agree
    assert all(array.shape == model.shapes[name] for name, array in module.init(seed=0).items())
    compared, _ = harsh.compare(module, model)
    assert compared


def test_the_generator_covers_the_language():
    text = "".join(random_model(random.Random(number)).text for number in range(200))
    calls = [f"{name}(" for name in BUILT_IN if name != "grad"]
    others = ["[t-2]", "[t+1]", "[0] =", "[T+1] =", "[T]", "[1]", ": onehot", "]: onehot", "fixed", "def ", "loss ="]
    others += ["+ 100", "total(e_", "axis=0)[None, :]", "where(dead_", "ignored_"]
    assert [part for part in (*calls, *others, "[:, None]", ".T", "orthogonal()") if part not in text] == []


def test_a_failing_model_shrinks_to_its_cause():
    def still_fails(text):
        try:
            analyse(parse(text))
        except rnngen.ModelError:
            return False
        return "cos(" in text

    text = "x[t]: input[33]\nW: param[33, 33]\nh[t] = tanh(W @ cos(h[t-1]) + x[t])\ns = h[T]\nreturn h, s\n"
    assert reduce(text, still_fails) == "h[t] = cos(1)\nreturn h\n"
