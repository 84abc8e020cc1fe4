"""Where an expression stands: in which call of which layer, and in which function."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from rnngen.compiler.syntax.document import Document, Located
from rnngen.compiler.syntax.flow import Flow
from rnngen.compiler.syntax.statements import Statements
from rnngen.compiler.syntax.tree import Expr
from rnngen.errors import ModelError, Span


@dataclass(eq=False)
class Frame:
    """The file itself, or one call of a layer."""

    flow: Flow
    document: Document  # whose places also say where the layer was called
    series: set[str]
    prefix: str = ""  # of its names, such as "h.0."
    place: tuple[int, ...] = ()  # of the call, among all others
    backward: bool = False  # whether its steps run from the sequence's end
    outer: "Frame | None" = None  # that of the body in which the layer is defined
    depth: int = 0
    inlined: dict[str, Expr] = field(default_factory=dict)  # its numbers, and the arguments that need no equation

    @property
    def body(self) -> Statements:
        return self.flow.body

    def owner(self, name: str) -> "Frame | None":
        frame: Frame | None = self
        while frame and name not in frame.body.lines:
            frame = frame.outer
        return frame

    def changes(self, node: ast.expr) -> bool:
        """Whether an expression changes with t."""
        return any(name == "t" or name in self.series for name in self.flow.changes_with(node))

    def place_of(self, node: Located) -> tuple[int, ...]:
        return *self.place, node.lineno, node.col_offset

    def scope(self, place: "Place" = "equation", per_step: bool = False) -> "Scope":
        return Scope(self, self.backward, place, per_step)


Place = Literal["equation", "claim", "output", "initialiser", "size"]


@dataclass(frozen=True)
class Scope:
    frame: Frame  # whose names it sees
    backward: bool  # as for the frame of its equation, which in a function may be another
    place: Place
    per_step: bool  # whether its equation is a series
    function: str | None = None
    local: Mapping[str, Expr] = field(default_factory=dict)
    depth: int = 0
    in_list: bool = False

    def span(self, node: Located) -> Span:
        return self.frame.document.span(node)

    def spelling(self, node: Located) -> str:
        return self.frame.document.spelling(node)

    def error(self, message: str, node: Located) -> ModelError:
        return self.frame.document.error(message, node)
