"""Turns a task that is no loop into a `Routine`, with its operands in the shapes that its `Kind` states."""

from collections.abc import Mapping
from dataclasses import replace

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ir.types import Shape, inserted
from rnngen.compiler.schedule.allocate import Storage, all_of
from rnngen.compiler.schedule.lowering.naming import is_transposed, name_of
from rnngen.compiler.schedule.lowering.operations import AddRows, Call, Join, kind_of, located
from rnngen.compiler.schedule.memory import STILL, Access
from rnngen.compiler.schedule.place import Position
from rnngen.compiler.schedule.work import ELIMINATIONS, Kind, Need, Routine

_OWN_AXES = {  # of the result, for the routines that can be repeated
    **dict.fromkeys((Kind.PRODUCT, Kind.CUMSUM), 1),
    **dict.fromkeys((Kind.PACK, Kind.MATMUL, Kind.OUTER_SUM, Kind.TRANSPOSE, *ELIMINATIONS), 2),
}
_LEAST_DEPTH = 16  # terms; a shallower product spends its time on loading and storing the sum


def routine_of(task: Node, storage: Storage, position: Position, need: Need) -> Routine:
    notes = storage.order.tasks.graph.notes
    if isinstance(task.op, AddRows):
        to, table = all_of(task.op.port, task.shape).access(task.op.place), storage.access(task.args[0], position)
        kind = Kind.ADD_ROWS if task.args[1:] else Kind.SET_ROWS
        return Routine(kind, task.level, (), to, (table,), need, origin=notes.origins.get(task))
    result, operands = storage.of[task].access(), [storage.access(arg, position) for arg in task.args]
    if isinstance(task.op, ops.Final):
        ring = all_of(storage.rings[task.op.delay], task.shape).access().as_matrix()
        return Routine(Kind.FINAL, task.level, (), result.as_matrix(), (ring,), need, origin=notes.origins.get(task))
    call = task.op
    assert isinstance(call, Call)
    if call.port:
        operands = [all_of(call.port, ()).access()]
    elif call.kind in (Kind.ROW_SUM, Kind.ACCUMULATE, Kind.TOTAL):
        result, operands = result.as_matrix(), [operand.as_matrix() for operand in operands]
    elif call.kind is Kind.CUMSUM:
        axes = (*(axis for axis in range(task.rank) if axis != call.axis), call.axis)
        result, operands = result.permuted(axes), [operands[0].permuted(axes)]
    elif call.kind in ELIMINATIONS:
        result, *operands = map(_ending_in, (result, *operands), call.matrices)
    elif call.kind is Kind.OUTER_SUM and task.args[0].rank < task.rank:
        operands = [_with_axis(operand, task.rank - 2, 1) for operand in operands]
    elif call.kind is Kind.PRODUCT:  # the weights are the same along the vectors' own axes
        for axis in range(task.args[0].rank - 2, task.rank - 1):
            operands[0] = _with_axis(operands[0], axis, task.shape[axis])
    return Routine(
        call.kind,
        task.level,
        result.shape[: -_OWN_AXES[call.kind]] if call.kind in _OWN_AXES else (),
        result,
        tuple(operands),
        need,
        call.adjoint,
        call.corners,
        call.from_end,
        call.transposed,
        row_by_row=call.kind is Kind.OUTER_SUM and operands[0].shape[-2] >= _LEAST_DEPTH,
        stepwise=position.stepwise,
        formula=_formula(task, storage.names, notes.names),
        origin=notes.origins.get(task),
        stream=call.stream,
        in_training=call.in_training,
    )


def _with_axis(operand: Access, axis: int, length: int) -> Access:
    strides = (*operand.strides[:axis], STILL, *operand.strides[axis:])
    return replace(operand, shape=inserted(operand.shape, axis, length), strides=strides)


def _ending_in(operand: Access, own: Shape) -> Access:
    """With those of its last axes that have a length of 1 put back."""
    for later, length in enumerate(reversed(own)):
        operand = _with_axis(operand, len(operand.shape) - later, 1) if length == 1 else operand
    return operand


def _formula(task: Node, names: Mapping[Node, str], given: Mapping[Node, str]) -> str:
    def listed(value: Node) -> str:
        is_joined = isinstance(value.op, Join) or kind_of(value) in (Kind.PACK, Kind.TABLE)
        parts = value.args if is_joined else [value]
        known = [name_of(part, given) or name_of(part, names) or "..." for part in parts]
        return known[0] if len(set(known)) == 1 else f"[{', '.join(known)}]"

    def matrix(value: Node, transposed: bool = False) -> str:
        """By the name of what holds it, which may be its transpose."""
        base, seen = located(value)
        return names.get(base, "...") + ".T" * (transposed != (seen.steps[-2] < seen.steps[-1]))

    match kind_of(task):
        case Kind.PRODUCT | Kind.LOOKUP:
            return f"{listed(task.args[0])}{'.T' * is_transposed(task.args[0])} @ {listed(task.args[1])}"
        case Kind.MATMUL:
            return " @ ".join(map(matrix, task.args))
        case Kind.OUTER_SUM | Kind.SCATTER_SUM if task.args[1].rank < task.rank:
            return f"{names[task]} += outer({', '.join(map(listed, task.args))})"
        case Kind.OUTER_SUM:
            return f"{names[task]} += {matrix(task.args[0], transposed=True)} @ {matrix(task.args[1])}"
        case Kind.ROW_SUM:
            return f"{names[task]} += {listed(task.args[0])}"
    return ""
