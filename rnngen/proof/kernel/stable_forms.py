"""Proves that the stable forms which the compiler puts into a model equal its equations as written.

The compiler lists the identities that it used, and nothing in that list is trusted. Each is proved on its own, for
any values of its operands and of its scales, so it holds for gradients too. Then equals are put for equals, and
every name, delay and boundary of the stable model must come out equal to the one that was written.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

import sympy

from rnngen.compiler.budget import check_time
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Feed, delay_of
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.ops import CAPPED, DIV, EXP, MUL, STOP_GRAD, SUB, SURROGATE
from rnngen.compiler.model.graph import Identity, Model
from rnngen.compiler.ordering import postorder
from rnngen.proof.kernel.algebra.cases import remainder
from rnngen.proof.kernel.algebra.polynomial import ONE, ZERO, Poly, term, variable
from rnngen.proof.kernel.algebra.terms import is_positive, sign_of
from rnngen.proof.kernel.congruence import Congruence
from rnngen.proof.kernel.meaning import ARGUMENTS, CHOICES, DIFFERENTIATED_AS, KINKED, definition
from rnngen.proof.kernel.notation import Notation, Polynomials
from rnngen.proof.kernel.rules import Statement
from rnngen.proof.kernel.sizes import Sizes
from rnngen.proof.report import Unproved

_SPARE_UNFOLDINGS = 8  # of operands, for when one is built from another


def prove_stable_forms(written: Model, stable: Model, sizes: Sizes) -> int:
    """Returns how many forms there are. Raises `Unproved`."""
    own_states = {name: state for name, state in stable.states.items() if not state.extends}
    if stable.values.keys() != written.values.keys() or own_states != written.states:
        raise Unproved("the stable model has other names than the model as written")
    goals = [(node, stable.values[name], name) for name, node in written.values.items()]
    for delay, feed in written.delays.items():
        goals.append((feed.source, stable.delays[delay].source, delay.series))
        goals.append((feed.boundary, stable.delays[delay].boundary, f"the boundary of {delay.series}"))
    proved = []
    for identity in dict.fromkeys(stable.identities):
        check_time()
        if identity.carried:
            goals += _premises(identity, written, stable)
        if all(_holds(case, sizes) for case in _cases(identity)):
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
    """Of a read of scaled delays, by induction on the step: that they are fed what the series' own delay is."""
    assert identity.carried
    factor, exponent, inside, passed, probe = identity.carried
    read, *others = _varying_parts(identity.left)
    delay, is_each_step = delay_of(read), isinstance(read.op, ops.Delayed)
    assert delay
    own, state = written.delays[delay], written.states.get(delay.series)
    ends = [factor, exponent.args[0], *[inside] * is_each_step]
    beside = [end.op.delay for end in ends if isinstance(end.op, ops.DelayRead) and type(end.op) is type(read.op)]
    feeds = [stable.delays[other] for other in beside if other.offset == delay.offset]
    has_state = state is not None and state.covers(delay)
    starts = [_unless_passed(feed.boundary, passed) for feed in feeds[:2]]
    starts_at_zero = all(_is_zeros(feed.boundary) for feed in feeds[:2])
    if (
        others
        or exponent.op is not STOP_GRAD
        or len(feeds) < len(ends)
        or (feeds[2] != Feed(ops.ONE, ops.ZERO) if is_each_step else inside is not ops.LENGTH)
        or passed is not (ops.StatePassed(delay.series)() if has_state else ops.ZERO)
        or not (starts_at_zero or all(starts))
        or (has_state and not starts_at_zero and not _is_probe(probe, read, stable))
    ):
        raise Unproved(f"the scaled delays of {delay.series} do not run beside its own")
    fed = [(own.source, feeds[0].source, feeds[1].source)]
    if starts[0] and starts[1]:
        fed.append((_unless_passed(own.boundary, passed) or own.boundary, starts[0], starts[1]))
    for value, *parts in fed:
        factor, exponent = map(_unspread, parts)
        if _varying_parts(exponent):
            raise Unproved(f"a gradient by the exponent of {delay.series} is lost")
        sent = ops.broadcast(MUL(factor, EXP(exponent)), read.shape)
        yield _with(identity.left, {read: value}), sent, delay.series


def _is_probe(probe: Node, read: Node, stable: Model) -> bool:
    assert isinstance(read.op, ops.DelayRead)
    delay = replace(read.op.delay, probe=True)
    if probe.op != replace(read.op, delay=delay):
        return False
    return _is_zeros(stable.delays[delay].source) and _is_zeros(stable.delays[delay].boundary)


def _unspread(node: Node) -> Node:
    return node.args[0] if isinstance(node.op, ops.Broadcast) else node


def _is_zeros(node: Node) -> bool:
    return _unspread(node) is ops.ZERO


def _unless_passed(boundary: Node, passed: Node) -> Node | None:
    """The b of where(passed > 0, 0, b)."""
    is_chosen = isinstance(boundary.op, ops.Where) and boundary.args[:2] == (ops.GT(passed, ops.ZERO), ops.ZERO)
    return boundary.args[2] if is_chosen else None


def _cases(identity: Identity) -> Iterator[Identity]:
    """Identities that together give this one, with nothing in them that only passes or stops a gradient."""
    left, right, operands = identity.left, identity.right, identity.operands
    if identity.carried:
        factor, exponent, inside, passed, probe = identity.carried
        agreeing = {factor: DIV(left, EXP(exponent))}
        absent = dict.fromkeys((factor, exponent), ops.zeros(left.shape))
        within, outside = {inside: ops.ONE}, {inside: ops.ZERO}
        for value_or_gradient in (0, 1):
            for case in (within | agreeing, outside | absent):
                yield Identity(left, _with(right, case, value_or_gradient), ())
        # The scaled delays start from the boundary value, which is the series' own start less any change to the state.
        unchanged = {factor: DIV(SUB(left, probe), EXP(exponent))}
        yield Identity(left, _with(right, outside | {passed: ops.ZERO} | agreeing, surrogate=0), ())
        yield Identity(left, _with(right, outside | {passed: ops.ZERO} | unchanged, surrogate=1), ())
        if passed is not ops.ZERO:  # what an earlier call handed on agrees in value, but is no function of anything
            yield Identity(left, _with(right, outside | {passed: ops.ONE} | agreeing, surrogate=0), ())
            yield Identity(left, _with(right, outside | {passed: ops.ONE}, surrogate=1), ())
    elif left.op is STOP_GRAD and not _varying_parts(right):
        stopped = {STOP_GRAD(operand): operand for operand in operands}
        yield Identity(left.args[0], _with(right, stopped), operands)
    else:
        yield identity


def _check_caps(nodes: Collection[Node]) -> None:
    """Check that each `capped(e, f)` is only read as exp(e) times a multiple of f, so that to take it for e changes
    no value."""
    for node in nodes:
        for arg in node.args:
            is_exposed = arg.op is CAPPED and node.op is not EXP
            if is_exposed or (arg.op is EXP and arg.args[0].op is CAPPED and not _vanishes_with(node, arg)):
                raise Unproved("an exponent is capped where its factor is not zero")


def _vanishes_with(product: Node, exponential: Node) -> bool:
    if product.op is not MUL or product.args[1] is not exponential:
        return False
    factors = postorder(product.args[:1], lambda node: node.args if node.op in (MUL, ops.NEG) else ())
    return exponential.args[0].args[1] in (*factors, ops.ONE)


def _with(root: Node, changes: Mapping[Node, Node], surrogate: int | None = None) -> Node:
    """`root` with other nodes in some places, and perhaps one of its arguments for each `surrogate`."""
    new = dict(changes)
    for node in postorder([root], lambda n: () if n in changes or n.op is STOP_GRAD else n.args):
        if node not in new:
            args = [new.get(arg, arg) for arg in node.args]
            if node.op is SURROGATE and surrogate is not None:
                new[node] = ops.broadcast(args[surrogate], node.shape)
            else:
                new[node] = node if node.op is STOP_GRAD else node.op(*args)
    return new[root]


def _varying_parts(root: Node) -> list[Node]:
    """The leaves that a gradient could reach."""
    parts = postorder([root], lambda node: () if node.op is STOP_GRAD else node.args)
    return [node for node in parts if node.level > Level.CONSTANT and not node.args]


# ---- One identity ----


def _holds(identity: Identity, sizes: Sizes) -> bool:
    left, right = identity.left, identity.right
    if left is right or left.shape != right.shape:
        return left is right
    operands = set(identity.operands)
    by_element = isinstance(left.op, ops.Cumsum)  # how it is cut up depends on its length
    for _ in range(_SPARE_UNFOLDINGS):
        notation = _DownToOperands(sizes, operands)
        statement = Statement.equality(notation, left, right)
        if not remainder(statement.difference, statement.facts, by_element):
            return True
        cuts = {node for node in statement.difference.arrays if node.op is not STOP_GRAD and node.args}
        latest = next((node for node in postorder([left, right], lambda n: n.args)[::-1] if node in cuts), None)
        if latest is None:
            break
        operands = notation.operands - {latest} | set(latest.args)
    return False


class _DownToOperands(Notation):
    """Leaves unknown only the operands and the scales."""

    def __init__(self, sizes: Sizes, operands: Collection[Node]) -> None:
        super().__init__(sizes, None, _SmoothPolynomials())
        self.operands = set(postorder(operands, self._laid_out))

    def _laid_out(self, node: Node) -> Sequence[Node]:
        return () if self._can_be_cut(node) else node.args

    def _can_be_cut(self, node: Node) -> bool:
        """The parts of a join would hide what they have in common, such as being a factor times an exponential."""
        return super().is_cut(node) or isinstance(node.op, ops.Concat | ops.Pad)

    def is_cut(self, node: Node) -> bool:
        is_leaf = node.level > Level.CONSTANT and not node.args and node is not ops.LENGTH
        return is_leaf or node.op is STOP_GRAD or (node in self.operands and self._can_be_cut(node))


class _SmoothPolynomials(Polynomials):
    """Knows nothing of where a kink lies, so equal values have equal gradients too, by any convention."""

    def elementwise(self, name: str, *args: Poly) -> Poly:
        if name == "surrogate" and args[0] == args[1]:
            return args[0]
        if name in CHOICES:
            return _either(name, *args)
        if name in KINKED and _is_homogeneous(name):
            return _kink(name, *args)
        return _opaque(name, *args) if name in KINKED or name in DIFFERENTIATED_AS else super().elementwise(name, *args)


def _opaque(name: str, *args: Poly) -> Poly:
    return variable("opaque", args, name)


def _either(test: str, margin: Poly, then: Poly, otherwise: Poly) -> Poly:
    is_known = test == "gt" and (margin.constant is not None or sign_of(margin) == 1)
    return otherwise + is_positive(margin if is_known else _opaque(test, margin)) * (then - otherwise)


@cache
def _is_homogeneous(name: str) -> bool:
    """Whether f(k a) = k f(a) for k > 0, as it is if every branch and every test is linear."""
    k, branches = sympy.Dummy(positive=True), definition(name)
    if not isinstance(branches, sympy.Piecewise):
        return False
    parts = [*(value for value, _ in branches.args), *(test.gts - test.lts for _, test in branches.args[:-1])]
    return all(sympy.expand(part.xreplace({x: k * x for x in ARGUMENTS}) - k * part) == 0 for part in parts)


def _kink(name: str, *args: Poly) -> Poly:
    """Such as abs or max. All that is known of it is that a positive factor may be taken outside."""
    shared = next((frozenset.intersection(*u.terms) for u in args if u), frozenset())
    positive = [(v, e) for v, e in shared if v.op == "exp"]
    inside = [u * term((v, -e) for v, e in positive) for u in args]
    is_known = inside in ([ZERO], [ONE])
    return term(positive) * (Polynomials().elementwise(name, *inside) if is_known else _opaque(name, *inside))
