"""The expressions that a derivation is printed from: the graph's operations, over the user's names.

Terms are immutable and interned, and may be deep, so they are walked with `parts` and `rewrite`. A term's `op` is a
definition from `rnngen.compiler.ir.ops`, or one of these, which an author writes otherwise than the graph does:

==================================  ==============  ====================================================
op                                  args            attr
==================================  ==============  ====================================================
number                                              its `Fraction`
size                                                an int, which may remember its expression
pi, length (`T`)
value, grad                                         a `Ref`
arriving (at an output)                             a `Ref` to the output
short (an abbreviation)                             a `Ref`
add                                 terms
product                             factors         (the coefficient, each factor's whole power)
floordiv (in a size)                a, b
where                               a, b, p, q      the `Compare` of a and b
total                               a
shift (a, at step t + k)            a               k
within (p if step t + k exists)     p, q            (k, whether p is q of its own accord where it does not)
spread (broadcast)                  a
==================================  ==============  ====================================================
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal
from weakref import WeakValueDictionary

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Call, Op, with_expressions
from rnngen.compiler.ir.types import Shape
from rnngen.compiler.ordering import postorder
from rnngen.explain import functions
from rnngen.explain.functions import Sign

NAMED = ("value", "grad", "arriving", "short")
Anchor = Literal["t", "T", "1"]


@dataclass(frozen=True)
class Ref:
    """A name, and for a series the step: `anchor + offset`."""

    name: str
    anchor: Anchor | None = None
    offset: int = 0
    positive: bool = False  # known only of constants
    onehot: bool = False
    looked_back: bool = False  # so a claim takes its `grad` before step 1 to be that of its initial value

    @property
    def is_the_step(self) -> bool:
        """t is read as a series, whose value is its step."""
        return self.name == "t"

    @property
    def step(self) -> str:
        if self.anchor == "1":
            return str(1 + self.offset)
        return f"{self.anchor}{self.offset:+}" if self.offset else self.anchor or ""


class Mean(ops.Reduction):
    """The graph holds it as a sum and a division."""

    name = "mean"
    multilinear = True


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    op: str | Op
    args: tuple["Term", ...]
    attr: Any
    shape: Shape
    timed: bool  # changes with t
    backward: bool  # holds a gradient
    sign: Sign
    partial: bool  # divides by, or takes a root or logarithm of, a value that may be zero or negative
    partial_in_time: bool  # and that value changes with t, so it may be zero past the end
    bulk: int  # operations and names, when written out in full
    depth: int

    @property
    def call(self) -> Call:
        """As a model file types it."""
        return self.op.as_call(*(arg.shape for arg in self.args)) if isinstance(self.op, Op) else Call(self.op)


_interned: "WeakValueDictionary[tuple, Term]" = WeakValueDictionary()


def make(op: str | Op, args: Sequence[Term], shape: Shape, attr: Any = None) -> Term:
    """The one term with these parts, as it stands."""
    key = (op.key if isinstance(op, Op) else op, tuple(args), with_expressions((attr, shape)))
    if known := _interned.get(key):
        return known
    poles = _poles(op, args, attr)
    timed = op != "total" and (op == "within" or (op in NAMED and attr.anchor == "t") or any(a.timed for a in args))
    term = Term(
        op,
        tuple(args),
        attr,
        shape,
        timed=timed,
        backward=op in ("grad", "arriving") or any(arg.backward for arg in args),
        sign=_sign(op, args, attr),
        partial=bool(poles) or any(arg.partial for arg in args),
        partial_in_time=timed and (any(p.timed for p in poles) or any(arg.partial_in_time for arg in args)),
        bulk=_own_bulk(op, args, shape, attr) + sum(arg.bulk for arg in args),
        depth=1 + max((arg.depth for arg in args), default=0),
    )
    return _interned.setdefault(key, term)


def _own_bulk(op: str | Op, args: Sequence[Term], shape: Shape, attr: Any) -> int:
    if op == "product":
        return len(args) - 1 + 2 * (abs(attr[0]) != 1) + sum(abs(power) != 1 for power in attr[1])
    if op == "add":
        return len(args) - 1
    return 1 + (len(shape) if op == "spread" else 2 if isinstance(op, ops.Slice | ops.Repeat | ops.SumRuns) else 0)


def _poles(op: str | Op, args: Sequence[Term], attr: Any) -> Sequence[Term]:
    """The arguments that may have a value for which the operation is not defined."""
    if op == "product":
        return [arg for arg, power in zip(args, attr[1], strict=True) if power < 0 and arg.sign != ">0"]
    if isinstance(op, ops.Function) and not functions.is_defined(op, tuple(arg.sign for arg in args)):
        return args
    return ()


def _sign(op: str | Op, args: Sequence[Term], attr: Any) -> Sign:
    signs = [arg.sign for arg in args]
    if isinstance(op, ops.Function):
        return functions.sign(op, tuple(signs))
    if op in ("number", "size"):
        return ">0" if attr > 0 else ">=0" if attr == 0 else ""
    if op in ("pi", "length") or isinstance(op, ops.Softmax) or (op == "value" and attr.positive):
        return ">0"
    if op in ("total", "spread", "shift") or isinstance(op, ops.Sum | Mean | ops.Extreme | ops.Slice | ops.Reshape):
        return signs[0]
    if op == "add" and all(signs):
        return ">0" if ">0" in signs else ">=0"
    if op == "product" and attr[0] > 0 and all(s or p % 2 == 0 for s, p in zip(signs, attr[1], strict=True)):
        return ">0" if set(signs) == {">0"} else ">=0"
    return ""


def number(value: Fraction | int) -> Term:
    return make("number", (), (), Fraction(value))


def size(value: int) -> Term:
    return make("size", (), (), value)


def named(op: str | Op, ref: Ref, shape: Shape) -> Term:
    return make(op, (), shape, ref)


def applied(op: Op, *args: Term) -> Term:
    """The operation as it stands, with the shape that its definition gives."""
    operands = (ops.Parameter("", arg.shape)() for arg in args)
    return make(op, args, op.type_of(*operands).shape)


def with_args(term: Term, args: Sequence[Term]) -> Term:
    return make(term.op, args, term.shape, term.attr)


def parts(*roots: Term) -> list[Term]:
    """Each distinct part, arguments first."""
    return postorder(roots, lambda term: term.args)


def timed_parts(root: Term) -> list[Term]:
    """The parts that change with the root's own t. A total has a t of its own."""
    return postorder([root], lambda term: (arg for arg in term.args if arg.timed)) if root.timed else []


def rewrite(chosen: Iterable[Term], rule: Callable[[Term, list[Term]], Term], root: Term) -> Term:
    """`root`, once `rule` has remade each chosen part from its new arguments. Arguments are chosen first."""
    new: dict[Term, Term] = {}
    for term in chosen:
        new[term] = rule(term, [new.get(arg, arg) for arg in term.args])
    return new.get(root, root)
