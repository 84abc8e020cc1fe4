"""Hides from the C compiler that `a - a` and `a / a` have one operand twice, and that `0 * a` has a zero.

Each is NaN for an infinite a, which is how a stable form tells one. Under -ffast-math, a compiler that ignores an
export's pragmas would put a constant in its place.
"""

from dataclasses import replace

from rnngen.compiler.ir import ops
from rnngen.compiler.schedule.work import Apply, Constant, Intrinsic, Loop, Value


def veil(loop: Loop) -> Loop:
    def change(value: Value, args: tuple[Value, ...]) -> Value | None:
        telltale = _telltale(value) if isinstance(value, Apply) else None
        if telltale is None:
            return None
        hidden = Apply(Intrinsic.OPAQUE, args=(args[telltale],))
        return replace(value, args=(*args[:telltale], hidden, *args[telltale + 1 :]))

    return loop.rewritten(change)


def _telltale(value: Apply) -> int | None:
    """Which operand would give the result away."""
    if value.function in (ops.SUB, ops.DIV) and value.args[0] is value.args[1]:
        return 1
    zeros = (place for place, arg in enumerate(value.args) if isinstance(arg, Constant) and arg.value == 0)
    return next(zeros, None) if value.function in (ops.MUL, ops.DIV) else None
