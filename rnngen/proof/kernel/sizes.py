"""The sizes that a proof is for: all at which the shapes of some nodes fit together, or else the declared ones.

Each constant of the file that gives a length is an unknown, and so is each length that is typed as a number. Lengths
that must agree remove unknowns, and ranges that must exist become facts. The declared sizes satisfy all of these, so
what is proved here holds at them.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delays, delay_of
from rnngen.compiler.ir.graph import Node, with_expressions
from rnngen.compiler.ir.sizes import Factor, Size, terms_of
from rnngen.compiler.ir.types import squeeze
from rnngen.proof.kernel.algebra.indices import at
from rnngen.proof.kernel.algebra.integers import Facts, linear_in
from rnngen.proof.kernel.algebra.polynomial import Atom, Poly, atom, product

Pair = tuple[int, int]  # two lengths
_BY_POSITION = (ops.Slice, ops.Pad, ops.Concat, ops.Repeat, ops.SumRuns)


class DoNotFit(Exception):
    """The declared sizes break what was taken to hold of all, as when one number stands for two lengths."""


def unknown(name: str) -> Atom:
    return atom("size", (), name)


class Sizes:
    """The declared sizes."""

    def __init__(self) -> None:
        self.declared: dict[Atom, int] = {}  # each unknown's value in the file
        self.solved: dict[Atom, Poly] = {}  # in terms of those that are left
        self.quotients: dict[Atom, tuple[int, int]] = {}
        self.kept: set[Atom] = set()  # as declared, because the graph holds a number that came from them
        self.facts = Facts()
        self._known: dict[object, Poly] = {}

    @property
    def key(self) -> object:
        """The same for equal accounts of the sizes."""
        return frozenset(self.declared), frozenset(self.solved.items()), frozenset(self.facts.rows)

    def number(self, n: int) -> Poly:
        """A position, a stride or a count. One that was typed as a number is that number."""
        if not isinstance(n, Size) or not self.declared:
            return Poly.of(int(n))
        if (key := with_expressions(n)) not in self._known:
            parts = terms_of(n).items()
            self._known[key] = Poly.sum(product(map(self._factor, own)) * c for own, c in parts)
        return self._known[key]

    def _factor(self, factor: Factor) -> Poly:
        return self.named(factor.text, factor.value) if is_followed(factor) else Poly.of(factor.value)

    def length(self, n: int) -> Poly:
        return self.number(n) if isinstance(n, Size) else self.named(str(n), n)

    def shape(self, node: Node) -> tuple[Poly, ...]:
        return tuple(map(self.length, node.shape))

    def named(self, name: str, value: int) -> Poly:
        v = unknown(name)
        return self.solved.get(v, Poly.of(v)) if v in self.declared else Poly.of(int(value))

    def constant(self, name: str) -> Poly | None:
        """A constant of the file that is a size is that size wherever it is used as a number."""
        return self.named(name, 0) if unknown(name) in self.declared else None

    def unknowns_of(self, nodes: Iterable[Node]) -> set[Atom]:
        """Those that the nodes are written in, solved or not."""
        names = set()
        for node in nodes:
            names |= {f.text for f in factors_of(node)} | {str(n) for n in node.shape if not isinstance(n, Size)}
            names |= {node.op.defined} if isinstance(node.op, ops.Define) else set()
        return self.declared.keys() & map(unknown, names)


class AllSizes(Sizes):
    """For `written` nodes and those `derived` from them. `pairs` of nodes meet too.

    `constants` are the file's sizes, whether or not these nodes have them. Some unknowns are `kept` as declared.
    """

    def __init__(
        self,
        written: Collection[Node],
        derived: Collection[Node],
        delays: Delays,
        pairs: Iterable[tuple[Node, Node]],
        constants: Mapping[str, int],
        kept: Iterable[str],
    ) -> None:
        super().__init__()
        self.nodes = nodes = [*written, *derived]
        self.declared = {unknown(name): value for name, value in constants.items()}
        for node in nodes:
            self.declared |= {unknown(str(n)): n for n in node.shape if not isinstance(n, Size) and n > 1}
            for f in filter(is_followed, factors_of(node)):
                self.declared[unknown(f.text)] = f.value
                self.quotients |= {unknown(f.text): f.quotient} if f.quotient else {}
        self.kept = self.declared.keys() & map(unknown, kept)
        self._keep([*self.kept, *(unknown(str(n)) for node in nodes for n in _fixed_by(node))])
        reads = ((node, delays[delay]) for node in nodes if (delay := delay_of(node)) and delay in delays)
        pairs = [*pairs, *((node, end) for node, feed in reads for end in (feed.source, feed.boundary))]
        agreeing = [pair for node in nodes for pair in _agreeing(node)] + [p for a, b in pairs for p in _meeting(a, b)]
        for a, b in {with_expressions(pair): pair for pair in agreeing}.values():
            self._solve(self.length(a) - self.length(b))
        for node in (node for node in nodes if isinstance(node.op, ops.Reshape)):
            self._solve(product(self.shape(node)) - product(self.shape(node.args[0])))
        rows = dict.fromkeys([*self._ranges(written), *self._roundings()])
        if any(self._as_declared(row) < 0 for row in rows):
            raise DoNotFit
        self.facts = Facts(row for row in rows if not Facts().implies(row))

    def _as_declared(self, u: Poly) -> int:
        return int(at(u, {v: Poly.of(self.declared[v]) for v in u.atoms}).offset)

    def _keep(self, unknowns: Iterable[Atom]) -> None:
        for v in unknowns:
            if v in self.declared and v not in self.solved:
                self._eliminate(v, Poly.of(self.declared[v]))

    def _eliminate(self, v: Atom, value: Poly) -> None:
        self.solved = {w: at(u, {v: value}) for w, u in self.solved.items()} | {v: value}
        self._known.clear()

    def _solve(self, difference: Poly) -> None:
        if self._as_declared(difference):
            raise DoNotFit
        for v in sorted(difference.atoms, key=lambda v: (v.attr.isidentifier(), v in self.quotients, v.attr)):
            if (line := linear_in(difference, v)) and line[0].constant in (1, -1):
                return self._eliminate(v, -line[0] * line[1])
        self._keep(difference.atoms)

    def _ranges(self, nodes: Iterable[Node]) -> Iterator[Poly]:
        for node in nodes:
            yield from (n - 1 for n in self.shape(node))
            if isinstance(op := node.op, ops.Slice | ops.Pad):
                part, whole = (node, node.args[0]) if isinstance(op, ops.Slice) else (node.args[0], node)
                start, n = self.number(op.start), self.length(part.shape[op.axis])
                for end in (start, start + self.number(op.step) * (n - 1)):
                    yield from (end, self.length(whole.shape[op.axis]) - 1 - end)

    def _roundings(self) -> Iterator[Poly]:
        yield from (value - 1 for value in self.solved.values())
        for v, parts in self.quotients.items():
            q, (top, bottom) = self.solved.get(v, Poly.of(v)), map(self.number, parts)
            yield from (top - bottom * q, bottom * q + bottom - 1 - top)


def is_followed(factor: Factor) -> bool:
    """Whether it is an unknown. Any other stays at its value: it is not positive, or its text need not identify it."""
    parts = (inner for part in factor.quotient or () for inner in _factors(part))
    return factor.value > 0 and (factor.is_name or (factor.quotient is not None and all(map(is_followed, parts))))


def factors_of(node: Node) -> list[Factor]:
    """What its shape and its attributes are written in."""
    numbers = _whole_numbers((node.shape, *node.op.attributes.values()))
    return [factor for n in numbers for factor in _factors(n)]


def _whole_numbers(value: object) -> Iterator[int]:
    if isinstance(value, tuple):
        yield from (n for part in value for n in _whole_numbers(part))
    elif isinstance(value, Size):
        yield value


def _factors(n: int) -> Iterator[Factor]:
    for factor in (factor for own in terms_of(n) for factor in own):
        yield factor
        yield from (inner for part in factor.quotient or () for inner in _factors(part))


def _fixed_by(node: Node) -> Iterator[int]:
    """Lengths typed as numbers that positions were worked out from, as 63 is for `v[-1]`."""
    parts = (node, *node.args)
    if isinstance(op := node.op, _BY_POSITION):
        lengths: Iterable[int] = (part.shape[op.axis] for part in parts)
    elif isinstance(op, ops.Convolution) or (
        isinstance(op, ops.Reshape) and not _same_axes(node.shape, parts[1].shape)
    ):
        lengths = (n for part in parts for n in part.shape)
    else:
        lengths = ()
    return (n for n in lengths if not isinstance(n, Size))


def _same_axes(a: Sequence[int], b: Sequence[int]) -> bool:
    return squeeze(tuple(a)) == squeeze(tuple(b))


def _meeting(a: Node, b: Node) -> Iterator[Pair]:
    if a.rank == b.rank:
        yield from ((m, n) for m, n in zip(a.shape, b.shape, strict=True) if m == n)


def _agreeing(node: Node) -> Iterator[Pair]:
    """An axis of length 1 is broadcast, so it has to stay at 1."""
    yield from ((n, 1) for n in node.shape if n == 1)
    match op := node.op:
        case ops.Elementwise() | ops.Broadcast():
            yield from (pair for arg in node.args for pair in _meeting(arg, node))
        case ops.Concat(axis):
            yield from (
                p for arg in node.args for k, p in enumerate(zip(arg.shape, node.shape, strict=True)) if k != axis
            )
        case ops.MatMul():
            yield node.args[0].shape[1], node.args[1].shape[0]
        case ops.Contract(left, right):
            a, b = node.args
            yield from (
                (a.shape[left.index(label)], n) for label, n in zip(right, b.shape, strict=True) if label in left
            )
        case ops.MatrixFunction():
            matrices, *right_side = node.args
            yield matrices.shape[-2], matrices.shape[-1]
            yield from (pair for b in right_side for pair in zip(matrices.shape[:-1], b.shape, strict=False))
        case ops.Diagonal(first, second):
            yield node.args[0].shape[first], node.args[0].shape[second]
        case ops.SumRuns(axis, n):
            yield node.args[0].shape[axis], math.prod((node.shape[axis], n))
        case ops.Convolution():
            yield op.shapes[ops.Part.IMAGE][0], op.shapes[ops.Part.KERNEL][1] * op.groups
            for part, arg in zip(op.operands, node.args, strict=True):
                yield from zip(op.shapes[part], arg.shape, strict=True)
