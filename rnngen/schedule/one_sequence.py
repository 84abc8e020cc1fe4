"""Where only scalars go step by step, takes one sequence at a time, with nothing on the loop over steps but the cycle.

The other loops over scalars then have consecutive steps in their lanes, and read the caller's arrays as they lie.
"""

from collections.abc import Iterator
from dataclasses import replace

from rnngen.schedule.memory import Access, Buffer, Scope, Store
from rnngen.schedule.plan import Layout, Plan, Stage
from rnngen.schedule.work import Kind, Lanes, Loop, Read, Routine, Work, Write

_OF_THE_CALL = (Scope.CALL, Scope.GRADIENT)
_SERIES = (Scope.CHUNK, Scope.WHOLE, Scope.SAVED, Scope.RECOMPUTABLE)


def one_sequence_at_a_time(plan: Plan) -> Plan:
    """A wide batch would lose by it, unless that has bundles or there is nothing but scalars."""
    stages = [stage for phase in plan.forward + plan.backward if phase.direction for stage in phase.stages]
    recurrences = [stage.work for stage in stages if stage.stepwise]
    if not all(len(work) == 1 and isinstance(work[0], Loop) and not work[0].shape for work in recurrences):
        return plan
    if not plan.bundled and any(buffer.shape for buffer in plan.buffers if buffer.scope not in _OF_THE_CALL):
        return plan
    plan = plan.with_stages(lambda stage: Stage(False, tuple(_apart(*stage.work))) if stage.stepwise else stage)
    return replace(plan, layout=Layout.ONE_SEQUENCE)


def _apart(loop: Work) -> Iterator[Work]:
    """A delay of what is known beforehand, such as an input, is on no cycle. It only shifts a buffer."""
    assert isinstance(loop, Loop)
    copied = [(write, write.value.source) for write in loop.writes if isinstance(write.value, Read)]
    fed = {write.to.store: (write, source) for write, source in copied if _is_ring(write.to) and _is_series(source)}
    computed_with = {arg.source.store for value in loop.values for arg in value.args if isinstance(arg, Read)}
    readers: dict[Store, list[Write]] = {}
    for write, source in copied:
        readers.setdefault(source.store, []).append(write)
    left = dict.fromkeys(loop.writes)
    for ring, (feeding, source) in fed.items():
        copies = readers.get(ring, [])
        if ring not in computed_with and len(copies) == 1 and _is_series(copies[0].to):
            yield Routine(Kind.SHIFT, loop.level, (), copies[0].to, (source, feeding.to), loop.need)
            del left[feeding], left[copies[0]]
    if left:
        is_recurrence = any(_is_ring(write.to) for write in left)
        yield replace(loop, writes=tuple(left), lanes=Lanes.NONE if is_recurrence else Lanes.ROWS)


def _is_ring(access: Access) -> bool:
    return isinstance(access.store, Buffer) and access.store.scope is Scope.DELAY


def _is_series(access: Access) -> bool:
    return isinstance(access.store, Buffer) and access.store.scope in _SERIES
