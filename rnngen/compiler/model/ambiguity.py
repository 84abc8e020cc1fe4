"""Refuses a recurrence whose length nothing sets, where the smallest would be an arbitrary choice.

That is one made for any length, such as the shift register s[t] = concat(x[t], s[t-1][:-1]), and one with an axis that
only a guess gave it, as in s[t] = softmax(s[t-1]). Both are found by trying a longer axis.
"""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from copy import copy

from rnngen.compiler.ir.sizes import Size, opaque, spell
from rnngen.compiler.ir.types import Shape, describe
from rnngen.compiler.syntax.shapes.inference import Group, Inference, is_another_step
from rnngen.compiler.syntax.shapes.translate import ELEMENTWISE
from rnngen.compiler.syntax.tree import Expr, Source, walk
from rnngen.errors import ModelError

_MOST_TRIED = 8  # series of one recurrence; each takes the others along


def refuse_ambiguity(settled: Inference, group: Group, guessed: bool) -> None:
    values = settled.values_of(group)
    cycle = [expr for expr in walk(*values) if expr in settled.recurrent]
    any_length = any(map(_suits_any_length, cycle))
    if not guessed and not any_length:
        return
    least = _fork(settled)
    for name in {expr.reads for expr in walk(*values) if expr.reads and expr.reads not in group}:
        if name in settled.source.declarations:  # a declared 1 is a length too, unlike the 1 of v[:, None]
            least.shapes[name] = tuple(n if isinstance(n, Size) else opaque(str(n), n) for n in least.shapes[name])
    least.respell(group)
    least.failures_in(values)
    # Up to a matrix, these make an axis of 1 from a scalar, and released models rely on that being the smallest shape.
    makes_axes = not any_length and any(expr.op in ("index", "outer", "concat") for expr in cycle)
    read = dict.fromkeys(e.reads for e in cycle if e.reads and e.reads in group and is_another_step(e))
    for name in list(read)[:_MOST_TRIED]:
        shape = least.shapes[name]
        if makes_axes and len(shape) <= 2:
            continue
        in_doubt = [axis for axis, n in enumerate(shape) if (any_length if n > 1 else not isinstance(n, Size))]
        fitting = filter(None, (_refitted(least, group, name, longer) for longer in _longer(shape, in_doubt)))
        if others := [other.shapes[name] for other in fitting if not _stretches(cycle, least.parts, other.parts)]:
            raise _refusal(settled, name, others)


def _longer(shape: Shape, axes: list[int]) -> list[Shape]:
    """Along all of the axes, and along each: by one, and twice as long, as a split may need."""
    return list(
        dict.fromkeys(
            tuple(factor * n + more if axis in chosen else n for axis, n in enumerate(shape))
            for chosen in [axes, *([axis] for axis in axes)]
            for factor, more in ((1, 1), (2, 0))
            if chosen
        )
    )


def boundary_hint(source: Source, name: str, sizes: list[str]) -> str:
    parts = walk(*(equation.value for equation in source.equations.values()))
    looks_back = any(part.op == "step" and part.attr[0] == name and part.attr[1] < 0 for part in parts)
    return f"give its shape with a boundary value: {name}[{'0' if looks_back else 'T+1'}] = zeros({', '.join(sizes)})"


def _refusal(settled: Inference, name: str, others: list[Shape]) -> ModelError:
    shape = settled.shapes[name]
    free = [axis for axis, n in enumerate(shape) if any(other[axis] != n for other in others)]
    letters = dict(zip(free, "ijklmn"[-len(free) :], strict=False))
    sizes = [letters.get(axis) or spell(length) for axis, length in enumerate(shape)]
    what = "length" if len(shape) == 1 else "shape"
    message = f"nothing sets the {what} of {name}: {describe(shape)} fits, and so does {describe(others[0])}; "
    return ModelError(message + boundary_hint(settled.source, name, sizes), settled.source.equations[name].span)


def _suits_any_length(expr: Expr) -> bool:
    if expr.op == "index":
        return is_another_step(expr.args[0]) and any(map(_is_open, expr.attr))
    return expr.op in ("pad", "conv") or (expr.op == "reshape" and -1 in expr.attr["shape"])


def _is_open(item: object) -> bool:
    """Whether a slice drops some elements, and its length follows that of what it cuts."""
    if not isinstance(item, slice) or item == slice(None):
        return False
    return (item.step or 1) != 1 or ((item.start or 0) < 0) != (item.stop is None or item.stop < 0)


def _fork(inference: Inference) -> Inference:
    fork = copy(inference)
    fork.shapes, fork.parts, fork.failures = dict(inference.shapes), {}, []
    return fork


def _refitted(least: Inference, group: Group, name: str, shape: Shape) -> Inference | None:
    """The recurrence with one series widened, if it fits then too, and no boundary value has a say."""
    other = _fork(least)
    other.shapes[name] = shape
    with suppress(ModelError):  # growing without end shows that it does not fit
        other.grow(group, group[name], Counter(), "bold")
        if other.failures_in(other.values_of(group)):
            return None
        for member in (member for member in group if other.shapes[member] != least.shapes[member]):
            own, *boundaries = (other.parts[value] for value in other.values_of([member]))
            if own != other.shapes[member] or any(boundaries):
                return None
        return other
    return None


def _stretches(cycle: list[Expr], least: Mapping[Expr, Shape], other: Mapping[Expr, Shape]) -> bool:
    """Whether the longer one fits only by broadcasting an axis of 1, which then is what sets the length.

    But a bias such as b[:, None, None] does not make an image one pixel, nor a head that reshape cuts one element.
    """
    overlooks_biases = any(expr.op != "index" and _suits_any_length(expr) for expr in cycle)

    def is_bias(expr: Expr) -> bool:
        return expr.op == "index" and None in expr.attr and len(least[expr.args[0]]) == 1

    return any(
        own == 1 and now > before and (isinstance(own, Size) or not (overlooks_biases and is_bias(arg)))
        for expr in cycle
        if expr.op in ELEMENTWISE
        for arg in expr.args
        for own, before, now in zip(other[arg], least[expr], other[expr], strict=False)
    )
