"""Which sizes a verdict is for, and how it says so."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from rnngen.compiler.derivation import Adjoint
from rnngen.compiler.derivation.tangents import ForwardMode
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import Delays, reachable
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.ir.sizes import Size, constants_behind, terms_of
from rnngen.compiler.model.graph import Model
from rnngen.compiler.ordering import postorder
from rnngen.compiler.syntax.tree import Expr, names_read, walk
from rnngen.proof.kernel.algebra.polynomial import Poly
from rnngen.proof.kernel.gradients import Gradients
from rnngen.proof.kernel.sizes import AllSizes, DoNotFit, Sizes, factors_of, is_followed

FOR_ALL, AT_THE_DECLARED = "for all sizes", "at the declared sizes"
_BY_POSITION = ("index", "pad", "tril", "triu", "conv")
_DECLARED = (ops.Parameter, ops.Input, ops.OneHot)


class Scope:
    """Gives the sizes for the parts of one model. They are the declared ones if no others can be made to fit.

    The graph was built at the declared sizes. Where a constant's value chose its form, that constant is kept.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.source = model, model.source.with_workings()
        sides = (side for _, *own in model.claims for side in own)
        nodes = reachable([*model.nodes(), *sides], model.delays_with_workings)
        sizes = constants_behind(*(Size({(f,): 1}) for node in nodes for f in factors_of(node)))
        axes = (n for declared in self.source.declarations.values() for n in declared.shape)
        self.lengths = constants_behind(*(n for n in axes if len(terms_of(n)) == 1))  # which are surely at least 1
        parts = walk(*self._values([*self.source.declarations, *self.source.equations]))
        parts += walk(*(side for claim in self.source.claims for side in (claim.left, claim.right)))
        sizes |= constants_behind(*(n for part in parts for n in _arguments(part)))
        values = {name: self.source.equations[name].value.exact for name in self._with_what_they_read(sorted(sizes))}
        self.constants = {name: int(n) for name, n in values.items() if n and n > 0 and n.denominator == 1}

    def of_derivation(
        self, written: Collection[Node], adjoints: Collection[Adjoint], mode: ForwardMode | None = None
    ) -> Sizes:
        delays = {delay: feed for adjoint in adjoints for delay, feed in adjoint.delays.items()}
        kept = (name for part in self._parts([], [*self.source.outputs, "loss"]) for name in _folded_in(part))
        if mode is None:
            return self._sizes(written, [], adjoints, delays, [], kept)
        delays |= mode.model.delays
        return self._sizes(written, mode.model.nodes(), adjoints, delays, list(mode.tangents.items()), kept)

    def of_claim(self, gradients: Gradients, place: int, sides: Sequence[Node], reads_gradients: bool) -> Sizes:
        claim, *typed = self.model.claims[place]
        adjoints = [gradients.adjoint] if gradients.adjoint and reads_gradients else []
        losses = (loss for adjoint in adjoints for loss in adjoint.results.values())
        written = reachable([*typed, *losses], self.model.delays_with_workings)
        parts = self._parts([claim.left, claim.right], ["loss"] * reads_gradients)
        kept = [name for part in parts for name in (*_folded_in(part), *self._deciding(part))]
        nodes, pairs = reachable(sides, gradients.delays), [(sides[0], sides[1])]
        return self._sizes(written, nodes, adjoints, gradients.delays, pairs, [*kept, *map(str, _counted(written))])

    def _sizes(
        self,
        written: Collection[Node],
        derived: list[Node],
        adjoints: Collection[Adjoint],
        delays: Delays,
        pairs: list[tuple[Node, Node]],
        kept: Iterable[str],
    ) -> Sizes:
        derived = derived + [node for adjoint in adjoints for node in nodes_of(adjoint)]
        pairs = pairs + [pair for adjoint in adjoints for pair in adjoint.adjoints.items()]
        numbers = (Size({(f,): 1}) for node in written for f in factors_of(node) if not is_followed(f))
        kept = self._with_what_they_read(sorted({*kept, *constants_behind(*numbers)}))
        try:
            return AllSizes(written, derived, delays, pairs, self.constants, kept)
        except DoNotFit:
            return Sizes()

    def _values(self, names: Iterable[str]) -> list[Expr]:
        return [equation.value for name in names for equation in self.source.equations_of(name)]

    def _parts(self, roots: Sequence[Expr], names: Sequence[str]) -> list[Expr]:
        """All that some expressions and names depend on."""
        read = postorder([*names_read(roots), *names], lambda name: names_read(self._values([name])))
        return walk(*roots, *self._values(read))

    def _with_what_they_read(self, names: Iterable[str]) -> list[str]:
        def read(name: str) -> list[str]:
            return sorted(self.source.equations[name].value.constants) if name in self.source.constants else []

        return postorder(names, read)

    def _deciding(self, part: Expr) -> set[str]:
        """The constants of an axis, of a stride that may be 1, and of a position that may be 0 or change its sign."""
        fixed = [n for name in ("axis", "axes") for n in _whole(part.attr.get(name))] if _is_a_call(part) else []
        positions = list(_arguments(part)) if part.op in _BY_POSITION else []
        slices = [each for each in part.attr if isinstance(each, slice)] if part.op == "index" else []
        if any((each.step or 1) < 0 and each.start is not None and each.start >= 0 for each in slices):
            return set(self.constants)  # its start is moved back if it equals the length, whichever that is
        fixed += [each.step for each in slices if each.step == 1]
        for n in positions:
            factors = (f for product in terms_of(n) for f in product)
            is_of_lengths = not any(f.reads for f in factors) and constants_behind(n) <= self.lengths
            slopes, at_ones = {c > 0 for product, c in terms_of(n).items() if product}, sum(terms_of(n).values())
            if not is_of_lengths or (part.op == "index" and slopes - {at_ones >= 0}):
                fixed.append(n)
        return constants_behind(*fixed)


def _is_a_call(part: Expr) -> bool:
    return isinstance(part.attr, dict)


def _arguments(part: Expr) -> Iterator[int]:
    """The whole numbers that an index or a call was given."""
    return _whole(tuple(part.attr.values()) if _is_a_call(part) else part.attr if part.op == "index" else None)


def _whole(value: object) -> Iterator[int]:
    if isinstance(value, tuple | slice):
        for part in value if isinstance(value, tuple) else (value.start, value.stop, value.step):
            yield from _whole(part)
    elif isinstance(value, int):
        yield value


def _folded_in(part: Expr) -> Collection[str]:
    """The constants that the graph has forgotten: in a delay, a number like `H // 2`, a pick, a loop or a chain."""
    if part.op == "count" and not isinstance(part.attr, Size):
        return [str(part.attr)]
    return part.constants if part.op == "number" or part.exact is None else ()


def nodes_of(adjoint: Adjoint) -> list[Node]:
    """All that its proof may meet, each after its arguments."""
    sides = (side for identity in adjoint.model.identities for side in (identity.left, identity.right))
    roots = [*adjoint.adjoints, *adjoint.adjoints.values(), *adjoint.results.values(), *sides]
    ends = (end for delay, feed in adjoint.delays.items() if delay.adjoint for end in (feed.source, feed.boundary))
    return postorder([*reachable(adjoint.adjoints, adjoint.model.delays), *roots, *ends], lambda node: node.args)


def _counted(nodes: Iterable[Node]) -> Iterator[int]:
    """The lengths, typed as numbers, that a `mean` has made into its divisor."""
    for node in (node for node in nodes if node.op is ops.DIV and isinstance(node.args[1].op, ops.Number | ops.Count)):
        whole = node.args[0].args[0] if isinstance(node.args[0].op, ops.Reshape) else node.args[0]
        if isinstance(whole.op, ops.Sum):
            lengths = (whole.args[0].shape[axis] for axis in whole.op.axes)
            yield from (n for n in lengths if not isinstance(n, Size))


def wording(sizes: Sizes, strict: bool) -> str:
    """If `strict`, one size that is held at its number makes it the declared sizes."""
    if not isinstance(sizes, AllSizes):
        return AT_THE_DECLARED
    typed = sizes.unknowns_of(node for node in sizes.nodes if isinstance(node.op, _DECLARED))
    own = sizes.kept | typed | {v for v in sizes.unknowns_of(sizes.nodes) if not v.attr.isdigit()}
    solved = sorted(((v.attr, value) for v, value in sizes.solved.items() if v in own), key=lambda each: each[0])
    kept = [name for name, value in solved if value.constant is not None]
    # A constant that has to equal a length which is typed as a number cannot be set to anything else.
    is_tied = any(v.attr.isdigit() and value.atoms for v, value in sizes.solved.items())
    if (strict and (kept or is_tied)) or (kept and len(kept) == len(own)):
        return AT_THE_DECLARED
    conditions = [
        f"{_bare(name)} = {_spelled(value)}" for name, value in solved if not name.isdigit() and _is_named(value)
    ]
    if numbers := sorted((name for name in kept if name.isdigit()), key=int):
        conditions.append(f"the length{'s' * (len(numbers) > 1)} {', '.join(numbers)} as typed")
    return FOR_ALL + f" with {' and '.join(conditions)}" * bool(conditions)


def _is_named(value: Poly) -> bool:
    return not any(v.attr.isdigit() for v in value.atoms)


def _bare(name: str) -> str:
    """A quotient's name has brackets around each part."""
    return re.sub(r"\((\w+)\)", r"\1", name)


def _spelled(value: Poly) -> str:
    terms = []
    for monomial, c in value.terms.items():
        names = sorted(
            v.attr if v.attr.isidentifier() else f"({_bare(v.attr)})" for v, e in monomial for _ in range(int(e))
        )
        terms.append(" * ".join([str(c)] * (c != 1 or not names) + names))
    return " + ".join(sorted(terms, key=lambda term: (term[0] in "-0123456789", term))).replace("+ -", "- ")
