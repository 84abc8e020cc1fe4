"""The derivatives of both operators, in reverse and in forward mode.

Let `forward` be y = f(p), and `backward` g = J(p)^T u. The forward mode of the kernel gives (y, J(p) v) for (p, v), and
each rule below is a call of the two operators on that kernel or on the same one. So the rules apply to their own
results, to any order.

`torch.library.register_autograd` has no forward mode and does not work under `torch.func`. So this file takes its place
at the Autograd key, where PyTorch's own operators have their derivatives. Each transform passes there once, with the
tensors of its own level, and so do recorded graphs.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import Function, forward_ad

from rnngen.torch.operators import backward, blank_ticket, forward, library
from rnngen.torch.tangents import Call, moved_along

Run = Callable[[], list[Tensor]]
Derivatives = tuple[Tensor | None, ...]


class RnngenForward(Function):
    @staticmethod
    def forward(ctx: Any, run: Run, call: Call, *tensors: Tensor) -> tuple[Tensor, ...]:
        results = run()
        ctx.call, ctx.count = call, len(results)
        ctx.save_for_backward(*tensors, results[-1])
        ctx.save_for_forward(*tensors)
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *by_result: Tensor | None) -> Derivatives:
        *tensors, ticket = ctx.saved_tensors
        cotangents, wanted = _by_place(by_result), _places(ctx.needs_input_grad[2:])
        gradients = backward(*ctx.call, tensors, ticket, list(cotangents.values()), list(cotangents), wanted)
        return None, None, *_spread(gradients, wanted, len(tensors))

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Derivatives:
        with forward_ad._set_fwd_grad_enabled(True):  # see `_primals`
            moved, arguments = moved_along(ctx.call, _primals(ctx), _by_place(tangents[2:]))
            results = forward(*moved.call, arguments, False)
        return _spread([results[place] for place in moved.tangents.values()], list(moved.tangents), ctx.count)


class RnngenBackward(Function):
    @staticmethod
    def forward(
        ctx: Any, run: Run, details: tuple[Call, list[int], list[int]], *tensors_and_cotangents: Tensor
    ) -> tuple[Tensor, ...]:
        ctx.call, ctx.arrived, ctx.wanted = details
        ctx.count = len(tensors_and_cotangents) - len(ctx.arrived)
        ctx.save_for_backward(*tensors_and_cotangents)
        ctx.save_for_forward(*tensors_and_cotangents)
        ctx.set_materialize_grads(False)
        return tuple(run())

    @staticmethod
    def backward(ctx: Any, *by_gradient: Tensor | None) -> Derivatives:
        """With v for the cotangent of g, this is the gradient of v . g = u . J(p) v."""
        directions = {ctx.wanted[place]: v for place, v in _by_place(by_gradient).items()}
        if not directions:
            return (None,) * len(ctx.needs_input_grad)
        saved, wanted = ctx.saved_tensors, _places(ctx.needs_input_grad[2 : 2 + ctx.count])
        moved, arguments = moved_along(ctx.call, saved[: ctx.count], directions)
        *results, ticket = forward(*moved.call, arguments, bool(wanted))
        arrived, primals = [moved.tangents[place] for place in ctx.arrived], [moved.primals[place] for place in wanted]
        gradients = backward(*moved.call, arguments, ticket, saved[ctx.count :], arrived, primals) if wanted else []
        return None, None, *_spread(gradients, wanted, ctx.count), *(results[place] for place in arrived)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Derivatives:
        """Since Hessians are symmetric, the tangent of g is the gradient of u . J(p) dp + du . f(p)."""
        directions = _by_place(tangents[2 : 2 + ctx.count])
        changes = {ctx.arrived[place]: du for place, du in _by_place(tangents[2 + ctx.count :]).items()}
        with forward_ad._set_fwd_grad_enabled(True):  # see `_primals`
            saved = _primals(ctx)
            call, tensors, cotangents, wanted = ctx.call, saved[: ctx.count], changes, ctx.wanted
            if directions:
                moved, tensors = moved_along(call, tensors, directions)
                cotangents = {moved.results[place]: du for place, du in changes.items()}
                cotangents |= {moved.tangents[at]: u for at, u in zip(ctx.arrived, saved[ctx.count :], strict=True)}
                call, wanted = moved.call, [moved.primals[place] for place in wanted]
            return tuple(backward(*call, tensors, blank_ticket(), list(cotangents.values()), list(cotangents), wanted))


def _primals(ctx: Any) -> list[Tensor]:
    """The saved tensors, without the tangents of this level.

    PyTorch hides those from a `jvp` by turning forward mode off. But that would also drop the tangents of an outer
    `torch.func.jvp`, and give zeros for its derivative, so the rules turn it on again.
    """
    return [forward_ad.unpack_dual(tensor, level=0).primal for tensor in ctx.saved_tensors]


def _by_place(derivatives: Sequence[Tensor | None]) -> dict[int, Tensor]:
    return {place: each for place, each in enumerate(derivatives) if each is not None and each.is_floating_point()}


def _places(flags: Sequence[bool]) -> list[int]:
    return [place for place, flag in enumerate(flags) if flag]


def _spread(derivatives: Sequence[Tensor], places: Sequence[int], count: int) -> Derivatives:
    by_place = dict(zip(places, derivatives, strict=True))
    return tuple([by_place.get(place) for place in range(count)])


def _below_autograd(operator: Any, keys: Any, *arguments: Any) -> Run:
    """`Function` runs this with both modes off, and the transforms below this one need them as the caller had them."""
    reverse_mode, forward_mode = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

    def run() -> list[Tensor]:
        torch._C._set_grad_enabled(reverse_mode)  # `Function` restores both
        torch._C._set_fwd_grad_enabled(forward_mode)
        with torch._C._AutoDispatchBelowAutograd():
            return operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

    return run


def _applied(function: type[Function], *arguments: Any) -> list[Tensor]:
    """At the present level alone. `Function.apply` would go through all the transforms, as the dispatcher is doing.

    Calls without gradients come here too, since in a compiled graph Python cannot tell cheaply that none has a tangent.
    """
    apply = super(Function, function).apply  # type: ignore[misc]
    if not torch._C._are_functorch_transforms_active():
        return list(apply(*arguments))
    with enable_single_level_autograd_function():
        return list(apply(*arguments))


def _forward(
    keys: Any, kernel: str, dtype: torch.dtype, passed: str, tensors: list[Tensor], record: bool
) -> list[Tensor]:
    call = Call(kernel, dtype, passed)
    record = record or (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors))
    return _applied(RnngenForward, _below_autograd(forward, keys, *call, tensors, record), call, *tensors)


def _backward(
    keys: Any,
    kernel: str,
    dtype: torch.dtype,
    passed: str,
    tensors: list[Tensor],
    ticket: Tensor,
    cotangents: list[Tensor],
    arrived: list[int],
    wanted: list[int],
) -> list[Tensor]:
    call = Call(kernel, dtype, passed)
    run = _below_autograd(backward, keys, *call, tensors, ticket, cotangents, arrived, wanted)
    return _applied(RnngenBackward, run, (call, arrived, wanted), *tensors, *cotangents)


library.impl("forward", _forward, "Autograd", with_keyset=True)
library.impl("backward", _backward, "Autograd", with_keyset=True)
