"""Both operators under `vmap`.

A kernel has one set of parameters for a batch, and sums their gradients over it. So the members of a `vmap` join into
one batch where they share the parameters and no gradient by those is wanted. Otherwise each has a call of its own.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from rnngen.torch.kernel import compiled
from rnngen.torch.operators import backward, blank_ticket, forward, library

Axes = Sequence[int | None]  # where each tensor has its members, if it has any
Run = Callable[[list[Tensor]], list[Tensor]]


def _forward(size: int, axes: Any, *arguments: Any) -> tuple[list[Tensor], Axes]:
    kernel, dtype, passed, tensors, _ = arguments

    def run(given: list[Tensor]) -> list[Tensor]:
        return forward(kernel, dtype, passed, given, False)[:-1]

    shared = len(compiled(kernel, dtype).spec.params)
    results = _joined(run, size, tensors, axes[3], shared)
    if results is None:
        results = _one_by_one(run, size, tensors, axes[3])
    # `backward` may divide the members otherwise, so no tape would suit it.
    return [*results, blank_ticket()], [*(0 for _ in results), None]


def _backward(size: int, axes: Any, *arguments: Any) -> tuple[list[Tensor], Axes]:
    kernel, dtype, passed, tensors, ticket, cotangents, arrived, wanted = arguments

    def run(ticket: Tensor, given: list[Tensor]) -> list[Tensor]:
        return backward(kernel, dtype, passed, given[: len(tensors)], ticket, given[len(tensors) :], arrived, wanted)

    shared = len(compiled(kernel, dtype).spec.params)
    given, own_axes, results = [*tensors, *cotangents], [*axes[3], *axes[5]], None
    if all(place >= shared for place in wanted):
        results = _joined(functools.partial(run, blank_ticket()), size, given, own_axes, shared)
    if results is None:  # if the ticket has a tape, only the cotangents differ, and it serves all members
        results = _one_by_one(functools.partial(run, ticket), size, given, own_axes)
    return results, [0] * len(results)


def _joined(run: Run, size: int, tensors: list[Tensor], axes: Axes, shared: int) -> list[Tensor] | None:
    """None unless the first `shared` tensors have no members, and all others have one number of sequences.

    That keeps apart the members of a model that draws, whose mode is a scalar and whose draws depend on the row.
    """
    own = [_members_first(*pair, size) for pair in zip(tensors[shared:], axes[shared:], strict=True)]
    leading = own[0].shape[:2]
    if any(axis is not None for axis in axes[:shared]) or any(t.dim() < 2 or t.shape[:2] != leading for t in own):
        return None
    try:
        results = run([*tensors[:shared], *(tensor.flatten(0, 1) for tensor in own)])
    except ValueError:  # a member's own call words the fault in the shapes that the caller sees
        return None
    return [result.unflatten(0, leading) for result in results]


def _one_by_one(run: Run, size: int, tensors: list[Tensor], axes: Axes) -> list[Tensor]:
    if size == 0:
        raise ValueError("this vmap calls an rnngen layer for each member, so it needs at least one")
    parts = [[each] * size if axis is None else each.unbind(axis) for each, axis in zip(tensors, axes, strict=True)]
    results = [run(list(member)) for member in zip(*parts, strict=True)]
    return [torch.stack(members) for members in zip(*results, strict=True)]


def _members_first(tensor: Tensor, axis: int | None, size: int) -> Tensor:
    return tensor.expand(size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)


def _under_vmap(rule: Any, info: Any, axes: Any, *arguments: Any) -> tuple[list[Tensor], Axes]:
    return rule(info.batch_size, axes, *arguments)


def _under_older_vmap(rule: Any, *arguments: Any) -> list[Tensor]:
    """`is_grads_batched=True`, `vectorize=True` and `gradcheck` use an older `vmap`, which has no public interface."""
    tensors = [part for each in arguments if isinstance(each, list) for part in each if isinstance(part, Tensor)]
    innermost = torch._C._vmapmode_increment_nesting() - 1
    torch._C._vmapmode_decrement_nesting()

    def members(tensor: Tensor, level: int) -> Tensor:
        """Along the first axis, which is empty if the tensor has none at this level."""
        return torch._remove_batch_dim(tensor, level, 0, 0)

    level, size = max((at, n) for at in range(innermost + 1) for each in tensors if (n := len(members(each, at))))

    def opened(part: Any) -> tuple[Any, int | None]:
        return (found, 0) if isinstance(part, Tensor) and len(found := members(part, level)) else (part, None)

    plain, axes = list(arguments), {}
    for place, each in enumerate(arguments):
        if isinstance(each, list):
            pairs = [opened(part) for part in each]
            plain[place], axes[place] = [part for part, _ in pairs], [axis for _, axis in pairs]
    results, result_axes = rule(size, axes, *plain)
    return [
        result if axis is None else torch._add_batch_dim(result, axis, level)
        for result, axis in zip(results, result_axes, strict=True)
    ]


for _operator, _rule in ((forward, _forward), (backward, _backward)):
    torch.library.register_vmap(_operator, functools.partial(_under_vmap, _rule), lib=library)
    library.impl(_operator, functools.partial(_under_older_vmap, _rule), "Batched")
