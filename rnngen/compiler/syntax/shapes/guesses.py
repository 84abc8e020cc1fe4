"""Guesses what an operation will give once the underestimates that it fails on have grown.

No operation has a rule for this. Its own shape rule is tried on other shapes for the operands in doubt, lowest rank
first, until some fit. Each of their axes is then brought as near to its estimate as still fits.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rnngen import limits
from rnngen.compiler.ir.types import Shape, ShapeError, count, longest, resized
from rnngen.compiler.syntax.shapes.translate import ELEMENTWISE, shape_given
from rnngen.compiler.syntax.tree import Expr

Operands = tuple[Shape, ...]

# Operands tried. Past these nothing is guessed, and a boundary value has to give the shape.
_MOST_FOR_ONE = 10_000
_MOST_IN_ALL = 100_000


class Guess(NamedTuple):
    operands: Operands
    result: Shape


def covering(shapes: Sequence[Shape]) -> Shape:
    """The highest rank among the shapes, with the longest axes that it has."""
    rank = max(map(len, shapes))
    return tuple(map(longest, zip(*(shape for shape in shapes if len(shape) == rank), strict=True)))


class Guesser:
    def __init__(self) -> None:
        self._known: dict[object, Guess | None] = {}
        self._tried = 0

    def guess(self, expr: Expr, shapes: Sequence[Shape], in_doubt: Sequence[int]) -> Guess | None:
        """`in_doubt` are the positions of the operands that may change. None if nothing was found to fit."""
        if expr.op in ELEMENTWISE:
            result = _met(shapes, in_doubt)
            return Guess((result,) * len(shapes), result)
        operands = tuple(tuple(map(int, shape)) for shape in shapes)
        key = expr.op, repr(expr.attr), operands, tuple(in_doubt)
        if key not in self._known:
            self._known[key] = self._search(expr, operands, in_doubt) if in_doubt else None
        return self._known[key]

    def _search(self, expr: Expr, estimates: Operands, in_doubt: Sequence[int]) -> Guess | None:
        last = min(self._tried + _MOST_FOR_ONE, _MOST_IN_ALL)
        for operands in _candidates(estimates, in_doubt, list(_numbers(expr.attr))):
            if self._tried >= last:
                break
            if self._fits(expr, operands):
                for position, axis in _axes(operands, in_doubt):
                    wanted = _at_rank(estimates[position], len(operands[position]))[axis]
                    operands = self._nearest(expr, operands, position, axis, wanted) if self._tried < last else operands
                return Guess(operands, tuple(map(int, shape_given(expr, operands))))
        return None

    def _nearest(self, expr: Expr, operands: Operands, position: int, axis: int, wanted: int) -> Operands:
        """By bisection between a length that fits and the one that is wanted."""
        good, trial = operands[position][axis], wanted
        while trial != good:
            if self._fits(expr, _with_length(operands, position, axis, trial)):
                good = trial
            else:
                wanted = trial
            trial = (good + wanted) // 2 if abs(good - wanted) > 1 else good
        return _with_length(operands, position, axis, good)

    def _fits(self, expr: Expr, operands: Operands) -> bool:
        self._tried += len(operands)
        try:
            shape_given(expr, operands)
        except ShapeError:
            return False
        return True


def _met(shapes: Sequence[Shape], in_doubt: Sequence[int]) -> Shape:
    """Element by element. A certain length overrules an estimate, which a kernel guessed too short makes too long."""
    widest = covering(shapes)
    certain = [shape for position, shape in enumerate(shapes) if position not in in_doubt and len(shape) == len(widest)]
    return tuple(n if n > 1 else m for n, m in zip(covering(certain or [widest]), widest, strict=True))


def _candidates(estimates: Operands, in_doubt: Sequence[int], constants: Sequence[int]) -> Iterator[Operands]:
    """At each rank, those that shorten an estimate come last. They serve only to locate a mistake."""
    lengths = _lengths(estimates, constants)
    for ranks in _ranks(estimates, in_doubt):
        for shortening in (False, True):
            for operands in _variants(estimates, ranks, lengths):
                pairs = ((_at_rank(estimates[position], rank), operands[position]) for position, rank in ranks.items())
                if any(covering(pair) != pair[1] for pair in pairs) == shortening:
                    yield operands


def _variants(estimates: Operands, ranks: dict[int, int], lengths: set[int]) -> Iterator[Operands]:
    """A few plain shapes, each also with one axis set to one of the lengths, or rounded up to a multiple of it."""
    for start in dict.fromkeys(_starts(estimates, ranks, max(lengths))):
        yield start
        for position, axis in _axes(start, list(ranks)):
            own = start[position][axis]
            for length in sorted({*lengths, *(-(-own // n) * n for n in lengths)} - {own}):
                yield _with_length(start, position, axis, length)


def _lengths(operands: Operands, constants: Sequence[int]) -> set[int]:
    """Those of the operands and the constants, and their products, such as the elements that a reshape needs."""
    given = {1, *itertools.chain(*operands), *map(count, operands)}
    factors = {1, *constants, math.prod(constants)}
    return {length * factor for length in given for factor in factors if length * factor <= limits.AXIS}


def _ranks(estimates: Operands, in_doubt: Sequence[int]) -> Iterator[dict[int, int]]:
    """For the operands in doubt, which never lose an axis. First they rise together, and then each by itself."""
    own = [len(estimates[position]) for position in in_doubt]
    together = dict.fromkeys(tuple(max(rank, least) for rank in own) for least in range(limits.RANK + 1))
    apart = (
        ranks
        for highest in range(limits.RANK + 1)
        for ranks in itertools.product(*(range(rank, highest + 1) for rank in own))
        if highest in ranks and ranks not in together
    )
    return (dict(zip(in_doubt, ranks, strict=True)) for ranks in itertools.chain(together, apart))


def _starts(estimates: Operands, ranks: dict[int, int], reach: int) -> Iterator[Operands]:
    """The estimates; the shape of another operand; and one length for all axes, from short to long."""

    def replaced(shapes: dict[int, Shape]) -> Operands:
        return tuple(shapes.get(position, estimate) for position, estimate in enumerate(estimates))

    yield replaced({position: _at_rank(estimates[position], rank) for position, rank in ranks.items()})
    for other in sorted(set(estimates), key=lambda shape: (-count(shape), shape))[:4]:
        yield replaced({position: _at_rank(other, rank) for position, rank in ranks.items()})
    for power in range(0, reach.bit_length() + 2, 2):
        yield replaced({position: (2**power,) * rank for position, rank in ranks.items()})


def _at_rank(estimate: Shape, rank: int) -> Shape:
    """The lengths of an estimate say nothing about another rank."""
    return estimate if len(estimate) == rank else (1,) * rank


def _axes(operands: Operands, positions: Sequence[int]) -> list[tuple[int, int]]:
    return [(position, axis) for position in positions for axis in range(len(operands[position]))]


def _with_length(operands: Operands, position: int, axis: int, length: int) -> Operands:
    return (*operands[:position], resized(operands[position], axis, length), *operands[position + 1 :])


def _numbers(attr: Any) -> Iterator[int]:
    """The sizes of the whole numbers, other than 0, in an operation's constant arguments."""
    match attr:
        case int() if attr:
            yield abs(int(attr))
        case slice():
            yield from _numbers((attr.start, attr.stop, attr.step))
        case dict() | tuple():
            for part in attr.values() if isinstance(attr, dict) else attr:
                yield from _numbers(part)
