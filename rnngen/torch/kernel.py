"""A model as PyTorch modules hold it: plain data that can be copied and pickled, and is compiled on demand.

An operator's arguments can only be tensors and simple values, so operators name a kernel by its key.
"""

import ast
import dataclasses
import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch

from rnngen.compiler.builder.cache import compile_source
from rnngen.compiler.syntax import parse
from rnngen.compiler.syntax.directions import with_directions
from rnngen.compiler.syntax.document import Document
from rnngen.compiler.syntax.tree import Source
from rnngen.errors import ModelError, RnngenError
from rnngen.torch.migration import upgraded

_FORMAT = 2  # of saved kernels; raise it with each migration
_MOVED = "/"  # in a key, before the names that move
_PRECISIONS = {torch.float32: "float32", torch.float64: "float64"}

_kernels: dict[str, "Kernel"] = {}
_modules: dict[tuple[str, torch.dtype], ModuleType] = {}


@dataclass(frozen=True)
class Kernel:
    key: str
    name: str
    text: str
    settings: tuple[tuple[str, str], ...]
    params: tuple[str, ...]  # fixed values too
    inputs: tuple[str, ...]
    state: tuple[str, ...]
    labels: tuple[str, ...]  # the inputs and entries of the state that hold integers
    outputs: tuple[str, ...]
    final_state: tuple[str, ...]  # the entries that a call returns
    format: int = 1  # release 0.1.0 saved none
    gaps: tuple[str, ...] = ()
    draws: bool = False

    def __post_init__(self) -> None:
        if self.format > _FORMAT:
            raise RnngenError(f"a later release saved this {self.name} layer, in format {self.format}; upgrade rnngen")
        if self.format == 1:
            # The key stays, since recorded graphs hold it. If this fails the weights still open, and a call says why.
            with suppress(ModelError):
                object.__setattr__(self, "text", upgraded(self.text, dict(self.settings)))
                object.__setattr__(self, "format", _FORMAT)
        _kernels[self.key] = self

    def __reduce__(self) -> Any:
        return Kernel, dataclasses.astuple(self)  # through the constructor, so that a new process learns the key


def kernel_of(module: ModuleType) -> Kernel:
    """The kernel for a compiled model's outputs."""
    spec = module.spec
    settings = tuple(sorted(spec.settings.items()))
    kernel = Kernel(
        key=_key(spec.name, spec.text, settings),
        name=spec.name,
        text=spec.text,
        settings=settings,
        params=tuple(spec.params),
        inputs=tuple(spec.inputs),
        state=tuple(spec.state),
        labels=tuple({name: None for name, array in (*spec.inputs.items(), *spec.state.items()) if array.classes}),
        outputs=tuple(spec.outputs),
        final_state=spec.forward.state,
        format=_FORMAT,
        gaps=spec.gaps,
        draws=spec.draws,
    )
    _modules.setdefault((kernel.key, getattr(torch, spec.dtype)), module)
    return kernel


def loss_kernel_of(module: ModuleType) -> Kernel:
    """The kernel of the same model with `return loss`.

    `loss_and_grad` has no gradients for the inputs or the state, which the layers before this one need.
    """
    kernel = kernel_of(module)
    text = _returning_loss(kernel.text)
    key = _key(kernel.name, text, kernel.settings)
    return dataclasses.replace(kernel, key=key, text=text, outputs=("loss",), final_state=module.spec.loss.state)


def moved_key(key: str, moving: Iterable[str]) -> str:
    """The key of a kernel's forward mode, by its state and these declarations. It says all that a build needs."""
    return f"{key}{_MOVED}{' '.join(moving)}"


def source_of(key: str) -> Source:
    primal, is_moved, moving = key.rpartition(_MOVED)
    if is_moved:
        moved = with_directions(source_of(primal), moving.split(), of_state=True, trained=True)
        return dataclasses.replace(moved, loss="")
    kernel = _kernel_at_root(key)
    return parse(kernel.text, f"{kernel.name}.rnn", dict(kernel.settings))


def compiled(key: str, dtype: torch.dtype) -> ModuleType:
    """A kernel's module in this precision. The first request builds it, unless the cache has it."""
    if (key, dtype) not in _modules:
        name = _kernel_at_root(key).name + "_moved" * key.count(_MOVED)
        _modules[key, dtype] = compile_source(source_of(key), name, precision(dtype))
    return _modules[key, dtype]


def precision(dtype: torch.dtype) -> str:
    if dtype not in _PRECISIONS:
        raise TypeError(f"rnngen computes in float32 or float64, not {dtype}; call .float() on the layer")
    return _PRECISIONS[dtype]


def _kernel_at_root(key: str) -> Kernel:
    root = key.partition(_MOVED)[0]
    if root not in _kernels:
        raise LookupError(f"the model {root} is unknown to this process; create or load its layer first")
    return _kernels[root]


def _key(name: str, text: str, settings: tuple[tuple[str, str], ...]) -> str:
    return f"{name}_{hashlib.sha256(repr((text, settings)).encode()).hexdigest()[:24]}"


def _returning_loss(text: str) -> str:
    document = Document(text, "<text>")
    returned = next((node for node in document.statements if isinstance(node, ast.Return)), None)
    if returned is None:
        return f"{document.text}\nreturn loss\n"
    start, end = document.extent(returned)
    return f"{document.text[:start]}return loss{document.text[end:]}"
