"""Second derivatives and forward mode of a `Layer`, against finite differences."""

import pytest

import rnngen

torch = pytest.importorskip("torch")
assert_close = torch.testing.assert_close
forward_ad, func = torch.autograd.forward_ad, torch.func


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


@pytest.mark.parametrize("entries", ["w h g", "g", ""])
def test_two_orders_by_everything(layer, draw, entries):
    keywords = draw()
    keywords["state"] = {name: keywords["state"][name] for name in entries.split()}
    check_two_orders(*as_function(layer, keywords))
