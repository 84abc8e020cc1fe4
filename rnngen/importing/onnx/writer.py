"""Collects a model file's declarations and equations.

An operand stands in an equation as a mark until the whole graph has been seen. Only then is it known what each state
input was in an earlier step, so that a cache which the graph shifts along becomes a plain `h[t-3]`.
"""

import keyword
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from rnngen import limits
from rnngen.compiler.syntax.vocabulary import CALLABLE, RESERVED
from rnngen.importing.onnx.elements import ZERO, Elements, Shape, Tensor, TooLarge, Untranslatable, Value
from rnngen.importing.onnx.spelling import listed, spell
from rnngen.importing.onnx.tidying import Equation, merged, needed

_TAKEN = {*CALLABLE, *RESERVED, *keyword.kwlist, "loss", "params", "lengths", "state", "threads", "axis", "range"}
_TAKEN |= {"precision", "stride", "padding", "dilation", "groups", "keepdims"}
_MOST_DELAYS = 32  # a state of which more past steps are read stays a shift register
_LONGEST_NAME = 60


class _Weight(NamedTuple):
    value: Value
    kind: str
    array: np.ndarray
    origin: str


def squeezed(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def literal(number: Any) -> str:
    """With the fewest digits that give it back. A model file has no infinity, so that becomes the largest float32."""
    if np.isnan(number):
        raise Untranslatable("one of its constants is NaN")
    number = np.sign(number) * np.finfo("float32").max if np.isinf(number) else number
    return f"({int(number) if abs(number) < 1e15 and number == int(number) else str(number)})"


def quoted(name: str) -> str:
    """A name from the file, on one line and in ASCII."""
    return ascii(name[: 2 * _LONGEST_NAME])


class Writer:
    def __init__(self, steps: int, dtype: str) -> None:
        self.elements, self.dtype = Elements(steps), dtype
        self.inputs: list[Value] = []
        self.states: list[Value] = []  # the inputs that come back from outputs
        self.carried: dict[int, int] = {}  # for an element of those that starts a cell over time, what it ends as
        self.whole_numbers: dict[str, range] = {}  # what an integer input may hold
        self.recurs = self.sums_steps = False  # over time
        self._names, self._counts = set(_TAKEN), Counter[str]()
        self._operator, self._stem, self._computed = "", "", 0
        self._weights: dict[tuple[str, Shape, bytes], _Weight] = {}
        self._functions: dict[tuple[str, str], str] = {}
        self._equations: list[Equation] = []
        self._marks: list[np.ndarray] = []

    def name(self, wanted: str) -> str:
        word = re.sub(r"\W+", "_", wanted, flags=re.ASCII).strip("_")[:_LONGEST_NAME]
        word = word if word[:1].isalpha() else f"v{word}"
        words = chain([word, f"{word}_"] if word in _TAKEN else [word], (f"{word}_{n}" for n in count(2)))
        self._names.add(found := next(each for each in words if each not in self._names))
        return found

    def begin(self, operator: str) -> None:
        """What is named from here on is named after this operator."""
        self._operator, self._stem = (
            operator.replace("Normalization", "norm").replace("ConvTranspose", "deconv").lower(),
            "",
        )

    def _named(self, role: str) -> str:
        if not self._stem:
            self._counts[self._operator] += 1
            self._stem = f"{self._operator}{self._counts[self._operator]}"
        return self.name(f"{self._stem}_{role}" if role else self._stem)

    def value(self, shape: Shape, is_timed: bool, role: str = "", name: str = "") -> Value:
        self._computed += (size := math.prod(shape))
        if max(self._computed, size * self.elements.steps * is_timed) > limits.IMPORT_ELEMENTS:
            raise TooLarge(f"one step of it computes more than the limit of {limits.IMPORT_ELEMENTS:,} numbers")
        is_series = is_timed or not self.elements.steps
        return self.elements.new(name or self._named(role), shape, "t" * is_series, is_timed)

    def equate(self, values: Sequence[Value], text: str, is_main: bool = False) -> Equation:
        self._equations.append(Equation([value.name for value in values], bool(values[0].when), text, is_main))
        return self._equations[-1]

    def function(self, name: str, definition: str) -> str:
        """The name of the `def` that goes on with this text."""
        if (name, definition) not in self._functions:
            self._functions[name, definition] = self.name(name)
        return self._functions[name, definition]

    def numbers(self, tensor: Tensor, role: str = "c", kind: str = "param", shape: Shape | None = None) -> np.ndarray:
        """A known tensor becomes a weight, of this `shape` or else without its axes of length 1."""
        if not tensor.is_known:
            return tensor.array
        shape = squeezed(tensor.shape) if shape is None else shape
        largest = float(np.finfo("float32").max)
        array = np.nan_to_num(tensor.array.astype(self.dtype), True, np.nan, largest, -largest).reshape(shape)
        if (key := (tensor.origin, shape, array.tobytes())) not in self._weights:
            kind = kind if tensor.array.dtype.kind not in "biu" else "fixed"
            self._weights[key] = _Weight(self.elements.new(self._named(role), shape), kind, array, tensor.origin)
        return self._weights[key].value.numbers.reshape(tensor.shape)

    def text(self, tensor: Tensor, role: str = "", kind: str = "param") -> str:
        """Of a tensor at one step, in its shape. A known scalar is written out, unless it has a role."""
        if tensor.is_known and not role and not tensor.shape:
            return literal(tensor.array[()])
        self._marks.append(self.numbers(tensor, role or "c", kind))
        return f"_{len(self._marks) - 1}_"

    def is_state(self, numbers: np.ndarray) -> np.ndarray:
        return np.isin(self.elements.owners(numbers), [self.elements.values.index(value) for value in self.states])

    def finish(
        self, outputs: dict[str, Tensor], series: Sequence[str], states: Sequence[tuple[Value, np.ndarray]], title: str
    ) -> tuple[str, dict[str, np.ndarray]]:
        """The text and the weights. `states` has each state input with the numbers of what it is at the next step."""
        for name, output in outputs.items():
            self._equations.append(Equation([name], name in series, self.text(output.moved(np.squeeze))))
        if states and self.elements.steps:
            self._check_carried(states)
        marks = self._with_earlier_steps(states) if states and not self.elements.steps else self._marks

        def spelled(text: str) -> str:
            return re.sub(r"\b_(\d+)_\b", lambda mark: spell(marks[int(mark[1])], self.elements), text)

        for equation in self._equations:
            equation.text = spelled(equation.text)
            equation.boundaries = {left: spelled(right) for left, right in equation.boundaries.items()}
        equations = merged(needed(self._equations, outputs), outputs)
        read = {name for equation in equations for name, _ in equation.reads()}
        weights = [weight for weight in self._weights.values() if weight.value.name in read]
        functions = [f"def {name}{definition}\n" for (_, definition), name in self._functions.items()]
        parts = (
            [f'"""{title}"""\n'],
            [*map(_input_line, self.inputs), ""],
            [*map(_weight_line, weights), ""] * bool(weights),
            functions,
            [*(line for equation in equations for line in equation.lines()), ""],
            [f"return {listed(outputs)}\n"],
        )
        return "\n".join(chain(*parts)), {weight.value.name: weight.array for weight in weights}

    def _check_carried(self, states: Sequence[tuple[Value, np.ndarray]]) -> None:
        """In a graph of sequences, state can be left out only if it makes each cell go on from where it stopped."""
        following = {a: b for value, ends in states for a, b in zip(value.numbers.flat, ends.flat, strict=True)}
        if any(self.is_state(mark).any() for mark in self._marks) or not self.carried.items() <= following.items():
            raise Untranslatable("it has other state than that of its cells")

    def _with_earlier_steps(self, states: Sequence[tuple[Value, np.ndarray]]) -> list[np.ndarray]:
        """The marks, with each element of a state as the read of the step that computed it."""
        inputs = np.concatenate([value.numbers.ravel() for value, _ in states])  # which rise
        sources, delays = _traced(inputs, np.concatenate([following.ravel() for _, following in states]))
        is_read = np.isin(inputs, np.concatenate([mark.ravel() for mark in self._marks]))
        following = []
        for value, numbers in states:
            is_long = len(np.unique(delays[is_read & np.isin(inputs, value.numbers)])) > _MOST_DELAYS
            if is_long or not all(each.when or each.first == ZERO for each in self._owners(numbers)):
                series = self.value(value.shape, False, name=value.name)
                self.equate([series], self.text(Tensor(numbers.reshape(value.shape))))
                numbers = series.numbers
            following.append(numbers.ravel())
        sources, delays = _traced(inputs, np.concatenate(following))
        is_read = np.isin(inputs, np.concatenate([mark.ravel() for mark in self._marks]))
        owners, by_name = self.elements.owners(sources), {n: each for each in self._equations for n in each.names}
        for owner, delay in np.unique(np.stack([owners, delays], 1)[is_read & (sources != ZERO)], axis=0).tolist():
            value = self.elements.values[owner]
            sources[(owners == owner) & (delays == delay)] += self.elements.read(value, -delay).first - value.first
            if value.name in by_name and value.shape:  # a recurrence alone may not settle its shape
                by_name[value.name].boundaries[f"{value.name}[0]"] = f"zeros({listed(value.shape)})"
        return [np.where(np.isin(mark, inputs), sources[_places(inputs, mark)], mark) for mark in self._marks]

    def _owners(self, numbers: np.ndarray) -> Iterator[Value]:
        return (self.elements.values[owner] for owner in np.unique(self.elements.owners(numbers)))


def _places(inputs: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    return np.minimum(np.searchsorted(inputs, numbers), len(inputs) - 1)


def _traced(inputs: np.ndarray, following: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each element of the state was computed, and how many steps ago. Each round doubles the steps followed."""
    sources, delays = following, np.ones(len(inputs), int)
    for _ in range(len(inputs).bit_length()):
        is_state, places = np.isin(sources, inputs), _places(inputs, sources)
        sources, delays = np.where(is_state, sources[places], sources), delays + is_state * delays[places]
    is_never_written = np.isin(sources, inputs)
    return np.where(is_never_written, ZERO, sources), np.where(is_never_written, 0, delays)


def _input_line(value: Value) -> str:
    return f"{value.text}: {f'onehot[{value.classes}]' if value.classes else f'input{_sizes(value.shape)}'}"


def _weight_line(weight: _Weight) -> str:
    origin = f"  # {quoted(weight.origin)}" if weight.origin else ""
    return f"{weight.value.name}: {weight.kind}{_sizes(weight.value.shape)}{origin}"


def _sizes(shape: Shape) -> str:
    return f"[{listed(shape)}]" if shape else ""
