"""`torch.func`, and converted layers' higher derivatives, against the same on PyTorch's own operators."""

import copy
from unittest import mock

import pytest

import rnngen

torch = pytest.importorskip("torch")
nn, func = torch.nn, torch.func
assert_close = torch.testing.assert_close
pack_padded_sequence = nn.utils.rnn.pack_padded_sequence

CELL = """
x[t]: input[2]
W: param[2, 2]
h[t] = tanh(W @ h[t-1] + x[t])
return h
"""


def real(*shape):
    return torch.randn(shape, dtype=torch.float64)


def by_hand(W, x, h):
    steps = [h := torch.tanh(h @ W.T + step) for step in x.unbind(1)]
    return torch.stack(steps, 1), h


def scalar(function):
    return lambda *given: sum(result.sin().sum() for result in function(*given))


def along_cosines(function):
    return lambda *given: func.jvp(function, given, tuple(each.cos() for each in given))[1]


def over(function, *axes):
    """Under `vmap`, with three different members along each of these axes."""

    def mapped(*given):
        members = (a if at is None else torch.stack([a, a.cos(), -a], at) for a, at in zip(given, axes, strict=True))
        return func.vmap(function, axes)(*members)

    return mapped


ALL = 0, 1, 2
TRANSFORMS = {
    "grad": lambda f: func.grad(scalar(f), ALL),
    "jvp": along_cosines,
    "jacrev": lambda f: func.jacrev(f, ALL),
    "jacrev by the input": lambda f: func.jacrev(f, 1),
    "jacfwd": lambda f: func.jacfwd(f, ALL),
    "jacfwd by the state": lambda f: func.jacfwd(f, 2),
    "hessian": lambda f: func.hessian(scalar(f), ALL),
    "hessian by the input": lambda f: func.hessian(scalar(f), 1),
    "jacrev of jacrev": lambda f: func.jacrev(func.jacrev(scalar(f), ALL), ALL),
    "jacrev of jacfwd": lambda f: func.jacrev(func.jacfwd(scalar(f), ALL), ALL),
    "jvp of jvp": lambda f: along_cosines(along_cosines(f)),
    "grad of jvp": lambda f: func.grad(scalar(along_cosines(f)), ALL),
    "jvp of jvp of grad": lambda f: along_cosines(along_cosines(func.grad(scalar(f), ALL))),
    "vmap": lambda f: over(f, None, 2, None),
    "ensemble": lambda f: over(f, 1, None, 0),
    "per-sample gradients": lambda f: over(func.grad(scalar(f), ALL), None, 0, 0),
    "grad of vmap": lambda f: func.grad(scalar(over(f, None, 0, 1)), ALL),
    "grad of an ensemble": lambda f: func.grad(scalar(over(f, 0, 0, None)), ALL),
    "vmap of vmap": lambda f: over(over(f, None, 0, None), 0, None, 0),
    "vmap of jacrev": lambda f: over(func.jacrev(f, 2), None, 0, None),
    "vectorized hessian": lambda f: lambda *given: torch.autograd.functional.hessian(scalar(f), given, vectorize=True),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_matches_a_loop_in_pytorch(name):
    layer = rnngen.torch.Layer(rnngen.compile_text(CELL, "float64"))

    def compiled(W, x, h):
        outputs, state = func.functional_call(layer, {"W": W}, x, {"state": {"h": h}})
        return outputs["h"], state["h"]

    given = real(2, 2), real(3, 4, 2), real(3, 2)
    assert_close(*(TRANSFORMS[name](function)(*given) for function in (compiled, by_hand)), rtol=1e-9, atol=1e-9)


def test_vmap_over_lengths_labels_and_state(layer, draw):
    members = [draw() for _ in range(2)]
    members[1]["lengths"] = members[1]["lengths"].flip(0)

    def stacked(parts):
        if isinstance(parts[0], dict):
            return {name: stacked([part[name] for part in parts]) for name in parts[0]}
        return torch.stack(parts)

    def run(keywords):
        return layer(**keywords)._asdict()

    assert_close(func.vmap(run)(stacked(members)), stacked([run(member) for member in members]))


def test_members_share_a_call_and_are_refused_in_their_own_shapes():
    layer = rnngen.torch.Layer(rnngen.compile_text(CELL, "float64"))
    with mock.patch.object(rnngen.torch.operators, "_call", wraps=rnngen.torch.operators._call) as call:
        func.vmap(layer)(real(5, 3, 4, 2))
    assert call.call_count == 1
    with pytest.raises(ValueError, match=r"not \(4, 2\); for one sequence pass x\[None\]"):
        func.vmap(layer)(real(5, 4, 2))


def test_draws_follow_the_randomness_of_vmap():
    layer = rnngen.torch.Layer(rnngen.compile_text("x[t]: input\ny[t] = x[t] * noise()\nreturn y", "float64"))
    x = real(2, 3).expand(2, 2, 3)

    def both(x, **seed):
        slope, y = func.grad(lambda x: ((y := layer(x, **seed).outputs["y"]).sum(), y), has_aux=True)(x)
        return y, slope * x

    for randomness in ("same", "different"):
        y, again = func.vmap(both, randomness=randomness)(x)
        assert_close(y, again)
        assert torch.equal(*y) == (randomness == "same")
    assert_close(func.vmap(both)(x, seed=5)[0][1], both(x[1], seed=5)[0])
    with pytest.raises(RuntimeError, match="randomness"):
        func.vmap(both)(x)


# In each, the input is as wide as the output, so that the layers share their builds.
LAYERS = {
    "rnn": lambda: nn.RNN(3, 3, num_layers=2, bias=False),
    "gru": lambda: nn.GRU(3, 3, num_layers=2, batch_first=True),
    "lstm": lambda: nn.LSTM(4, 3, num_layers=2, proj_size=2, bidirectional=True),
}


def on_packed(layer):
    """The layer's results as a function of the input, the initial states and the parameters, and those."""
    x, names = real(4, 4, layer.input_size), [name for name, _ in layer.named_parameters()]
    final = layer(x)[1]
    states = [torch.randn_like(state) for state in (final if layer.mode == "LSTM" else [final])]

    def function(x, *others):
        hx, params = others[: len(states)], dict(zip(names, others[len(states) :], strict=True))
        packed = pack_padded_sequence(x, [2, 4, 1, 3], layer.batch_first, enforce_sorted=False)
        output, final = func.functional_call(layer, params, (packed, hx if layer.mode == "LSTM" else hx[0]))
        return output.data, *(final if layer.mode == "LSTM" else [final])

    return function, tuple(each.detach().requires_grad_() for each in (x, *states, *layer.parameters()))


@pytest.mark.parametrize("name", LAYERS)
def test_a_gradient_penalty_on_packed_input_matches_pytorch(name):
    original = LAYERS[name]().double()

    def penalised(layer):
        torch.manual_seed(1)
        function, tensors = on_packed(layer)
        (slope,) = torch.autograd.grad(scalar(function)(*tensors), tensors[0], create_graph=True)
        return torch.autograd.grad(slope.square().sum(), tensors)

    assert_close(penalised(rnngen.torch.convert(copy.deepcopy(original))), penalised(original), rtol=1e-9, atol=1e-9)


def test_gradgradcheck_on_packed_input_with_dropout():
    layer = rnngen.torch.convert(LAYERS["gru"]().double())
    layer.dropout = 0.3
    function, tensors = on_packed(layer)

    def seeded(*tensors):
        torch.manual_seed(1)
        return function(*tensors)

    assert torch.autograd.gradgradcheck(lambda x, h: seeded(x, h, *tensors[2:]), tensors[:2])


@pytest.mark.filterwarnings("error:There is a performance drop")
def test_transforms_of_a_converted_layer_on_packed_input():
    original = LAYERS["gru"]().double()
    converted = rnngen.torch.convert(copy.deepcopy(original))
    packed = pack_padded_sequence(real(3, 4, 3), [2, 4, 1], batch_first=True, enforce_sorted=False)

    def of(layer):
        return scalar(lambda data: ((results := layer(packed._replace(data=data)))[0].data, results[1]))

    expected = torch.autograd.functional.hessian(of(original), packed.data)
    assert_close(func.hessian(of(converted))(packed.data), expected)
    members = torch.stack([packed.data, packed.data.cos()])
    expected = torch.stack([torch.autograd.functional.jacobian(of(original), member) for member in members])
    assert_close(func.vmap(func.grad(of(converted)))(members), expected)
    function, tensors = on_packed(converted)  # which packs under the transform
    (expected,) = torch.autograd.grad(scalar(function)(*tensors), tensors[2])
    assert_close(func.grad(scalar(function), 2)(*(tensor.detach() for tensor in tensors)), expected)
