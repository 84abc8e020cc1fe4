"""Joins a product that has no other use to the sum that it feeds, as one multiply-add.

It is done here and not left to the C compiler, whose choice depends on its flags. In a batch only matrices and
reductions have enough to gain, but a single step or a recurrence of scalars is as slow as its longest chain.
"""

from collections import Counter
from dataclasses import replace

from rnngen.compiler.ir import ops
from rnngen.compiler.schedule.target import Target
from rnngen.compiler.schedule.work import Apply, Intrinsic, Loop, Running, Value

_FUSED = {ops.MUL: Intrinsic.FMA, ops.MUL_NO_NAN: Intrinsic.FMA_NO_NAN}


def fuse_multiply_adds(loop: Loop, target: Target) -> Loop:
    uses = Counter([*(arg for value in loop.values for arg in value.args), *(write.value for write in loop.writes)])
    depth: dict[Value, int] = {}
    for value in loop.values:
        depth[value] = 1 + max((depth[arg] for arg in value.args), default=0)

    def change(value: Value, args: tuple[Value, ...]) -> Value | None:
        if not (isinstance(value, Apply) and value.function in (ops.ADD, ops.SUB)):
            return None
        if not (target.one_row or len(loop.shape) != 1 or isinstance(args[0], Running)):
            return None
        products = [place for place in (1, 0) if _fused(args[place]) and uses[value.args[place]] == 1]
        if not products:
            return None
        last = max(products, key=lambda place: depth[value.args[place]])  # the other has time to finish
        (first, second), term = args[last].args, args[1 - last]
        if value.function is ops.SUB:  # the C compiler makes the sign part of the instruction
            second, term = (_negative(second), term) if last else (second, _negative(term))
        return replace(value, function=_fused(args[last]) or value.function, args=(first, second, term))

    return loop.rewritten(change)


def _negative(value: Value) -> Value:
    return Apply(ops.NEG, args=(value,))


def _fused(value: Value) -> Intrinsic | None:
    is_function = isinstance(value, Apply) and isinstance(value.function, ops.Function)
    return _FUSED.get(value.function) if is_function else None  # type: ignore[attr-defined]
