"""A model file that is put together from layers, with each weight under the name that the language will give it."""

import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from rnngen import limits
from rnngen.importing.fields import MOST_LAYERS
from rnngen.importing.network import Network, NetworkError

# What a convolution sees before the first step: zeros, its weight `rest`, or, to find that, its present input.
History = Literal["zeros", "rest", "present"]


@dataclass
class Shared:
    """What the layers of one file have in common."""

    history: History = "zeros"
    imports: set[str] = field(default_factory=set)
    definitions: dict[str, str] = field(default_factory=dict)  # the text of each, by name
    notes: list[str] = field(default_factory=list)
    length: int = 0  # of the definitions
    calls: int = 0


class Outline:
    """The statements and weights of a file, or of one call of a layer."""

    def __init__(self, shared: Shared) -> None:
        self.shared = shared
        self.constants: list[str] = []
        self.declarations: list[str] = []
        self.lines: list[str] = []
        self.params: dict[str, np.ndarray] = {}

    def inner(self) -> "Outline":
        return Outline(self.shared)

    def add(self, *lines: str) -> None:
        self.lines += lines

    def note(self, text: str) -> None:
        if text not in self.shared.notes:
            self.shared.notes.append(text)

    def constant(self, name: str, value: float | str, comment: str = "") -> str:
        self.constants.append(f"{name} = {value}" + (f"  # {comment}" if comment else ""))
        return name

    def declare(self, name: str, kind: str, value: np.ndarray) -> None:
        self.declarations.append(f"{name}: {kind}")
        self.params[name] = value

    def define(self, name: str, rest: str, decorator: str = "") -> str:
        """The name of a definition that goes on with `rest`. Equal ones are written once, and others are numbered."""
        definitions, unique, count = self.shared.definitions, name, 1
        while definitions.get(unique) not in (None, text := f"{decorator}def {unique}{rest}"):
            count += 1
            unique = f"{name}_{count}"
        self.shared.length += 0 if unique in definitions else len(text)
        if self.shared.length > limits.FILE_BYTES:
            raise NetworkError(f"its model file would be larger than the limit of {limits.FILE_BYTES:,} bytes")
        definitions[unique] = text
        return unique

    def call(self, targets: str, name: str, body: "Outline", inputs: dict[str, str], **sizes: float | str) -> None:
        """Makes `body` a layer, and calls it. `inputs` has an expression for each of its leading arguments."""
        text = textwrap.indent("\n".join([*body.constants, *body.declarations, *body.lines]), "    ")
        name = self.define(name, f"({', '.join([*inputs, *sizes])}):\n{text}", "@layer\n")
        self._call(targets, name, body.params, inputs.values(), sizes)

    def call_shipped(self, target: str, name: str, params: dict[str, np.ndarray], x: str, **sizes: float | str) -> None:
        self.shared.imports.add(name)
        self._call(target, name, params, [x], sizes)

    def _call(
        self,
        targets: str,
        name: str,
        params: dict[str, np.ndarray],
        inputs: Iterable[str],
        sizes: dict[str, float | str],
    ) -> None:
        self.shared.calls += 1
        if self.shared.calls > MOST_LAYERS:
            raise NetworkError(f"it has more layers than the {MOST_LAYERS:,} that a model file can hold")
        arguments = [*inputs, *(f"{key}={value}" for key, value in sizes.items())]
        self.add(f"{targets} = {name}({', '.join(arguments)})")
        self.params |= {f"{targets.partition(',')[0]}.{key}": value for key, value in params.items()}

    def network(self, title: str, inputs: int | str, outputs: str = "y") -> Network:
        """The whole file, which reads `x`. Its notes stand in it too, since they say what to edit."""
        notes = (textwrap.fill(note, 116, initial_indent="# ", subsequent_indent="# ") for note in self.shared.notes)
        paragraphs = [
            f'"""{title}"""',
            "\n".join(notes),
            "\n".join(f"import {name}" for name in sorted(self.shared.imports)),
            "\n".join(self.constants),
            "\n".join([f"x[t]: input[{inputs}]", *self.declarations]),
            *self.shared.definitions.values(),
            "\n".join(self.lines).strip("\n"),
            f"return {outputs}\n",
        ]
        return Network("\n\n".join(filter(None, paragraphs)), self.params, tuple(self.shared.notes))
