"""Chooses what the lanes of a loop's vectors run along, and settles what follows from that."""

from dataclasses import replace

from rnngen.compiler.ir.types import count
from rnngen.compiler.schedule.memory import NEXT, STILL, Access, Buffer
from rnngen.compiler.schedule.sizing import value_work
from rnngen.compiler.schedule.target import Target
from rnngen.compiler.schedule.work import Coordinate, Holding, Lanes, Loop, Read, Reduction, Value

_LONGEST_PLAIN_SUM = 2048  # elements
_LEAST_NEST = 128  # elements, below which the ways of `Holding` gain less than they take to compile
_MOST_HELD_WORK = 4096  # along the innermost axis, which is unrolled
_ACROSS_LANES = 8  # multiply-adds to reduce a vector to a scalar
_WORTH_A_CHANGE = 1.5  # the estimates are rough, and the innermost axis has the memory's order on its side


def choose_lanes(loop: Loop, target: Target) -> Loop:
    """The axis that takes the fewest instructions. Scalars have none, and fill their vectors from the rows."""
    last = len(loop.shape) - 1

    def cost(axis: int) -> float:
        return loop_cost(loop, axis, target.widest_vector // 2) / (_WORTH_A_CHANGE if axis == last else 1)

    return with_lanes(loop, min(range(last, -1, -1), key=cost) if last > 0 else last if loop.shape else None, target)


def with_lanes(loop: Loop, axis: int | None, target: Target) -> Loop:
    """With the lanes along an axis, which becomes the innermost, or for None along the rows."""
    if axis is not None and axis < len(loop.shape) - 1:
        loop = _permuted(loop, (*(other for other in range(len(loop.shape)) if other != axis), axis))
    if axis is None:
        return replace(loop, lanes=Lanes.ROWS, reductions=tuple(_settled(each, loop) for each in loop.reductions))
    reductions = tuple(
        replace(_settled(each, loop), exact=not _ends_in_padding(each.to), holding=_holding(each, loop, target))
        for each in loop.reductions
    )
    is_held = any(each.holding is Holding.IN_VECTORS for each in reductions)
    return replace(
        loop,
        lanes=Lanes.INNERMOST,
        writes=tuple(replace(write, exact=not _ends_in_padding(write.to)) for write in loop.writes),
        reductions=reductions,
        unrolled=int(is_held or loop.shape[-1] <= target.most_unrolled),
    )


def _holding(reduction: Reduction, loop: Loop, target: Target) -> Holding:
    last = len(loop.shape) - 1
    if target.one_row or count(loop.shape) < _LEAST_NEST or loop.shape[-1] > _LONGEST_PLAIN_SUM:
        return Holding.PLAIN
    if reduction.axes == tuple(range(min(reduction.axes), last)):
        is_short = loop.shape[-1] * sum(map(value_work, loop.values)) <= _MOST_HELD_WORK
        return Holding.IN_VECTORS if is_short else Holding.PLAIN
    is_alone = reduction.axes == (last,) and reduction.is_sum and last > 0
    is_in_order = is_alone and reduction.to.strides[-2] == NEXT and loop.shape[-2] >= target.widest_vector // 2
    return Holding.TOGETHER if is_in_order else Holding.PLAIN


def loop_cost(loop: Loop, axis: int, lanes: int) -> float:
    length = int(loop.shape[axis])
    vectors = -(-length // lanes)

    def moving(access: Access) -> int:
        return 1 if access.strides[axis] in (STILL, NEXT) else 2 * min(length, lanes)

    each = sum(map(value_work, loop.values)) + sum(map(moving, loop.accesses))
    ends = sum(_ACROSS_LANES for reduction in loop.reductions if axis in reduction.axes)
    return count(loop.shape) / length * (vectors * each + ends)


def _permuted(loop: Loop, axes: tuple[int, ...]) -> Loop:
    def change(value: Value, args: tuple[Value, ...]) -> Value | None:
        if isinstance(value, Coordinate):
            return replace(value, steps=tuple(value.steps[axis] for axis in axes))
        return replace(value, source=value.source.permuted(axes)) if isinstance(value, Read) else None

    loop = loop.rewritten(change)
    return replace(
        loop,
        shape=tuple(loop.shape[axis] for axis in axes),
        writes=tuple(replace(write, to=write.to.permuted(axes)) for write in loop.writes),
        reductions=tuple(
            replace(each, axes=tuple(sorted(map(axes.index, each.axes))), to=each.to.permuted(axes))
            for each in loop.reductions
        ),
    )


def _ends_in_padding(to: Access) -> bool:
    return isinstance(to.store, Buffer) and to.strides[-1] == NEXT and to.shape[-1] == to.store.shape[-1]


def _settled(reduction: Reduction, loop: Loop) -> Reduction:
    """With a second level where a register would take too many terms."""
    inner = 1
    for axis in reversed(range(len(loop.shape))):
        if not reduction.is_sum or axis not in reduction.axes:
            break
        if inner * loop.shape[axis] > _LONGEST_PLAIN_SUM:
            return replace(reduction, carry=(axis, _LONGEST_PLAIN_SUM // inner))
        inner *= int(loop.shape[axis])
    return reduction
