"""A `Layer` of a model with layers, imports, draws, gaps and indices."""

import copy
import os
import subprocess
import sys

import numpy as np
import pytest

import rnngen

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close

CELL = """
D = 1
x[t]: input[D]
W: param[3, D + 3]
train: fixed[3] = 0.5  # also a method of nn.Module
h[t] = tanh(W @ concat(x[t], train * h[t-1]))
return h
"""
WHOLE = """
from . import cell
x[t]: input[2]
y[t]: input[3] | None
c[t]: onehot[4] | None
E: param[4, 3]
deep = chain(cell, 2)(x)
kept = dropout(deep, 0.5)
h[t] = kept + E[c[t]] + E[drawn[t-1]] + y[t] + noise(3) / t
drawn[t] = sample(E @ h[t])
loss[t] = sum(observed(y[t]) * h[t]**2)
return h, kept, drawn
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Its files are gone."""
    folder = tmp_path_factory.mktemp("whole")
    (folder / "cell.rnn").write_text(CELL, "utf-8")
    (folder / "whole.rnn").write_text(WHOLE, "utf-8")
    model = rnngen.compile(folder / "whole.rnn", "float64")
    for path in folder.iterdir():
        path.unlink()
    return model


@pytest.fixture
def given():
    x, y = torch.randn(3, 5, 2).double(), torch.randn(3, 5, 3).double()
    y[y > 0.5] = torch.nan
    return {"x": x.requires_grad_(), "y": y.requires_grad_(), "c": torch.randint(-1, 4, (3, 5))}


def seeded(function, *arguments, **keywords):
    torch.manual_seed(1)
    return function(*arguments, **keywords)


def with_gradients(loss, layer, given):
    return loss, torch.autograd.grad(loss, [*layer.parameters(), given["x"], given["y"]])


def test_names_are_the_models(layer, model):
    assert [name for name, _ in layer.named_parameters()] == ["E", "deep.0.W", "deep.1.W"]
    assert [name for name, _ in layer.named_buffers()] == ["deep.0.train", "deep.1.train"]
    layer.load_state_dict({name: torch.tensor(value) for name, value in model.init(3).items()})
    np.testing.assert_array_equal(layer.get_parameter("deep.1.W").detach(), model.init(3)["deep.1.W"])
    layer.reset_parameters()
    assert (layer.get_parameter("deep.1.W").detach().numpy() != model.init(3)["deep.1.W"]).all()


def test_it_gives_what_the_module_does(layer, model, given):
    params = {name: value.numpy() for name, value in layer.state_dict().items()}
    arrays = {name: value.detach().numpy() for name, value in given.items()}
    ours, theirs = layer(**given, seed=5), model.forward(params, **arrays, seed=5, training=True)
    for found, expected in zip(ours, theirs, strict=True):
        assert_close(found, {name: torch.tensor(value) for name, value in expected.items()}, rtol=0, atol=0)
    assert ours.outputs["drawn"].dtype == ours.state["drawn"].dtype == ours.state["t"].dtype == torch.int64
    loss, grads, _ = model.loss_and_grad(params, **arrays, seed=5)
    (found := layer.loss(**given, seed=5).loss).backward()
    assert found.item() == pytest.approx(loss)
    assert_close({name: p.grad for name, p in layer.named_parameters()}, {n: torch.tensor(g) for n, g in grads.items()})


@pytest.mark.parametrize("seed", [0, 2**63 + 5, [7, 2**64 - 1, 3], np.array([7, 2**64 - 1, 3], np.uint64)], ids=str)
def test_any_seed_of_the_module_serves(layer, model, given, seed):
    params = {name: value.numpy() for name, value in layer.state_dict().items()}
    expected = model.forward(params, x=given["x"].detach().numpy(), seed=seed, training=True).outputs["h"]
    np.testing.assert_array_equal(layer(given["x"], seed=seed).outputs["h"].detach(), expected)


def test_draws_follow_the_seed_and_dropout_the_mode(layer, given):
    first, following, again = seeded(layer, **given).outputs, layer(**given).outputs, seeded(layer, **given).outputs
    assert_close(first, again, rtol=0, atol=0)
    assert (first["h"] != following["h"]).all()
    whole = seeded(layer.eval(), **given).outputs["kept"]
    assert whole.all() and not first["kept"].all()
    assert_close(first["kept"], 2 * whole * (first["kept"] != 0))
    with torch.no_grad():
        assert_close(seeded(layer.train(), **given).outputs, first)


def test_backward_uses_the_draws_of_forward(layer, given):
    def h(x):
        return seeded(layer, **given | {"x": x}).outputs["h"]

    assert torch.autograd.gradcheck(h, given["x"], fast_mode=True)
    expected = with_gradients(h(given["x"]).square().sum(), layer, given)
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, torch.clone):  # so that the tape is recorded again
        loss = h(given["x"]).square().sum()
    layer.eval()(**given)
    assert_close(with_gradients(loss, layer, given), expected, rtol=0, atol=0)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_repeats_the_draws(layer, given, reentrant):
    from torch.utils.checkpoint import checkpoint

    def loss(*inputs):
        return layer(*inputs).outputs["h"].square().sum()

    expected = with_gradients(seeded(loss, *given.values()), layer, given)[1]
    seeded(checkpoint, loss, *given.values(), use_reentrant=reentrant).backward()
    assert_close([each.grad for each in (*layer.parameters(), given["x"], given["y"])], expected)


def test_torch_compile_draws_anew_at_each_call(layer, given):
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    ours, theirs = (seeded(each, **given) for each in (compiled, layer))
    assert_close(tuple(ours), tuple(theirs))
    assert_close(*(with_gradients(each.outputs["h"].square().sum(), layer, given) for each in (ours, theirs)))
    assert (compiled(**given).outputs["h"] != ours.outputs["h"]).all()
    assert compiled.eval()(**given).outputs["kept"].all()


def test_the_state_carries_the_step_and_the_indices(layer, given):
    first, state = layer(**{name: value[:, :2] for name, value in given.items()}, seed=2)
    second, state = layer(**{name: value[:, 2:] for name, value in given.items()}, seed=2, state=state)
    joined = {name: torch.cat([first[name], second[name]], 1) for name in first}
    assert_close((joined, state), tuple(layer(**given, seed=2)))


def test_gaps_get_no_gradient_and_may_be_masked_or_left_out(layer, given):
    x, y, c = given.values()
    (loss := layer.loss(x, y, c, seed=0).loss).backward()
    assert ((y.grad == 0) == y.isnan()).all() and all(each.grad.isfinite().all() for each in layer.parameters())
    masked = np.ma.array(y.detach().nan_to_num(9).numpy(), mask=y.isnan()), np.ma.array(c.abs().numpy(), mask=c < 0)
    assert layer.loss(x, *masked, seed=0).loss == loss
    assert_close(layer(x, seed=0).outputs, layer(x, y * torch.nan, torch.full_like(c, -100), seed=0).outputs)
    assert layer.loss(x).loss == 0


def test_it_is_saved_with_its_imports(layer, given, tmp_path):
    expected = layer(**given, seed=4).outputs, layer.loss(**given, seed=4).loss
    assert_close(copy.deepcopy(layer).float()(**given, seed=4).outputs["h"], expected[0]["h"].float())
    torch.save((layer, given, expected), tmp_path / "saved.pt")
    code = (
        "import torch; layer, given, expected = torch.load('saved.pt', weights_only=False)\n"
        "torch.testing.assert_close((layer(**given, seed=4).outputs, layer.loss(**given, seed=4).loss), expected)"
    )
    elsewhere = {"RNNGEN_CACHE": str(tmp_path / "cache"), "PYTHONPATH": os.path.dirname(rnngen.__path__[0])}
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=os.environ | elsewhere).returncode == 0


@pytest.mark.parametrize("y", [[[1, None]], [np.ma.array([1, 7], mask=[0, 1])], np.array([[1, None]])])
def test_a_layer_reads_gaps_as_the_module_does(y):
    layer = rnngen.torch.Layer(rnngen.compile_text("y[t]: input | None\nseen = y + observed(y)\nreturn seen"))
    assert layer(y=y).outputs["seen"].tolist() == [[2, 0]]
