"""Small files in both of RTNeural's layouts, beside PyTorch's own modules."""

import copy
import json

import numpy as np
import pytest

import rnngen
from rnngen.compiler.reference import Reference
from rnngen.compiler.syntax import parse
from rnngen.importing import NetworkError, import_network, rtneural

torch = pytest.importorskip("torch")
F = torch.nn.functional
nn = torch.nn


@pytest.fixture(autouse=True)
def repeatable():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def check(contents, x, y, edits=()):
    text, params, _ = rtneural.read(contents)
    for old, new in edits:
        text = text.replace(old, new)
    found = Reference(parse(text)).forward(params, x=x[None].numpy()).outputs["y"][0]
    np.testing.assert_allclose(found, y, atol=2e-6)


def causal(conv, x):
    return conv(F.pad(x.T, ((conv.kernel_size[0] - 1) * conv.dilation[0], 0))).T


def layer(kind, size, *weights, activation="", **options):
    arrays = [weight.tolist() for weight in weights]
    return {"type": kind, "activation": activation, "shape": [None, None, size], "weights": arrays, **options}


def keras(inputs, *layers):
    return {"in_shape": [None, None, inputs], "layers": list(layers)}


def every_keras_layer():
    first, conv, last = nn.Linear(2, 4), nn.Conv1d(4, 6, 3, dilation=2, groups=2), nn.Linear(5, 2, bias=False)
    gru, lstm, norm, slopes = nn.GRU(6, 3), nn.LSTM(3, 5), torch.rand(4, 6), torch.rand(6)
    zrn = [3, 4, 5, 0, 1, 2, 6, 7, 8]
    U, W, *biases = (array[zrn] for array in gru.all_weights[0])
    contents = keras(
        2,
        layer("time-distributed-dense", 4, first.weight.T, first.bias, activation="elu"),
        layer("conv1d", 6, conv.weight.permute(2, 1, 0), conv.bias, kernel_size=[3], dilation=[2], groups=2),
        layer("batchnorm", 6, *norm, epsilon=0.01),
        layer("prelu", 6, slopes[None]),
        layer("gru", 3, U.T, W.T, torch.stack(biases), activation="tanh"),
        layer("lstm", 5, lstm.weight_ih_l0.T, lstm.weight_hh_l0.T, lstm.bias_ih_l0 + lstm.bias_hh_l0),
        layer("activation", 5, activation="softmax"),
        layer("dense", 2, last.weight.T),
    )
    x = torch.randn(12, 2)
    h = F.batch_norm(causal(conv, F.elu(first(x))), *norm[2:], *norm[:2], eps=0.01)
    return contents, x, last(lstm(gru(F.prelu(h, slopes))[0])[0].softmax(1))


def test_every_keras_layer_streams_and_exports(tmp_path):
    contents, x, y = every_keras_layer()
    (tmp_path / "net.json").write_text(json.dumps(contents), "utf-8")
    imported = import_network(tmp_path / "net.json", tmp_path)
    model, params = rnngen.compile(imported.model), rnngen.load(imported.weights)
    stream = model.stream(params)
    np.testing.assert_allclose([stream.step(x=step)["y"] for step in x.numpy()], y, atol=2e-6)
    rnngen.export(model, params, tmp_path / "c", name="net")


def test_a_keras_gru_with_one_bias_resets_before_its_product():
    U, W, b, x, h = torch.randn(1, 3, 2), torch.randn(2, 3, 2), torch.randn(3, 2), torch.randn(6, 1), [torch.zeros(2)]
    for step in x:
        z, r = (torch.sigmoid(step @ U[:, k] + h[-1] @ W[:, k] + b[k]) for k in (0, 1))
        h.append(z * h[-1] + (1 - z) * torch.tanh(step @ U[:, 2] + (r * h[-1]) @ W[:, 2] + b[2]))
    check(keras(1, layer("gru", 2, U.flatten(1), W.flatten(1), b.flatten())), x, torch.stack(h[1:]))


@pytest.mark.parametrize(("padding", "edges", "features"), [("valid", (0, 0), 3), ("same", (0, 1), 4)])
def test_conv2d_is_causal_along_time(padding, edges, features):
    conv, norm, x = nn.Conv2d(2, 3, (2, 3), (1, 2), dilation=(3, 1)), torch.rand(2, 3), torch.randn(7, 8, 2)
    options = {"kernel_size_time": 2, "kernel_size_feature": 3, "dilation": 3, "strides": 2, "padding": padding}
    options |= {"num_filters_in": 2, "num_features_in": 8, "num_filters_out": 3}
    layers = [
        layer("conv2d", 0, conv.weight.permute(2, 3, 1, 0), conv.bias, **options),
        layer("batchnorm2d", 0, *norm, epsilon=0.5, num_filters_in=3, num_features_in=features),
    ]
    contents = {"in_shape": [None, 7, 8, 2], "layers": [one | {"shape": [None, 7, features, 3]} for one in layers]}
    y = F.batch_norm(conv(F.pad(x.permute(2, 0, 1), (*edges, 3, 0)))[None], *norm, eps=0.5)[0]
    check(contents, x.flatten(1), y.permute(1, 2, 0).flatten(1))


def test_in_skip_adds_the_input_and_other_entries_are_named():
    weight, x = torch.randn(2, 1), torch.randn(5, 2)
    contents = keras(2, layer("dense", 1, weight)) | {"in_skip": 1, "out_gain": 3}
    check(contents, x, x @ weight + x[:, :1])
    assert "'out_gain'" in rtneural.read(contents).notes[-1]


def state_dict(**modules):
    return {f"{name}.{key}": v.tolist() for name, module in modules.items() for key, v in module.state_dict().items()}


def test_a_state_dict_runs_in_its_own_order():
    z, y, c = nn.LSTM(2, 3, 2), nn.GRU(3, 4, 2), nn.RNN(4, 4, bias=False)
    conv, norm, prelu, out = nn.Conv1d(4, 6, 2, groups=2), nn.BatchNorm1d(6).eval(), nn.PReLU(), nn.Linear(6, 1)
    for array in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        array.uniform_(0.1, 0.5)
    x = torch.randn(9, 2)
    contents = state_dict(z=z, y=y, c=c, conv=conv, norm=norm, prelu=prelu, out=out)
    check(contents, x, out(prelu(norm(causal(conv, c(y(z(x)[0])[0])[0])))))


@pytest.mark.parametrize("taps", [3, 40])
def test_what_a_state_dict_cannot_say_is_there_to_edit(taps):
    conv, out, x = nn.Conv1d(6, 3, taps, dilation=2, groups=3), nn.Linear(3, 1), torch.randn(90, 6)
    edits = [("GROUPS = 1", "GROUPS = 3"), ("DILATION1 = 1", "DILATION1 = 2"), ("h1 = conv1", "h1 = tanh(conv1)")]
    contents = state_dict(conv=conv, out=out)
    check(contents, x, out(causal(conv, x).tanh()), edits)
    notes = " ".join(rtneural.read(contents).notes)
    assert "assumed" in notes and "no activations" in notes


def simple_rnn(unit="LSTM", skip=1):
    rec, lin, x = getattr(nn, unit)(2, 4), nn.Linear(4, 1), torch.randn(8, 2)
    data = {"model": "SimpleRNN", "input_size": 2, "skip": skip, "output_size": 1, "unit_type": unit}
    data |= {"num_layers": 1, "hidden_size": 4, "bias_fl": True}
    return {"model_data": data, "state_dict": state_dict(lin=lin, rec=rec)}, x, lin(rec(x)[0]) + skip * x[:, :1]


@pytest.mark.parametrize(("unit", "skip"), [("LSTM", 1), ("GRU", 0)])
def test_a_simple_rnn_and_its_skip_connection(unit, skip):
    check(*simple_rnn(unit, skip))


def test_keys_stay_in_comments():
    dense, x = nn.Linear(1, 1), torch.randn(3, 1)
    contents = state_dict(**{'"""\ny = 0\r\u2028\x00\ud800': dense})
    check(contents, x, dense(x))
    assert all(line.startswith("#") for line in rtneural.read(contents).text.splitlines() if "y = 0" in line)


def changed(contents, path, value):
    contents = place = copy.deepcopy(contents)
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    return contents


@pytest.mark.parametrize(
    ("make", "path", "value", "cause"),
    [
        (every_keras_layer, ["layers", 0, "type"], "unknown", r"layers\[0\].type is 'unknown'"),
        (every_keras_layer, ["layers", 0, "activation"], "swish", "activation is 'swish'"),
        (every_keras_layer, ["layers", 0, "weights", 0, 1], [1.0], "unequal length"),
        (every_keras_layer, ["layers", 1, "dilation"], [40_000], "80,000 steps back"),
        (every_keras_layer, ["layers", 1, "strides"], [2], "strides"),
        (every_keras_layer, ["layers", 1, "groups"], 4, "4 groups"),
        (every_keras_layer, ["layers", 2, "epsilon"], -2, "not positive"),
        (every_keras_layer, ["layers", 3, "weights", 0], [[0.0] * 6] * 2, "one row"),
        (every_keras_layer, ["layers", 4, "go_backwards"], True, "has 'go_backwards'"),
        (every_keras_layer, ["layers", 5, "shape", 2], 4, r"shape \[3, 20\], but must have \[3, 16\]"),
        (every_keras_layer, ["layers", 6, "shape", 2], 4, "gives 5 values"),
        (simple_rnn, ["model_data", "hidden_size"], 5, "the weights say 4"),
        (simple_rnn, ["model_data", "unit_type"], "GRU", "the weights say 'LSTM'"),
        (simple_rnn, ["model_data", "model"], "GatedConvNet", "'GatedConvNet'"),
        (simple_rnn, ["model_data", "skip"], 2, "1 outputs"),
        (simple_rnn, ["state_dict", "rec.bias_hh_l0"], None, "has no 'bias_hh_l0'"),
        (simple_rnn, ["state_dict", "rec.weight_ih_l0_reverse"], [[0.0]], "bidirectional"),
        (simple_rnn, ["state_dict", "lin.weight_g"], [0.0], "has 'weight_g'"),
        (simple_rnn, ["state_dict", "lin.weight"], [[0.0] * 3], "the one before it gives 4"),
    ],
)
def test_refusals_name_the_cause(make, path, value, cause):
    with pytest.raises(NetworkError, match=cause):
        rtneural.read(changed(make()[0], path, value))


def paths(value):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, inner in items:
        yield [key]
        if isinstance(inner, dict) or key in ("layers", "weights"):
            yield from ([key, *path] for path in paths(inner))


@pytest.mark.parametrize("make", [every_keras_layer, simple_rnn])
def test_a_value_of_the_wrong_kind_is_refused_anywhere(make):
    contents = make()[0]
    for path in paths(contents):
        for wrong in ([[]], [{"a": 1}], float("inf")):
            with pytest.raises(NetworkError):
                rtneural.read(changed(contents, path, wrong))


@pytest.mark.parametrize("foreign", [None, [], {}, {"name": "package"}, {"layers": []}, {"state_dict": {}}])
def test_a_foreign_file_is_refused(foreign):
    with pytest.raises(NetworkError):
        rtneural.read(foreign)
