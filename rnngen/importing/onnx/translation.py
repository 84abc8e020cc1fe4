"""Walks a graph. ONNX's own evaluator folds what is constant and moves the element numbers of what is not."""

import math
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from rnngen import limits
from rnngen.importing.onnx.elements import NUMBER, CannotContinue, Tensor, TooFewSteps, TooLarge, Untranslatable
from rnngen.importing.onnx.operands import Call
from rnngen.importing.onnx.operators import OPERATORS
from rnngen.importing.onnx.operators.elementwise import combined
from rnngen.importing.onnx.topology import MOVED, leading_to, moved_to, subgraphs
from rnngen.importing.onnx.writer import Writer, quoted

_JOINING = ("Concat", "Pad")
_TO_THE_END = 2**20  # a bound of a slice from which on exporters mean no bound
_OF_SHAPES = ("Shape", "Size", "SequenceLength")
_MOSTLY_CONSTANT = ("Constant", "ConstantOfShape", "Range", "ReduceProd", "NonZero", "DequantizeLinear")
KNOWN = {*OPERATORS, *MOVED, *_OF_SHAPES, *_MOSTLY_CONSTANT, "If"}
STANDARD = ("", "ai.onnx")


class Translation:
    def __init__(self, writer: Writer, opset: int) -> None:
        self.writer, self.opset = writer, opset
        self._faults: list[str] = []

    def outputs(self, graph: onnx.GraphProto, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        """Raises `Untranslatable`, with a line for each node that is."""
        results = self._run(graph, ChainMap(dict(inputs)), {output.name for output in graph.output})
        if self._faults:
            raise Untranslatable("\n".join(self._faults))
        for output in (
            output for output, result in zip(graph.output, results, strict=True) if isinstance(result, list)
        ):
            raise Untranslatable(f"the output {quoted(output.name)} is a sequence of tensors")
        return {output.name: result for output, result in zip(graph.output, results, strict=True)}

    def _run(self, graph: onnx.GraphProto, scope: ChainMap[str, Any], wanted: set[str]) -> list[Any]:
        """A name in `scope` holds a tensor, a sequence of them, or None after a node that could not be translated."""
        for weights in graph.initializer:
            scope.maps[0].setdefault(weights.name, Tensor(numpy_helper.to_array(weights), True, weights.name))
        leaving = moved_to(graph, wanted)
        for node in leading_to(graph, wanted):
            results: Sequence[Any] = ()
            try:
                results = self._node(node, scope)
                if results and not wanted.isdisjoint(node.output[len(results) :]):
                    raise Untranslatable("only its first output can be imported")
                if results and node.op_type in _JOINING and node.output[0] not in leaving:
                    results = [self._named(results[0])]
            except (CannotContinue, TooFewSteps, TooLarge):
                raise
            except Untranslatable as fault:
                self._faults.append(f"{_describe(node)}: {fault}")
            except (ValueError, IndexError, KeyError, TypeError, RuntimeError, ZeroDivisionError) as error:
                shapes = [list(each.shape) for name in node.input if isinstance(each := scope.get(name), Tensor)]
                cause = quoted(str(error).partition("\n")[0])
                self._faults.append(f"{_describe(node)}: its attributes and its inputs of {shapes} do not fit: {cause}")
            scope.update(zip(node.output, [*results, *[None] * len(node.output)], strict=False))
        if missing := [output.name for output in graph.output if output.name not in scope]:
            raise Untranslatable(f"nothing computes the output {quoted(missing[0])}")
        return [scope[output.name] for output in graph.output]

    def _node(self, node: onnx.NodeProto, scope: ChainMap[str, Any]) -> Sequence[Any]:
        """No results if an input is lost to an earlier fault."""
        operator = node.op_type if node.domain in STANDARD else ""
        if missing := [name for name in node.input if name and name not in scope]:
            raise Untranslatable(f"no earlier node computes its input {quoted(missing[0])}")
        inputs: list[Any] = [scope[name] if name else None for name in node.input]
        is_lost = any(name and scope[name] is None for name in node.input)
        is_constant = not is_lost and all(each.is_known for each in _tensors(inputs))
        can_fold = operator and not operator.startswith(("Random", "Bernoulli", "Multinomial")) and not subgraphs(node)
        if operator not in KNOWN and not (is_constant and can_fold and onnx.defs.has(operator)):
            raise Untranslatable("rnngen has no such operator")
        if is_lost:
            return ()
        self.writer.begin(operator)
        attributes = {each.name: _decoded(helper.get_attribute_value(each)) for each in node.attribute if each.type}
        if operator == "If":
            if not is_constant:
                raise Untranslatable("its condition depends on the data; --fix makes an input a constant")
            branch = attributes["then_branch" if inputs[0].array.item() else "else_branch"]
            return self._run(branch, scope.new_child(), {output.name for output in branch.output})
        if is_constant or operator in _OF_SHAPES:
            largest = max(_tensors(inputs), key=lambda each: each.array.size, default=None)
            origin = largest.origin if largest else node.output[0]
            return _as_tensors(self._evaluated(node, [_arrays(each) for each in inputs]), True, origin)
        if operator in ("Slice", "Pad") and self.writer.elements.steps and not inputs[0].is_known:
            _check_reach(operator, Call(self.writer, inputs, attributes, self.opset))
        moved = range(len(inputs))[MOVED.get(operator, slice(0))]
        if moved and all(each.is_known for each in _tensors([v for n, v in enumerate(inputs) if n not in moved])):
            return self._moved(node, inputs, moved, attributes)
        if operator not in OPERATORS:
            wanted = "its sizes and indices are" if moved else "its inputs are"
            raise Untranslatable(f"it can be imported only where {wanted} constants, which --fix makes of an input")
        results = OPERATORS[operator](Call(self.writer, inputs, attributes, self.opset))
        return [results] if isinstance(results, Tensor) else results

    def _named(self, joined: Tensor) -> Tensor:
        """Joins of joins are hard to read in one expression. But a cache, or a longer time axis, cannot have a name."""
        if joined.is_known or self.writer.is_state(joined.array).any():
            return joined
        with suppress(Untranslatable):
            return combined(self.writer, "{0}", joined)
        return joined

    def _moved(self, node: onnx.NodeProto, inputs: list[Any], moved: range, attributes: dict[str, Any]) -> list[Any]:
        if attributes.get("reduction", "none") != "none" or attributes.get("mode") in ("linear", "cubic"):
            raise Untranslatable("it can be imported only where it copies elements: with no reduction or interpolation")

        def numbers(given: Any) -> Any:
            if isinstance(given, list):
                return list(map(numbers, given))
            return self.writer.numbers(given) if given.array.any() else np.zeros(given.shape, NUMBER)

        arrays = [numbers(each) if place in moved else _arrays(each) for place, each in enumerate(inputs)]
        return _as_tensors(self._evaluated(node, arrays), False, "")

    def _evaluated(self, node: onnx.NodeProto, arrays: list[Any]) -> list[Any]:
        own = onnx.NodeProto()
        own.CopyFrom(node)  # with inputs of its own, since one tensor may be both what is moved and how
        own.domain, own.input[:] = "", [f"input {place}" * bool(name) for place, name in enumerate(node.input)]
        given = {name: array for name, array in zip(own.input, arrays, strict=True) if name}
        most = max(limits.IMPORT_ELEMENTS, sum(array.size for array in arrays if isinstance(array, np.ndarray)))
        if _largest_result(own, given, self.opset) > most:
            raise Untranslatable(f"its result has more elements than the limit of {limits.IMPORT_ELEMENTS:,}")
        outputs = [helper.make_empty_tensor_value_info(name) for name in own.output if name]
        graph = helper.make_graph([own], "node", list(map(helper.make_empty_tensor_value_info, given)), outputs)
        with np.errstate(all="ignore"):  # given a node alone, it would take the newest opset
            return list(ReferenceEvaluator(graph, opsets={"": self.opset}).run(None, given))


def _check_reach(operator: str, call: Call) -> None:
    """A bound or a padding that passes the end of the sequence would leave no trace, and yet matter in a longer one."""
    elements, rank = call.writer.elements, len(call[0].shape)
    if operator == "Pad":
        bounds, axes = np.reshape(call.setting("pads", None, 1), (2, -1)), call.setting("axes", range(rank), 3)
    else:
        bounds = np.array([call.setting("starts", None, 1), call.setting("ends", None, 2)])
        axes = call.setting("axes", range(bounds.shape[1]), 3)
    for axis, pair in zip(axes, bounds.T.tolist(), strict=True):
        room = elements.steps - 1 if operator == "Pad" else call[0].shape[axis]
        if any(room < abs(bound) < _TO_THE_END for bound in pair) and axis % rank in elements.time_axes(call[0].array):
            raise TooFewSteps(f"a {operator} reaches further in time than the sequence is long")


def _largest_result(node: onnx.NodeProto, given: dict[str, Any], opset: int) -> int:
    """By ONNX's shape inference, and 0 where that cannot tell."""
    with suppress(Exception):
        types = {
            name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in given.items()
        }
        small = {name: numpy_helper.from_array(array) for name, array in given.items() if array.size <= 16}
        schema, opsets = onnx.defs.get_schema(node.op_type, opset), [helper.make_opsetid("", opset)]
        found = onnx.shape_inference.infer_node_outputs(schema, node, types, small, opset_imports=opsets)
        return max(math.prod(axis.dim_value for axis in each.tensor_type.shape.dim) for each in found.values())
    return 0


def _describe(node: onnx.NodeProto) -> str:
    operator = f"{node.domain}.{node.op_type}" if node.domain not in STANDARD else node.op_type
    return f"{quoted(operator)[1:-1]}, in the node {quoted(node.name or next(iter(node.output), ''))}"


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_decoded, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _tensors(values: list[Any]) -> Iterator[Tensor]:
    for value in values:
        yield from value if isinstance(value, list) else filter(None, [value])


def _arrays(value: Any) -> Any:
    return list(map(_arrays, value)) if isinstance(value, list) else value and value.array


def _as_tensors(arrays: list[Any], is_known: bool, origin: str) -> list[Any]:
    return [
        _as_tensors(each, is_known, origin)
        if isinstance(each, list)
        else Tensor(np.asarray(each, None if is_known else NUMBER), is_known, origin)
        for each in arrays
    ]
