"""The `torch.library` operators `rnngen::forward` and `rnngen::backward`, which serve every model.

Both take a kernel's key and one list of tensors: the parameters, and then those that the words of `passed`
name, such as "x state.h lengths". `forward` returns the outputs, the final state and a ticket.

The ticket stands for the tape, whose size cannot be known while tracing. It is a one-byte tensor whose memory
owns the pullback, so the tape lives exactly as long as autograd keeps the ticket. It is only a short cut: given
a copy of a ticket, as a saved-tensor hook may make, `backward` records the tape again. So both operators are
pure functions of their arguments' values, as PyTorch assumes.
"""

import weakref
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from rnngen.torch.kernel import compiled
from rnngen.torch.threads import Threads

STATE = "state."  # in `passed`, before the name of an entry of the state

library = torch.library.Library("rnngen", "FRAGMENT")
library.define(
    "forward(str kernel, ScalarType dtype, str passed, Tensor[] tensors, bool record) -> Tensor[]",
    tags=[torch.Tag.pt2_compliant_tag],
)
# `arrived` says which of forward's results the cotangents are for, and `wanted` which tensors get a gradient.
library.define(
    "backward(str kernel, ScalarType dtype, str passed, Tensor[] tensors, Tensor ticket,"
    " Tensor[] cotangents, int[] arrived, int[] wanted) -> Tensor[]",
    tags=[torch.Tag.pt2_compliant_tag],
)
forward = torch.ops.rnngen.forward.default
backward = torch.ops.rnngen.backward.default


class _TicketMemory(np.ndarray):
    pullback: Any


_tickets: "weakref.WeakValueDictionary[int, _TicketMemory]" = weakref.WeakValueDictionary()  # by address


def blank_ticket() -> Tensor:
    """One that stands for no tape."""
    return torch.zeros(1, dtype=torch.uint8, device="cpu")


class _Lent:
    """Shows a tensor's memory to NumPy. `Tensor.numpy` would forbid its owner ever to resize it."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __dlpack__(self, **_options: Any) -> Any:
        return to_dlpack(self.tensor)


def _array(tensor: Tensor) -> np.ndarray:
    return np.from_dlpack(_Lent(tensor.contiguous()))  # type: ignore[arg-type]


def _call(function: Any, module: ModuleType, passed: str, tensors: Sequence[Tensor]) -> Any:
    arrays = map(_array, tensors)
    params = {name: next(arrays) for name in module.spec.params}
    state, keywords = {}, dict.fromkeys(module.spec.inputs)  # None makes the module name a missing input
    for word, array in zip(passed.split(), arrays, strict=True):
        if word.startswith(STATE):
            state[word.removeprefix(STATE)] = array
        else:
            keywords[word] = array
    return function(params, state=state or None, threads=Threads(torch.get_num_threads()), **keywords)


def _forward(kernel: str, dtype: torch.dtype, passed: str, tensors: list[Tensor], record: bool) -> list[Tensor]:
    module = compiled(kernel, dtype)
    result = _call(module.vjp if record else module.forward, module, passed, tensors)
    memory = np.zeros(1, np.uint8).view(_TicketMemory)
    ticket = torch.from_numpy(memory)
    if record:
        memory.pullback = result.pullback
        _tickets[ticket.data_ptr()] = memory
    return [*map(torch.from_numpy, (*result.outputs.values(), *result.state.values())), ticket]


def _backward(
    kernel: str,
    dtype: torch.dtype,
    passed: str,
    tensors: list[Tensor],
    ticket: Tensor,
    cotangents: list[Tensor],
    arrived: list[int],
    wanted: list[int],
) -> list[Tensor]:
    module = compiled(kernel, dtype)
    spec = module.spec
    words = [*spec.params, *passed.split()]
    refuse_fixed(spec, (words[index] for index in wanted))
    recorded = _tickets.get(ticket.data_ptr())
    pullback = _call(module.vjp, module, passed, tensors).pullback if recorded is None else recorded.pullback
    by_result = dict(zip(arrived, map(_array, cotangents), strict=True))
    gradients = pullback(
        {name: by_result.get(index) for index, name in enumerate(spec.outputs)},
        state={name: by_result.get(index) for index, name in enumerate(spec.forward.state, len(spec.outputs))},
        inputs=any(words[index] in spec.forward.inputs for index in wanted),
    )
    found = gradients.params | gradients.inputs | {STATE + name: array for name, array in gradients.state.items()}
    return [
        torch.from_numpy(found[words[index]])
        if words[index] in found
        else tensors[index].new_zeros(tensors[index].shape)
        for index in wanted
    ]


def results_of(spec: Any) -> dict[str, Any]:
    """The arrays that `forward` returns before the ticket, in order, and named as in `passed`."""
    return {**spec.outputs, **{STATE + name: spec.state[name] for name in spec.forward.state}}


def refuse_fixed(spec: Any, words: Iterable[str]) -> None:
    """Kernels have no derivative by a fixed value, and zeros in its place would be wrong."""
    if spec.fixed and (name := next((word for word in words if word in spec.fixed), None)):
        raise RuntimeError(f"{name} is fixed, so there is no derivative by it; detach it, or declare it as a param")


def _forward_shapes(kernel: str, dtype: torch.dtype, passed: str, tensors: list[Tensor], record: bool) -> list[Tensor]:
    spec = compiled(kernel, dtype).spec
    given = dict(zip(passed.split(), tensors[len(spec.params) :], strict=True))
    batch, steps = _batch_and_steps(spec, given)
    results = [
        tensors[0].new_empty(
            (batch, steps, *array.shape) if array.per_step else (batch, *array.shape),
            dtype=torch.int64 if array.classes else dtype,
        )
        for array in results_of(spec).values()
    ]
    return [*results, tensors[0].new_empty(1, dtype=torch.uint8)]


def _batch_and_steps(spec: Any, given: dict[str, Tensor]) -> tuple[Any, Any]:
    """As the module finds them. Other faults in the arguments are left for it to report when it runs."""
    for name in (*spec.forward.inputs, *spec.inputs):
        if name in given and spec.inputs[name].per_step:
            wanted = ("B", "T", *spec.inputs[name].shape)
            if given[name].dim() != len(wanted):
                shown = ", ".join(map(str, wanted))
                raise ValueError(f"input {name} must have shape ({shown}), not {tuple(given[name].shape)}")
            return given[name].shape[0], given[name].shape[1]
    if "lengths" not in given:
        raise TypeError("no input has a value for each step, so pass lengths= to say how many steps to run")
    return given["lengths"].numel(), torch.library.get_ctx().new_dynamic_size()


def _backward_shapes(
    kernel: str,
    dtype: torch.dtype,
    passed: str,
    tensors: list[Tensor],
    ticket: Tensor,
    cotangents: list[Tensor],
    arrived: list[int],
    wanted: list[int],
) -> list[Tensor]:
    return [tensors[index].new_empty(tensors[index].shape) for index in wanted]


library.impl("forward", _forward, "CPU")
library.impl("backward", _backward, "CPU")
torch.library.register_fake(forward, _forward_shapes, lib=library)
torch.library.register_fake(backward, _backward_shapes, lib=library)
