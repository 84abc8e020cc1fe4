"""Finds what an int8 export has to compute, by running its twin.

The NumPy reference cannot say: it does not know which products the plan merges, and a last bit tips a level. The twin
is the float32 export, verified as any other, with a switch that puts a plain statement of int8 in those products.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from rnngen.compiler.templates.python import _precision
from rnngen.compiler.verification.draws import Arrays
from rnngen.compiler.verification.tolerance import Expected
from rnngen.standalone.recording import Recording
from rnngen.standalone.verify import Runner

# Once a level has tipped, two runs round on their own. They then differ by up to the sum of their errors.
_MARGIN = 3


@dataclass(frozen=True)
class Rounded:
    """The results in int8."""

    to_verify: dict[str, Recording]  # with no tolerance
    for_selftest: dict[str, Recording]  # with enough for any processor
    errors: dict[str, float]  # against float32, on the ordinary inputs


def run_in_int8(twin: Runner, recordings: Mapping[str, Recording]) -> Rounded:
    exact = {title: twin.run(recording) for title, recording in recordings.items()}
    twin.library.rounds_to_int8 = 1
    rounded = {title: twin.run(recording) for title, recording in recordings.items()}
    return Rounded(
        {title: _strict(recording, rounded[title]) for title, recording in recordings.items()},
        {title: _lenient(recording, rounded[title]) for title, recording in recordings.items()},
        _precision.errors(rounded["ordinary"], exact["ordinary"]),
    )


def _strict(recording: Recording, outputs: Arrays) -> Recording:
    expected = {name: Expected(values.astype(float), "float32") for name, values in outputs.items()}
    for each in expected.values():
        each.allowed = np.zeros(1)
    return replace(recording, expected=expected)


def _lenient(recording: Recording, outputs: Arrays) -> Recording:
    expected = {}
    for name, reference in recording.expected.items():
        found = outputs[name]
        known = np.isfinite(reference.values) & np.isfinite(found)
        if found.dtype.kind == "i":  # an index that int8 has changed is too near a tie
            known &= found == reference.values
        values = np.where(known, found, np.nan).astype(float)
        error = np.abs(values - reference.values).max(initial=0, where=known)
        expected[name] = Expected(values, "float32")
        expected[name].allowed = np.minimum(reference.allowed + _MARGIN * error, np.finfo(np.float32).max)
    return replace(recording, expected=expected)
