"""Builds the graph's operations, each with its rule for shapes."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from rnngen.model.graph import Level, Line, Node, Shape, bare, make

LENGTH = make("length", (), (), level=Level.SEQUENCE)  # T


class ShapeError(Exception):
    """The operands do not fit. Analysis adds the place."""


def describe(shape: Shape) -> str:
    if not shape:
        return "a scalar"
    return f"a vector of {shape[0]}" if len(shape) == 1 else f"a {shape[0]} x {shape[1]} matrix"


def number(value: Fraction | int) -> Node:
    return make("number", (), (), Fraction(value))


def zeros(shape: Shape) -> Node:
    return broadcast(number(0), shape)


def delayed(line: Line, shape: Shape) -> Node:
    return make("delayed", (), shape, line, Level.STEP)


def leftover(line: Line, shape: Shape) -> Node:
    return make("leftover", (), shape, line, Level.SEQUENCE)


def total(value: Node) -> Node:
    return make("total", [value], value.shape, level=Level.SEQUENCE)


def batch_sum(value: Node) -> Node:
    return make("batch_sum", [value], value.shape, level=Level.CALL)


def common_shape(a: Shape, b: Shape) -> Shape:
    if not a or not b:
        return a or b
    if len(a) != len(b):
        raise ShapeError(
            f"{describe(a)} meets {describe(b)} element by element; write W @ v for a matrix product, "
            "or v[:, None] or v[None, :] to repeat the vector"
        )
    if any(m != n and 1 not in (m, n) for m, n in zip(a, b, strict=True)):
        raise ShapeError(f"{describe(a)} meets {describe(b)} element by element; their sizes must agree")
    return tuple(map(max, a, b))


def elementwise(op: str, *args: Node, attr: Any = None) -> Node:
    shape: Shape = ()
    for arg in args:
        shape = common_shape(shape, arg.shape)
    return make(op, args, shape, attr)


def negated(value: Node) -> Node:
    return bare(value).args[0] if bare(value).op == "neg" else elementwise("neg", value)


def broadcast(value: Node, shape: Shape) -> Node:
    if value.shape == shape:
        return value
    if common_shape(value.shape, shape) != shape:
        raise ShapeError(f"{describe(value.shape)} is given where {describe(shape)} is needed")
    return make("broadcast", [value.args[0] if value.op == "broadcast" else value], shape)


def reshape(value: Node, shape: Shape) -> Node:
    if value.op == "reshape":
        value = value.args[0]
    return value if value.shape == shape else make("reshape", [value], shape)


def transpose(value: Node) -> Node:
    if value.op == "transpose":
        return value.args[0]
    return make("transpose", [value], value.shape[::-1]) if len(value.shape) == 2 else value


def resized(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def take(value: Node, axis: int, start: int, stop: int) -> Node:
    if stop - start == value.shape[axis]:
        return value
    return make("slice", [value], resized(value.shape, axis, stop - start), (axis, start))


def index(value: Node, items: Sequence[int | slice | None]) -> Node:
    what = describe(value.shape)
    if sum(item is not None for item in items) > len(value.shape):
        raise ShapeError(f"too many indices for {what}")
    shape, axis = [], 0
    for item in items:
        if item is None:
            shape.append(1)
            continue
        length = value.shape[axis]
        ends = (item.start, item.stop) if isinstance(item, slice) else (item, item + 1)
        if any(end is not None and abs(end) > length for end in ends):
            raise ShapeError(f"this index is outside {what}; elements count from 0")
        start, stop = item.indices(length)[:2] if isinstance(item, slice) else (item % length, item % length + 1)
        if start >= stop:
            raise ShapeError(f"this slice of {what} is empty")
        if isinstance(item, slice):
            shape.append(stop - start)
        value, axis = take(value, axis, start, stop), axis + 1
    shape += value.shape[axis:]
    if len(shape) > 2:
        raise ShapeError("this would have three axes; a value is a scalar, a vector or a matrix")
    return reshape(value, tuple(shape))


def part(value: Node, which: int, count: int) -> Node:
    if not value.shape or value.shape[0] % count:
        raise ShapeError(f"{describe(value.shape)} does not split into {count} equal parts")
    length = value.shape[0] // count
    return take(value, 0, which * length, (which + 1) * length)


def concat(parts: Sequence[Node], axis: int = 0) -> Node:
    parts = [reshape(p, p.shape or (1,)) for p in parts]
    first = parts[0]
    for other in parts:
        if resized(other.shape, axis, 0) != resized(first.shape, axis, 0):
            raise ShapeError(
                f"concat cannot join {describe(first.shape)} and {describe(other.shape)}; "
                "it joins scalars and vectors, or the rows of equally wide matrices"
            )
    shape = resized(first.shape, axis, sum(p.shape[axis] for p in parts))
    return first if len(parts) == 1 else make("concat", parts, shape, axis)


def add_up(value: Node, axis: int | None = None) -> Node:
    rank = len(value.shape)
    if axis is not None and not -rank <= axis < rank:
        raise ShapeError(f"{describe(value.shape)} has no axis {axis}")
    if axis is None or rank == 1:
        return make("sum", [value], ()) if rank else value
    return make("sum", [value], (value.shape[1 - axis % 2],), axis % 2)


def mean(value: Node, axis: int | None) -> Node:
    summed = add_up(value, axis)
    return elementwise("div", summed, number(value.size // math.prod(summed.shape)))


def matmul(a: Node, b: Node) -> Node:
    if not a.shape or not b.shape:
        raise ShapeError(f"'@' cannot multiply {describe(a.shape)} by {describe(b.shape)}; scale with '*'")
    if a.shape[-1] != b.shape[0]:
        fits = (len(a.shape) == 2 and a.shape[0] == b.shape[0]) or (len(b.shape) == 2 and a.shape[-1] == b.shape[1])
        raise ShapeError(
            f"'@' cannot multiply {describe(a.shape)} by {describe(b.shape)}: the inner sizes {a.shape[-1]} and "
            f"{b.shape[0]} differ" + ("; is a matrix the wrong way round, or a .T missing?" if fits else "")
        )
    if len(a.shape) == 1:
        return add_up(elementwise("mul", a, b)) if len(b.shape) == 1 else matmul(transpose(b), a)
    return make("matmul", [a, b], a.shape[:1] + b.shape[1:])


def vector(value: Node, function: str) -> Node:
    if len(value.shape) != 1:
        hint = "; take a row as M[0], or use sum(M, axis=0)" if value.shape else "; concat(a) makes one"
        if function == "dot":
            hint = "; write '@' for a matrix product" if value.shape else "; scale with '*'"
        raise ShapeError(f"{function} needs a vector, not {describe(value.shape)}{hint}")
    return value


def dot(a: Node, b: Node) -> Node:
    if vector(a, "dot").shape != vector(b, "dot").shape:
        raise ShapeError(f"dot needs equal sizes, not {a.size} and {b.size}")
    return matmul(a, b)


def outer(a: Node, b: Node) -> Node:
    return make("outer", [a, b], vector(a, "outer").shape + vector(b, "outer").shape)


def repeat(value: Node, count: int) -> Node:
    if not value.shape:
        return broadcast(value, (count,))
    return make("repeat", [value], (vector(value, "repeat").size * count,), count)


def diag(value: Node) -> Node:
    if len(value.shape) == 1:
        return make("diag", [value], value.shape * 2)
    if not value.shape or value.shape[0] != value.shape[1]:
        raise ShapeError(f"diag needs a vector or a square matrix, not {describe(value.shape)}")
    return make("diagonal", [value], value.shape[:1])


def over_vector(op: str, value: Node, attr: Any = None) -> Node:
    """softmax, log_softmax, logsumexp or cumsum."""
    shape = vector(value, op).shape
    return make(op, [value], () if op == "logsumexp" else shape, attr)
