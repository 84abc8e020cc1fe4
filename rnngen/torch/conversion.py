"""`convert`: finds PyTorch's recurrent layers in a module, and gives them compiled kernels.

A layer is converted by changing its class. So its parameters, hooks and attributes, and every reference to
it, stay as they were.
"""

import copy
import functools
import warnings
from typing import Any, TypeVar

from torch import nn
from torch.nn.utils import parametrize

from rnngen.torch.recurrent import Compiled, CompiledGRU, CompiledLSTM, CompiledRNN, compile_layers

_COMPILED: dict[type[nn.RNNBase], type] = {nn.RNN: CompiledRNN, nn.GRU: CompiledGRU, nn.LSTM: CompiledLSTM}

AnyModule = TypeVar("AnyModule", bound=nn.Module)


def convert(module: AnyModule) -> AnyModule:
    """Makes each `nn.RNN`, `nn.GRU` and `nn.LSTM` in `module` run on rnngen's kernels. Use the result.

    A larger module is changed in place. A lone layer is left as it is, and the result shares its parameters.
    Either way an existing optimiser keeps working. A layer with a `forward` of its own is left, with a warning.
    """
    if not isinstance(module, nn.Module):
        raise TypeError(f"convert takes an nn.Module, not {type(module).__name__}")
    layers: list[Any] = []
    for path, layer in module.named_modules():
        if not isinstance(layer, tuple(_COMPILED)) or isinstance(layer, Compiled):
            continue
        if _has_own_forward(layer):
            name = f"{path} ({type(layer).__name__})" if path else type(layer).__name__
            warnings.warn(f"{name} has a forward of its own, so it was not converted", stacklevel=2)
        else:
            layers.append(layer)
    kernels = [compile_layers(layer) for layer in layers]  # all first, so that a failure changes nothing
    if layers and layers[0] is module:
        module = layers[0] = _sharing_parameters(module)
    for layer, own in zip(layers, kernels, strict=True):
        layer.__class__ = _class_for(layer)
        layer._kernels = own
    return module


def _has_own_forward(layer: Any) -> bool:
    return "forward" in vars(layer) or all(type(layer).forward is not kind.forward for kind in _COMPILED)


def _sharing_parameters(module: AnyModule) -> AnyModule:
    twin = object.__new__(type(module))
    for name, value in vars(module).items():
        vars(twin)[name] = copy.copy(value) if isinstance(value, dict | list | set) else value
    vars(twin).pop("_compiled_call_impl", None)  # from `Module.compile`, and bound to the original
    return twin


def _class_for(layer: nn.Module) -> type:
    kind: type = type(layer)
    if parametrize.is_parametrized(layer):  # its class holds the properties, and has to stay the outermost
        return type(kind.__name__, (_compiled_class(kind.__bases__[0]),), dict(vars(kind)))
    return _compiled_class(kind)


@functools.cache
def _compiled_class(kind: type) -> type:
    if kind in _COMPILED:
        return _COMPILED[kind]

    def reduce(self: nn.Module, protocol: int) -> Any:  # pickle cannot find this class by name
        return _blank, (kind,), self.__getstate__()

    return type(f"Compiled{kind.__name__}", (Compiled, kind), {"__reduce_ex__": reduce})


def _blank(kind: type) -> Any:
    return object.__new__(_compiled_class(kind))
