"""Recognises the library functions that a file spells out, such as `1 / (1 + exp(-a))`, through names too.

Nothing overflows if one is missed. But the function is faster, keeps the digits of a small result, and has the
gradient that a reader expects.
"""

from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node, Op
from rnngen.compiler.ir.ops import ONE, bare, negated, number
from rnngen.compiler.ir.types import Axes, keeping
from rnngen.compiler.model.graph import Identity, Model


class _Found(NamedTuple):
    function: Node
    operands: tuple[Node, ...]


def recognise_functions(model: Model) -> tuple[Model, set[Node]]:
    """The new model, and the sigmoids in it that were written as quotients."""
    notes, identities, sigmoids = model.notes.copy(), [], set()
    new: dict[Node, Node] = {}
    for node in model.nodes():
        new[node] = node.op(*[new[arg] for arg in node.args])
        if found := _recognised(new[node]):
            identities.append(Identity(new[node], *found))
            sigmoids |= {part for part in (found.function, *found.function.args[1:]) if part.op is ops.SIGMOID}
            new[node] = found.function
        notes.inherit(new[node], node)
    return replace(model.rewritten(new, notes), identities=tuple(identities)), sigmoids


def argument(node: Node, op: Op) -> Node | None:
    """The a of op(a)."""
    node = bare(node)
    return node.args[0] if node.op is op else None


def beside_one(node: Node) -> Node | None:
    """The a of 1 + a or a + 1."""
    node = bare(node)
    if node.op is ops.ADD:
        a, b = node.args
        return b if is_one(a) else a if is_one(b) else None
    return None


def unshaped(node: Node) -> Node:
    """The node behind any names and reshapes, which has the same elements in the same order."""
    while isinstance(node.op, ops.Define | ops.Reshape):
        node = node.args[0]
    return node


def is_one(node: Node) -> bool:
    return bare(node) is ONE


def _recognised(node: Node) -> _Found | None:
    match node.op, node.args:
        case ops.DIV, (top, bottom):
            return _quotient(top, bottom)
        case ops.POW, (base, power) if is_one(negated(power)):
            return _quotient(ONE, base)
        case ops.POW, (base, power) if not _is_whole(power):
            return _root(base, power)
        case ops.SQRT, (base,):
            return _root(base, number(Fraction(1, 2)))
        case ops.LOG, (a,) if summed := _exponents_summed(a):
            scores, axes = summed
            return _Found(ops.reshape(ops.LogSumExp(axes)(scores), a.shape), (scores,))
        case ops.LOG | ops.LOG1P, (a,) if u := _softplus_argument(a) if node.op is ops.LOG else argument(a, ops.EXP):
            return _Found(ops.SOFTPLUS(u), (u,))
    return None


def _quotient(top: Node, bottom: Node) -> _Found | None:
    if summed := _exponents_summed(bottom):
        scores, axes = summed
        if _is_exp_of(top, scores) and bottom.shape in ((), keeping(scores.shape, axes)):
            return _Found(ops.Softmax(axes)(scores), (scores,))
    parts = bare(top).args
    if u := _softplus_argument(bottom):
        if _is_exp_of(top, u):
            return _Found(ops.SIGMOID(u), (u,))
        if bare(top).op is ops.MUL and any(_is_exp_of(part, u) for part in parts):
            weight = parts[_is_exp_of(parts[0], u)]
            return _Found(ops.MUL(weight, ops.SIGMOID(u)), (u, weight))
        for first, second, exponent in ((0, 1, u), (1, 0, negated(u))) if bare(top).op is ops.SUB else ():
            if _is_exp_of(parts[first], u) and is_one(parts[second]):
                return _Found(ops.TANH(ops.DIV(exponent, number(2))), (u,))
        sigmoid = ops.SIGMOID(negated(u))
        return _Found(sigmoid if is_one(top) else ops.MUL(top, sigmoid), (u, top))
    if (
        bare(top).op is ops.SUB
        and bare(bottom).op is ops.ADD
        and {*map(bare, parts)} == {*map(bare, bare(bottom).args)}
    ):
        u = argument(parts[0], ops.EXP)
        if u and _is_exp_of(parts[1], negated(u)):
            return _Found(ops.TANH(u), (u,))
    return None


def _root(base: Node, power: Node) -> _Found | None:
    """An exponential rounds to 0 long before its root does, and there the root's slope would be infinite."""
    if u := argument(base, ops.EXP):
        return _Found(ops.EXP(ops.MUL(u, power)), (u, power))
    if u := argument(base, ops.SIGMOID):
        return _Found(ops.EXP(ops.MUL(ops.LOGSIGMOID(u), power)), (u, power))
    return None


def _is_whole(node: Node) -> bool:
    value = ops.constant(node)
    return value is not None and value.denominator == 1


def _softplus_argument(node: Node) -> Node | None:
    """The u of 1 + exp(u)."""
    other = beside_one(node)
    return other and argument(other, ops.EXP)


def _exponents_summed(node: Node) -> tuple[Node, Axes] | None:
    """The v and the axes of sum(exp(v), axes), in any shape."""
    summed = unshaped(node)
    if isinstance(summed.op, ops.Sum) and (scores := argument(summed.args[0], ops.EXP)):
        return scores, summed.op.axes
    return None


def _is_exp_of(node: Node, exponent: Node) -> bool:
    own = argument(node, ops.EXP)
    return own is not None and bare(own) is bare(exponent)
