"""Layers that earlier releases saved open whole and run.

Run as a script, this writes the files for the rnngen that it imports. Those of a release are never written again.
"""

import copy
import pickle
import sys
from pathlib import Path

import pytest

import rnngen

torch = pytest.importorskip("torch")
nn = torch.nn
SAVED = Path(__file__).parent / "saved"


class Described(nn.GRU):
    pass


def results(layers, x):
    loss = layers["layer"].loss(x=x, y=torch.zeros(x.shape[:2], dtype=torch.long)).loss
    values = {name: tuple(layer(x)) for name, layer in layers.items()}
    total = loss + sum(values[name][0].sum() for name in layers if name != "layer")
    return values, loss, torch.autograd.grad(total, list(layers.parameters()))


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.*")), ids=lambda path: path.name)
def test_opens_whole_and_runs_on_kernels(path, monkeypatch, runs_on_kernels):
    monkeypatch.setattr(sys.modules["__main__"], "Described", Described, raising=False)
    opened = torch.load(path, weights_only=False) if path.suffix == ".pt" else pickle.loads(path.read_bytes())
    layers, x, expected = opened
    for each in (layers, copy.deepcopy(layers), pickle.loads(pickle.dumps(layers))):
        torch.testing.assert_close(results(each, x), expected)
        assert runs_on_kernels(results, each, x)
        assert [type(layer) for layer in each.values()] == [rnngen.torch.Layer, nn.RNN, nn.GRU, nn.LSTM, Described]


def write(release):
    torch.manual_seed(0)
    layers = {
        "layer": rnngen.torch.Layer("elman", D=3, H=2, K=2),
        "rnn": nn.RNN(3, 3),
        "gru": nn.GRU(3, 3, batch_first=True),
        "lstm": nn.LSTM(3, 3, num_layers=2),
        "subclass": Described(3, 3),
    }
    layers, x = rnngen.torch.convert(nn.ModuleDict(layers).double()), torch.randn(2, 2, 3).double()
    saved = layers, x, results(layers, x)
    torch.save(saved, SAVED / f"{release}.pt")
    (SAVED / f"{release}.pickle").write_bytes(pickle.dumps(saved))


if __name__ == "__main__":
    write(sys.argv[1])
