"""Gives each task its phase and its stage.

The phases go round in laps: work on sequences, a pass from the first step, work on sequences, a pass from the last.
Within a pass, stages that take a whole chunk alternate with those that go step by step. Only a recurrence has to go
step by step, so input products, read-outs and weight gradients fall outside the time loop as large products. Tasks
start as early as they can; those that feed a recurrence then move up to it, so that little is stored.
"""

import sys
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ordering import components, postorder
from rnngen.compiler.schedule.lowering.operations import ENDS_OF_LOOPS, Join, Load, Put, kind_of
from rnngen.compiler.schedule.plan import Part
from rnngen.compiler.schedule.tasks import Tasks, is_loop, loop_shape, puts_a_gradient
from rnngen.compiler.schedule.work import GRADIENT_SUMS, Kind


class Turn(IntEnum):
    BEFORE = 0
    FROM_FIRST_STEP = 1
    BETWEEN = 2
    FROM_LAST_STEP = 3


class Period(NamedTuple):
    """When a phase runs."""

    lap: int
    turn: Turn = Turn.BEFORE

    @property
    def direction(self) -> int:
        return {Turn.FROM_FIRST_STEP: 1, Turn.FROM_LAST_STEP: -1}.get(self.turn, 0)

    def next(self) -> "Period":
        return Period(self.lap + 1) if self.turn is Turn.FROM_LAST_STEP else Period(self.lap, Turn(self.turn + 1))


class Position(NamedTuple):
    phase: Period
    stage: int = 0  # each is a stage for a whole chunk, and then one that goes step by step
    stepwise: bool = False

    def next(self) -> "Position":
        return Position(self.phase, self.stage + 1) if self.stepwise else self._replace(stepwise=True)


PREPARE, FINISH = Position(Period(-1)), Position(Period(sys.maxsize))
_Unit = Sequence[Node]  # a recurrence, or a single task


def place(tasks: Tasks) -> dict[Node, Position]:
    once = [task for task in tasks.all if task.level <= Level.CALL]
    positions = dict.fromkeys(once, PREPARE)
    for task in once:
        after_sums = any(kind_of(i) in GRADIENT_SUMS or positions[i] == FINISH for i in tasks.inputs(task))
        if after_sums or puts_a_gradient(task):
            positions[task] = FINISH
    for task in once:
        if isinstance(task.op, Join):  # its parts are written when it is
            positions |= dict.fromkeys(task.args, positions[task])
    units = [unit for unit in components(tasks.all, tasks.waits_for) if unit[0].level > Level.CALL]
    # A look-ahead of inputs alone, such as the next token as the target, goes first, so that one pass does the rest.
    ahead = [put.args[0] for delay, put in tasks.writer.items() if delay.offset > 0 and not delay.adjoint]
    are_inputs = all(isinstance(source.op, Load) or kind_of(source) is Kind.LABEL for source in ahead)
    lap = 0
    for part in Part:
        start = Period(lap, Turn.BETWEEN if part is Part.FORWARD and ahead and are_inputs else Turn.BEFORE)
        placed = _place_part(tasks, [unit for unit in units if tasks.part[unit[0]] is part], start)
        positions |= placed
        lap = max((position.phase.lap + 1 for position in placed.values()), default=lap)
    return positions


def _direction(unit: _Unit) -> int:
    return next((1 if task.op.delay.offset < 0 else -1 for task in unit if isinstance(task.op, ops.Delayed)), 0)


def _suits_a_step(task: Node) -> bool:
    """Whether it runs as well on the few rows of a step. Scalars fill their vectors from many rows."""
    return is_loop(task) and len(loop_shape(task)) > isinstance(task.op, ops.Reduction)


def _place_part(tasks: Tasks, units: Sequence[_Unit], start: Period) -> dict[Node, Position]:
    positions = _earliest(tasks, units, dict.fromkeys((unit[0] for unit in units), Position(start)))
    first_pass = min((positions[unit[0]].phase for unit in units if _direction(unit)), default=start.next())
    wanted: dict[Node, Position] = {}
    for unit in reversed(units):
        task = unit[0]
        ahead = [wanted[consumer] for consumer in tasks.consumers[task] if consumer in wanted]
        if _direction(unit):
            wanted |= dict.fromkeys(unit, positions[task])
        elif task.level == Level.STEP and ahead:
            latest = min(ahead) if _suits_a_step(task) else min(ahead)._replace(stepwise=False)
            wanted[task] = positions[task] if positions[task].stepwise else latest
    floors = {unit[0]: Position(first_pass if unit[0].level == Level.STEP else start) for unit in units}
    positions = _earliest(tasks, units, floors | wanted)
    _sink_into_consumers(tasks, units, positions)
    return positions


def _earliest(tasks: Tasks, units: Sequence[_Unit], floors: Mapping[Node, Position]) -> dict[Node, Position]:
    positions: dict[Node, Position] = {}
    for unit in units:
        waits = (positions[needed] for task in unit for needed in tasks.waits_for(task) if needed in positions)
        position = max([floors[unit[0]], *waits])
        direction = _direction(unit)
        is_per_step = unit[0].level == Level.STEP
        while bool(position.phase.direction) != is_per_step or direction * position.phase.direction < 0:
            position = Position(position.phase.next())
        if position.stepwise != bool(direction) and (direction or not _suits_a_step(unit[0])):
            position = position.next()
        positions |= dict.fromkeys(unit, position)
    return positions


def _sink_into_consumers(tasks: Tasks, units: Sequence[_Unit], positions: dict[Node, Position]) -> None:
    """Elementwise work joins the first stage that reads it, unless that would mean storing its inputs whole."""
    anchors = (task for task in positions if not is_loop(task) and task.level == Level.STEP)
    anchored = set(postorder(anchors, tasks.consumers.__getitem__))
    for task, *recurrence in reversed(units):
        own = positions[task]
        readers = [positions[consumer] for consumer in tasks.consumers[task] if consumer in positions]
        if recurrence or task.level < Level.STEP or not readers or own.stepwise:
            continue
        movable = _suits_a_step(task) and not isinstance(task.op, (Put, *ENDS_OF_LOOPS))
        if movable and (min(readers).phase == own.phase or task not in anchored):
            positions[task] = min(readers)
