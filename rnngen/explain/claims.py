"""Restates a formula in what a claim may hold, so that it is true at every step of every sequence.

A claim has no `t < T`, no `h[T-1]` and no abbreviations. Where a formula needs to know whether step t + k
exists, it asks something that is positive at each real step and zero outside: `grad(loss[t+k])`, or the
sum of a one-hot input. A model may have neither. Its recurrence is then stated for the steps at which
some series is not zero at t + k, which shows that the step exists, and says `grad == grad` elsewhere.
"""

from collections.abc import Collection
from dataclasses import replace
from fractions import Fraction

from rnngen import limits
from rnngen.explain import steps, tidy
from rnngen.explain.reading import AdjointReader
from rnngen.explain.terms import Term, make, named, number, parts, rewrite, size, timed_parts

# Written out in full, nested functions grow exponentially. A claim of a larger bulk must repeat little.
_LARGEST, _MOST_REPEATS = 4000, 8
_MOST_STEPS = 4  # near an end, that are written out one by one


class NoClaim(Exception):
    """The formula cannot be written as one claim. The message says why."""


class ClaimWriter:
    def __init__(self, reader: AdjointReader, names: Collection[str]) -> None:
        self.reader = reader
        self.source = reader.model.source
        self.marker = self.find_marker(names)

    def find_marker(self, names: Collection[str]) -> Term | None:
        """A scalar that is positive at every step and zero outside the sequence."""
        for name in sorted(names, key=lambda name: name != "loss"):
            gradient = self.reader.value(name, op="grad")
            if gradient.timed and tidy.unspread(self.reader.gradient(name)).sign == ">0":
                return _summed(gradient)
        labels = (d.name for d in self.source.declarations.values() if d.kind == "onehot" and d.per_step)
        return next((_summed(self.reader.value(name)) for name in labels), None)

    def right_side(self, left: Term, right: Term) -> Term:
        """Raises `NoClaim`."""
        _check_size(right)
        right = steps.apply_shifts(right)
        offsets = set() if self.marker else steps.edges(right)
        right = steps.interior(right, offsets)
        right = self.restated(right)
        for side in (-1, 1):
            if farthest := max((k for k in offsets if k * side > 0), key=abs, default=0):
                right = tidy.where("gt", steps.shifted(self.witness(left, side), farthest), number(0), right, left)
        if any(part.op == "within" for part in parts(right)):
            raise NoClaim("a claim cannot tell its steps apart")
        _check_size(right)
        return right

    def witness(self, left: Term, side: int) -> Term:
        """A scalar that is zero beyond one end, and seldom zero at a real step."""
        bounded = self.source.after if side > 0 else self.source.before
        inputs = [d.name for d in self.source.declarations.values() if d.per_step]
        name = next((name for name in [*inputs, left.attr.name] if name not in bounded), None)
        return _squared(self.reader.value(name) if name else left)

    def restated(self, term: Term) -> Term:
        return rewrite(parts(term), self.restate, term)

    def restate(self, term: Term, args: list[Term]) -> Term:
        if term.op == "within":
            return self.restate_test(term, args)
        if term.op == "total" and steps.edges(args[0]):
            return self.restate_total(args[0])
        if steps.is_near_end(term):
            return self.restate_step(term)
        if term.op == "cumsum" and term.attr:
            running = tidy.linear("cumsum", args, term.shape, False)
            return tidy.add(_summed(args[0]), tidy.negate(running), args[0])
        if term.op == "pool":
            return tidy.linear("matmul", [_runs(*args[1:]), args[0]], term.shape)
        return tidy.rebuild(term, args)

    def restate_test(self, term: Term, args: list[Term]) -> Term:
        offset, plain = term.attr
        if plain and not args[0].partial_in_time:
            return args[0]
        if self.marker:
            return tidy.where("gt", steps.shifted(self.marker, offset), number(0), *args)
        if plain:  # past the end this would be 0 / 0, and it is zero wherever its gradients all are
            gradients = [part for part in timed_parts(args[0]) if part.op == "grad"]
            return tidy.where("gt", tidy.add(*map(_squared, gradients)), number(0), *args)
        return tidy.rebuild(term, args)

    def restate_total(self, summand: Term) -> Term:
        """A total that treats the steps near an end differently, where nothing marks those steps."""
        farthest = max(steps.edges(summand), key=abs)
        side = steps.side_of(farthest)
        usual = steps.interior(summand, [offset for offset in steps.edges(summand) if offset * side > 0])
        extra = tidy.add(summand, tidy.negate(usual))
        if abs(farthest) <= _MOST_STEPS and not usual.partial_in_time:
            terms = [tidy.total(usual)]
            for back in range(abs(farthest)):
                there = steps.at_end(steps.shifted(extra, -side * back), steps.end_of(side), self.reader.outside)
                terms.append(
                    tidy.where("gt", make("length", (), ()), number(back), there, number(0)) if back else there
                )
            return self.restated(tidy.add(*terms))
        if summand.op == "within" and tidy.is_zero(usual) and steps.vanishes(kept := summand.args[1], -side):
            others = steps.apply_shifts(steps.carried(kept, -farthest, tidy.zero(kept.shape)))
            return self.restated(tidy.total(tidy.add(kept, tidy.negate(others))))
        raise NoClaim("a claim cannot tell its steps apart")

    def restate_step(self, term: Term) -> Term:
        """`h[T-1]` or `h[2]`, as a total in which no other step counts."""
        side = 1 if term.attr.anchor == "T" else -1
        moving = named(term.op, replace(term.attr, anchor="t"), term.shape)
        if self.marker:
            return tidy.total(tidy.where("gt", steps.shifted(self.marker, side), number(0), number(0), moving))

        def growth(series: Term) -> Term:  # telescopes to the value at this end, less that beyond the other
            return tidy.total(tidy.add(series, tidy.negate(steps.shifted(series, -side))))

        if term.op == "grad" or term.attr.name not in (self.source.before if side > 0 else self.source.after):
            return growth(moving)
        at_the_end = self.reader.value(term.attr.name, term.attr.anchor)
        return tidy.add(at_the_end, tidy.negate(growth(self.reader.value(term.attr.name))), growth(moving))


def _check_size(term: Term) -> None:
    allowed = min(max(_LARGEST, _MOST_REPEATS * len(parts(term))), limits.OPERATIONS // 2)
    if term.bulk > allowed or term.depth > limits.NESTING // 2:
        raise NoClaim("it is too long once written out; give names to the parts of its equation")


def _summed(term: Term) -> Term:
    return make("sum", [term], ()) if term.shape else term


def _squared(term: Term) -> Term:
    return _summed(tidy.product((term, 2)))


def _runs(length: Term, count: Term) -> Term:
    """The matrix of zeros and ones that sums each run of `length` elements."""
    rows, columns = count.attr, count.attr * length.attr
    positions = make("cumsum", [tidy.spread(number(1), (rows,))], (rows,), False)
    repeated = make("repeat", [positions, length, size(rows)], (columns,))
    apart = tidy.add(make("reshape", [positions], (rows, 1)), tidy.negate(make("reshape", [repeated], (1, columns))))
    return tidy.where("lt", tidy.product((apart, 2)), number(Fraction(1, 2)), number(1), number(0))
