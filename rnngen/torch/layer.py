"""`Layer`: any model as an `nn.Module`."""

import os
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from rnngen.compiler.builder import cache
from rnngen.compiler.builder.locate import parse_model
from rnngen.errors import ModelError
from rnngen.torch.call import Forward, call
from rnngen.torch.kernel import Kernel, compiled, kernel_of, loss_kernel_of, precision


class Loss(NamedTuple):
    loss: Tensor
    state: dict[str, Tensor]


class Layer(nn.Module):
    """A model's `param` values are this module's parameters and its `fixed` values are buffers, by the same names.

    Those of its layers are in submodules, so that their names are the same too. Dropout follows `train()` and `eval()`,
    and draws follow `torch.manual_seed`.

    `model` is a shipped model's name, a path, or a compiled module. `constants` override the file's, as in
    `Layer("lem", D=32, H=64)`. `dtype` defaults to the compiled module's, or else to PyTorch's default.
    """

    def __init__(self, model: str | os.PathLike[str] | ModuleType, /, dtype: Any = None, **constants: object) -> None:
        super().__init__()
        module = _module(model, dtype, constants)
        spec = module.spec
        self._kernel = kernel_of(module)
        self._loss_kernel = loss_kernel_of(module) if spec.loss else None
        self._built_dtype = getattr(torch, spec.dtype)
        self._fixed = spec.fixed
        # A name such as `train` or `type` stays a method, and its tensor is reached through the module's dicts.
        self._hidden = tuple(
            name for name in spec.params if hasattr(nn.Module if "." in name else type(self), _leaf(name))
        )
        for name, array in module.init(seed=_seed()).items():
            if taken := next((word for word in name.split(".") if word in vars(self)), None):
                raise ModelError(
                    f"{spec.name}: a layer keeps its own data in {taken!r}; rename that parameter or layer"
                )
            owner: Any = self
            for word in name.split(".")[:-1]:
                owner = owner._modules.setdefault(word, nn.Module())
            if name in spec.fixed:
                owner._buffers[_leaf(name)] = torch.tensor(array)
            else:
                owner._parameters[_leaf(name)] = nn.Parameter(torch.tensor(array))

    def forward(
        self, /, *ordered: Any, lengths: Any = None, state: Mapping[str, Any] | None = None, **inputs: Any
    ) -> Forward:
        """Returns (outputs, state), both dicts of tensors. Inputs go by name, or in the order of the file."""
        return self._run(self._kernel, ordered, inputs, lengths, state)

    def loss(
        self, /, *ordered: Any, lengths: Any = None, state: Mapping[str, Any] | None = None, **inputs: Any
    ) -> Loss:
        """Returns (loss, state): the model's own loss, summed over the real steps of all sequences."""
        if self._loss_kernel is None:
            raise ValueError(f"{self._kernel.name} defines no loss: add 'loss[t] = ...' to it, or use its outputs")
        for hook in self._forward_pre_hooks.values():  # these compute weights before a call, and this is not one
            if isinstance(hook, (BasePruningMethod, SpectralNorm, WeightNorm)):
                hook(self, ordered)
        outputs, final = self._run(self._loss_kernel, ordered, inputs, lengths, state)
        return Loss(outputs["loss"].sum(), final)

    def reset_parameters(self) -> None:
        """Draws the parameters again from the file's initialisers. Fixed values stay."""
        values = self._values()
        drawn = compiled(self._kernel.key, self._dtype(values, {})).init(seed=_seed())
        with torch.no_grad():
            for name, value in zip(self._kernel.params, values, strict=True):
                if name not in self._fixed:
                    value.copy_(torch.from_numpy(drawn[name]))

    def extra_repr(self) -> str:
        return ", ".join([repr(self._kernel.name), *(f"{name}={value}" for name, value in self._kernel.settings)])

    def _run(
        self, kernel: Kernel, ordered: tuple[Any, ...], inputs: dict[str, Any], lengths: Any, state: Any
    ) -> Forward:
        if len(ordered) > len(kernel.inputs):
            known = ", ".join(kernel.inputs) or "none"
            raise TypeError(f"{kernel.name} got too many inputs (it has: {known}); pass lengths= and state= by name")
        for name, value in zip(kernel.inputs[: len(ordered)], ordered, strict=True):
            if name in inputs:
                raise TypeError(f"input {name} is passed twice")
            inputs[name] = value
        values, chance = self._values(), {}
        if kernel.draws:
            seed, training = inputs.pop("seed", None), inputs.pop("training", None)
            chance["seed"] = torch.randint(2**62, (), device="cpu") if seed is None else _unsigned(seed)
            chance["training"] = self.training if training is None else training
        return call(kernel, self._dtype(values, inputs), values, inputs, lengths, state, chance)

    def _values(self) -> list[Any]:
        """Read as attributes where possible, since that is how pruning and parametrizations supply them."""
        values = []
        for name in self._kernel.params:
            owner: Any = self
            *path, leaf = name.split(".")
            for word in path:
                owner = owner._modules[word]
            own = owner._buffers if name in self._fixed else owner._parameters
            values.append(own[leaf] if name in self._hidden else getattr(owner, leaf))
        return values

    def _contents(self) -> tuple[str, dict[str, Tensor]]:
        """The present precision and weights, for `rnngen.export`."""
        values = self._values()
        return precision(self._dtype(values, {})), dict(zip(self._kernel.params, values, strict=True))

    def _dtype(self, values: list[Tensor], inputs: Mapping[str, Any]) -> torch.dtype:
        """Without parameters a layer follows its inputs, as PyTorch's own do."""
        if values:
            return values[0].dtype
        for value in inputs.values():
            if isinstance(value, Tensor) and value.dtype in (torch.float32, torch.float64):
                return value.dtype
        return self._built_dtype


def _module(model: Any, dtype: Any, constants: Mapping[str, object]) -> ModuleType:
    if isinstance(dtype, torch.dtype):
        dtype = precision(dtype)
    if isinstance(model, str | os.PathLike):
        return cache.compile(model, precision(torch.get_default_dtype()) if dtype is None else dtype, **constants)
    if not (isinstance(model, ModuleType) and hasattr(model, "spec")):
        raise TypeError(f"a Layer takes a model's name, its path or its compiled module, not {type(model).__name__}")
    spec = model.spec
    dtype = spec.dtype if dtype is None else cache.dtype_name(dtype)
    if dtype == spec.dtype and not constants:
        return model
    return cache.compile_source(parse_model(model, constants), spec.name, dtype)


def _leaf(name: str) -> str:
    return name.rpartition(".")[2]


def _unsigned(seed: Any) -> Any:
    """PyTorch would take Python's integers for signed, and refuse the upper half of the seeds."""
    parts = seed if isinstance(seed, (list, tuple)) else [seed]
    if all(isinstance(part, int) and 0 <= part < 2**64 for part in parts) and any(part >= 2**63 for part in parts):
        return torch.tensor(seed, dtype=torch.uint64, device="cpu")
    return seed


def _seed() -> int:
    """From PyTorch's generator, so that `torch.manual_seed` decides the initial values."""
    return int(torch.randint(2**62, (), device="cpu"))
