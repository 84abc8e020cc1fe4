"""The multi-head and the convolutional example match their twins in plain PyTorch, in loss and in every gradient."""

from pathlib import Path

import numpy as np
import pytest

import rnngen

torch = pytest.importorskip("torch")
EXAMPLES = Path(__file__).parents[2] / "examples" / "models"
LENGTHS = [5, 2, 4]


def multi_head(x, y, W_q, W_k, W_v, W_a, b_a, gain, W_o):
    heads, keys, _ = W_q.shape
    S, outputs = x.new_zeros(heads, keys, W_v.shape[1]), []
    for step in x:
        q, k, v = W_q @ step / keys**0.5, W_k @ step, W_v @ step
        S = torch.sigmoid(W_a @ step + b_a).unsqueeze(2) * S + torch.bmm(k.unsqueeze(2), v.unsqueeze(1))
        read = torch.bmm(q.unsqueeze(1), S).squeeze(1)
        outputs.append(W_o @ (gain * torch.nn.functional.rms_norm(read, read.shape[1:], eps=1e-3)).flatten())
    return ((torch.stack(outputs) - y) ** 2).sum()


def conv_gru(frame, target, K_gates, K_new, b_gates, b_new, V):
    conv2d = torch.nn.functional.conv2d
    h, guesses = frame.new_zeros(len(b_new), *frame.shape[2:]), []
    for step in frame:
        z, r = torch.sigmoid(conv2d(torch.cat([step, h]), K_gates, b_gates, padding=1)).chunk(2)
        h = torch.lerp(torch.tanh(conv2d(torch.cat([step, r * h]), K_new, b_new, padding=1)), h, z)
        guesses.append(conv2d(h, V[:, :, None, None]))
    return ((torch.stack(guesses) - target) ** 2).sum()


# With the constants, all different so that no two axes can be confused, and the shapes of the inputs at one step.
TWINS = {
    "multi_head": (multi_head, {"D": 6, "NH": 3, "K": 5, "V": 4}, {"x": (6,), "y": (6,)}),
    "conv_gru": (conv_gru, {"C": 2, "H": 3, "ROWS": 4, "COLUMNS": 7}, {"frame": (2, 4, 7), "target": (2, 4, 7)}),
}


@pytest.fixture(params=TWINS)
def case(request):
    """The module, its parameters and inputs, and the twin's loss with its gradients by both."""
    twin, constants, shapes = TWINS[request.param]
    model = rnngen.compile(EXAMPLES / f"{request.param}.rnn", dtype="float64", **constants)
    params = {name: torch.tensor(value) + 0.1 * torch.randn(value.shape) for name, value in model.init(seed=0).items()}
    inputs = {name: torch.randn(len(LENGTHS), max(LENGTHS), *shape).double() for name, shape in shapes.items()}
    leaves = {name: value.requires_grad_() for name, value in (params | inputs).items()}
    loss = sum(twin(*(value[row, :n] for value in inputs.values()), **params) for row, n in enumerate(LENGTHS))
    gradients = dict(zip(leaves, torch.autograd.grad(loss, list(leaves.values())), strict=True))
    return model, params, inputs, loss.detach(), gradients


def arrays(tensors):
    return {name: tensor.detach().numpy() for name, tensor in tensors.items()}


def test_the_compiled_module_matches_its_twin(case):
    model, params, inputs, loss, gradients = case
    result = model.loss_and_grad(arrays(params), lengths=LENGTHS, **arrays(inputs))
    assert result.loss == pytest.approx(loss.item(), rel=1e-11)
    assert set(result.grads) == set(params)
    for name, gradient in result.grads.items():
        np.testing.assert_allclose(gradient, gradients[name], rtol=1e-9, atol=1e-10, err_msg=name)


@pytest.mark.parametrize("through", ["its loss", "its output"])
def test_the_layer_matches_its_twin(case, through):
    model, params, inputs, expected, gradients = case
    layer = rnngen.torch.Layer(model)
    layer.load_state_dict(params)
    if through == "its loss":
        loss = layer.loss(**inputs, lengths=LENGTHS).loss
    else:
        x, target = inputs.values()
        (output,) = layer(x, lengths=LENGTHS).outputs.values()
        loss = sum(((output - target)[row, :n] ** 2).sum() for row, n in enumerate(LENGTHS))
    leaves = dict(layer.named_parameters()) | inputs
    found = dict(zip(leaves, torch.autograd.grad(loss, list(leaves.values())), strict=True))
    torch.testing.assert_close((loss, found), (expected, gradients), rtol=1e-9, atol=1e-10)
