"""Proves or refutes the claims of a model.

Proofs and small counterexamples are found at shrunken sizes, and neither stands unless the declared sizes
agree: a claim may count elements, or use a size as a number. Such a number can be read as itself or as
the size that it equals, so both readings are tried, and last the declared sizes themselves.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import islice

from rnngen import limits
from rnngen.model.graph import Model, Node, reachable
from rnngen.ordering import postorder
from rnngen.proof.budget import OutOfTime, TooLarge, seconds_left, within
from rnngen.proof.counterexample import ORDINARY, Counterexample, Sampler, unusual
from rnngen.proof.gradients import Gradients, Unsupported, name_of
from rnngen.proof.identity import Identities
from rnngen.proof.numeric import Sample, work
from rnngen.proof.report import Status, Verdict
from rnngen.proof.sizes import Sizes, shrink
from rnngen.syntax.tree import Claim, walk

DECLARED = Sizes()
_DIGITS, _MOST_DIGITS = 60, 700
_SPOT_CHECKS = ORDINARY[2], ORDINARY[-1]
_MOST_SUSPECTS = 2  # samples that differ in doubles, as rounding may make them, and are run again in decimals

Outcome = tuple[Status, list[str]]


def grads_in(*sides: Node) -> list[str]:
    """The names whose gradients the sides read."""
    nodes = postorder(sides, lambda node: () if node.op == "define" else node.args)
    return list(dict.fromkeys(name_of(node.args[0]) for node in nodes if node.op == "grad"))


def subject(claim: Claim) -> str:
    return f"line {claim.span.line}: {claim.text}"


class Judge:
    def __init__(self, model: Model, gradients: Gradients, formula: Callable[[str], str | None]) -> None:
        self.model, self.gradients, self.formula = model, gradients, formula
        self.lines = gradients.lines
        self.sampler = Sampler(self.lines)
        self._sizes: dict[tuple, Sizes] = {}  # equal choices are one object, so that they share runs

    def verdict(self, claim: Claim, left: Node, right: Node, seconds: float) -> Verdict:
        allowed = max(0, min(seconds, seconds_left()))
        try:
            with within(seconds):
                status, details = self._judge(claim, [self.gradients.resolve(left), self.gradients.resolve(right)])
        except OutOfTime:
            status, details = "undecided", [f"neither proved nor refuted within {allowed:.3g} s"]
        except Unsupported as reason:
            status, details = "undecided", [str(reason)]
        if status != "proved" and (names := grads_in(left, right)) and (derived := self.formula(names[0])):
            details += ["derived:", *(f"  {line}" for line in derived.split("\n"))]
        return Verdict(status, subject(claim), tuple(details))

    def _judge(self, claim: Claim, sides: Sequence[Node]) -> Outcome:
        nodes = reachable(sides, self.lines)
        numbers = {node.attr for node in nodes if node.op == "number"}
        constants = numbers | {part.exact for part in walk(claim.left, claim.right) if part.exact is not None}
        digits = _digits_for(constants)
        readings = self._readings(nodes, numbers)
        small = {sizes: self._first(sides, sizes, ORDINARY, digits) for sizes in readings}
        shown = small[readings[0]]
        candidates = [sizes for sizes in reversed(readings) if not small[sizes]]
        proved = self._prove(sides, candidates)
        if proved and proved.axes:
            if outcome := self._in_missed_branch(sides, proved, unusual(nodes, constants, seeds=1), digits):
                return outcome
            # A shrunken size may equal a number of the claim by chance, in a term that the spot check does not see.
            other = _resized(nodes, proved)
            if self._prove(sides, [other]):
                return self._spot_check(sides, proved, digits)
            proved, candidates = self._prove(sides, [DECLARED]), [other]
        if shown:
            if outcome := self._confirmed(sides, shown, digits):
                return outcome
            proved = proved or self._prove(sides, [DECLARED])
        if proved and any(self.sampler.defined(sides, proved, sample, digits) for sample in ORDINARY):
            return "proved", [f"at {proved}"]
        for sample in unusual(nodes, constants):
            found = self.sampler.find(sides, candidates[0], sample, digits) if candidates else None
            if found and (outcome := self._confirmed(sides, found, digits)):
                return outcome
            if proved and self.sampler.defined(sides, proved, sample, digits):
                return "proved", [f"at {proved}"]
        for sizes, precision in ((DECLARED, digits), (readings[0], _MOST_DIGITS)):
            found = self._first(sides, sizes, _SPOT_CHECKS, precision)
            if found and found.run.digits and (outcome := self._confirmed(sides, found, precision)):
                return outcome
        if proved:
            return "undecided", ["no values were found at which both sides are defined"]
        if shown:
            return "undecided", ["false at smaller sizes, and neither proved nor refuted at the declared ones"]
        return "undecided", ["no proof was found, and no counterexample"]

    def _readings(self, nodes: list[Node], numbers: set[Fraction]) -> list[Sizes]:
        """The shrunken sizes, first with the numbers that equal a size shrunk too, if there are any."""
        sizes = shrink(nodes)
        readings = [replace(sizes, numbers=own) for own in {tuple(n for n in sizes.axes if n in numbers): 0, (): 0}]
        return [self._sizes.setdefault((*sorted(r.lengths.items()), r.axes, r.numbers), r) for r in readings]

    def _first(
        self, sides: Sequence[Node], sizes: Sizes, samples: Iterable[Sample], digits: int
    ) -> Counterexample | None:
        for sample in samples:
            if work(sides, self.lines, sizes) * sample.length > limits.PROOF_DOUBLE_WORK:
                continue
            if found := self.sampler.find(sides, sizes, sample, self.sampler.affordable(sides, sizes, sample, digits)):
                return found
        return None

    def _confirmed(self, sides: Sequence[Node], found: Counterexample, digits: int) -> Outcome | None:
        """A refutation, if the claim is false at the declared sizes too."""
        if not found.run.digits:
            return None
        if not found.run.sizes.axes:
            return "refuted", [*found.describe()]
        sample = found.run.sample
        samples = [sample, *_SPOT_CHECKS, *(replace(sample, seed=sample.seed + 100 + more) for more in range(3))]
        if self._first(sides, DECLARED, samples, digits):
            return "refuted", [*found.describe(), "the sides differ at the declared sizes too"]
        return None

    def _prove(self, sides: Sequence[Node], candidates: Sequence[Sizes]) -> Sizes | None:
        """The sizes at which a proof was found. Leaves time to look for a counterexample."""
        try:
            with within(seconds_left() * 0.6):
                for sizes in candidates:
                    spelled_out = work(sides, self.lines, sizes) <= limits.PROOF_DECIMAL_WORK
                    if spelled_out and Identities(sides, self.lines, sizes, self.gradients.nodes).equal(*sides):
                        return sizes
        except (OutOfTime, TooLarge, RecursionError):
            pass
        return None

    def _in_missed_branch(
        self, sides: Sequence[Node], proved: Sizes, samples: Iterable[Sample], digits: int
    ) -> Outcome | None:
        """A refutation at the declared sizes, where the spot check does not reach. Doubles look first, for speed."""
        longest = limits.PROOF_DECIMAL_WORK // work(sides, self.lines, DECLARED)  # only decimals refute
        if _SPOT_CHECKS[0].length > longest or not self.sampler.misses_a_branch(sides, DECLARED, _SPOT_CHECKS[0]):
            return None
        suspects = (s for s in samples if s.length <= longest and self.sampler.find(sides, DECLARED, s, None))
        found = self._first(sides, DECLARED, islice(suspects, _MOST_SUSPECTS), digits)
        return ("refuted", [*found.describe(), f"it does hold at {proved}"]) if found and found.run.digits else None

    def _spot_check(self, sides: Sequence[Node], proved: Sizes, digits: int) -> Outcome:
        """The verdict on a claim that is proved at shrunken sizes."""
        for sample in _SPOT_CHECKS:
            if work(sides, self.lines, DECLARED) * sample.length > limits.PROOF_DOUBLE_WORK:
                return "undecided", [f"holds at {proved}, but the declared sizes are too large to compare at"]
            precision = self.sampler.affordable(sides, DECLARED, sample, digits)
            found = self.sampler.find(sides, DECLARED, sample, precision)
            if found and precision:
                return "refuted", [*found.describe(), f"it does hold at {proved}"]
            if found:
                return "undecided", [f"holds at {proved}, but in doubles the sides differ at the declared sizes"]
            if self.sampler.defined(sides, DECLARED, sample, precision):
                how = f"with {precision} digits" if precision else "in doubles"
                return "proved", [f"at {proved}; spot-checked at the declared sizes {how}"]
        return "undecided", [f"holds at {proved}, but no values were found at which both declared sides are defined"]


def _resized(nodes: Sequence[Node], sizes: Sizes) -> Sizes:
    """Shrunken sizes that differ from `sizes` in every axis."""
    return replace(shrink(nodes, unlike={axis: sizes.length(axis) for axis in sizes.axes}), numbers=sizes.numbers)


def _digits_for(constants: Iterable[Fraction]) -> int:
    """Enough to see the smallest number in a claim beside the largest."""
    bits = max((max(c.numerator.bit_length(), c.denominator.bit_length()) for c in constants), default=0)
    return min(_DIGITS + 20 * (bits // 33), _MOST_DIGITS)
