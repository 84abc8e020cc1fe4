"""The equations of each ONNX operator that computes. Each takes a `Call`, and gives its first outputs."""

from collections.abc import Callable, Sequence

from rnngen.importing.onnx.elements import Tensor
from rnngen.importing.onnx.operands import Call
from rnngen.importing.onnx.operators import elementwise, products, recurrent, reductions, windows

OPERATORS: dict[str, Callable[[Call], Tensor | Sequence[Tensor]]] = {
    **elementwise.OPERATORS,
    **reductions.OPERATORS,
    **products.OPERATORS,
    **windows.OPERATORS,
    **recurrent.OPERATORS,
}
