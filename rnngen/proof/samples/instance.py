"""One choice of sizes at which a graph is run: the declared ones, or small ones at which its shapes still fit."""

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Node
from rnngen.proof.kernel.algebra.polynomial import Atom, Poly
from rnngen.proof.kernel.sizes import Sizes

_MOST_TRIED = 70  # values of one unknown, before it keeps its declared one


class Instance:
    def __init__(self, sizes: Sizes, values: Mapping[Atom, int]) -> None:
        self.sizes, self.values = sizes, values
        self.is_declared = all(value == sizes.declared[v] for v, value in values.items())
        self._shapes: dict[Node, tuple[int, ...]] = {}

    def evaluate(self, u: Poly) -> int:
        return int(sum(c * math.prod(self.values[v] ** int(e) for v, e in m) for m, c in u.terms.items()))

    def number(self, n: int) -> int:
        return self.evaluate(self.sizes.number(n))

    def length(self, n: int) -> int:
        return self.evaluate(self.sizes.length(n))

    def shape(self, node: Node) -> tuple[int, ...]:
        if node not in self._shapes:
            self._shapes[node] = tuple(map(self.length, node.shape))
        return self._shapes[node]

    def constant(self, node: Node) -> Fraction | None:
        """The value of a number, or of a size that is used as one."""
        match node.op:
            case ops.Number(value):
                return value
            case ops.Count(size):
                return Fraction(self.number(size))
            case ops.Define(name) if named := self.sizes.constant(name):
                return Fraction(self.evaluate(named))
        return None

    def describe(self, nodes: Iterable[Node]) -> str:
        """The sizes of these nodes that are not the declared ones."""
        now = {v: self.evaluate(self.sizes.named(v.attr, 0)) for v in self.sizes.unknowns_of(nodes)}
        changed = sorted(
            (v.attr, n) for v, n in now.items() if n != self.sizes.declared[v] and v not in self.sizes.quotients
        )
        words = [f"{n} for each length of {name}" if name.isdigit() else f"{name} = {n}" for name, n in changed]
        return ", ".join(words) or "the declared sizes"


DECLARED = Instance(Sizes(), {})


def small(sizes: Sizes, least: int, distinct: bool = False) -> Instance:
    """Each unknown in turn takes the first value from `least` on at which the facts hold."""
    values = {v: n for v, n in sizes.declared.items() if v not in sizes.solved}
    for place, v in [*enumerate(values)] * 2:
        start = least + place * distinct
        for n in range(start, min(max(values[v], distinct * (start + 1)), start + _MOST_TRIED)):
            trial = Instance(sizes, tried := {**values, v: n})
            for quotient, (top, bottom) in reversed(sizes.quotients.items()):
                if quotient in tried and trial.number(bottom) > 0:
                    tried[quotient] = trial.number(top) // trial.number(bottom)
            if min(tried.values()) > 0 and all(trial.evaluate(row) >= 0 for row in sizes.facts.rows):
                values = tried
                break
    return Instance(sizes, values)
