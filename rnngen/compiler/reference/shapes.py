"""Finds the shape of every name, in a model that the compiler has accepted.

A recurrence has the smallest shapes that fit it. Its series start with no known rank, and grow with each run of its
equations. An operation on such a series tries it at every rank, with axes of 1. Where that leaves the result one
rank, as in `a[:, None] * S[t-1]`, the result is known to be at least that large. Only when nothing grows that way is
the lowest rank guessed, as for `W @ h[t-1]`. What is still unknown after that is a scalar.

A longer operand can also give a shorter result, as a kernel does in `conv`, or v in `v[-3:5]`. So until all else
has grown, a result counts only for as much as longer operands would leave of it.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from rnngen.compiler.ordering import components
from rnngen.compiler.reference.elementwise import ELEMENTWISE
from rnngen.compiler.reference.operations import OPERATIONS, options_of
from rnngen.compiler.reference.primitive import Shape, covering
from rnngen.compiler.syntax.tree import Expr, Source, names_read, walk
from rnngen.errors import ModelError

Shapes = dict[str | Expr, Shape]  # of each name, and of every part of the equations
_Estimate = Shape | None  # the least that a shape can be, or None while its rank is unknown
_RANKS = range(7)
_LONG = 2**40  # beyond any axis
_MOST_CHANGES = 100  # of one name's shape


def find_shapes(source: Source) -> Shapes:
    search = _Search(source)
    reads = {name: names_read(roots) for name, roots in search.values.items()}
    for group in components(reads, reads.__getitem__):
        readers: dict[str, set[str]] = {name: set() for name in group}
        for name in group:
            for read in readers.keys() & reads[name]:
                readers[read].add(name)
        search.unsettled = {name for name in group if readers[name]}
        search.grow(readers)
        while unknown := [name for name in group if search.shapes[name] is None]:
            search.guess(unknown)
            search.grow(readers)
        if search.unsettled:
            search.unsettled = set()
            search.grow(readers)
    return {key: tuple(map(int, shape or ())) for key, shape in search.shapes.items()}


class _Search:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.shapes: dict[str | Expr, _Estimate] = dict.fromkeys(source.equations)
        self.shapes |= {name: declared.shape for name, declared in source.declarations.items()}
        self.values = {
            name: [equation.value for equation in source.equations_of(name)]
            for name in (*source.declarations, *source.equations)
        }
        self.changes: Counter[str] = Counter()
        self.unsettled: set[str] = set()  # the names whose lengths may be too short yet

    def grow(self, readers: dict[str, set[str]]) -> None:
        stale = set(readers)
        while stale:
            for name in (member for member in readers if member in stale):
                stale.remove(name)
                if (shape := self.run(name, guessing=False)) != self.shapes[name]:
                    self.change(name, shape)
                    stale |= readers[name]

    def guess(self, unknown: list[str]) -> None:
        """A rank never shrinks, so only the lowest guesses are taken."""
        guesses = {name: shape for name in unknown if (shape := self.run(name, guessing=True))}
        lowest = min(map(len, guesses.values()), default=0)
        for name in unknown:
            if len(shape := guesses.get(name, ())) == lowest:
                self.change(name, shape)

    def run(self, name: str, guessing: bool) -> _Estimate:
        """The shape that a name's equation and boundary values give it."""
        unsettled: set[Expr] = set()
        for expr in walk(*self.values[name]):
            if expr.reads in self.unsettled or not unsettled.isdisjoint(expr.args):
                unsettled.add(expr)
            args = [self.shapes[arg] for arg in expr.args]
            self.shapes[expr] = self.shapes[expr.reads] if expr.reads else _estimate(expr, args, unsettled, guessing)
        known = self.shapes[name]
        if name in self.source.declarations:
            return known
        found = _broadcast([self.shapes[value] for value in self.values[name]])
        return found if known is None else covering(known, found or ())

    def change(self, name: str, shape: _Estimate) -> None:
        self.shapes[name] = shape
        self.changes[name] += 1
        if self.changes[name] > _MOST_CHANGES:
            raise ModelError(f"{name} changes size at every step", self.source.equations[name].span)


def _broadcast(args: Sequence[_Estimate]) -> _Estimate:
    """Any operand but a scalar settles the rank."""
    return covering(*(arg or () for arg in args)) or (None if None in args else ())


def _estimate(expr: Expr, args: Sequence[_Estimate], unsettled: set[Expr], guessing: bool) -> _Estimate:
    if expr.op in ("number", "count", "pi", "length", "time", "training"):
        return ()
    if expr.op in ELEMENTWISE or expr.op in ("total", "dropout"):
        return _broadcast(args)
    possible = []
    for rank in _RANKS if None in args else _RANKS[:1]:
        with suppress(ValueError, IndexError):
            possible.append(_least(expr, [(1,) * rank if arg is None else arg for arg in args], unsettled))
    if not possible and (known := [arg for arg in args if arg is not None]):  # a rank was guessed too low
        return _estimate(expr, [None if arg == min(known, key=len) else arg for arg in args], unsettled, guessing)
    if guessing or len(set(map(len, possible))) == 1:
        return min(possible, key=lambda shape: (len(shape), shape), default=None)
    return None


def _least(expr: Expr, args: Sequence[Shape], unsettled: set[Expr]) -> Shape:
    """Whether or not the unsettled operands grow. A later one grows more, so that a kernel outgrows its image."""
    rule, options = OPERATIONS[expr.op].shape, options_of(expr)
    grown = [
        (place * _LONG,) * len(shape) if arg in unsettled else shape
        for place, (arg, shape) in enumerate(zip(expr.args, args, strict=True), 1)
    ]
    return tuple(map(min, rule(*args, **options), rule(*grown, **options)))
