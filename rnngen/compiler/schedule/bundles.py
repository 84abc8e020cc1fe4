"""A second plan for a small model, in which each lane of a vector is a sequence, so that no lane is idle.

It has the first plan's loops and routines, and so gives each sequence the same bits. But a pass is one loop over the
steps, since there are no large products to take out of it, and what stays within a step needs no buffer.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from rnngen.compiler.ir.graph import Level
from rnngen.compiler.ir.types import count, squeeze
from rnngen.compiler.schedule import costs
from rnngen.compiler.schedule.memory import NEXT, STILL, Access, Buffer, Port, Scope, Store, scope_of
from rnngen.compiler.schedule.plan import Layout, Phase, Plan, Stage
from rnngen.compiler.schedule.sizing import value_work
from rnngen.compiler.schedule.work import SUMS_OVER_ROWS, Kind, Lanes, Loop, Need, Read, Routine, Work, Write

_MOST_UNROLLED = 400  # in the units of `value_work`
_BEFORE_THE_STEPS = (Kind.LABEL,)
_AFTER_THE_STEPS = SUMS_OVER_ROWS


def in_bundles(plan: Plan) -> Plan | None:
    """None if it would be no faster, even with the widest vectors."""
    if not costs.bundle_cost(plan, plan.target.widest_lanes):
        return None
    forward, backward = (
        tuple(_bundled(phase, is_backward) for phase in phases)
        for phases, is_backward in ((plan.forward, False), (plan.backward, True))
    )
    used = _stores(item for phase in forward + backward for item in phase.work)
    kept = [b for b in plan.buffers if b in used or b.scope not in (Scope.STEP, Scope.CHUNK)]
    added = [store for store in used if isinstance(store, Buffer) and store not in plan.buffers]
    return replace(plan, buffers=(*kept, *added), forward=forward, backward=backward, layout=Layout.BUNDLE)


def _bundled(phase: Phase, backward: bool) -> Phase:
    work = [_in_lanes(item) for item in phase.work]
    # The caller's arrays are copied into bundles at the start, and out of them at the end.
    needs: dict[Port, Need] = {}
    for port, need in (use for item in work if isinstance(item, Loop) for use in _ports(item)):
        needs[port] = min(need, needs.get(port, need))
    copies = {port: _copy_of(port, backward) for port in needs}
    reading, writing = (
        [_copying(port, copy, needs[port]) for port, copy in copies.items() if port.role.written == written]
        for written in (False, True)
    )
    moved: dict[Store, Store] = dict(copies.items())
    if not phase.direction:
        return replace(phase, stages=(Stage(False, (*reading, *(item.moved(moved) for item in work), *writing)),))
    before, after = (
        [item for item in work if isinstance(item, Routine) and item.kind in kinds]
        for kinds in (_BEFORE_THE_STEPS, _AFTER_THE_STEPS)
    )
    steps = [item for item in work if item not in before and item not in after]
    outside = _stores([*before, *after])
    for store in _stores(steps):
        if isinstance(store, Buffer) and store.scope is Scope.CHUNK and store not in outside:
            moved[store] = replace(store, scope=Scope.STEP)
    stepwise = Stage(True, tuple(_always_storing_locals(item.moved(moved)) for item in steps))
    return replace(phase, stages=(Stage(False, (*reading, *before)), stepwise, Stage(False, (*after, *writing))))


def _in_lanes(item: Work) -> Work:
    if isinstance(item, Routine):
        if item.kind is not Kind.TRANSPOSE:
            return item
        # Every element is a vector, so any order of them is as good as another.
        copy = Write(Read(item.operands[0]), item.result, item.need)
        item = Loop(item.result.shape, item.level, (copy,), (), item.need, item.branch)
    work = sum(map(value_work, item.values)) + 2
    unrolled = sum(count(item.shape[axis:]) * work <= _MOST_UNROLLED for axis in range(len(item.shape)))
    is_in_parts = any(len(item.shape) - 1 in each.axes for each in item.reductions)
    return replace(item, lanes=Lanes.SEQUENCES, unrolled=max(unrolled, is_in_parts))


def _always_storing_locals(item: Work) -> Work:
    """That costs less than a test would."""

    def always(write: Write) -> Write:
        is_local = scope_of(write.to.store) in (Scope.STEP, Scope.DELAY)
        return replace(write, need=Need.ALWAYS) if is_local else write

    return replace(item, writes=tuple(map(always, item.writes))) if isinstance(item, Loop) else item


def _stores(work: Iterable[Work]) -> dict[Store, None]:
    return dict.fromkeys(access.store for item in work for access in item.accesses)


def _ports(loop: Loop) -> Iterator[tuple[Port, Need]]:
    yield from ((source.store, loop.need) for source in loop.sources if isinstance(source.store, Port))
    yield from ((w.to.store, max(w.need, loop.need)) for w in loop.writes if isinstance(w.to.store, Port))


def _copy_of(port: Port, backward: bool) -> Buffer:
    scope = Scope.CHUNK if port.level == Level.STEP else Scope.SEQUENCE
    return Buffer(f"{'d' * port.role.backward}{port.name}_bundled", squeeze((count(port.shape),)), scope, backward)


def _copying(port: Port, copy: Buffer, need: Need) -> Routine:
    theirs, ours = (Access(store, (count(port.shape),), STILL, (NEXT,)) for store in (port, copy))
    if port.role.written:
        return Routine(Kind.DEINTERLEAVE, port.level, (), theirs, (ours,), need)
    return Routine(Kind.INTERLEAVE, port.level, (), ours, (theirs,), need)
