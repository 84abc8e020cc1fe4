"""Second derivatives and forward mode of a `Layer`, against finite differences."""

import pytest

import rnngen

torch = pytest.importorskip("torch")
func = torch.func

SMALL = """
k = 1
x[t]: input
w: param = 0.7
h[t] = sin(w * h[t-1] + k * x[t])
return h
"""
HMM = """
x[t]: input
A: param[2, 2]
centre: param[2] = normal(1)
P = exp(A) / sum(exp(A), axis=1)[:, None]
alpha[t] = (P.T @ alpha[t-1]) * exp(-(x[t] - centre)**2 / 2)
alpha[0] = 1 / 2
loss = -log(sum(alpha[T]))
return alpha
"""
CHANCE = """
x[t]: input[2]
y[t]: input[2] | None
unseen[t]: input | None
E: param[4, 2]
h[t] = tanh(dropout(x[t], 0.5) * h[t-1] + E[drawn[t-1]] + y[t] + unseen[t] + noise(2) / t)
drawn[t] = sample(E @ h[t])
late[t] = late[t-1] + h[t]  # a state that only the loss reads
loss[t] = sum(late[t])
return drawn, h
"""


def as_function(layer, keywords):
    """The real results as a function of the parameters, the real inputs and the real state, and those."""
    params, state = dict(layer.named_parameters()), keywords.get("state", {})
    groups = [
        {name: value for name, value in group.items() if getattr(value, "requires_grad", False)}
        for group in (params, keywords, state)
    ]

    def function(*tensors):
        given = iter(tensors)
        own_params, inputs, own_state = ({name: next(given) for name in group} for group in groups)
        outputs, final = func.functional_call(layer, own_params, (), keywords | inputs | {"state": state | own_state})
        return tuple(result for result in (*outputs.values(), *final.values()) if result.is_floating_point())

    return function, tuple(value for group in groups for value in group.values())


def check_two_orders(function, tensors):
    both = {"fast_mode": True, "check_batched_grad": True, "atol": 1e-7, "rtol": 1e-5}
    assert torch.autograd.gradcheck(function, tensors, check_forward_ad=True, check_batched_forward_grad=True, **both)
    assert torch.autograd.gradgradcheck(function, tensors, check_fwd_over_rev=True, **both)


def on_a_plane(function, tensors):
    """As a function of two numbers that move all tensors at once, so that one build of the forward mode serves."""
    directions = [0.1 * torch.randn(*tensor.shape, 2, dtype=torch.float64) for tensor in tensors]

    def moved(at):
        return function(*(tensor.detach() + along @ at for tensor, along in zip(tensors, directions, strict=True)))

    return moved, (torch.zeros(2, dtype=torch.float64, requires_grad=True),)


@pytest.mark.parametrize("entries", ["w h g", "g", ""])
def test_two_orders_by_everything(layer, draw, entries):
    keywords = draw()
    keywords["state"] = {name: keywords["state"][name] for name in entries.split()}
    check_two_orders(*as_function(layer, keywords))


class Losing(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, **keywords):
        loss, state = self.layer.loss(**keywords)
        return {"loss": loss}, state


def real(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def test_the_loss_of_a_model_with_a_scaled_state():
    layer = rnngen.torch.Layer(rnngen.compile_text(HMM, "float64"))
    state = {"alpha": torch.rand(3, 2, dtype=torch.float64, requires_grad=True)}
    # At 30, alpha falls to about 1e-1000, so only its scale keeps the loss and the derivatives finite.
    for keywords in ({"x": real(3, 6), "lengths": [6, 1, 0], "state": state}, {"x": real(3, 6) + 30}):
        check_two_orders(*on_a_plane(*as_function(Losing(layer), keywords)))


def test_draws_gaps_and_indices():
    layer = rnngen.torch.Layer(rnngen.compile_text(CHANCE, "float64"))
    y = real(3, 4, 2).detach()
    y[:, 1, 0] = torch.nan
    keywords = {"x": real(3, 4, 2), "y": y.requires_grad_(), "lengths": [4, 2, 3]}
    state = {"t": torch.tensor([3, 0, 1]), "drawn": torch.tensor([2, -1, 0]), "h": real(3, 2), "late": real(3, 2)}
    check_two_orders(*on_a_plane(*as_function(layer, keywords | {"state": state, "seed": 3})))
    function, at = on_a_plane(*as_function(layer, keywords))

    def seeded(at):  # a derivative that drew again would find the generator elsewhere
        torch.manual_seed(1)
        return function(at)

    assert torch.autograd.gradgradcheck(seeded, at, check_fwd_over_rev=True)


def test_a_third_derivative():
    layer = rnngen.torch.Layer(rnngen.compile_text(SMALL, "float64"))
    function, tensors = on_a_plane(*as_function(layer, {"x": real(2, 3), "state": {"h": real(2)}}))
    cotangents = [real(*result.shape) for result in function(*tensors)]

    def gradient(*given):
        own, by_results = given[: len(tensors)], given[len(tensors) :]
        return torch.autograd.grad(function(*own), own, by_results, create_graph=True)

    assert torch.autograd.gradgradcheck(gradient, (*tensors, *cotangents), check_undefined_grad=False)


def test_a_fixed_value_has_no_derivative(layer, draw):
    keywords = draw()

    def total(fixed):
        return func.functional_call(layer, {"A": fixed}, (), keywords).outputs["s"].sum()

    for transform in (func.grad, func.jacfwd):
        with pytest.raises(RuntimeError, match="A is fixed"):
            transform(total)(layer.A)


def test_only_a_higher_derivative_builds_the_forward_mode(monkeypatch):
    layer, x = rnngen.torch.Layer(rnngen.compile_text(SMALL, "float64", k=2)), real(2, 3)
    monkeypatch.setattr(rnngen.torch.kernel, "compile_source", None)
    (slope,) = torch.autograd.grad(layer(x).outputs["h"].sum(), x, create_graph=True)
    func.vmap(func.grad(lambda x: layer(x[None]).outputs["h"].sum()))(x)
    with pytest.raises(TypeError, match="not callable"):
        slope.sum().backward()
