"""Finds the cheapest way to multiply out a network: each set of factors, from the cheapest ways for its two halves.

A factor that has parts may also be multiplied part by part, and each such product is a network again.
"""

import string
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.types import Shape, squeeze
from rnngen.compiler.stabilise.association import costs
from rnngen.compiler.stabilise.association.costs import IN_A_LOOP, Cost, Ledger, Operand, Workload, product_cost, size
from rnngen.compiler.stabilise.association.network import (
    Label,
    Labelled,
    Labels,
    Network,
    Term,
    arranged,
    is_scaling,
    labelled,
)
from rnngen.compiler.stabilise.association.parts import has_parts, parts_of

_MARGIN = 0.2  # of the written cost: the least that another order must save, and the most that it may ever lose
_MOST_PRODUCTS = 20_000  # that are tried for one value; after that no more sums are taken apart
_RULED_OUT = Cost(step=1e30)
_DEEPEST = 24  # sums inside products inside sums


class _Way(NamedTuple):
    """One way to compute a value. Its labels are distinct."""

    operand: Operand
    cost: Cost
    build: Callable[[Labels], Node]  # with its axes in this order
    whole: Labelled | None = None  # if it is a factor whose parts may be multiplied one by one

    @property
    def labels(self) -> Labels:
        return self.operand.labels


def regrouped(node: Node, ledger: Ledger) -> tuple[Node, Cost] | None:
    """An equal value and its cost, if there is one that is clearly cheaper, and not much dearer for any call."""
    root = labelled(node)
    network = _network(root, ledger)
    if node in ledger.closed and len(network.factors) > 2:
        return None
    written, shares = ledger.spent[node], _shares(network, ledger, 1)
    fixed = sum((ledger.spent.get(term.node, Cost()) * shares[term] for term in network.factors), Cost())

    def gain(cost: Cost, workload: Workload) -> float:
        """Relative to the work that depends on the order."""
        before = written.per_step(workload)
        return (before - cost.per_step(workload)) / max(before - fixed.per_step(workload), before / 100, 1e-9)

    for workload in costs.WORKLOADS:
        way = _Search(ledger, workload).best(network, shares, None, root.labels)
        if gain(way.cost, costs.USUAL) >= _MARGIN and all(gain(way.cost, w) >= -_MARGIN for w in costs.WORKLOADS):
            return ops.reshape(way.build(root.labels), node.shape), way.cost
        if workload is costs.USUAL and gain(way.cost, workload) < _MARGIN:
            break
    return None


def _network(root: Labelled, ledger: Ledger, is_part: bool = False) -> Network:
    def opens(term: Term) -> bool:
        if term.user is None and not is_part:
            return True
        if term.node in ledger.closed or not (term.labels or term.user is None):
            return False
        # To scale a dense vector costs no more than to read it.
        return not is_scaling(term.node) or len(term.labels) > 1 or term.node in ledger.sparse or _is_dot(term)

    return Network(root, opens)


def _is_dot(term: Term) -> bool:
    is_summed = term.user is not None and isinstance(term.user.node.op, ops.Sum)
    return is_summed and term.node.op is ops.MUL and all(arg.size > 1 for arg in term.node.args)


def _shares(network: Network, ledger: Ledger, of_root: float) -> dict[Term, float]:
    """How much of each term's cost falls to the network."""
    shares: dict[Term, float] = {}
    for term in network.terms:
        if term.user is None:
            shares[term] = of_root
        else:
            is_square = term.user.node.args.count(term.node) == 2
            shares[term] = shares[term.user] * ledger.share(term.node) / (1 + is_square)
    return shares


class _Search:
    def __init__(self, ledger: Ledger, workload: Workload) -> None:
        self.ledger, self.workload = ledger, workload
        self.tried = self.depth = 0
        self.shares: dict[Labelled, float] = {}  # of the factors that have parts

    def best(self, network: Network, shares: dict[Term, float], other: _Way | None, result: Labels) -> _Way:
        """The product of all factors, and of `other`, summed to the `result`."""
        merged = network.merged(result)
        leaves = [self.as_written(term, shares[term]) for term in network.factors]
        leaves += [_relabelled(other, network.merged(other.labels))] if other else []
        everything = (1 << len(leaves)) - 1
        held = [set[Label]()]
        for leaf in leaves:
            held += [labels.union(leaf.labels) for labels in held]
        ways: dict[int, _Way] = {}
        for chosen in range(1, everything + 1):
            kept = held[chosen] & held[everything ^ chosen].union(merged)
            if chosen.bit_count() == 1:
                ways[chosen] = _reduced(leaves[chosen.bit_length() - 1], kept)
                continue
            # A value that something else needs anyway is free.
            known = (t for t in network.terms if t.factors == chosen and len(t.labels) == len(kept))
            options = [self.as_written(term, shares[term]) for term in known if kept == set(term.labels)]
            half = chosen
            while (half := (half - 1) & chosen) > chosen ^ half:
                options += self.products(ways[chosen ^ half], ways[half], kept)
            ways[chosen] = min(options, key=lambda way: way.cost.per_step(self.workload))
        return _as_result(ways[everything], merged, result)

    def as_written(self, term: Term, share: float) -> _Way:
        value, ledger = Labelled(term.node, term.labels), self.ledger
        labels = tuple(dict.fromkeys(term.labels))
        is_split = has_parts(term.node) and (term.node in ledger.sparse or term.node in ledger.structured)
        self.shares[value] = share
        cost = ledger.spent.get(term.node, Cost()) * share
        whole = value if is_split and labels == term.labels else None
        return _Way(ledger.operand(term.node, labels), cost, lambda order: arranged(value, order), whole)

    def products(self, a: _Way, b: _Way, kept: set[Label]) -> Iterator[_Way]:
        self.tried += 1
        way = _product(a, b, kept)
        if way.operand.level <= Level.CALL and size(kept) > max(size(a.labels), size(b.labels)):
            # Weights are not multiplied out into more weights, unless the file does that.
            way = way._replace(cost=way.cost + _RULED_OUT)
        yield way
        for first, other in ((a, b), (b, a)):
            if first.whole and self.distributes(first.whole, other, kept):
                self.depth += 1
                yield self.part_by_part(first.whole, other, way.operand)
                self.depth -= 1

    def distributes(self, whole: Labelled, other: _Way, kept: set[Label]) -> bool:
        if isinstance(whole.node.op, ops.Total) and other.operand.level > Level.CALL:
            return False
        is_summed = not kept.issuperset(set(whole.labels).intersection(other.labels))
        return is_summed and self.tried < _MOST_PRODUCTS and self.depth < _DEEPEST

    def part_by_part(self, whole: Labelled, other: _Way, result: Operand) -> _Way:
        parts, share = parts_of(whole.node), self.shares[whole]
        axis = parts.axis
        place = len(squeeze(whole.node.shape[:axis]))
        cut = None if axis is None else whole.labels[place]
        lengths = [0 if axis is None else part.shape[axis] for part in parts.nodes]
        once = cache(other.build)
        cost = other.cost
        other = _Way(other.operand, Cost(), once)
        builds: list[Callable[[], Node]] = []
        for part, start, length in zip(parts.nodes, accumulate(lengths, initial=0), lengths, strict=False):
            piece = (Label(length),) * (length > 1)
            labels = _replaced(result.labels, cut, piece)
            shape = tuple(length if label is cut else label.length for label in result.labels)
            if ops.constant(part) == 0:
                builds.append(_built(None, shape))
                continue
            network = _network(Labelled(part, _replaced(whole.labels, cut, piece)), self.ledger, is_part=True)
            shares = _shares(network, self.ledger, share * self.ledger.share(part))
            way = self.best(network, shares, _sliced(other, cut, piece, start, length), labels)
            cost += way.cost + Cost.of(IN_A_LOOP * size(labels), max(way.operand.level, result.level))
            builds.append(_built(way, shape))

        def build(order: Labels) -> Node:
            products = [each() for each in builds]
            joined = ops.concat(products, result.labels.index(cut)) if cut in result.labels else parts.join(products)
            return arranged(Labelled(joined, result.labels), order)

        return _Way(result, cost, build)


def _built(way: _Way | None, shape: Shape) -> Callable[[], Node]:
    return lambda: ops.reshape(way.build(way.labels), shape) if way else ops.zeros(shape)


def _product(a: _Way, b: _Way, kept: set[Label]) -> _Way:
    larger, smaller = (a, b) if size(a.labels) >= size(b.labels) else (b, a)
    # The smaller one's own axes take the place of the first that is summed, as in a product of matrices.
    own = tuple(label for label in smaller.labels if label not in larger.labels)
    place = next((place for place, label in enumerate(larger.labels) if label not in kept), len(larger.labels))
    labels = tuple(label for label in (*larger.labels[:place], *own, *larger.labels[place:]) if label in kept)

    def build(order: Labels) -> Node:
        if not smaller.labels or set(a.labels) == set(b.labels):
            factors = (way.build(larger.labels if way.labels else ()) for way in (a, b))
            return arranged(Labelled(ops.MUL(*factors), larger.labels), order)
        letters = dict(zip(dict.fromkeys(a.labels + b.labels), string.ascii_letters, strict=False))
        left, right, result = ("".join(map(letters.__getitem__, each)) for each in (a.labels, b.labels, order))
        return ops.Contract(left, right, result)(a.build(a.labels), b.build(b.labels))

    level, is_sparse = max(a.operand.level, b.operand.level), larger.operand.is_sparse and not smaller.labels
    cost = a.cost + b.cost + product_cost(a.operand, b.operand, kept)
    return _Way(Operand(labels, level, is_sparse=is_sparse), cost, build)


def _reduced(way: _Way, kept: set[Label]) -> _Way:
    """Summed over the labels that no other factor has."""
    if kept.issuperset(way.labels):
        return way
    operand = Operand(tuple(label for label in way.labels if label in kept), way.operand.level)
    cost = way.cost + Cost.of(IN_A_LOOP * size(way.labels), operand.level)
    return _Way(operand, cost, lambda order: arranged(Labelled(way.build(way.labels), way.labels), order))


def _relabelled(way: _Way, labels: Labels) -> _Way:
    """Where two of its axes get one label, it is its diagonal."""
    if labels == way.labels:
        return way
    operand = way.operand._replace(labels=tuple(dict.fromkeys(labels)))
    return _Way(operand, way.cost, lambda order: arranged(Labelled(way.build(way.labels), labels), order))


def _as_result(way: _Way, merged: Labels, result: Labels) -> _Way:
    """Where two axes of the result have been merged, it is a diagonal matrix."""
    distinct = tuple(dict.fromkeys(merged))

    def build(order: Labels) -> Node:
        return arranged(Labelled(arranged(Labelled(way.build(distinct), distinct), merged), result), order)

    cost = way.cost + Cost.of(IN_A_LOOP * size(result) * (distinct != merged), way.operand.level)
    return _Way(way.operand._replace(labels=result), cost, build)


def _replaced(labels: Sequence[Label], cut: Label | None, piece: Labels) -> Labels:
    return tuple(new for label in labels for new in (piece if label is cut else (label,)))


def _sliced(way: _Way, cut: Label | None, piece: Labels, start: int, length: int) -> _Way:
    """What meets one piece of a concat."""
    if cut not in way.labels:
        return way
    labels = _replaced(way.labels, cut, piece)

    def build(order: Labels) -> Node:
        part = ops.take(way.build(way.labels), way.labels.index(cut), start, start + length)
        return arranged(Labelled(part, labels), order)

    return _Way(Operand(labels, way.operand.level), way.cost, build)
