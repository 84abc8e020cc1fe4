"""Finds the shape of every name, and reports the operation that does not fit.

A recurrence reads itself, so its shape is a fixed point. Each series starts as a scalar and grows to
whatever its equation gives. An operation that fails on such an underestimate yields the least that it
could be (`W @ h` has the rows of W). What still fails once nothing grows is the user's mistake.
"""

import math
from collections import Counter
from collections.abc import Sequence

from rnngen.errors import ModelError
from rnngen.model import operations as ops
from rnngen.model.graph import ELEMENTWISE, Node, Shape, make
from rnngen.model.translate import translate
from rnngen.syntax.tree import RANDOM, Declaration, Equation, Expr, Source, names_read, walk

_MOST_CHANGES = 64  # of one name's shape; only one that is built from itself, ever larger, gets there


def infer_shapes(source: Source) -> dict[str, Shape]:
    inference = _Inference(source)
    inference.settle()
    inference.report()
    return inference.shapes


def _bulk(shape: Shape) -> tuple[int, int]:
    return len(shape), math.prod(shape)


def _stand_in(shape: Shape) -> Node:
    return make("input", (), shape)


class _Inference:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.shapes: dict[str, Shape] = dict.fromkeys(source.equations, ())
        self.shapes |= {name: declared.shape for name, declared in source.declarations.items()}
        self.failures: list[tuple[Expr, ModelError]] = []

    def statements(self, name: str) -> list[Equation]:
        return [side[name] for side in (self.source.equations, self.source.before, self.source.after) if name in side]

    def settle(self) -> None:
        readers: dict[str, list[str]] = {}
        for name in self.source.equations:
            for read in names_read(statement.value for statement in self.statements(name)):
                readers.setdefault(read, []).append(name)
        changes: Counter[str] = Counter()
        stale = set(self.source.equations)
        rank = {name: position for position, name in enumerate(self.source.equations)}
        while stale:
            for name in sorted(stale, key=rank.__getitem__):
                stale.discard(name)
                shape = max((self.shape_of(statement.value) for statement in self.statements(name)), key=_bulk)
                if shape != self.shapes[name]:
                    self.shapes[name] = shape
                    stale.update(readers.get(name, ()))
                    changes[name] += 1
                    if changes[name] > _MOST_CHANGES:
                        message = f"{name} is built from itself and changes size at every step; give it one size"
                        raise ModelError(message, self.source.equations[name].span)

    def report(self) -> None:
        self.failures.clear()
        given = [(s, self.shape_of(s.value)) for name in self.shapes for s in self.statements(name)]
        for claim in self.source.claims:
            left, right = self.shape_of(claim.left), self.shape_of(claim.right)
            if left != right and () not in (left, right) and not self.failures:
                message = f"the claim compares {ops.describe(left)} with {ops.describe(right)}"
                raise ModelError(message, claim.span)
        if self.failures:
            # A wrong size spreads around a recurrence and breaks its products; the sum it came in by is the cause.
            raise min(self.failures, key=lambda failure: failure[0].op not in ELEMENTWISE)[1]
        defined = {s.name: shape for s, shape in given if s is self.source.equations.get(s.name)}
        for statement, shape in given:
            self.check_fit(shape, defined.get(statement.name, self.shapes[statement.name]), statement)
        for declared in self.source.declarations.values():
            if declared.initialiser:
                self.check_initialiser(declared, declared.initialiser)
        if self.shapes.get("loss"):
            message = f"the loss must be a scalar, not {ops.describe(self.shapes['loss'])}; write sum(...) or mean(...)"
            raise ModelError(message, self.source.equations["loss"].span)

    def check_fit(self, shape: Shape, wanted: Shape, statement: Equation | Declaration) -> None:
        try:
            ops.broadcast(_stand_in(shape), wanted)
        except ops.ShapeError:
            message = f"{statement.name} is {ops.describe(wanted)}, but this value is {ops.describe(shape)}"
            raise ModelError(message, statement.span) from None

    def check_initialiser(self, declared: Declaration, value: Expr) -> None:
        for part in walk(value):
            if part.op == "orthogonal" and len(declared.shape) != 2:
                raise ModelError(f"orthogonal() is for matrices, not {ops.describe(declared.shape)}", part.span)
            known = [arg.exact for arg in part.args if arg.exact is not None]
            if part.op == "uniform" and len(known) == 2 and known[0] > known[1]:
                raise ModelError("uniform(lo, hi) needs lo <= hi", part.span)
            if part.op == "normal" and known and known[0] < 0:
                raise ModelError("normal(std) needs std >= 0", part.span)
            for arg in part.args if part.op in RANDOM else ():
                self.check_fit(self.shape_of(arg, declared.shape), declared.shape, declared)
        shape = self.shape_of(value, declared.shape)
        if self.failures:
            raise self.failures[0][1]
        self.check_fit(shape, declared.shape, declared)

    def shape_of(self, root: Expr, drawn: Shape = ()) -> Shape:
        nodes: dict[Expr, Node] = {}
        for expr in walk(root):
            args = [nodes[arg] for arg in expr.args]
            if expr.op in ("name", "step", "first", "last"):
                shape = self.shapes[expr.attr[0] if expr.op == "step" else expr.attr]
            elif expr.op in RANDOM:
                shape = drawn
            else:
                try:
                    shape = translate(expr, args).shape
                except ops.ShapeError as error:
                    self.failures.append((expr, self.explain(expr, args, str(error))))
                    shape = _least_shape(expr, [arg.shape for arg in args])
            nodes[expr] = _stand_in(shape)
        return nodes[root].shape

    def explain(self, expr: Expr, args: Sequence[Node], message: str) -> ModelError:
        for arg, node in zip(expr.args, args, strict=True):
            mixes_ranks = expr.op in ELEMENTWISE and any(len(other.shape) == 1 for other in args)
            if mixes_ranks and arg.op == "mul" and len(node.shape) == 2:
                slip = "'*' works element by element and gives a matrix here, which then meets a vector"
                return ModelError(f"{slip}; write '@' for a matrix product, as in W @ h[t-1]", arg.span)
            if arg.op == "step" and arg.attr[1] and not node.shape and arg.attr[0] in self.source.equations:
                name = arg.attr[0]
                message += f". If {name} is not a scalar, fix its size with a boundary: {name}[0] = repeat(0, n)"
        return ModelError(message, expr.span)


def _least_shape(expr: Expr, shapes: Sequence[Shape]) -> Shape:
    if expr.op in ELEMENTWISE:
        return max(shapes, key=_bulk)
    if expr.op == "matmul":
        return shapes[0][:-1] + shapes[1][1:]
    if expr.op == "outer":
        return max(shapes[0], default=1), max(shapes[1], default=1)
    if expr.op == "index":
        kept = [item or slice(1) for item in expr.attr if not isinstance(item, int)][:2]
        return tuple(max(1, (item.stop or 0) - (item.start or 0)) for item in kept)
    return ()
