"""An input or an output, as the graph declares it."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

Size = int | str  # a number, or the name that all axes of this open size share


class Port(NamedTuple):
    name: str
    dtype: np.dtype
    sizes: tuple[Size, ...] | None  # None if even the number of axes is open

    def shape(self, open_sizes: Mapping[Size, int]) -> tuple[int, ...]:
        return tuple(size if isinstance(size, int) else open_sizes.get(size, 1) for size in self.sizes or ())


def port_of(declared: onnx.ValueInfoProto) -> Port:
    tensor = declared.type.tensor_type
    # Some converters give each open size a name of its own, which says no more than none.
    sizes = tuple(
        axis.dim_value if axis.dim_value > 0 else re.sub(r"^(unk__\d+|\?|None|)$", f"axis {place}", axis.dim_param)
        for place, axis in enumerate(tensor.shape.dim)
    )
    sizes = tuple(f"{n} {place}" if isinstance(n, str) and n in sizes[:place] else n for place, n in enumerate(sizes))
    is_typed = tensor.elem_type in helper.get_all_tensor_dtypes()
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type) if is_typed else np.dtype(object)
    return Port(declared.name, dtype, sizes if tensor.HasField("shape") else None)


def fits(one: Sequence[Size] | None, other: Sequence[Size] | None) -> bool:
    if one is None or other is None:
        return True
    return len(one) == len(other) and all(a == b or str in (type(a), type(b)) for a, b in zip(one, other, strict=True))
