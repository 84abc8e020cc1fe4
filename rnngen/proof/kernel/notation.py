"""Writes nodes as polynomials in index notation, one operation at a time.

A node is an array over its sequence, its step and its elements, and is written once, at the free indices `ROW`, `STEP`
and `element(0), element(1), ...`. Most nodes start as a *cut*: an array of unknowns, which a proof may unfold into its
definition. An identity that holds with some nodes still unknown holds for their true values, so a proof unfolds only
what it needs.
"""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import sympy
from sympy.core.function import AppliedUndef

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delays
from rnngen.compiler.ir.graph import Level, Node, with_expressions
from rnngen.compiler.ordering import postorder
from rnngen.proof.kernel.algebra import terms
from rnngen.proof.kernel.algebra.binders import fresh
from rnngen.proof.kernel.algebra.cases import decided
from rnngen.proof.kernel.algebra.indices import at, largest, simplified, summed
from rnngen.proof.kernel.algebra.integers import Facts, between, fails, holds, index
from rnngen.proof.kernel.algebra.polynomial import ONE, ZERO, Atom, Poly, variable
from rnngen.proof.kernel.meaning import Scalars
from rnngen.proof.kernel.operations import (
    HOLDS,
    INVERSE,
    REACHES,
    RESULT,
    Definition,
    derivative,
    inverse_read_by,
    letters,
    operand,
    plainest,
)
from rnngen.proof.kernel.sizes import Sizes

ROW, STEP = index(0), index(1)  # the sequence in the batch, from 0, and t, from 1
BATCH = variable("size", (), "the batch")
_FEW = 8  # elements whose largest is spelled out in a claim
_LEAVES = (ops.Parameter, ops.Input, ops.StatePassed, ops.Cotangent)
# Nothing is known of these either, but that they have no derivative.
_LEAVES_TOO = (ops.Draw, ops.Training, ops.Observed, ops.Convert)
_OPAQUE = (ops.Inverse, ops.LogDet, ops.Cholesky)  # arrays of unknowns, so what is proved holds whatever they are
# These do little more than move elements about, so they are not cut.
_LAYOUT = (
    ops.Define, ops.Broadcast, ops.Reshape, ops.Transpose, ops.Slice, ops.Pad, ops.Concat, ops.Repeat, ops.Diag,
    ops.Diagonal, ops.Outer, ops.Compare, ops.SequenceLength, ops.OneHot,
)  # fmt: skip


def element(axis: int) -> Atom:
    return index(2 + axis)


class Array(NamedTuple):
    number: int  # in the order in which a notation met them
    node: Node
    least: int = 0  # of a label

    def __str__(self) -> str:
        return str(self.number)


class Polynomials(Scalars):
    def number(self, value: Fraction) -> Poly:
        return Poly.of(value)

    def pi(self) -> Poly:
        return terms.PI

    def call(self, function: str, *args: Poly) -> Poly:
        return terms.call(function, *args)

    def power(self, base: Poly, exponent: Poly) -> Poly:
        return terms.raised(base, exponent)

    def select(self, margin: Poly, then: Poly, otherwise: Poly) -> Poly:
        taken, gain = terms.is_positive(margin), then - otherwise
        if (test := taken.alone) and test.op == "holds":
            return taken * then + fails(test.args[0]) * otherwise
        if test:  # what the test implies keeps nested selections short
            infinity = float("inf")
            gain = decided(
                gain, {test.args[0]: (test.attr, infinity) if test.op == "above" else (-infinity, test.attr)}
            )
        return otherwise + taken * gain


class Notation:
    """With `delays`, of one sequence that is passed no state. Without, of a batch, with each delay's reads unknown."""

    def __init__(
        self, sizes: Sizes, delays: Delays | None, scalars: Polynomials | None = None, cuts: Iterable[Node] = ()
    ) -> None:
        """With `delays`, what feeds one is a cut whatever its operation, and so are the `cuts`."""
        self.sizes, self.delays, self.scalars = sizes, delays, scalars or Polynomials()
        self.length = variable("size", [Poly.of(ROW)] if delays is None else [], "T")
        self._cuts = {*cuts, *(feed.source for feed in (delays or {}).values())}
        self._arrays: dict[Node, Array] = {}
        self._spelled: dict[Node, Poly] = {}
        self._defined: dict[Node, Poly] = {}
        self._definitions: dict[object, Definition] = {}
        self._ranges: dict[tuple, Facts] = {}

    # ---- Where a node has values ----

    def place(self, node: Node) -> list[Poly]:
        """The free indices of its sequence, its step and its elements, with 0 for those that do not vary."""
        varies = (self.delays is None and node.level >= Level.SEQUENCE, node.level == Level.STEP)
        own = [*zip((ROW, STEP), varies, strict=True), *((element(k), n > 1) for k, n in enumerate(node.shape))]
        return [Poly.of(v) if is_free else ZERO for v, is_free in own]

    def range_of(self, level: Level, shape: Sequence[int]) -> Facts:
        lengths = tuple(map(self.sizes.length, shape))
        if (level, lengths) not in self._ranges:
            tests = [self.within(element(k), n) for k, n in enumerate(shape) if n > 1]
            tests += [self.rows()] * (self.delays is None and level >= Level.SEQUENCE) + [self.steps()] * (
                level == Level.STEP
            )
            self._ranges[level, lengths] = self.sizes.facts.plus(v.args[0] for test in tests for v in test.atoms)
        return self._ranges[level, lengths]

    def within(self, v: Atom, n: int) -> Poly:
        return between(ZERO, Poly.of(v), self.sizes.length(n) - 1)

    def steps(self) -> Poly:
        return between(ONE, Poly.of(STEP), self.length)

    def rows(self) -> Poly:
        return between(ZERO, Poly.of(ROW), BATCH - 1)

    def summed_over(self, level: Level, u: Poly) -> Poly:
        """Over the steps of a sequence (STEP), or over the sequences (SEQUENCE)."""
        if level == Level.STEP:
            return summed([STEP], self.steps() * u)
        return summed([ROW], self.rows() * u) if self.delays is None else u

    # ---- Cuts ----

    def is_cut(self, node: Node) -> bool:
        if self._is_unknown(node):
            return True
        if (node.level == Level.CONSTANT and not (node.shape and node.args)) or isinstance(node.op, ops.Step):
            return False
        if self.delays is None:
            return not (node.op is ops.NEG or isinstance(node.op, _LAYOUT))
        if node in self._cuts or isinstance(node.op, ops.Define):
            return True
        return not (node.op is ops.NEG or isinstance(node.op, (*_LAYOUT, ops.DelayRead, ops.StatePassed, ops.BatchSum)))

    def _is_unknown(self, node: Node) -> bool:
        """In a batch, t goes on from a state."""
        return isinstance(node.op, _LEAVES_TOO) or (self.delays is None and isinstance(node.op, ops.Step))

    def can_unfold(self, node: Node) -> bool:
        if self._is_unknown(node):
            return False
        if isinstance(node.op, _OPAQUE):
            return plainest(node)[0] is not node
        return not isinstance(node.op, _LEAVES) and (self.delays is not None or not isinstance(node.op, ops.DelayRead))

    def unknown(self, node: Node) -> Poly:
        return variable("value", self.place(node), self._array(node))

    def opaque(self, node: Node, indices: Sequence[Poly]) -> Poly:
        """An element of an `inv`, a `logdet` or a `cholesky`."""
        plain, is_transposed = plainest(node)
        indices = [*indices[:-2], indices[-1], indices[-2]] if is_transposed else indices
        return at(self.unknown(plain), {element(k): e for k, e in enumerate(indices)})

    def _array(self, node: Node) -> Array:
        is_certain = isinstance(node.op, ops.Argmax) or (isinstance(node.op, ops.Input) and not node.op.has_gaps)
        return self._arrays.setdefault(node, Array(len(self._arrays), node, -(not is_certain)))

    def spell(self, root: Node) -> Poly:
        """An element of a node, in terms of the nearest cuts."""

        def needs(node: Node) -> Iterable[Node]:
            return () if node in self._spelled or self.is_cut(node) or isinstance(node.op, ops.OneHot) else node.args

        for node in postorder([root], needs) if root not in self._spelled else ():
            if node not in self._spelled:
                self._spelled[node] = self.unknown(node) if self.is_cut(node) else self.definition(node)
        return self._spelled[root]

    def read(self, node: Node, indices: Sequence[Poly]) -> Poly:
        return at(self.spell(node), {element(k): e for k, e in enumerate(indices)})

    # ---- Definitions ----

    def definition(self, node: Node) -> Poly:
        if node not in self._defined:
            self._defined[node] = simplified(self._define(node), self.range_of(node.level, node.shape))
        return self._defined[node]

    def _define(self, node: Node) -> Poly:
        match op := node.op:
            case ops.Number(value):
                return Poly.of(value)
            case ops.Count(size):
                return self.sizes.number(size)
            case ops.Define(name):
                return self.sizes.constant(name) or self.spell(node.args[0])
            case ops.StatePassed():
                return ZERO
            case ops.SequenceLength():
                return self.length
            case ops.Step(from_end):
                return self.length + 1 - Poly.of(STEP) if from_end else Poly.of(STEP)
            case ops.SumOverRows():
                return self.summed_over(op.over, self.spell(node.args[0]))
            case ops.DelayRead():
                assert self.delays is not None
                feed = self.delays[op.delay]
                return self._carried(op, self.spell(feed.source), self.spell(feed.boundary))
            case ops.OneHot():
                return self._one_hot(node, op, node.args[0])
            case ops.Largest() | ops.Extreme():
                return self._extreme(node, op.axes, "min" if isinstance(op, ops.Min) else "max")
        if isinstance(op, _OPAQUE):
            return self.opaque(node, self.place(node)[2:])
        own = self._definition(node)
        indices = dict(zip(letters("i", node.rank), self.place(node)[2:], strict=True))
        return _Formulas(self, node).evaluate(own.formula, own.values | indices)

    def _definition(self, node: Node) -> Definition:
        op = node.args[0].op if isinstance(node.op, ops.Where) else None if isinstance(node.op, ops.Define) else node.op
        key = type(node.op), op and op.key, with_expressions(tuple(each.shape for each in (node, *node.args)))
        if key not in self._definitions:
            self._definitions[key] = Definition(node, self.sizes)
        return self._definitions[key]

    def _inside(self, offset: int) -> Poly:
        """Whether the step t + offset is in the sequence, given that t is."""
        step = Poly.of(STEP) + offset
        return holds(step - 1 if offset < 0 else self.length - step)

    def _carried(self, read: ops.DelayRead, source: Poly, boundary: Poly) -> Poly:
        offset = read.delay.offset
        if isinstance(read, ops.Final):  # what it holds at the end is what no step has read
            return self.summed_over(Level.STEP, fails(*self._inside(-offset).atoms[0].args) * source)
        inside = self._inside(offset)
        return inside * at(source, {STEP: Poly.of(STEP) + offset}) + fails(*inside.atoms[0].args) * boundary

    def _one_hot(self, node: Node, op: ops.OneHot, labels: Node) -> Poly:
        if self.delays is not None and isinstance(labels.op, ops.DelayRead):
            source = self.delays[labels.op.delay].source
            if isinstance(source.op, ops.Input):  # which has no label outside the sequence
                return self._carried(labels.op, self._one_hot(node, op, source), ZERO)
        others = self.place(node)[2:]
        own = others.pop(op.axis)
        label = variable(
            "label", [self.sizes.length(op.classes), *self.place(labels)[:2], *others], self._array(labels)
        )
        return between(label, own, label)

    def _extreme(self, node: Node, axes: Sequence[int], name: str) -> Poly:
        (values,), inner = node.args, fresh(1 << 2 + node.rank, len(axes))
        others, chosen = iter(self.place(node)[2:]), map(Poly.of, inner)
        result = self.read(values, [next(chosen) if k in axes else next(others) for k in range(values.rank)])
        for v, axis in reversed(list(zip(inner, axes, strict=True))):
            length, sign = self.sizes.length(values.shape[axis]), 1 if name == "max" else -1
            if (n := length.constant) is not None and n <= _FEW and self.delays is not None:
                result, *rest = (at(result, {v: Poly.of(k)}) for k in range(int(n)))
                for other in rest:
                    result = self.scalars.elementwise(name, result, other)
            else:
                result = largest(v, result * sign, length) * sign
        return result

    def pulled_back(self, reader: Node, position: int, g: Node) -> Poly:
        """An element of an argument's adjoint: g times SymPy's derivative of the reader, over the reader's elements."""
        if isinstance(reader.op, ops.Observed):
            return ZERO
        arg, own = reader.args[position], self._definition(reader)
        inner = fresh(1 << 2 + arg.rank, reader.rank)
        indices = dict(zip(letters("i", reader.rank), map(Poly.of, inner), strict=True))
        indices |= zip(letters("p", arg.rank), self.place(arg)[2:], strict=True)
        slope = _Formulas(self, reader).evaluate(derivative(own.tangent, position, arg.rank), own.values | indices)
        result = slope * self.read(g, list(map(Poly.of, inner)))
        for v, n in reversed(list(zip(inner, reader.shape, strict=True))):
            result = summed([v], self.within(v, n) * result)
        return result

    def pushed_forward(self, node: Node, position: int, tangent: Node) -> Poly:
        """An element of a node's tangent: SymPy's derivative of it times an argument's, over that one's elements."""
        if isinstance(node.op, ops.Observed | ops.Convert):
            return ZERO
        arg, own = node.args[position], self._definition(node)
        inner = fresh(1 << 2 + node.rank, arg.rank)
        indices = dict(zip(letters("i", node.rank), self.place(node)[2:], strict=True))
        indices |= zip(letters("p", arg.rank), map(Poly.of, inner), strict=True)
        slope = _Formulas(self, node).evaluate(derivative(own.tangent, position, arg.rank), own.values | indices)
        result = slope * self.read(tangent, list(map(Poly.of, inner)))
        for v, n in reversed(list(zip(inner, arg.shape, strict=True))):
            result = summed([v], self.within(v, n) * result)
        return self.summed_over(node.op.over, result) if isinstance(node.op, ops.SumOverRows) else result


class _Formulas(Polynomials):
    """Reads a formula of `operations` about one node."""

    def __init__(self, notation: Notation, node: Node) -> None:
        self.notation, self.node = notation, node

    def evaluate(self, expr: sympy.Expr, symbols: Mapping[sympy.Symbol, Any]) -> Poly:
        if isinstance(expr, sympy.Sum):
            *others, (j, low, high) = expr.limits
            inner = sympy.Sum(expr.function, *others) if others else expr.function
            (v,) = fresh(sum({1 << w.attr for u in symbols.values() for w in u.atoms if w.op == "index"}))
            inside = between(self.evaluate(low, symbols), Poly.of(v), self.evaluate(high, symbols))
            return summed([v], inside * self.evaluate(inner, {**symbols, j: Poly.of(v)}))
        if isinstance(expr, sympy.Indexed):
            indices = [self.evaluate(each, symbols) for each in expr.indices[1:]]
            if expr.base == REACHES:
                return self._reaches(indices)
            if expr.base == INVERSE:
                return self.notation.opaque(inverse_read_by(self.node), indices)
            if expr.base == RESULT:
                return self.notation.read(self.node, indices)
            arg = next(arg for position, arg in enumerate(self.node.args) if operand(position) == expr.base)
            return self.notation.read(arg, indices)
        if isinstance(expr, sympy.KroneckerDelta | AppliedUndef):
            args = [self.evaluate(arg, symbols) for arg in expr.args]
            if isinstance(expr, sympy.KroneckerDelta):
                return between(args[0], args[1], args[0])
            return holds(*args) if expr.func == HOLDS else self.notation.scalars.elementwise(expr.func.__name__, *args)
        return super().evaluate(expr, symbols)

    def _reaches(self, indices: list[Poly]) -> Poly:
        node, read = self.node, self.notation.read
        assert isinstance(node.op, ops.Extreme)
        margin = read(node.args[0], indices) - read(node, [e for k, e in enumerate(indices) if k not in node.op.axes])
        return self.elementwise("ge" if isinstance(node.op, ops.Max) else "le", margin, ONE, ZERO)
