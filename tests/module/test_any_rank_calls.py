"""Inputs, parameters, state and outputs of more than two axes, through each way to use a model."""

import functools
import pickle
import subprocess

import numpy as np
import pytest

import rnngen
from rnngen.plot import gradient_sizes
from rnngen.training.checks import DataError
from tests.module.support import (
    assert_close,
    assert_same_bits,
    compiled,
    cotangents_for,
    draw,
    everything,
    ragged,
    reference_of,
)

# The sizes differ, so that axes in the wrong order show. The state holds two steps: at rank 6 a port has the most.
SHAPES = [(2, 3, 5), (3, 2, 4, 5), (2, 1, 3, 2, 1, 4)]
MODEL = """
x[t]: input[{shape}]
y[t]: input[{shape}]
m: input[{shape}]
U: param[{shape}]
a: param[{shape}] = uniform(-0.5, 0.5)
h0: param[{shape}] = normal(1)
gain: fixed[{shape}] = uniform(0.1, 0.4)
h[0] = h0
h[t] = tanh(U * x[t] + a * h[t-1] + gain * h[t-2] + m)
turned[t] = transpose(h[t], {axes})
start = h0 * m
loss[t] = sum((h[t] - y[t]) ** 2)
return h, turned, start
"""
BATCH, STEPS = 4, 6


@pytest.fixture(params=SHAPES, ids=lambda shape: f"rank {len(shape)}")
def shape(request):
    return request.param


@pytest.fixture
def model(shape):
    axes = [*range(1, len(shape)), 0]
    return compiled(MODEL.format(shape=", ".join(map(str, shape)), axes=", ".join(map(str, axes))))


@pytest.fixture
def params(model):
    return model.init(seed=1)


@pytest.fixture
def inputs(model):
    return draw(model.spec.inputs, BATCH, STEPS)


def twin(library, params, x, m, **_):
    """The outputs, in NumPy or in PyTorch."""
    h = [params["h0"], params["h0"]]
    for t in range(x.shape[1]):
        h.append(library.tanh(params["U"] * x[:, t] + params["a"] * h[-1] + params["gain"] * h[-2] + m))
    series = library.stack(h[2:], 1)
    return {"h": series, "turned": library.moveaxis(series, 2, -1), "start": params["h0"] * m}


def test_the_spec_and_the_initial_values_have_every_axis(model, params, shape):
    assert {value.shape for value in params.values()} == set(model.spec.params.values()) == {shape}
    assert model.spec.inputs["x"].full_shape(BATCH, STEPS) == (BATCH, STEPS, *shape)
    assert model.spec.state["h"].shape == (2, *shape)
    assert model.spec.outputs["turned"].shape == (*shape[1:], shape[0])


def test_forward_matches_numpy(model, params, inputs):
    outputs, state = model.forward(params, **inputs)
    assert_close(outputs, twin(np, params, **inputs))
    assert state["h"].shape == (BATCH, 2, *outputs["h"].shape[2:])


@pytest.mark.parametrize("with_state", [False, True])
def test_every_call_matches_the_reference(model, params, inputs, with_state):
    state = draw(model.spec.state, BATCH, STEPS, seed=3) if with_state else None
    arguments = inputs | {"lengths": ragged(BATCH, STEPS), "state": state}
    cotangents = cotangents_for(model, BATCH, STEPS)
    expected = everything(reference_of(model), params, cotangents, **arguments)
    assert_close(everything(model, params, cotangents, **arguments), expected)


def test_the_state_carries_a_sequence_on(model, params, inputs):
    x, m = inputs["x"], inputs["m"]
    whole, first = model.forward(params, x=x, m=m), model.forward(params, x=x[:, :3], m=m)
    rest = model.forward(params, x=x[:, 3:], m=m, state=first.state)
    assert_same_bits(rest.outputs["h"], whole.outputs["h"][:, 3:])
    assert_same_bits(rest.state, whole.state)


@pytest.mark.parametrize("change", [np.ndarray.tolist, np.asfortranarray, np.float64, np.ma.array])
def test_other_kinds_of_array_give_the_same_bits(model, params, inputs, change):
    changed = [{name: change(value) for name, value in arrays.items()} for arrays in (params, inputs)]
    assert_same_bits(model.forward(changed[0], **changed[1]), model.forward(params, **inputs))


def test_only_padding_may_be_masked(model, params, inputs, shape):
    x = np.ma.array(inputs["x"])
    x[(1, 4, *(size - 1 for size in shape))] = np.ma.masked
    short = functools.partial(model.forward, params, m=inputs["m"], lengths=[6, 4, 6, 6])
    assert_same_bits(short(x=x), short(x=inputs["x"]))
    with pytest.raises(ValueError, match=r"masked entries: x\[1, 4, "):
        model.forward(params, x=x, m=inputs["m"])


def test_the_same_elements_in_another_shape_are_refused(model, params, inputs):
    state = model.forward(params, **inputs).state
    with pytest.raises(ValueError, match="input x must have shape"):
        model.forward(params, **inputs | {"x": inputs["x"].swapaxes(-1, -2).copy()})
    with pytest.raises(ValueError, match="input x must have shape"):
        model.forward(params, **inputs | {"x": inputs["x"].reshape(BATCH, STEPS, -1)})
    with pytest.raises(ValueError, match="parameter U must have shape"):
        model.forward(params | {"U": params["U"].swapaxes(-1, -2).copy()}, **inputs)
    with pytest.raises(ValueError, match="state h must have shape"):
        model.forward(params, **inputs, state={"h": state["h"].swapaxes(-1, -2).copy()})


def test_a_stream_matches_forward(model, params, inputs):
    expected = model.forward(params, **inputs).outputs
    stream = model.stream(params, m=inputs["m"][0])
    first, rest = stream.step(x=inputs["x"][0, 0]), stream.run(x=inputs["x"][0, 1:])
    for name in ("h", "turned"):
        assert_close(np.concatenate([first[name][None], rest[name]]), expected[name][0])
    assert_close(rest["start"], expected["start"][0])


@pytest.mark.parametrize("truncate", [None, 2])
def test_fit_learns_from_sequences_of_any_lengths(model, params, truncate):
    data = draw(model.spec.inputs, 16, STEPS)
    data["y"] = twin(np, model.init(seed=2) | {"gain": params["gain"]}, **data)["h"]
    lengths = np.arange(16) % STEPS + 1
    data |= {name: [steps[:length] for steps, length in zip(data[name], lengths, strict=True)] for name in "xy"}
    options = {"epochs": 30, "batch_size": 4, "lr": 0.03, "truncate": truncate, "progress": False}
    trained, history = rnngen.fit(model, data, params=params, **options)
    assert history.loss[-1] < history.loss[0] / 4
    assert_same_bits(trained["gain"], params["gain"])


def test_fit_says_where_a_value_is_not_finite(model, inputs, shape):
    position = (2, 3, *(size - 1 for size in shape))
    inputs["x"][position] = np.nan
    with pytest.raises(DataError, match=rf"\[{', '.join(map(str, position))}\] is nan"):
        rnngen.fit(model, inputs, progress=False)


def test_weights_are_saved_and_loaded(model, params, tmp_path):
    rnngen.save(tmp_path / "w.safetensors", {name: np.asfortranarray(value) for name, value in params.items()})
    assert_same_bits(rnngen.load(tmp_path / "w.safetensors", model), params)


def test_the_gradient_fades_with_distance(model, params):
    sizes = gradient_sizes(model, params, steps=12)
    assert sizes.shape == (12,)
    assert 0 < sizes[-1] < sizes[0] / 2


def test_exported_c_takes_arrays_in_row_major_order(model, params, inputs, tmp_path):
    export = rnngen.export(model, params, tmp_path, name="cell")
    assert export.errors.keys() == model.spec.outputs.keys()
    x, m = inputs["x"][0], inputs["m"][0]
    (tmp_path / "main.c").write_text(f"""#include <stdio.h>
        #include "cell.h"
        int cell_selftest(void);
        int main(void) {{
            static cell_state state;
            static float x[{x.size}], m[{m.size}], turned[{x.size}];
            if (!fread(x, sizeof x, 1, stdin) || !fread(m, sizeof m, 1, stdin)) return 1;
            cell_reset(&state);
            if (cell_run(&state, {STEPS}, x, m, NULL, turned, NULL)) return 2;
            return !fwrite(turned, sizeof turned, 1, stdout) || cell_selftest();
        }}""")
    sources = [tmp_path / "main.c", export.source, export.selftest]
    subprocess.run(["cc", "-DRNNGEN_NO_MAIN", *sources, "-lm", "-o", tmp_path / "main"], check=True)
    written = subprocess.check_output([tmp_path / "main"], input=x.tobytes() + m.tobytes())
    assert_close(np.frombuffer(written, np.float32), twin(np, params, **inputs)["turned"][0].ravel())


def test_a_layer_matches_its_twin_in_pytorch(model, inputs):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layer = pickle.loads(pickle.dumps(rnngen.torch.Layer(model)))
    x, m = (torch.tensor(inputs[name], requires_grad=True) for name in "xm")
    cotangents = {name: torch.tensor(value) for name, value in cotangents_for(model, BATCH, STEPS)[0].items()}
    leaves = {"x": x, "m": m, **dict(layer.named_parameters())}

    def results(outputs):
        total = sum((outputs[name] * cotangent).sum() for name, cotangent in cotangents.items())
        gradients = dict(zip(leaves, torch.autograd.grad(total, list(leaves.values())), strict=True))
        return {name: value.detach().numpy() for name, value in (outputs | gradients).items()}

    assert_close(results(layer(x=x, m=m).outputs), results(twin(torch, layer.state_dict(keep_vars=True), x, m)))


def test_tracing_a_layer_foresees_its_shapes(model, inputs):
    torch = pytest.importorskip("torch")
    layer, tensors = rnngen.torch.Layer(model), {name: torch.tensor(inputs[name]) for name in "xm"}
    real = layer(**tensors)
    with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True) as mode:
        traced = layer(**{name: mode.from_tensor(value) for name, value in tensors.items()})
    for found, expected in zip(traced, real, strict=True):
        assert {name: each.shape for name, each in found.items()} == {n: each.shape for n, each in expected.items()}
