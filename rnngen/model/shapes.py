"""Finds the shape of every name, and reports the operation that does not fit.

A recurrence reads itself, so its shape is a fixed point. Each series starts as a scalar and grows to
whatever its equation gives. An operation that fails on such an underestimate is taken, cautiously, for a
scalar. Only when nothing grows that way does it yield, boldly, the least that it could be (`W @ h` has the
rows of W), since that may have the wrong rank. What still fails in the end is the user's mistake.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from rnngen import limits
from rnngen.errors import ModelError
from rnngen.ir import ops
from rnngen.ir.graph import Level, Node
from rnngen.ir.types import Element, Shape, ShapeError, Type, describe, resized
from rnngen.model.misreadings import Misreading, refuse_misreadings
from rnngen.model.translate import ELEMENTWISE, translate
from rnngen.ordering import components, postorder
from rnngen.syntax.tree import RANDOM, Declaration, Equation, Expr, Source, names_read, walk

Mode = Literal["cautious", "bold", "final"]

_MOST_CHANGES = 64  # of one name's shape; only one that is built from itself, ever larger, gets there
_MOST_SUSPECTS = 8  # boundary values that are tried one by one as the cause of an error


def infer_shapes(source: Source) -> dict[str, Shape]:
    inference = _Inference(source)
    try:
        return inference.run()
    except Misreading:
        raise
    except ModelError as error:
        raise _blame_boundary(inference, error) or error from None


def _blame_boundary(failed: "_Inference", error: ModelError) -> ModelError | None:
    """A boundary value may widen its series, so a wrong one fails somewhere else. It is one without which all fits."""
    source = failed.source
    shaped = [b for side in (source.before, source.after) for b in side.values() if failed.shape_of(b.value)]
    if error.span is None or any(boundary.span == error.span for boundary in shaped):
        return None
    trials = [[boundary] for boundary in shaped[:_MOST_SUSPECTS]]
    for suspects in [*trials, shaped] if len(shaped) > 1 else trials:
        values = {boundary.value for boundary in suspects}
        before, after = ({n: b for n, b in s.items() if b.value not in values} for s in (source.before, source.after))
        try:
            shapes = _Inference(replace(source, before=before, after=after)).run()
        except ModelError:
            continue
        for boundary in suspects:
            name, wide = boundary.name, failed.shape_of(boundary.value)
            if _covering([wide, shapes[name]]) != shapes[name]:
                step, side = (
                    ("0", "before the first") if source.before.get(name) is boundary else ("T+1", "after the last")
                )
                given = f" = {boundary.value.attr}" if boundary.value.op == "name" else ""
                message = (
                    f"the boundary value {name}[{step}]{given} widens {name} from {describe(shapes[name])} to "
                    f"{describe(wide)}, and then line {error.span.line} fails: {error.message.partition(';')[0]}. "
                    f"All steps {side} share this one value, so make it {describe(shapes[name])}"
                )
                return ModelError(message, boundary.span)
    return None


def _covering(shapes: Sequence[Shape]) -> Shape:
    """The highest rank among the shapes, with the longest axes that it has."""
    rank = max(map(len, shapes))
    return tuple(map(max, zip(*(shape for shape in shapes if len(shape) == rank), strict=True)))


def _stand_in(shape: Shape, element: Element = Element.REAL) -> Node:
    return ops.Input("", Type(shape, element), Level.STEP)()


class _Failure(NamedTuple):
    expr: Expr
    shapes: list[Shape]  # of its arguments
    message: str


class _Inference:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.shapes: dict[str, Shape] = dict.fromkeys(source.equations, ())
        self.shapes |= {name: declared.shape for name, declared in source.declarations.items()}
        self.failures: list[_Failure] = []
        self.parts: dict[Expr, Shape] = {}  # the latest shape of each expression

    def run(self) -> dict[str, Shape]:
        self.settle()
        self.report()
        return self.shapes

    def settle(self) -> None:
        """Take each recurrence after all that it reads, so that only its own sizes are ever guesses."""
        equations = self.source.equations
        reads = {
            name: [n for n in names_read(s.value for s in self.source.equations_of(name)) if n in equations]
            for name in equations
        }
        for group in components(equations, reads.__getitem__):
            readers: dict[str, list[str]] = {name: [] for name in group}
            for name in group:
                for read in reads[name]:
                    readers.get(read, []).append(name)
            changes: Counter[str] = Counter()
            stale = group
            while stale and any(readers.values()):
                self.grow(readers, stale, changes, "cautious")
                stale = self.guess(readers, changes)
            self.grow(readers, group, changes, "final")
            self.check_determined(readers)

    def estimate(self, name: str, mode: Mode) -> Shape:
        shapes = [self.shape_of(statement.value, mode=mode) for statement in self.source.equations_of(name)]
        return _covering(shapes if mode == "final" else [*shapes, self.shapes[name]])

    def change(self, name: str, shape: Shape, changes: Counter[str]) -> None:
        self.shapes[name] = shape
        changes[name] += 1
        if changes[name] > _MOST_CHANGES:
            message = f"{name} is built from itself and changes size at every step; give it one size"
            raise ModelError(message, self.source.equations[name].span)

    def grow(self, readers: Mapping[str, list[str]], first: Iterable[str], changes: Counter[str], mode: Mode) -> None:
        stale = set(first)
        rank = {name: position for position, name in enumerate(readers)}
        while stale:
            for name in sorted(stale, key=rank.__getitem__):
                stale.discard(name)
                if (shape := self.estimate(name, mode)) != self.shapes[name]:
                    self.change(name, shape, changes)
                    stale.update(readers[name])

    def guess(self, readers: Mapping[str, list[str]], changes: Counter[str]) -> list[str]:
        """Grow the series that only a guess can, and return their readers. Vectors are the safer guess."""
        grown = {name: shape for name in readers if (shape := self.estimate(name, "bold")) != self.shapes[name]}
        chosen = [name for name in grown if len(grown[name]) == 1] or list(grown)
        for name in chosen:
            self.change(name, grown[name], changes)
        return [reader for name in chosen for reader in readers[name]]

    def check_determined(self, readers: Mapping[str, list[str]]) -> None:
        """Refuse a shift register such as s[t] = concat(x[t], s[t-1][:-1]), which every length would fit."""
        sliced = (
            part.args[0].attr[0]
            for part in walk(*(self.source.equations[name].value for name in readers))
            if part.op == "index" and part.args[0].op == "step" and part.args[0].attr[1] and _is_open(part.attr[0])
        )
        name = next((n for n in sliced if n in readers and self.shapes[n][:1] > (1,)), None)
        if name is None or any(self.has_shaped_boundary(member) for member in readers):
            return
        least = {member: self.shapes[member] for member in readers}
        longer = self.shapes[name] = resized(least[name], 0, least[name][0] + 1)
        with suppress(ModelError):  # growing without end shows that the longer one does not fit
            self.grow(readers, readers[name], Counter(), "final")
        self.failures.clear()
        shapes = {member: self.shape_of(self.source.equations[member].value) for member in readers}
        if shapes[name] == longer and not self.failures:
            message = f"nothing sets the length of {name}; {_fix_size(name, len(longer))}"
            raise ModelError(message, self.source.equations[name].span)
        self.shapes |= least

    def has_shaped_boundary(self, name: str) -> bool:
        return any(self.shape_of(boundary.value) for boundary in self.source.equations_of(name)[1:])

    def report(self) -> None:
        self.failures.clear()
        given = [(s, self.shape_of(s.value)) for name in self.shapes for s in self.source.equations_of(name)]
        compared = [(claim, self.shape_of(claim.left), self.shape_of(claim.right)) for claim in self.source.claims]
        for declared in self.source.declarations.values():
            if declared.initialiser:
                self.shape_of(declared.initialiser, declared.shape)
        refuse_misreadings(self.source, self.parts)  # first, since what else fails may follow from one
        for claim, left, right in compared:
            if left != right and () not in (left, right) and not self.failures:
                message = f"the claim compares {describe(left)} with {describe(right)}"
                raise ModelError(message, claim.span)
        if self.failures:
            # A wrong size spreads around a recurrence and breaks its products; the sum it came in by is the cause.
            raise self.explain(min(self.failures, key=lambda failure: failure.expr.op not in ELEMENTWISE))
        defined = {s.name: shape for s, shape in given if s is self.source.equations.get(s.name)}
        for statement, shape in given:
            self.check_fit(shape, defined.get(statement.name, self.shapes[statement.name]), statement)
        for part in walk(*(statement.value for statement, _ in given)):
            if part.op == "step" and abs(part.attr[1]) * math.prod(self.shapes[part.attr[0]]) > limits.ELEMENTS:
                message = f"this many steps of {part.attr[0]} pass the limit of {limits.ELEMENTS} elements"
                raise ModelError(message, part.span)
        for declared in self.source.declarations.values():
            if declared.initialiser:
                self.check_initialiser(declared, declared.initialiser)
        if self.shapes.get("loss"):
            message = f"the loss must be a scalar, not {describe(self.shapes['loss'])}; write sum(...) or mean(...)"
            raise ModelError(message, self.source.equations["loss"].span)

    def check_fit(self, shape: Shape, wanted: Shape, statement: Equation | Declaration) -> None:
        try:
            ops.broadcast(_stand_in(shape), wanted)
        except ShapeError:
            message = f"{statement.name} is {describe(wanted)}, but this value is {describe(shape)}"
            raise ModelError(message, statement.span) from None

    def check_initialiser(self, declared: Declaration, value: Expr) -> None:
        for part in walk(value):
            if part.op == "orthogonal" and len(declared.shape) != 2:
                raise ModelError(f"orthogonal() is for matrices, not {describe(declared.shape)}", part.span)
            known = [arg.exact for arg in part.args if arg.exact is not None]
            if part.op == "uniform" and len(known) == 2 and known[0] > known[1]:
                raise ModelError("uniform(lo, hi) needs lo <= hi", part.span)
            if part.op == "normal" and known and known[0] < 0:
                raise ModelError("normal(std) needs std >= 0", part.span)
            for arg in part.args if part.op in RANDOM else ():
                self.check_fit(self.parts[arg], declared.shape, declared)
        self.check_fit(self.parts[value], declared.shape, declared)

    def shape_of(self, root: Expr, drawn: Shape = (), mode: Mode = "final") -> Shape:
        nodes: dict[Expr, Node] = {}
        for expr in walk(root):
            args = [nodes[arg] for arg in expr.args]
            if expr.reads:
                shape = self.shapes[expr.reads]
            elif expr.op in RANDOM:
                shape = drawn
            elif expr.op == "diag" and mode == "bold":
                shape = args[0].shape[:1]  # a vector may yet turn out a matrix, whose diag is the smaller result
            else:
                try:
                    shape = translate(expr, args).shape
                except ShapeError as error:
                    self.failures.append(_Failure(expr, [arg.shape for arg in args], str(error)))
                    holds_back = mode == "cautious" and expr.op not in ELEMENTWISE
                    shape = () if holds_back else _least_shape(expr, self.failures[-1].shapes)
            nodes[expr] = _stand_in(shape, Element.TEST if expr.op in ops.COMPARISONS else Element.REAL)
            self.parts[expr] = shape
        return nodes[root].shape

    def explain(self, failure: _Failure) -> ModelError:
        expr, message = failure.expr, failure.message
        if expr.op in ELEMENTWISE and {1, 2} <= set(map(len, failure.shapes)) and (product := self.mistyped(expr)):
            slip = "'*' works element by element and gives a matrix here, which then meets a vector"
            return ModelError(f"{slip}; write '@' for a matrix product, as in W @ h[t-1]", product.span)
        for arg, shape in zip(expr.args, failure.shapes, strict=True):
            if arg.op == "step" and arg.attr[1] and not shape and arg.attr[0] in self.source.equations:
                message += f". If {arg.attr[0]} is not a scalar, {_fix_size(arg.attr[0], 1)}"
        callers = [s for name in self.shapes for s in self.source.equations_of(name) if expr in walk(s.value)]
        if callers and not 0 <= expr.span.line - callers[0].span.line <= callers[0].text.count("\n"):
            message += f" (in the call on line {callers[0].span.line})"
        return ModelError(message, expr.span)

    def mistyped(self, failed: Expr) -> Expr | None:
        """A `W * h` upstream of a failure. It is no error in itself, since it makes the series h a matrix."""

        def sources(expr: Expr) -> Sequence[Expr]:
            if expr.op == "step" and expr.attr[0] in self.source.equations:
                return [self.source.equations[expr.attr[0]].value]
            return _through_elementwise(expr)

        def is_weights(expr: Expr) -> bool:
            expr = expr.args[0] if expr.op == "transpose" else expr
            return expr.op == "name" and len(self.shapes[expr.attr]) == 2

        def is_matrix_series(expr: Expr) -> bool:
            return expr.op == "step" and expr.attr[0] in self.source.equations and len(self.shapes[expr.attr[0]]) == 2

        products = (e for e in postorder([failed], sources) if e.op == "mul" and any(map(is_weights, e.args)))
        return next((e for e in products if any(map(is_matrix_series, postorder(e.args, _through_elementwise)))), None)


def _through_elementwise(expr: Expr) -> Sequence[Expr]:
    return expr.args if expr.op in ELEMENTWISE or expr.op == "local" else ()


def _is_open(item: int | slice | None) -> bool:
    """Whether the length of a slice follows that of what it cuts."""
    return isinstance(item, slice) and ((item.start or 0) < 0) != (item.stop is None or item.stop < 0)


def _fix_size(name: str, rank: int) -> str:
    zeros = "repeat(0, n)" if rank == 1 else "outer(repeat(0, m), repeat(0, n))"
    return f"give its size with a boundary value: {name}[0] = {zeros}"


def _least_shape(expr: Expr, shapes: Sequence[Shape]) -> Shape:
    if expr.op in ELEMENTWISE:
        return _covering(shapes)
    if expr.op == "matmul":
        return shapes[0][:-1] + shapes[1][1:]
    if expr.op == "outer":
        return max(shapes[0], default=1), max(shapes[1], default=1)
    if expr.op == "concat":
        return sum((*shape, 1)[0] for shape in shapes), *max(shape[1:] for shape in shapes)
    if expr.op == "part" and shapes[0]:
        return resized(shapes[0], 0, -(-shapes[0][0] // expr.attr["n"]))
    if expr.op == "index":
        kept = [item or slice(1) for item in expr.attr if not isinstance(item, int)]
        lengths = [1 if _is_open(item) else max(1, (item.stop or 0) - (item.start or 0)) for item in kept]
        return (*lengths, *shapes[0][sum(item is not None for item in expr.attr) :])[:2]
    return ()
