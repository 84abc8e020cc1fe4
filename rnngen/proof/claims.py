"""Proves or refutes the claims of a model.

Proofs and small counterexamples are found at shrunken sizes, and neither stands unless the declared sizes
agree: a claim may count elements, or use a size as a number. Such a number can be read as itself or as
the size that it equals, so both readings are tried, and last the declared sizes themselves. A claim
that depends on an operation that goes by position is judged at the declared sizes alone.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import islice

from rnngen import limits
from rnngen.budget import OutOfTime, TooLarge, seconds_left, within
from rnngen.ir import ops
from rnngen.ir.graph import Node
from rnngen.ordering import postorder
from rnngen.proof.counterexample import ORDINARY, Counterexample, Sampler, unusual
from rnngen.proof.gradients import Gradients, name_of
from rnngen.proof.identity import Identities
from rnngen.proof.numeric import Run, Sample
from rnngen.proof.report import Status, Unsupported, Verdict
from rnngen.proof.sizes import DECLARED, Sizes, is_positional, number_in, positional_names, shrink
from rnngen.syntax.tree import Claim, walk

_DIGITS, _MOST_DIGITS = 60, 700
_SPOT_CHECKS = ORDINARY[2], ORDINARY[-1]
_MOST_SUSPECTS = 2  # samples that differ in doubles, as rounding may make them, and are run again in decimals

Outcome = tuple[Status, list[str]]


def grads_in(*sides: Node) -> list[str]:
    """The names whose gradients the sides read."""
    nodes = postorder(sides, lambda node: () if isinstance(node.op, ops.Define) else node.args)
    return list(dict.fromkeys(name_of(node.args[0]) for node in nodes if isinstance(node.op, ops.Grad)))


def subject(claim: Claim) -> str:
    return f"line {claim.span.line}: {claim.text}"


class Judge:
    def __init__(self, gradients: Gradients, formula: Callable[[str], str | None]) -> None:
        self.gradients, self.formula = gradients, formula
        self._runs: dict[tuple, Run] = {}

    def verdict(self, claim: Claim, left: Node, right: Node, seconds: float) -> Verdict:
        allowed = max(0, min(seconds, seconds_left()))
        positional = ""
        try:
            with within(seconds):
                sides = [self.gradients.resolve(left), self.gradients.resolve(right)]
                sampler = Sampler(sides, self.gradients.delays, self._runs)
                positional = positional_names(sampler.nodes)
                status, details = _Trial(claim, sampler, self.gradients.nodes).outcome()
        except OutOfTime:
            status, details = "undecided", [f"neither proved nor refuted within {allowed:.3g} s"]
        except Unsupported as reason:
            status, details = "undecided", [str(reason)]
        if status == "undecided" and positional:
            details.append(f"with {positional} a claim is judged only at the declared sizes; try small ones with --set")
        with suppress(OutOfTime):  # the verdict stands without it
            if status != "proved" and (names := grads_in(left, right)) and (derived := self.formula(names[0])):
                details += ["derived:", *(f"  {line}" for line in derived.split("\n"))]
        return Verdict(status, subject(claim), tuple(details))


class _Trial:
    """The case for and against one claim. `model` holds the nodes that are not the claim's own."""

    def __init__(self, claim: Claim, sampler: Sampler, model: Collection[Node]) -> None:
        self.sampler, self.model, self.nodes = sampler, model, sampler.nodes
        numbers = {number for number in map(number_in, self.nodes) if number is not None}
        self.constants = numbers | {part.exact for part in walk(claim.left, claim.right) if part.exact is not None}
        self.digits = _digits_for(self.constants)
        sizes = DECLARED if any(map(is_positional, self.nodes)) else shrink(self.nodes)
        shared = tuple(length for length in sizes.axes if length in numbers)
        self.readings = [replace(sizes, numbers=shared), sizes] if shared else [sizes]

    def outcome(self) -> Outcome:
        small = {sizes: self.first(sizes, ORDINARY) for sizes in self.readings}
        shown = small[self.readings[0]]
        candidates = [sizes for sizes in reversed(self.readings) if not small[sizes]]
        proved = held = self.prove(candidates)
        if proved and proved.axes:
            # A shrunken size may equal a number of the claim by chance, in a term that no sample sees.
            other = replace(shrink(self.nodes, unlike=proved), numbers=proved.numbers)
            if outcome := self.carried_over(proved, other):
                return outcome
            proved, candidates = self.prove([DECLARED]), [other]
        if shown:
            if outcome := self.confirmed(shown):
                return outcome
            proved = proved or self.prove([DECLARED])
        if outcome := self.settled_by_samples(proved, candidates):
            return outcome
        if proved:
            return "undecided", ["no values were found at which both sides are defined"]
        if held:
            return "undecided", [f"holds at {held}, but depends on the sizes, and is not settled at the declared ones"]
        if shown and not shown.run.sizes.axes:
            return "undecided", ["the sides differ in doubles, and are too large to compare exactly"]
        if shown:
            return "undecided", ["false at smaller sizes, and neither proved nor refuted at the declared ones"]
        return "undecided", ["no proof was found, and no counterexample"]

    def settled_by_samples(self, proved: Sizes | None, candidates: Sequence[Sizes]) -> Outcome | None:
        """Values at which a proved claim says something, or a counterexample that the ordinary samples missed."""
        if proved and any(self.sampler.defined(proved, sample, self.digits) for sample in ORDINARY):
            return "proved", [f"at {proved}"]
        candidates = [sizes for sizes in candidates if self.can_spell_out(sizes)]
        for sample in unusual(self.nodes, self.constants):
            found = self.sampler.find(candidates[0], sample, self.digits) if candidates else None
            if found and (outcome := self.confirmed(found)):
                return outcome
            if proved and self.sampler.defined(proved, sample, self.digits):
                return "proved", [f"at {proved}"]
        for sizes, digits in ((DECLARED, self.digits), (self.readings[0], _MOST_DIGITS)):
            if (found := self.first(sizes, _SPOT_CHECKS, digits)) and (outcome := self.confirmed(found)):
                return outcome
        return None

    def carried_over(self, proved: Sizes, other: Sizes) -> Outcome | None:
        """The verdict at the declared sizes, or None if the proof at shrunken ones says too little about them."""
        if self.too_large(DECLARED, _SPOT_CHECKS[0]):
            return "undecided", [f"holds at {proved}, but the declared sizes are too large to compare at"]
        checked = self.spot_check(proved)
        if checked[0] == "refuted":
            return checked
        carries_over = self.prove([other], whatever_the_counts=True)
        suspect = not carries_over or self.sampler.has_blind_spot(DECLARED, _SPOT_CHECKS[0])
        if suspect and (found := self.beyond_the_spot_check()):
            return "refuted", [*found.describe(), f"it does hold at {proved}"]
        return checked if carries_over else None

    def beyond_the_spot_check(self) -> Counterexample | None:
        """Doubles look first, for speed, at the lengths at which decimals could follow."""
        samples = (s for s in unusual(self.nodes, self.constants, seeds=1) if self.affordable(DECLARED, s))
        return self.first(
            DECLARED, islice((s for s in samples if self.sampler.find(DECLARED, s, None)), _MOST_SUSPECTS)
        )

    def spot_check(self, proved: Sizes) -> Outcome:
        how = None
        for sample in _SPOT_CHECKS:
            digits = self.digits if self.affordable(DECLARED, sample) else None
            found = self.sampler.find(DECLARED, sample, digits)
            if found and digits:
                return "refuted", [*found.describe(), f"it does hold at {proved}"]
            if found:
                return "undecided", [f"holds at {proved}, but in doubles the sides differ at the declared sizes"]
            if not how and self.sampler.defined(DECLARED, sample, digits):
                how = f"with {digits} digits" if digits else "in doubles"
        if how:
            return "proved", [f"at {proved}; spot-checked at the declared sizes {how}"]
        return "undecided", [f"holds at {proved}, but no values were found at which both declared sides are defined"]

    def confirmed(self, found: Counterexample) -> Outcome | None:
        """A refutation, if the claim is false at the declared sizes too."""
        if not found.run.digits:
            return None
        if not found.run.sizes.axes:
            return "refuted", [*found.describe()]
        sample = found.run.sample
        samples = [sample, *_SPOT_CHECKS, *(replace(sample, seed=sample.seed + 100 + more) for more in range(3))]
        if again := self.first(DECLARED, samples, found.run.digits):
            how = "" if again.run.digits else ", in doubles"
            return "refuted", [*found.describe(), f"the sides differ at the declared sizes too{how}"]
        return None

    def first(self, sizes: Sizes, samples: Iterable[Sample], digits: int | None = None) -> Counterexample | None:
        """The first difference among the samples, in doubles where decimals would take too long."""
        for sample in samples:
            precision = (digits or self.digits) if self.affordable(sizes, sample) else None
            if not self.too_large(sizes, sample) and (found := self.sampler.find(sizes, sample, precision)):
                return found
        return None

    def can_spell_out(self, sizes: Sizes) -> bool:
        return self.sampler.work(sizes) <= limits.PROOF_DECIMAL_WORK

    def affordable(self, sizes: Sizes, sample: Sample) -> bool:
        return self.sampler.work(sizes) * sample.length <= limits.PROOF_DECIMAL_WORK

    def too_large(self, sizes: Sizes, sample: Sample) -> bool:
        return self.sampler.work(sizes) * sample.length > limits.PROOF_DOUBLE_WORK

    def prove(self, candidates: Sequence[Sizes], whatever_the_counts: bool = False) -> Sizes | None:
        """The sizes at which a proof was found. Leaves time to look for a counterexample."""
        sides, delays = self.sampler.sides, self.sampler.delays
        equal = Identities.equal_whatever_the_counts if whatever_the_counts else Identities.equal
        with suppress(OutOfTime, TooLarge, RecursionError), within(seconds_left() * 0.6):
            for sizes in candidates:
                if self.can_spell_out(sizes) and equal(Identities(sides, delays, sizes, self.model), *sides):
                    return sizes
        return None


def _digits_for(constants: Iterable[Fraction]) -> int:
    """Enough to see the smallest number in a claim beside the largest."""
    bits = max((max(c.numerator.bit_length(), c.denominator.bit_length()) for c in constants), default=0)
    return min(_DIGITS + 20 * (bits // 33), _MOST_DIGITS)
