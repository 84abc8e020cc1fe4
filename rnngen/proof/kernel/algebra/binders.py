"""The atoms that bind indices.

=======  ========  ===========================================================================================
op       args      meaning
=======  ========  ===========================================================================================
sum      m         the monomial m, summed over all whole values of its indices. Tests among its factors give
                   the range, so steps and elements are summed alike, and a shift is only a renaming.
largest  u, n      the largest u, for its index from 0 to n - 1
=======  ========  ===========================================================================================

A bound index is named by the height of its binder, so sums that differ only in their letters are one atom. All work
on a binder first opens it, with free indices that are not in use, and closes it afterwards. So none is captured.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from rnngen.proof.kernel.algebra.integers import index
from rnngen.proof.kernel.algebra.polynomial import Atom, Poly, atom, variable

RESERVED = 0b11  # the indices of the sequence and of the step


def fresh(taken: int, count: int = 1) -> list[Atom]:
    first = (taken | RESERVED).bit_length()
    return [index(first + place) for place in range(count)]


def opened(binder: Atom, taken: int) -> tuple[list[Atom], Poly]:
    """Its indices, which are none of those that are `taken`, and its body in terms of them."""
    indices = fresh(taken | binder.free, binder.attr[1])
    return indices, _body(binder, *indices)


@lru_cache(maxsize=1 << 13)
def _body(binder: Atom, *indices: Atom) -> Poly:
    height = binder.attr[0]
    names = {atom("bound", (), (height, place)): v for place, v in enumerate(indices)}
    return _renamed(binder.args[0], dict(names), lambda v: bool(v.loose >> height & 1))


def closed(op: str, indices: Sequence[Atom], body: Poly, *more: Poly) -> Poly:
    height, own = 1 + max((v.height for v in body.atoms), default=0), sum(v.free for v in indices)
    names = {v: atom("bound", (), (height, place)) for place, v in enumerate(indices)}
    return variable(op, [_renamed(body, names, lambda v: bool(v.free & own)), *more], (height, len(indices)))


def _renamed(u: Poly, names: dict[Atom, Atom], is_touched: Callable[[Atom], bool]) -> Poly:
    for v in u.atoms:
        if v not in names:
            names[v] = atom(v.op, [_renamed(arg, names, is_touched) for arg in v.args], v.attr) if is_touched(v) else v
    return _with_names(u, names)


def _with_names(u: Poly, names: Mapping[Atom, Atom]) -> Poly:
    return Poly({frozenset((names[v], e) for v, e in monomial): c for monomial, c in u.terms.items()})
