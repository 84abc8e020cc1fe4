"""`fit`: the training loop."""

import math
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Literal, NamedTuple

import numpy as np
from tqdm import tqdm

from rnngen.training.checks import DataError, check_count, checked_params, spec_of
from rnngen.training.dataset import Dataset
from rnngen.training.objective import objective_of
from rnngen.training.optimizers import SGD, Adam, Arrays, Optimizer

_OPTIMIZERS: dict[str, type[Optimizer]] = {"adam": Adam, "sgd": SGD}


@dataclass
class History:
    """Each loss is a mean: over real steps for `loss[t]`, and over sequences that have steps for `loss`."""

    per: Literal["step", "sequence"]
    loss: list[float] = field(default_factory=list)  # of each whole epoch, as it was trained
    validation_loss: list[float] = field(default_factory=list)  # after each whole epoch
    batch_loss: list[float] = field(default_factory=list, repr=False)  # before each update
    epoch_ends: list[int] = field(default_factory=list, repr=False)  # the number of updates by then
    stopped: Literal["patience", "interrupted", "diverged"] | None = None

    @property
    def best_epoch(self) -> int | None:
        """The index of the lowest validation loss."""
        return int(np.argmin(self.validation_loss)) if self.validation_loss else None


class Fitted(NamedTuple):
    params: Arrays
    history: History


def fit(
    model: ModuleType,
    data: Mapping[str, Any],
    *,
    epochs: int = 10,
    batch_size: int = 32,
    lr: float = 3e-3,
    optimizer: Literal["adam", "sgd"] = "adam",
    momentum: float = 0.9,
    clip: float | None = 1.0,
    truncate: int | None = None,
    validation: Mapping[str, Any] | None = None,
    patience: int | None = None,
    params: Mapping[str, Any] | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = True,
) -> Fitted:
    """Minimises the mean loss of a compiled model, and returns (params, history).

    data        each input by name: an array, batch first, or a list of sequences of any lengths.
                With padded arrays, add the entry "lengths".
    momentum    of gradient descent, or Adam's beta 1
    clip        the largest norm of the mean loss's gradient, or None
    truncate    update after every so many steps, and carry the state on
    validation  data whose loss is measured after each epoch
    patience    stop after this many epochs without a lower validation loss, and return the best epoch's parameters
    params      where to start, in place of `model.init(seed)`. They are not changed.

    Ctrl-C, or a loss or gradient that is not finite, stops training with a message on stderr. The last good
    parameters are returned, and `history.stopped` says why. Bad data raises `DataError` before training starts.
    """
    spec = spec_of(model)
    objective = objective_of(spec)
    check_count("seed", seed, least=0)
    check_count("epochs", epochs, least=0)
    check_count("batch_size", batch_size)
    if truncate is not None:
        check_count("truncate", truncate)
        if objective.cannot_truncate:
            raise DataError(objective.cannot_truncate)
    if patience is not None:
        check_count("patience", patience)
        if validation is None:
            raise DataError("patience needs validation data")
    if not isinstance(optimizer, str) or optimizer not in _OPTIMIZERS:
        raise DataError(f"optimizer must be {' or '.join(map(repr, _OPTIMIZERS))}, not {optimizer!r}")
    start = checked_params("params", model.init(seed) if params is None else params, spec.params, spec.dtype)
    descent = _OPTIMIZERS[optimizer](start, lr, momentum=momentum, clip=clip, fixed=spec.fixed)
    training = Dataset("data", data, spec, spec.loss.inputs)
    held_out = None if validation is None else Dataset("validation", validation, spec, spec.loss.inputs)

    run = _Run(model, descent, objective.per_step, batch_size, truncate, threads)
    history, best = run.history, None
    rng = np.random.default_rng([seed, 1])  # not the stream that `init` drew from
    message = None
    with tqdm(
        total=epochs * training.steps, unit="step", unit_scale=True, mininterval=0.5, disable=not progress
    ) as bar:
        try:
            for epoch in range(epochs):
                bar.set_description_str(f"epoch {epoch + 1}/{epochs}", refresh=False)
                run.train(training, rng.permutation(len(training)), bar)
                if held_out is not None:
                    history.validation_loss.append(run.evaluate(held_out, len(held_out), "validation loss"))
                if patience is not None and history.best_epoch == epoch:
                    best = _copy(run.good)
                elif patience is not None and history.best_epoch == epoch - patience:
                    history.stopped = "patience"
                    break
            run.evaluate(training, batch_size, "loss")  # nothing else has tried the last update
        except KeyboardInterrupt:
            history.stopped, message = "interrupted", "interrupted"
        except FloatingPointError as error:
            advice = "try a lower lr, or clip" if descent.updates else "check the initial values and the data"
            history.stopped, message = "diverged", f"{error} ({advice})"
    if message:
        kept = "the best epoch's" if best else "the last good" if descent.updates else "the initial"
        print(f"fit stopped after {descent.updates} updates: {message}; returning {kept} parameters", file=sys.stderr)
    return Fitted(best or _copy(run.good), history)


class _Run:
    """Passes over data. They raise `FloatingPointError` once the numbers are no longer finite."""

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
        self.good = descent.params  # the latest that gave a finite loss

    def train(self, data: Dataset, order: np.ndarray, bar: tqdm) -> None:
        history = self.history
        # Dividing by each batch's own number of steps would make the steps of short sequences count for more.
        usual_terms = min(data.steps / len(data), self.truncate or math.inf) if self.per_step else 1
        validated = f", validation {history.validation_loss[-1]:.4g}" if history.validation_loss else ""
        total, terms = 0.0, 0
        for rows in data.batches(order, self.batch_size):
            for loss, grads, steps in self._gradients(data, rows):
                self._accept(loss, "loss")
                self.descent.step(grads, 1 / (len(rows) * usual_terms))
                count = steps if self.per_step else len(rows)
                history.batch_loss.append(loss / count)
                total, terms = total + loss, terms + count
                bar.set_postfix_str(f"loss {total / terms:.4g}{validated}", refresh=False)
                bar.update(steps)
        history.loss.append(total / terms)
        history.epoch_ends.append(len(history.batch_loss))

    def evaluate(self, data: Dataset, most: int, what: str) -> float:
        """The mean loss of the first `most` sequences."""
        lengths = data.lengths[:most]
        total = sum(
            self.model.loss(self.descent.params, **call, threads=self.threads).loss
            for rows in data.batches(np.argsort(lengths, kind="stable"), self.batch_size)
            for call in data.groups(rows)
        )
        self._accept(total, what)
        return total / (int(lengths.sum()) if self.per_step else len(lengths))

    def _gradients(self, data: Dataset, rows: np.ndarray) -> Iterator[tuple[float, Arrays, int]]:
        """The summed loss, its gradient and the number of real steps, for each update that one batch gives."""
        differentiate, descent, threads = self.model.loss_and_grad, self.descent, self.threads
        if self.truncate:
            state: Arrays = {}
            for call in data.chunks(rows, self.truncate):
                state = {name: value[: len(call["lengths"])] for name, value in state.items()}
                loss, grads, state = differentiate(descent.params, **call, state=state, threads=threads)
                yield loss, grads, int(call["lengths"].sum())
        else:
            results = (differentiate(descent.params, **call, threads=threads) for call in data.groups(rows))
            loss, grads, _ = next(results)
            for more in results:
                with np.errstate(all="ignore"):
                    loss, grads = loss + more.loss, {name: grads[name] + more.grads[name] for name in grads}
            yield loss, grads, int(data.lengths[rows].sum())

    def _accept(self, loss: float, what: str) -> None:
        if not math.isfinite(loss):
            raise FloatingPointError(f"the {what} is {loss}")
        self.good = self.descent.params


def _copy(params: Arrays) -> Arrays:
    return {name: value.copy() for name, value in params.items()}
