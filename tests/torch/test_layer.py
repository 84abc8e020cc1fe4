"""`Layer` as an `nn.Module`: its values, its gradients, its copies and its refusals."""

import copy
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rnngen

torch = pytest.importorskip("torch")
prune = pytest.importorskip("torch.nn.utils.prune")
assert_close = torch.testing.assert_close
ROOT = Path(__file__).parents[2]


def as_numpy(value):
    return {name: as_numpy(v) for name, v in value.items()} if isinstance(value, dict) else value.detach().numpy()


def gradients(layer, result, **options):
    return torch.autograd.grad(result.outputs["g"].square().sum(), list(layer.parameters()), **options)


def test_values_are_those_of_the_module(model, layer, draw):
    keywords = draw()
    expected = model.forward(as_numpy(layer.state_dict()), **as_numpy(keywords))
    for ours, theirs in zip(layer(**keywords), expected, strict=True):
        assert_close(as_numpy(ours), theirs, rtol=1e-12, atol=1e-12)


def test_names_are_the_files_and_fixed_values_are_buffers(layer):
    assert [name for name, _ in layer.named_parameters()] == ["U", "train", "W", "h0", "gain"]
    assert [name for name, _ in layer.named_buffers()] == ["A", "type"]
    assert layer.gain.shape == () and layer.gain == 0.5
    assert not layer.train(False).training


@pytest.mark.parametrize("method", ["forward", "loss"])
@pytest.mark.parametrize("entries", [(), ("h", "g")])
def test_gradcheck(layer, draw, method, entries):
    keywords = draw()
    keywords["state"] = {name: keywords["state"][name] for name in entries}

    def results(*_tensors):  # gradcheck changes them in place
        first, state = getattr(layer, method)(**keywords)
        return *(first.values() if method == "forward" else [first]), state["h"], state["g"]

    tensors = (*layer.parameters(), keywords["x"], keywords["m"], keywords["y"], *keywords["state"].values())
    assert torch.autograd.gradcheck(results, tensors)


def test_loss_and_its_gradients_are_those_of_the_module(model, layer, draw):
    keywords = draw()
    expected = model.loss_and_grad(as_numpy(layer.state_dict()), **as_numpy(keywords))
    loss, state = layer.loss(**keywords)
    loss.backward()
    assert loss.item() == pytest.approx(expected.loss, rel=1e-12)
    assert_close(as_numpy({name: p.grad for name, p in layer.named_parameters()}), expected.grads)
    assert_close(as_numpy(state), expected.state)


def test_edits_in_place_are_seen(layer, draw):
    keywords = draw()
    before = layer(**keywords).outputs["g"]
    layer.W.data.mul_(2)
    changed = layer(**keywords).outputs["g"]
    layer.W.data = layer.W.data / 2
    assert not torch.equal(changed, before)
    assert torch.equal(layer(**keywords).outputs["g"], before)


def test_calls_do_not_disturb_each_other_and_backward_can_run_twice(layer, draw):
    a, b = draw(), draw()
    alone = gradients(layer, layer(**a))
    first = layer(**a)
    gradients(layer, layer(**b))
    layer(**b)
    assert_close(gradients(layer, first, retain_graph=True), alone, rtol=0, atol=0)
    assert_close(gradients(layer, first), alone, rtol=0, atol=0)


def test_an_output_may_be_changed_in_place(layer, draw):
    keywords = draw()
    expected = gradients(layer, layer(**keywords))
    result = layer(**keywords)
    result.outputs["g"].mul_(2)
    assert_close(gradients(layer, result), [4 * gradient for gradient in expected])


def test_other_forms_of_an_input_give_the_same(layer, draw):
    keywords = draw()
    x, w, m, _, lengths, state = keywords.values()
    expected = layer(**keywords)
    strided = x.transpose(0, 1).contiguous().transpose(0, 1)
    assert_close(layer(strided, w.int(), m.tolist(), lengths=lengths.tolist(), state=as_numpy(state)), expected)
    assert_close(layer(x.float(), w.float(), m, None, lengths=lengths, state=state), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("split", [list, lambda m: [tuple(row) for row in m]])
def test_tensors_in_a_list_keep_their_gradients(layer, draw, split):
    keywords = draw()
    m = keywords.pop("m")
    assert_close(*(torch.autograd.grad(layer(m=form, **keywords).outputs["g"].sum(), m) for form in (split(m), m)))


@pytest.mark.parametrize(("batch", "steps"), [(0, 4), (3, 0)])
def test_empty_batches(layer, draw, batch, steps):
    result = layer(**draw(batch, steps))
    assert result.outputs["g"].shape == (batch, steps, 3)
    assert not any(gradient.any() for gradient in gradients(layer, result))


def test_follows_a_change_of_precision(layer, draw):
    keywords = draw()
    expected = layer(**keywords).outputs["g"]
    assert_close(layer.float()(**keywords).outputs["g"], expected.float())
    assert layer.double()(**keywords).outputs["g"].dtype == torch.float64
    with pytest.raises(TypeError, match=r"float32 or float64, not torch\.bfloat16"):
        layer.bfloat16()(**keywords)


def test_the_seed_decides_the_initial_values(model):
    torch.manual_seed(1)
    first, second = rnngen.torch.Layer(model), rnngen.torch.Layer(model)
    assert not torch.equal(first.W, second.W)
    torch.manual_seed(1)
    second.reset_parameters()
    assert torch.equal(first.W, second.W) and not torch.equal(first.A, second.A)


def test_state_dict_functional_call_and_deepcopy(model, layer, draw):
    keywords, other, twin = draw(), rnngen.torch.Layer(model), copy.deepcopy(layer)
    expected = layer(**keywords)
    assert_close(torch.func.functional_call(other, layer.state_dict(), kwargs=keywords), expected)
    other.load_state_dict(layer.state_dict())
    layer.W.data.zero_()
    assert_close(other(**keywords), expected)
    assert_close(twin(**keywords), expected)


def test_parametrizations_are_followed(layer, draw):
    keywords, plain = draw(), copy.deepcopy(layer)
    torch.nn.utils.parametrize.register_parametrization(layer, "W", torch.nn.Tanh())
    plain.W.data.tanh_()
    assert_close(layer(**keywords), plain(**keywords))


@pytest.mark.filterwarnings("ignore")  # that weight_norm is deprecated
@pytest.mark.parametrize(
    "rewrite",
    [
        lambda layer: prune.l1_unstructured(layer, "W", 0.5),
        lambda layer: torch.nn.utils.weight_norm(layer, "W"),
        lambda layer: torch.nn.utils.spectral_norm(layer, "W"),
    ],
)
def test_the_loss_follows_weights_that_a_hook_computes(layer, draw, rewrite):
    keywords = draw()
    rewrite(layer).eval()
    for parameter in layer.parameters():
        parameter.data.add_(0.5)
    loss = layer.loss(**keywords).loss
    layer(**keywords)  # which runs the hooks
    assert loss == layer.loss(**keywords).loss


def test_saved_layers_load_in_a_fresh_process_with_an_empty_cache(layer, draw, tmp_path):
    keywords = draw()
    gru, x = rnngen.torch.convert(torch.nn.GRU(3, 3).double()), torch.randn(4, 2, 3).double()
    torch.save((layer, keywords, layer(**keywords)), tmp_path / "layer.pt")
    (tmp_path / "gru.pickle").write_bytes(pickle.dumps((gru, x, gru(x)[0].detach())))
    script = """if True:
        import copy, pickle, torch
        layer, keywords, expected = torch.load("layer.pt", weights_only=False)
        torch.testing.assert_close(copy.deepcopy(layer)(**keywords), expected)
        gru, x, expected = pickle.load(open("gru.pickle", "rb"))
        torch.testing.assert_close(gru(x)[0], expected)
    """
    environment = os.environ | {"RNNGEN_CACHE": str(tmp_path / "cache"), "PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert any((tmp_path / "cache").glob("torch_gru_*"))


def test_a_path_or_a_module_with_constants_and_no_input_per_step(tmp_path):
    path = tmp_path / "decay.rnn"
    path.write_text("k = 1\nrate: param = 0.5\nh[0] = k\nh[t] = rate * h[t-1]\nreturn h\n", "utf-8")
    by_path = rnngen.torch.Layer(path, k=8)
    by_module = rnngen.torch.Layer(rnngen.compile(path, k=8), dtype=torch.float32, k=8)
    traced = torch.compile(by_path, fullgraph=True, backend="aot_eager")
    for layer in (by_path, by_module, traced):
        with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):  # T is a value of `lengths`
            h = layer(lengths=torch.tensor([3, 1])).outputs["h"]
        assert h.tolist() == [[4, 2, 1], [4, 0, 0]]
        assert torch.autograd.grad(h.sum(), layer.rate)[0] == 8 + 8 + 6 + 8
    assert repr(by_path) == "Layer('decay', k=8)"
    with pytest.raises(ValueError, match="decay defines no loss"):
        by_path.loss(lengths=[1])


def test_a_model_without_parameters():
    layer = rnngen.torch.Layer(rnngen.compile_text("x[t]: input\nh[t] = h[t-1] + x[t]\nreturn h"))
    x = torch.ones(1, 3, requires_grad=True)
    layer(x).outputs["h"].sum().backward()
    assert x.grad.tolist() == [[3, 2, 1]]


def test_a_name_that_the_module_needs_is_refused():
    with pytest.raises(rnngen.ModelError, match="'training'; rename that parameter"):
        rnngen.torch.Layer(rnngen.compile_text("x[t]: input\ntraining: param\nh[t] = training * x[t]\nreturn h"))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": torch.zeros(3, 4, 2, device="meta")}, RuntimeError, "CPU only, but input x is on meta"),
        ({"x": torch.zeros(3, 4, 5)}, ValueError, r"input x must have shape \(3, 4, 2\), not \(3, 4, 5\)"),
        ({"x": torch.zeros(3, 4, 2, dtype=torch.cfloat)}, TypeError, "input x must be a dense tensor of real"),
        ({"x": "text"}, TypeError, "input x must be a tensor"),
        ({"m": np.ma.masked_equal(np.eye(3), 1)}, TypeError, "input m .* has masked entries"),
        ({"state": {"g": list(np.ma.masked_equal(np.eye(3), 1))}}, TypeError, "state g .* has masked entries"),
        ({"m": None}, TypeError, "input m is missing"),
        ({"z": np.zeros(1)}, ValueError, "no input 'z'; it has: x, w, m, y"),
        ({"w": torch.full((3, 4), 4)}, ValueError, r"input w\[0, 0\] is 4"),
        ({"lengths": [1, 2.5, 0]}, ValueError, r"lengths\[1\] is 2.5"),
        ({"state": {"g": torch.zeros(7, 3)}}, ValueError, r"state g must have shape \(3, 3\), not \(7, 3\)"),
        ({"state": {"c": torch.zeros(3, 3)}}, ValueError, "no state 'c'"),
        ({"state": torch.zeros(3, 3)}, TypeError, "state must be a dict"),
    ],
)
def test_bad_arguments_are_named(layer, draw, change, error, message):
    with pytest.raises(error, match=message):
        layer(**draw() | change)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "awkward",
    [lambda a: a[::-1].copy()[::-1], lambda a: a.astype(">f8"), lambda a: np.broadcast_to(a, a.shape)],
    ids=["reversed", "big-endian", "read-only"],
)
def test_any_numpy_array_gives_the_result_of_a_clean_copy(layer, draw, awkward):
    keywords = draw()
    assert_close(layer(**keywords | {"x": awkward(as_numpy(keywords["x"]))}), layer(**keywords))


def test_rnngen_alone_does_not_import_torch():
    script = "import sys, rnngen; rnngen.compile; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
