"""Proves that the stable forms which the compiler puts into a model equal its equations as written.

The compiler lists the identities that it used, and nothing in that list is trusted. Each is proved on its own, for
any values of its operands and of its scales, so it holds for gradients too. Then equals are put for equals, and
every name, line and boundary of the stable model must come out equal to the one that was written.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rnngen.budget import check_time
from rnngen.model import operations as ops
from rnngen.model.graph import Feed, Identity, Level, Model, Node, with_args
from rnngen.model.operations import elementwise, number
from rnngen.ordering import postorder
from rnngen.proof.cases import vanishes
from rnngen.proof.congruence import Congruence
from rnngen.proof.meaning import DIFFERENTIATED_AS, KINKED
from rnngen.proof.polynomial import ONE, ZERO, Poly, term, variable
from rnngen.proof.report import Unproved
from rnngen.proof.sizes import DECLARED, Sizes
from rnngen.proof.terms import is_positive
from rnngen.proof.unfolding import NOW, Polynomials, Unfolding, cuts_in

_SPARE_UNFOLDINGS = 8  # of operands, for when one is built from another


def prove_stable_forms(written: Model, stable: Model, sizes: Sizes) -> int:
    """Returns how many forms there are. Raises `Unproved`."""
    own_states = {name: state for name, state in stable.states.items() if not state.extends}
    if stable.values.keys() != written.values.keys() or own_states != written.states:
        raise Unproved("the stable model has other names than the model as written")
    goals = [(node, stable.values[name], name) for name, node in written.values.items()]
    for line, feed in written.lines.items():
        goals.append((feed.source, stable.lines[line].source, line.series))
        goals.append((feed.boundary, stable.lines[line].boundary, f"the boundary of {line.series}"))
    proved = []
    for identity in dict.fromkeys(stable.identities):
        check_time()
        if identity.carried:
            goals += _premises(identity, written, stable)
        # How a cumulative sum is cut up depends on its length.
        if all(_holds(case, sizes) or _holds(case, DECLARED) for case in _cases(identity)):
            proved.append((identity.left, identity.right))
    congruence = Congruence(proved, (side for goal in goals for side in goal[:2]))
    for left, right, name in goals:
        if not congruence.equal(left, right):
            raise Unproved(f"the stable form of {name} is not shown equal to it as written")
    computed = set(stable.nodes())
    _check_caps(computed)
    return len({right for left, right in proved if right in computed and left not in computed})


# ---- Values that come from another step ----


def _premises(identity: Identity, written: Model, stable: Model) -> Iterator[tuple[Node, Node, str]]:
    """Of a read of scaled lines, by induction on the step: that they are fed what the series' own line is."""
    assert identity.carried
    factor, exponent, inside, given, probe = identity.carried
    read, *others = _varying_parts(identity.left)
    own, state = written.lines[read.attr], written.states.get(read.attr.series)
    ends = [factor, exponent.args[0], *[inside] * (read.op == "delayed")]
    feeds = [stable.lines[end.attr] for end in ends]
    has_state = state is not None and state.covers(read.attr)
    starts = [_unless_given(feed.boundary, given) for feed in feeds[:2]]
    starts_at_zero = all(feed.boundary is ops.zeros(read.shape) for feed in feeds[:2])
    if (
        others
        or exponent.op != "stop_grad"
        or any(end.op != read.op or end.attr.offset != read.attr.offset for end in ends)
        or (feeds[2] != Feed(number(1), number(0)) if read.op == "delayed" else inside is not ops.LENGTH)
        or ((given.op, given.attr) != ("given", read.attr.series) if has_state else given is not number(0))
        or not (starts_at_zero or all(starts))
        or (has_state and not starts_at_zero and not _is_probe(probe, read, stable))
    ):
        raise Unproved(f"the scaled lines of {read.attr.series} do not run beside its own")
    fed = [(own.source, feeds[0].source, feeds[1].source)]
    if starts[0] and starts[1]:
        fed.append((_unless_given(own.boundary, given) or own.boundary, starts[0], starts[1]))
    for value, *parts in fed:
        factor, exponent = (part.args[0] if part.op == "broadcast" else part for part in parts)
        if _varying_parts(exponent):
            raise Unproved(f"a gradient by the exponent of {read.attr.series} is lost")
        sent = ops.broadcast(elementwise("mul", factor, elementwise("exp", exponent)), read.shape)
        yield _with(identity.left, {read: value}), sent, read.attr.series


def _is_probe(probe: Node, read: Node, stable: Model) -> bool:
    line, zeros = replace(read.attr, probe=True), ops.zeros(read.shape)
    return (probe.op, probe.attr) == (read.op, line) and stable.lines[line] == Feed(zeros, zeros)


def _unless_given(boundary: Node, given: Node) -> Node | None:
    """The b of where(given > 0, 0, b)."""
    is_chosen = boundary.op == "where" and (boundary.attr, *boundary.args[:3]) == ("gt", given, number(0), number(0))
    return boundary.args[3] if is_chosen else None


def _cases(identity: Identity) -> Iterator[Identity]:
    """Identities that together give this one, with nothing in them that only passes or stops a gradient."""
    left, right, operands = identity.left, identity.right, identity.operands
    if identity.carried:
        factor, exponent, inside, given, probe = identity.carried
        agreeing = {factor: elementwise("div", left, elementwise("exp", exponent))}
        absent = dict.fromkeys((factor, exponent), ops.zeros(left.shape))
        within, outside = {inside: number(1)}, {inside: number(0)}
        for value_or_gradient in (0, 1):
            for case in (within | agreeing, outside | absent):
                yield Identity(left, _with(right, case, value_or_gradient), ())
        # The scaled lines start from the boundary value, which is the series' own start less any change to the state.
        unchanged = {factor: elementwise("div", elementwise("sub", left, probe), elementwise("exp", exponent))}
        yield Identity(left, _with(right, outside | {given: number(0)} | agreeing, surrogate=0), ())
        yield Identity(left, _with(right, outside | {given: number(0)} | unchanged, surrogate=1), ())
        if given.op == "given":  # what an earlier call handed on agrees in value, but is no function of anything
            yield Identity(left, _with(right, outside | {given: number(1)} | agreeing, surrogate=0), ())
            yield Identity(left, _with(right, outside | {given: number(1)}, surrogate=1), ())
    elif left.op == "stop_grad" and not _varying_parts(right):
        stopped = {elementwise("stop_grad", operand): operand for operand in operands}
        yield Identity(left.args[0], _with(right, stopped), operands)
    else:
        yield identity


def _check_caps(nodes: Collection[Node]) -> None:
    """Check that each `capped(e, f)` is only read as f * exp(e), so that to take it for e changes no value."""
    for node in nodes:
        for arg in node.args:
            is_exposed = arg.op == "capped" and node.op != "exp"
            if is_exposed or (
                arg.op == "exp"
                and arg.args[0].op == "capped"
                and (node.op, *node.args) != ("mul", arg.args[0].args[1], arg)
            ):
                raise Unproved("an exponent is capped where its factor is not zero")


def _with(root: Node, changes: Mapping[Node, Node], surrogate: int | None = None) -> Node:
    """`root` with other nodes in some places, and perhaps one of its arguments for each `surrogate`."""
    new = dict(changes)
    for node in postorder([root], lambda n: () if n in changes or n.op == "stop_grad" else n.args):
        if node not in new:
            args = [new.get(arg, arg) for arg in node.args]
            is_replaced = node.op == "surrogate" and surrogate is not None
            new[node] = (
                args[surrogate or 0] if is_replaced else node if node.op == "stop_grad" else with_args(node, args)
            )
    return new[root]


def _varying_parts(root: Node) -> list[Node]:
    """The leaves that a gradient could reach."""
    parts = postorder([root], lambda node: () if node.op == "stop_grad" else node.args)
    return [node for node in parts if node.level > Level.CONSTANT and not node.args]


# ---- One identity ----


def _holds(identity: Identity, sizes: Sizes) -> bool:
    left, right = identity.left, identity.right
    if left is right or left.shape != right.shape:
        return left is right
    operands = set(identity.operands)
    for _ in range(_SPARE_UNFOLDINGS):
        unfolding = _DownToOperands(sizes, operands)
        differences = list(np.ravel(unfolding.spell(left, NOW) - unfolding.spell(right, NOW)))
        if all(map(vanishes, differences)):
            return True
        cuts = {cut.node for cut in cuts_in(*differences) if cut.node.op != "stop_grad"}
        latest = next((node for node in postorder(cuts, lambda n: n.args)[::-1] if node.args and node in cuts), None)
        if latest is None:
            break
        operands = unfolding.operands - {latest} | set(latest.args)
    return False


class _DownToOperands(Unfolding):
    """Leaves unknown only the operands and the scales."""

    def __init__(self, sizes: Sizes, operands: Collection[Node]) -> None:
        super().__init__(sizes, None, _SmoothPolynomials())
        self.operands = set(postorder(operands, self._laid_out))

    def _laid_out(self, node: Node) -> Sequence[Node]:
        return () if super().is_cut(node) else node.args

    def is_cut(self, node: Node) -> bool:
        is_leaf = node.level > Level.CONSTANT and (not node.args or node.op == "onehot")
        return is_leaf or node.op == "stop_grad" or (node in self.operands and super().is_cut(node))


class _SmoothPolynomials(Polynomials):
    """Knows nothing of where a kink lies, so equal values have equal gradients too, by any convention."""

    def elementwise(self, op: str, test: str | None, *args: Any) -> Any:
        if op == "where":
            return np.frompyfunc(lambda *own: _either(test, *own), 4, 1)(*args)
        if op in KINKED:
            return np.frompyfunc(lambda *own: _kink(op, *own), len(args), 1)(*args)
        if op == "surrogate" and np.all(args[0] == args[1]):
            return args[0]
        if op in DIFFERENTIATED_AS:
            return np.frompyfunc(lambda *own: variable("opaque", own, op), len(args), 1)(*args)
        return super().elementwise(op, test, *args)


def _either(test: str | None, a: Poly, b: Poly, then: Poly, otherwise: Poly) -> Poly:
    is_known = test == "gt" and (a - b).constant is not None
    return otherwise + is_positive(a - b if is_known else variable("opaque", [a, b], test)) * (then - otherwise)


def _kink(op: str, *args: Poly) -> Poly:
    """abs, relu, min or max. All that is known of them is that a positive factor may be taken outside."""
    shared = next((frozenset.intersection(*u.terms) for u in args if u), frozenset())
    positive = [(v, e) for v, e in shared if v.op == "exp"]
    inside = [u * term((v, -e) for v, e in positive) for u in args]
    return term(positive) * (inside[0] if inside in ([ZERO], [ONE]) else variable("opaque", inside, op))
