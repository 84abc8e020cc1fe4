"""Estimates how long a row of a plan takes with a sequence in each lane, against a row of one sequence.

Both are counted in instructions. The allowances for calls and for the ends of loops were fitted to timings of small
cells, filters and hidden Markov models. An error here costs only speed, and only near the batch where both are alike.
"""

from rnngen.compiler.ir.graph import Level
from rnngen.compiler.ir.types import count
from rnngen.compiler.schedule.lanes import loop_cost
from rnngen.compiler.schedule.memory import Buffer, Port, Scope
from rnngen.compiler.schedule.plan import Plan
from rnngen.compiler.schedule.sizing import BUNDLED_CHUNK, value_work
from rnngen.compiler.schedule.work import ELIMINATIONS, Kind, Loop, Routine, Work

_MOST_ELEMENTS = 4096  # in a row of all buffers. As vectors, more would not fit the L2 cache for a chunk, or the stack
_MOST_VALUES = 3000  # in one pass, which is one function and must not take the C compiler long
_MOST_MOVED = 4  # steps of a delay, as in bundles.h. A longer one has room for a whole chunk
_LEAST_GAIN = 1.15  # with all lanes full, for which the second plan is worth compiling
_LEAST_COST = 1.5
_SLOWER_INSTRUCTIONS = 1.2  # a bundle has more in the caches
_START_OF_A_LOOP, _CALL, _CALL_IN_EACH_ROW = 24, 40, 240  # a call for all rows of a step is shared among a few
_TRANSPOSING = 8  # for each element of the caller's arrays
_PHILOX = 80  # for four draws


def bundle_cost(plan: Plan, lanes: int) -> float:
    """In rows of the plain layout, or 0 if bundles would not pay. It is above 1, so a lone sequence stays plain."""
    work = [item for phase in plan.phases for item in phase.work]
    if not _is_small(plan, work):
        return 0
    of_steps = [item for item in work if item.level == Level.STEP] or work
    plain, bundled = (sum(cost(item, lanes) for item in of_steps) for cost in (_plain, _bundled))
    cost = max(_LEAST_COST, _SLOWER_INSTRUCTIONS * bundled / plain) if plain else lanes
    return cost if cost * _LEAST_GAIN < lanes else 0


def _is_small(plan: Plan, work: list[Work]) -> bool:
    own = [buffer for buffer in plan.buffers if buffer.scope not in (Scope.CALL, Scope.GRADIENT)]
    ports = [port for port in plan.ports if port.level > Level.CALL]
    loops = [item for item in work if isinstance(item, Loop)]
    return (
        sum(map(_held, own)) + sum(count(port.shape) for port in ports) <= _MOST_ELEMENTS
        and sum(len(loop.values) for loop in loops) <= _MOST_VALUES
        and not any(each.carry for loop in loops for each in loop.reductions)
    )


def _held(buffer: Buffer) -> int:
    steps = abs(int(buffer.delay.offset)) if buffer.delay else 0
    return count(buffer.shape) * (1 + steps + BUNDLED_CHUNK * (steps > _MOST_MOVED))


def _plain(item: Work, lanes: int) -> float:
    if isinstance(item, Loop):
        if item.shape:
            return loop_cost(item, len(item.shape) - 1, lanes) + _START_OF_A_LOOP
        return (_for_an_element(item) + _START_OF_A_LOOP) / 3
    if item.kind is Kind.DRAW:
        return _draws(item) + _CALL
    if item.kind in ELIMINATIONS:  # the matrices of a small model fill no vectors
        return _bundled(item, lanes) + _CALL
    length = count(item.result.shape[-1:])
    vectors = count(item.result.shape) / length * -(-length // lanes)
    calls = _CALL_IN_EACH_ROW * count(item.repeats) if item.kind in (Kind.MATMUL, Kind.TRANSPOSE) else 0
    if item.kind is Kind.SCATTER_SUM:
        vectors = -(-length // lanes)
    return 2 * vectors * max(1, item.terms) + calls + (_CALL if item.stepwise else _CALL / 4)


def _bundled(item: Work, lanes: int) -> float:
    if isinstance(item, Loop):
        ports = {access.store for access in item.accesses if isinstance(access.store, Port)}
        return count(item.shape) * _for_an_element(item) + _TRANSPOSING * sum(count(port.shape) for port in ports)
    if item.kind in (Kind.LOOKUP, Kind.SCATTER_SUM, Kind.LABEL, Kind.CUMSUM, Kind.STEP):  # lane by lane
        return 4 * lanes * count(item.result.shape[-1:]) * count(item.repeats)
    if item.kind is Kind.DRAW:
        return _draws(item) * lanes / 2
    terms = 3 * count(item.operands[0].shape) if item.kind is Kind.GATHER else max(1, item.terms)
    return 2 * count(item.result.shape) * terms


def _draws(routine: Routine) -> int:
    return _PHILOX * -(-count(routine.result.shape) // 4)


def _for_an_element(loop: Loop) -> int:
    return sum(map(value_work, loop.values)) + len(loop.accesses)
