"""Reads the subscripts of an `einsum` as NumPy does, and multiplies its operands two at a time."""

import itertools
import re
import string
from collections.abc import Sequence

from rnngen import limits
from rnngen.compiler.ir.graph import Level, Node
from rnngen.compiler.ir.ops.positions import Diagonal
from rnngen.compiler.ir.ops.products import contract, summed_to
from rnngen.compiler.ir.ops.shaping import transpose
from rnngen.compiler.ir.ops.signature import Text, built_in
from rnngen.compiler.ir.types import ShapeError, count, describe

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
_Operand = tuple[Node, str]


@built_in("einsum")
def einsum(subscripts: Text, *operands: Node) -> Node:
    if len(operands) > limits.EINSUM_OPERANDS:
        raise ShapeError(f"this einsum passes the limit of {limits.EINSUM_OPERANDS} operands")
    terms, result = _labels(subscripts, operands)
    lengths = _lengths(terms, operands)
    left = [_without_repeats(value, labels) for value, labels in zip(operands, terms, strict=True)]
    while len(left) > 1:
        first, second = min(itertools.combinations(range(len(left)), 2), key=lambda pair: _cost(left, pair, lengths))
        (b, right), (a, own) = left.pop(second), left.pop(first)
        needed = result + "".join(labels for _, labels in left)
        kept = "".join(label for label in dict.fromkeys(own + right) if label in needed) if left else result
        left.insert(first, (contract(a, own, b, right, kept), kept))
    value, labels = summed_to(*left[0], result)
    return transpose(value, *map(labels.index, result))


def _cost(operands: Sequence[_Operand], pair: tuple[int, int], lengths: dict[str, int]) -> tuple[bool, int]:
    """Weights are not multiplied out ahead of time: factors of low rank would become a full matrix."""
    (a, left), (b, right) = operands[pair[0]], operands[pair[1]]
    return max(a.level, b.level) <= Level.CALL, count(lengths[label] for label in set(left + right))


def _labels(subscripts: str, operands: Sequence[Node]) -> tuple[list[str], str]:
    """Those of each operand and of the result, with a letter for each axis that `...` stands for."""
    inputs, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if not all(_TERM.fullmatch(term) for term in (*terms, result)):
        raise ShapeError(
            'einsum takes a letter for each axis, as in einsum("hkv,hk->hv", S, q), and "..." for the rest'
        )
    if len(terms) != len(operands):
        raise ShapeError(f'einsum "{inputs[:60]}" names {len(terms)} operands, but {len(operands)} are given')
    spare = [value.rank - len(term.replace("...", "")) for term, value in zip(terms, operands, strict=True)]
    for term, value, more in zip(terms, operands, spare, strict=True):
        if more < 0 or (more and "..." not in term):
            raise ShapeError(f'einsum has "{term[:60]}" for {describe(value.shape)}; give it a letter for each axis')
    rest = "".join(letter for letter in string.ascii_letters if letter not in subscripts)[: max(spare)]
    if len(rest) < max(spare):
        raise ShapeError('this einsum leaves no letters for its "..."')
    if not arrow:
        result = "..." + "".join(sorted(label for label in set(inputs) if label.isalpha() and inputs.count(label) == 1))
    if rest and "..." not in result:
        raise ShapeError('the operands of this einsum have axes for "...", so its result needs "..." too')
    for label in result.replace("...", ""):
        if label not in inputs or result.count(label) > 1:
            cause = "twice" if label in inputs else "but no operand has it"
            raise ShapeError(f'the result of this einsum has "{label}" {cause}')
    terms = [term.replace("...", rest[len(rest) - more :]) for term, more in zip(terms, spare, strict=True)]
    return terms, result.replace("...", rest)


def _lengths(terms: Sequence[str], operands: Sequence[Node]) -> dict[str, int]:
    lengths: dict[str, int] = {}
    seen_in: dict[str, Node] = {}
    for labels, value in zip(terms, operands, strict=True):
        for label, n in zip(labels, value.shape, strict=True):
            if n != (own := value.shape[labels.index(label)]):
                raise ShapeError(f'einsum has "{label}" for axes of {own} and of {n} in {describe(value.shape)}')
            if lengths.get(label, 1) == 1:
                lengths[label], seen_in[label] = n, value
            elif n not in (1, lengths[label]):
                raise ShapeError(
                    f'in this einsum "{label}" is {lengths[label]} in {describe(seen_in[label].shape)}, '
                    f"but {n} in {describe(value.shape)}"
                )
    return lengths


def _without_repeats(value: Node, labels: str) -> _Operand:
    for second in reversed(range(len(labels))):
        if (first := labels.index(labels[second])) < second:
            value, labels = Diagonal(first, second)(value), labels[:second] + labels[second + 1 :]
    return value, labels
