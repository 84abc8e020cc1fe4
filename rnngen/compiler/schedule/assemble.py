"""Builds the `Plan`, from the order of the work and the storage of its values."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delay
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.schedule.allocate import Storage
from rnngen.compiler.schedule.loops import loop_of
from rnngen.compiler.schedule.lowering.labels import reads_any_label
from rnngen.compiler.schedule.lowering.operations import Join
from rnngen.compiler.schedule.order import Order
from rnngen.compiler.schedule.place import FINISH, PREPARE, Period, Position
from rnngen.compiler.schedule.plan import Phase, Plan, Ring, Stage
from rnngen.compiler.schedule.routines import routine_of
from rnngen.compiler.schedule.target import Target
from rnngen.compiler.schedule.tasks import is_loop
from rnngen.compiler.schedule.work import Branch, Need, Work


def assemble(order: Order, storage: Storage, target: Target) -> Plan:
    phases: dict[Period, Phase] = {}
    for period, positions in groupby(order.groups, lambda position: position.phase):
        stages = tuple(Stage(position.stepwise, _work(order, storage, position)) for position in positions)
        delays = (delay for delay, reader in order.tasks.reader.items() if order.position[reader].phase == period)
        rings = tuple(_ring(order, storage, delay) for delay in delays)
        replays = storage.numbers[storage.replayed[period]] if period in storage.replayed else None
        phases[period] = Phase(storage.numbers[period], period.direction, stages, rings, replays, order.part_of[period])
    prepare, finish = (tuple(phases.pop(p.phase).work) if p.phase in phases else () for p in (PREPARE, FINISH))
    forward = tuple(phase for period, phase in phases.items() if period < order.backward_from.phase)
    backward = tuple(phase for period, phase in phases.items() if period >= order.backward_from.phase)
    graph = order.tasks.graph
    return Plan(target, graph.ports, tuple(storage.buffers), prepare, forward, backward, finish, reads_any_label(graph))


def _ring(order: Order, storage: Storage, delay: Delay) -> Ring:
    graph, position = order.tasks.graph, order.position[order.tasks.reader[delay]]
    boundary = graph.delays[delay].boundary
    start = None if ops.constant(boundary) == 0 else storage.access(boundary, position).as_matrix()
    return Ring(storage.rings[delay], start, *graph.flows[delay])


def _when(order: Order, position: Position, tasks: Iterable[Node]) -> Need:
    """The condition on work for `tasks`, less what is certain or unknown at `position`."""
    need = min(order.need[task] for task in tasks)
    if position >= order.backward_from:
        return need if need == Need.INPUT_GRADIENTS else Need.ALWAYS
    return min(need, Need.GRADIENTS)


def _work(order: Order, storage: Storage, position: Position) -> tuple[Work, ...]:
    when = partial(_when, order, position)

    def work(group: Sequence[Node]) -> Work:
        task, side = group[0], order.tasks.side.get(group[0])
        item = (
            loop_of(group, storage, position, when)
            if is_loop(task)
            else routine_of(task, storage, position, when(group))
        )
        return replace(item, branch=Branch(storage.access(side.flag, position), side.positive)) if side else item

    return tuple(work(group) for group in order.groups[position] if not isinstance(group[0].op, Join | ops.Delayed))
