"""Builds terms as an author would write them: no zeros or ones, signs outside, the gradient last.

These are identities of real arithmetic, for reading. The generated code keeps the order of operations
that was written, since rounding depends on it.
"""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any

from rnngen.explain.terms import Term, make, number, size, with_args
from rnngen.model.graph import Shape
from rnngen.model.operations import common_shape

Powers = dict[Term, int]
_WIDEST = 40  # a sum or product with more parts stays whole inside another, which keeps the work linear
_COEFFICIENT_BITS = 256
_WORTH_EXPANDING = 24  # the bulk of the largest sum that is multiplied out to see whether terms cancel
LINEAR = (
    *("matmul", "outer", "transpose", "reshape", "slice", "diag", "diagonal", "cumsum", "repeat", "pool"),
    *("sum", "mean", "total", "shift"),
)


def spread(term: Term, shape: Shape) -> Term:
    return term if term.shape == shape else make("spread", [unspread(term), *map(size, shape)], shape)


def unspread(term: Term) -> Term:
    return term.args[0] if term.op == "spread" else term


def zero(shape: Shape) -> Term:
    return spread(number(0), shape)


def is_zero(term: Term) -> bool:
    return unspread(term) is number(0)


def _shape(terms: Iterable[Term]) -> Shape:
    return reduce(common_shape, (term.shape for term in terms), ())


def factors(term: Term) -> tuple[Fraction, Powers]:
    """Any term as a coefficient and powers."""
    if term.op == "number":
        return term.attr, {}
    if term.op == "product":
        return term.attr[0], dict(zip(term.args, term.attr[1], strict=True))
    return Fraction(1), {term: 1}


def _product(coefficient: Fraction, powers: Powers) -> Term:
    bases = sorted((base for base in powers if powers[base]), key=lambda base: (base.backward, bool(base.shape)))
    if not coefficient or not bases:
        return number(coefficient)
    if coefficient == 1 and [powers[base] for base in bases] == [1]:
        return bases[0]
    return make("product", bases, _shape(bases), (coefficient, tuple(powers[base] for base in bases)))


def product(*pairs: tuple[Term, int]) -> Term:
    """The elementwise product of terms raised to whole powers."""
    coefficient = Fraction(1)
    powers: Powers = {}
    for term, power in pairs:
        own, inner = factors(unspread(term))
        is_small = max(own.numerator.bit_length(), own.denominator.bit_length()) < _COEFFICIENT_BITS
        if abs(power) != 1 or not is_small or len(inner) > _WIDEST or (not own and power < 0):
            own, inner = Fraction(1), {unspread(term): 1}
        coefficient *= own if power > 0 else 1 / own
        for base, exponent in inner.items():
            powers[base] = powers.get(base, 0) + exponent * power
    for root in [base for base in powers if base.op == "sqrt" and base.sign]:
        if root.args[0].op == "add" and powers[root] % 2 == 0:
            powers[root.args[0]] = powers.get(root.args[0], 0) + powers.pop(root) // 2
    for base in [base for base in powers if base.op == "sum" and powers[base] == 1]:
        count = size(math.prod(base.args[0].shape) // math.prod(base.shape))
        if powers.get(count, 0) < 0 and (mean := make("mean", base.args, base.shape, base.attr)) not in powers:
            powers[count] += 1
            powers = {mean if other is base else other: power for other, power in powers.items()}
    result = _product(coefficient, powers)
    if result.op == "product" and result.attr == (-1, (1,)) and result.args[0].op == "add":
        result = add(result)
    return spread(result, _shape(term for term, _ in pairs))


def times(*terms: Term) -> Term:
    return product(*((term, 1) for term in terms))


def negate(term: Term) -> Term:
    return times(number(-1), term)


def is_negative(term: Term) -> bool:
    return factors(term)[0] < 0


def add(*terms: Term) -> Term:
    collected: dict[frozenset, tuple[Fraction, Powers]] = {}
    # `v - mean(v)` keeps its v in one piece, so that v can be abbreviated.
    reduced = {base.args[0] for term in terms for base in factors(unspread(term))[1] if base.op in ("sum", "mean")}
    for term in terms:
        outer, powers = factors(unspread(term))
        inner = [_product(Fraction(1), powers)]
        if inner[0].op == "add" and abs(outer) == 1 and len(inner[0].args) <= _WIDEST and inner[0] not in reduced:
            inner = list(inner[0].args)
        for coefficient, powers in map(factors, inner):
            key = frozenset(powers.items())
            so_far, powers = collected.get(key, (Fraction(0), powers))
            collected[key] = so_far + outer * coefficient, powers
    kept = [_product(coefficient, powers) for coefficient, powers in collected.values() if coefficient]
    if leader := next((term for term in kept if not is_negative(term)), None):
        kept.remove(leader)
        kept.insert(0, leader)
    result = make("add", kept, _shape(kept)) if len(kept) > 1 else kept[0] if kept else number(0)
    return spread(result, _shape(terms))


def shortest(term: Term) -> Term:
    """A sum, multiplied out if terms then cancel, and with common factors taken out where that is shorter."""
    best = unspread(term)
    if best.op != "add" or len(best.args) > _WIDEST:
        return term
    if best.bulk <= _WORTH_EXPANDING:
        pieces = [piece for part in best.args for piece in _multiplied_out(part)]
        expanded = unspread(add(*pieces))
        if expanded.bulk < best.bulk and (expanded.op != "add" or len(expanded.args) < len(pieces)):
            best = expanded
    return spread(_factored(best) if best.op == "add" else best, term.shape)


def _multiplied_out(term: Term) -> list[Term]:
    coefficient, powers = factors(term)
    base = next((base for base, power in powers.items() if base.op == "add" and power == 1), None)
    if base is None:
        return [term]
    return [times(_product(coefficient, powers | {base: 0}), part) for part in base.args]


def _factored(term: Term) -> Term:
    """Take out the gradient or the compound factor that saves most, with all else that its terms share."""
    groups: dict[tuple[Term, bool], list[Term]] = {}
    for part in term.args:
        for base, power in factors(part)[1].items():
            if term.backward and (base.backward or base.args):
                groups.setdefault((base, power > 0), []).append(part)
    forms = []
    for group in (group for group in groups.values() if len(group) > 1):
        owns = [factors(part)[1] for part in group]
        shared = {base: [own.get(base, 0) for own in owns] for base in owns[0]}
        common = _product(Fraction(1), {b: min(p, key=abs) for b, p in shared.items() if min(p) * max(p) > 0})
        joined = times(common, add(*(product((part, 1), (common, -1)) for part in group)))
        forms.append(add(*(joined if part is group[0] else part for part in term.args if part not in group[1:])))
    return min([*forms, term], key=lambda form: form.bulk)


def elementwise(op: str, args: Sequence[Term], attr: Any = None) -> Term:
    inner = [unspread(arg) for arg in args]
    shape = _shape(args)
    if op == "pow" and inner[1].op == "number" and inner[1].attr.denominator == 1 and inner[1].attr:
        return spread(product((inner[0], int(inner[1].attr))), shape)
    if op in ("where", "within") and inner[-1] is inner[-2]:
        return spread(inner[-1], shape)
    if op == "within" and attr[0] == 0:
        return spread(inner[0], shape)
    return spread(make(op, inner, _shape(inner), attr), shape)


def where(test: str, a: Term, b: Term, p: Term, q: Term) -> Term:
    return elementwise("where", [a, b, p, q], test)


def linear(op: str, args: Sequence[Term], shape: Shape, attr: Any = None) -> Term:
    """An operation that is linear in each array that it takes, with the coefficients moved outside."""
    count = 2 if op in ("matmul", "outer") else 1
    outside, inside = [], []
    for arg in args[:count]:
        coefficient, powers = factors(unspread(arg))
        moved = {base: power for base, power in powers.items() if _moves_out(base, op)}
        outside.append(_product(coefficient, moved))
        inside.append(spread(_product(Fraction(1), powers | dict.fromkeys(moved, 0)), arg.shape))
    return spread(times(*outside, _linear(op, [*inside, *args[count:]], shape, attr)), shape)


def _moves_out(factor: Term, op: str) -> bool:
    if op in ("total", "shift"):
        return not factor.shape and not factor.timed
    return not factor.shape and (op in ("sum", "mean") or factor.op == "size")


def _linear(op: str, args: Sequence[Term], shape: Shape, attr: Any) -> Term:
    a = args[0]
    if op == "shift" and a.op == "spread":
        return _linear(op, a.args[:1], a.args[0].shape, attr)
    if op in ("shift", "total") and not a.timed:
        return a if op == "shift" else times(make("length", (), ()), a)
    if op == "sum" and a.op == "value" and a.attr.onehot and a.attr.offset == 0 and a.attr.anchor != "t":
        return number(1)
    if unspread(a) is number(1):
        if op in ("transpose", "reshape", "slice", "repeat", "mean"):
            return number(1)
        if op == "sum":
            return size(math.prod(a.shape) // math.prod(shape))
    if op == "matmul" and len(shape) == 1 and unspread(args[1]) is number(1):
        return make("sum", a.args, shape, 0) if a.op == "transpose" else make("sum", [a], shape, 1)
    if op == "transpose" and a.op == "transpose":
        return a.args[0]
    if op == "reshape" and a.op == "reshape":
        return _linear(op, a.args, shape, attr)
    if op == "reshape" and a.shape == shape:
        return a
    return make(op, args, shape, attr)


def total(term: Term) -> Term:
    return spread(linear("total", [unspread(term)], unspread(term).shape), term.shape)


def build(op: str, args: Sequence[Term], shape: Shape, attr: Any = None) -> Term:
    """Any operation, tidied."""
    if op == "add":
        return shortest(add(*args))
    if op == "product":
        return product((number(attr[0]), 1), *zip(args, attr[1], strict=True))
    if op == "spread":
        return spread(args[0], shape)
    if op == "total":
        return total(args[0])
    if op in LINEAR:
        return linear(op, args, shape, attr)
    if op == "concat" and all(map(is_zero, args)):
        return zero(shape)
    if op in ("concat", "softmax", "log_softmax", "logsumexp", "eye") or not args:
        return make(op, args, shape, attr)
    return elementwise(op, args, attr)


def rebuild(term: Term, args: Sequence[Term]) -> Term:
    """The same operation on other arguments of the same shapes, tidied."""
    if with_args(term, args) is term:
        return term
    return spread(build(term.op, args, term.shape, term.attr), term.shape)
