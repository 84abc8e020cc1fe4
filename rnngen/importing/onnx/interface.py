"""A graph's inputs as the user has settled them, and which of its outputs come back as inputs."""

import json
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper

from rnngen import limits
from rnngen.importing.network import NetworkError
from rnngen.importing.onnx.translation import MOVED, read_by
from rnngen.importing.onnx.writer import quoted

Size = int | str  # a number, or the name that all axes of this open size share
_AFFIXES = r"input|output|in|out|new|next|prev|old|past|present|initial|init|final|last|updated"
_STATE_WORDS = r"state|cache|hidden|mem"


class Port(NamedTuple):
    name: str
    dtype: np.dtype
    sizes: tuple[Size, ...] | None  # None if even the number of axes is open

    def shape(self, open_sizes: Mapping[Size, int]) -> tuple[int, ...]:
        return tuple(size if isinstance(size, int) else open_sizes.get(size, 1) for size in self.sizes or ())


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
    inputs = {each.name: _port(each) for each in graph.input if each.name not in weights}
    outputs = {each.name: _port(each) for each in graph.output}
    _check_names("input", [*state, *fix, *shape], inputs)
    _check_names("output", filter(None, state.values()), outputs)
    inputs = _settled(inputs, shape)
    fixed = {name: _constant(inputs.pop(name), value) for name, value in fix.items()}
    for port in inputs.values():
        if port.sizes is None:
            raise NetworkError(f"the graph gives its input {quoted(port.name)} no shape; pass one with --shape")
        if port.dtype.kind in "OSU" or not 0 < math.prod(port.shape({})) <= limits.IMPORT_ELEMENTS:
            raise NetworkError(f"the input {quoted(port.name)} must be 1 to {limits.IMPORT_ELEMENTS:,} numbers")
    states = _states(graph, {n: each for n, each in inputs.items() if n not in state}, outputs, state)
    if fixed.keys() & states.keys() or len(states) == len(inputs):
        raise NetworkError("an input is either fixed or state, and one at least must be neither")
    return Interface(list(inputs.values()), fixed, states)


def _port(declared: onnx.ValueInfoProto) -> Port:
    tensor = declared.type.tensor_type
    # Some converters give each open size a name of its own, which says no more than none.
    sizes = tuple(
        axis.dim_value if axis.dim_value > 0 else re.sub(r"^(unk__\d+|\?|None|)$", f"axis {place}", axis.dim_param)
        for place, axis in enumerate(tensor.shape.dim)
    )
    is_typed = tensor.elem_type in helper.get_all_tensor_dtypes()
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type) if is_typed else np.dtype(object)
    return Port(declared.name, dtype, sizes if tensor.HasField("shape") else None)


def _check_names(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in (name for name in names if name not in known):
        raise NetworkError(f"it has no {kind} {quoted(name)}; its {kind}s are {', '.join(map(quoted, known))}")


def _fits(one: Sequence[Size] | None, other: Sequence[Size] | None) -> bool:
    if one is None or other is None:
        return True
    return len(one) == len(other) and all(a == b or str in (type(a), type(b)) for a, b in zip(one, other, strict=True))


def _settled(inputs: dict[str, Port], shape: Mapping[str, Sequence[int]]) -> dict[str, Port]:
    named: dict[Size, Size] = {}
    for name, sizes in shape.items():
        if not _fits(own := inputs[name].sizes, sizes) or min(sizes, default=1) < 1:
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
        return array if array.ndim and _fits(port.sizes, array.shape) else np.broadcast_to(array, port.shape({})).copy()
    except (ValueError, TypeError):
        wanted = f"{port.dtype} of shape {list(port.sizes or ())!a}"
        raise NetworkError(f"the input {quoted(port.name)} is {wanted}, which {value!a:.60} is not") from None


def _states(
    graph: onnx.GraphProto, inputs: dict[str, Port], outputs: dict[str, Port], given: Mapping[str, str]
) -> dict[str, str]:
    """Those that are `given`, and those that cells, names or shapes leave no doubt about."""
    states = {name: output for name, output in given.items() if output}
    first, sources = graph.input[0].name if given else next(iter(inputs), ""), _sources(graph, read_by)
    # The first input and the first output are the signal, however alike they look.
    others = {name for name in inputs if name != first or re.search(_STATE_WORDS, name.lower())}
    by_cells = set(_around_cells(graph))
    tests: list[Callable[[str, str], bool]] = [
        lambda name, output: (name, output) in by_cells,
        lambda name, output: name in others and _stem(name) == _stem(output) != "",
        lambda name, output: name in others and _stem(name).rstrip("0n") == _stem(output).rstrip("1n") != "",
        lambda name, output: name in others and name in sources[output] and output != graph.output[0].name,
    ]
    for test in tests:
        pairs = [
            (name, output)
            for name, port in inputs.items()
            for output in outputs
            if name not in states and output not in states.values() and port.dtype == outputs[output].dtype
            if _fits(port.sizes, outputs[output].sizes) and test(name, output)
        ]
        sure = [pair for pair in pairs if sum(pair[0] == name or pair[1] == output for name, output in pairs) == 1]
        if test is tests[-1]:
            signal = inputs[first].sizes if first in inputs else None
            sure = [
                pair for pair in sure if inputs[pair[0]].sizes != signal and math.prod(inputs[pair[0]].shape({})) > 1
            ]
            for name, output in (pair for pair in pairs if pair not in sure):
                raise NetworkError(
                    f"the input {quoted(name)} may be state, perhaps from the output {quoted(output)}. "
                    "Say so with --state IN=OUT, or with --state IN= that it is none"
                )
        states |= dict(sure)
    # A network whose only result is its last state, such as an encoder, is run once.
    return states if outputs.keys() - states.values() else {name: output for name, output in given.items() if output}


def _stem(name: str) -> str:
    words = [word for word in re.findall(r"[a-z]+|\d+", name.lower()) if not re.fullmatch(_AFFIXES, word)]
    return "".join(words) if any(map(str.isalpha, words)) else ""


def _sources(graph: onnx.GraphProto, followed: Callable[[onnx.NodeProto], Iterable[str]]) -> dict[str, set[str]]:
    """For each tensor, the inputs of the graph and the last states of cells that lead to it."""
    sources = {each.name: {each.name} for each in graph.input} | {each.name: set[str]() for each in graph.initializer}
    for node in graph.node:
        found = set[str]().union(*(sources.get(name, ()) for name in followed(node)))
        sources |= {name: found | ({name} if _is_a_cell(node) else set()) for name in node.output}
    return {each.name: set() for each in graph.output} | sources


def _is_a_cell(node: onnx.NodeProto) -> bool:
    return node.op_type in ("RNN", "GRU", "LSTM")


def _around_cells(graph: onnx.GraphProto) -> Iterator[tuple[str, str]]:
    """Each input that is moved into a cell's first state, with each output that its last state is moved to."""
    sources = _sources(graph, lambda node: node.input[MOVED.get(node.op_type, slice(0))])
    for node in filter(_is_a_cell, graph.node):
        for start, end in zip(node.input[5:7], node.output[1:], strict=False):
            for output in (each.name for each in graph.output if end and end in sources[each.name]):
                yield from ((name, output) for name in sources.get(start, ()))
