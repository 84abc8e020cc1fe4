"""Proves one equation of the chain rule, by unfolding the derived adjoint down to what its readers state it in."""

from collections.abc import Iterable, Mapping
from functools import cache
from itertools import chain

from rnngen.compiler.derivation.algebra import outer_products
from rnngen.compiler.ir.graph import Level, Node
from rnngen.proof.kernel.chain_rule import Obligation
from rnngen.proof.kernel.rules import Goal, Theorem

# A right adjoint cancels against its readers at once. A wrong one never does, and is given up when it has been
# unfolded this many times beyond them, or has grown by this factor.
_SPARE_UNFOLDINGS, _GROWTH = 6, 100
_DEEPEST_RULE = 12  # operations in the term that one reader adds to an adjoint


def discharge(obligation: Obligation, rank: Mapping[Node, int]) -> Theorem | None:
    """`rank` has each node after its arguments."""
    # A sum of outer products is transposed by swapping their factors, and so may not stand in the adjoint as a whole.
    factors = (
        [factor for term in outer_products(node) for factor in term.args] or [node] for node in obligation.operands
    )
    return _in_terms_of(obligation.operands, obligation, rank) or _in_terms_of(chain(*factors), obligation, rank)


def _in_terms_of(nodes: Iterable[Node], obligation: Obligation, rank: Mapping[Node, int]) -> Theorem | None:
    goal, notation = Goal.of(obligation.statement), obligation.statement.notation
    operands = {cut for node in nodes for cut in notation.spell(node).arrays}

    @cache
    def follows(node: Node, depth: int) -> bool:
        """Whether a node is computed from operands alone, as in y = f(a) with a and y both operands."""
        if node.level == Level.CONSTANT:
            return True
        return depth > 0 and bool(node.args) and all(arg in operands or follows(arg, depth - 1) for arg in node.args)

    spare, room, stuck = _SPARE_UNFOLDINGS, _GROWTH * (1 + len(goal.left.terms)), set[Node]()
    while len(goal.left.terms) <= room:
        cuts = [node for node in goal.left.arrays - stuck if notation.can_unfold(node)]
        choices = [node for node in cuts if node not in operands] if spare == _SPARE_UNFOLDINGS else []
        if not choices:
            if isinstance(found := goal.closed(), Theorem):
                return found
            choices = [node for node in cuts if follows(node, _DEEPEST_RULE)]
        if not choices:
            choices, spare = cuts, spare - 1
            if not cuts or spare < 0:
                break
        stuck.add(latest := max(choices, key=rank.__getitem__))
        goal = goal.unfolded([latest])
        stuck &= goal.left.arrays
    return None
