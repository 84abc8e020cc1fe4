"""Makes a C function of each `Run`, named after what it computes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rnngen.compiler.emit import c
from rnngen.compiler.emit.addresses import Addresses
from rnngen.compiler.emit.conditions import conditionally
from rnngen.compiler.emit.equations import MOST_ACCESSES, Run, accesses, ports_in, runs_of
from rnngen.compiler.emit.kernels import Kernels
from rnngen.compiler.emit.statements import statements_of
from rnngen.compiler.emit.symbols import Symbols
from rnngen.compiler.ir.notes import Origin
from rnngen.compiler.ir.types import count
from rnngen.compiler.schedule.memory import Buffer
from rnngen.compiler.schedule.plan import Plan, Stage
from rnngen.compiler.schedule.work import Loop, Work

_LARGE_NEST = 1024  # elements; beside these a call costs nothing


@dataclass(frozen=True)
class _Piece:
    run: Run
    stage: Stage
    backward: bool
    subject: Origin | None  # the equation that it is filed under


class Functions:
    """For all of a program's stages, each with whether it is part of the backward computation."""

    def __init__(
        self,
        plan: Plan,
        stages: Sequence[tuple[Stage, bool]],
        taken: Iterable[str] = (),
        kernels: Kernels | None = None,
    ) -> None:
        self._kernels = kernels or Kernels([])
        self.target, self.symbols = plan.target, Symbols.of_plan(plan, [*taken, *self._kernels.names])
        self.addresses = Addresses(self.symbols)
        pieces = [
            _Piece(run, stage, backward, run.subject)
            for stage, backward in stages
            for run in runs_of(stage.work, backward)
        ]
        # Of the pieces of one equation, the one that finishes it has the plain name, or else the recurrence.
        self._finished = {origin.name for piece in pieces for origin in piece.run.finished}
        self._transfers = Counter(piece.run.transfer for piece in pieces)
        names = {piece.run: self._name(piece) for piece in sorted(pieces, key=lambda piece: not piece.stage.stepwise)}
        self._long = {id(stage) for stage, _ in stages if accesses(stage.work) > 3 * MOST_ACCESSES}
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
        run = piece.run
        if not run.transfer:
            return self.symbols.name(self._wanted_name(piece))
        ports = {port for item in run.work for port in ports_in(item)}
        if len(ports) == 1 and self._transfers[run.transfer] > 1:
            (port,) = ports
            return self.symbols.name(f"{'write' if port.role.written else 'read'}_{self.symbols.stores[port]}")
        return self.symbols.name(run.transfer)

    def _wanted_name(self, piece: _Piece) -> str:
        """After its equation if no other piece has a better claim, and else after the last buffer that it writes."""
        run, direction = piece.run, "backward" if piece.backward else "forward"
        if run.only_sums_gradients:
            return f"{run.equations[0].name}_backward_params" if len(run.equations) == 1 else "params_backward"
        if piece.subject and (piece.backward or run.finished or piece.subject.name not in self._finished):
            plain = f"{piece.subject.name}_{direction}"
            if plain not in self.symbols.name:
                return plain
        results = [access.store for item in run.work for access in item.results]
        last = max(reversed(results), key=lambda store: isinstance(store, Buffer))
        name = self.symbols.stores[last].removesuffix("_output").rstrip("_")
        return f"{name}_{direction}" if piece.subject else f"{name}_fill"  # a copy, or a value that is computed again

    def _function(self, piece: _Piece, name: str) -> c.Function:
        body = list(conditionally(piece.run.work, self._statements, self.addresses))
        is_apart = id(piece.stage) in self._long or (
            not self.target.one_row and any(map(_is_large_nest, piece.run.work))
        )
        return c.Function(name, body, piece.run.remarks, inlined=False if is_apart else None)

    def _statements(self, item: Work) -> Sequence[c.Statement]:
        if not (use := self._kernels.uses.get(item)):
            return statements_of(item, self.addresses, self.target)
        return [use.call(self.symbols)]


def _is_large_nest(item: Work) -> bool:
    """It needs every register, and would have to share them with its caller's loop over steps."""
    return isinstance(item, Loop) and len(item.shape) > 1 and count(item.shape) >= _LARGE_NEST


def _place_in_file(piece: _Piece) -> tuple[bool, int, bool]:
    return not piece.subject, piece.subject.span.line if piece.subject else 0, piece.backward
