"""Estimates a plan's work and memory, and from them how large its groups and chunks should be.

The choices depend on the model alone, never on the machine or the number of threads: they fix the order
in which gradients are summed. The cache sizes here are those of the smaller of today's cores.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from rnngen.schedule.plan import Loop, Need, Plan, Routine, Scope

_L2_ELEMENTS = 2**17  # 512 KiB of float32
_SIMPLE = frozenset(("add", "sub", "mul", "neg", "copy", "load", "where", "times", "relu", "abs", "sum", "largest"))
_SIMPLE_WORK, _FUNCTION_WORK, _FETCH_WORK = 2, 16, 128  # for an element, in multiply-adds


@dataclass(frozen=True)
class Sizing:
    least_width: int
    most_width: int
    chunk_rows: int
    sum_count: int
    spill_rows: int
    row_work: int
    step_work: int
    call_work: int
    table_work: int
    label_work: int


def sizing(plan: Plan) -> Sizing:
    stages = [stage for phase in plan.forward if phase.direction for stage in phase.stages]
    stepwise = [item for stage in stages if stage.stepwise for item in stage.work]
    step_weights = _work(item for item in stepwise if isinstance(item, Routine) and item.node.op == "product")
    carried, per_row, sums = (
        sum(math.prod(buffer.shape) for buffer in plan.buffers if buffer.scope in scopes)
        for scopes in ((Scope.LINE, Scope.STEP), (Scope.CHUNK, Scope.SAVED, Scope.KEPT), (Scope.GRADIENT,))
    )
    # The further away a step's weights are, the more rows it takes to hide the time of fetching them.
    width = 8 if step_weights <= _L2_ELEMENTS // 2 else 16 if step_weights <= _L2_ELEMENTS * 4 else 32
    if any(isinstance(item, Loop) and not item.shape for item in stepwise):
        width = max(width, 16 if carried <= 256 else 8)  # scalars fill their vectors from rows
    # A large state should stay in cache from one step to the next.
    fitting = max(1, _L2_ELEMENTS // 8 // max(carried, 1)) if carried > step_weights else 64
    # Two chunks should fit in cache, this one and the next. But large gradient sums are read anew for each chunk.
    rows = 128 if 2 * 128 * per_row <= _L2_ELEMENTS or sums > _L2_ELEMENTS else 64
    tables = [item for item in plan.prepare if isinstance(item, Routine) and item.node.op == "table"]
    return Sizing(
        least_width=min(width, fitting),
        most_width=min(2 * width, fitting),
        chunk_rows=max(1, min(rows, 16 * _L2_ELEMENTS // max(per_row, 1))),
        sum_count=sums,
        spill_rows=1024 if sums <= _L2_ELEMENTS // 2 else 4096,
        row_work=_work(item for stage in stages for item in stage.work),
        step_work=_work(stepwise),
        call_work=_work(plan.prepare) - _work(tables),
        table_work=_work(tables),
        label_work=sum(table.node.shape[1] for table in tables) * _FETCH_WORK,
    )


def _work(items: Iterable[Loop | Routine]) -> int:
    return sum(map(_item_work, (item for item in items if item.need == Need.ALWAYS)))


def _item_work(item: Loop | Routine) -> int:
    if isinstance(item, Loop):
        each = sum(_SIMPLE_WORK if node.op in _SIMPLE else _FUNCTION_WORK for node in item.nodes)
        return (each + _SIMPLE_WORK * len(item.writes)) * max(math.prod(item.shape), 8)
    if item.node.op in ("product", "matmul"):
        return item.node.size * item.node.args[1].shape[0]
    return item.node.size * _FUNCTION_WORK
