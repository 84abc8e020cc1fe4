"""Sums over an index, substitution, and simplifying each term by the tests that guard it."""

import itertools
from collections.abc import Callable, Mapping, Sequence

from rnngen.compiler.budget import check_time
from rnngen.compiler.ordering import components
from rnngen.proof.kernel.algebra.binders import closed, opened
from rnngen.proof.kernel.algebra.integers import Facts, floor, is_size, linear_in, tests_in
from rnngen.proof.kernel.algebra.polynomial import BINDERS, ONE, Atom, Monomial, Poly, product, term
from rnngen.proof.kernel.algebra.terms import rebuilt, replaced

Rule = Callable[[Atom, Facts], Poly | None]  # what an atom equals where the facts hold; None looks inside it
Limit = tuple[Poly, Poly]  # the c and r of c i + r >= 0, or of r - c i >= 0


def limits_of(v: Atom, monomial: Monomial) -> tuple[list[Limit], list[Limit]]:
    """The tests that bound an index from below, and from above."""
    lines = [line for e in tests_in(monomial) if (line := linear_in(e, v))]
    return [(c, r) for c, r in lines if is_size(c)], [(-c, r) for c, r in lines if is_size(-c)]


def only_point(indices: Sequence[Atom], monomial: Monomial) -> tuple[Atom, Poly] | None:
    """An index that the tests leave one value at most, and that value. It divides none of the other indices."""
    own, points = sum(v.free for v in indices), []
    for v in reversed(indices):
        for (c, below), (d, above) in itertools.product(*limits_of(v, monomial)):
            spare = (c - 1 - below - above).constant
            is_a_point = c == d and (not below + above or (spare is not None and spare >= 0))
            if is_a_point and (c == ONE or not above.free & own):
                points.append(((c != ONE, above.free.bit_count()), v, floor(above, c)))
    return min(points, key=lambda point: point[0])[1:] if points else None


def connected(indices: Sequence[Atom], monomial: Monomial) -> tuple[Poly, list[tuple[list[Atom], Monomial]]]:
    """The factors without these indices, and the groups of the others that share none."""
    groups = components(
        indices, lambda v: [w for w in indices for f, _ in monomial if f.free & v.free and f.free & w.free]
    )
    parts = []
    for group in groups:
        own = sum(v.free for v in group)
        parts.append(([v for v in indices if v in group], frozenset(f for f in monomial if f[0].free & own)))
    return term(monomial.difference(*(factors for _, factors in parts))), parts


def summed(indices: Sequence[Atom], u: Poly) -> Poly:
    """u summed over all whole values of the indices. Each term has tests that keep them in a range."""
    if not indices:
        return u
    parts = []
    for monomial, coefficient in u.terms.items():
        if point := only_point(indices, monomial):
            v, value = point
            parts.append(summed([w for w in indices if w is not v], at(term(monomial, coefficient), {v: value})))
        else:
            outside, groups = connected(indices, monomial)
            parts.append(product(closed("sum", own, term(factors)) for own, factors in groups) * outside * coefficient)
    return Poly.sum(parts)


def largest(v: Atom, u: Poly, length: Poly) -> Poly:
    return closed("largest", [v], u, length) if u.free & v.free else u


def at(u: Poly, values: Mapping[Atom, Poly]) -> Poly:
    """u with other polynomials for some atoms, all at once and at any depth."""
    done = {v: value for v, value in values.items() if value.alone is not v}
    keys = Poly.sum(map(Poly.of, done))
    taken = keys.free | Poly.sum(Poly.of(v) for value in done.values() for v in value.atoms).free
    # An atom can hold a key only if it holds that key's indices.
    needed = keys.free if all(v.free for v in done) else None

    def inside(u: Poly) -> Poly:
        for v in u.atoms:
            if v not in done and v not in unchanged:
                if (new := changed(v)) is None:
                    unchanged.add(v)
                else:
                    done[v] = new
        return replaced(u, done)

    def changed(v: Atom) -> Poly | None:
        if not v.args or (needed is not None and not v.free & needed):
            return None
        indices, body = opened(v, taken) if v.op in BINDERS else ([], v.args[0])
        old = [body, *v.args[1:]]
        args = [inside(arg) for arg in old]
        return None if args == old else _rebound(v, indices, args) if indices else rebuilt(v, args)

    unchanged: set[Atom] = set()
    return inside(u) if done else u


def _rebound(binder: Atom, indices: list[Atom], args: list[Poly]) -> Poly:
    return summed(indices, args[0]) if binder.op == "sum" else largest(indices[0], *args)


def rewritten(u: Poly, facts: Facts, rule: Rule) -> Poly:
    """u after the rule, where the facts hold. At each atom the rule also knows the tests that it is multiplied by."""
    done: dict[tuple[Atom, Facts], Poly] = {}

    def visit(v: Atom, known: Facts) -> Poly:
        if (v, known) not in done:
            new = rule(v, known)
            done[v, known] = _inside(v, known, lambda arg, own: _by_term(arg, own, visit)) if new is None else new
        return done[v, known]

    return simplified(_by_term(u, facts, visit), facts)


def simplified(u: Poly, facts: Facts) -> Poly:
    """u without the terms whose tests cannot hold, and without the tests that must."""
    while (simpler := _by_term(u, facts, _simplified_atom)) is not u and simpler != u:
        u = simpler
    return u


def _simplified_atom(v: Atom, facts: Facts) -> Poly:
    if v not in facts.simplified:
        new = _inside(v, facts, simplified)
        if v.op == "floor" and new.alone is v:
            e, d = v.args
            new = next(
                (Poly.of(q) for q in (0, -1) if facts.implies(e - d * q) and facts.implies(d * q + d - 1 - e)), new
            )
        elif v.op in ("above", "below") and new.alone is v and v.height:  # a sum is positive if it has a term
            new = rebuilt(v, list(v.args), facts)
        facts.simplified[v] = new
    return facts.simplified[v]


def _inside(v: Atom, facts: Facts, change: Callable[[Poly, Facts], Poly]) -> Poly:
    """The atom with its arguments changed."""
    if v.op in BINDERS:
        indices, body = opened(v, facts.free)
        own = Poly.of(indices[0])
        new = change(body, facts.plus([own, v.args[1] - 1 - own]) if v.op == "largest" else facts)
        return Poly.of(v) if new == body else _rebound(v, indices, [new, *v.args[1:]])
    args = [change(arg, facts) for arg in v.args]
    return Poly.of(v) if args == list(v.args) else rebuilt(v, args, facts)


def _by_term(u: Poly, facts: Facts, change: Callable[[Atom, Facts], Poly]) -> Poly:
    check_time()
    parts, same = [], {}
    for monomial, coefficient in u.terms.items():
        given = tests_in(monomial)
        if (tests := facts.needed(tuple(given))) is None:
            continue
        known = facts.plus(tests)
        kept = [(v, e) for v, e in monomial if v.op != "holds" or v.args[0] in tests]
        changes = {v: new for v, _ in kept if (new := change(v, facts if v.op == "holds" else known)).alone is not v}
        if changes or len(tests) < len(given):
            parts.append(replaced(term(kept, coefficient), changes))
        else:
            same[monomial] = coefficient
    return u if len(same) == len(u.terms) else Poly.sum([Poly(same), *parts])
