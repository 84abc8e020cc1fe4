"""The covariance of the estimates. A parameter that has none gets NaN, and a note says why."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rnngen.estimation.descent import negligible_decrement
from rnngen.estimation.inspection import Findings
from rnngen.estimation.likelihood import Likelihood
from rnngen.estimation.quadratic import SINGULAR
from rnngen.estimation.search import Outcome

_MOST_NAMED = 8
_CAUSES = {
    "out of rounds": "it ran out of rounds. Go on with params=result.params, or raise rounds=. If the parameters only "
    "grow or shrink, the loss may have no minimum",
    "stalled": "the slope is not zero, yet no step lowers the loss. It may have a kink or a jump here, or no minimum, "
    "or stop being finite, in which case declare bounds",
    "no minimum": "the loss falls without end. Check its sign, or declare bounds",
    "no curvature": "the second derivatives of the loss are not finite here",
    "steps": "the loss is a step function of {names}, with no slope to follow. Declare such a parameter as fixed, and "
    "compare the loss at several values",
    "noise": "the loss is so noisy here that its value cannot be trusted. Large terms may cancel in it, or a variance "
    "be nearly 0. Declare bounds, or try another start",
    "exact fit": "the loss changes with the last digit of a parameter. The model may fit the data exactly, so that a "
    "variance collapses to 0",
    "plateau": "the loss has a plateau in {names}, so that its minimum may lie at infinity. Declare bounds, or try "
    "another start",
}


class Uncertainty(NamedTuple):
    covariance: np.ndarray
    remarks: dict[str, str]  # a few words for each element of a parameter that needs them
    notes: list[str]


def uncertainty_of(likelihood: Likelihood, outcome: Outcome, robust: bool) -> Uncertainty:
    values, findings = outcome.point.values, outcome.findings
    covariance = np.full((len(values), len(values)), np.nan)
    remarks: dict[str, str] = {}
    notes = []

    def listed(places: Iterable[int]) -> str:
        names = [likelihood.names[place] for place in sorted(places)]
        return ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)

    if outcome.ending != "converged":
        cause = _CAUSES[outcome.ending].format(names=listed((findings.stepped or findings.plateau) if findings else ()))
        notes.append(f"The search has not converged, so there are no standard errors: {cause}.")
    on_bound = np.flatnonzero(likelihood.on_bound(values))
    for place in on_bound:
        remarks[likelihood.names[place]] = (
            f"on its {'lower' if values[place] <= likelihood.low[place] else 'upper'} bound"
        )
    if len(on_bound):
        others = " Those of the others take such a value as known." * (outcome.ending == "converged")
        notes.append(f"On a bound, where a standard error has no meaning: {listed(on_bound)}.{others}")
    if outcome.ending != "converged" or not findings:
        return Uncertainty(covariance, remarks, notes)

    if len(unknown := _unidentified(findings)):
        remarks = dict.fromkeys((likelihood.names[place] for place in unknown), "not identified") | remarks
        notes.append(
            f"The Hessian is singular. Not identified by the data, and so with no standard error: {listed(unknown)}. "
            "Other values fit as well."
        )
        if uncentred := likelihood.uncentred_inputs():
            notes[-1] += (
                f" Or rounding hides them, since {', '.join(uncentred)} varies little beside its size: centre it."
            )
    root = _root_of_inverse(findings, on_bound)
    inverse = root.T @ root
    known = np.ones(len(values), bool)
    known[on_bound] = known[unknown] = False
    if robust and known.any():
        products, terms = likelihood.score_products(values)
        moves = np.ix_(*[inverse.diagonal() > 0] * 2)  # a held parameter's scores need not be finite
        moving = root[:, inverse.diagonal() > 0]
        spread = moving @ products[moves] @ moving.T  # of the scores, where the Hessian is the identity
        inverse = root.T @ spread @ root
        if terms <= len(values) or not np.isfinite(inverse).all():
            notes.append("There are no robust standard errors: too few terms of the loss have a finite gradient.")
            known[:] = False
        elif len(unseen := np.flatnonzero(known & _has_no_spread(findings, root, spread))):
            remarks |= dict.fromkeys((likelihood.names[place] for place in unseen), "no spread in its scores")
            notes.append(
                f"There is no robust standard error for {listed(unseen)}: every term of the loss has its own minimum "
                "at the estimate, as when one observation alone decides it, or all terms are the same."
            )
            known[unseen] = False
    return Uncertainty(np.where(known & known[:, None], inverse / 2 + inverse.T / 2, covariance), remarks, notes)


def _unidentified(findings: Findings) -> np.ndarray:
    """The parameters that move along a flat direction, by more than the rounding of its eigenvector."""
    local, is_flat = findings.local, findings.is_flat
    squares = local.eigenvectors**2
    shares = squares / np.maximum(np.abs(local.eigenvalues), SINGULAR)  # of each parameter's variance
    moves = (shares[:, is_flat].sum(1) > 1e-3 * shares[:, ~is_flat].sum(1)) | (squares[:, is_flat].sum(1) > 1e-4)
    return np.array([*local.free[moves], *findings.idle], int)


def _has_no_spread(findings: Findings, root: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Whether each parameter moves along a direction whose scores are only rounding, or what the search has left."""
    sizes, axes = np.linalg.eigh(spread)
    left = max(findings.local.decrement, negligible_decrement(findings.local.point.loss))
    shares = (axes.T @ root) ** 2  # of each parameter's ordinary variance
    return np.asarray(shares[sizes <= max(10 * left, 1e-12 * sizes.max())].sum(0) > 1e-6 * shares.sum(0))


def _root_of_inverse(findings: Findings, held: np.ndarray) -> np.ndarray:
    """R such that R'R inverts the Hessian, with no flat direction. That is right for those that move along none."""
    local, is_curved = findings.local.without(held), ~findings.is_flat
    if local is not findings.local:
        is_curved = local.eigenvalues > max(SINGULAR, 2 * findings.local.eigenvalues[findings.is_flat].max(initial=0))
    return local.directions[is_curved] / np.sqrt(local.eigenvalues[is_curved, None])
