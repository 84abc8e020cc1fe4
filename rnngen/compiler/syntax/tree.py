"""What the parser hands on: a file's statements, with names resolved, and functions and layers expanded."""

import ast
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal, get_args

from rnngen.compiler.ir.records import record
from rnngen.compiler.ordering import postorder
from rnngen.errors import Span

RANDOM = ("uniform", "normal", "orthogonal")  # in initial values only
MOVES = ("local", "index", "part", "stack", "concat", "reshape", "transpose", "repeat")  # they only rearrange
DRAWS = ("noise", "sample", "dropout")

Kind = Literal["input", "onehot", "param", "fixed"]
KINDS = get_args(Kind)
INPUTS = ("input", "onehot")


@dataclass(frozen=True, eq=False)
class Expr:
    """One operation. Expressions share their parts, so walk them with `walk` rather than by recursion.

    ==========================================  ==========  ============================================
    op                                          args        attr
    ==========================================  ==========  ============================================
    number                                                  its `Fraction`
    count (`len(x)`)                                        its size
    pi, length (`T`)
    time (`t`)                                              whether it counts from the sequence's end
    name (anything that is not a series)                    the name
    step (`h[t+k]`; a bare series has k = 0)                (name, k)
    first (`h[1]`), last (`h[T]`)                           the name
    local (assigned inside a function)          value       the name
    add, sub, mul, div, matmul                  a, b
    lt, le, gt, ge, eq (the test of a `where`)  a, b
    pow                                         a, b        "T" if it was typed as `a**T` or `a**-T`
    neg                                         a
    index                                       a           a tuple of int, slice, None and `...`
    each of `BUILT_INS` and of `RANDOM`         its values  its constant arguments, a dict with defaults
    ==========================================  ==========  ============================================

    `.T` arrives as `transpose`, a list as `stack`, `clip` as `min` of `max`, each part of a `split` as `part`, `max`
    and `min` of one value as `amax` and `amin`, `arange(a, b, step)` as arithmetic on `arange(n)`, and `//` and `%` as
    the number that they give. Any other test arrives as one `where` inside another. `M[i]` is `pick`, and a one-hot
    value that serves as an index is read through `label`. Each of `DRAWS` has its `site`, which numbers it in the file,
    and whether it is drawn `per_step`. Layers are expanded, and those that run backward are mirrored.
    A size is a `Size` if it comes from a constant.
    """

    op: str
    args: tuple["Expr", ...]
    attr: Any
    span: Span = field(repr=False)
    exact: Fraction | None = field(default=None, repr=False)  # its value, if that is a rational constant
    node: ast.expr | None = field(default=None, repr=False)  # what was typed; the calls of a def share it
    size: int | None = field(default=None, repr=False)  # its value with its expression, if that is a whole number
    constants: frozenset[str] = field(default=frozenset(), repr=False)  # of the file, that gave `exact` or picked it

    @property
    def reads(self) -> str | None:
        """The name of the file that this stands for, at whatever step."""
        if self.op == "step":
            return self.attr[0]
        return self.attr if self.op in ("name", "first", "last") else None

    @property
    def is_now(self) -> bool:
        """Whether it is a name, at this step if it has steps."""
        return self.op == "name" or (self.op == "step" and self.attr[1] == 0)

    def __repr__(self) -> str:
        return f"Expr({self.op}, {self.attr!r}, {len(self.args)} args, line {self.span.line})"


def walk(*roots: Expr) -> list[Expr]:
    """Each distinct part of the expressions, arguments first."""
    return postorder(roots, lambda expr: expr.args)


def names_read(roots: Iterable[Expr]) -> list[str]:
    """The file's names that the expressions read, at any step."""
    return list(dict.fromkeys(expr.reads for expr in walk(*roots) if expr.reads))


@record
class Declaration:
    name: str
    kind: Kind
    per_step: bool
    shape: tuple[int, ...]
    initialiser: Expr | None
    span: Span
    text: str
    place: tuple[int, ...] = ()  # orders the statements of the expanded file
    has_gaps: bool = False  # `| None`
    bounds: tuple[Expr | None, Expr | None] = (None, None)

    @property
    def is_input(self) -> bool:
        """Any other is a parameter, trained or fixed."""
        return self.kind in INPUTS


@record
class Equation:
    """`name = value`, `name[t] = value`, or a boundary value. That of several steps is a `row` of their values."""

    name: str
    per_step: bool
    value: Expr
    span: Span
    text: str
    place: tuple[int, ...] = ()  # as for a `Declaration`; the last two are its line and its column


@record
class Claim:
    left: Expr
    right: Expr
    span: Span
    text: str


@record
class Workings:
    """Names that serve only claims and read `grad` or `t`, or read a name that does. They are not built."""

    equations: Mapping[str, Equation]  # each after those that it reads at the same step
    before: Mapping[str, Equation]
    after: Mapping[str, Equation]


@record
class Motion:
    """What forward mode adds to a source. See `with_directions`."""

    of: "Source"
    directions: Mapping[str, str]  # for each declaration that moves, the one that says how
    ending: str  # of the name of a tangent
    of_state: bool  # whether the state moves too. Each real entry then has a tangent, which is added to its boundary's

    def tangent(self, name: str) -> str:
        return name + self.ending

    def moved(self, name: str) -> str:
        """What this is the direction or the tangent of, or else itself."""
        return next((own for own, by in self.directions.items() if by == name), name.removesuffix(self.ending))


@dataclass(frozen=True)
class Source:
    file: str
    text: str = field(repr=False)  # with copies of all that it imports
    settings: Mapping[str, Fraction]  # the constants that were overridden
    doc: str
    declarations: Mapping[str, Declaration]  # in the file's order
    equations: Mapping[str, Equation]  # each after those that it reads at the same step
    constants: tuple[str, ...]  # the equations that read nothing but numbers and other constants
    shorthand: frozenset[str]  # the series that are defined without [t]
    before: Mapping[str, Equation]  # h[0] = ...
    after: Mapping[str, Equation]  # g[T+1] = ...
    outputs: tuple[str, ...]
    claims: tuple[Claim, ...]
    warnings: tuple[str, ...]
    workings: Workings = field(default_factory=lambda: Workings({}, {}, {}))
    indices: frozenset[str] = frozenset()  # the equations that hold indices
    entries: Mapping[str, str] = field(default_factory=dict)  # for the series whose state goes by another name
    loss: str = ""  # the name that is its loss, if it has one
    motion: Motion | None = None

    def primal(self, name: str) -> str:
        """The name of the file that this is a direction or a tangent of, to any order, or else itself."""
        return self.motion.of.primal(self.motion.moved(name)) if self.motion else name

    def has_own_state(self, series: str) -> bool:
        """Given that its `primal` has a state."""
        if not self.motion:
            return True
        moved = self.motion.moved(series)
        is_a_moving_tangent = self.motion.of_state and series == self.motion.tangent(moved)
        return (series == moved or is_a_moving_tangent) and self.motion.of.has_own_state(moved)

    def shapes_of(self, *kinds: Kind) -> dict[str, tuple[int, ...]]:
        return {name: tuple(map(int, each.shape)) for name, each in self.declarations.items() if each.kind in kinds}

    def is_real(self, name: str) -> bool:
        """Whether it holds neither indices nor labels."""
        return name not in self.indices and (name not in self.declarations or self.declarations[name].kind != "onehot")

    def entry(self, series: str) -> str:
        """What the caller knows its state as."""
        return self.entries.get(series, series)

    @cached_property
    def _operations(self) -> set[str]:
        values = (each.value for side in (self.equations, self.before, self.after) for each in side.values())
        return {part.op for part in walk(*values)}

    @property
    def draws(self) -> bool:
        return not self._operations.isdisjoint(DRAWS)

    @property
    def counts_steps(self) -> bool:
        """Whether its state has the entry `t`."""
        return self.draws or "time" in self._operations

    def with_workings(self) -> "Source":
        """With those names among the others."""
        own = self.workings
        parts = {part: {**getattr(self, part), **getattr(own, part)} for part in ("equations", "before", "after")}
        return replace(self, **parts)  # type: ignore[arg-type]

    def without_claims(self) -> "Source":
        return (
            replace(self, claims=(), workings=Workings({}, {}, {})) if self.claims or self.workings.equations else self
        )

    def is_series(self, name: str) -> bool:
        return (self.declarations.get(name) or self.equations[name]).per_step

    def equations_of(self, name: str) -> list[Equation]:
        """The equation of a name, unless it is declared, and then its boundary values."""
        return [side[name] for side in (self.equations, self.before, self.after) if name in side]
