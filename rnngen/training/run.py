"""One run of training: its passes over the data, and the parameters and losses that it keeps. `fit` directs it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any, Literal

import numpy as np
from tqdm import tqdm

from rnngen.training.attempts import Attempt, Failure, all_finite, rows_not_finite
from rnngen.training.dataset import Dataset
from rnngen.training.optimizers import Arrays, Optimizer
from rnngen.training.records import Records, Score, Snapshot, copied

_MOST_SCORED = 1024  # sequences. A run that diverged at once should not then spend epochs on its large set.


@dataclass
class History:
    """Each loss is a mean: over real steps for `loss[t]`, and over sequences that have steps for `loss`."""

    per: Literal["step", "sequence"]
    loss: list[float] = field(default_factory=list)  # of each whole epoch, as it was trained
    validation_loss: list[float] = field(default_factory=list)  # after each whole epoch
    batch_loss: list[float] = field(default_factory=list, repr=False)  # before each update
    epoch_ends: list[int] = field(default_factory=list, repr=False)  # the number of updates by then
    stopped: Literal["patience", "callback", "interrupted", "diverged"] | None = None

    @property
    def best_epoch(self) -> int | None:
        """The index of the lowest validation loss."""
        return int(np.argmin(self.validation_loss)) if self.validation_loss else None


class Diverged(Exception):
    """Not a `FloatingPointError`, so that one from a callback is not taken for it."""

    def __init__(self, cause: str, failure: Failure | None) -> None:
        super().__init__(cause)
        self.failure = failure


class Run:
    """Passes over data. Those on the current parameters raise `Diverged` once the numbers are not finite."""

    def __init__(
        self,
        model: ModuleType,
        descent: Optimizer,
        per_step: bool,
        batch_size: int,
        truncate: int | None,
        threads: int | None,
    ) -> None:
        self.model, self.descent, self.per_step = model, descent, per_step
        self.batch_size, self.truncate, self.threads = batch_size, truncate, threads
        self.history = History("step" if per_step else "sequence")
        self.good = Snapshot(0, descent.params)  # the latest that gave a finite loss, in the optimiser's memory
        self.best_epoch: Snapshot | None = None
        self.records = Records()

    def train(self, data: Dataset, order: np.ndarray, bar: tqdm) -> None:
        history = self.history
        # Dividing by each batch's own number of steps would make the steps of short sequences count for more.
        usual_terms = min(data.steps / len(data), self.truncate or math.inf) if self.per_step else 1
        validated = f", validation {history.validation_loss[-1]:.4g}" if history.validation_loss else ""
        total, terms = 0.0, 0
        for rows in data.batches(order, self.batch_size):
            for loss, grads, steps, failure in self._gradients(data, rows):
                self._accept(loss, "loss", failure)
                try:
                    self.descent.step(grads, 1 / (len(rows) * usual_terms))
                except FloatingPointError as error:
                    raise Diverged(str(error), None if all_finite(grads) else replace(failure, gradient=True)) from None
                count = steps if self.per_step else len(rows)
                history.batch_loss.append(loss / count)
                if self.records.note(history.batch_loss, self.good):
                    self.descent.release_previous()
                total, terms = total + loss, terms + count
                bar.set_postfix_str(f"loss {total / terms:.4g}{validated}", refresh=False)
                bar.update(steps)
        history.loss.append(total / terms)
        history.epoch_ends.append(len(history.batch_loss))

    def validate(self, data: Dataset) -> None:
        losses = self.history.validation_loss
        losses.append(self.evaluate(data, len(data), "validation loss"))
        if self.history.best_epoch == len(losses) - 1:
            self.best_epoch = self.good.copy()

    def evaluate(self, data: Dataset, most: int, what: str) -> float:
        """The mean loss of the first `most` sequences."""
        params, rows = self.descent.params, np.arange(min(most, len(data)))
        losses, terms = self._losses(params, data, rows)
        attempts = zip(self._by_length(params, data, rows), losses, strict=True)
        self._accept(
            sum(losses), what, Failure(data.what, (each for each, loss in attempts if not math.isfinite(loss)))
        )
        return sum(losses) / terms

    def rise(self, initial: Snapshot, final: Snapshot, data: Dataset) -> str | None:
        """Says how the loss blew up between the two, if it did."""
        before, after = self.score(initial, data), self.score(final, data)
        if not after.blew_up_from(before):
            return None
        return f"the loss blew up, from {before.loss:.4g} to {math.inf if after.failures else after.loss:.4g}"

    def score(self, snapshot: Snapshot, data: Dataset) -> Score:
        rows = np.random.default_rng(0).choice(len(data), min(len(data), _MOST_SCORED), replace=False)
        losses, terms = self._losses(snapshot.params, data, rows)
        finite = [loss / terms for loss in losses if math.isfinite(loss)]
        return Score(len(losses) - len(finite), sum(finite), sum(map(abs, finite)))

    def best(self, others: list[Snapshot], training: Dataset, held_out: Dataset | None) -> Snapshot:
        """Of `others` and all that were kept, the one with the lowest loss: on `held_out` first, if there is any."""
        kept = {each.updates: each for each in (*others, self.best_epoch, *self.records.snapshots.values()) if each}
        return min(kept.values(), key=lambda each: [self.score(each, data) for data in (held_out, training) if data])

    def _losses(self, params: Arrays, data: Dataset, rows: np.ndarray) -> tuple[list[float], int]:
        """The summed loss of each call on these sequences, and the number of terms in all."""
        attempts = self._by_length(params, data, rows)
        losses = [self.model.loss(params, **each.call, threads=self.threads).loss for each in attempts]
        return losses, int(data.lengths[rows].sum()) if self.per_step else len(rows)

    def _by_length(self, params: Arrays, data: Dataset, rows: np.ndarray) -> Iterator[Attempt]:
        for batch in data.batches(rows[np.argsort(data.lengths[rows], kind="stable")], self.batch_size):
            yield from self._attempts(params, data, batch)

    def _attempts(self, params: Arrays, data: Dataset, rows: np.ndarray, **mode: Any) -> Iterator[Attempt]:
        """The calls of one batch."""
        for call in data.groups(rows):
            count = len(call["lengths"])
            yield Attempt(self.model, self.threads, params, call | mode, data.places[rows[:count]])
            rows = rows[count:]

    def _gradients(self, data: Dataset, rows: np.ndarray) -> Iterator[tuple[float, Arrays, int, Failure]]:
        """For each update that one batch gives: the summed loss, its gradient, the number of real steps, and where to
        look if they are not finite."""
        differentiate, descent, threads = self.model.loss_and_grad, self.descent, self.threads
        mode: dict[str, Any] = {"training": True} if self.model.spec.draws else {}  # `loss` must then repeat the call
        if self.truncate:
            state: Arrays = {}
            earlier: dict[tuple[str, int], Attempt] = {}
            spoiled: set[tuple[str, int]] = set()
            for index, call in enumerate(data.chunks(rows, self.truncate)):
                count, start = len(call["lengths"]), index * self.truncate
                # In place, since the dict may remember more than its entries hold.
                state.update({name: value[:count] for name, value in state.items()})
                attempt = Attempt(
                    self.model, threads, descent.params, call | mode, data.places[rows[:count]], start, state
                )
                loss, grads, state = differentiate(descent.params, **call, state=state, threads=threads)
                # The loss may show it only in a later chunk, when these parameters are gone.
                before, spoiled = spoiled, rows_not_finite(state)
                if newly := spoiled - before:
                    earlier |= dict.fromkeys(newly, replace(attempt, params=copied(descent.params)))
                yield loss, grads, int(call["lengths"].sum()), Failure(data.what, [attempt], earlier=earlier)
        else:
            results = (differentiate(descent.params, **call, threads=threads) for call in data.groups(rows))
            loss, grads, _ = next(results)
            for more in results:
                loss += more.loss
                with np.errstate(all="ignore"):
                    for name in grads:
                        grads[name] += more.grads[name]
            failure = Failure(data.what, self._attempts(descent.params, data, rows, **mode))  # made only if needed
            yield loss, grads, int(data.lengths[rows].sum()), failure

    def _accept(self, loss: float, what: str, failure: Failure) -> None:
        if not math.isfinite(loss):
            raise Diverged(f"the {what} is {loss}", failure)
        self.good = Snapshot(self.descent.updates, self.descent.params)
