"""`fit`: checks its options, goes through the epochs, and chooses the parameters to return."""

import os
import sys
import time
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, Literal, NamedTuple

import numpy as np
from tqdm import tqdm

from rnngen.compiler.builder.locate import parse_model
from rnngen.training.checks import DataError, check_count, checked_params, module_of, spec_of
from rnngen.training.dataset import Dataset
from rnngen.training.diagnosis import diagnose
from rnngen.training.objective import objective_of
from rnngen.training.optimizers import SGD, Adam, Arrays, Optimizer, Schedule
from rnngen.training.records import Snapshot, copied, may_have_blown_up
from rnngen.training.run import Diverged, History, Run

_OPTIMIZERS: dict[str, type[Optimizer]] = {"adam": Adam, "sgd": SGD}


class Fitted(NamedTuple):
    params: Arrays
    history: History


def fit(
    model: ModuleType | str | os.PathLike[str],
    data: Mapping[str, Any],
    *,
    epochs: int = 10,
    batch_size: int = 32,
    lr: float | Schedule = 3e-3,
    optimizer: Literal["adam", "sgd"] = "adam",
    momentum: float = 0.9,
    clip: float | None = 1.0,
    weight_decay: float = 0.0,
    truncate: int | None = None,
    validation: Mapping[str, Any] | None = None,
    patience: int | None = None,
    callback: Callable[[int, Arrays, History], Any] | None = None,
    params: Mapping[str, Any] | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: bool = True,
) -> Fitted:
    """Minimises the mean loss of a shipped model, a model file or a compiled module, and returns (params, history).

    data          each input by name: an array, batch first, or a list of sequences of any lengths.
                  With padded arrays, add the entry "lengths".
    lr            a number, or a function of the number of updates made so far
    momentum      of gradient descent, or Adam's beta 1
    clip          the largest norm of the mean loss's gradient, or None
    weight_decay  as in PyTorch's AdamW, or its SGD
    truncate      update after every so many steps, and carry the state on
    validation    data whose loss is measured after each epoch
    patience      stop after this many epochs without a lower validation loss, and return the best epoch's parameters
    callback      called as callback(epoch, params, history) after each epoch, from 0. A true result stops training.
    params        where to start, in place of `model.init(seed)`. They are not changed.

    Ctrl-C stops training, and gives the last parameters. A run has diverged if a loss or gradient is not finite, or if
    it ends with over twice the loss that it started with; it gives the best parameters that it saw. A message on
    stderr and `history.stopped` say which. Bad data raises `DataError` before training starts.
    """
    model, source = module_of(model), parse_model(model, {})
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
    if callback is not None and not callable(callback):
        raise DataError(f"callback must be a function of (epoch, params, history), not {type(callback).__name__}")
    if not isinstance(optimizer, str) or optimizer not in _OPTIMIZERS:
        raise DataError(f"optimizer must be {' or '.join(map(repr, _OPTIMIZERS))}, not {optimizer!r}")
    start = checked_params("params", model.init(seed) if params is None else params, spec.params, spec.dtype)
    descent = _OPTIMIZERS[optimizer](
        start, lr, momentum=momentum, clip=clip, weight_decay=weight_decay, fixed=spec.fixed, bounds=spec.bounds
    )
    initial = Snapshot(0, descent.params).copy()
    del start
    training = Dataset("data", data, spec, spec.loss.inputs)
    held_out = None if validation is None else Dataset("validation", validation, spec, spec.loss.inputs)

    run = Run(model, descent, objective.per_step, batch_size, truncate, threads)
    history = run.history
    rng = np.random.default_rng([seed, 1])  # not the stream that `init` drew from
    chance = np.random.default_rng([seed, 2])

    def renew_draws() -> None:
        for each in (training, held_out) if spec.draws else ():
            if each is not None:
                each.draw_with(chance.integers(2**64, size=each.given, dtype=np.uint64))

    causes, last_loss, failure, began = [], [], None, time.monotonic()
    with tqdm(
        total=epochs * training.steps, unit="step", unit_scale=True, mininterval=0.5, disable=not progress
    ) as bar:
        try:
            for epoch in range(epochs):
                bar.set_description_str(f"epoch {epoch + 1}/{epochs}", refresh=False)
                renew_draws()
                run.train(training, rng.permutation(len(training)), bar)
                if held_out is not None:
                    run.validate(held_out)
                if callback is not None and callback(epoch, copied(descent.params), history):
                    history.stopped = "callback"
                    break
                if patience is not None and history.best_epoch == epoch - patience:
                    history.stopped = "patience"
                    break
            renew_draws()
            last_loss.append(run.evaluate(training, batch_size, "loss"))  # nothing else has tried the last update
        except KeyboardInterrupt:
            history.stopped, causes = "interrupted", ["interrupted"]
        except Diverged as error:
            history.stopped, causes, failure = "diverged", [str(error)], error.failure
    origin = failure and diagnose(source, failure, not objective.cannot_truncate, time.monotonic() - began)

    result, kept = run.good, "the last good parameters" if descent.updates else "the initial parameters"
    if patience is not None and run.best_epoch:
        result, kept = run.best_epoch, "the best epoch's parameters"
    failed = history.stopped == "diverged"
    if descent.updates and (failed or may_have_blown_up(history.batch_loss + last_loss)):
        try:
            rise = run.rise(initial, result, training)
            if rise and not failed:
                causes.append(rise)
                history.stopped = "interrupted" if history.stopped == "interrupted" else "diverged"
            if rise or (failed and result is run.good):
                result = run.best([result, initial], training, held_out)
                kept = f"the best parameters that it saw, from after {result.updates} updates"
        except KeyboardInterrupt:
            causes.append("interrupted before it could compare earlier parameters")
            history.stopped = history.stopped or "interrupted"
    if causes:
        advice = "try a lower lr, or clip" if descent.updates else "check the initial values and the data"
        cause = ", and ".join(causes) + f" ({advice})" * (history.stopped == "diverged")
        print(f"fit stopped after {descent.updates} updates: {cause}; returning {kept}", file=sys.stderr)
    if origin:
        print(origin, file=sys.stderr)
    return Fitted(result.copy().params, history)
