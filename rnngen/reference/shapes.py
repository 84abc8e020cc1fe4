"""Finds the shape of every name by running the equations on a batch of no sequences, which costs nothing.

A series is first taken for a scalar, and its readers are run again until no shape changes. An operation that
fails on such a guess gives the smallest shape that it could have.
"""

import math

import numpy as np

from rnngen.errors import ModelError
from rnngen.reference import primitives
from rnngen.reference.structure import AFTER, BEFORE, OWN, Structure
from rnngen.syntax.tree import Expr, names_read, walk

Shape = tuple[int, ...]
Shapes = dict[str | Expr, Shape]  # of each name, and of every part of the equations
_MOST_CHANGES = 100  # of one name's shape


def find_shapes(structure: Structure) -> Shapes:
    source = structure.source
    names: dict[str, Shape] = dict.fromkeys(source.equations, ())
    names |= {name: declared.shape for name, declared in source.declarations.items()}
    values = {
        name: [equation.value for side in (OWN, BEFORE, AFTER) if (equation := structure.equation((name, side)))]
        for name in names
    }
    readers: dict[str, set[str]] = {name: set() for name in names}
    for name in names:
        for read in names_read(values[name]):
            readers[read].add(name)
    parts: dict[Expr, Shape] = {}
    changes = dict.fromkeys(names, 0)
    stale = set(names)
    while stale:
        for name in sorted(stale, key=structure.rank.__getitem__):
            stale.remove(name)
            for expr in walk(*values[name]):
                parts[expr] = _shape(expr, [parts[arg] for arg in expr.args], names)
            if name in source.equations and (shape := _largest([parts[v] for v in values[name]])) != names[name]:
                names[name] = shape
                stale |= readers[name]
                changes[name] += 1
                if changes[name] > _MOST_CHANGES:
                    raise ModelError(f"{name} changes size at every step", source.equations[name].span)
    return dict([*names.items(), *parts.items()])


def _largest(shapes: list[Shape]) -> Shape:
    return max(shapes, key=lambda shape: (len(shape), math.prod(shape)))


def _shape(expr: Expr, args: list[Shape], names: dict[str, Shape]) -> Shape:
    match expr.op:
        case "name" | "first" | "last":
            return names[expr.attr]
        case "step":
            return names[expr.attr[0]]
        case "number" | "pi" | "length":
            return ()
        case "eye":
            return expr.attr, expr.attr
        case "total":
            return args[0]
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
        case "index":
            kept = (item for item in expr.attr if not isinstance(item, int))
            return tuple(max(1, (item.stop or 0) - (item.start or 0)) if item else 1 for item in kept)[:2]
    return _largest(args) if expr.op in primitives.ELEMENTWISE else ()
