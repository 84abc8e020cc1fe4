"""Compiled models in PyTorch: `Layer` makes an `nn.Module` of any model, and `convert` speeds up PyTorch's own.

A `Layer` (layer.py) and a converted layer (recurrent.py, stack.py) both call a `Kernel` through operators.py.
`torch.compile` traces their calls. In PyTorch 2.6 it takes `zip(..., strict=False)` for strict, so they slice, and it
cannot read a union in `isinstance`, so they pass tuples.

The operators' derivatives (derivatives.py, tangents.py) and their rules for `vmap` (batching.py) call them in turn.
"""

import importlib.util

if importlib.util.find_spec("torch") is None:
    raise ModuleNotFoundError(
        'rnngen.torch needs PyTorch: run `pip install ".[torch]"` in your clone of rnngen', name="torch"
    )

from rnngen.torch import batching, derivatives  # noqa: F401 (they register the operators' rules)
from rnngen.torch.conversion import convert
from rnngen.torch.layer import Layer

__all__ = ["Layer", "convert"]
