"""Builds terms as an author would write them: no zeros or ones, signs outside, the gradient last.

These are identities of real arithmetic, for reading. The generated code keeps the order of operations
that was written, since rounding depends on it.
"""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import reduce
from typing import Any

from rnngen.compiler.ir import ops
from rnngen.compiler.ir.graph import Op
from rnngen.compiler.ir.ops.positions import letters
from rnngen.compiler.ir.types import Shape, common_shape
from rnngen.explain.terms import Mean, Term, applied, make, number, size, with_args

Powers = dict[Term, int]
_WIDEST = 40  # a sum or product with more parts stays whole inside another, which keeps the work linear
_COEFFICIENT_BITS = 256
_WORTH_EXPANDING = 24  # the bulk of the largest sum that is multiplied out to see whether terms cancel


def spread(term: Term, shape: Shape) -> Term:
    return term if term.shape == shape else make("spread", [unspread(term)], shape)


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
    for root in [base for base in powers if base.op is ops.SQRT and base.args[0].sign]:
        if root.args[0].op == "add" and powers[root] % 2 == 0:
            powers[root.args[0]] = powers.get(root.args[0], 0) + powers.pop(root) // 2
    for base in [base for base in powers if powers[base] == 1]:
        if (found := _as_mean(base)) and powers.get(found[1], 0) < 0 and found[0] not in powers:
            powers[found[1]] += 1
            powers = {found[0] if other is base else other: power for other, power in powers.items()}
    result = _product(coefficient, powers)
    if result.op == "product" and result.attr == (-1, (1,)) and result.args[0].op == "add":
        result = add(result)
    return spread(result, _shape(term for term, _ in pairs))


def _as_mean(term: Term) -> tuple[Term, Term] | None:
    """A sum, which may have kept its axes, as a mean and the number of its elements."""
    summed = _unreshaped(term)
    if not isinstance(summed.op, ops.Sum):
        return None
    mean = make(Mean(summed.op.axes), summed.args, summed.shape)
    return mean if summed is term else with_args(term, [mean]), _count(summed.op, summed.args[0])


def _unreshaped(term: Term) -> Term:
    return term.args[0] if isinstance(term.op, ops.Reshape) else term


def _count(reduction: ops.Reduction, term: Term) -> Term:
    return size(math.prod(term.shape[axis] for axis in reduction.axes))


def times(*terms: Term) -> Term:
    return product(*((term, 1) for term in terms))


def negate(term: Term) -> Term:
    return times(number(-1), term)


def is_negative(term: Term) -> bool:
    return factors(term)[0] < 0


def add(*terms: Term) -> Term:
    collected: dict[frozenset, tuple[Fraction, Powers]] = {}
    # `v - mean(v)` keeps its v in one piece, so that v can be abbreviated.
    bases = (_unreshaped(base) for term in terms for base in factors(unspread(term))[1])
    reduced = {base.args[0] for base in bases if isinstance(base.op, ops.Sum | Mean)}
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


def elementwise(op: str | Op, args: Sequence[Term], attr: Any = None) -> Term:
    inner = [unspread(arg) for arg in args]
    shape = _shape(args)
    if op is ops.POW and inner[1].op == "number" and inner[1].attr.denominator == 1 and inner[1].attr:
        return spread(product((inner[0], int(inner[1].attr))), shape)
    if op in ("where", "within") and inner[-1] is inner[-2]:
        return spread(inner[-1], shape)
    if op == "within" and attr[0] == 0:
        return spread(inner[0], shape)
    return spread(make(op, inner, _shape(inner), attr), shape)


def where(test: ops.Compare, a: Term, b: Term, p: Term, q: Term) -> Term:
    return elementwise("where", [a, b, p, q], test)


def is_linear(op: str | Op) -> bool:
    """Whether it is linear in each argument."""
    return op.multilinear if isinstance(op, Op) else op in ("total", "shift")


def linear(op: str | Op, args: Sequence[Term], shape: Shape, attr: Any = None) -> Term:
    """An operation that is linear in each argument, with the coefficients moved outside."""
    outside, inside = [], []
    for arg in args:
        coefficient, powers = factors(unspread(arg))
        moved = {base: power for base, power in powers.items() if _moves_out(base, op)}
        outside.append(_product(coefficient, moved))
        inside.append(spread(_product(Fraction(1), powers | dict.fromkeys(moved, 0)), arg.shape))
    return spread(times(*outside, _linear(op, inside, shape, attr)), shape)


def _moves_out(factor: Term, op: str | Op) -> bool:
    if op in ("total", "shift"):
        return not factor.shape and not factor.timed
    return not factor.shape and (isinstance(op, ops.Sum | Mean | ops.Diag) or factor.op == "size")


def _linear(op: str | Op, args: Sequence[Term], shape: Shape, attr: Any = None) -> Term:
    a = args[0]
    is_ones = unspread(a) is number(1)
    match op:
        case "shift" if a.op == "spread":
            return _linear(op, a.args, a.args[0].shape, attr)
        case "shift" | "total" if not a.timed:
            return a if op == "shift" else times(make("length", (), ()), a)
        case ops.Sum() if a.op == "value" and a.attr.onehot and a.attr.offset == 0 and a.attr.anchor != "t":
            return number(1)
        case ops.Sum() if is_ones:
            return _count(op, a)
        case Op() if is_ones and (op.moves_elements or isinstance(op, Mean)):
            return number(1)
        case ops.Diag() if is_ones and len(shape) == 2:
            return applied(ops.Eye(shape[0]))
        case ops.Diag(first, second) if len(shape) > 2:  # the language has `diag` only of a vector
            own, new = letters(len(shape))[:-1], letters(len(shape))[-1]
            by_eye = ops.Contract(own, own[first] + new, own[:second] + new + own[second:])
            return applied(by_eye, a, applied(ops.Eye(shape[first])))
        case ops.MatMul() if len(shape) == 1 and unspread(args[1]) is number(1):
            return applied(ops.Sum((0,)), *a.args) if isinstance(a.op, ops.Transpose) else applied(ops.Sum((1,)), a)
        case ops.Transpose(axes) if isinstance(a.op, ops.Transpose):
            order = tuple(a.op.axes[axis] for axis in axes)
            return a.args[0] if order == tuple(sorted(order)) else make(ops.Transpose(order), a.args, shape)
        case ops.Reshape() if isinstance(a.op, ops.Reshape):
            return _linear(op, a.args, shape)
        case ops.Reshape() if a.shape == shape:
            return a
        case ops.Reshape() if a.op == "total" and (not shape or isinstance(a.args[0].op, ops.Reshape)):
            return make("total", [_linear(op, a.args, shape)], shape)
        case ops.Reshape(()) if a.op == "add":  # `M[0, 1] + v[0]`, and not `(M[0, 1:] + v[:1])[0]`
            return add(*(linear(op, [part], ()) if part.shape else part for part in a.args))
        case ops.Pad(axis, start, length, -1) if a.shape == shape:  # a reversal is its own transpose
            return make(ops.Slice(axis, start, length, -1), args, shape)
    return make(op, args, shape, attr)


def total(term: Term) -> Term:
    return spread(linear("total", [unspread(term)], unspread(term).shape), term.shape)


def build(op: str | Op, args: Sequence[Term], shape: Shape, attr: Any = None) -> Term:
    """Any operation, tidied."""
    if op == "add":
        return shortest(add(*args))
    if op == "product":
        return product((number(attr[0]), 1), *zip(args, attr[1], strict=True))
    if op == "spread":
        return spread(args[0], shape)
    if op == "total":
        return total(args[0])
    if is_linear(op):
        return linear(op, args, shape, attr)
    if isinstance(op, ops.Concat) and all(map(is_zero, args)):
        return zero(shape)
    if isinstance(op, ops.Function) or op in ("where", "within"):
        return elementwise(op, args, attr)
    return make(op, args, shape, attr)


def rebuild(term: Term, args: Sequence[Term]) -> Term:
    """The same operation on other arguments of the same shapes, tidied."""
    if with_args(term, args) is term:
        return term
    return spread(build(term.op, args, term.shape, term.attr), term.shape)
