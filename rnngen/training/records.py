"""The parameters that a run may have to go back to, and the test of whether it must.

A batch's loss is too noisy to judge parameters by. So batch losses only nominate a few sets and raise the suspicion,
and those sets are then measured on the same sequences. A run that raises no suspicion measures nothing.
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from rnngen.training.optimizers import Arrays

_SPANS = (1, 8, 64)  # updates, each a multiple of the last. Noisier batches need a longer one.
_FEW = 8  # updates


def copied(params: Arrays) -> Arrays:
    return {name: value.copy() for name, value in params.items()}


class Snapshot(NamedTuple):
    updates: int
    params: Arrays

    def copy(self) -> "Snapshot":
        return Snapshot(self.updates, copied(self.params))


class Score(NamedTuple):
    """Of one set of parameters on some data. The lower is the better."""

    failures: int  # calls whose loss is not finite
    loss: float  # the mean, without those
    size: float  # the same for absolute values, as a loss may be near zero by cancelling

    def blew_up_from(self, start: "Score") -> bool:
        return self > Score(start.failures, start.loss + start.size, math.inf)


class Records:
    """For each span, the parameters at the end of the stretch of that many updates with the lowest batch losses."""

    def __init__(self) -> None:
        self.snapshots: dict[int, Snapshot] = {}
        self._lowest = dict.fromkeys(_SPANS, math.inf)

    def note(self, losses: Sequence[float], now: Snapshot) -> bool:
        """`now` gave the last of `losses`. Says whether it is kept, and then its arrays must stay as they are."""
        kept = False
        for span in _SPANS:
            if len(losses) % span:
                break
            if (total := sum(losses[-span:])) < self._lowest[span]:
                self._lowest[span], self.snapshots[span], kept = total, now, True
        return kept


def may_have_blown_up(losses: Sequence[float]) -> bool:
    """From the batch losses of a run, in order."""
    if not losses:
        return False
    early = min(losses[0], statistics.median(losses[:_FEW]))
    return max(losses[-1], statistics.mean(losses[-_FEW:])) > early + abs(early)
