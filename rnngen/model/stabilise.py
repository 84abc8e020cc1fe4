"""Replaces formulas that overflow as written with equal ones that do not.

`log(softmax(o))` becomes `log_softmax(o)`, `1 / (1 + exp(-a))` becomes `sigmoid(a)`, and so on, also
when the parts have names of their own. These are the only rewrites of the user's arithmetic.
"""

from dataclasses import replace
from itertools import chain

from rnngen.model import operations as ops
from rnngen.model.graph import Feed, Line, Model, Node, bare, dependencies, with_args
from rnngen.model.operations import elementwise, number
from rnngen.ordering import components, postorder

_DEEPEST_PICK = 16  # picks of picks to look through; bounds the recursion


def stabilise(model: Model) -> Model:
    """The same model, name for name, in stable forms. Claims keep to the model as written."""
    rewriter = _Rewriter(model)
    ends = [node for feed in model.lines.values() for node in (feed.source, feed.boundary)]
    new = rewriter.new
    # A recurrence waits for all that it reads, so that p is rewritten before the log(p[T]) inside one.
    groups = components([*model.values.values(), *ends], lambda node: dependencies(node, model.lines))
    seen_when_empty = set(needed_when_empty(model))
    for node in postorder(chain.from_iterable(groups), lambda node: node.args):
        rebuilt = with_args(node, [new[arg] for arg in node.args])
        rewriter.needs_a_step = False
        stable = rewriter.stable(rebuilt)
        if stable and rewriter.needs_a_step and node in seen_when_empty:
            stable = elementwise("where", ops.LENGTH, number(0), stable, rebuilt, attr="gt")
        new[node] = stable or rebuilt
        rewriter.notes.inherit(new[node], node)
    lines = {line: Feed(new[feed.source], new[feed.boundary]) for line, feed in model.lines.items()}
    values = {name: new[node] for name, node in model.values.items()}
    return replace(model, values=values, lines=lines | rewriter.added, claims=(), notes=rewriter.notes)


def needed_when_empty(model: Model) -> list[Node]:
    """What the boundaries are computed from without a step. They are all that an empty sequence gives back."""
    boundaries = (feed.boundary for feed in model.lines.values())
    return postorder(boundaries, lambda node: () if node.op == "total" else node.args)


def is_test_for_steps(node: Node) -> bool:
    """Whether this is `where(T > 0, a, b)`."""
    return node.op == "where" and node.attr == "gt" and node.args[:2] == (ops.LENGTH, number(0))


def _argument(node: Node, op: str) -> Node | None:
    """The a of op(a)."""
    node = bare(node)
    return node.args[0] if node.op == op else None


def _is_one(node: Node) -> bool:
    return bare(node) is number(1)


def _negated(node: Node) -> Node:
    return _argument(node, "neg") or elementwise("neg", node)


def _beside_one(node: Node) -> Node | None:
    """The a of 1 + a or a + 1."""
    node = bare(node)
    if node.op == "add":
        a, b = node.args
        return b if _is_one(a) else a if _is_one(b) else None
    return None


def _softplus_argument(node: Node) -> Node | None:
    """The u of 1 + exp(u)."""
    other = _beside_one(node)
    return other and _argument(other, "exp")


def _exponents_summed(node: Node) -> Node | None:
    """The vector v of sum(exp(v))."""
    summed = _argument(node, "sum")
    return _argument(summed, "exp") if summed and len(summed.shape) == 1 else None


def _is_exp_of(node: Node, exponent: Node) -> bool:
    own = _argument(node, "exp")
    return own is not None and bare(own) is bare(exponent)


def _picks_one(node: Node) -> bool:
    """Whether this is y, y[t], y[1] or y[T] for a one-hot y. At t-k or t+k it may be all zeros."""
    label = _argument(node, "onehot")
    return label is not None and label.op != "delayed"


def _quotient(top: Node, bottom: Node) -> Node | None:
    if (scores := _exponents_summed(bottom)) and _is_exp_of(top, scores):
        return ops.over_vector("softmax", scores)
    parts = bare(top).args
    if u := _softplus_argument(bottom):
        if _is_exp_of(top, u):
            return elementwise("sigmoid", u)
        if bare(top).op == "mul" and any(_is_exp_of(part, u) for part in parts):
            return elementwise("mul", parts[_is_exp_of(parts[0], u)], elementwise("sigmoid", u))
        for first, second, exponent in ((0, 1, u), (1, 0, _negated(u))) if bare(top).op == "sub" else ():
            if _is_exp_of(parts[first], u) and _is_one(parts[second]):
                return elementwise("tanh", elementwise("div", exponent, number(2)))
        sigmoid = elementwise("sigmoid", _negated(u))
        return sigmoid if _is_one(top) else elementwise("mul", top, sigmoid)
    if bare(top).op == "sub" and bare(bottom).op == "add" and {*map(bare, parts)} == {*map(bare, bare(bottom).args)}:
        u = _argument(parts[0], "exp")
        if u and _is_exp_of(parts[1], _negated(u)):
            return elementwise("tanh", u)
    return None


class _Rewriter:
    def __init__(self, model: Model) -> None:
        self.lines = model.lines
        self.notes = model.notes.copy()
        self.new: dict[Node, Node] = {}
        self.added: dict[Line, Feed] = {}
        # Whether the latest form takes p[T] for a probability or y[T] for one-hot. With no steps they are boundaries.
        self.needs_a_step = False

    def stable(self, node: Node) -> Node | None:
        match node.op, node.args:
            case "div", (top, bottom):
                return _quotient(top, bottom)
            case "pow", (base, power) if _is_one(_negated(power)):
                return _quotient(number(1), base)
            case "log", (a,):
                return self.logarithm(a)
            case "log1p", (a,):
                if u := _argument(a, "exp"):
                    return elementwise("softplus", u)
                if taken := _argument(a, "neg"):
                    return self.logarithm(elementwise("sub", number(1), taken))
        return None

    def logarithm(self, value: Node) -> Node | None:
        """A stable log(value), if the value is a probability or a sum of exponentials."""
        value = bare(value)
        if u := _softplus_argument(value):
            return elementwise("softplus", u)
        if scores := _exponents_summed(value):
            return ops.over_vector("logsumexp", scores)
        if value.op == "sub" and _is_one(value.args[0]):
            return self.log_probability(value.args[1], complement=True)
        if (other := _beside_one(value)) and (taken := _argument(other, "neg")):
            return self.log_probability(taken, complement=True)
        return self.log_probability(value, complement=False)

    def log_probability(self, value: Node, complement: bool, depth: int = 0) -> Node | None:
        """log(p) or log(1 - p) for a sigmoid or softmax, or for a pick from one: p[0], p[T], dot(y, p)."""
        value = bare(value)
        if value.op == "sigmoid":
            return elementwise("logsigmoid", _negated(value.args[0]) if complement else value.args[0])
        if value.op == "softmax" and not complement:
            return ops.over_vector("log_softmax", value.args[0])
        if depth > _DEEPEST_PICK:
            return None
        if value.op in ("slice", "reshape"):
            inner = self.log_probability(value.args[0], complement, depth + 1)
            return inner and with_args(value, [inner])
        if value.op == "sum" and bare(value.args[0]).op == "mul":
            factors = bare(value.args[0]).args
            for hot, p in (factors, factors[::-1]):
                if (
                    _picks_one(hot)
                    and hot.shape == p.shape
                    and (inner := self.log_probability(p, complement, depth + 1))
                ):
                    self.needs_a_step |= bare(hot).args[0].op == "leftover"
                    return ops.add_up(elementwise("mul", hot, inner))
        if value.op == "leftover" and value.attr in self.lines:
            source = self.new.get(self.lines[value.attr].source)
            if source and (inner := self.log_probability(source, complement, depth + 1)):
                line = Line(f"log({'1 - ' * complement}{value.attr.series})", value.attr.offset)
                self.added[line] = Feed(inner, ops.zeros(value.shape))
                self.notes.attribute(inner, self.notes.origins.get(source))
                self.needs_a_step = True
                return ops.leftover(line, value.shape)
        return None
