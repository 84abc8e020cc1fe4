"""Turns a group of fused tasks into a `Loop`, with each view resolved into the strides of a read."""

from collections.abc import Callable, Iterable, Sequence

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ir.ops import views
from rnngen.compiler.schedule.allocate import Storage, all_of
from rnngen.compiler.schedule.lowering.naming import name_of
from rnngen.compiler.schedule.lowering.operations import Copy, Load, Put, Regroup, Select, located
from rnngen.compiler.schedule.memory import Access
from rnngen.compiler.schedule.place import Position
from rnngen.compiler.schedule.tasks import loop_shape
from rnngen.compiler.schedule.work import (
    Apply,
    Constant,
    Coordinate,
    Intrinsic,
    Loop,
    Need,
    Read,
    Reduction,
    Running,
    Value,
    Write,
)


def loop_of(group: Sequence[Node], storage: Storage, place: Position, when: Callable[[Iterable[Node]], Need]) -> Loop:
    order, shape = storage.order, loop_shape(group[0])
    notes = order.tasks.graph.notes
    values: dict[Node, Value] = {}
    reads: dict[Access, Read] = {}

    def value_of(node: Node) -> Value:
        if node in values:
            return values[node]
        spread = views.spread(node, shape)
        base, seen = located(spread)
        if isinstance(base.op, ops.Number):
            return Constant(base.op.value)
        if isinstance(base.op, ops.Arange):
            return Coordinate(seen.start[0], tuple(step for (step,) in seen.steps))
        source = storage.access(spread, place)
        name = notes.names.get(node) or storage.part_names.get((base, seen.start)) or name_of(node, notes.names)
        return reads.setdefault(source, Read(source, name=name or storage.names.get(base, "")))

    writes, reductions = [], []
    for task in group:
        args = tuple(map(value_of, task.args))
        is_stored = task in storage.of and task not in order.in_place
        name = storage.names.get(task, "") if is_stored or len(order.readers[task]) > 1 else notes.names.get(task, "")
        origin = notes.origins.get(task)
        match task.op:
            case Put():
                writes.append(Write(args[0], storage.destination(task).access(), when([task])))
            case Regroup():
                seen = views.regrouped(task, shape)
                assert seen
                writes.append(Write(args[0], storage.of[task].access(located(seen)[1]), when([task])))
            case ops.Reduction(axes):
                running, is_sum = Running(name=name, origin=origin), isinstance(task.op, ops.Sum)
                update = Apply(ops.ADD if is_sum else Intrinsic.LARGER, args=(running, *args), origin=origin)
                spread = views.spread(views.regrouped(task, task.op.restored(task, task.args[0]).shape) or task, shape)
                reductions.append(Reduction(running, update, is_sum, axes, storage.of[task].access(located(spread)[1])))
            case Load(port):
                values[task] = Read(all_of(port, shape).access(), name=name or port.name, origin=origin)
            case Copy():
                values[task] = args[0]
            case Select(test):
                chosen = (Apply(test, args=args[:2]), *args[2:])
                values[task] = Apply(Intrinsic.SELECT, args=chosen, name=name, origin=origin)
            case ops.Function():
                values[task] = Apply(task.op, args=args, name=name, origin=origin)
        if is_stored and task in values:
            writes.append(Write(values[task], storage.of[task].access(), when(order.outside_readers(task))))
    return Loop(shape, group[0].level, tuple(writes), tuple(reductions), when(group))
