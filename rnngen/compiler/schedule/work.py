"""The two kinds of work in a plan: fused loops, and routines such as the tuned product. Nothing is particular to C."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, IntEnum, auto
from fractions import Fraction
from typing import NamedTuple

from rnngen.compiler.ir.graph import Level
from rnngen.compiler.ir.notes import Origin
from rnngen.compiler.ir.ops import Compare, Function
from rnngen.compiler.ir.types import Axes, Shape
from rnngen.compiler.ordering import postorder
from rnngen.compiler.schedule.memory import Access, Store


class Need(IntEnum):
    """The calls for which something must be done."""

    ALWAYS = 0
    GRADIENTS = 1
    INPUT_GRADIENTS = 2


class Branch(NamedTuple):
    """Work that is done only if a scalar of the call is positive, or only if it is not."""

    flag: Access
    positive: bool


# ---- What a loop computes at each of its points. Values share their parts. ----


@dataclass(frozen=True, eq=False, kw_only=True)
class Value:
    args: tuple["Value", ...] = ()
    name: str = ""  # the user's, or one that is made up from those. Unnamed values are best written inline.
    origin: Origin | None = None


@dataclass(frozen=True, eq=False)
class Constant(Value):
    value: Fraction


@dataclass(frozen=True, eq=False)
class Coordinate(Value):
    """The number `start + i * steps[0] + j * steps[1] + ...` at the loop's point (i, j, ...)."""

    start: int
    steps: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Read(Value):
    """A buffer may be read a whole vector at a time where the stride is one element. Nothing else may."""

    source: Access


@dataclass(frozen=True, eq=False)
class Running(Value):
    """A `Reduction`'s result so far."""


class Intrinsic(Enum):
    SELECT = auto()  # (test, p, q), where the test is the result of a `Compare`
    LARGER = auto()  # a maximum that may drop a NaN
    FMA = auto()  # a * b + c
    FMA_NO_NAN = auto()  # the same, with the product as in `mul_no_nan`
    OPAQUE = auto()  # its argument, of which the C compiler must learn nothing


@dataclass(frozen=True, eq=False)
class Apply(Value):
    function: Function | Compare | Intrinsic


@dataclass(frozen=True)
class Write:
    value: Value
    to: Access
    need: Need
    exact: bool = True  # else the last vector may be stored whole, into the padding


class Holding(Enum):
    """Ways to spare a reduction's instructions. None changes a bit of its result."""

    PLAIN = auto()
    IN_VECTORS = auto()  # it keeps only a short innermost axis, whose few vectors stay in registers too
    TOGETHER = auto()  # it is a sum along the innermost axis alone, and a vector's worth are finished at once


@dataclass(frozen=True)
class Reduction:
    """A sum or a largest element along some of a loop's axes. It is always needed when its loop is.

    If the innermost axes are among them, the running result is held in a register for as long as only those change.
    Along any other, it is held in its place in memory.
    """

    running: Running
    update: Value  # what `running` becomes at each point
    is_sum: bool
    axes: Axes
    to: Access  # in the loop's shape, with no stride along `axes`
    exact: bool = True  # as for a `Write`
    # A long sum in a register has two levels, or small terms would be lost: (axis, period) says to move the running
    # result to the upper one wherever the position along that axis is a multiple of the period.
    carry: tuple[int, int] | None = None
    holding: Holding = Holding.PLAIN


class Lanes(Enum):
    """What the lanes of a vector run along."""

    INNERMOST = auto()  # the last axis of the loop
    ROWS = auto()
    SEQUENCES = auto()  # those of a bundle, which is one row. Reductions take their terms in the order of INNERMOST
    NONE = auto()  # for a recurrence of scalars that takes a whole chunk of one sequence


@dataclass(frozen=True, eq=False)
class Loop:
    """For each row, a nest over `shape`, outermost axis first. All its accesses have that shape."""

    shape: Shape
    level: Level
    writes: tuple[Write, ...]
    reductions: tuple[Reduction, ...]
    need: Need
    branch: Branch | None = None
    lanes: Lanes = Lanes.INNERMOST
    unrolled: int = 0  # how many of the innermost axes the C compiler is asked to unroll

    @property
    def values(self) -> list[Value]:
        """Each after its arguments. Every read is to be done before any write."""
        results = [*(write.value for write in self.writes), *(reduction.update for reduction in self.reductions)]
        return postorder(results, lambda value: value.args)

    def rewritten(self, change: Callable[[Value, tuple[Value, ...]], Value | None]) -> "Loop":
        """`change` gets each value with its rewritten arguments, and gives its replacement if it has one."""
        new: dict[Value, Value] = {}
        for value in self.values:
            args = tuple(new[arg] for arg in value.args)
            new[value] = change(value, args) or (value if args == value.args else replace(value, args=args))
        writes = tuple(replace(write, value=new[write.value]) for write in self.writes)
        reductions = tuple(replace(each, update=new[each.update]) for each in self.reductions)
        return replace(self, writes=writes, reductions=reductions)

    def moved(self, stores: Mapping[Store, Store]) -> "Loop":
        """With each of these stores replaced by another that has the same layout."""
        loop = self.rewritten(lambda v, _: replace(v, source=v.source.moved(stores)) if isinstance(v, Read) else None)
        writes = tuple(replace(write, to=write.to.moved(stores)) for write in loop.writes)
        reductions = tuple(replace(each, to=each.to.moved(stores)) for each in loop.reductions)
        return replace(loop, writes=writes, reductions=reductions)

    @property
    def sources(self) -> Iterator[Access]:
        return (value.source for value in self.values if isinstance(value, Read))

    @property
    def results(self) -> Iterator[Access]:
        yield from (write.to for write in self.writes)
        yield from (reduction.to for reduction in self.reductions)

    @property
    def accesses(self) -> list[Access]:
        return [*self.sources, *self.results]


class Kind(Enum):
    """What a routine does, with the own axes of its result and operands. Before those, all have `repeats`.

    An axis marked ' has a stride of one element. A result is a whole buffer unless it says otherwise.
    """

    # result [k][n], packed; operands [k_i][n_i], each with one axis marked ', to go at its place in `corners`
    PACK = auto()
    # as PACK, but plain and with no repeats: a row for each label, of which only those in use are copied
    TABLE = auto()
    PRODUCT = auto()  # result [n'] = operand 1 [k'] @ packed operand 0 [k][n], for all rows at once
    LOOKUP = auto()  # result [n'] = row operand 1 [] of the table, operand 0 [k][n']; zeros for the label -1
    GATHER = auto()  # result [] = element operand 1 [] of operand 0 [n]; zero for the label -1
    MATMUL = auto()  # result [m][n'] = operand 0 [m][k] @ operand 1 [k][n'], in each row
    OUTER_SUM = auto()  # result [m][n'] += operand 0 [k][m] transposed @ operand 1 [k][n'], for all rows; k may be 1
    SCATTER_SUM = auto()  # row operand 0 [] of the result [m][n'] += operand 1 [n'], for all rows
    ADD_ROWS = auto()  # result [m][n], a port += the operand [m][n'], a sparse table
    SET_ROWS = auto()  # the same, after clearing all of the port
    ROW_SUM = auto()  # result [m][n'] += operand [m][n'], for all rows; m and n may be 1, here and in the next three
    ACCUMULATE = auto()  # the doubles of a row's sequence [m][n'] += operand [m][n']; they are cleared before the pass
    TOTAL = auto()  # result [m][n'] = those doubles, rounded
    FINAL = auto()  # result [m][n'] = the sum of what the operand, a delay's ring, holds at the end
    CUMSUM = auto()  # result [n] = the running sum of the operand [n]; with `from_end`, from its end
    LU = auto()  # result [n + 1][n] = the factors of the operand [n][n], U on and above the diagonal; then the pivots
    SOLVE = auto()  # result [n][k] = the solution for operand 1 [n][k], by the LU factors in operand 0
    CHOLESKY = auto()  # result [n][n] = the lower factor of the operand [n][n]; in these three, n and k may be 1
    TRANSPOSE = auto()  # result [m][n'] = operand [m'][n]; the result may be a port
    LABEL = auto()  # result [] = the operand, a port of integers
    LENGTH = auto()  # result [] = the sequence's number of steps
    STEP = auto()  # result [] = t, by the operand, a clock [6']; without one, the step of this call, counted from 0
    DRAW = auto()  # result [n'] = uniform draws from a `stream`, by the operand, a clock [6']; n may be 1
    STATE_PASSED = auto()  # result [] = 1 if the caller passed the operand, a port, and else 0
    SHIFT = auto()  # result [] = operand 0 [] as it comes out of the delay whose ring is operand 1, for one sequence
    INTERLEAVE = auto()  # result [n'], in bundles = the operand, a port
    DEINTERLEAVE = auto()  # the other way


PRODUCTS = (Kind.PRODUCT, Kind.MATMUL, Kind.OUTER_SUM)
GRADIENT_SUMS = (Kind.OUTER_SUM, Kind.SCATTER_SUM, Kind.ROW_SUM)
SUMS_OVER_ROWS = (*GRADIENT_SUMS, Kind.ACCUMULATE)
ELIMINATIONS = (Kind.LU, Kind.SOLVE, Kind.CHOLESKY)  # each element of a result takes up to n terms


@dataclass(frozen=True, eq=False)
class Routine:
    kind: Kind
    level: Level
    repeats: Shape  # such as the heads: it is done once for each point of these
    result: Access
    operands: tuple[Access, ...]
    need: Need
    # For a product in the backward pass: which operand is the adjoint. Its zeros must give zero terms.
    adjoint: int | None = None
    corners: tuple[tuple[int, int], ...] = ()
    from_end: bool = False
    transposed: bool = False  # whether a SOLVE is for the transpose of the matrix that was factored
    # For an OUTER_SUM: one product for each row, k deep; or else one for each of the k, as deep as there are rows.
    row_by_row: bool = False
    branch: Branch | None = None
    stepwise: bool = False  # a PRODUCT for the few rows of one step adds up its terms in another order
    formula: str = ""  # what it computes, in the user's names, where they say it: "dW += outer(dh_pre, h_prev)"
    origin: Origin | None = None
    stream: int = 0
    in_training: bool = False  # whether a DRAW is needed only then

    def moved(self, stores: Mapping[Store, Store]) -> "Routine":
        return replace(self, result=self.result.moved(stores), operands=tuple(a.moved(stores) for a in self.operands))

    @property
    def sources(self) -> Iterator[Access]:
        return iter(self.operands)

    @property
    def results(self) -> Iterator[Access]:
        return iter([self.result])

    @property
    def accesses(self) -> list[Access]:
        return [*self.operands, self.result]

    @property
    def terms(self) -> int:
        """Of each element of its result, in one row, if it is a product or an elimination. Else 0."""
        if self.kind in PRODUCTS:
            return int(self.operands[1].shape[-1 if self.kind is Kind.PRODUCT else -2])
        return int(self.operands[0].shape[-1]) if self.kind in ELIMINATIONS else 0


Work = Loop | Routine
