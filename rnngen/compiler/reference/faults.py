"""Finds where a loss or its gradient stopped being finite.

It follows only the elements that are not finite, back from the result. So it never reaches a value that did no harm,
such as a branch that `where` does not take, or an infinity that `tanh` brought back.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from rnngen.compiler.budget import check_time
from rnngen.compiler.reference.elementwise import ELEMENTWISE
from rnngen.compiler.reference.journal import Entry, Journal
from rnngen.compiler.reference.tape import Outer, Scatter, Term, Value
from rnngen.compiler.syntax.tree import Equation


class Fault(NamedTuple):
    """What is not finite though all that it is computed from is, or else an entry of the state that was passed."""

    kind: Literal["value", "state", "sum", "derivative", "gradient"]
    equation: Equation
    step: int | None = None  # counted from 0
    op: str | None = None
    number: float = np.inf
    doubtful: bool = False  # whether the reference may be alone in it, for lack of stable forms


def value_faults(journal: Journal, results: list[Value]) -> list[Fault]:
    """The causes of what is not finite in `results`, in the order in which they were computed."""
    live = {value: bad for value in results if (bad := ~np.isfinite(value.data)).any()}
    read_at: dict[Value, int | None] = {}
    faults = []
    for entry in reversed(journal.tape.entries):
        if (elements := live.pop(entry.value, None)) is None:
            continue
        check_time()
        equation, step = entry.place
        if step is not None and entry.value in journal.timeless:
            step = read_at.get(entry.value, step)
        causes = list(_causes(entry, elements))
        for arg, bad in causes:
            live[arg], read_at[arg] = live.get(arg, False) | bad, step
        if equation and not causes:
            number = float(entry.value.data[elements][0])
            is_undefined = np.isnan(number) and entry.op in ("sqrt", "log", "log1p", "pow")  # in any range
            faults.append(Fault("value", equation, step, entry.op, number, entry.stable and not is_undefined))
    for name in (name for name, value in journal.state.items() if value in live):
        faults.append(Fault("state", journal.source.equations[name], doubtful=name in journal.stabilised))
    return faults[::-1]


def _causes(entry: Entry, elements: np.ndarray) -> Iterator[tuple[Value, np.ndarray]]:
    """The elements of each operand that are not finite, and that these elements of the result are computed from."""
    data, marks = entry.value.data, elements.astype(float)
    suspects = [
        (arg, pull, bad)
        for arg, pull in zip(entry.args, entry.pulls, strict=True)
        if (bad := ~np.isfinite(arg.data)).any()
    ]
    for arg, pull, bad in suspects:
        if entry.op in ELEMENTWISE and entry.op != "where":  # not by the derivative, which is 0 for inf * 0
            bad = bad & (_dense(marks, arg) != 0)
        elif pull:
            read = bad & (_dense(pull(marks, data), arg) != 0)
            if read.any() or entry.op not in ("matmul", "dot", "outer", "einsum", "conv"):
                bad = read
            if np.isnan(data[elements]).all() and (nan := bad & np.isnan(arg.data)).any():
                bad = nan  # beside a NaN, an infinity may be a mask, as in logsumexp
        elif entry.op == "where":
            continue
        if bad.any():
            yield arg, bad


def gradient_faults(journal: Journal, losses: list[Value]) -> list[Fault]:
    """The causes of what is not finite in the gradient by the parameters."""
    blames: dict[Value, dict[Fault, np.ndarray]] = {}  # the elements of each adjoint that a fault has spoiled
    largest: dict[Value, tuple[float, Fault]] = {}  # the largest term of each adjoint, in case their sum overflows
    for loss in losses:
        loss.add(np.ones(loss.data.shape))

    def adjoint_of(value: Value) -> tuple[np.ndarray, dict[Fault, np.ndarray]]:
        adjoint, owners = journal.narrow(value.take_gradient()), {}
        unowned = ~np.isfinite(adjoint)
        if unowned.any():
            for fault, elements in blames.get(value, {}).items():
                if (owned := elements & unowned).any():
                    owners[fault], unowned = owned, unowned & ~owned
            if unowned.any() and value in largest:
                owners[largest[value][1]] = unowned
        return adjoint, owners

    def blame(arg: Value, term: Term, fault: Fault) -> None:
        bad = ~np.isfinite(_dense(term, arg))
        blames.setdefault(arg, {})[fault] = blames.get(arg, {}).get(fault, False) | bad

    for entry in reversed(journal.tape.entries):
        if not entry.value.wanted:
            continue
        check_time()
        (adjoint, owners), data = adjoint_of(entry.value), entry.value.data
        if not adjoint.any():
            continue
        equation, step = entry.place
        overflow = largest.get(entry.value, (0, None))[1]
        if equation:
            step = None if entry.value in journal.timeless else step
            overflow = Fault("gradient", equation, step, entry.op, doubtful=entry.stable)
        for arg, pull in zip(entry.args, entry.pulls, strict=True):
            if not (pull and arg.wanted):
                continue
            arg.add(term := pull(adjoint, data))
            for fault, elements in owners.items():
                blame(arg, pull(np.where(elements, adjoint, 0), data), fault)
            if owners:
                term = pull(np.where(np.isfinite(adjoint), adjoint, 0), data)
            if overflow is None:
                continue
            if not np.isfinite(journal.narrow(size := np.array(_size(term)))):
                slope = np.array(_size(pull(np.where(np.isfinite(adjoint), np.sign(adjoint), 0), data)))
                kind: Literal["gradient", "derivative"]
                kind = "gradient" if np.isfinite(journal.narrow(slope)) else "derivative"
                blame(arg, journal.narrow(_dense(term, arg)), overflow._replace(kind=kind))
            elif size >= largest.get(arg, (0,))[0]:
                largest[arg] = float(size), overflow
    return [fault for value in journal.weights.values() if value.wanted for fault in adjoint_of(value)[1]]


def _size(term: Term) -> float:
    """Of its largest element, or NaN."""
    if isinstance(term, Outer):
        return _size(term.adjoint) * _size(term.vectors)
    return float(np.abs(term.values if isinstance(term, Scatter) else term).max(initial=0))


def _dense(term: Term, like: Value) -> np.ndarray:
    total = Value(like.data)
    total.add(term)
    return total.take_gradient()
