"""Where only scalars go step by step, takes one sequence at a time, with nothing on the loop over steps but the cycle.

The other loops over scalars then have consecutive steps in their lanes, and read the caller's arrays as they lie.
"""

from collections.abc import Iterator
from dataclasses import replace

from rnngen.compiler.ir.graph import Level
from rnngen.compiler.schedule.memory import Access, Scope, Store, scope_of
from rnngen.compiler.schedule.plan import Layout, Plan, Stage
from rnngen.compiler.schedule.work import Kind, Lanes, Loop, Need, Read, Routine, Write

_OF_THE_CALL = (Scope.CALL, Scope.GRADIENT)
_SERIES = (Scope.CHUNK, Scope.WHOLE, Scope.SAVED, Scope.RECOMPUTABLE)


def one_sequence_at_a_time(plan: Plan) -> Plan:
    """A wide batch would lose by it, unless that has bundles or there is nothing but scalars."""
    if not plan.bundled and any(buffer.shape for buffer in plan.buffers if buffer.scope not in _OF_THE_CALL):
        return plan
    changed = plan.with_stages(lambda stage: _for_a_chunk(stage) if stage.stepwise else stage)
    if any(stage.stepwise for phase in changed.phases for stage in phase.stages):
        return plan
    return replace(changed, layout=Layout.ONE_SEQUENCE)


def _for_a_chunk(stage: Stage) -> Stage:
    """The stage as it is, unless it comes down to shifts and one loop."""
    loops = [item for item in stage.work if isinstance(item, Loop) and not item.shape and not item.branch]
    if len(loops) < len(stage.work):
        return stage
    shifts: list[Routine] = []
    replaced: set[Write] = set()
    for feeding, source, copy in _on_no_cycle(loops):
        shifts.append(Routine(Kind.SHIFT, Level.STEP, (), copy.to, (source, feeding.to), feeding.need))
        replaced |= {feeding, copy}
    left = [replace(loop, writes=tuple(w for w in loop.writes if w not in replaced)) for loop in loops]
    match [loop for loop in left if loop.writes]:
        case []:
            return Stage(False, tuple(shifts))
        case [loop] if any(_is_ring(write.to) for write in loop.writes):
            writes = (replace(write, need=Need.ALWAYS) if _is_ring(write.to) else write for write in loop.writes)
            return Stage(False, (*shifts, replace(loop, writes=tuple(writes), lanes=Lanes.NONE)))
    return stage


def _on_no_cycle(loops: list[Loop]) -> Iterator[tuple[Write, Access, Write]]:
    """A delay of what is known beforehand, such as an input, only takes a buffer in and copies it out later."""
    written = {result.store for loop in loops for result in loop.results}
    values = (value for loop in loops for value in loop.values)
    computed_with = {arg.source.store for value in values for arg in value.args if isinstance(arg, Read)}
    copied = [(write, write.value.source) for loop in loops for write in loop.writes if isinstance(write.value, Read)]
    copies: dict[Store, list[Write]] = {}
    for write, source in copied:
        copies.setdefault(source.store, []).append(write)
    for feeding, source in copied:
        if _is_ring(feeding.to) and _is_series(source) and source.store not in written:
            match copies.get(feeding.to.store):
                case [copy] if feeding.to.store not in computed_with and _is_series(copy.to):
                    yield feeding, source, copy


def _is_ring(access: Access) -> bool:
    return scope_of(access.store) is Scope.DELAY


def _is_series(access: Access) -> bool:
    return scope_of(access.store) in _SERIES
