"""A second plan for a small model, in which each lane of a vector is a sequence, so that no lane is idle.

It has the first plan's loops and routines, and so gives each sequence the same bits. Only its memory differs.
"""

from dataclasses import replace

from rnngen.ir.graph import Level
from rnngen.ir.types import count, squeeze
from rnngen.schedule import costs
from rnngen.schedule.memory import NEXT, STILL, Access, Buffer, Port, Scope
from rnngen.schedule.plan import Phase, Plan, Stage
from rnngen.schedule.sizing import value_work
from rnngen.schedule.work import Kind, Lanes, Loop, Need, Read, Routine, Value, Work, Write

_MOST_UNROLLED = 400  # in the units of `value_work`


def in_bundles(plan: Plan) -> Plan | None:
    """None if it would be no faster, even with the widest vectors."""
    if not costs.bundle_cost(plan, plan.target.widest_lanes):
        return None
    buffers = list(plan.buffers)
    forward, backward = (
        tuple(_Phase(phase, is_backward, buffers).bundled() for phase in phases)
        for phases, is_backward in ((plan.forward, False), (plan.backward, True))
    )
    return replace(plan, buffers=tuple(buffers), forward=forward, backward=backward, in_bundles=True)


class _Phase:
    """The caller's arrays are copied into bundles at its start, and out of them at its end."""

    def __init__(self, phase: Phase, backward: bool, buffers: list[Buffer]) -> None:
        self.phase, self.backward, self.buffers = phase, backward, buffers
        self.copies: dict[Port, Buffer] = {}
        self.needs: dict[Port, Need] = {}

    def bundled(self) -> Phase:
        stages = [replace(s, work=tuple(new for item in s.work for new in self._work(item))) for s in self.phase.stages]
        before, after = (
            Stage(False, tuple(self._copying(port) for port in self.copies if port.role.written == written))
            for written in (False, True)
        )
        return replace(self.phase, stages=tuple(stage for stage in (before, *stages, after) if stage.work))

    def _work(self, item: Work) -> list[Work]:
        if isinstance(item, Loop):
            return [self._loop(item)]
        if item.kind is Kind.TRANSPOSE:  # every element is a vector, so any order is as good as another
            return [self._loop(_copy(item.operands[0], item.result, item))]
        ring = item.result.store
        if isinstance(ring, Buffer) and ring.delay:  # only a loop can leave some of its lanes alone
            result = replace(item.result, store=self._buffer(f"{ring.name}_next", ring.shape, Scope.STEP))
            return [replace(item, result=result), self._loop(_copy(result, item.result, item))]
        return [item]

    def _loop(self, loop: Loop) -> Loop:
        def change(value: Value, args: tuple[Value, ...]) -> Value | None:
            return replace(value, source=self._moved(value.source, loop.need)) if isinstance(value, Read) else None

        loop = loop.rewritten(change)
        writes = tuple(replace(each, to=self._moved(each.to, max(each.need, loop.need))) for each in loop.writes)
        is_in_parts = any(len(loop.shape) - 1 in each.axes for each in loop.reductions)
        is_short = count(loop.shape[-1:]) * sum(map(value_work, loop.values)) <= _MOST_UNROLLED
        return replace(loop, writes=writes, lanes=Lanes.SEQUENCES, unrolled=is_in_parts or is_short)

    def _moved(self, place: Access, need: Need) -> Access:
        port = place.store
        if not isinstance(port, Port):
            return place
        if port not in self.copies:
            scope = Scope.CHUNK if port.level == Level.STEP else Scope.SEQUENCE
            name = "d" * port.role.backward + port.name
            self.copies[port] = self._buffer(f"{name}_bundled", squeeze((count(port.shape),)), scope)
        self.needs[port] = min(need, self.needs.get(port, need))
        return replace(place, store=self.copies[port])

    def _buffer(self, name: str, shape: tuple[int, ...], scope: Scope) -> Buffer:
        self.buffers.append(Buffer(name, shape, scope, self.backward))
        return self.buffers[-1]

    def _copying(self, port: Port) -> Routine:
        theirs, ours = (Access(store, (count(port.shape),), STILL, (NEXT,)) for store in (port, self.copies[port]))
        if port.role.written:
            return Routine(Kind.DEINTERLEAVE, port.level, (), theirs, (ours,), self.needs[port])
        return Routine(Kind.INTERLEAVE, port.level, (), ours, (theirs,), self.needs[port])


def _copy(source: Access, to: Access, routine: Routine) -> Loop:
    return Loop(to.shape, routine.level, (Write(Read(source), to, routine.need),), (), routine.need)
