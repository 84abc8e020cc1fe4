"""Gives one of PyTorch's recurrent layers a `forward` that runs on kernels, and sees that its copies get one too.

The methods are set on the instance. The class has to stay, since quantization and `torch.fx` go by the exact type.
"""

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any

import torch
from torch import _VF, Tensor, nn  # noqa: F401 (see `_replacing`)
from torch.nn.utils.rnn import PackedSequence  # noqa: F401

from rnngen.torch.stack import run


def attach(layer: nn.RNNBase) -> None:
    vars(layer).update(
        forward=MethodType(_replacing(type(layer).forward), layer), __reduce_ex__=MethodType(_reduce, layer)
    )


def is_converted(layer: nn.Module) -> bool:
    if not isinstance(layer, nn.RNNBase):
        return False
    return getattr(layer.forward, "__func__", None) is _replacing(type(layer).forward)


def blank(kind: type[nn.RNNBase]) -> nn.RNNBase:
    """A converted layer that waits for its state. Saved layers name this function."""
    layer = object.__new__(kind)
    attach(layer)
    return layer


def _reduce(layer: nn.RNNBase, protocol: int) -> Any:
    """For `copy` and `pickle`, which would leave a method bound to the original or look it up in the class."""
    state = dict(layer.__getstate__())
    state.pop("__reduce_ex__", None)
    if is_converted(layer):  # or else the user has since set a forward of their own, which is kept
        state.pop("forward", None)
    return blank, (type(layer),), state


@functools.cache
def _replacing(original: Callable[..., Any]) -> Callable[..., Any]:
    # `torch.jit.script` compiles the source of what is wrapped, but looks up its names among this file's imports.
    @functools.wraps(original)
    def forward(self: nn.RNNBase, input: Any, hx: Any = None) -> Any:
        return original(self, input, hx) if _needs_pytorchs_operators() else run(self, input, hx)

    return forward


def _needs_pytorchs_operators() -> bool:
    """A recorded graph is to run where rnngen is not, and autocast asks for a precision that kernels do not have."""
    return torch.jit.is_tracing() or _is_exporting() or torch.is_autocast_enabled("cpu")


def _is_exporting() -> bool:
    if hasattr(torch.compiler, "is_exporting"):
        return torch.compiler._is_exporting_flag  # Dynamo may fold the function to True, in `torch.compile` too
    return torch.compiler.is_compiling() and not torch.compiler.is_dynamo_compiling()  # PyTorch 2.6


class _SavedAsSubclass(nn.RNNBase):
    """Release 0.1.0 saved converted layers under the three names below. Each opens as PyTorch's class, converted."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__class__ = type(self).__bases__[1]
        self.__setstate__(state)
        attach(self)


class CompiledRNN(_SavedAsSubclass, nn.RNN):
    pass


class CompiledGRU(_SavedAsSubclass, nn.GRU):
    pass


class CompiledLSTM(_SavedAsSubclass, nn.LSTM):
    pass
