"""`predict`: a model's outputs for a set of sequences of any lengths."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rnngen.compiler.templates.python import _clock as clock
from rnngen.training.checks import checked_params, module_of, spec_of
from rnngen.training.dataset import Dataset

_BATCH = 256  # sequences: enough for many threads, while a call's arrays stay small beside a large set's results


def predict(
    model: Any,
    params: Mapping[str, Any],
    data: Mapping[str, Any],
    /,
    *,
    seed: Any = None,
    training: bool | None = None,
    threads: int | None = None,
) -> dict[str, Any]:
    """The outputs by name. A series is a list with an array for each sequence, and any other an array [B, ...].

    `model` is a shipped name, a path or a compiled module. `data` is as for `fit`, and may leave out what only the
    loss reads. An empty sequence has series of no steps, and zeros for the other outputs. A model that draws gets
    the draws that `forward` would give the whole set, with that `seed` and `training`. Raises `DataError`.
    """
    model = module_of(model)
    spec = spec_of(model)
    frozen = model.freeze(checked_params("params", params, spec.params, spec.dtype))
    sequences = Dataset("data", data, spec, spec.forward.inputs, may_be_empty=True)
    options: dict[str, Any] = {"threads": threads}
    if spec.draws:
        sequences.draw_with(clock.keys(seed, sequences.given))
        options["training"] = training
    elif seed is not None or training is not None:
        raise TypeError(f"{spec.name} draws nothing, so it takes no seed= and no training=")

    # A call on no sequences shows the dtypes, even where no sequence has steps.
    nothing = {name: np.zeros(spec.inputs[name].full_shape(0, 0)) for name in spec.forward.inputs}
    outputs: dict[str, Any] = {}
    for name, like in frozen.forward(**nothing, lengths=[], **options).outputs.items():
        per_step = spec.outputs[name].per_step
        zeros = np.zeros((sequences.given, *like.shape[1:]), like.dtype)
        outputs[name] = list(zeros) if per_step else zeros

    for rows in sequences.batches(np.argsort(sequences.lengths, kind="stable"), _BATCH):
        waiting = sequences.places[rows]
        for call in sequences.groups(rows):
            places, waiting = np.split(waiting, [len(call["lengths"])])
            for name, values in frozen.forward(**call, **options).outputs.items():
                if spec.outputs[name].per_step:
                    for place, length, padded in zip(places, call["lengths"], values, strict=True):
                        outputs[name][place] = padded[:length].copy()  # a view would keep the whole call's array
                else:
                    outputs[name][places] = values
    return outputs
