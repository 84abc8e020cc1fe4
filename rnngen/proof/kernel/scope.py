"""Which sizes a verdict is for, and how it says so."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Sequence

from rnngen.derivation import Adjoint
from rnngen.ir import ops
from rnngen.ir.delays import Delays, reachable
from rnngen.ir.graph import Node
from rnngen.ir.sizes import Size, constants_in
from rnngen.model.graph import Model
from rnngen.ordering import postorder
from rnngen.proof.kernel.algebra.polynomial import Poly
from rnngen.proof.kernel.gradients import Gradients
from rnngen.proof.kernel.sizes import AllSizes, DoNotFit, Sizes, factors_of
from rnngen.syntax.tree import Expr, names_read, walk

FOR_ALL, AT_THE_DECLARED = "for all sizes", "at the declared sizes"
_DECLARED = (ops.Parameter, ops.Input, ops.OneHot)


class Scope:
    """Gives the sizes for the parts of one model. They are the declared ones if no others can be made to fit."""

    def __init__(self, model: Model) -> None:
        self.model, self.source = model, model.source.with_workings()
        sides = (side for _, *own in model.claims for side in own)
        nodes = reachable([*model.nodes(), *sides], model.delays_with_workings)
        sizes = (f.text for node in nodes for f in factors_of(node) if f.is_name)
        values = {name: self.source.equations[name].value.exact for name in postorder(sizes, self._constants_read)}
        self.constants = {name: int(n) for name, n in values.items() if n and n > 0 and n.denominator == 1}
        equations = (
            each
            for name in (*self.source.declarations, *self.source.equations)
            for each in self.source.equations_of(name)
        )
        self.folded = self._folded_in([each.value for each in equations if each.name not in self.source.constants])

    def of_adjoints(self, written: Collection[Node], adjoints: Collection[Adjoint]) -> Sizes:
        delays = {delay: feed for adjoint in adjoints for delay, feed in adjoint.delays.items()}
        return self._sizes(written, [], adjoints, delays, [], self.folded)

    def of_claim(self, gradients: Gradients, place: int, sides: Sequence[Node], reads_gradients: bool) -> Sizes:
        claim, *typed = self.model.claims[place]
        adjoints = [gradients.adjoint] if gradients.adjoint and reads_gradients else []
        losses = (loss for adjoint in adjoints for loss in adjoint.results.values())
        written = reachable([*typed, *losses], self.model.delays_with_workings)
        kept = {*self.folded, *self._folded_in([claim.left, claim.right]), *map(str, _counted(written))}
        return self._sizes(
            written, reachable(sides, gradients.delays), adjoints, gradients.delays, [(sides[0], sides[1])], kept
        )

    def _sizes(
        self,
        written: Collection[Node],
        derived: list[Node],
        adjoints: Collection[Adjoint],
        delays: Delays,
        pairs: list[tuple[Node, Node]],
        kept: Collection[str],
    ) -> Sizes:
        derived = derived + [node for adjoint in adjoints for node in nodes_of(adjoint)]
        pairs = pairs + [pair for adjoint in adjoints for pair in adjoint.adjoints.items()]
        try:
            return AllSizes(written, derived, delays, pairs, self.constants, sorted(kept))
        except DoNotFit:
            return Sizes()

    def _folded_in(self, values: Sequence[Expr]) -> set[str]:
        """The constants that the graph has forgotten: in a delay, a test of the step, or a number such as `H // 2`."""
        constants, names = self.source.constants, set()
        read = (name for name in postorder(names_read(values), self._constants_read) if name in constants)
        for part in walk(*values, *(self.source.equations[name].value for name in read)):
            if part.op in ("number", "step", "exists") and part.node:
                names |= {each.id for each in ast.walk(part.node) if isinstance(each, ast.Name)}
                names |= {factor.text for factor in constants_in(part.size or 0)}
        return set(postorder(names.intersection(constants), self._constants_read))

    def _constants_read(self, name: str) -> list[str]:
        """Through `//` and `%` too, which leave only a number."""
        if name not in self.source.constants:
            return []
        value = self.source.equations[name].value
        typed = (
            each.id for part in walk(value) if part.node for each in ast.walk(part.node) if isinstance(each, ast.Name)
        )
        return [other for other in dict.fromkeys([*names_read([value]), *typed]) if other in self.source.constants]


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


def wording(sizes: Sizes, nodes: Collection[Node], strict: bool) -> str:
    """If `strict`, one size of these nodes that is held at its number makes it the declared sizes."""
    own = sizes.kept | sizes.unknowns_of(node for node in nodes if isinstance(node.op, _DECLARED))
    own |= {v for v in sizes.unknowns_of(nodes) if not v.attr.isdigit()}
    solved = sorted(((v.attr, value) for v, value in sizes.solved.items() if v in own), key=lambda each: each[0])
    # A constant that has to equal a length which is typed as a number cannot be set to anything else.
    kept = [name for name, value in solved if value.constant is not None or (strict and name.isdigit())]
    if (kept and (strict or len(kept) == len(own))) or not isinstance(sizes, AllSizes):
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
