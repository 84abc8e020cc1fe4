"""Modules go through both of PyTorch's exporters, and come back as models of any length."""

import pytest

from tests.importing.graphs import Result, assert_same

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore")  # the exporters' advice


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.out = nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True), nn.Linear(8, 2)

    def forward(self, x):
        y, (h, _) = self.lstm(x)
        return self.out(y[:, -1]), torch.cat([h[-2], h[-1]], -1).log_softmax(-1)


class Enhancer(nn.Module):
    """Time is folded into the batch of a cell that runs across the bands, and the bands into that of the next."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(1, 4, (2, 1)), nn.LayerNorm(4)
        self.across, self.along = nn.GRU(4, 2, batch_first=True, bidirectional=True), nn.GRU(4, 4, batch_first=True)

    def forward(self, x):
        a = self.conv(nn.functional.pad(x[:, None], (0, 0, 1, 0))).permute(0, 2, 3, 1)
        a = self.norm(self.across(a.reshape(-1, 3, 4))[0])
        return (self.along(a.transpose(0, 1))[0].sigmoid().mean(-1).T * x,)


class Step(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(3, 4)

    def forward(self, x, h):
        h = self.cell(x, h)
        return nn.functional.gelu(h[:, :2]), h


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("kind", [Classifier, Enhancer])
def test_a_module_of_sequences(tmp_path, kind, dynamo):
    torch.manual_seed(0)
    module, x = kind().eval(), torch.randn(1, 11, 3)
    torch.onnx.export(module, (x[:, :5],), tmp_path / "net.onnx", input_names=["x"], dynamo=dynamo, verbose=False)
    assert_same(Result(tmp_path / "net.onnx").ours(x=x[0].numpy()), [each.detach() for each in module(x)])


@pytest.mark.parametrize("dynamo", [False, True])
def test_a_module_of_one_step(tmp_path, dynamo):
    torch.manual_seed(0)
    module, x, h, expected = Step().eval(), torch.randn(6, 1, 3), torch.zeros(1, 4), []
    torch.onnx.export(module, (x[0], h), tmp_path / "net.onnx", input_names=["x"], dynamo=dynamo, verbose=False)
    for step in x:
        y, h = module(step, h)
        expected.append(y.detach())
    assert_same(Result(tmp_path / "net.onnx").ours(x=x[:, 0].numpy()), [expected])
