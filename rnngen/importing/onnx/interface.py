"""A graph's inputs, as the user has settled them."""

import json
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from rnngen import limits
from rnngen.importing.network import NetworkError
from rnngen.importing.onnx.ports import Port, Size, fits, port_of
from rnngen.importing.onnx.states import find_states
from rnngen.importing.onnx.writer import quoted


class Interface(NamedTuple):
    inputs: list[Port]  # but for the fixed ones
    fixed: dict[str, np.ndarray]
    states: dict[str, str]  # for each state input, its output

    @property
    def data(self) -> list[Port]:
        return [port for port in self.inputs if port.name not in self.states]


def interface_of(
    graph: onnx.GraphProto, state: Mapping[str, str], fix: Mapping[str, Any], shape: Mapping[str, Sequence[int]]
) -> Interface:
    weights = {each.name for each in graph.initializer}
    inputs = {each.name: port_of(each) for each in graph.input if each.name not in weights}
    outputs = {each.name: port_of(each) for each in graph.output}
    _check_names("input", [*state, *fix, *shape], inputs)
    _check_names("output", filter(None, state.values()), outputs)
    inputs = _settled(inputs, shape)
    fixed = {name: _constant(inputs.pop(name), value) for name, value in fix.items()}
    for port in inputs.values():
        if port.sizes is None:
            raise NetworkError(f"the graph gives its input {quoted(port.name)} no shape; pass one with --shape")
        if port.dtype.kind in "OSU" or not 0 < math.prod(port.shape({})) <= limits.IMPORT_ELEMENTS:
            raise NetworkError(f"the input {quoted(port.name)} must be 1 to {limits.IMPORT_ELEMENTS:,} numbers")
    states = find_states(graph, inputs, outputs, state) if inputs else {}
    if fixed.keys() & states.keys() or len(states) == len(inputs):
        raise NetworkError("an input is either fixed or state, and one at least must be neither")
    return Interface(list(inputs.values()), fixed, states)


def _check_names(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in (name for name in names if name not in known):
        raise NetworkError(f"it has no {kind} {quoted(name)}; its {kind}s are {', '.join(map(quoted, known))}")


def _settled(inputs: dict[str, Port], shape: Mapping[str, Sequence[int]]) -> dict[str, Port]:
    named: dict[Size, Size] = {}
    for name, sizes in shape.items():
        if not fits(own := inputs[name].sizes, sizes) or min(sizes, default=1) < 1:
            raise NetworkError(
                f"the input {quoted(name)} has the shape {list(own or ())!a}, which {list(sizes)} is not"
            )
        named |= {a: b for a, b in zip(own or (), sizes, strict=False) if isinstance(a, str) and a[:5] != "axis "}
    others = {name: port.sizes and tuple(named.get(size, size) for size in port.sizes) for name, port in inputs.items()}
    return {
        name: port._replace(sizes=tuple(shape[name]) if name in shape else others[name])
        for name, port in inputs.items()
    }


def _constant(port: Port, value: Any) -> np.ndarray:
    try:
        given = np.asarray(json.loads(value.lower()) if isinstance(value, str) else value, float)
        array = given.astype(port.dtype)
        if port.dtype.kind != "f" and not np.array_equal(array, given):
            raise ValueError
        return array if array.ndim and fits(port.sizes, array.shape) else np.broadcast_to(array, port.shape({})).copy()
    except (ValueError, TypeError):
        wanted = f"{port.dtype} of shape {list(port.sizes or ())!a}"
        raise NetworkError(f"the input {quoted(port.name)} is {wanted}, which {value!a:.60} is not") from None
