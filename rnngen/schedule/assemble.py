"""Builds the `Plan`, from the order of the work and the homes of its values."""

from collections.abc import Iterable
from itertools import groupby

from rnngen.model.graph import Line, Node
from rnngen.schedule.homes import Homes
from rnngen.schedule.lowered import VIEWS, is_zero
from rnngen.schedule.order import Order
from rnngen.schedule.place import FINISH, PREPARE, Position
from rnngen.schedule.plan import Access, Loop, Need, Phase, Plan, Ring, Routine, Stage, Write
from rnngen.schedule.tasks import is_loop, loop_shape

_ADDRESSED_VIEWS = ("window", "saved", "summed", "array")


def assemble(order: Order, homes: Homes) -> Plan:
    graph = order.tasks.graph
    phases: dict[int, Phase] = {}
    for number, positions in groupby(order.groups, lambda position: position.phase):
        stages = tuple(Stage(position.stepwise, _work(order, homes, position)) for position in positions)
        lines = (line for line, reader in order.tasks.reader.items() if order.position[reader].phase == number)
        rings = tuple(_ring(order, homes, line) for line in lines)
        replays = phases[homes.replayed[number]] if number in homes.replayed else None
        phases[number] = Phase(number, Position(number).direction, stages, rings, replays)
    prepare, finish = (tuple(phases.pop(p.phase).work) if p.phase in phases else () for p in (PREPARE, FINISH))
    forward = tuple(phase for number, phase in phases.items() if number < order.backward_from.phase)
    backward = tuple(phase for number, phase in phases.items() if number >= order.backward_from.phase)
    return Plan(graph.ports, tuple(homes.buffers), prepare, forward, backward, finish, graph.notes)


def _ring(order: Order, homes: Homes, line: Line) -> Ring:
    graph, position = order.tasks.graph, order.position[order.tasks.reader[line]]
    boundary = graph.lines[line].boundary
    return Ring(homes.rings[line], None if is_zero(boundary) else homes.access(boundary, position), *graph.flows[line])


def _when(order: Order, tasks: Iterable[Node], position: Position) -> Need:
    """The condition on work for `tasks`, less what is certain or unknown at `position`."""
    need = min(order.need[task] for task in tasks)
    if position >= order.backward_from:
        return need if need == Need.INPUT_GRADIENTS else Need.ALWAYS
    return min(need, Need.GRADIENTS)


def _work(order: Order, homes: Homes, position: Position) -> tuple[Loop | Routine, ...]:
    return tuple(
        _loop(order, homes, group, position) if is_loop(group[0]) else _routine(order, homes, group[0], position)
        for group in order.groups[position]
        if group[0].op not in ("concat", "delayed")
    )


def _routine(order: Order, homes: Homes, task: Node, position: Position) -> Routine:
    operands = tuple(homes.access(arg, position) for arg in task.args)
    if task.op == "leftover":
        operands = (Access(homes.rings[task.attr]),)
    return Routine(task, homes.of[task], operands, _when(order, [task], position))


def _loop(order: Order, homes: Homes, group: list[Node], position: Position) -> Loop:
    members = set(group)
    reads: dict[Node, Access] = {}
    writes = []
    for task in group:
        for arg in task.args:
            while arg.op in VIEWS and arg.op not in _ADDRESSED_VIEWS and arg.args:
                arg = arg.args[0]
            if arg not in members and arg.op not in ("number", "eye"):
                reads[arg] = homes.access(arg, position)
        if task.op == "load":
            reads[task] = Access(task.attr)
        if task.op == "put":
            exact = not isinstance(task.attr, Line)
            writes.append(Write(task.args[0], homes.destination(task), _when(order, [task], position), exact))
        elif task in homes.of and task not in order.lodged:
            writes.append(Write(task, homes.of[task], _when(order, order.outside_readers(task), position), False))
    nodes = tuple(task for task in group if task.op != "put")
    return Loop(loop_shape(group[0]), group[0].level, nodes, reads, tuple(writes), _when(order, group, position))
