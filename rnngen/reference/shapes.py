"""Finds the shape of every name by running the equations on a batch of no sequences, which costs nothing.

A recurrence has the smallest shapes that fit it. Its series are first taken for scalars, and run again
until no shape changes. An operation that fails on such a guess gives the smallest shape that it could have.
"""

import math

import numpy as np

from rnngen.errors import ModelError
from rnngen.ordering import components
from rnngen.reference import primitives
from rnngen.syntax.tree import Expr, Source, names_read, walk

Shape = tuple[int, ...]
Shapes = dict[str | Expr, Shape]  # of each name, and of every part of the equations
_MOST_CHANGES = 100  # of one name's shape


def find_shapes(source: Source) -> Shapes:
    shapes: Shapes = dict.fromkeys(source.equations, ())
    shapes |= {name: declared.shape for name, declared in source.declarations.items()}
    values = {
        name: [side[name].value for side in (source.equations, source.before, source.after) if name in side]
        for name in (*source.declarations, *source.equations)
    }
    reads = {name: names_read(roots) for name, roots in values.items()}
    for group in components(reads, reads.__getitem__):
        readers: dict[str, set[str]] = {name: set() for name in group}
        for name in group:
            for read in readers.keys() & reads[name]:
                readers[read].add(name)
        for ranks_known in (False, True) if any(readers.values()) else (True,):
            stale, changes = set(group), dict.fromkeys(group, 0)
            while stale:
                for name in [member for member in group if member in stale]:
                    stale.remove(name)
                    for expr in walk(*values[name]):
                        shapes[expr] = _shape(expr, shapes, ranks_known)
                    if (
                        name in source.equations
                        and (new := _largest([shapes[v] for v in values[name]])) != shapes[name]
                    ):
                        shapes[name] = new
                        stale |= readers[name]
                        changes[name] += 1
                    if changes[name] > _MOST_CHANGES:
                        raise ModelError(f"{name} changes size at every step", source.equations[name].span)
    return shapes


def _largest(shapes: list[Shape]) -> Shape:
    return max(shapes, key=lambda shape: (len(shape), math.prod(shape)))


def _shape(expr: Expr, shapes: Shapes, ranks_known: bool) -> Shape:
    args = [shapes[arg] for arg in expr.args]
    match expr.op:
        case "name" | "first" | "last":
            return shapes[expr.attr]
        case "step":
            return shapes[expr.attr[0]]
        case "number" | "pi" | "length":
            return ()
        case "eye":
            return expr.attr, expr.attr
        case "total":
            return args[0]
        case "diag" if not ranks_known:  # of a matrix it is a vector, and so smaller than of a vector
            return args[0][:1]
    try:
        return primitives.apply(expr.op, expr.attr, [np.zeros((0, *shape)) for shape in args])[0].shape[1:]
    except (ValueError, IndexError):
        return _smallest_possible(expr, args)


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
    return _largest(args) if expr.op in primitives.ELEMENTWISE else ()


def _shortest(item: slice | None) -> int:
    start, stop = (item.start or 0, item.stop) if item else (0, 1)
    from_same_end = (start < 0) == (stop is None or stop < 0)
    return max(1, (stop or 0) - start) if from_same_end else 1
