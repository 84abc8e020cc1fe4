"""Cuts a stage's work into the runs that a reader would know as one equation, or as one fused group of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from rnngen.ir.notes import Origin
from rnngen.schedule.memory import Port, Role
from rnngen.schedule.work import Apply, Kind, Loop, Read, Work

_LONGEST_EQUATION = 200  # characters
_MOVES = (Kind.PACK, Kind.TABLE, Kind.TRANSPOSE, Kind.LABEL, Kind.LENGTH, Kind.STATE_PASSED)
_TRANSFERS = {
    Role.PARAM: "read_params",
    Role.OUTPUT: "write_outputs",
    Role.PARAM_GRADIENT: "write_gradients",
    Role.COTANGENT: "read_cotangents",
    Role.INPUT_GRADIENT: "write_input_gradients",
}


@dataclass(eq=False)
class Run:
    """Consecutive work. Either it computes `equations`, or it is the `transfer` of data to or from the caller."""

    transfer: str = ""
    equations: list[Origin] = field(default_factory=list)
    work: list[Work] = field(default_factory=list)


def equation(origin: Origin) -> str:
    text = " ".join(origin.text.split())
    text = text if len(text) <= _LONGEST_EQUATION else f"{text[:_LONGEST_EQUATION]} ..."
    return "backward through " * origin.backward + text


def equations_of(item: Work) -> list[Origin]:
    """Those that it computes part of, in order. What a loop only reads does not count."""
    if not isinstance(item, Loop):
        return [item.origin] if item.origin else []
    return _distinct(value.origin for value in item.values if isinstance(value, Apply) and value.origin)


def runs_of(work: Iterable[Work], backward: bool) -> list[Run]:
    """Work with no equation in this direction, such as a forward value that is computed again, joins what follows."""
    runs: list[Run] = []
    for item in work:
        transfer = _transfer(item)
        own = [] if transfer else [origin for origin in equations_of(item) if origin.backward == backward]
        if not runs or runs[-1].transfer != transfer or not _continues(runs[-1], item, own):
            runs.append(Run(transfer))
        runs[-1].work.append(item)
        runs[-1].equations = _distinct([*runs[-1].equations, *own])
    return runs


def _continues(run: Run, item: Work, equations: list[Origin]) -> bool:
    """A loop that starts on the next equation, as with the largest element for a softmax, does not draw that in."""
    if not run.equations:
        return True
    if not equations:
        return isinstance(item, Loop) and not equations_of(item)  # a copy
    return equation(run.equations[0]) in map(equation, equations)


def _transfer(item: Work) -> str:
    """A name for work that only moves the caller's data."""
    if isinstance(item, Loop):
        moves = not item.reductions and all(isinstance(value, Read) for value in item.values)
    elif item.kind is Kind.LENGTH:
        return "read_lengths"
    else:
        moves = item.kind in _MOVES
    ports = [access.store for access in (*item.results, *item.sources) if isinstance(access.store, Port)]
    return _TRANSFERS.get(ports[0].role, "read_inputs") if moves and ports else ""


def _distinct(origins: Iterable[Origin]) -> list[Origin]:
    return list({equation(origin): origin for origin in origins}.values())
