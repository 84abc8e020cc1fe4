"""Writes the three files of an export: NAME.h, NAME.c and NAME_selftest.c."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from rnngen.compiler.emit import c
from rnngen.compiler.emit.addresses import slots
from rnngen.compiler.emit.memory import view_macros
from rnngen.compiler.emit.text import Namer, comment, listing, literal, templates
from rnngen.compiler.ir.ops import CLOCK
from rnngen.compiler.schedule.memory import Buffer, Port, Role, as_matrix, matrix_of
from rnngen.compiler.schedule.plan import Ring, Stage
from rnngen.compiler.schedule.sizing import sizing
from rnngen.compiler.syntax.numbers import spell
from rnngen.compiler.syntax.tree import Source
from rnngen.standalone import footprint, int8_weights, selftest
from rnngen.standalone.enclose import enclose
from rnngen.standalone.functions import ExportFunctions
from rnngen.standalone.interface import Argument, file_names, signature
from rnngen.standalone.library import library
from rnngen.standalone.literals import braced, listed
from rnngen.standalone.live import Live
from rnngen.standalone.recording import SEED, Recording
from rnngen.standalone.weights import offsets

_PANEL_COLUMNS = 64  # of packed weights: see templates/standalone/one_row.h
# Switching the processor's mode takes about as long as 1000 multiply-adds. Below that, switching only in silence
# would make silence much the slower; far above it, or with much to look through, there is nothing to save.
_WATCHED_WORK, _MOST_WATCHED = range(1024, 32768), 256
_PUBLIC = "state weights load reset seed step run workspace_bytes selftest"
_MACROS = """OK BAD_INDEX BAD_COUNT NOT_FINITE NOT_LOADED SMALL_WORKSPACE LANES PAD
    STATE_BYTES STACK_BYTES WORKSPACE_BYTES WEIGHT_COUNT WEIGHTS_BYTES"""


class SourceWriter:
    def __init__(self, source: Source, live: Live, name: str) -> None:
        self.source, self.live, self.name = source, live, name
        self.real = "float" if live.dtype == "float32" else "double"
        public, macros = ([f"{name}_{word}" for word in words.split()] for words in (_PUBLIC, _MACROS))
        self.loading = Stage(False, live.plan.prepare if live.loadable else ())
        stages = [self.loading, *(stage for phase in live.phases for stage in phase.stages)]
        self.functions = ExportFunctions(live.plan, stages, public + macros, live.is_twin)
        self.addresses, self.names = self.functions.addresses, self.functions.symbols.stores
        in_header = Namer(["state", "steps", "I", *public])
        passed = [port for port in live.plan.ports if port.role in (Role.INPUT, Role.OUTPUT)]
        self.clock = next((port for port in passed if port.name == CLOCK), None)  # it is kept in the state
        ports = {port: in_header(port.name) for port in passed if port != self.clock}
        local = Namer([*public, f"{name}_OK"])
        self.arguments = [
            Argument(port, *self._types(port), word, local(f"{port.role.word}_{word}"), self.names[port])
            for port, word in ports.items()
        ]

    def files(
        self, constants: Mapping[Buffer, np.ndarray], flat: np.ndarray, recordings: Mapping[str, Recording]
    ) -> dict[str, str]:
        """A loadable export has no `constants`, and its self-test has the `flat` weights."""
        live = self.live
        context = self._model() | self._memory(constants)
        context |= self._loading() if live.loadable else {}
        context |= self._stream(constants) if live.streams else {"phases": list(self._phases())}
        context["sequences"] = selftest.sequences(live, self.arguments, recordings)
        context["flat"] = listed(flat) if live.loadable else None
        environment = templates()
        environment.filters["enclose"] = enclose
        return {
            file: environment.get_template(f"standalone/{template}.j2").render(context)
            for file, template in zip(file_names(self.name), ("model.h", "model.c", "selftest.c"), strict=True)
        }

    def _types(self, port: Port) -> tuple[str, str]:
        if port.role.written:
            return "int32_t" if port in self.live.index_outputs else self.real, self.real
        return ("const int32_t",) * 2 if port.classes else (f"const {self.real}",) * 2

    def _model(self) -> dict[str, Any]:
        live, source = self.live, self.source
        settings = "".join(f"\n# set: {key} = {spell(value)}" for key, value in sorted(source.settings.items()))
        return {
            "name": self.name,
            "signature": signature(self.name),
            "equations": listing(source.text + settings),
            "dtype": live.dtype,
            "bits": int(live.dtype[-2:]),
            "real": self.real,
            "streams": live.streams,
            "loadable": live.loadable,
            "arguments": self.arguments,
            "clock": self.clock and self.names[self.clock],
            "draws": source.draws,
            "seed": SEED,
            "spellings": self._spellings(),
            "users_names": [Namer()(word) for word in (*source.declarations, *source.equations)],
            "unknown": literal(np.finfo(live.dtype).max),
            "footprint": footprint.measure(live),
            "periods": footprint.periods(live),
            "library": library([*self.loading.work, *live.work], bool(self.clock), bool(live.int8), live.is_twin),
            "int8": bool(live.int8),
            "panel_columns": _PANEL_COLUMNS,
            "sizes": self.functions.symbols.enumerators,
            "functions": self.functions.texts,
        }

    def _memory(self, constants: Mapping[Buffer, np.ndarray]) -> dict[str, Any]:
        live = self.live
        ports = [argument.port for argument in self.arguments] + ([self.clock] if self.clock else [])
        prepared = live.prepared if live.loadable else live.constants
        buffers = [*prepared, *live.delays, *live.held, *live.series, *live.working]
        baked = [self._constant(buffer, constants[buffer]) for buffer in _scalars_last(constants)]
        return {
            "weights": self._variables(live.constants) if live.loadable else baked,
            "prepared": self._variables(prepared),
            "delays": [self._delay(buffer) for buffer in (live.delays if live.streams else _scalars_last(live.delays))],
            "held": self._variables(live.held),
            "series": self._variables(live.series),
            "working": self._variables(live.working),
            "delays_overrun": footprint.overrun(live, live.delays),
            "held_overrun": footprint.overrun(live, live.held),
            "working_overrun": footprint.overrun(live, live.working),
            "views": view_macros(self.addresses, [*ports, *buffers]),
        }

    def _loading(self) -> dict[str, Any]:
        starts, count = offsets(self.live)
        plain = {port.name for port in starts if port.name.isascii() and port.name.isidentifier()}
        in_header = Namer(plain)
        params = [
            {
                "word": port.name if port.name in plain else in_header(port.name),
                "member": self.names[port],
                "offset": start,
                "description": comment(port.name) + "".join(f"[{length}]" for length in port.shape),
            }
            for port, start in starts.items()
        ]
        reals = [self.names[buffer] for buffer in _scalars_last(self.live.prepared) if buffer.layout != "int8"]
        return {
            "first_real": (*reals, "vec_overrun")[0],
            "params": params,
            "count": count,
            "load": self._calls(self.loading),
        }

    def _stream(self, constants: Mapping[Buffer, np.ndarray]) -> dict[str, Any]:
        begin, advance = (self._calls(*phase.stages) for phase in self.live.phases)
        watching = not begin and self._watches_for_faint_values(constants)
        return {"begin": begin, "advance": advance, "openings": self._openings(self.live.rings), "watching": watching}

    def _phases(self) -> Iterator[dict[str, Any]]:
        """Of a whole sequence. Putting the boundary values in a pass's delays is one of its own."""
        for phase in self.live.phases:
            if openings := self._openings(phase.rings):
                yield {"direction": 0, "calls": openings, "delays": [], "arguments": [], "working": []}
            used = {access.store for item in phase.work for access in item.accesses}
            yield {
                "direction": phase.direction,
                "calls": self._calls(*phase.stages),
                "delays": [self._delay(ring.buffer) for ring in phase.rings],
                "arguments": [argument for argument in self.arguments if argument.per_step and argument.port in used],
                "working": self._variables(buffer for buffer in self.live.working if buffer in used),
            }

    def _calls(self, stage: Stage) -> list[str]:
        return list(c.lines(self.functions.calls(stage)))

    def _openings(self, rings: Iterable[Ring]) -> list[str]:
        return list(c.lines(self._opening(ring) for ring in rings if ring.boundary))

    def _spellings(self) -> dict[str, Argument]:
        """The arrays by the names in their macros. Within a longer name, even a keyword may stand as it is."""
        as_written = {each.port.name: each for each in self.arguments if each.port.name.isascii()}
        return as_written | {each.name: each for each in self.arguments}

    def _watches_for_faint_values(self, constants: Mapping[Buffer, np.ndarray]) -> bool:
        """Whether to flush denormals only in steps whose state or inputs are faint, rather than in all."""
        live = self.live
        watched = sum(math.prod(ring.buffer.shape) for ring in live.rings)
        watched += sum(argument.size for argument in self.arguments if not argument.port.role.written)
        least = np.sqrt(np.finfo(live.dtype).tiny)
        faint_weights = any(((values != 0) & (np.abs(values) < least)).any() for values in constants.values())
        short = sizing(live.plan).row_work in _WATCHED_WORK and watched <= _MOST_WATCHED
        return short and not faint_weights

    def _constant(self, buffer: Buffer, values: np.ndarray) -> dict[str, str]:
        name, (m, n) = self.names[buffer], as_matrix(buffer.shape)
        if buffer.layout == "packed":
            declaration, initialiser = self._packed(buffer, values)
        elif buffer.layout == "int8":
            declaration, initialiser = int8_weights.spelled(name, buffer, values, _PANEL_COLUMNS)
        elif m > 1:
            declaration = f"ALIGNED real {name}[{self._size(m)}][PAD({self._size(n)})]"
            initialiser = braced(values.reshape(m, n))
        else:
            declaration, initialiser = self._declaration(buffer), braced(values)
        return {"name": name, "declaration": declaration, "initialiser": initialiser}

    def _packed(self, buffer: Buffer, values: np.ndarray) -> tuple[str, str]:
        """A struct of panels for each matrix."""
        k, n = matrix_of(buffer.shape)
        count, rest = divmod(n, _PANEL_COLUMNS)
        matrices, parts = values.reshape(-1, k, n), {}
        if count:
            panels = matrices[..., : n - rest].reshape(-1, k, count, _PANEL_COLUMNS).swapaxes(1, 2)
            parts[f"panels[{count}][{self._size(k)}][PANEL_COLUMNS]"] = panels
        if rest:
            parts[f"rest[{self._size(k)}][PAD({rest})]"] = matrices[..., n - rest :]
        declaration = f"struct {{ ALIGNED real {', '.join(parts)}; }} {self.names[buffer]}[{len(matrices)}]"
        return declaration, braced([list(each) for each in zip(*parts.values(), strict=True)])

    def _size(self, size: int) -> str:
        return c.spell(self.addresses.size(size))

    def _declaration(self, buffer: Buffer) -> str:
        room = c.spell(self.addresses.row_stride(buffer))
        return f"{'ALIGNED ' * bool(buffer.shape)}real {self.names[buffer]}[{room}]"

    def _variables(self, buffers: Iterable[Buffer]) -> list[dict[str, Any]]:
        return [self._variable(buffer) for buffer in _scalars_last(buffers)]

    def _variable(self, buffer: Buffer) -> dict[str, Any]:
        """A ragged one has lanes that may be read without having been written. They are ignored, but cleared."""
        name = self.names[buffer]
        ragged = buffer.shape and buffer.shape[-1] * np.dtype(self.live.dtype).itemsize % footprint.WIDEST_BYTES
        return {"name": name, "declaration": self._declaration(buffer), "ragged": bool(ragged)}

    def _delay(self, buffer: Buffer) -> dict[str, Any]:
        m, n = as_matrix(buffer.shape)
        room = f"{slots(buffer) * m} * {self.name}_PAD({n})" if buffer.shape else slots(buffer)
        stride = c.spell(self.addresses.row_stride(buffer))
        return {"name": self.names[buffer], "slots": slots(buffer), "stride": stride, "room": room}

    def _opening(self, ring: Ring) -> c.Statement:
        assert ring.boundary
        buffer, addresses = ring.buffer, self.addresses
        memory = f"at->memory->{self.names[buffer]}", slots(buffer), addresses.row_stride(buffer)
        boundary = addresses.in_row(ring.boundary), addresses.stride(ring.boundary, 0)
        return c.call("fill_ring", *memory, *boundary, *map(addresses.size, as_matrix(buffer.shape)))


def _scalars_last(buffers: Iterable[Buffer]) -> list[Buffer]:
    """And int8 weights first, so that all the reals are together."""
    return sorted(buffers, key=lambda buffer: (buffer.layout != "int8", not buffer.shape))
