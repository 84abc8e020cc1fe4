"""Export straight from PyTorch."""

import pytest

import rnngen

torch = pytest.importorskip("torch")

TEXT = "H = 2\nx[t]: input[H]\nW: param[H, H]\ntrain: fixed[H] = 0.5\nh[t] = tanh(W @ h[t-1] + train * x[t])\nreturn h"


@pytest.fixture
def layer():
    return rnngen.torch.Layer(rnngen.compile_text(TEXT, H=3))


def written(export):
    return export.source.read_text("utf-8")


def test_a_layer_exports_as_its_module_does(layer, tmp_path):
    arrays = {name: value.numpy() for name, value in layer.state_dict().items()}
    module = rnngen.compile_text(TEXT, H=3)
    expected = written(rnngen.export(module, arrays, tmp_path))
    assert written(rnngen.export(layer, tmp_path)) == expected
    assert written(rnngen.export(layer, directory=tmp_path)) == expected
    assert written(rnngen.export(layer, layer.state_dict(), tmp_path)) == expected
    assert written(rnngen.export(module, layer.state_dict(keep_vars=True), tmp_path)) == expected


def test_a_layer_gives_its_present_precision_and_weights(layer, tmp_path):
    torch.nn.utils.parametrize.register_parametrization(layer.double(), "W", torch.nn.Softsign())
    assert repr(layer.W[0, 1].item()) in written(rnngen.export(layer, tmp_path))


def test_what_cannot_be_exported_is_named(tmp_path):
    with pytest.raises(TypeError, match=r"or a rnngen\.torch\.Layer, not LSTM"):
        rnngen.export(torch.nn.LSTM(1, 1), tmp_path)
    with pytest.raises(TypeError, match="needs weights and a directory"):
        rnngen.export("lstm", tmp_path)
