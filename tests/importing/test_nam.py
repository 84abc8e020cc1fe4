"""Small `.nam` files, each beside a replay in PyTorch that draws the weights in the format's order as it goes."""

import copy
import json

import numpy as np
import pytest

import rnngen
from rnngen.compiler.reference import Reference
from rnngen.compiler.syntax import parse
from rnngen.importing import NetworkError, import_network, nam

torch = pytest.importorskip("torch")
F = torch.nn.functional

SILENCE = 60  # longer than any receptive field here
X = np.random.default_rng(0).standard_normal(24)
FILMS = ["conv_pre", "conv_post", "input_mixin_pre", "input_mixin_post", "activation_pre", "activation_post"]
FILMS += ["layer1x1_post", "head1x1_post"]


class Weights(list):
    def draw(self, *shape, low=-0.6):
        values = np.random.default_rng(len(self)).uniform(low, 0.6, shape).astype(np.float32)
        self.extend(values.ravel().tolist())
        return torch.tensor(values).double()

    def conv(self, inputs, outputs, taps=1, dilation=1, bias=True, groups=1):
        weight, b = self.draw(outputs, inputs // groups, taps), self.draw(outputs) if bias else None
        return lambda v: F.conv1d(F.pad(v, ((taps - 1) * dilation, 0)), weight, b, dilation=dilation, groups=groups)


def activated(config, v):
    config = {"type": config} if isinstance(config, str) else config
    if config["type"] == "PReLU":
        return F.prelu(v.T, torch.tensor(config.get("negative_slopes", [0.01])).double()).T
    if config["type"] == "LeakyHardtanh":
        inside = v.clamp(config["min_val"], config["max_val"])
        return inside + (v - inside) * torch.where(v < inside, config["min_slope"], config["max_slope"])
    options = {key: value for key, value in config.items() if key != "type"}
    return getattr(torch.nn, config["type"].replace("Fasttanh", "Tanh"))(**options)(v)


def file_of(architecture, config, weights):
    return {"version": "0.5.4", "architecture": architecture, "config": config, "weights": list(weights)}


def after_silence():
    return torch.tensor(np.concatenate([np.zeros(SILENCE), X]))[None]


def residual(array, k, weights, x, condition):
    def of_layer(key, default=None):
        value = array.get(key, default)
        return value[k] if isinstance(value, list) else value

    mode = of_layer("gating_mode", "gated" if array.get("gated") else "none")
    channels, conditions = len(x), len(condition)
    width = array.get("bottleneck", channels)
    wide = width if mode == "none" else 2 * width
    taps = of_layer("kernel_sizes", array.get("kernel_size"))
    conv = weights.conv(channels, wide, taps, of_layer("dilations"), groups=array.get("groups_input", 1))
    mixin = weights.conv(conditions, wide, bias=False)
    back, out = array.get("layer1x1", {"active": True, "groups": 1}), array.get("head1x1")
    back = weights.conv(width, channels, groups=back["groups"]) if back["active"] else torch.zeros_like
    out = weights.conv(width, out["out_channels"], groups=out["groups"]) if out else torch.clone

    def film(place, v):  # called in the order of FILMS
        if not (options := array.get(f"{place}_film")):
            return v
        both = weights.conv(conditions, len(v) * (1 + options["shift"]))(condition)
        return v * both[: len(v)] + (both[len(v) :] if options["shift"] else 0)

    z = film("conv_post", conv(film("conv_pre", x)))
    z = film("activation_pre", z + film("input_mixin_post", mixin(film("input_mixin_pre", condition))))
    gate = 1 if mode == "none" else activated(of_layer("secondary_activation", "Sigmoid"), z[width:])
    z = gate * activated(of_layer("activation"), z[:width]) + ((1 - gate) * z[:width] if mode == "blended" else 0)
    z = film("activation_post", z)
    return x + film("layer1x1_post", back(z)), film("head1x1_post", out(z))


def wavenet(*arrays, head=None, steering=None):
    """A file and its output, [channels, steps], silence included."""
    weights, x, total = Weights(), after_silence(), 0
    condition = steering[1] if steering else x
    config = {"layers": [], "head": head, "head_scale": 0.5, "condition_dsp": steering and steering[0]}
    for changes in arrays:
        array = {"input_size": len(x), "condition_size": len(condition), "channels": 2, "kernel_size": 3}
        array |= {"dilations": [1, 2], "activation": "Tanh", "gated": False, "head_size": 1, "head_bias": True}
        array = {key: value for key, value in (array | changes).items() if value is not None}
        config["layers"].append(array)
        x = weights.conv(len(x), array["channels"], bias=False)(x)
        for k in range(len(array["dilations"])):
            x, skip = residual(array, k, weights, x, condition)
            total = total + skip
        own = array.get("head", {"out_channels": array["head_size"], "kernel_size": 1, "bias": array["head_bias"]})
        sizes = own["out_channels"], own["kernel_size"], own.get("head_dilation", 1), own["bias"]
        total = weights.conv(len(total), *sizes)(total)
    y = 0.5 * total
    for k, taps in enumerate(head["kernel_sizes"] if head else [], 1):
        size = head["out_channels" if k == len(head["kernel_sizes"]) else "channels"]
        y = weights.conv(len(y), size, taps)(activated(head["activation"], y))
    return file_of("WaveNet", config, [*weights, 0.5]), y


def run(contents, x=X[:, None]):
    network = nam.read(contents)
    return Reference(parse(network.text)).forward(network.params, x=x[None]).outputs["y"][0]


def check(contents, y, tolerance=1e-6):
    np.testing.assert_allclose(run(contents), y.T[SILENCE:], rtol=0, atol=tolerance * float(y.abs().max()))


STANDARD = [{"channels": 4, "head_size": 2, "head_bias": False, "gated": True}, {"dilations": [1, 4, 2]}]
WAVENETS = {
    "two arrays": STANDARD,
    "each layer its own": [
        {
            "kernel_size": None,
            "kernel_sizes": [1, 7, 2],
            "dilations": [3, 2, 1],
            "activation": ["ReLU", "SiLU", "Tanh"],
            "gating_mode": ["none", "blended", "gated"],
            "secondary_activation": [None, "Sigmoid", "Softsign"],
        }
    ],
    "groups": [
        {
            "channels": 4,
            "bottleneck": 6,
            "groups_input": 2,
            "layer1x1": {"active": True, "groups": 2},
            "head1x1": {"active": True, "out_channels": 9, "groups": 3},
        }
    ],
    "no layer1x1": [{"layer1x1": {"active": False, "groups": 1}}],
    "a head with taps": [{"head": {"out_channels": 2, "kernel_size": 4, "head_dilation": 2, "bias": True}}],
    "a long kernel": [{"head": {"out_channels": 1, "kernel_size": 40, "bias": False}}],
    "film": [
        {"gating_mode": "blended", "head1x1": {"active": True, "out_channels": 3, "groups": 1}}
        | {f"{place}_film": {"active": True, "shift": k % 3 > 0} for k, place in enumerate(FILMS)}
    ],
}


@pytest.mark.parametrize("name", WAVENETS)
def test_a_wavenet_starts_as_after_silence(name):
    check(*wavenet(*WAVENETS[name]))


@pytest.mark.parametrize(
    "activation",
    [
        *["Hardtanh", "Fasttanh", "LeakyReLU", "Sigmoid", "Hardswish", "PReLU"],
        {"type": "LeakyReLU", "negative_slope": 0.3},
        {"type": "PReLU", "negative_slopes": [0.25, 0.5]},
        {"type": "LeakyHardtanh", "min_val": -0.1, "max_val": 0.2, "min_slope": 0.25, "max_slope": 0.5},
    ],
    ids=str,
)
def test_activations(activation):
    check(*wavenet({"activation": activation}), tolerance=3e-3 if activation == "Fasttanh" else 1e-6)


def test_a_head_after_the_arrays():
    head = {"channels": 3, "out_channels": 1, "kernel_sizes": [2, 3], "activation": "Tanh"}
    check(*wavenet({"head_size": 2}, head=head))


def test_a_network_that_makes_the_condition():
    check(*wavenet({"channels": 4}, steering=wavenet({"head_size": 3})))


def test_a_container_gives_its_last_model():
    (small, _), (large, y) = wavenet({}), wavenet(*STANDARD)
    models = [{"max_value": 0.5, "model": small}, {"max_value": 1, "model": large}]
    check(file_of("SlimmableContainer", {"submodels": models}, []), y)


def test_an_lstm_starts_from_its_stored_state():
    weights, lstm, states = Weights(), torch.nn.LSTM(2, 3, 2).double().requires_grad_(False), []
    for (U, W, b, other), inputs in zip(lstm.all_weights, (2, 3), strict=True):
        U[:], W[:] = weights.draw(12, inputs + 3).split([inputs, 3], 1)
        b[:], other[:] = weights.draw(12), 0
        states.append(weights.draw(2, 3))
    x = X.reshape(-1, 2)
    y = weights.conv(3, 1)(lstm(torch.tensor(x), tuple(torch.stack(states, 1)))[0].T)
    contents = file_of("LSTM", {"input_size": 2, "hidden_size": 3, "num_layers": 2}, weights)
    np.testing.assert_allclose(run(contents, x), y.T, atol=1e-7)


@pytest.mark.parametrize("normalised", [False, True])
def test_a_convnet(normalised):
    weights, y = Weights(), after_silence()
    for dilation in (1, 3):
        y = weights.conv(len(y), 3, 2, dilation, bias=not normalised)(y)
        if normalised:
            y = F.batch_norm(y.T, *weights.draw(4, 3, low=0.1), eps=float(weights.draw(1, low=0.1))).T
        y = y.tanh()
    y = weights.conv(3, 1)(y)
    config = {"channels": 3, "dilations": [1, 3], "batchnorm": normalised, "activation": "Tanh"}
    check(file_of("ConvNet", config, weights), y)


@pytest.mark.parametrize("taps", [1, 5, 4096])
def test_a_linear_model_is_its_impulse_response(taps):
    weights = Weights()
    response, bias = weights.draw(taps), weights.draw(1)
    y = run(file_of("Linear", {"receptive_field": taps, "bias": True}, weights))
    np.testing.assert_allclose(y[:, 0], np.convolve(X, response)[: len(X)] + float(bias), atol=1e-7)


def test_an_import_streams_trains_and_exports(tmp_path):
    contents, y = wavenet(*STANDARD)
    (tmp_path / "amp.nam").write_text(json.dumps(contents), "utf-8")
    imported = import_network(tmp_path / "amp.nam", tmp_path)
    model, params = rnngen.compile(imported.model), rnngen.load(imported.weights)
    stream = model.stream(params)
    blocks = [stream.run(x=block[:, None])["y"] for block in np.split(X, [1, 9])]
    np.testing.assert_allclose(np.concatenate(blocks), y.T[SILENCE:], atol=1e-5)
    gradients = model.vjp(params, x=X[None, :, None]).pullback({"y": np.ones((1, len(X), 1))}).params
    assert gradients and all(np.any(gradient) for gradient in gradients.values())
    rnngen.export(model, params, tmp_path / "c", name="amp")


def test_metadata_stays_in_comments():
    contents, _ = wavenet({})
    plain = nam.read(contents).text
    text = nam.read(contents | {"metadata": {"name": '"""\nloss = 1\r\u2028\x00\ud800' + " y = 2" * 99}}).text
    assert "loss = 1" in text and text.isascii()
    assert [line for line in text.splitlines() if line[:1] != "#"] == [x for x in plain.splitlines() if x[:1] != "#"]


def changed(contents, path, value):
    contents = place = copy.deepcopy(contents)
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    return contents


ARRAY = ("config", "layers", 1)


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (["architecture"], "Transformer", "architecture is 'Transformer'"),
        (["version"], "0.4.0", "versions 0.5 to 0.7"),
        (["weights"], [0.0] * 10, "10 numbers, too few"),
        (["weights"], [0.0] * 1000, "1,000 numbers, but the configuration takes 354"),
        (["weights", 3], "1", "array of numbers"),
        (["weights", 3], float("nan"), "not finite"),
        (["weights", 3], 10**400, "not finite"),
        (["config", "parametric"], {"gain": 1}, "config has 'parametric'"),
        ([*ARRAY, "packing"], 2, r"layers\[1\] has 'packing'"),
        ([*ARRAY, "activation"], "GELU", "activation is 'GELU'"),
        ([*ARRAY, "activation"], {"type": "Tanh", "gain": 2}, "has 'gain'"),
        ([*ARRAY, "activation"], ["Tanh"], "1 entries, but must have 3"),
        ([*ARRAY, "input_size"], 3, "what comes before it gives 4"),
        ([*ARRAY, "channels"], 3, "adds 3 channels to a head of 2"),
        ([*ARRAY, "channels"], 2**40, "whole number from 1 to"),
        ([*ARRAY, "groups_input"], 3, "must divide"),
        ([*ARRAY, "dilations", 0], 2**16, "steps back"),
        ([*ARRAY, "head1x1_post_film"], {}, "the convolution that it follows is not"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_name_the_cause(path, value, cause):
    with pytest.raises(NetworkError, match=cause):
        nam.read(changed(wavenet(*STANDARD)[0], path, value))


def test_too_many_layers_are_refused_before_they_are_written():
    contents = changed(wavenet({})[0], ["config", "layers", 0, "dilations"], [1] * 4000)
    with pytest.raises(NetworkError, match="more layers than"):
        nam.read(contents | {"weights": [0] * 100_000})


def paths(value):
    items = value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    for key, inner in items:
        yield [key]
        yield from ([key, *path] for path in paths(inner))


def test_a_value_of_the_wrong_kind_is_refused_anywhere():
    contents, _ = wavenet(*WAVENETS["groups"])
    for path in paths(contents):
        for wrong in ("text", [[]], [{"a": 1}], float("inf")):
            with pytest.raises(NetworkError):
                nam.read(changed(contents, path, wrong))
    for foreign in (None, [], {}, "architecture", {"architecture": "LSTM"}):
        with pytest.raises(NetworkError):
            nam.read(foreign)
