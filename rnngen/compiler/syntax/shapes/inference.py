"""Finds the smallest shapes that fit the equations.

A recurrence reads itself, so its shape is a fixed point. Each series starts as a scalar and grows to whatever its
equation gives. An operation that fails on such an underestimate is taken, cautiously, for a scalar. Only when nothing
grows that way does it yield, boldly, the least that it could be (`W @ h` has the rows of W), since that may have the
wrong rank. So a series takes its shape only from its own equation, and never from what reads it.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from rnngen.compiler.ir.graph import with_expressions
from rnngen.compiler.ir.sizes import Size, terms_of
from rnngen.compiler.ir.types import Shape, ShapeError
from rnngen.compiler.ordering import components, users_among
from rnngen.compiler.syntax.shapes.guesses import Guess, Guesser, covering
from rnngen.compiler.syntax.shapes.translate import ELEMENTWISE, shape_given
from rnngen.compiler.syntax.tree import RANDOM, Expr, Source, names_read, walk
from rnngen.errors import ModelError

Mode = Literal["cautious", "bold", "final"]
Group = Mapping[str, list[str]]  # names that all depend on one another, each with its readers among them

_MOST_CHANGES = 64  # of one name's shape; only one that is built from itself, ever larger, gets there


class Failure(NamedTuple):
    expr: Expr
    shapes: list[Shape]  # of its arguments
    message: str
    guess: Guess | None


def is_another_step(expr: Expr) -> bool:
    return expr.op in ("first", "last") or (expr.op == "step" and expr.attr[1] != 0)


def _until_settled(group: Group, first: Iterable[str], update: Callable[[str], bool]) -> None:
    """Updates the `first` names, and then the readers of each for which `update` tells of a change."""
    stale = set(first)
    rank = {name: position for position, name in enumerate(group)}
    while stale:
        for name in sorted(stale, key=rank.__getitem__):
            stale.discard(name)
            if update(name):
                stale.update(group[name])


class Inference:
    def __init__(self, source: Source, guesser: Guesser) -> None:
        self.source, self.guesser = source, guesser
        self.shapes: dict[str, Shape] = dict.fromkeys(source.equations, ())
        self.shapes |= {name: declared.shape for name, declared in source.declarations.items()}
        self.failures: list[Failure] = []
        self.parts: dict[Expr, Shape] = {}  # the latest shape of each expression
        self.recurrent: set[Expr] = set()  # those that read the recurrence that they are part of
        self.unknown: Collection[str] = ()  # names whose shapes are as much in doubt as a recurrence's
        self._results: dict[tuple[Expr, object], Shape] = {}  # by the arguments' shapes, which few rounds change

    def groups(self) -> Iterator[Group]:
        """Each after all that it reads, so that only its own sizes are ever guesses."""
        equations = self.source.equations
        reads = {name: [n for n in names_read(self.values_of([name])) if n in equations] for name in equations}
        for group in components(equations, reads.__getitem__):
            readers = users_among(group, reads.__getitem__)
            yield {name: readers[name] for name in group}

    def values_of(self, names: Iterable[str]) -> list[Expr]:
        return [statement.value for name in names for statement in self.source.equations_of(name)]

    def settle(self, group: Group) -> bool:
        """Returns whether it took a guess."""
        for expr in walk(*self.values_of(group)):
            if expr.reads in group or expr.reads in self.unknown or not self.recurrent.isdisjoint(expr.args):
                self.recurrent.add(expr)
        changes: Counter[str] = Counter()
        is_recurrence = any(group.values())
        self.grow(group, group if is_recurrence else (), changes, "cautious")
        certain = changes.total()
        while is_recurrence and (stale := self.guess(group, changes)):
            self.grow(group, stale, changes, "cautious")
        self.grow(group, group, changes, "final")
        if is_recurrence:
            self.respell(group)
        return is_recurrence and changes.total() > certain

    def estimate(self, name: str, mode: Mode) -> Shape:
        shapes = [self.shape_of(value, mode=mode) for value in self.values_of([name])]
        return covering(shapes if mode == "final" else [*shapes, self.shapes[name]])

    def change(self, name: str, shape: Shape, changes: Counter[str]) -> None:
        self.shapes[name] = shape
        changes[name] += 1
        if changes[name] > _MOST_CHANGES:
            message = f"{name} is built from itself and changes size at every step; give it one size"
            raise ModelError(message, self.source.equations[name].span)

    def grow(self, group: Group, first: Iterable[str], changes: Counter[str], mode: Mode) -> None:
        def grown(name: str) -> bool:
            if (shape := self.estimate(name, mode)) == self.shapes[name]:
                return False
            self.change(name, shape, changes)
            return True

        _until_settled(group, first, grown)

    def guess(self, group: Group, changes: Counter[str]) -> list[str]:
        """Grow the series that only a guess can, and return their readers. The lowest rank is the safest guess."""
        grown = {name: shape for name in group if (shape := self.estimate(name, "bold")) != self.shapes[name]}
        lowest = min(map(len, grown.values()), default=0)
        chosen = [name for name in grown if len(grown[name]) == lowest]
        for name in chosen:
            self.change(name, grown[name], changes)
        return [reader for name in chosen for reader in group[name]]

    def respell(self, group: Group) -> None:
        """Gives the lengths their expressions afresh, since those of the estimates tell how they grew.

        A length that feeds its own expression, as in H + (H + ...) // 2, stays a plain number.
        """
        carried = {expr.reads for expr in walk(*self.values_of(group)) if is_another_step(expr)}
        self.shapes |= {name: tuple(map(int, self.shapes[name])) for name in group}
        circular: set[tuple[str, int]] = set()

        def respelt(name: str) -> bool:
            old = self.shapes[name]
            new = covering([self.shape_of(value) for value in self.values_of([name])[::-1]])  # a boundary value first
            if new != old:
                return False
            changed = [axis for axis in range(len(old)) if terms_of(old[axis]) != terms_of(new[axis])]
            circular.update((name, axis) for axis in changed if name in carried and isinstance(old[axis], Size))
            self.shapes[name] = tuple(int(n) if (name, axis) in circular else n for axis, n in enumerate(new))
            return list(map(terms_of, self.shapes[name])) != list(map(terms_of, old))

        _until_settled(group, group, respelt)

    def failures_in(self, values: Iterable[Expr]) -> list[Failure]:
        self.failures.clear()
        for value in values:
            self.shape_of(value)
        return self.failures.copy()

    def shape_of(self, root: Expr, drawn: Shape = (), mode: Mode = "final") -> Shape:
        for expr in walk(root):
            self.parts[expr] = self.own_shape(expr, drawn, mode)
        return self.parts[root]

    def own_shape(self, expr: Expr, drawn: Shape = (), mode: Mode = "final") -> Shape:
        """Given those of its arguments."""
        if expr.op in RANDOM:
            return () if expr.attr["scalar"] else drawn
        return self.shapes[expr.reads] if expr.reads else self._result(expr, mode)

    def _result(self, expr: Expr, mode: Mode) -> Shape:
        shapes = [self.parts[arg] for arg in expr.args]
        shrinks = expr.op == "diag"  # a vector may yet turn out a matrix, whose diag is the smaller result
        if shrinks and mode == "bold" and expr in self.recurrent:
            return shapes[0][:1]
        key = expr, with_expressions(tuple(shapes))
        try:
            if key not in self._results:
                self._results[key] = shape_given(expr, shapes)
            return self._results[key]
        except ShapeError as error:
            message = str(error)
        if mode == "cautious" and expr.op not in ELEMENTWISE:
            return ()
        in_doubt = [position for position, arg in enumerate(expr.args) if arg in self.recurrent]
        guess = self.guesser.guess(expr, shapes, in_doubt)
        self.failures.append(Failure(expr, shapes, message, guess))
        return guess.result if guess and not shrinks else ()
