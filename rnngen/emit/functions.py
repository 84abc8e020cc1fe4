"""Makes a C function of each `Run`, named after what it computes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from rnngen.emit import c
from rnngen.emit.addresses import Addresses
from rnngen.emit.equations import Run, equation, runs_of
from rnngen.emit.loops import CONDITIONS, write_loop
from rnngen.emit.routines import write_routine
from rnngen.emit.symbols import Symbols
from rnngen.ir.notes import Origin
from rnngen.schedule.memory import Buffer, Scope
from rnngen.schedule.plan import Plan, Stage
from rnngen.schedule.work import Loop, Work


@dataclass(frozen=True)
class _Piece:
    run: Run
    stage: Stage
    backward: bool
    subject: Origin | None  # the equation that it is filed under


class Functions:
    """For all of a program's stages, each with whether it is part of the backward computation."""

    def __init__(self, plan: Plan, stages: Iterable[tuple[Stage, bool]], taken: Iterable[str] = ()) -> None:
        self.target, self.symbols = plan.target, Symbols(plan, taken)
        self.addresses = Addresses(self.symbols)
        pieces = [
            _Piece(run, stage, backward, _subject(run))
            for stage, backward in stages
            for run in runs_of(stage.work, backward)
        ]
        # Of the pieces of one equation, the recurrence has the plain name, or else the one that finishes it.
        names: dict[Run, str] = {}
        for piece in sorted(pieces, key=lambda piece: (not piece.stage.stepwise, not _is_main(piece))):
            names[piece.run] = self._name(piece)
        self._called: dict[int, list[str]] = {}
        for piece in pieces:
            self._called.setdefault(id(piece.stage), []).append(names[piece.run])
        # In the file's order, with each equation's backward pass beside its forward pass.
        computing = sorted((piece for piece in pieces if not piece.run.transfer), key=_place_in_file)
        self.equations = [self._function(piece, names[piece.run]) for piece in computing]
        self.transfers = [self._function(piece, names[piece.run]) for piece in pieces if piece.run.transfer]

    def calls(self, stage: Stage, rows: str = "at") -> list[c.Statement]:
        return [c.call(name, rows) for name in self._called.get(id(stage), ())]

    def _name(self, piece: _Piece) -> str:
        if piece.run.transfer:
            return self.symbols.name(piece.run.transfer)
        direction = "backward" if piece.backward else "forward"
        results = [access.store for item in piece.run.work for access in item.results]
        by_result = f"{self.symbols.stores[results[-1]]}_{direction}"
        if not piece.subject:
            return self.symbols.name(by_result)
        plain = f"{piece.subject.name}_{direction}"
        if plain not in self.symbols.name:
            return self.symbols.name(plain)
        only_sums = all(isinstance(store, Buffer) and store.scope is Scope.GRADIENT for store in results)
        return self.symbols.name(f"{plain}_params" if only_sums else by_result)

    def _function(self, piece: _Piece, name: str) -> c.Function:
        body: list[c.Statement] = []
        for need, alike in groupby(piece.run.work, lambda item: item.need):
            statements = [each for item in alike for each in self._statements(item, piece)]
            body += [c.If(CONDITIONS[need], statements)] if need in CONDITIONS else statements
        return c.Function(name, body, [equation(origin) for origin in piece.run.equations])

    def _statements(self, item: Work, piece: _Piece) -> Sequence[c.Statement]:
        if isinstance(item, Loop):
            return [write_loop(item, self.addresses, self.target)]
        # An export's products know that they have one row.
        calls = write_routine(item, self.addresses, piece.stage.stepwise and not self.target.one_row)
        return [c.Comment(item.formula), *calls] if item.formula else calls


def _written(run: Run) -> set[str]:
    """The names of what it leaves in memory."""
    names = {access.store.name for item in run.work for access in item.results}
    return names | {write.value.name for item in run.work if isinstance(item, Loop) for write in item.writes}


def _subject(run: Run) -> Origin | None:
    """The last equation that it finishes, or else the first that it works on."""
    written = _written(run)
    finished = [origin for origin in run.equations if not origin.backward and origin.name in written]
    return finished[-1] if finished else next(iter(run.equations), None)


def _is_main(piece: _Piece) -> bool:
    return bool(piece.subject and piece.subject.name in _written(piece.run))


def _place_in_file(piece: _Piece) -> tuple[bool, int, bool]:
    return not piece.subject, piece.subject.span.line if piece.subject else 0, piece.backward
