"""An operator's inputs at one step, with their axes named by letters as in `einsum`."""

import math
import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnngen.importing.onnx.elements import Shape, Tensor, Untranslatable, Value
from rnngen.importing.onnx.writer import Writer

LETTERS = string.ascii_lowercase


@dataclass(frozen=True)
class Call:
    """One node of the graph."""

    writer: Writer
    inputs: Sequence[Tensor | None]
    attributes: dict[str, Any]
    opset: int

    def __getitem__(self, place: int) -> Tensor:
        if (tensor := self.optional(place)) is None:
            raise Untranslatable(f"it lacks its input {place}")
        return tensor

    def optional(self, place: int) -> Tensor | None:
        return self.inputs[place] if place < len(self.inputs) else None

    def setting(self, name: str, default: Any = None, place: int | None = None) -> Any:
        """An attribute. Later opsets made some of them inputs, which must then be constants."""
        if name in self.attributes or place is None or (tensor := self.optional(place)) is None:
            return self.attributes.get(name, default)
        if not tensor.is_known:
            raise Untranslatable(f"its '{name}' depends on the data; --fix makes an input a constant")
        return tensor.array.tolist()


class Operands:
    def __init__(self, writer: Writer, *labelled: tuple[Tensor, str]) -> None:
        self.writer, self.labels = writer, [labels for _, labels in labelled]
        seen = [
            (tensor.array, None) if tensor.is_known else writer.elements.at_one_step(tensor.array)
            for tensor, _ in labelled
        ]
        times = {(labels[time[0]], time[1]) for (_, time), labels in zip(seen, self.labels, strict=True) if time}
        if len(times) > 1:
            raise Untranslatable("it pairs each step with every other")
        # The letter of the axis that time runs along, and how many of its elements each step has in a row.
        self.time, self._inner = times.pop() if times else ("", 1)
        self.tensors = [
            Tensor(array if time else self._steady(array, labels), tensor.is_known, tensor.origin)
            for (array, time), (tensor, labels) in zip(seen, labelled, strict=True)
        ]
        self.sizes: dict[str, int] = {}
        for tensor, labels in zip(self.tensors, self.labels, strict=True):
            for label, length in zip(labels, tensor.shape, strict=True):
                (self.sizes[label],) = np.broadcast_shapes(length, self.sizes.get(label, 1))

    def _steady(self, array: np.ndarray, labels: str) -> np.ndarray:
        """One step of what does not change with time, and yet may have been repeated for each step."""
        if not self.time or self.time not in labels or array.shape[axis := labels.index(self.time)] == 1:
            return array
        steps = array.reshape(
            *array.shape[:axis], -1, self.writer.elements.steps, self._inner, *array.shape[axis + 1 :]
        )
        first = steps.take([0], axis + 1)
        if not (steps == first).all():
            raise Untranslatable("it needs a constant for each step, such as a table of positions or a mask by length")
        return first.reshape(*array.shape[:axis], -1, *array.shape[axis + 1 :])

    def long(self, labels: str) -> str:
        """Those of axes with more than one element at a step. The model file leaves out the others."""
        return "".join(label for label in labels if self.sizes[label] > 1)

    def long_in(self, place: int) -> str:
        pairs = zip(self.labels[place], self.tensors[place].shape, strict=True)
        return "".join(label for label, length in pairs if length > 1)

    def shape(self, *groups: str) -> Shape:
        return tuple(math.prod(self.sizes[label] for label in group) for group in groups)

    def arranged(self, place: int, *groups: str) -> Tensor:
        """An operand with an axis for each group of letters, which has the length 1 where the operand lacks them."""
        labels, lengths = self.labels[place], dict(zip(self.labels[place], self.tensors[place].shape, strict=True))
        order = [labels.index(label) for label in dict.fromkeys("".join(groups) + labels) if label in labels]
        shape = [math.prod(lengths.get(label, 1) for label in group) for group in groups]
        return self.tensors[place].moved(lambda array: array.transpose(order).reshape(shape))

    def laid_out(self, value: Value, order: str, labels: str) -> Tensor:
        """As the graph has it, with these `labels`, a value whose elements go in this `order`."""
        order += "".join(label for label in labels if label not in order)
        numbers = value.numbers.reshape([self.sizes.get(label, 1) for label in order])
        numbers = numbers.transpose([order.index(label) for label in labels])
        if value.is_timed:
            numbers = self.writer.elements.over_time(value, numbers, labels.index(self.time), self._inner)
        return Tensor(numbers)

    def result(self, text: str, groups: Sequence[str], labels: str, is_main: bool = False) -> Tensor:
        """Defines a value with an axis for each of the `groups`. It changes with t if `labels` still has that axis."""
        value = self.writer.value(self.shape(*groups), is_timed=bool(self.time) and self.time in labels)
        self.writer.equate([value], text, is_main)
        return self.laid_out(value, "".join(groups), labels)
