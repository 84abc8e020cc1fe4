"""Random models over the whole language. run.py goes through many more."""

import random

import pytest
from hypothesis import HealthCheck, Phase, given, settings

import rnngen
from rnngen.compiler import pipeline
from rnngen.compiler.builder.cache import compile_source
from rnngen.compiler.model import analyse
from rnngen.compiler.syntax import parse
from rnngen.compiler.syntax.directions import with_all_directions
from rnngen.compiler.syntax.vocabulary import CALLABLE
from tests.random_models import coverage, harsh
from tests.random_models.generator import models, random_model
from tests.random_models.reduce import reduce

SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))


@pytest.mark.thorough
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
    params = module.init(seed=0)
    assert all(params[name].shape == model.shapes[name] for name in params if "." not in name)  # but for the layers'
    harsh.compare_initial_values(module)
    compared, _ = harsh.compare(module, model, parse(model.text))
    assert compared


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore::rnngen.ModelWarning")
@pytest.mark.parametrize("number", range(4))
def test_forward_mode_agrees_with_the_reference(number):
    model = random_model(random.Random(number))
    source = with_all_directions(parse(model.text))
    compared, _ = harsh.compare(compile_source(source, "model", model.dtype), model, source)
    assert compared


@pytest.fixture(scope="module")
def texts():
    return [random_model(random.Random(number)).text for number in range(200)]


def test_the_generator_covers_the_language(texts):
    text = "".join(texts + [random_model(random.Random(number)).text for number in range(200, 500)])
    calls = [f"{name}(" for name in CALLABLE if name != "grad"]
    others = ["[t-2]", "[t+1]", "[0] =", "[T+1] =", "[T]", "[1]", ": onehot", "]: onehot", "fixed", "def ", "loss ="]
    others += ["+ 100", "total(e_", "axis=0)[None]", "where(dead_", "ignored_", "[0] = zeros(", "[[", " * SIZE"]
    others += ["@layer", "import ", "reverse(", "chain(", "for k in", "| None", ":1] =", "(min=", " and ", "t == "]
    assert [part for part in (*calls, *others, "[:, None]", ".T", "orthogonal()") if part not in text] == []


def test_the_generator_covers_ranks_and_options(texts):
    found = set().union(*map(coverage.features, texts))
    roles = ("inputs", "parameters", "initial values", "series", "recurrences", "boundary values", "outputs")
    kinds = ("weights", "activations")
    options = {
        "conv": ("1d", "2d", "stride", "padding", "dilation", "groups", "same", "valid"),
        "einsum": ("of 1", "of 3", "...", "implicit", "diagonal"),
        "index": ("strided", "reversed", "None", "...", "of a view"),
        "reshape": ("-1", "of a view"),
        "matmul": ("batched",),
        **dict.fromkeys(("sum", "mean", "amax", "amin", "logsumexp"), ("axis", "axes", "keepdims")),
        **dict.fromkeys(("stack", "concat", "part", "repeat", "pad", "softmax", "log_softmax", "cumsum"), ("axis",)),
    }
    wanted = {(f"ranks of {role}", rank) for role in roles for rank in range(5)}
    wanted |= {("products", f"{op} of {a} by {b}") for op in coverage.PRODUCTS for a in kinds for b in kinds}
    wanted |= {("options", f"{op} {option}") for op in options for option in options[op]}
    assert wanted - found == set()
    assert "  ranks of inputs: 0 (1), 1 (1), 2 (1)" in coverage.summary(dict.fromkeys(found, 1))


def test_a_failing_model_shrinks_to_its_cause():
    def still_fails(text):
        try:
            analyse(parse(text))
        except rnngen.ModelError:
            return False
        return "cos(" in text

    text = "x[t]: input[33]\nW: param[33, 33]\nh[t] = tanh(W @ cos(h[t-1]) + x[t])\ns = h[T]\nreturn h, s\n"
    assert reduce(text, still_fails) == "h[t] = cos(1)\nreturn h\n"
