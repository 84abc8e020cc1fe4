"""What all parts of the reading of expressions share: making an `Expr`, within the limits."""

import ast
import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from rnngen import limits
from rnngen.compiler.ir import sizes
from rnngen.compiler.syntax import numbers
from rnngen.compiler.syntax.draft import Draft
from rnngen.compiler.syntax.scopes import Scope
from rnngen.compiler.syntax.shapes.foresight import Foresight
from rnngen.compiler.syntax.statements import TOO_MANY_OPERATIONS
from rnngen.compiler.syntax.tree import Equation, Expr
from rnngen.errors import ModelError

TOO_MANY_AXES = f"this passes the limit of {limits.RANK} axes for a value"


class Reader(ABC):
    def __init__(self, draft: Draft, foresight: Foresight) -> None:
        self.draft, self.foresight = draft, foresight
        self.sites = itertools.count()
        self._operations = 0

    @abstractmethod
    def read(self, node: ast.expr, scope: Scope) -> Expr: ...

    @abstractmethod
    def read_several(self, node: ast.expr, count: int | None, scope: Scope) -> list[Expr]:
        """The values of a tuple, a `split` or a function. There must be `count`, if that is given."""

    def spend(self, operations: int, node: ast.expr, scope: Scope) -> None:
        self._operations += operations
        if self._operations > limits.OPERATIONS:
            raise scope.error(TOO_MANY_OPERATIONS, node)

    def deeper(self, scope: Scope, node: ast.expr) -> Scope:
        """Keeps within Python's stack. A call or an index takes about twice as much of it, and so counts twice."""
        if scope.depth >= 2 * limits.NESTING:
            raise scope.error(f"this is nested deeper than the limit of {limits.NESTING}", node)
        return replace(scope, depth=scope.depth + 1)

    def make(self, op: str, args: Sequence[Expr], attr: Any, node: ast.expr, scope: Scope) -> Expr:
        span = scope.span(node)
        self.spend(1, node, scope)
        known = [arg.exact for arg in args if arg.exact is not None]
        exact = numbers.fold(op, known, span) if args and len(known) == len(args) else None
        constants = frozenset[str]().union(*(arg.constants for arg in args if exact is not None))
        size = numbers.size_of(op, [arg.size for arg in args], exact, lambda: scope.spelling(node), constants)
        if op in ("floordiv", "mod"):
            if exact is None:
                hint = "; for other values write floor(a / b), or a - b * floor(a / b)"
                raise ModelError(f"'//' and '%' work on constants only{hint}", span)
            op, args, attr = "number", (), exact
        if op == "div" and args[1].exact == 0:
            raise ModelError("this divides by zero", span)
        if op == "count":
            exact, size, constants = Fraction(int(attr)), attr, frozenset(sizes.constants_behind(attr))
        if op in ("number", "name") and exact is None:
            exact = attr if op == "number" else self.draft.constants.get(attr)
            size = numbers.size_of(op, (), exact, str)
            size = sizes.named(attr, size) if op == "name" and size is not None else size
            constants = frozenset([attr] if op == "name" and exact is not None else ())
        return Expr(op, tuple(args), attr, span, exact, node, size, constants)

    def number(self, value: int, node: ast.expr, scope: Scope) -> Expr:
        return self.chosen_by(self.make("number", (), Fraction(int(value)), node, scope), [value], node, scope)

    def chosen_by(self, value: Expr, choices: Iterable[int], node: ast.expr, scope: Scope) -> Expr:
        """It remembers the constants that gave it its form, since a proof cannot let them vary."""
        if not (choosing := sizes.constants_behind(*choices)):
            return value
        constants = value.constants | choosing
        if value.exact is None:
            return replace(value, constants=constants)
        size = None if value.size is None else sizes.opaque(f"({scope.spelling(node)})", value.size, constants)
        return Expr("number", (), value.exact, value.span, value.exact, node, size, constants)

    def whole(self, node: ast.expr, scope: Scope, what: str, low: int, high: int) -> int:
        """A constant whole number from `low` to `high`."""
        return whole_number(self.read(node, self.deeper(scope, node)), node, scope, what, low, high)

    def at_step(self, name: str, op: str, offset: int, node: ast.expr, scope: Scope) -> Expr:
        """A read of a series: a `step`, its `first` or its `last`. One of labels gives one-hot vectors."""
        value = self.make(op, (), (name, offset) if op == "step" else name, node, scope)
        if name not in self.draft.labels:
            return value
        if not value.is_now:
            boundaries = self.draft.after if op == "first" or offset > 0 else self.draft.before
            boundaries[name] = Equation(name, False, self.number(-1, node, scope), value.span, "")
        return self.make("one_hot", [value], {"K": self.draft.labels[name]}, node, scope)

    def as_index(self, value: Expr, node: ast.expr, scope: Scope) -> Expr:
        """A one-hot value stands for its label."""
        if value.op == "one_hot":
            return value.args[0]
        return self.make("label", [value], {}, node, scope) if self.draft.is_one_hot(value) else value


def whole_number(value: Expr, node: ast.expr, scope: Scope, what: str, low: int, high: int) -> int:
    exact = value.exact
    if exact is None:
        raise scope.error(f"{what} must be a constant whole number", node)
    if exact.denominator != 1:
        raise scope.error(f"{what} must be a whole number; '//' divides and rounds down", node)
    if not low <= exact <= high:
        bound = f"at least {low}" if exact < low != -high else f"within the limit of {high}"
        raise scope.error(f"{what} must be {bound}, not {str(exact)[:30]}", node)
    return int(exact) if value.size is None else value.size
