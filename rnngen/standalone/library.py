"""Pastes together the headers that a model's work needs, so that an export is one file."""

from collections.abc import Iterable
from importlib import resources

from rnngen.compiler.schedule.work import ELIMINATIONS, Kind, Routine, Work

_ALWAYS = (
    "standalone/strict.h",
    "c/simd.h",
    "c/maths.h",
    "c/optional.h",
    "standalone/one_row.h",
    "standalone/denormals.h",
)
_FOR_ROUTINES = {
    "standalone/products.h": {Kind.PRODUCT, Kind.MATMUL},
    "standalone/transpose.h": {Kind.TRANSPOSE},
    "standalone/pack.h": {Kind.PACK, Kind.TABLE},
    "standalone/ends.h": {Kind.ACCUMULATE, Kind.TOTAL, Kind.FINAL},
    "c/labels.h": {Kind.LOOKUP, Kind.GATHER},
    "c/clock.h": {Kind.STEP, Kind.DRAW},
    "c/cumsum.h": {Kind.CUMSUM},
    "c/linear_algebra.h": set(ELIMINATIONS),
}


def library(work: Iterable[Work], has_clock: bool = False, has_int8: bool = False, is_twin: bool = False) -> str:
    kinds = {item.kind for item in work if isinstance(item, Routine)} | ({Kind.STEP} if has_clock else set())
    headers = [*_ALWAYS, *(header for header, served in _FOR_ROUTINES.items() if served & kinds)]
    headers += ["c/int8.h", "standalone/int8_products.h"] * has_int8 + ["standalone/int8_twin.h"] * is_twin
    return "\n".join(map(_pasted, headers))


def _pasted(header: str) -> str:
    """The headers of ours that it includes are already there."""
    lines = (resources.files("rnngen.compiler") / "templates" / header).read_text("utf-8").splitlines(keepends=True)
    return "".join(line for line in lines if not line.startswith('#include "'))
