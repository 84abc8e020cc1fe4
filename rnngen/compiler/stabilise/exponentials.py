"""Finds the values that are built from exponentials, and the logarithms and quotients that read them.

To follow every exponential would put whole networks in scaled arithmetic, since each gate is one. So the trail ends
where a value's size is no longer an exponential's doing. `_is_ordinary` and `_reads` have those rules.
"""

from collections.abc import Collection, Sequence
from enum import Flag, auto
from functools import cache, reduce
from operator import or_

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import depending_on
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.ops import bare, constant
from rnngen.compiler.model.graph import Model
from rnngen.compiler.ordering import components, postorder
from rnngen.compiler.stabilise.functions import argument, unshaped
from rnngen.compiler.stabilise.paths import (
    Paths,
    divisor,
    has_a_constant_base,
    has_a_tail,
    is_probability,
    is_product,
    is_sum,
)
from rnngen.compiler.stabilise.signs import is_square, signs


class Kind(Flag):
    PLAIN = 0
    EXPONENTIAL = auto()  # it may be too small for its type
    HUGE = auto()  # or too large
    OF_DATA = auto()  # one of its exponentials reads more than parameters
    HUGE_BY_DATA = auto()  # and may make it too large
    CARRIED = auto()  # it is in proportion to such a value at another step
    SIGNAL = auto()  # its exponentials weigh an activation, as gates and attention do
    DRIVEN = auto()  # it comes from a recurrence to which each step adds such a signal
    RECIPROCAL = auto()  # to multiply by it is to divide


_FLOORED = (ops.ADD, ops.SUB, ops.MAX)  # one ordinary term keeps these from being tiny
_UNBOUNDED = Kind.HUGE | Kind.HUGE_BY_DATA


class Exponentials:
    def __init__(self, model: Model, paths: Paths, quotients: Collection[Node]) -> None:
        """`quotients` are the sigmoids that were written as such."""
        self.paths, self.quotients = paths, quotients
        nodes = model.nodes()
        self.signs = signs(nodes)
        self.trained = depending_on(
            lambda node: isinstance(node.op, ops.Parameter) and node.op.trained, nodes, model.delays
        )
        rank = {node: place for place, node in enumerate(nodes)}
        self.groups = [sorted(group, key=rank.__getitem__) for group in components(nodes, paths.operands)]
        recurring = (node for group in self.groups if len(group) > 1 for node in group)
        self.fed_back = set(postorder(recurring, paths.operands))
        self._is_share = cache(self._top_is_among_the_terms)
        self._fading: set[Node] = set()
        self.kinds = self._kinds(set(nodes))
        # Once more, with only the exponentials that matter to what reads them.
        self.kinds = self._kinds(set(postorder((read for node in nodes for read in self._reads(node)), self._behind)))
        if not paths.for_reading:
            self._fading = self._fading_under_logarithms(nodes)
        self._masking = set(postorder((read for node in nodes for read in self._may_be_masked(node)), self._behind))

    def __contains__(self, node: Node | None) -> bool:
        return node is not None and (bool(self.kinds.get(node)) or node in self._fading)

    def is_logarithm(self, node: Node) -> bool:
        """Whether this is the `log` or `log1p` of a value that is built from exponentials, and needs to know it."""
        if node.op is ops.LOG1P:
            return Kind.HUGE in self.kinds[node.args[0]] or self.paths.negated_probability(node.args[0]) is not None
        return node.op is ops.LOG and node.args[0] in self

    def is_quotient(self, node: Node) -> bool:
        """Whether this divides by a value that is built from exponentials, in any spelling."""
        if is_product(node) and all(self.kinds[arg] for arg in node.args):
            return Kind.RECIPROCAL | Kind.HUGE in self.kinds[node.args[0]] | self.kinds[node.args[1]]
        bottom = divisor(node)
        return not self.paths.for_reading and bottom is not None and bool(self.kinds[bottom])

    def is_only_weighed(self, node: Node) -> bool:
        """Whether a plain value is only what a weighted mean is of. A zero there is no mask: it has a gradient."""
        return node in self.kinds and node not in self._masking

    # ---- Which exponentials matter ----

    def _bottoms(self, node: Node) -> list[Node]:
        """What this takes the logarithm of, or divides by."""
        if not self.is_quotient(node):
            return list(node.args) if node.op in (ops.LOG, ops.LOG1P) else []
        return [arg for arg in node.args if arg is divisor(node) or Kind.RECIPROCAL in self.kinds[arg]]

    def _reads(self, node: Node) -> list[Node]:
        """The bottoms, and what is divided by them but for the gates of activations."""
        bottoms = self._bottoms(node)
        tops = [arg for arg in node.args if bottoms and arg not in bottoms]
        # The state of a gated cell is as large as its activations.
        bottoms = [b for b in bottoms if not (self._is_gated(self.kinds[b]) and Kind.DRIVEN in self.kinds[b])]
        weighed = postorder(tops, lambda top: self._behind(top) if Kind.SIGNAL in self.kinds[top] else ())
        weights = [top for top in weighed if top in tops or Kind.HUGE_BY_DATA in self.kinds[top]]
        return [*bottoms, *(top for top in weights if Kind.SIGNAL not in self.kinds[top])]

    def _may_be_masked(self, node: Node) -> Sequence[Node]:
        """The bottoms, and the top too unless a sum has all of its exponentials, with no mask that the top lacks."""
        bottoms = self._bottoms(node)
        if not bottoms:
            return ()
        is_mean = (
            len(bottoms) == 1 and len(node.args) == 2 and self._is_share(node) and self._masks_alike(node, *bottoms)
        )
        return bottoms if is_mean else node.args

    def _masks_alike(self, quotient: Node, bottom: Node) -> bool:
        """Whether every mask in the bottom lies within weights that the top has too, and has only as a whole."""
        tops = [arg for arg in quotient.args if arg is not bottom]
        above, below = (set(postorder(roots, self._behind)) for roots in (tops, [bottom]))

        def may_mask(term: Node) -> bool:
            return _is_choice(term) if term in self else not _is_number(term)

        if not any(map(may_mask, below)):
            return True
        own = postorder([bottom], lambda term: () if term in above else self._behind(term))
        weights = {term for term in own if term in above and term in self}
        rest = postorder(tops, lambda term: () if term in weights else self._behind(term))
        is_whole = not any(term in self and term in below and term not in weights for term in rest)
        return is_whole and not any(may_mask(term) for term in own if term not in weights)

    def _behind(self, node: Node) -> Sequence[Node]:
        return self.paths.operands(node) if node in self else ()

    def _fading_under_logarithms(self, nodes: Sequence[Node]) -> set[Node]:
        """Functions such as softplus, which are exponentials only where they are tiny, and the paths to their logs.

        They keep rates and variances positive all over a network. So no quotient reads them, and the trail ends
        where it would cost much: at a recurrence, and at a sum of products.
        """
        fading: set[Node] = set()
        for node in (group[0] for group in self.groups if len(group) == 1):
            operands = self.paths.operands(node)
            if node.op in _FLOORED and not all(operand in fading or operand in self for operand in operands):
                continue
            is_reached = not fading.isdisjoint(operands) and not (is_product(node) and is_sum(node))
            if is_reached or (has_a_tail(node) and node.level > Level.CONSTANT):
                fading.add(node)
        read = (node.args[0] for node in nodes if node.op is ops.LOG)
        return fading & set(postorder(read, lambda node: self.paths.operands(node) if node in fading else ()))

    # ---- The kind of each value ----

    def _kinds(self, counted: Collection[Node]) -> dict[Node, Kind]:
        """With the exponentials that are not `counted` taken for plain values."""
        kinds: dict[Node, Kind] = {}

        def settle(group: Sequence[Node], growing: bool) -> None:
            changed = True
            while changed:
                changed = False
                for node in group:
                    operands = [kinds[operand] for operand in self.paths.operands(node)]
                    kind = node in counted and self._of_an_exponential(node)
                    kind = kind or self._of_an_operation(node, operands, growing)
                    if isinstance(node.op, ops.DelayRead) and len(group) > 1:
                        kind = kind | kinds[node] if growing else kind & kinds[node]
                    changed |= len(group) > 1 and kind != kinds[node]
                    kinds[node] = kind

        for group in self.groups:
            kinds |= dict.fromkeys(group, Kind.PLAIN)
            if len(group) > 1:  # a recurrence first takes on all that reaches it, then loses what ends on the way round
                settle(group, growing=True)
            settle(group, growing=False)
        return kinds

    def _of_an_exponential(self, node: Node) -> Kind:
        kind = Kind.EXPONENTIAL | Kind.OF_DATA if node.level > Level.CALL else Kind.EXPONENTIAL
        if node.level == Level.CONSTANT:
            return Kind.PLAIN
        if is_probability(node) or self.paths.complemented(node):
            return kind | Kind.RECIPROCAL if node in self.quotients else kind
        if self.paths.for_reading or not _is_exponential(node):
            return Kind.PLAIN
        if _has_its_own_scale(unshaped(node.args[-1])):
            return Kind.EXPONENTIAL
        return kind if node.op is not ops.POW and self.signs[node.args[0]] < 0 else _unbounded(kind)

    def _of_an_operation(self, node: Node, operands: Sequence[Kind], growing: bool) -> Kind:
        if isinstance(node.op, ops.DelayRead) and not growing:
            operands = operands[:1]  # a boundary value counts only as far as the series keeps it
        kind = reduce(or_, operands, Kind.PLAIN)
        if not kind or (not growing and self._is_ordinary(node, operands)):
            return Kind.PLAIN
        if isinstance(node.op, ops.DelayRead):
            return kind | Kind.CARRIED
        if divisor(node) and operands[-1]:
            top = operands[0] & ~Kind.RECIPROCAL if node.op is ops.DIV else Kind.PLAIN
            bottom = operands[-1] & (Kind.EXPONENTIAL | Kind.OF_DATA)
            if top and self._is_share(node):
                return top & ~_UNBOUNDED | bottom
            return (top or Kind.RECIPROCAL) | _unbounded(bottom)
        if node.op in (ops.ADD, ops.SUB) and node in self.fed_back:
            is_driven = any(Kind.SIGNAL in term and Kind.CARRIED not in term for term in operands)
            return kind | Kind.DRIVEN if is_driven and Kind.CARRIED in kind else kind
        if is_product(node) and all(operands):
            return kind & ~Kind.RECIPROCAL
        if (is_product(node) or node.op is ops.DIV) and any(map(self._is_activation, _plain_ones(node, operands))):
            return kind | Kind.SIGNAL
        return kind & ~_UNBOUNDED if node.op is ops.MIN and not all(operands) else kind

    def _is_ordinary(self, node: Node, operands: Sequence[Kind]) -> bool:
        """Whether this is a norm of gated activations, or a sum that one term keeps in range."""
        if is_square(node):
            return self._is_gated(operands[0])
        if node.op not in _FLOORED:
            return False
        # In a recurrence, the exponential of a parameter is how a rate or a variance is kept positive.
        recurs = node in self.fed_back and node.level > Level.CALL
        special = Kind.OF_DATA | Kind.CARRIED if recurs else Kind.EXPONENTIAL
        huge = (Kind.HUGE_BY_DATA if recurs or Kind.SIGNAL in kind else Kind.HUGE for kind in operands)
        if any(map(Kind.__contains__, operands, huge)):
            return False
        floors = [(term, kind) for term, kind in zip(node.args, operands, strict=True) if not kind & special]
        if any(Kind.OF_DATA in kind for kind in operands):  # beside such a term, a floor may not be a mask
            return any(self._is_never_zero(term, kind) for term, kind in floors)
        return bool(floors)

    def _is_never_zero(self, term: Node, kind: Kind) -> bool:
        """But by chance."""
        if term.level <= Level.CALL:
            return term in self.trained or not term.shape
        return term in self.trained and not kind

    def _is_gated(self, kind: Kind) -> bool:
        return Kind.SIGNAL in kind and Kind.HUGE_BY_DATA not in kind

    def _is_activation(self, node: Node) -> bool:
        return node in self.trained and node.level > Level.CALL and not self.signs[node]

    def _top_is_among_the_terms(self, quotient: Node) -> bool:
        """As in a softmax or a weighted mean, which are no larger than their values."""
        first, second = (set(postorder([arg], self.paths.operands)) for arg in quotient.args)
        shares = any(_is_exponential(node) or is_probability(node) for node in first & second)
        return shares and any(is_sum(node) for node in (second if quotient.op is ops.DIV else first | second))


def _is_number(node: Node) -> bool:
    return constant(node) is not None or node is ops.LENGTH


def _is_choice(node: Node) -> bool:
    """Whether it may leave a zero in the place of an exponential."""
    is_either = node.op in (ops.RELU, ops.MIN) or isinstance(node.op, ops.Where | ops.Concat | ops.Min)
    return is_either or node.op.pads_with_zeros


def _plain_ones(node: Node, kinds: Sequence[Kind]) -> list[Node]:
    return [arg for arg, kind in zip(node.args, kinds, strict=True) if not kind]


def _unbounded(kind: Kind) -> Kind:
    return kind | (_UNBOUNDED if Kind.OF_DATA in kind else Kind.HUGE)


def _is_exponential(node: Node) -> bool:
    return node.op in (ops.EXP, ops.EXPM1) or has_a_constant_base(node)


def _has_its_own_scale(exponent: Node) -> bool:
    """Whether this is a - max(a, b), or -m for a running maximum m: the author has chosen a scale already."""
    if exponent.op not in (ops.SUB, ops.NEG):
        return False
    scale = _named(argument(unshaped(exponent.args[-1]), ops.STOP_GRAD) or exponent.args[-1])
    if bare(scale).op is not ops.MAX:
        return False
    if exponent.op is ops.SUB:
        return unshaped(exponent.args[0]) in map(unshaped, bare(scale).args)
    earlier = (node.op.delay for node in postorder([scale], lambda n: n.args) if isinstance(node.op, ops.Delayed))
    return isinstance(scale.op, ops.Define) and any(delay.series == scale.op.defined for delay in earlier)


def _named(node: Node) -> Node:
    """The m of m[:, None], through the names that this may have."""
    while isinstance(bare(node).op, ops.Reshape):
        node = bare(node).args[0]
    return node
