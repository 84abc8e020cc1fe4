"""Reads a value as an einsum of many factors, in which the order of the products is still open.

`W @ diag(g) @ h` and `(W * g[None, :]) @ h` are both the sum over j of W[i, j] * g[j] * h[j].
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ir.types import squeeze
from rnngen.compiler.stabilise.products import as_contraction

_MOST_FACTORS = 6  # the search takes three times as long for each one more


@dataclass(frozen=True, eq=False)
class Label:
    length: int


Labels = tuple[Label, ...]  # one for each axis that is longer than 1; one that comes twice marks a diagonal


class Labelled(NamedTuple):
    node: Node
    labels: Labels


def labelled(node: Node) -> Labelled:
    return Labelled(node, tuple(map(Label, squeeze(node.shape))))


def is_contraction(node: Node) -> bool:
    return isinstance(node.op, ops.MatrixProduct | ops.Contract | ops.Sum | ops.Diagonal)


def only_renames(node: Node) -> bool:
    """Whether this is its argument under a name, or with other axes of length 1."""
    is_same = isinstance(node.op, ops.Define | ops.Reshape) and squeeze(node.shape) == squeeze(node.args[0].shape)
    return is_same and node.level == node.args[0].level


def is_scaling(node: Node) -> bool:
    return node.op in (ops.MUL, ops.NEG) or (node.op is ops.DIV and node.args[1].size < node.size == node.args[0].size)


def has_factors(node: Node) -> bool:
    is_layout = isinstance(node.op, ops.Diag | ops.Eye | ops.Transpose)
    return is_layout or is_contraction(node) or is_scaling(node) or only_renames(node)


@dataclass(eq=False)
class Term:
    """A value as it is written, and the factors that it is made of, as bits."""

    node: Node
    labels: Labels
    user: "Term | None"
    factors: int = 0


class Network:
    """`opens` says which of the values that have factors are to be taken apart, given the term that reads it."""

    def __init__(self, root: Labelled, opens: Callable[[Term], bool]) -> None:
        self.terms: list[Term] = []  # each before those that it reads
        self.factors: list[Term] = []
        self._merged: dict[Label, Label] = {}
        waiting = deque([Term(*root, None)])
        while waiting:
            self.terms.append(term := waiting.popleft())
            has_room = len(self.factors) + len(waiting) + len(term.node.args) <= _MOST_FACTORS
            if has_room and has_factors(term.node) and opens(term):
                waiting += (Term(*factor, term) for factor in self._operands(term.node, term.labels))
            else:
                self.factors.append(term)
        for term in self.terms:
            term.labels = self.merged(term.labels)
        for factor in [factor for factor in self.factors if ops.constant(factor.node) == 1]:
            elsewhere = {label for other in self.factors if other is not factor for label in other.labels}
            if elsewhere and elsewhere.issuperset(factor.labels):
                self.factors.remove(factor)
        for bit, factor in enumerate(self.factors):
            factor.factors = 1 << bit
        for term in reversed(self.terms):
            if term.user:
                term.user.factors |= term.factors

    def merged(self, labels: Iterable[Label]) -> Labels:
        """With one label for the two axes of each diagonal matrix."""
        return tuple(self.merged([self._merged[label]])[0] if label in self._merged else label for label in labels)

    def _operands(self, node: Node, labels: Labels) -> list[Labelled]:
        long = iter(labels)
        axes = [next(long) if length > 1 else Label(1) for length in node.shape]

        def along(arg: Node, own: Iterable[Label]) -> Labelled:
            return Labelled(arg, tuple(label for label, length in zip(own, arg.shape, strict=False) if length > 1))

        match node.op:
            case ops.MatrixProduct() | ops.Contract():
                product, _, _ = as_contraction(node)
                named = {letter: Label(length) for letter, length in product.lengths(*node.args).items()}
                named |= zip(product.result, axes, strict=True)
                pairs = zip(node.args, product.operands, strict=True)
                return [along(arg, map(named.__getitem__, own)) for arg, own in pairs]
            case ops.Sum(summed):
                for axis in summed:
                    axes.insert(axis, Label(node.args[0].shape[axis]))
            case ops.Transpose(order):
                axes = [axes[order.index(axis)] for axis in range(node.rank)]
            case ops.Diagonal(first, second):
                axes.insert(second, axes[first])
            case ops.Diag(first, second):
                self._merge(axes[first], axes.pop(second))
            case ops.Eye(n):
                self._merge(*axes)
                return [along(ops.broadcast(ops.ONE, (n,)), axes)]
            case ops.NEG:
                return [Labelled(node.args[0], labels), Labelled(ops.number(-1), ())]
            case ops.DIV:
                return [along(node.args[0], axes), along(ops.DIV(ops.ONE, node.args[1]), axes)]
            case ops.Define() | ops.Reshape():
                return [Labelled(node.args[0], labels)]
        return [along(arg, axes) for arg in node.args]

    def _merge(self, *pair: Label) -> None:
        first, second = self.merged(pair)
        if first is not second:
            self._merged[second] = first


def arranged(value: Labelled, wanted: Labels) -> Node:
    """With these axes and no others. It takes a diagonal, sums, transposes and makes a diagonal matrix, as needed."""
    node, labels = ops.reshape(value.node, squeeze(value.node.shape)), list(value.labels)
    for axis in reversed(range(len(labels))):
        if (first := labels.index(labels[axis])) < axis:
            node = ops.Diagonal(first, axis)(node)
            del labels[axis]
    node = ops.add_up(node, tuple(axis for axis, label in enumerate(labels) if label not in wanted))
    labels = [label for label in labels if label in wanted]
    node = ops.transpose(node, *map(labels.index, dict.fromkeys(wanted)))
    for axis, label in enumerate(wanted):
        if (first := wanted.index(label)) < axis:
            node = ops.Diag(first, axis)(node)
    return node
