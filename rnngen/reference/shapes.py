"""Finds the shape of every name by running the equations on a batch of no sequences, which costs nothing.

A recurrence has the smallest shapes that fit it. Its series start as scalars and grow with each run of its
equations. An operation that fails on such an underestimate counts as a scalar, until nothing grows. Then it
is guessed to give the smallest shape that it could have, and growing goes on.
"""

import math
from collections import Counter
from typing import Literal

import numpy as np

from rnngen.errors import ModelError
from rnngen.ordering import components
from rnngen.reference import primitives
from rnngen.syntax.tree import Expr, Source, names_read, walk

Shape = tuple[int, ...]
Shapes = dict[str | Expr, Shape]  # of each name, and of every part of the equations
_Mode = Literal["growing", "guessing", "final"]
_MOST_CHANGES = 100  # of one name's shape


def find_shapes(source: Source) -> Shapes:
    search = _Search(source)
    reads = {name: names_read(roots) for name, roots in search.values.items()}
    for group in components(reads, reads.__getitem__):
        readers: dict[str, set[str]] = {name: set() for name in group}
        for name in group:
            for read in readers.keys() & reads[name]:
                readers[read].add(name)
        while any(readers.values()):
            search.settle(readers, "growing")
            guesses = {name: new for name in group if (new := search.run(name, "guessing")) != search.shapes[name]}
            if not guesses:
                break
            for name in [name for name, new in guesses.items() if len(new) == 1] or guesses:  # a rank never shrinks
                search.change(name, guesses[name])
        search.settle(readers, "final")
    return search.shapes


class _Search:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.shapes: Shapes = dict.fromkeys(source.equations, ())
        self.shapes |= {name: declared.shape for name, declared in source.declarations.items()}
        self.values = {
            name: [equation.value for equation in source.equations_of(name)]
            for name in (*source.declarations, *source.equations)
        }
        self.changes: Counter[str] = Counter()

    def settle(self, readers: dict[str, set[str]], mode: _Mode) -> None:
        stale = set(readers)
        while stale:
            for name in (member for member in readers if member in stale):
                stale.remove(name)
                if (shape := self.run(name, mode)) != self.shapes[name]:
                    self.change(name, shape)
                    stale |= readers[name]

    def run(self, name: str, mode: _Mode) -> Shape:
        """The shape that a name's equation and boundary values give it."""
        for expr in walk(*self.values[name]):
            self.shapes[expr] = _shape(expr, self.shapes, mode)
        if name in self.source.declarations:
            return self.shapes[name]
        found = [self.shapes[value] for value in self.values[name]]
        return _largest(found if mode == "final" else [*found, self.shapes[name]])

    def change(self, name: str, shape: Shape) -> None:
        self.shapes[name] = shape
        self.changes[name] += 1
        if self.changes[name] > _MOST_CHANGES:
            raise ModelError(f"{name} changes size at every step", self.source.equations[name].span)


def _largest(shapes: list[Shape]) -> Shape:
    rank = max(map(len, shapes))
    return tuple(max(shape[axis] for shape in shapes if len(shape) == rank) for axis in range(rank))


def _shape(expr: Expr, shapes: Shapes, mode: _Mode) -> Shape:
    args = [shapes[arg] for arg in expr.args]
    if expr.reads:
        return shapes[expr.reads]
    match expr.op:
        case "number" | "pi" | "length":
            return ()
        case "eye":
            return expr.attr, expr.attr
        case "total":
            return args[0]
        case "diag" if mode == "guessing":  # of a matrix it is a vector, and so smaller than of a vector
            return args[0][:1]
    try:
        return primitives.apply(expr.op, expr.attr, [np.zeros((0, *shape)) for shape in args])[0].shape[1:]
    except (ValueError, IndexError):
        if expr.op in primitives.ELEMENTWISE:
            return _largest(args)
        return () if mode == "growing" else _smallest_possible(expr, args)


def _smallest_possible(expr: Expr, args: list[Shape]) -> Shape:
    match expr.op:
        case "matmul":
            return args[0][:-1] + args[1][1:]
        case "outer":
            return tuple(max(shape, default=1) for shape in args)
        case "concat":
            return sum(shape[0] if shape else 1 for shape in args), *max(shape[1:] for shape in args)
        case "part" if args[0]:
            return math.ceil(args[0][0] / expr.attr[1]), *args[0][1:]
        case "index":
            cut = [_shortest(item) for item in expr.attr if not isinstance(item, int)]
            return (*cut, *args[0][len(expr.attr) - expr.attr.count(None) :])[:2]
    return ()


def _shortest(item: slice | None) -> int:
    start, stop = (item.start or 0, item.stop) if item else (0, 1)
    from_same_end = (start < 0) == (stop is None or stop < 0)
    return max(1, (stop or 0) - start) if from_same_end else 1
