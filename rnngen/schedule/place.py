"""Gives each task its phase and its stage.

Even phases work on sequences; odd ones are passes, forward and backward in turn. Within a pass, odd
stages go step by step and even ones take a whole chunk. Only a recurrence has to go step by step, so
input products, read-outs and weight gradients fall outside the time loop as large products. Tasks start
as early as they can; those that feed a recurrence then move up to it, so that little is stored.
"""

import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rnngen.model.graph import Level, Node
from rnngen.ordering import components, postorder
from rnngen.schedule.lowered import GRADIENT_SUMS, REDUCTIONS
from rnngen.schedule.tasks import Tasks, is_loop, loop_shape


class Position(NamedTuple):
    phase: int
    stage: int = 0

    @property
    def direction(self) -> int:
        return 0 if self in (PREPARE, FINISH) else (0, 1, 0, -1)[self.phase % 4]

    @property
    def stepwise(self) -> bool:
        return self.stage % 2 == 1


PREPARE, FINISH = Position(-1), Position(sys.maxsize)
_Unit = Sequence[Node]  # a recurrence, or a single task


def place(tasks: Tasks) -> dict[Node, Position]:
    once = [task for task in tasks.all if task.level <= Level.CALL]
    positions = dict.fromkeys(once, PREPARE)
    for task in once:
        after_sums = any(i.op in GRADIENT_SUMS or positions[i] == FINISH for i in tasks.inputs(task))
        if after_sums or (task.op == "put" and getattr(task.attr, "role", None) == "gradient"):
            positions[task] = FINISH
    for task in once:
        if task.op == "concat":  # its parts are written when it is
            positions |= dict.fromkeys(task.args, positions[task])
    units = [unit for unit in components(tasks.all, tasks.waits_for) if unit[0].level > Level.CALL]
    # A look-ahead of inputs alone, such as the next token as the target, goes first, so that one pass does the rest.
    ahead = [put for line, put in tasks.writer.items() if line.offset > 0 and not line.adjoint]
    start = 2 if ahead and all(put.args[0].op in ("load", "label") for put in ahead) else 0
    for forward in (True, False):
        part = _place_part(tasks, [unit for unit in units if (unit[0] in tasks.forward) == forward], start)
        positions |= part
        start = (max((position.phase for position in part.values()), default=0) // 4 + 1) * 4
    return positions


def _direction(unit: _Unit) -> int:
    return next((1 if task.attr.offset < 0 else -1 for task in unit if task.op == "delayed"), 0)


def _suits_a_step(task: Node) -> bool:
    """Whether it runs as well on the few rows of a step. Scalars fill their vectors from many rows."""
    return is_loop(task) and len(loop_shape(task)) > (task.op in REDUCTIONS)


def _place_part(tasks: Tasks, units: Sequence[_Unit], start: int) -> dict[Node, Position]:
    positions = _earliest(tasks, units, dict.fromkeys((unit[0] for unit in units), Position(start)))
    first_pass = min((positions[unit[0]].phase for unit in units if _direction(unit)), default=start + 1)
    wanted: dict[Node, Position] = {}
    for unit in reversed(units):
        task = unit[0]
        ahead = [wanted[consumer] for consumer in tasks.consumers[task] if consumer in wanted]
        if _direction(unit):
            wanted |= dict.fromkeys(unit, positions[task])
        elif task.level == Level.STEP and ahead:
            phase, stage = min(ahead)
            latest = Position(phase, stage if _suits_a_step(task) else stage - stage % 2)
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
        while (position.direction != 0) != (unit[0].level == Level.STEP) or direction * position.direction < 0:
            position = Position(position.phase + 1)
        if position.stepwise != bool(direction) and (direction or not _suits_a_step(unit[0])):
            position = Position(position.phase, position.stage + 1)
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
        movable = _suits_a_step(task) and task.op not in ("put", *REDUCTIONS)
        if movable and (min(readers).phase == own.phase or task not in anchored):
            positions[task] = min(readers)
