"""Nodes, and what the definition of an operation says about them.

Nodes are immutable and interned, so equal expressions are one object and the graph has no cycle. A node is made by
calling its operation, as in `Sum(axes=(0,))(matrix)`, which works out its type and how often it changes.
"""

import dataclasses
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

from rnngen.compiler.ir.sizes import Size
from rnngen.compiler.ir.types import Element, Shape, Type, count


class Level(IntEnum):
    """How often a value changes."""

    CONSTANT = 0
    CALL = 1  # depends on the parameters alone
    SEQUENCE = 2
    STEP = 3


@dataclass(frozen=True)
class Call:
    """How an operation is typed: `function("subscripts", operands..., constants..., **keywords)`."""

    function: str
    constants: tuple[int, ...] = ()
    keywords: Mapping[str, int | tuple[int, ...] | str] = field(default_factory=dict)
    subscripts: str = ""  # of an einsum
    meaning: str = ""  # a sentence for the reader, if the language has no such function


def on_axis(axis: int) -> dict[str, int]:
    """The keywords of a call whose axis defaults to 0."""
    return {"axis": axis} if axis else {}


class Op:
    """An operation's definition. Each is a `record` whose fields are the operation's attributes."""

    name: str
    moves_elements = False  # whether each element of the result is an element of an argument
    pads_with_zeros = False  # whether each is that or else, by its position, zero
    multilinear = False  # whether it is linear in each argument, with the others held fixed
    multiplies = False  # whether it is `a * b` element by element, whatever it makes of a zero times a NaN

    def type_of(self, *args: "Node") -> Type:
        """Raises `ShapeError` for a user's mistake, and `TypeError` for the compiler's."""
        raise NotImplementedError

    def level_of(self, *args: "Node") -> Level:
        return max((arg.level for arg in args), default=Level.CONSTANT)

    def passes_gradient(self, position: int) -> bool:
        """Whether the result has a derivative by that argument, if the argument is real."""
        return True

    def pull_back(self, node: "Node", position: int, g: "Node") -> "Node":
        """What `node`, with the adjoint `g`, adds to the adjoint of an argument: for a linear operation, its transpose.

        An operation that has a `definition` needs none, since SymPy differentiates that.
        """
        raise NotImplementedError(f"{self.name} has no adjoint")

    def push_forward(self, node: "Node", tangents: Sequence["Node | None"]) -> Iterable["Node"]:
        """The terms of the tangent of `node`, given those of its arguments. None is zero, and not all are.

        An operation that is linear needs no rule of its own, and nor does one that has a `definition`.
        """
        if not (self.multilinear or self.moves_elements):
            raise NotImplementedError(f"{self.name} has no tangent")
        return (self(*node.args[:k], t, *node.args[k + 1 :]) for k, t in enumerate(tangents) if t)

    def expand(self, node: "Node") -> "Node | None":
        """The same value in simpler operations, or None for one that the schedule takes as it is."""
        return None

    def numpy(self, node: "Node", *args: str) -> str | None:
        """As NumPy code, given that of the arguments. None leaves it to the expansion."""
        return None

    def as_call(self, *shapes: Shape) -> Call:
        """As a model file types it, for arguments of these shapes."""
        return Call(self.name)

    @property
    def attributes(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self)}  # type: ignore[arg-type]

    @cached_property
    def key(self) -> object:
        """Tells operations apart, also by the expressions of sizes that have the same value."""
        return type(self), with_expressions(tuple(self.attributes.values()))

    def __call__(self, *args: "Node") -> "Node":
        key = (self.key, *map(id, args))
        if (node := _interned.get(key)) is not None:
            return node
        node = Node(self, args, self.type_of(*args), self.level_of(*args))
        with _interning:
            return _interned.setdefault(key, node)


@dataclass(frozen=True, eq=False)
class Node:
    op: Op
    args: tuple["Node", ...]
    type: Type
    level: Level

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    @property
    def size(self) -> int:
        return count(self.type.shape)

    def __repr__(self) -> str:
        return f"<{self.op.name}({', '.join(arg.op.name for arg in self.args)}) {self.type} {self.level.name}>"


_interned: "WeakValueDictionary[tuple, Node]" = WeakValueDictionary()
_interning = threading.Lock()


def require(element: Element, *args: Node) -> None:
    for arg in args:
        if arg.type.element is not element:
            raise TypeError(f"{arg} is given where the element type {element.value} is needed")


def with_expressions(value: Any) -> object:
    """A key that differs for sizes of equal value and different expressions, also inside tuples."""
    if isinstance(value, Size):
        return frozenset(value.terms.items())
    return tuple(map(with_expressions, value)) if isinstance(value, tuple) else value
