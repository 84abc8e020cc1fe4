"""Calls a kernel with tensors by name. `torch.compile` traces this file, so it reads only a kernel's plain data.

It checks what only PyTorch knows: devices and dtypes. The compiled module checks shapes and values.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rnngen.compiler.templates.python._reading import read
from rnngen.torch import operators
from rnngen.torch.kernel import Kernel, precision


class Forward(NamedTuple):
    outputs: dict[str, Tensor]
    state: dict[str, Tensor]


def call(
    kernel: Kernel,
    dtype: torch.dtype,
    params: Sequence[Tensor],
    inputs: Mapping[str, Any],
    lengths: Any,
    state: Mapping[str, Any] | None,
    chance: Mapping[str, Any] | None = None,
) -> Forward:
    """`params` are in the kernel's order. Real inputs and state are cast to `dtype`, and None is left out.

    `chance` has the seed and the mode of a model that draws.
    """
    precision(dtype)
    for name, param in zip(kernel.params, params, strict=True):
        _check("parameter", name, param)
        if param.dtype != dtype:
            raise TypeError(f"parameter {name} is {param.dtype}, but the layer's first is {dtype}")
    if state is not None and not isinstance(state, Mapping):
        raise TypeError(f"state must be a dict of tensors by name, not {type(state).__name__}")
    words, tensors = [], list(params)
    for kind, prefix, given, known in (
        ("input", "", inputs, kernel.inputs),
        ("state", operators.STATE, state or {}, kernel.state),
    ):
        for name, value in given.items():
            if name not in known:
                raise ValueError(f"{kernel.name} has no {kind} {name!r}; it has: {', '.join(known) or 'none'}")
            if kind == "input" and name in kernel.gaps:
                value = _with_nan_in_gaps(value)
            if value is not None:
                words.append(prefix + name)
                tensors.append(_tensor(kind, name, value, None if name in kernel.labels else dtype))
    if not any(word in kernel.inputs for word in words) and lengths is None:
        raise TypeError(f"{kernel.name} got no input and no lengths=; its inputs: {', '.join(kernel.inputs) or 'none'}")
    for name, value in {"lengths": lengths, **(chance or {})}.items():
        if value is not None:
            words.append(name)
            tensors.append(_tensor("argument", name, value, None))
    results = operators.forward(kernel.key, dtype, " ".join(words), tensors, False)  # autograd asks for the tape
    return Forward(
        {name: results[index] for index, name in enumerate(kernel.outputs)},
        {name: results[len(kernel.outputs) + index] for index, name in enumerate(kernel.final_state)},
    )


def _with_nan_in_gaps(value: Any) -> Any:
    """Tensors stay as they are, for their gradients."""
    if value is None or isinstance(value, Tensor):
        return value
    if isinstance(value, (list, tuple)):
        return [np.nan if part is None else _with_nan_in_gaps(part) for part in value]
    array = read(value)
    return np.ma.filled(array.astype(float), np.nan) if isinstance(array, np.ma.MaskedArray) else array


def _tensor(kind: str, name: str, value: Any, dtype: torch.dtype | None) -> Tensor:
    """A `dtype` of None is for integers, which must reach the module's checks without being rounded."""
    if not isinstance(value, Tensor):
        value = _from_other(kind, name, value)
    _check(kind, name, value)
    if dtype is None:
        return value.detach().double() if value.is_floating_point() else value
    return value if value.dtype == dtype else value.to(dtype)


def _from_other(kind: str, name: str, value: Any) -> Tensor:
    try:
        return _as_tensor(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(f"{kind} {name} must be a tensor, and cannot be made one: {error}") from None


def _as_tensor(value: Any) -> Tensor:
    """`torch.as_tensor`, which by itself would drop masks, the gradients of tensors in a list, and digits."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, (list, tuple)) and any(isinstance(part, (list, tuple, Tensor, np.ndarray)) for part in value):
        return torch.stack([_as_tensor(part) for part in value])
    if isinstance(value, np.ndarray) and not torch.compiler.is_compiling():
        if np.ma.is_masked(value):
            raise ValueError("it has masked entries; fill them in, and mark padding with lengths= instead")
        value = np.require(value, value.dtype.newbyteorder("="), ["C", "A", "W"])  # all that PyTorch can share
    tensor = torch.as_tensor(value, device="cpu")
    if tensor.is_floating_point() and not isinstance(value, np.ndarray):  # Python's floats have been rounded
        return torch.as_tensor(value, dtype=torch.float64, device="cpu")
    return tensor


def _check(kind: str, name: str, tensor: Tensor) -> None:
    if not tensor.is_cpu:
        raise RuntimeError(f"rnngen runs on the CPU only, but {kind} {name} is on {tensor.device}; use .cpu()")
    if tensor.is_complex() or tensor.layout != torch.strided:
        raise TypeError(f"{kind} {name} must be a dense tensor of real numbers, not {tensor.dtype}, {tensor.layout}")
