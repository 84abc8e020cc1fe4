"""Proves that a total over forward sensitivities is a gradient, as in real-time recurrent learning.

If P is the derivative of a series h by a parameter, then the total of grad(h) * (P - its definition) is zero. Added to
the goal, it makes the terms that hold P cancel by the adjoint's recurrence, and the rest are the gradient as derived.
Which h goes with which P, along which axes, is found by least squares on a sample.
"""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from rnngen.compiler.ir.delays import delay_of, dependencies, reachable
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ordering import downstream
from rnngen.proof.kernel.algebra.binders import fresh
from rnngen.proof.kernel.algebra.indices import summed
from rnngen.proof.kernel.algebra.integers import between
from rnngen.proof.kernel.algebra.polynomial import ONE, ZERO, Poly
from rnngen.proof.kernel.notation import element
from rnngen.proof.kernel.rules import Goal, Statement, Theorem
from rnngen.proof.search.cuts import cuts_in
from rnngen.proof.search.unfolding import Search

_MOST_PAIRINGS = 200
_FEW = 8  # elements of a claim that may each have a sensitivity of its own


def prove_by_sensitivities(
    search: Search, goal: Goal, shape: Sequence[int], own: Collection[Node], adjoints: Sequence[Node]
) -> Theorem | None:
    """`own` are the nodes of the goal that neither the loss nor its gradients need."""
    delays, order = search.notation.delays or {}, search.order
    if not any(order[node].recurs and order[node].direction > 0 for node in own):
        return None
    goal = search.with_running_sums(search.unfolded_while(goal, [node for node in own if node.level < Level.STEP]))
    own = set(own).intersection(reachable(goal.left.arrays, delays))
    reads = (delay for node in own if order[node].recurs and (delay := delay_of(node)) and delay.offset < 0)
    carried = sorted({delays[delay].source for delay in reads}, key=order.__getitem__)
    if not carried or all(any(each.node is P for each in search.lemmas) for P in carried):
        return None
    through = downstream(carried, own, lambda node: dependencies(node, delays)).difference(carried)
    goal = search.unfolded_while(goal, through)
    pairings = (each for P in carried for g in adjoints for each in _pairings(search, P, g, shape))
    zeros = []
    for P, product in itertools.islice(pairings, _MOST_PAIRINGS):
        start = Goal.of(Statement(search.notation, product, goal.statement.facts))
        zeros.append((P, search.unfolded_while(start.unfolded([P]), through).so_far()))
    for multiple, (P, zero) in zip(_multiples(search, goal, carried, zeros), zeros, strict=True):
        if multiple:
            assert zero.source
            start = Goal.of(replace(zero.source, difference=zero.source.difference * multiple))
            goal = goal.minus(search.unfolded_while(start.unfolded([P]), through).so_far())
    part = Poly({m: c for m, c in goal.left.terms.items() if any(not v.arrays.isdisjoint(carried) for v, _ in m)})
    cancelled = replace(search, kept=carried).prove(Goal.of(replace(goal.statement, difference=part)))
    return cancelled and search.prove(goal.minus(cancelled))


def _pairings(search: Search, P: Node, g: Node, shape: Sequence[int]) -> Iterator[tuple[Node, Poly]]:
    """Totals of g * P. Each axis of g runs along one of P, which is summed unless it is also one of the claim's."""
    notation, length = search.notation, search.notation.sizes.length

    def placings(lengths: Sequence[int]) -> Iterator[dict[int, int]]:
        """For each axis of P that one of these runs along, which."""
        axes = [axis for axis, n in enumerate(lengths) if n > 1]
        for places in itertools.permutations(range(P.rank), len(axes)):
            if all(length(P.shape[place]) == length(lengths[axis]) for place, axis in zip(places, axes, strict=True)):
                yield dict(zip(places, axes, strict=True))

    claims = [(placing, ONE) for placing in placings(shape)]
    if len(shape) == 1 and (n := length(shape[0]).constant) is not None and 1 < n <= _FEW:
        claims += [({}, between(Poly.of(k), Poly.of(element(0)), Poly.of(k))) for k in range(int(n))]
    inner = fresh(1 << 2 + len(shape), P.rank)
    for of_g, (of_claim, guard) in itertools.product(placings(g.shape), claims):
        if all(place in of_g or place in of_claim or n == 1 for place, n in enumerate(P.shape)):
            indices = [Poly.of(element(of_claim[place]) if place in of_claim else v) for place, v in enumerate(inner)]
            along = {axis: indices[place] for place, axis in of_g.items()}
            product = notation.read(P, indices) * notation.read(g, [along.get(axis, ZERO) for axis in range(g.rank)])
            for place in (place for place in of_g if place not in of_claim):
                product = summed([inner[place]], notation.within(inner[place], P.shape[place]) * product)
            yield P, guard * notation.summed_over(Level.STEP, product)


def _multiples(
    search: Search, goal: Goal, carried: Collection[Node], zeros: Sequence[tuple[Node, Theorem]]
) -> list[Fraction]:
    """Of the zeros, whose sum equals the goal whatever the sensitivities are. It takes the earliest that will do."""
    polys = [goal.left, *(zero.statement.difference for _, zero in zeros)]
    disturbed = {cut for u in polys for cut in cuts_in(u) if cut.node in carried}
    seeds = range(1 + len(zeros) // 4)
    values = [[search.guide.evaluate(u, goal.statement.facts, disturbed, seed)[0] for u in polys] for seed in seeds]
    table = np.concatenate([np.stack(np.broadcast_arrays(*own), -1).reshape(-1, len(polys)) for own in values])
    table = table[np.isfinite(table).all(1)]
    chosen: list[int] = []
    for column in range(1, len(polys)) if len(table) else ():
        if np.linalg.matrix_rank(table[:, [*chosen, column]], 1e-9 * abs(table).max()) > len(chosen):
            chosen.append(column)
    found = (
        dict(zip(chosen, np.linalg.lstsq(table[:, chosen], table[:, 0], rcond=None)[0], strict=True)) if chosen else {}
    )
    return [Fraction(float(found.get(column, 0))).limit_denominator(1000) for column in range(1, len(polys))]
