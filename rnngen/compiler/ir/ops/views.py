"""The strided view: what a broadcast, a slice, a transpose, a split axis and a convolution's windows all become."""

import itertools
import math
from collections.abc import Iterator, Sequence

from rnngen.compiler.ir.graph import Node, Op
from rnngen.compiler.ir.records import record
from rnngen.compiler.ir.types import Shape, Type, squeeze

Move = tuple[int, ...]  # a distance along each axis of the base


@record
class View(Op):
    """The element (i, j, ...) is the base's element at `start + i * steps[0] + j * steps[1] + ...`."""

    name = "view"
    moves_elements = True
    shape: Shape
    start: Move
    steps: tuple[Move, ...]

    def type_of(self, *args: Node) -> Type:
        (base,) = args
        for axis, length in enumerate(base.shape):
            first, last = self.reach(axis)
            if first < 0 or last >= length:
                raise TypeError(f"{self} reaches outside {base}")
        return Type(self.shape, base.type.element)

    def numpy(self, node: Node, *args: str) -> str:
        if not self.start:
            return f"np.broadcast_to({args[0]}, {self.shape})"
        if not self.shape:
            return f"{args[0]}[{self.start}]"
        places = f"np.moveaxis(np.indices({self.shape}), 0, -1) @ {self.steps} + {self.start}"
        return f"{args[0]}[tuple(np.moveaxis({places}, -1, 0))]"

    def reach(self, axis: int) -> tuple[int, int]:
        """The first and the last position that it shows along an axis of the base."""
        moves = [int(step[axis]) * (int(n) - 1) for step, n in zip(self.steps, self.shape, strict=True)]
        start = int(self.start[axis])
        return start + sum(move for move in moves if move < 0), start + sum(move for move in moves if move > 0)

    def after(self, inner: "View") -> "View":
        """This view of what `inner` shows, as one view of the base of that."""

        def through(move: Move) -> Move:
            pairs = [(n, step) for n, step in zip(move, inner.steps, strict=True) if n]
            return tuple(sum(n * step[axis] for n, step in pairs) for axis in range(len(inner.start)))

        start = tuple(a + b for a, b in zip(inner.start, through(self.start), strict=True))
        return View(self.shape, start, tuple(map(through, self.steps)))


def along(rank: int, axis: int | None, distance: int = 1) -> Move:
    """A move along one axis, or along none."""
    return (0,) * rank if axis is None else (0,) * axis + (distance,) + (0,) * (rank - axis - 1)


def whole(shape: Shape) -> View:
    rank = len(shape)
    return View(shape, along(rank, None), tuple(along(rank, axis if n > 1 else None) for axis, n in enumerate(shape)))


def unviewed(node: Node) -> tuple[Node, View]:
    """Any node as a view of one that is no view."""
    return (node.args[0], node.op) if isinstance(node.op, View) else (node, whole(node.shape))


def view(node: Node, shape: Shape, start: Move, steps: Sequence[Move]) -> Node:
    """Views of views are one view, and a view that changes nothing is none."""
    steps = tuple(step if n > 1 else along(node.rank, None) for step, n in zip(steps, shape, strict=True))
    seen = View(shape, start, steps)
    if isinstance(node.op, View):
        seen, node = seen.after(node.op), node.args[0]
    return node if seen == whole(node.shape) else seen(node)


def arranged(node: Node, shape: Shape, axes: Sequence[int | None]) -> Node:
    """A view in which axis k runs along `axes[k]`. It repeats the value where that is None or has a length of 1."""
    if shape == node.shape and list(axes) == list(range(node.rank)):
        return node
    steps = [along(node.rank, axis if axis is not None and node.shape[axis] > 1 else None) for axis in axes]
    return view(node, shape, along(node.rank, None), steps)


def permuted(node: Node, axes: Sequence[int]) -> Node:
    """The axes in this order. Any that is left out is read at its start."""
    return arranged(node, tuple(node.shape[axis] for axis in axes), axes)


def spread(node: Node, shape: Shape) -> Node:
    """Broadcast, from a scalar or from the same rank."""
    return arranged(node, shape, range(node.rank) if node.shape else [None] * len(shape))


def window(node: Node, start: Move, shape: Shape) -> Node:
    return view(node, shape, start, whole(node.shape).steps)


def regrouped(node: Node, shape: Shape) -> Node | None:
    """A reshape as a view, if it joins only axes that follow one another evenly in the base."""
    base, seen = unviewed(node)
    old = [(n, step) for n, step in zip(seen.shape, seen.steps, strict=True) if n > 1]
    steps: list[Move] = []
    for joined, parts in equal_runs(squeeze(seen.shape), squeeze(shape)):
        run, old = old[: len(joined)], old[len(joined) :]
        if any(outer != _scaled(inner, n) for (_, outer), (n, inner) in itertools.pairwise(run)):
            return None
        steps += [_scaled(run[-1][1], math.prod(parts[place + 1 :])) for place in range(len(parts))]
    moving = iter(steps)
    return view(base, shape, seen.start, [next(moving) if n > 1 else along(base.rank, None) for n in shape])


def equal_runs(first: Shape, second: Shape) -> Iterator[tuple[Shape, Shape]]:
    """Cuts two shapes of one size, with no axis of length 1, into the shortest runs of axes that have equal sizes."""
    while first:
        m = n = 1
        while (left := math.prod(map(int, first[:m]))) != (right := math.prod(map(int, second[:n]))):
            m, n = (m + 1, n) if left < right else (m, n + 1)
        yield first[:m], second[:n]
        first, second = first[m:], second[n:]


def _scaled(move: Move, factor: int) -> Move:
    return tuple(distance * factor for distance in move)
