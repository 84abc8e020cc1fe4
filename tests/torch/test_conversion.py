"""Converted layers against PyTorch's own, for each option and each form of input."""

import copy
import pickle

import pytest

import rnngen

torch = pytest.importorskip("torch")
nn = torch.nn
assert_close = torch.testing.assert_close

# Where the input is as wide as the output, all the layers share one build.
LAYERS = {
    "tanh": lambda **more: nn.RNN(3, 3, num_layers=2, **more),
    "relu, both ways, no bias": lambda **more: nn.RNN(6, 3, 2, "relu", bias=False, bidirectional=True, **more),
    "gru, dropout": lambda **more: nn.GRU(19, 3, num_layers=3, dropout=0.5, **more).eval(),
    "gru, both ways, no bias": lambda **more: nn.GRU(2, 17, bias=False, bidirectional=True, **more),
    "lstm": lambda **more: nn.LSTM(3, 3, num_layers=2, **more),
    "lstm, projected, both ways": lambda **more: nn.LSTM(4, 5, 2, proj_size=2, bidirectional=True, **more),
    "lstm, projected, no bias": lambda **more: nn.LSTM(3, 4, proj_size=1, bias=False, **more),
}
LENGTHS = {"packed": [5, 3, 3, 1], "packed, unsorted": [2, 5, 1, 4]}


def small_gru(kind=nn.GRU, **options):
    return kind(3, 3, dtype=torch.float64, **options)


def sequences(*shape):
    return torch.randn(shape or (5, 4, 3), dtype=torch.float64, requires_grad=True)


def results_and_gradients(layer, form, x, initial):
    given = x
    if form in LENGTHS:
        given = nn.utils.rnn.pack_padded_sequence(x, LENGTHS[form], layer.batch_first, enforce_sorted=form == "packed")
    hx = tuple(initial) if len(initial) == 2 else next(iter(initial), None)
    output, final = layer(given, hx)
    parts = [output.data if form in LENGTHS else output, *(final if layer.mode == "LSTM" else [final])]
    total = sum((part * torch.arange(part.numel()).view(part.shape).cos()).sum() for part in parts)
    return output, final, torch.autograd.grad(total, [x, *initial, *layer.parameters()])


@pytest.mark.parametrize("with_state", [False, True])
@pytest.mark.parametrize("form", ["batched", "unbatched", *LENGTHS])
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_matches_pytorch(name, batch_first, form, with_state, runs_on_kernels):
    original = LAYERS[name](batch_first=batch_first, dtype=torch.float64)
    converted = rnngen.torch.convert(copy.deepcopy(original))
    x = sequences(*((5,) if form == "unbatched" else (4, 5) if batch_first else (5, 4)), original.input_size)
    final = original(x)[1]
    initial = [sequences(*state.shape) for state in (final if original.mode == "LSTM" else [final]) if with_state]
    ours, theirs = (results_and_gradients(layer, form, x, initial) for layer in (converted, original))
    assert runs_on_kernels(converted, x)
    assert type(ours[0]) is type(theirs[0])
    assert_close(ours, theirs, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("with_state", [False, True])
@pytest.mark.parametrize("name", ["tanh", "gru, both ways, no bias", "lstm, projected, both ways"])
def test_very_uneven_lengths(name, with_state, monkeypatch):
    lengths = [2] * 150 + [130, 40] + [1] * 150 + [50, 14, 3]
    monkeypatch.setitem(LENGTHS, "uneven", lengths)
    original = LAYERS[name](dtype=torch.float64)
    x = sequences(130, len(lengths), original.input_size)
    final = original(x[:1])[1]
    initial = [sequences(*state.shape) for state in (final if original.mode == "LSTM" else [final]) if with_state]
    layers = rnngen.torch.convert(copy.deepcopy(original)), original
    assert_close(*(results_and_gradients(layer, "uneven", x, initial) for layer in layers), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize(
    "lengths", [[2000] + [5] * 255, [5000 // n for n in range(1, 3000)], [*range(300, 0, -1)], [1]]
)
def test_padding_follows_the_real_steps(lengths):
    from rnngen.torch.packing import batches_of

    packed = nn.utils.rnn.pack_sequence([torch.randn(length, 1) for length in lengths])
    batches = batches_of(packed.batch_sizes)
    padded = batches.pad(packed.data)
    assert sum(map(torch.numel, padded)) <= 3 * sum(lengths) + 2048
    assert sum(part.shape[1] for part in padded) <= 1.5 * lengths[0]
    assert batches.lengths.tolist() == lengths and torch.equal(batches.pack(padded), packed.data)


def test_float32():
    original, x = nn.GRU(3, 3), torch.randn(5, 4, 3, requires_grad=True)
    converted = rnngen.torch.convert(copy.deepcopy(original))
    assert_close(*(results_and_gradients(layer, "batched", x, []) for layer in (converted, original)))
    assert_close(converted.double()(x.double()), original.double()(x.double()))


def test_dropout_has_pytorchs_distribution():
    original = small_gru(num_layers=3, dropout=0.3)
    x = sequences(3, 1, 3).expand(3, 20_000, 3)
    with torch.no_grad():
        (ours, final), (theirs, expected) = (layer(x) for layer in (rnngen.torch.convert(original), original))
    assert_close(final[0], expected[0])  # the input is not dropped
    assert torch.equal(ours[-1], final[-1])  # nor the output
    assert ((ours.mean(1) - theirs.mean(1)).abs() < 5 * theirs.std(1) * (2 / 20_000) ** 0.5).all()
    assert_close(ours.std(1), theirs.std(1), rtol=0.05, atol=0)


def test_a_lone_layer_keeps_its_interface_and_shares_its_parameters(runs_on_kernels):
    original = LAYERS["lstm, projected, both ways"](dtype=torch.float64)
    converted = rnngen.torch.convert(original)
    assert type(converted) is nn.LSTM and not runs_on_kernels(original, sequences(5, 3, 4))
    assert list(converted.state_dict()) == list(original.state_dict())
    assert all(ours is theirs for ours, theirs in zip(converted.parameters(), original.parameters(), strict=True))
    assert (converted.hidden_size, converted.proj_size, converted.extra_repr()) == (5, 2, original.extra_repr())
    converted.flatten_parameters()
    output, (h, _) = converted(input=sequences(5, 3, 4), hx=None)
    assert output.view(15, 4).requires_grad and not h.detach_().requires_grad
    assert rnngen.torch.convert(converted) is converted


def test_inside_a_module_with_an_optimiser_and_a_hook_from_before(runs_on_kernels):
    shared, x = small_gru(), sequences()
    model = nn.ModuleDict({"a": shared, "deep": nn.ModuleList([nn.Linear(1, 1), shared])})
    twin, keys, seen = copy.deepcopy(model), list(model.state_dict()), []
    optimisers = [torch.optim.SGD(each.parameters(), lr=0.1) for each in (model, twin)]
    shared.register_forward_hook(lambda module, *_: seen.append(module))
    assert rnngen.torch.convert(model) is model
    for each, optimiser in zip((model, twin), optimisers, strict=True):
        each["deep"][1](each["a"](x)[0])[0].sum().backward()
        optimiser.step()
    assert seen == [model["a"], model["a"]] and runs_on_kernels(model["a"], x)
    assert list(model.state_dict()) == keys
    assert_close(model.state_dict(), twin.state_dict())


class Doubled(nn.GRU):
    def forward(self, x):
        return 2 * super().forward(x)[0]


class Described(nn.GRU):
    def describe(self):
        return f"{self.hidden_size} units"


def test_a_forward_of_its_own_is_left_with_a_warning():
    model = nn.ModuleDict({"subclass": small_gru(Doubled), "patched": small_gru()})
    model["patched"].forward = lambda x: x
    with pytest.warns(UserWarning, match="has a forward of its own") as caught:
        rnngen.torch.convert(model)
    assert [str(warning.message).split()[0] for warning in caught] == ["subclass", "patched"]
    x = sequences()
    assert model["patched"](x) is x
    assert_close(model["subclass"](x), Doubled.forward(model["subclass"], x))


class OwnCell(nn.GRUCell):
    pass


LEFT = {
    "LSTMCell takes one step a call": lambda: nn.LSTMCell(3, 3),
    "RNNCell takes one step a call": lambda: nn.RNNCell(3, 3),
    "OwnCell takes one step a call": lambda: OwnCell(3, 3),
    "GRU is a torch.ao.nn.quantized.dynamic": lambda: torch.ao.nn.quantized.dynamic.GRU(3, 3),
    "LSTM is a torch.ao.nn.quantizable": lambda: torch.ao.nn.quantizable.LSTM(3, 3),
    "LSTM is already TorchScript": lambda: torch.jit.script(nn.LSTM(3, 3)),
}


@pytest.mark.filterwarnings("ignore")  # PyTorch's, about tools that it deprecates
@pytest.mark.parametrize("message", LEFT)
def test_each_recurrent_module_that_is_left_gets_one_warning(message, runs_on_kernels):
    left, (kind, reason) = LEFT[message](), message.split(" ", 1)
    model = nn.ModuleDict({"gru": small_gru(), "deep": nn.Sequential(left)})
    for module, name in ((left, kind), (model, rf"deep\.0 \({kind}\)")):
        with pytest.warns(UserWarning, match=f"^{name} {reason}.*, so it was not converted$") as caught:
            assert rnngen.torch.convert(module) is module
        assert [warning.filename for warning in caught] == [__file__]
    assert runs_on_kernels(model["gru"], sequences())


@pytest.mark.filterwarnings("error")
def test_warns_if_it_finds_nothing_but_not_if_all_is_compiled(layer):
    holder = nn.Linear(1, 1)
    holder.unregistered = [small_gru()]
    with pytest.warns(UserWarning, match="^Linear has no .* so nothing was converted"):
        rnngen.torch.convert(holder)
    for compiled in (layer, rnngen.torch.convert(small_gru())):
        rnngen.torch.convert(nn.Sequential(compiled))


def test_any_other_subclass_keeps_its_methods(runs_on_kernels):
    original, x = small_gru(Described), sequences()
    expected = original(x)
    converted = pickle.loads(pickle.dumps(rnngen.torch.convert(original)))
    assert runs_on_kernels(converted, x)
    assert isinstance(converted, Described) and converted.describe() == "3 units"
    assert_close(converted(x), expected)


def test_parametrized_weights(runs_on_kernels):
    original, x = nn.utils.parametrizations.weight_norm(small_gru(), "weight_hh_l0"), sequences()
    expected = results_and_gradients(original, "batched", x, [])
    converted = rnngen.torch.convert(nn.ModuleList([original]))[0]
    assert runs_on_kernels(converted, x)
    assert_close(results_and_gradients(converted, "batched", x, []), expected)
    nn.utils.parametrize.remove_parametrizations(converted, "weight_hh_l0")
    assert_close(converted(x), expected[:2])


def test_a_failure_changes_nothing(runs_on_kernels):
    model = nn.ModuleList([small_gru(), small_gru().half()])
    with pytest.raises(TypeError, match=r"not torch\.float16"):
        rnngen.torch.convert(model)
    assert not runs_on_kernels(model[0], sequences())


@pytest.mark.parametrize(
    ("x", "hx", "message"),
    [
        (sequences(5, 4, 2), None, "input_size"),
        (sequences(1, 5, 4, 3), None, "2D or 3D"),
        (sequences().float(), None, "dtype"),
        (sequences(), sequences(1, 7, 3), r"\(1, 4, 3\)"),
        (sequences(), sequences(4, 3), "3"),
        (sequences(5, 3), sequences(1, 1, 3), "2-D"),
    ],
)
def test_refuses_what_pytorch_does(x, hx, message):
    original = small_gru()
    with pytest.raises((ValueError, RuntimeError)) as theirs:
        original(x, hx)
    with pytest.raises(theirs.type, match=message):
        rnngen.torch.convert(original)(x, hx)


def test_torch_compile():
    original, x = LAYERS["lstm"](dtype=torch.float64), sequences()
    converted, expected = rnngen.torch.convert(original), results_and_gradients(original, "batched", x, [])
    for whole in (False, True):
        torch.compiler.reset()
        with torch._dynamo.config.patch(allow_rnn=whole):
            compiled = torch.compile(converted, fullgraph=whole, backend="aot_eager")
            assert_close(results_and_gradients(compiled, "batched", x, []), expected)
