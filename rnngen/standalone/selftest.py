"""Chooses and spells the recorded steps that go into NAME_selftest.c."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rnngen.compiler.emit.text import literal
from rnngen.standalone.interface import Argument
from rnngen.standalone.literals import listed
from rnngen.standalone.live import Live
from rnngen.standalone.recording import Recording

_MOST_VALUES, _LEAST_STEPS = 1024, 4  # it has to fit in the target's flash beside the model
_TITLES = ("ordinary", "loud")


def affordable_steps(arguments: Sequence[Argument]) -> int:
    per_step = sum(argument.size for argument in arguments if argument.per_step)
    return max(_LEAST_STEPS, _MOST_VALUES // max(per_step, 1))


def sequences(live: Live, arguments: Sequence[Argument], recordings: Mapping[str, Recording]) -> list[dict[str, Any]]:
    return [_sequence(live, arguments, title, recordings[title]) for title in _TITLES if title in recordings]


def _sequence(live: Live, arguments: Sequence[Argument], title: str, recording: Recording) -> dict[str, Any]:
    steps = min(recording.steps, affordable_steps(arguments)) if live.streams else recording.steps
    unknown = np.finfo(live.dtype).max
    recorded = []
    for argument in arguments:
        name, tolerance = argument.port.name, ""
        if argument.port.role.written:
            values = np.nan_to_num(recording.outputs[name], nan=float(unknown)).astype(live.dtype)
            tolerance = literal(values.dtype.type(recording.tolerances[name][:steps][-1]))
        else:
            values = recording.inputs[name]
        recorded.append((argument, listed(values[:steps] if argument.per_step else values), tolerance))
    return {"name": title, "steps": steps, "block": 1 if live.streams else steps, "arrays": recorded}
