"""Proves or refutes the claims of a model.

A proof is for all sizes, or else at the declared ones. A counterexample is shown at small sizes if it can be, and
stands only if the claim fails at the declared sizes too.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cache, cached_property

from rnngen import limits
from rnngen.compiler.budget import OutOfTime, TooLarge, seconds_left, within
from rnngen.compiler.derivation import differentiate
from rnngen.compiler.ir import ops
from rnngen.compiler.ir.delays import reachable
from rnngen.compiler.ir.graph import Node
from rnngen.compiler.model.graph import Model
from rnngen.compiler.syntax.tree import Claim, walk
from rnngen.proof.derivation import prove_adjoints
from rnngen.proof.kernel.domain import Domain, is_partial
from rnngen.proof.kernel.gradients import Gradients, name_of
from rnngen.proof.kernel.scope import AT_THE_DECLARED, Scope, wording
from rnngen.proof.kernel.sizes import AllSizes, Sizes
from rnngen.proof.report import Status, Unproved, Unsupported, Verdict
from rnngen.proof.samples.counterexample import ORDINARY, Counterexample, Sampler, rare_classes, unusual
from rnngen.proof.samples.instance import DECLARED, Instance, small
from rnngen.proof.samples.numeric import Run, Sample
from rnngen.proof.search.strategy import Sides, Strategy

_DIGITS, _MOST_DIGITS = 60, 700
_SPOT_CHECKS = ORDINARY[2], ORDINARY[-1]
_SHARE, _SMALL_SHARE = 0.5, 0.2  # of the time left, for one try at a proof, and for one that a sample speaks against

Outcome = tuple[Status, list[str]]


def subject(claim: Claim) -> str:
    return f"line {claim.span.line}: {claim.text}"


class Judge:
    """Holds what the claims of one file share."""

    def __init__(self, model: Model) -> None:
        self.model, self.scope = model, Scope(model)
        self.grads = [_grads_in(sides, model) for _, *sides in model.claims]
        self.gradients = Gradients(model, differentiate(model, "loss") if any(self.grads) else None)
        self.sides: dict[int, Sides] = {}
        self.unsupported: dict[int, str] = {}
        for place, (_, left, right) in enumerate(model.claims):
            try:
                self.sides[place] = self.gradients.resolve(left), self.gradients.resolve(right)
            except Unsupported as reason:
                self.unsupported[place] = str(reason)
        self.runs: dict[tuple, Run] = {}
        self.sizes = cache(self._sizes)
        self._strategies: dict[object, Strategy] = {}
        self._instances: dict[object, Instance] = {}

    def verdict(self, place: int, seconds: float) -> Verdict:
        allowed, obstacle = max(0, min(seconds, seconds_left())), self.unsupported.get(place)
        status: Status = "undecided"
        details = [obstacle or ""]
        try:
            if not obstacle:
                sizes = self.sizes(place)  # the first claim's own time does not pay for the proof of the gradients
                with within(seconds):
                    status, details = _Trial(self, place, sizes).outcome()
        except OutOfTime:
            details = [f"neither proved nor refuted within {allowed:.3g} s"]
        except Unsupported as reason:
            details = [str(reason)]
        return Verdict(status, subject(self.model.claims[place][0]), tuple(details))

    def _sizes(self, place: int) -> Sizes:
        if self.grads[place] and not isinstance(self._sizes_of_the_gradients, AllSizes):
            return Sizes()
        return self.scope.of_claim(self.gradients, place, self.sides[place], bool(self.grads[place]))

    @cached_property
    def _sizes_of_the_gradients(self) -> Sizes:
        """At which the adjoint that `grad` stands for is proved. Raises `Unsupported`."""
        adjoint = self.gradients.adjoint
        assert adjoint
        failure = ""
        for sizes in (
            self.scope.of_derivation(reachable(adjoint.results.values(), self.model.delays), [adjoint]),
            Sizes(),
        ):
            try:
                prove_adjoints([adjoint], sizes)
                return sizes
            except (Unproved, TooLarge) as reason:
                failure = str(reason) or "they are too large"
        raise Unsupported(f"the gradients that it is about are not proved: {failure}")

    def strategy(self, sizes: Sizes) -> Strategy:
        """Claims that fit the same sizes share one, and so can lean on one another."""
        if (key := sizes.key) not in self._strategies:
            fitting = [own for other, own in self.sides.items() if not sizes.declared or self._fits(other, key)]
            self._strategies[key] = Strategy(self.gradients, fitting, sizes)
        return self._strategies[key]

    def _fits(self, place: int, key: object) -> bool:
        with suppress(Unsupported):
            return self.sizes(place).key == key
        return False

    def instance(self, sizes: Sizes) -> Instance:
        if sizes.key not in self._instances:
            found = small(sizes, 2)
            self._instances[sizes.key] = DECLARED if found.is_declared else found
        return self._instances[sizes.key]


class _Trial:
    """The case for and against one claim."""

    def __init__(self, judge: Judge, place: int, sizes: Sizes) -> None:
        self.judge, self.sizes, self.small = judge, sizes, judge.instance(sizes)
        claim, sides, delays = judge.model.claims[place][0], judge.sides[place], judge.gradients.delays
        self.domain, self.nodes = Domain(judge.gradients, sides, bool(judge.grads[place])), reachable(sides, delays)
        numbers = {node.op.value for node in self.nodes if isinstance(node.op, ops.Number)}
        self.constants = numbers | {part.exact for part in walk(claim.left, claim.right) if part.exact is not None}
        self.sampler = Sampler(sides, delays, _digits_for(self.constants), judge.runs)

    def outcome(self) -> Outcome:
        shown = self.first(self.small, ORDINARY)
        if shown and (outcome := self.confirmed(shown)):
            return outcome
        if not shown and self.is_proved(self.sizes):
            return self.proved(wording(self.sizes, strict=True), self.small)
        if self.small is not DECLARED and (found := self.first(DECLARED, _SPOT_CHECKS)):
            return self.refuted(found)
        if self.sizes.declared and self.is_proved(Sizes(), _SMALL_SHARE if shown else _SHARE):
            return self.proved(AT_THE_DECLARED, DECLARED)
        if shown and self.sampler.work(DECLARED, shown.run.sample) > limits.PROOF_DOUBLE_WORK:
            reason = "the declared sizes are too large to compare at, but it fails at smaller ones, which --set gives"
            return "undecided", [reason, *shown.describe(self.nodes)]
        for found in self.unusual_counterexamples():
            if outcome := self.confirmed(found):
                return outcome
        if shown:
            return "undecided", ["false at smaller sizes, and neither proved nor refuted at the declared ones"]
        return "undecided", ["no proof was found, and no counterexample"]

    def is_proved(self, sizes: Sizes, share: float = _SHARE) -> bool:
        with suppress(OutOfTime, TooLarge, RecursionError), within(seconds_left() * share):
            theorem = self.judge.strategy(sizes).prove(self.domain)
            return bool(theorem and self.domain.accepts(theorem, sizes))
        return False

    def proved(self, scope: str, sizes: Instance) -> Outcome:
        """Unless it is so only for being defined nowhere."""
        samples = (sample for own in (ORDINARY, unusual(self.nodes, self.constants)) for sample in own)
        if any(map(is_partial, self.nodes)) and not any(self.sampler.defined(sizes, sample) for sample in samples):
            return "undecided", ["no values were found at which both sides are defined"]
        return "proved", [scope]

    def unusual_counterexamples(self) -> Iterator[Counterexample]:
        """Doubles look first, for speed. They miss what is tiny, and most ties."""
        samples, both = list(unusual(self.nodes, self.constants)), dict.fromkeys((self.small, DECLARED))
        glances = (self.sampler.glance(sizes, each) for each in (*rare_classes(self.nodes), *samples) for sizes in both)
        yield from filter(None, glances)
        yield from filter(None, (self.sampler.find(sizes, sample) for sample in samples for sizes in both))
        for sizes, digits in ((DECLARED, self.sampler.digits), (self.small, _MOST_DIGITS)):
            if found := self.first(sizes, _SPOT_CHECKS, digits):
                yield found

    def confirmed(self, found: Counterexample) -> Outcome | None:
        """A refutation, if the claim is false at the declared sizes."""
        sample = found.run.sample
        samples = [sample, *_SPOT_CHECKS, *(replace(sample, seed=sample.seed + 100 + more) for more in range(3))]
        if (
            found.run.sizes is DECLARED
            or self.first(DECLARED, samples)
            or self.first(DECLARED, samples[:3], found.run.digits)
        ):
            return self.refuted(found)
        return None

    def refuted(self, found: Counterexample) -> Outcome:
        is_small = found.run.sizes.describe(self.nodes) != DECLARED.describe(self.nodes)
        return "refuted", [*found.describe(self.nodes), *["the sides differ at the declared sizes too"] * is_small]

    def first(self, sizes: Instance, samples: Iterable[Sample], digits: int | None = None) -> Counterexample | None:
        return next(filter(None, (self.sampler.find(sizes, sample, digits) for sample in samples)), None)


def _grads_in(sides: Sequence[Node], model: Model) -> list[str]:
    """The names whose gradients the sides read."""
    nodes = reachable(sides, model.delays_with_workings)
    return list(dict.fromkeys(name_of(node.args[0]) for node in nodes if isinstance(node.op, ops.Grad)))


def _digits_for(constants: Iterable[Fraction]) -> int:
    """Enough to see the smallest number in a claim beside the largest."""
    bits = max((max(c.numerator.bit_length(), c.denominator.bit_length()) for c in constants), default=0)
    return min(_DIGITS + 20 * (bits // 33), _MOST_DIGITS)
