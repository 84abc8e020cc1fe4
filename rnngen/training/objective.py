"""What training must know of a model's loss. It is read from the equations that the compiled module carries."""

from dataclasses import dataclass
from typing import Any

from rnngen.compiler.ir.graph import Level
from rnngen.compiler.model import analyse
from rnngen.compiler.model.causality import need_of_the_future
from rnngen.compiler.syntax import parse
from rnngen.training.checks import DataError


@dataclass(frozen=True)
class Objective:
    per_step: bool  # `loss[t] = ...`, and not `loss = ...`
    cannot_truncate: str | None  # why chunks with the state carried would not add up to the whole


def objective_of(spec: Any) -> Objective:
    if spec.loss is None:
        raise DataError(f"{spec.name} defines no loss to train: add 'loss[t] = ...' or 'loss = ...' to the model")
    source = parse(spec.text, spec.name, spec.settings)
    model = analyse(source)
    if model.values["loss"].level != Level.STEP:
        reason = "cannot truncate: the loss is of the whole sequence, and chunks need 'loss[t] = ...'"
        return Objective(False, source.equations["loss"].span.show(reason))
    return Objective(True, need_of_the_future(model, [model.values["loss"]], "cannot truncate"))
