"""Estimates a plan's work and memory, and from them how large its groups and chunks should be.

The choices depend on the model alone, never on the machine or the number of threads: they fix the order
in which gradients are summed.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.types import count
from rnngen.compiler.schedule.memory import Scope
from rnngen.compiler.schedule.plan import Layout, Plan
from rnngen.compiler.schedule.work import ELIMINATIONS, Apply, Intrinsic, Kind, Loop, Need, Routine, Value, Work

_SIMPLE_WORK, _FUNCTION_WORK, _FETCH_WORK = 2, 16, 128  # for an element, in multiply-adds
_BUNDLED_WORK = 3  # a typical row of a bundle, in rows of one sequence
BUNDLED_CHUNK = 128  # steps, at most


@dataclass(frozen=True)
class Sizing:
    """The fields of a `struct layout`."""

    least_width: int
    most_width: int
    chunk_rows: int
    spill_rows: int
    row_work: int
    step_work: int
    one_sequence: bool = False


@dataclass(frozen=True)
class CallSizing:
    """The same in each of a program's layouts."""

    sum_count: int
    call_work: int
    table_work: int
    label_work: int
    any_label: int


def sizing(plan: Plan) -> Sizing:
    cache = plan.target.cache_elements
    stages = [stage for phase in plan.forward if phase.direction for stage in phase.stages]
    stepwise = [item for stage in stages if stage.stepwise for item in stage.work]
    step_weights = _work(item for item in stepwise if isinstance(item, Routine) and item.kind is Kind.PRODUCT)
    carried, sums = _elements(plan, Scope.DELAY, Scope.STEP), _elements(plan, Scope.GRADIENT)
    per_row = _elements(plan, Scope.CHUNK, Scope.SAVED, Scope.RECOMPUTABLE)
    row_work, step_work = _work(item for stage in stages for item in stage.work), _work(stepwise)
    if plan.layout is Layout.BUNDLE:
        work = row_work * _BUNDLED_WORK
        rows = BUNDLED_CHUNK if per_row <= 16 else BUNDLED_CHUNK // 2  # so that a chunk stays near the L1 cache
        return Sizing(1, 1, rows, 1024, work, work, one_sequence=True)
    if plan.layout is Layout.ONE_SEQUENCE:  # whole vectors of steps, and few enough for the L1 cache
        return Sizing(1, 1, 512 if 512 * per_row <= cache // 16 else 128, 1024, row_work, step_work, one_sequence=True)
    # The further away a step's weights are, the more rows it takes to hide the time of fetching them.
    width = 8 if step_weights <= cache // 2 else 16 if step_weights <= cache * 4 else 32
    if any(isinstance(item, Loop) and not item.shape for item in stepwise):
        width = max(width, 16 if carried <= 256 else 8)  # scalars fill their vectors from rows
    # A large state should stay in cache from one step to the next.
    fitting = max(1, cache // 8 // max(carried, 1)) if carried > step_weights else 64
    # Two chunks should fit in cache, this one and the next. But large gradient sums are read anew for each chunk.
    rows = 128 if 2 * 128 * per_row <= cache or sums > cache else 64
    return Sizing(
        least_width=min(width, fitting),
        most_width=min(2 * width, fitting),
        chunk_rows=max(1, min(rows, 16 * cache // max(per_row, 1))),
        spill_rows=1024 if sums <= cache // 2 else 4096,
        row_work=row_work,
        step_work=step_work,
    )


def call_sizing(plan: Plan) -> CallSizing:
    tables = [item for item in plan.prepare if isinstance(item, Routine) and item.kind is Kind.TABLE]
    return CallSizing(
        sum_count=_elements(plan, Scope.GRADIENT),
        call_work=_work(plan.prepare) - _work(tables),
        table_work=_work(tables),
        label_work=sum(int(table.result.shape[1]) for table in tables) * _FETCH_WORK,
        any_label=int(plan.any_label),
    )


def _elements(plan: Plan, *scopes: Scope) -> int:
    return sum(count(buffer.shape) for buffer in plan.buffers if buffer.scope in scopes and buffer.layout != "sparse")


def _work(items: Iterable[Work]) -> int:
    return sum(map(_item_work, (item for item in items if item.need == Need.ALWAYS)))


def _item_work(item: Work) -> int:
    if isinstance(item, Loop):
        return (sum(map(value_work, item.values)) + _SIMPLE_WORK * len([*item.results])) * max(count(item.shape), 8)
    if item.kind in (Kind.PRODUCT, Kind.MATMUL):
        return count(item.result.shape) * item.terms
    return count(item.result.shape) * (_FUNCTION_WORK + (item.terms if item.kind in ELIMINATIONS else 0))


def value_work(value: Value) -> int:
    """For one element."""
    if not isinstance(value, Apply) or isinstance(value.function, ops.Compare):
        return 0
    if isinstance(value.function, Intrinsic):
        return _SIMPLE_WORK * (2 if value.function in (Intrinsic.FMA, Intrinsic.FMA_NO_NAN) else 1)
    return _SIMPLE_WORK if value.function.cost is ops.Cost.CHEAP else _FUNCTION_WORK
