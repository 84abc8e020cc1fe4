"""Where values lie: the caller's arrays, the program's own buffers, and strided accesses to either.

A *row* is one step of one sequence, or one sequence in the phases between passes. Each store has the same layout in
all of its rows.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Literal, NamedTuple

from rnngen.compiler.ir.delays import Delay
from rnngen.compiler.ir.graph import Level
from rnngen.compiler.ir.ops.views import Move, View, whole
from rnngen.compiler.ir.types import Shape


class Role(Enum):
    """What a port is for: a word for it, whether the call writes it, and whether only the backward pass uses it."""

    PARAM = "param", False, False
    INPUT = "input", False, False
    STATE = "state", False, False
    OUTPUT = "output", True, False
    FINAL_STATE = "final state", True, False
    PARAM_GRADIENT = "gradient", True, True
    COTANGENT = "cotangent", False, True
    STATE_COTANGENT = "state cotangent", False, True
    STATE_GRADIENT = "state gradient", True, True
    INPUT_GRADIENT = "input gradient", True, True

    def __init__(self, word: str, written: bool, backward: bool) -> None:
        self.word, self.written, self.backward = word, written, backward


@dataclass(frozen=True)
class Port:
    """One of the caller's arrays, without gaps: [B] from `Level.SEQUENCE`, [T] at `Level.STEP`, [depth], shape."""

    role: Role
    name: str
    shape: Shape
    level: Level
    depth: int = 1  # the steps in a state; it has an axis only above 1
    classes: int | None = None  # if it holds labels
    extends: str | None = None  # as for a `State`
    has_gaps: bool = False  # as for an input's declaration

    def __str__(self) -> str:
        return f"{self.role.word} {self.name}"


class Scope(Enum):
    """How many rows a buffer has."""

    CALL = auto()  # one, shared by all groups
    GRADIENT = auto()  # one, summed over all groups
    SEQUENCE = auto()  # one for each sequence of the group
    STEP = auto()  # those of the current step
    DELAY = auto()  # those of the last few steps, as a ring
    CHUNK = auto()
    WHOLE = auto()  # every step's: a later pass reads it
    SAVED = auto()  # as WHOLE if gradients follow, else as CHUNK
    RECOMPUTABLE = auto()  # as SAVED, but past the memory budget it is recomputed from checkpoints


@dataclass(frozen=True, eq=False)
class Buffer:
    """In the plain layout the last axis is padded to whole vectors, and that padded length is the *pitch*.

    Packed weights are [...][k][n], and their pitch is the room that one [k][n] takes. Doubles have no padding.
    A sparse table is plain, but holds only the rows of the labels that a call has.
    In an export, packed weights may be made int8 once the plan is finished.
    """

    name: str
    shape: Shape  # with no axis of length 1
    scope: Scope
    backward: bool = False  # whether the backward pass is what writes it
    layout: Literal["plain", "packed", "int8", "double", "sparse"] = "plain"
    delay: Delay | None = None
    checkpoint: int = 0  # for a delay, the number of its pass if that can be replayed
    in_place: bool = False  # for a delay of one step, whether each step overwrites the last


Store = Buffer | Port


def scope_of(store: Store) -> Scope | None:
    return store.scope if isinstance(store, Buffer) else None


def as_matrix(shape: Shape) -> tuple[int, int]:
    """The rows and the columns, with all leading axes joined."""
    return math.prod(shape[:-1]), math.prod(shape[-1:])


def matrix_of(shape: Shape) -> tuple[int, int]:
    """The terms and the results of each matrix in packed weights."""
    k, n = (1, 1, *shape)[-2:]
    return k, n


class Distance(NamedTuple):
    """Within a row. Only the C compiler knows the width of a vector, and so the pitch."""

    pitches: int = 0
    elements: int = 0


STILL, NEXT = Distance(), Distance(elements=1)


@dataclass(frozen=True)
class Access:
    """The element (i, j, ...) of `shape` lies at `offset + i * strides[0] + j * strides[1] + ...` in a row."""

    store: Store
    shape: Shape
    offset: Distance
    strides: tuple[Distance, ...]
    time: int = 0  # in a delay, relative to the current step

    def permuted(self, axes: tuple[int, ...]) -> "Access":
        return replace(self, shape=tuple(self.shape[a] for a in axes), strides=tuple(self.strides[a] for a in axes))

    def moved(self, stores: Mapping[Store, Store]) -> "Access":
        return replace(self, store=stores.get(self.store, self.store))

    def as_matrix(self) -> "Access":
        """As [m][n], for a value whose leading axes follow one another evenly. For a vector m is 1."""
        rows, columns = (STILL, NEXT) if len(self.shape) < 2 else self.strides[-2:]
        columns = self.strides[-1] if self.shape else columns
        return replace(self, shape=as_matrix(self.shape), strides=(rows, columns))


def access(store: Store, shape: Shape, seen: View | None = None, time: int = 0) -> Access:
    """To a view of what a store holds, or to all of that. A port can be read in any `shape` of its size."""
    seen = seen or whole(shape)
    is_dense = isinstance(store, Port) or store.layout == "double"
    outer = 0 if is_dense else len(shape) - (2 if store.layout == "packed" else 1)  # type: ignore[union-attr]

    def distance(move: Move) -> Distance:
        pitches = sum(n * math.prod(shape[axis + 1 : outer]) for axis, n in enumerate(move[:outer]) if n)
        elements = sum(n * math.prod(shape[axis + 1 :]) for axis, n in enumerate(move) if n and axis >= outer)
        return Distance(pitches, elements)

    return Access(store, seen.shape, distance(seen.start), tuple(map(distance, seen.steps)), time)
