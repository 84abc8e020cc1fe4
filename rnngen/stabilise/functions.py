"""Recognises the library functions that a file spells out, such as `1 / (1 + exp(-a))`, through names too.

Nothing overflows if one is missed. But the function is faster, keeps the digits of a small result, and has the
gradient that a reader expects.
"""

from dataclasses import replace
from typing import NamedTuple

from rnngen.model import operations as ops
from rnngen.model.graph import Feed, Identity, Model, Node, bare, with_args
from rnngen.model.operations import elementwise, negated, number


class _Found(NamedTuple):
    function: Node
    operands: tuple[Node, ...]


def recognise_functions(model: Model) -> tuple[Model, set[Node]]:
    """The new model, and the sigmoids in it that were written as quotients."""
    notes, identities, sigmoids = model.notes.copy(), [], set()
    new: dict[Node, Node] = {}
    for node in model.nodes():
        new[node] = with_args(node, [new[arg] for arg in node.args])
        if found := _recognised(new[node]):
            identities.append(Identity(new[node], *found))
            sigmoids |= {part for part in (found.function, *found.function.args[1:]) if part.op == "sigmoid"}
            new[node] = found.function
        notes.inherit(new[node], node)
    lines = {line: Feed(new[feed.source], new[feed.boundary]) for line, feed in model.lines.items()}
    values = {name: new[node] for name, node in model.values.items()}
    return replace(model, values=values, lines=lines, claims=(), notes=notes, identities=tuple(identities)), sigmoids


def argument(node: Node, op: str) -> Node | None:
    """The a of op(a)."""
    node = bare(node)
    return node.args[0] if node.op == op else None


def beside_one(node: Node) -> Node | None:
    """The a of 1 + a or a + 1."""
    node = bare(node)
    if node.op == "add":
        a, b = node.args
        return b if is_one(a) else a if is_one(b) else None
    return None


def is_one(node: Node) -> bool:
    return bare(node) is number(1)


def _recognised(node: Node) -> _Found | None:
    match node.op, node.args:
        case "div", (top, bottom):
            return _quotient(top, bottom)
        case "pow", (base, power) if is_one(negated(power)):
            return _quotient(number(1), base)
        case "log", (a,) if scores := _exponents_summed(a):
            return _Found(ops.over_vector("logsumexp", scores), (scores,))
        case "log" | "log1p", (a,) if u := _softplus_argument(a) if node.op == "log" else argument(a, "exp"):
            return _Found(elementwise("softplus", u), (u,))
    return None


def _quotient(top: Node, bottom: Node) -> _Found | None:
    if (scores := _exponents_summed(bottom)) and _is_exp_of(top, scores):
        return _Found(ops.over_vector("softmax", scores), (scores,))
    parts = bare(top).args
    if u := _softplus_argument(bottom):
        if _is_exp_of(top, u):
            return _Found(elementwise("sigmoid", u), (u,))
        if bare(top).op == "mul" and any(_is_exp_of(part, u) for part in parts):
            weight = parts[_is_exp_of(parts[0], u)]
            return _Found(elementwise("mul", weight, elementwise("sigmoid", u)), (u, weight))
        for first, second, exponent in ((0, 1, u), (1, 0, negated(u))) if bare(top).op == "sub" else ():
            if _is_exp_of(parts[first], u) and is_one(parts[second]):
                return _Found(elementwise("tanh", elementwise("div", exponent, number(2))), (u,))
        sigmoid = elementwise("sigmoid", negated(u))
        return _Found(sigmoid if is_one(top) else elementwise("mul", top, sigmoid), (u, top))
    if bare(top).op == "sub" and bare(bottom).op == "add" and {*map(bare, parts)} == {*map(bare, bare(bottom).args)}:
        u = argument(parts[0], "exp")
        if u and _is_exp_of(parts[1], negated(u)):
            return _Found(elementwise("tanh", u), (u,))
    return None


def _softplus_argument(node: Node) -> Node | None:
    """The u of 1 + exp(u)."""
    other = beside_one(node)
    return other and argument(other, "exp")


def _exponents_summed(node: Node) -> Node | None:
    """The vector v of sum(exp(v))."""
    summed = argument(node, "sum")
    return argument(summed, "exp") if summed and len(summed.shape) == 1 else None


def _is_exp_of(node: Node, exponent: Node) -> bool:
    own = argument(node, "exp")
    return own is not None and bare(own) is bare(exponent)
