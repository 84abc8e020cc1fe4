"""Inputs for an export, and what the NumPy reference makes of them with the user's own weights.

The weights cannot be tamed as a build's random ones are, and may be chaotic or sit on a kink. So each step has
its own tolerance (see verification/tolerance.py), and from the step at which rounding drowns an output, its values
count as unknown. Inputs are drawn from several ranges, until all is known.
A second sequence is far louder, since a compiler that takes liberties goes wrong where a function saturates.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from rnngen.compiler.reference import Reference
from rnngen.compiler.syntax.tree import Source
from rnngen.compiler.verification.draws import Arrays, choose_batches, near_the_identity, with_random_gaps
from rnngen.compiler.verification.report import nothing_confirmed
from rnngen.compiler.verification.tolerance import Expected, rounded_references

# None is for what `cholesky` reads.
_RANGES = ((-1, 1), (0.1, 0.9), (-0.05, 0.05), (1.1, 3), (-0.9, -0.1), (-3, -1.1), (10, 30), (300, 900), None)
SEED = 0xF0E1D2C3B4A59687  # of a model that draws, which is recorded with dropout on
_MIXTURES = 16  # further draws, with a range for each input
_GAINS = (1e3, -1e3, 1e6, 1, -1e6, 1, 0)  # of each loud step. A short self-test keeps the first four.
_SETTLING = 8  # steps; fewer say too little of an output's size and noise


@dataclass(frozen=True)
class Recording:
    """One sequence, without the batch axis."""

    steps: int
    inputs: Arrays
    expected: Mapping[str, Expected]

    @property
    def outputs(self) -> Arrays:
        """NaN where unknown."""
        return {name: each.values for name, each in self.expected.items()}

    @property
    def tolerances(self) -> Arrays:
        """For each step. They never shrink, and follow an output that grows."""
        return {name: each.allowed for name, each in self.expected.items()}

    @property
    def known(self) -> float:
        return float(np.mean([np.isfinite(values).mean() for values in self.outputs.values()]))


@np.errstate(all="ignore")
def record(source: Source, params: Mapping[str, np.ndarray], dtype: str, most: int | None) -> dict[str, Recording]:
    """An ordinary sequence and, where they tell anything, others. Raises `VerificationError` if nothing is known.

    A self-test cannot cut short a sequence whose outputs depend on its end. For those, the ordinary one has at `most`
    so many steps, and there is also a long one, and one of a single step.
    """
    reference = Reference(source)
    longest = max(choose_batches(reference)[1].lengths)
    steps = min(longest, most or longest)
    tried = []
    for inputs in _draws(reference, steps, dtype):
        tried.append(_record(reference, params, inputs, steps, dtype))
        # Finite values from a sensitive model are as good as it gets, once a few ranges have been tried.
        if tried[-1].known == 1 or (len(tried) >= 3 and max(each.known for each in tried) > 0.25):
            break
    best = max(tried, key=lambda each: each.known)
    if not best.known:
        raise nothing_confirmed(source, dtype, "with these weights and all inputs tried")
    others = {}
    if louder := _louder(source, best.inputs, dtype):
        others["loud"] = _record(reference, params, louder, len(_GAINS), dtype)
    for title, length in {"long": longest, "one-step": 1}.items():
        if most and length != steps:
            picked = np.random.default_rng(0).integers(steps, size=length)
            inputs = {name: each[picked] if source.is_series(name) else each for name, each in best.inputs.items()}
            others[title] = _record(reference, params, inputs, length, dtype)
    return {"ordinary": best} | {title: each for title, each in others.items() if each.known}


def _louder(source: Source, inputs: Arrays, dtype: str) -> Arrays | None:
    """Amplifies the real inputs that have steps or, failing those, the others."""
    declared = [source.declarations[name] for name in inputs]
    real = [each for each in declared if each.kind != "onehot"]
    louder = {
        d.name: np.resize(inputs[d.name], (len(_GAINS), *inputs[d.name].shape[1:])) for d in declared if d.per_step
    }
    for each in [each for each in real if each.per_step] or real:
        amplified = (louder[each.name].T * _GAINS).T if each.per_step else inputs[each.name] * _GAINS[0]
        louder[each.name] = np.asarray(amplified, dtype, order="C")
    return inputs | louder if real else None


def _draws(reference: Reference, steps: int, dtype: str) -> Iterator[Arrays]:
    random = np.random.default_rng(0)
    declared = [reference.source.declarations[name] for name in reference.outputs_job.inputs]
    for attempt in range(len(_RANGES) + _MIXTURES * (len(declared) > 1)):
        inputs: Arrays = {}
        for each in declared:
            front = (steps,) * each.per_step
            ends = _RANGES[attempt if attempt < len(_RANGES) else random.integers(len(_RANGES))]
            if each.kind == "onehot":
                inputs[each.name] = random.integers(each.shape[0], size=front, dtype=np.int32)
            elif ends:
                inputs[each.name] = random.uniform(ends[0], ends[1], front + each.shape).astype(dtype)
            else:
                inputs[each.name] = near_the_identity(random, front + each.shape).astype(dtype)
            inputs[each.name] = with_random_gaps(np.asarray(inputs[each.name]), each, random)
        yield inputs


def _record(
    reference: Reference, params: Mapping[str, np.ndarray], inputs: Arrays, steps: int, dtype: str
) -> Recording:
    def run(model: Reference) -> Arrays:
        batch = {name: values[None] for name, values in inputs.items()}
        batch |= {"seed": np.array([SEED], np.uint64), "training": np.array(True)} if reference.source.draws else {}
        outputs = model.forward(params, **batch, lengths=[steps]).outputs
        return {name: values[0, ...].astype(float) for name, values in outputs.items()}

    source, exact = reference.source, run(reference)
    rounded = [run(model) for model in rounded_references(source, dtype)]
    expected = {
        name: _expected(values, [each[name] for each in rounded], dtype, steps if source.is_series(name) else 1)
        for name, values in exact.items()
    }
    return Recording(steps, inputs, expected)


def _expected(exact: np.ndarray, rounded: list[np.ndarray], dtype: str, steps: int) -> Expected:
    """One output, as far as it is within the type's range and is not drowned."""
    whole = Expected(np.where(np.abs(exact) < np.finfo(dtype).max, exact, np.nan), dtype, steps)
    for values in rounded:
        whole.allow_for(values)
    drowned = whole.drowned
    rows = np.where(drowned[:, None], np.nan, whole.values.reshape(steps, -1))
    known = Expected(rows.reshape(exact.shape), dtype, steps)
    allowed = np.maximum.accumulate(np.where(drowned, 0, whole.allowed))
    known.allowed = np.maximum(allowed, allowed[:_SETTLING][-1]) + np.finfo(dtype).tiny
    return known
