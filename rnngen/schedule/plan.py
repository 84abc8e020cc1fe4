"""What the scheduler hands on. Nothing here is particular to C.

A batch is cut into *groups* of sequences, which are independent. A group goes through *phases*: work
for each sequence, and *passes* over time in either direction. A pass takes a *chunk* of steps at a time
through its *stages*: those that are `stepwise` go step by step, the others take all of the chunk's rows
at once. A *row* is one step of one sequence, or one sequence in the phases between passes.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import Literal

from rnngen.model.graph import Level, Line, Node, Notes, Shape

WIDEST_VECTOR = 16  # elements; a multiple of this has no partial vector at its end, on any machine

Role = Literal[
    "param", "input", "state", "output", "final_state",
    "gradient", "cotangent", "state_cotangent", "state_gradient", "input_gradient",
]  # fmt: skip


@dataclass(frozen=True)
class Port:
    """One of the caller's arrays: [B] from `Level.SEQUENCE`, [T] at `Level.STEP`, [depth] if above 1, shape."""

    role: Role
    name: str
    shape: Shape
    level: Level
    depth: int = 1
    classes: int | None = None  # if it holds labels
    extends: str | None = None  # as for a `State`

    @property
    def backward(self) -> bool:
        return "gradient" in self.role or "cotangent" in self.role

    @property
    def written(self) -> bool:
        return "gradient" in self.role or self.role in ("output", "final_state")


class Need(IntEnum):
    """The calls for which something must be done."""

    ALWAYS = 0
    GRADIENTS = 1
    INPUT_GRADIENTS = 2


class Scope(Enum):
    """How many rows a buffer has."""

    CALL = auto()  # one, shared by all groups
    GRADIENT = auto()  # one, summed over all groups
    SEQUENCE = auto()  # one for each sequence of the group
    STEP = auto()  # those of the current step
    LINE = auto()  # those of the last few steps, as a ring
    CHUNK = auto()
    WHOLE = auto()  # every step: a later pass reads it
    KEPT = auto()  # as WHOLE if gradients follow, else as CHUNK
    SAVED = auto()  # as KEPT, but past the memory budget it is recomputed, a few chunks at a time


@dataclass(frozen=True, eq=False)
class Buffer:
    name: str
    shape: Shape
    scope: Scope
    backward: bool = False  # whether the backward pass is what writes it
    layout: Literal["plain", "packed", "double"] = "plain"
    line: Line | None = None
    checkpoint: int = 0  # for a line, the number of its pass if that can be replayed


@dataclass(frozen=True)
class Access:
    """Where a value lies in a row of a buffer or of a port."""

    store: Buffer | Port
    start: tuple[int, ...] = ()
    time: int = 0  # in a line, relative to the current step


@dataclass(frozen=True)
class Write:
    value: Node
    to: Access
    need: Need
    exact: bool  # whether what follows the value in memory must be left alone


@dataclass(frozen=True, eq=False)
class Loop:
    """Operations fused into one loop over `shape`, for each row."""

    shape: Shape
    level: Level
    nodes: tuple[Node, ...]  # computed here, each after its arguments
    reads: Mapping[Node, Access]  # the arguments that come from memory
    writes: tuple[Write, ...]
    need: Need

    @property
    def accesses(self) -> tuple[Access, ...]:
        return *self.reads.values(), *(write.to for write in self.writes)


@dataclass(frozen=True, eq=False)
class Routine:
    node: Node
    result: Access
    operands: tuple[Access, ...]
    need: Need

    @property
    def accesses(self) -> tuple[Access, ...]:
        return *self.operands, self.result


@dataclass(frozen=True)
class Stage:
    stepwise: bool
    work: tuple[Loop | Routine, ...]


@dataclass(frozen=True)
class Ring:
    """A line's memory, and what is in it at either end of its pass."""

    buffer: Buffer
    boundary: Access | None
    entering: Port | None
    leaving: Port | None


@dataclass(frozen=True, eq=False)
class Phase:
    """A pass if `direction` is 1 or -1, and work for each sequence if it is 0."""

    number: int
    direction: int
    stages: tuple[Stage, ...]
    rings: tuple[Ring, ...] = ()
    replays: "Phase | None" = None  # the forward pass that writes the SAVED buffers that this one reads

    @property
    def work(self) -> Iterator[Loop | Routine]:
        return (item for stage in self.stages for item in stage.work)

    @property
    def series(self) -> list[Buffer | Port]:
        """What it uses that has a row for every step, and so is unlikely to be in cache."""
        stores = dict.fromkeys(access.store for item in self.work for access in item.accesses)
        whole = (Scope.WHOLE, Scope.KEPT, Scope.SAVED)
        return [s for s in stores if (s.level == Level.STEP if isinstance(s, Port) else s.scope in whole)]


@dataclass(frozen=True)
class Plan:
    ports: tuple[Port, ...]
    buffers: tuple[Buffer, ...]
    prepare: tuple[Loop | Routine, ...]  # once a call, from the parameters
    forward: tuple[Phase, ...]
    backward: tuple[Phase, ...]
    finish: tuple[Loop | Routine, ...]  # once a call, from the gradient sums
    notes: Notes = field(repr=False)
