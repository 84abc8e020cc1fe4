"""What the scheduler hands on: the `work` in its order, and the `memory` that it runs on.

A batch is cut into *groups* of sequences, which are independent. A group goes through *phases*: work
for each sequence, and *passes* over time in either direction. A pass takes a *chunk* of steps at a time
through its *stages*: those that are `stepwise` go step by step, the others take all of the chunk's rows at once.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto

from rnngen.compiler.ir.graph import Level
from rnngen.compiler.schedule.memory import Access, Buffer, Port, Scope, Store
from rnngen.compiler.schedule.target import Target
from rnngen.compiler.schedule.work import Kind, Loop, Routine, Work


class Part(IntEnum):
    """Of a program, in the order in which they run. Few have more than FORWARD and BACKWARD: see common.py."""

    LENGTHS = auto()
    COMMON = auto()
    FORWARD = auto()
    BACKWARD = auto()
    COMMON_BACKWARD = auto()


class Layout(Enum):
    """What a group is."""

    SIDE_BY_SIDE = auto()  # several sequences, each with a row of its own in every step
    ONE_SEQUENCE = auto()
    BUNDLE = auto()  # several sequences that share each row, one in each lane


@dataclass(frozen=True)
class Stage:
    stepwise: bool
    work: tuple[Work, ...]


@dataclass(frozen=True)
class Ring:
    """A delay's memory, and what is in it at either end of its pass."""

    buffer: Buffer
    boundary: Access | None  # as [m][n], with a stride of one element along n
    entering: Port | None
    leaving: Port | None


@dataclass(frozen=True, eq=False)
class Phase:
    """A pass if `direction` is 1 or -1, and work for each sequence if it is 0."""

    number: int
    direction: int
    stages: tuple[Stage, ...]
    rings: tuple[Ring, ...] = ()
    replays: int | None = None  # the number of the forward pass that writes the RECOMPUTABLE buffers that this reads
    part: Part = Part.FORWARD

    @property
    def work(self) -> Iterator[Work]:
        return (item for stage in self.stages for item in stage.work)

    @property
    def series(self) -> list[Store]:
        """What it uses that has a row for every step, and so is unlikely to be in cache."""
        stores = dict.fromkeys(access.store for item in self.work for access in item.accesses)
        whole = (Scope.WHOLE, Scope.SAVED, Scope.RECOMPUTABLE)
        return [s for s in stores if (s.level == Level.STEP if isinstance(s, Port) else s.scope in whole)]


@dataclass(frozen=True)
class Plan:
    target: Target
    ports: tuple[Port, ...]
    buffers: tuple[Buffer, ...]
    prepare: tuple[Work, ...]  # once a call, from the parameters
    forward: tuple[Phase, ...]
    backward: tuple[Phase, ...]
    finish: tuple[Work, ...]  # once a call, from the gradient sums
    any_label: bool = False  # whether a table may be read at a label that the caller did not pass
    layout: Layout = Layout.SIDE_BY_SIDE
    bundled: "Plan | None" = None  # the same work in bundles, if that is faster for some batches

    @property
    def phases(self) -> tuple[Phase, ...]:
        return self.forward + self.backward

    @property
    def work(self) -> list[Work]:
        return [*self.prepare, *(item for phase in self.phases for item in phase.work), *self.finish]

    @property
    def sparse_gradients(self) -> set[Store]:
        """The ports that hold nothing but zeros and the rows of sparse tables."""
        return {item.result.store for item in self.finish if isinstance(item, Routine) and item.kind is Kind.SET_ROWS}

    @property
    def handed_over(self) -> list[Buffer]:
        """The values that go from the common part to the sequences, and the gradients that come back."""

        def stores(part: Part, written: bool) -> set[Store]:
            work = (item for phase in self.phases if phase.part is part for item in phase.work)
            return {access.store for item in work for access in (item.results if written else item.sources)}

        gradients = stores(Part.BACKWARD, True) & stores(Part.COMMON_BACKWARD, False)
        trains = any(phase.part is Part.COMMON_BACKWARD for phase in self.backward)
        read = stores(Part.FORWARD, False) | (stores(Part.BACKWARD, False) if trains else set())
        crossing = stores(Part.COMMON, True) & read | gradients
        return [buffer for buffer in self.buffers if buffer in crossing]

    def with_stages(self, change: Callable[[Stage], Stage]) -> "Plan":
        """With each stage of its phases replaced by what `change` gives for it."""
        forward, backward = (
            tuple(replace(phase, stages=tuple(map(change, phase.stages))) for phase in phases)
            for phases in (self.forward, self.backward)
        )
        return replace(self, forward=forward, backward=backward)

    def with_loops(self, change: Callable[[Loop], Iterable[Loop]]) -> "Plan":
        """With each loop replaced by those that `change` gives for it."""

        def changed(work: Iterable[Work]) -> tuple[Work, ...]:
            return tuple(new for item in work for new in (change(item) if isinstance(item, Loop) else [item]))

        plan = self.with_stages(lambda stage: replace(stage, work=changed(stage.work)))
        return replace(plan, prepare=changed(self.prepare), finish=changed(self.finish))
