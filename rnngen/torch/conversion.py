"""`convert`: finds PyTorch's recurrent layers in a module, and gives them compiled kernels.

Only a layer's `forward` changes. So its class, parameters, hooks and attributes, and every reference to it, stay
as they were.
"""

import copy
import warnings
from typing import Any, TypeVar

import torch
from torch import nn

from rnngen.torch.layer import Layer
from rnngen.torch.recurrent import attach, blank, is_converted
from rnngen.torch.stack import compile_layers

_KINDS = (nn.RNN, nn.GRU, nn.LSTM)
_blank = blank  # as release 0.1.0 named it in saved subclasses

AnyModule = TypeVar("AnyModule", bound=nn.Module)


def convert(module: AnyModule) -> AnyModule:
    """Makes each `nn.RNN`, `nn.GRU` and `nn.LSTM` in `module` run on rnngen's kernels. Use the result.

    A larger module is changed in place. A lone layer is left as it is, and the result shares its parameters.
    Either way an existing optimiser keeps working. A warning names each recurrent module that cannot be converted.
    """
    if not isinstance(module, nn.Module):
        raise TypeError(f"convert takes an nn.Module, not {type(module).__name__}")
    found = {path: part for path, part in module.named_modules() if _is_recurrent(part)}
    if not found:
        message = f"{_kind(module)} has no nn.RNN, nn.GRU or nn.LSTM among its modules, so nothing was converted"
        warnings.warn(message, stacklevel=2)
    layers: list[Any] = []
    left: set[nn.Module] = set()
    for path, part in found.items():
        if isinstance(part, Layer) or is_converted(part):
            continue
        obstacle = _obstacle(part)
        if obstacle is None:
            layers.append(part)
        elif part not in left:
            left.update(part.modules())  # one warning serves for what it is built from
            name = f"{path} ({_kind(part)})" if path else _kind(part)
            warnings.warn(f"{name} {obstacle}, so it was not converted", stacklevel=2)
    kernels = [compile_layers(layer) for layer in layers]  # all first, so that a failure changes nothing
    if layers and layers[0] is module:
        module = layers[0] = _sharing_parameters(module)
    for layer, own in zip(layers, kernels, strict=True):
        layer._kernels = own
        attach(layer)
    return module


def _kind(module: nn.Module) -> str:
    return module.original_name if isinstance(module, torch.jit.ScriptModule) else type(module).__name__


def _is_recurrent(module: nn.Module) -> bool:
    """PyTorch keeps each family of these in a file `rnn.py`: the plain ones, and several for quantization."""
    if isinstance(module, torch.jit.ScriptModule):
        return _kind(module) in nn.modules.rnn.__all__
    packages = [kind.__module__ for kind in type(module).__mro__]
    return isinstance(module, Layer) or any(name.startswith("torch.") and name.endswith(".rnn") for name in packages)


def _obstacle(module: nn.Module) -> str | None:
    if isinstance(module, torch.jit.ScriptModule):
        return "is already TorchScript"
    if isinstance(module, nn.RNNCellBase):
        return "takes one step a call, where nn.RNN, nn.GRU, nn.LSTM and rnngen.torch.Layer take a sequence"
    if not isinstance(module, _KINDS):
        return f"is a {type(module).__module__}.{_kind(module)}, not an nn.RNN, nn.GRU or nn.LSTM"
    if all(getattr(module.forward, "__func__", None) is not kind.forward for kind in _KINDS):
        return "has a forward of its own"
    return None


def _sharing_parameters(module: AnyModule) -> AnyModule:
    twin = object.__new__(type(module))
    for name, value in vars(module).items():
        vars(twin)[name] = copy.copy(value) if isinstance(value, dict | list | set) else value
    vars(twin).pop("_compiled_call_impl", None)  # from `Module.compile`, and bound to the original
    return twin
