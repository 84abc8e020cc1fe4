"""The flat model that reading a file and expanding its layers fills in."""

from dataclasses import dataclass, field
from fractions import Fraction

from rnngen.compiler.syntax.tree import Declaration, Equation, Expr, Source, walk
from rnngen.errors import ModelError

_TIMED = ("step", "first", "last", "length", "time", "total", "grad", "noise", "sample", "dropout")


@dataclass
class Draft:
    """Names are whole, such as `h.0.W`."""

    declarations: dict[str, Declaration] = field(default_factory=dict)
    equations: dict[str, Equation] = field(default_factory=dict)
    before: dict[str, Equation] = field(default_factory=dict)
    after: dict[str, Equation] = field(default_factory=dict)
    constants: dict[str, Fraction | None] = field(default_factory=dict)  # each with its value, if that is rational
    shorthand: set[str] = field(default_factory=set)
    unread: set[str] = field(default_factory=set)  # the names that some statement has yet to say something of
    labels: dict[str, int] = field(default_factory=dict)  # the classes of each one-hot argument, which holds its labels
    absent: set[str] = field(default_factory=set)  # the real inputs that the call of an imported model has left out
    _behind: dict[Expr, Expr] = field(default_factory=dict)  # shortcuts, or a chain of n layers would take n**2 steps

    def define(self, equation: Equation) -> None:
        if equation.name in self.equations:
            raise ModelError(f"two values would be named {equation.name}; rename one", equation.span)
        self.equations[equation.name] = equation

    def equations_of(self, name: str) -> list[Equation]:
        return [side[name] for side in (self.equations, self.before, self.after) if name in side]

    def values_of(self, name: str) -> list[Expr]:
        return [] if name in self.declarations else [equation.value for equation in self.equations_of(name)]

    def variable_part(self, value: Expr) -> Expr | None:
        """What keeps a value from being a constant."""
        parts = (e for e in walk(value) if e.op in _TIMED or (e.op == "name" and e.attr not in self.constants))
        return next(parts, None)

    def behind_names(self, value: Expr) -> Expr:
        """What a value is another name for, at the same step."""
        seen = set()
        while value not in seen:
            seen.add(value)
            if self._behind.get(value, value) is not value:
                value = self._behind[value]
            elif value.op == "local":
                value = value.args[0]
            elif value.is_now and value.reads in self.equations:
                value = self.equations[value.reads].value
        self._behind |= dict.fromkeys(seen, value)
        return value

    def is_one_hot(self, value: Expr) -> bool:
        value = self.behind_names(value)
        declared = self.declarations.get(value.reads or "")
        return value.op == "one_hot" or bool(declared and declared.kind == "onehot")

    def has_its_steps_typed(self, value: Expr) -> bool:
        """Whether it is just a series that is defined with [t], so that [1] of it is plainly a step."""
        return value.op == "step" and value.is_now and value.reads not in self.shorthand

    def as_source(self) -> Source:
        """As far as it is read, and in no order."""
        return Source(
            "", "", {}, "", self.declarations, self.equations, (), frozenset(), self.before, self.after, (), (), ()
        )
