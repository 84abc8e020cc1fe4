"""Estimates work, in multiply-adds of the tuned product. Gradients cost in proportion, and so are left out."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.stabilise.association.network import (
    Label,
    Labels,
    has_factors,
    is_contraction,
    is_scaling,
    only_renames,
)
from rnngen.compiler.stabilise.association.parts import has_parts
from rnngen.compiler.stabilise.products import as_contraction

IN_A_LOOP = 6  # one element of elementwise work, whose operands are not reused from registers
# Only a look-up gives a table a gradient of a few rows. So it is wanted even where the classes are few.
_MISSED_LOOK_UP = 1000


class Workload(NamedTuple):
    """The steps of all sequences in a call, and those of one."""

    per_call: int
    per_sequence: int


# A model is compiled for calls of any size. None counts as shorter than this, since it has to pack the weights.
USUAL = Workload(256, 32)
WORKLOADS = USUAL, Workload(16, 4), Workload(4096, 256)


@dataclass(frozen=True, slots=True)
class Cost:
    call: float = 0
    sequence: float = 0
    step: float = 0

    @staticmethod
    def of(work: float, level: Level) -> "Cost":
        return Cost(work * (level <= Level.CALL), work * (level == Level.SEQUENCE), work * (level == Level.STEP))

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.call + other.call, self.sequence + other.sequence, self.step + other.step)

    def __mul__(self, share: float) -> "Cost":
        return Cost(self.call * share, self.sequence * share, self.step * share)

    def per_step(self, workload: Workload) -> float:
        return self.call / workload.per_call + self.sequence / workload.per_sequence + self.step


class Operand(NamedTuple):
    """All that the cost of a product depends on."""

    labels: Labels
    level: Level
    is_one_hot: bool = False
    is_sparse: bool = False  # whether it is made of one-hot vectors


def size(labels: Iterable[Label]) -> int:
    return math.prod(int(label.length) for label in labels)


def product_cost(a: Operand, b: Operand, result: Collection[Label]) -> Cost:
    """It follows the choice of a routine in `schedule/lowering/products.py`."""
    left, right = set(a.labels), set(b.labels)
    terms, written, is_summed = size(left | right), IN_A_LOOP * size(result), bool((left & right).difference(result))
    work: float = terms + written if is_summed and left - right and right - left else IN_A_LOOP * terms
    for weights, other in ((a, b), (b, a)):
        if is_summed and weights.level <= Level.CALL < other.level:
            if set(weights.labels).difference(other.labels):
                work = written if other.is_one_hot else (terms + written) * (_MISSED_LOOK_UP if other.is_sparse else 1)
            elif other.is_one_hot:  # one element is picked, but the gradient has them all
                work /= 2
    return Cost.of(work, max(a.level, b.level))


class Ledger:
    """What each value costs as it is written, with the linear operations that only it needs."""

    def __init__(self, nodes: Sequence[Node], results: Iterable[Node], closed: Collection[Node]) -> None:
        """The values that are `closed` are not to be taken apart."""
        self.closed = closed
        self.spent: dict[Node, Cost] = {}
        self.sparse: set[Node] = set()
        self.structured: set[Node] = set()  # those that hold a product or a diagonal
        self._readers = dict.fromkeys(nodes, 0)
        self._needed = set(results)  # however the products are grouped
        for node in reversed(nodes):
            is_passed_on = node not in self._needed and (has_factors(node) or has_parts(node)) and node not in closed
            for arg in set(node.args):
                self._readers[arg] += 1
                if not (is_passed_on or is_contraction(node)):
                    self._needed.add(arg)

    def share(self, node: Node) -> float:
        """How much of its cost is saved if one of its readers does without it."""
        return 0 if node in self._needed else 1 / self._readers.get(node, 1)

    def operand(self, node: Node, labels: Labels) -> Operand:
        return Operand(labels, node.level, _is_one_hot(node), node in self.sparse)

    def enter(self, node: Node) -> None:
        """After its arguments."""
        if self._is_sparse(node):
            self.sparse.add(node)
        if has_factors(node) or has_parts(node):
            below = (self.spent.get(arg, Cost()) * self.share(arg) for arg in dict.fromkeys(node.args))
            self.spent[node] = sum(below, self._own_cost(node))
            is_outer = node.op is ops.MUL and all(arg.size < node.size for arg in node.args)
            is_product = isinstance(node.op, ops.Diag | ops.Eye | ops.MatrixProduct | ops.Contract)
            if node.rank > 1 and (is_outer or is_product or not self.structured.isdisjoint(node.args)):
                self.structured.add(node)

    def _is_sparse(self, node: Node) -> bool:
        sparse = [arg for arg in node.args if arg in self.sparse and arg.size == node.size]
        if isinstance(node.op, ops.Concat | ops.Pad):
            return has_parts(node) and not self.sparse.isdisjoint(node.args)
        if has_parts(node):
            return bool(sparse) and all(arg in sparse or arg.size == 1 or arg.level <= Level.CALL for arg in node.args)
        if is_scaling(node):
            return len(sparse) == 1 and all(arg in sparse or arg.size == 1 for arg in node.args)
        return bool(sparse) if only_renames(node) or isinstance(node.op, ops.Transpose) else _is_one_hot(node)

    def _own_cost(self, node: Node) -> Cost:
        if isinstance(node.op, ops.MatrixProduct | ops.Contract):
            product, _, _ = as_contraction(node)
            named = {letter: Label(length) for letter, length in product.lengths(*node.args).items() if length > 1}
            a, b, result = (tuple(named[c] for c in own if c in named) for own in (*product.operands, product.result))
            return product_cost(self.operand(node.args[0], a), self.operand(node.args[1], b), result)
        if isinstance(node.op, ops.Sum | ops.Total):  # a sum runs in the loop that makes its terms
            (terms,) = node.args
            is_free = isinstance(node.op, ops.Sum) and (is_scaling(ops.bare(terms)) or terms.size == node.size)
            return Cost.of(IN_A_LOOP * terms.size * (not is_free), terms.level)
        is_free = isinstance(node.op, ops.Define | ops.Reshape | ops.Transpose | ops.Diagonal)
        return Cost.of(IN_A_LOOP * node.size * (not is_free), node.level)


def _is_one_hot(node: Node) -> bool:
    while only_renames(node):
        node = node.args[0]
    return isinstance(node.op, ops.OneHot) and node.rank == 1 and node.size > 1
