"""The validator of a `Plan`: each access stays inside its store, and reads what earlier work has written."""

from rnngen.compiler.ir.check import InvalidStage
from rnngen.compiler.ir.types import count
from rnngen.compiler.schedule.memory import NEXT, STILL, Access, Port, Scope, Store, scope_of
from rnngen.compiler.schedule.plan import Plan
from rnngen.compiler.schedule.work import Kind, Lanes, Loop, Routine, Work

_IN_ORDER = {  # the operand whose last axis must have a stride of one element
    **dict.fromkeys((Kind.PRODUCT, Kind.MATMUL, Kind.OUTER_SUM, Kind.SCATTER_SUM), 1),
    **dict.fromkeys((Kind.LOOKUP, Kind.ROW_SUM, Kind.ACCUMULATE), 0),
}


def check_plan(plan: Plan) -> None:
    if plan.bundled:
        check_plan(plan.bundled)
    stores: set[Store] = {*plan.ports, *plan.buffers}
    written = {store for store in stores if scope_of(store) in (None, Scope.DELAY)}
    for item in plan.work:
        faults = [_loop_fault(item) if isinstance(item, Loop) else _routine_fault(item)]
        faults += (f"reads {a.store.name} before it is written" for a in item.sources if a.store not in written)
        for access in item.accesses:
            faults.append(None if access.store in stores else f"uses {access.store.name}, which is not in the plan")
            faults.append(None if _is_inside(access) else f"reaches outside {access.store.name}")
        faults += (f"writes {a.store}" for a in item.results if isinstance(a.store, Port) and not a.store.role.written)
        if fault := next(filter(None, faults), None):
            raise InvalidStage(f"{_described(item)} {fault}")
        written.update(access.store for access in item.results)


def _described(item: Work) -> str:
    kind = "loop" if isinstance(item, Loop) else item.kind.name.lower()
    return f"the {kind} for {', '.join(access.store.name for access in item.results)}"


def _loop_fault(loop: Loop) -> str | None:
    if any(access.shape != loop.shape for access in loop.accesses):
        return "has an access of another shape"
    if not loop.shape and loop.lanes is Lanes.INNERMOST:
        return "has no axis for its lanes"
    if any(STILL in write.to.strides for write in loop.writes):
        return "writes one place many times"
    for each in loop.reductions:
        if tuple(axis for axis, stride in enumerate(each.to.strides) if stride == STILL) != each.axes:
            return "keeps a reduction along the wrong axes"
    return None


def _routine_fault(routine: Routine) -> str | None:
    repeats = len(routine.repeats)
    if any(access.shape[:repeats] != routine.repeats for access in (*routine.operands, routine.result)):
        return "has an operand without its repeats"
    operand = routine.operands[_IN_ORDER[routine.kind]] if routine.kind in _IN_ORDER else None
    return "has an operand out of order" if operand and operand.strides[-1] != NEXT else None


def _is_inside(access: Access) -> bool:
    store = access.store
    own = (
        len(store.shape)
        if isinstance(store, Port)
        else {"plain": 1, "sparse": 1, "packed": 2}.get(store.layout, len(store.shape))
    )
    lengths = (count(store.shape[: len(store.shape) - own]), count(store.shape[len(store.shape) - own :]))
    for part, length in enumerate(lengths):  # pitches, and then elements
        moves = [int(stride[part]) * (int(n) - 1) for stride, n in zip(access.strides, access.shape, strict=True)]
        first, last = (int(access.offset[part]) + sum(end(move, 0) for move in moves) for end in (min, max))
        if first < 0 or last >= length:
            return False
    return True
